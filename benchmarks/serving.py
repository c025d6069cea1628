"""The time to predict one row, as a service does."""

import sys
from functools import partial
from importlib.util import find_spec
from timeit import timeit

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness.contenders import is_installed, matrix
from benchmarks.harness.report import at_most, print_header, print_row
from bigtree import train

ROWS, TREES, DEPTH = 1000, 100, 6
MODELS = {
    "tree": {},
    "forest": {"trees": TREES},
    "boosted trees": {"algorithm": "boosting", "trees": TREES, "max_depth": DEPTH},
}
TARGETS = {"tree": 20, "boosted trees": 50}  # µs
TENSOR_TYPES = {"tensor(string)": object, "tensor(float)": np.float32, "tensor(double)": float, "tensor(int64)": int}


def lightgbm(data):
    """Return LightGBM's prediction by boosted trees of the same number and depth, and its rows."""
    from lightgbm import Dataset, train

    x, y = matrix(data)
    types = pq.ParquetDataset(data).schema.empty_table().drop_columns("target").schema.types
    rows = Dataset(x, y, categorical_feature=[number for number, dtype in enumerate(types) if dtype == pa.string()])
    booster = train({"objective": "binary", "max_depth": DEPTH, "num_leaves": 2**DEPTH, "verbose": -1}, rows, TREES)
    return partial(booster.predict, num_threads=1), list(np.ascontiguousarray(x[:ROWS, None]))


def onnxruntime(model, rows):
    """Return onnxruntime's prediction by a model's export, and the rows as its inputs."""
    from onnxruntime import InferenceSession, SessionOptions

    options = SessionOptions()
    options.intra_op_num_threads = 1
    session = InferenceSession(model.export("onnx"), options)
    types = {each.name: TENSOR_TYPES[each.type] for each in session.get_inputs()}
    filled = [{name: "bigtree:missing" if value is None else value for name, value in row.items()} for row in rows]
    inputs = [{name: np.array([[row[name]]], dtype) for name, dtype in types.items()} for row in filled]
    return partial(session.run, ["probabilities"]), inputs


def microseconds(predict, rows):
    return 1e6 * timeit(lambda: list(map(predict, rows)), number=1) / len(rows)


def serving(bench, rounds=20):
    """Time of one row's prediction, beside LightGBM and onnxruntime"""
    has_lightgbm, has_onnx = is_installed("lightgbm"), find_spec("onnx") and find_spec("onnxruntime")
    if not has_onnx:
        print("Skipping onnxruntime, which is not installed together with onnx.", file=sys.stderr)
    print_header("Table", "Model", "Nodes", "bigtree, µs", "onnxruntime, µs", "LightGBM, µs")
    for table, data in [*bench.public_sets(["adult_train"]), ("dense", bench.table("dense", 100_000))]:
        rows = pq.read_table(data)[:ROWS].to_pylist()
        for name, options in MODELS.items():
            model = train(data, "target", **options)
            entries = [
                (partial(model.predict_row, proba=True), rows),
                onnxruntime(model, rows) if has_onnx else None,
                lightgbm(data) if has_lightgbm and name == "boosted trees" else None,
            ]
            by_round = [[entry and microseconds(*entry) for entry in entries] for _ in range(rounds)]
            best = [times[0] and min(times) for times in zip(*by_round, strict=True)]
            print_row(table, name, model.node_count, *best)
            if name in TARGETS:
                at_most(f"{table}, {name}, µs", best[0], TARGETS[name])
