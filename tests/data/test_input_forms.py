"""Frames, streams, datasets and Arrow files each give the tree of the plain table."""

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.feather
import pytest
from tables import random_table

import bigtree
from bigtree import BigtreeError

TABLE = random_table(0, rows=600)


def ipc_stream(folder):
    """Write the table in Arrow's stream format, and return the path."""
    with pa.ipc.new_stream(folder / "table.arrows", TABLE.schema) as writer:
        writer.write_table(TABLE, 100)
    return folder / "table.arrows"


SOURCES = {
    "pandas": lambda _: TABLE.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda _: pl.from_arrow(TABLE),
    "lazy polars": lambda _: pl.from_arrow(TABLE).lazy(),
    "dataset": lambda _: ds.dataset(TABLE),
    "stream": lambda _: TABLE.to_reader(7),
    "duckdb": lambda _: duckdb.from_arrow(TABLE).filter("y >= 0"),
    "dask": lambda _: dd.from_pandas(SOURCES["pandas"](None), npartitions=12),
    "feather": lambda folder: pyarrow.feather.write_feather(TABLE, folder / "t.feather") or folder / "t.feather",
    "ipc stream": ipc_stream,
}


@pytest.mark.parametrize("kind", SOURCES)
def test_every_source_gives_the_same_tree_and_predictions_in_order(bench, kind):
    tree = bigtree.train(SOURCES[kind](bench.folder), "y", prune="none")
    assert bench.document(tree) == bench.document(bench.train(TABLE))
    assert np.array_equal(tree.apply(SOURCES[kind](bench.folder)), tree.apply(TABLE))


NUMBERS = pd.DataFrame({"x": np.arange(200), "y": np.arange(200) > 120})
FRAMES = {
    "numbers as names": NUMBERS.rename(columns={"x": 0}),
    "intervals": NUMBERS.assign(x=pd.cut(NUMBERS["x"], [-1, 50, 120, 200])),
    "an index that is a range in places": NUMBERS.drop(index=150).set_index("x"),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_a_dask_frame_has_the_columns_of_its_pandas_frame(bench, kind):
    frame = dd.from_pandas(rows := FRAMES[kind], npartitions=3)
    tree = bigtree.train(frame, "y")
    assert bench.document(tree) == bench.document(bigtree.train(rows, "y"))
    assert tree.predict(frame).tolist() == tree.predict(frame, lazy=True).compute().tolist() == rows["y"].tolist()


def test_a_truncated_arrow_file_is_named(bench):
    (path := ipc_stream(bench.folder)).write_bytes(path.read_bytes()[:-500])
    with pytest.raises(BigtreeError, match=r"table\.arrows is truncated"):
        bigtree.train(path, "y")
