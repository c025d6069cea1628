"""Train a model with bigtree or a peer, and print the measurements as JSON.

The clock runs from the Parquet files to the fitted tree, which bigtree also saves; imports and scoring are outside it.
Peers get every core, and one float32 matrix, which is their fastest way in. Unless they are given `trees`, the boosters
grow a single unshrunk squared-error tree, which on two classes is the Gini tree.
"""

import importlib.util
import json
import os
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas  # noqa: F401 (Arrow and numba would import these two on the clock; the peers import them anyway)
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import scipy.linalg  # noqa: F401

from benchmarks.harness.processes import python

BUDGET_MIB = 1024


def files(data):
    return sorted(data.glob("*.parquet")) or [data]


class Codes:
    """Turns the text of any number of files into numbers, which LightGBM is told are categories."""

    def __init__(self):
        self.known = {}

    def of(self, name, column):
        if not pa.types.is_dictionary(column.type):
            return column.to_numpy()
        array = column.unify_dictionaries().combine_chunks()
        values = pa.concat_arrays([self.known.get(name, array.dictionary[:0]), array.dictionary]).unique()
        self.known[name] = values
        return pc.index_in(array.dictionary, values).take(array.indices).to_numpy(zero_copy_only=False)


CODES = Codes()


def matrix(data):
    schema, labels, done = pq.read_schema(files(data)[0]), [], 0
    texts = [field.name for field in schema if field.type == pa.string()]
    readers = [pq.ParquetFile(file, read_dictionary=texts) for file in files(data)]
    names = [name for name in schema.names if name != "target"]
    x = np.empty((sum(each.metadata.num_rows for each in readers), len(names)), np.float32, order="F")
    for table in (each.read() for each in readers):
        for destination, name in zip(x.T, names, strict=True):
            destination[done : done + len(table)] = CODES.of(name, table[name])
        labels.append(CODES.of("target", table["target"]))
        done += len(table)
    return x, np.concatenate(labels)


def on_matrix(predict):
    return lambda data: predict(matrix(data)[0])


def bigtree(depth, scratch, details, regression=False, **options):
    import bigtree.training.pipeline

    warnings.simplefilter("ignore", bigtree.UnknownValuesWarning)

    def fit(data):
        tree = bigtree.train(data, "target", max_depth=depth, task="regression" if regression else None, **options)
        grown = time.perf_counter()
        tree.save(scratch / "tree.json")
        details.update(phases=tree.summary.seconds_by_phase, saving=time.perf_counter() - grown)
        details.update(nodes=tree.node_count, out_of_bag=tree.summary.out_of_bag, disk=tree.summary.peak_disk)
        return (lambda data: tree.predict_proba(data)[:, 1]) if tree.model.boosting else tree.predict

    return fit


def decoding(*_):
    """Only decode the files."""

    def decode(data):
        for file in files(data):
            pq.ParquetFile(file).read()

    return decode


def lightgbm(depth, *_, trees=None, learning_rate=1, regression=False, sample=None, **__):
    from lightgbm import Dataset, train

    shape = {"max_depth": depth or 0, "num_leaves": 2 ** min(depth or 17, 17), "min_data_in_leaf": 1}
    options = {"objective": "l2", "learning_rate": 1, "force_col_wise": True, "verbose": -1, **shape}
    if trees:  # Its own defaults are best for boosting.
        del options["force_col_wise"], options["min_data_in_leaf"]
        options |= {"objective": "l2" if regression else "binary", "learning_rate": learning_rate}

    def fit(data):
        x, y = matrix(data)
        if sample:  # The generated rows are in random order.
            x, y = x[:sample], y[:sample]
        names = [name for name in pq.read_schema(files(data)[0]).names if name != "target"]
        categories = [number for number, name in enumerate(names) if name in CODES.known]
        return on_matrix(train(options, Dataset(x, y, categorical_feature=categories), trees or 1).predict)

    return fit


def xgboost(way, depth, scratch, _, trees=None, learning_rate=1, **__):
    from xgboost import DataIter, DMatrix, ExtMemQuantileDMatrix, QuantileDMatrix, train

    class FileByFile(DataIter):
        def __init__(self, data):
            super().__init__(cache_prefix=str(scratch / "pages"))
            self.data = data
            self.reset()

        def reset(self):
            self.waiting = files(self.data)

        def next(self, give):
            if more := bool(self.waiting):
                x, y = matrix(self.waiting.pop(0))
                give(data=x, label=y)
            return more

    load = {
        "hist": lambda data: QuantileDMatrix(*matrix(data)),
        "external": lambda data: ExtMemQuantileDMatrix(FileByFile(data)),
        "exact": lambda data: DMatrix(*matrix(data)),
    }[way]
    options = {"tree_method": "exact" if way == "exact" else "hist", "eta": 1, "lambda": 0, "max_depth": depth or 0}
    options |= {"objective": "binary:logistic", "eta": learning_rate, "lambda": 1} if trees else {}
    return lambda data: on_matrix(train(options, load(data), trees or 1).inplace_predict)


def sklearn(depth, *_):
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    def fit(x, y):
        kind = DecisionTreeRegressor if y.dtype.kind == "f" else DecisionTreeClassifier
        return kind(max_depth=depth, random_state=0).fit(x, y)

    return lambda data: on_matrix(fit(*matrix(data)).predict)


def named(x):
    return {f"x{number}": column for number, column in enumerate(x.T)}


def ydf(depth, *_):
    from ydf import CartLearner, Task

    def fit(data):
        x, y = matrix(data)
        levels = depth + 1 if depth else -1  # It counts the leaves' level too.
        learner = CartLearner("y", task=Task.REGRESSION, max_depth=levels, min_examples=1, validation_ratio=0.0)
        model = learner.train(named(x) | {"y": y.astype(np.float32)}, verbose=0)
        return on_matrix(lambda x: model.predict(named(x)))

    return fit


def forest(module, depth, *_, trees, min_samples_leaf):
    """scikit-learn's forest, or oneDAL's binned one with the same interface."""
    kind = importlib.import_module(module).RandomForestClassifier
    learner = kind(trees, max_depth=depth, min_samples_leaf=min_samples_leaf, n_jobs=-1, random_state=0)
    return lambda data: on_matrix(learner.fit(*matrix(data)).predict)


def ydf_forest(depth, *_, trees, min_samples_leaf):
    from ydf import RandomForestLearner

    shape = {"num_trees": trees, "max_depth": depth + 1, "min_examples": min_samples_leaf}
    learner = RandomForestLearner("y", winner_take_all=False, compute_oob_performances=False, **shape)

    def fit(data):
        x, y = matrix(data)
        model = learner.train(named(x) | {"y": y}, verbose=0)
        return on_matrix(lambda x: model.predict(named(x)))

    return fit


def spark(depth, *_):
    """With its default 32 bins. The peak leaves out the JVM, which is another process."""
    from pyspark.ml.classification import DecisionTreeClassifier
    from pyspark.ml.feature import VectorAssembler
    from pyspark.sql import SparkSession

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings = {"spark.driver.memory": "8g", "spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false"}
    session = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()

    def vectors(data):
        frame = session.read.parquet(str(data))
        return VectorAssembler(inputCols=frame.drop("target").columns, outputCol="features").transform(frame)

    def fit(data):
        model = DecisionTreeClassifier(labelCol="target", maxDepth=depth or 30).fit(vectors(data))
        return lambda data: np.ravel(model.transform(vectors(data)).select("prediction").collect())

    return fit


CONTENDERS = {  # Each has the module that it needs, and a function that returns its `fit`.
    "bigtree": ("bigtree", bigtree),
    "decoding": ("pyarrow", decoding),
    "lightgbm": ("lightgbm", lightgbm),
    **{f"xgboost-{way}": ("xgboost", partial(xgboost, way)) for way in ("hist", "external", "exact")},
    "sklearn": ("sklearn", sklearn),
    "ydf": ("ydf", ydf),
    "spark": ("pyspark", spark),
    "sklearn-forest": ("sklearn", partial(forest, "sklearn.ensemble")),
    "onedal-forest": ("sklearnex", partial(forest, "sklearnex.ensemble")),
    "ydf-forest": ("ydf", ydf_forest),
}


def is_installed(name):
    """Return whether a contender can run, and say so if it cannot."""
    if not (found := importlib.util.find_spec(CONTENDERS[name][0])):
        print(f"Skipping {name}, which needs the extra `bench`.", file=sys.stderr)
    return bool(found)


def job(name, train, test, depth, **options):
    """Return the arguments with which Python runs a contender."""
    options |= {"memory": f"{BUDGET_MIB}MiB"} if name == "bigtree" else {}
    return "-m", __name__, json.dumps([name, str(train), test and str(test), depth, options])


def contend(name, train, test, depth, **options):
    """Run a contender in a fresh process, and return its measurements."""
    output = python(*job(name, train, test, depth, **options)).output
    return SimpleNamespace(**json.loads(output.splitlines()[-1]))


def error_of(guess, labels):
    """The share of wrong classes, or of the variance that is left."""
    if labels.dtype.kind == "f":
        return float(np.mean((guess - labels) ** 2) / labels.var())
    return float(np.mean((guess.round() if guess.dtype.kind == "f" else guess) != labels))


def measure(name, train, test, depth, options):
    with tempfile.TemporaryDirectory(prefix="bigtree-contender-") as scratch:
        details = {}
        fit = CONTENDERS[name][1](depth, Path(scratch), details, **options)
        started = time.perf_counter()
        predict = fit(Path(train))
        seconds = time.perf_counter() - started

        from bigtree.runtime.resources import peak_memory

        details |= {"seconds": seconds, "peak_mib": peak_memory() >> 20}
        if not (predict and test):
            return details | {"error": None}
        guess, labels = predict(Path(test)), pq.read_table(test)["target"].to_numpy()
        if options.get("algorithm") == "boosting":
            details["log_loss"] = float(-np.log(np.where(labels, guess, 1 - guess).clip(1e-15), dtype=float).mean())
        return details | {"error": error_of(guess, labels)}


if __name__ == "__main__":
    print(json.dumps(measure(*json.loads(sys.argv[1]))))
