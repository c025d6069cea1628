"""Where rows come from: any table that a user gives becomes a `Source`, from which record batches are streamed.

- `opening.open_data` is the way in, and `reading` holds its options. It lists the files and copies what is not
  Parquet (`files/`, `csv/`), reads the logs of Delta and Iceberg tables (`formats/`), or takes a table in memory
  (`tables`, `table_source`). `lazy_workers` starts threads or a cluster for that, where it pays.
- `source` is the result. `spans` reads its rows from single files (`parquet/`), and `selection` narrows it to the
  rows that meet a filter (`filters/`).
- `roles` says which columns are targets and features, and `schema` what a model remembers of them. `columns`,
  `types` and `values` deal with Arrow's schemas, types and arrays. `date_parts` computes columns such as a weekday.
- `rows` is the small interface through which a tree is measured on rows.
"""
