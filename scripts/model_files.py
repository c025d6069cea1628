"""Time the saving and loading of large models, and measure the memory that they take.

python scripts/model_files.py forest tree classes   the targets
python scripts/model_files.py forest --scale 0.06   smaller trees

The trees are made up: each split shares its node's classes at random, at a random double. Each file is saved, and then
loaded by a fresh process, which goes on to predict some rows with every tree and keeps all their predictors. Memory is
how far that process's peak has risen since it imported the libraries and predicted with a tiny tree.
"""

import argparse
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np
import pyarrow as pa
from measuring import at_most, figure, temporary_folder

from bigtree.data.schema import TrainedColumn
from bigtree.runtime.resources import MIB, Resources, peak_memory
from bigtree.storage.location import Location
from bigtree.tree import json_file
from bigtree.tree.model import Model, Schema
from bigtree.tree.nodes import Nodes
from bigtree.tree.predictor import Predictor
from bigtree.tree.stats import Stats
from bigtree.tree.target import Target

SHAPES = {"forest": (100, 50_000, 2), "tree": (1, 1_000_000, 2), "classes": (1, 34_000, 300)}  # trees, nodes, classes
NAMES = [f"x{number}" for number in range(28)]
SECONDS = 10
ROOM = Resources.local("1GiB", threads=1).free // MIB


def random_tree(random, size, classes):
    """A balanced tree of about this many nodes, whose leaves have a few rows each."""
    splits = size // 2
    value = np.zeros((2 * splits + 1, classes), np.int64)
    value[splits:] = random.multinomial(random.geometric(0.05, splits + 1), np.full(classes, 1 / classes))
    stop = splits
    while stop:
        start = stop // 2
        value[start:stop] = value[2 * start + 1 : 2 * stop + 1].reshape(-1, 2, classes).sum(axis=1)
        stop = start
    inner = np.arange(len(value)) < splits
    return Nodes(
        Stats.of_classes("gini", value[:, None]),
        branches=2 * inner,
        feature=np.where(inner, random.integers(len(NAMES), size=len(value)), -1),
        test=np.where(inner, random.normal(size=len(value)).astype(object), None),
        missing=random.integers(2, size=len(value)) * inner,
        inherits=np.zeros(len(value), bool),
    )


def random_model(trees, size, classes):
    random = np.random.default_rng(0)
    features = [TrainedColumn(name, pa.float64(), False) for name in NAMES]
    schema = Schema([Target("target", pa.int64(), pa.array(range(classes)))], features)
    settings = {"criterion": "gini"} | ({"smoothing": 8.0} if trees == 1 else {})
    return Model(schema, settings, [random_tree(random, size, classes) for _ in range(trees)])


def predict(model):
    """Have every tree give the probabilities of some rows, and return all that was built for it."""
    random = np.random.default_rng(0)
    batch = pa.record_batch({name: random.normal(size=1000) for name in NAMES})
    singles = [replace(model, trees=[nodes]) for nodes in model.trees]
    predictors = list(map(Predictor, singles))
    for single, predictor in zip(singles, predictors, strict=True):
        for prediction in predictor.predict(batch):
            prediction.probabilities(single)
    return singles, predictors


def load_and_predict(path):
    """The seconds of loading, and the MiB by which the peak has risen after that and after predicting."""
    predict(random_model(1, 3, 2))
    before, started = peak_memory(), time.perf_counter()
    model = json_file.load(Location.of(path))
    seconds, loaded = time.perf_counter() - started, peak_memory()
    predict(model)
    return seconds, (loaded - before) / MIB, (peak_memory() - before) / MIB


def check(shape, options, out):
    trees, size, classes = SHAPES[shape]
    model = random_model(trees, int(size * options.scale), classes)
    for ending in options.endings:
        path, started = out / f"{shape}.{ending}", time.perf_counter()
        json_file.save(model, Location.of(path))
        saving = time.perf_counter() - started
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            loading, loaded, predicted = process.submit(load_and_predict, path).result()
        print(f"{path.name}, {sum(map(len, model.trees)):,} nodes, {figure(path.stat().st_size / 1e6)} MB")
        print(f"  saving: {at_most(saving, SECONDS, 's')}")
        print(f"  loading: {at_most(loading, SECONDS, 's')}, {figure(loaded)} MiB")
        print(f"  with predicting: {at_most(predicted, ROOM, 'MiB')}", flush=True)
        path.unlink()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shapes", nargs="+", choices=SHAPES)
    parser.add_argument("--scale", type=float, default=1, help="multiply each tree's nodes by this")
    parser.add_argument("--endings", nargs="+", default=["json", "json.zst"])
    options = parser.parse_args()
    with temporary_folder("models") as temporary:
        for shape in options.shapes:
            check(shape, options, temporary)


if __name__ == "__main__":
    main()
