"""CSV files as typed tables. DuckDB splits the cells, finds what they hold and converts them.

`convert` runs the steps: `layout` finds a file's dialect and header, `dictionaries` keeps the different cells of each
column, `cells` counts what those are, and from the counts `types` chooses the column's type and `missing` the words
that mean missing in text.

A large file is read in `pieces`, which `division` checks. `tasks` runs each pass on threads or on a cluster.
"""
