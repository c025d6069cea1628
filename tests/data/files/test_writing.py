"""The Parquet files that bigtree writes."""

import pyarrow as pa
import pyarrow.parquet as pq

from bigtree.data.files.writing import write_parquet


def test_long_text_makes_no_large_dictionary(tmp_path):
    table, path = pa.table({"text": [f"{row}" + "x" * 10_000 for row in range(1200)]}), tmp_path / "copy.parquet"
    with path.open("wb") as file:
        write_parquet(table.to_reader(), file, use_dictionary=True)
    first = next(pq.ParquetFile(path, read_dictionary=["text"]).iter_batches(1))
    assert first["text"].dictionary.nbytes < 3 << 20
    assert pq.read_table(path) == table
