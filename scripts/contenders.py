"""Train one tree with bigtree or a peer, and print the measurements as JSON. `benchmark.py` runs this.

The clock runs from the Parquet files to the fitted tree; imports and scoring are outside it. Peers get every core,
and one float32 matrix, which is their fastest way in. The boosters grow a single unshrunk squared-error tree,
which on two classes is the Gini tree.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas  # noqa: F401 (Arrow and numba would import these two on the clock; the peers import them anyway)
import pyarrow.parquet as pq
import scipy.linalg  # noqa: F401


def matrix(folder):
    files = [pq.ParquetFile(path) for path in sorted(folder.glob("*.parquet"))]
    rows, names = sum(file.metadata.num_rows for file in files), files[0].schema_arrow.names
    names.remove("target")
    label = files[0].schema_arrow.field("target").type.to_pandas_dtype()
    x, y, done = np.empty((rows, len(names)), np.float32, order="F"), np.empty(rows, label), 0
    for table in (file.read() for file in files):
        for destination, name in zip([*x.T, y], [*names, "target"], strict=True):
            destination[done : done + len(table)] = table[name].to_numpy()
        done += len(table)
    return x, y


def on_matrix(predict):
    return lambda folder: predict(matrix(folder)[0])


def bigtree(depth, memory):
    import bigtree.training.run

    options = {"max_depth": depth, "prune": "none" if depth else None, "memory": memory}
    return lambda folder: bigtree.train(folder, "target", **options).predict


def lightgbm(depth, _memory):
    from lightgbm import Dataset, train

    shape = {"max_depth": depth or 0, "num_leaves": 2 ** min(depth or 17, 17), "min_data_in_leaf": 1}
    options = {"objective": "l2", "learning_rate": 1, "force_col_wise": True, "verbose": -1, **shape}
    return lambda folder: on_matrix(train(options, Dataset(*matrix(folder)), num_boost_round=1).predict)


def xgboost_hist(depth, _memory):
    from xgboost import QuantileDMatrix, train

    options = {"tree_method": "hist", "eta": 1, "lambda": 0, "max_depth": depth or 0}
    return lambda folder: on_matrix(train(options, QuantileDMatrix(*matrix(folder)), num_boost_round=1).inplace_predict)


def sklearn(depth, _memory):
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    def fit(x, y):
        kind = DecisionTreeRegressor if y.dtype.kind == "f" else DecisionTreeClassifier
        return kind(max_depth=depth, random_state=0).fit(x, y)

    return lambda folder: on_matrix(fit(*matrix(folder)).predict)


CONTENDERS = {"bigtree": bigtree, "lightgbm": lightgbm, "xgboost-hist": xgboost_hist, "sklearn": sklearn}


def measure(name, train_folder, test_folder, depth, memory):
    fit = CONTENDERS[name](int(depth) or None, memory)
    started = time.perf_counter()
    predict = fit(Path(train_folder))
    seconds = time.perf_counter() - started

    from bigtree.runtime.resources import peak_memory

    peak, labels = peak_memory(), matrix(Path(test_folder))[1]
    guess = predict(Path(test_folder))
    error = (
        np.mean((guess - labels) ** 2) / labels.var() if labels.dtype.kind == "f" else np.mean(guess.round() != labels)
    )
    return {"seconds": seconds, "peak_mib": peak >> 20, "error": float(error)}


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
