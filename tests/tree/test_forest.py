"""Holding, applying and scoring a forest."""

import json
import pickle
import re
import tracemalloc
from collections.abc import Sequence
from dataclasses import replace
from importlib.resources import files

import dask.dataframe as dd
import jsonschema
import numpy as np
import pyarrow as pa
import pytest
from forests import document_of, forest_of, loaded, walk
from sklearn import metrics
from tables import random_table

import bigtree
from bigtree import BigtreeError
from bigtree.api import predicting
from bigtree.data.rows import Rows
from bigtree.data.sources.table_source import TableSource
from bigtree.evaluation import weights_by_key
from bigtree.evaluation.loading import load_within
from bigtree.evaluation.metrics import compute_metrics
from bigtree.evaluation.out_of_bag import OutOfBag, out_of_bag_means
from bigtree.runtime.resources import Resources
from bigtree.storage.location import Location
from bigtree.tree import footprint
from bigtree.tree.file import model_file as model_file
from bigtree.tree.predict import predictor
from bigtree.tree.predict.flat_trees import predictor_bytes
from bigtree.tree.predict.predictor import Predictor

TRAINING, ROWS = random_table(3, rows=400, classes=2), random_table(4, rows=300, classes=2, categories=8)


@pytest.fixture(scope="module")
def forest():
    return forest_of(TRAINING, min_samples_leaf=3)


@pytest.fixture(scope="module")
def walked(forest):
    return walk(document_of(forest), ROWS)


def left_out(tree, numbers):
    return (numbers >> tree) % 2 == 1


def test_a_forest_predicts_the_mean_of_its_trees_in_their_order(bench, forest, walked, monkeypatch):
    leaves, values = walked
    expected = sum(values.transpose(1, 0, 2)) / 4
    assert np.array_equal(forest.apply(ROWS), leaves)
    assert np.array_equal(forest.predict(ROWS), expected.argmax(axis=1))
    assert np.array_equal(forest.predict(ROWS, threshold=0.25), expected[:, 1] >= 0.25)
    assert (forest.apply(ROWS[:0]).shape, forest.predict_proba(ROWS[:0]).shape) == ((0, 4), (0, 2))
    monkeypatch.setattr(predictor, "_VALUES_AT_ONCE", 200)
    monkeypatch.setattr(predicting, "_ROWS_FOR_THREADS", 0)
    for data, threads in ((ROWS, 1), (ROWS, 2), (bench.write(ROWS, row_group_size=70), 2)):
        assert np.array_equal(forest.predict_proba(data, threads=threads), expected)


def test_regression_and_several_targets():
    table = TRAINING.append_column("z", pa.array(np.arange(400) / 7))
    forest = forest_of(table, 3, ["y", "z"], task="regression", max_depth=5)
    expected = sum(walk(document_of(forest), table)[1].transpose(1, 0, 2)) / 3
    assert np.array_equal(forest.predict(table), expected)
    assert forest.evaluate(table)["targets"]["z"]["r2"] == pytest.approx(metrics.r2_score(table["z"], expected[:, 1]))


def test_each_tree_is_smoothed_and_importances_are_averaged():
    forest = forest_of(TRAINING, 3, smoothing=5, max_depth=4)
    assert np.array_equal(forest.predict_proba(ROWS), sum(tree.predict_proba(ROWS) for tree in forest.trees) / 3)
    document = document_of(forest)
    root = {key: value for key, value in document["trees"][0]["nodes"][0].items() if key not in ("split", "children")}
    document["trees"].append({"nodes": [root]})  # As in scikit-learn, a tree without splits does not count.
    means = {name: np.mean([tree.feature_importances[name] for tree in forest.trees]) for name in forest.features}
    assert loaded(document).feature_importances == pytest.approx(means)


def test_data_of_other_types_meets_the_same_thresholds():
    table = pa.table({"x": 2**60 + np.arange(40), "f": np.arange(40) % 7 / 2, "y": np.arange(40) % 3})
    forest, rows = (
        forest_of(table, 3, max_features=1, bootstrap=False, min_samples_leaf=1),
        table.set_column(1, "f", pa.array(np.arange(40) % 4)),
    )
    assert np.array_equal(forest.apply(table), np.column_stack([tree.apply(table) for tree in forest.trees]))
    assert np.array_equal(forest.apply(rows), forest.apply(rows.set_column(1, "f", rows["f"].cast("double"))))
    assert (forest.predict(table) == table["y"].to_numpy()).all()


def test_the_file_and_the_pickle_keep_a_forest_even_of_one_tree(bench, forest):
    document = document_of(forest)
    jsonschema.validate(document, json.loads(files("bigtree.tree").joinpath("model.schema.json").read_text()))
    assert document_of(pickle.loads(pickle.dumps(forest))) == document
    alone = bench.reloaded(loaded(document | {"trees": document["trees"][:1]}))
    assert (type(alone), alone.settings["trees"], alone.apply(ROWS).shape) == (bigtree.Forest, 1, (300, 1))
    last = bench.reloaded(forest.trees[-1])
    assert (type(last), document_of(last)["nodes"]) == (bigtree.Tree, document["trees"][3]["nodes"])
    assert [tree.node_count for tree in forest.trees[1:3]] == [len(tree["nodes"]) for tree in document["trees"][1:3]]
    assert type(loaded(document_of(last) | {"settings": forest.settings})) is bigtree.Tree


@pytest.mark.parametrize("algorithm", ["id3", "c45"])
def test_a_forest_with_other_splits_than_binary_ones_is_refused(algorithm):
    document = document_of(bigtree.train(TRAINING, "y", algorithm=algorithm, prune="none"))
    document["trees"] = [{"nodes": document.pop("nodes")}]
    with pytest.raises(BigtreeError, match="one of two branches"):
        loaded(document)


def test_metrics_are_scikit_learns(bench, forest, walked):
    scores, truth = walked[1].mean(axis=1)[:, 1], ROWS["y"]
    found = forest.evaluate(bench.write(ROWS, row_group_size=100))
    assert (found["trees"], found["nodes"]) == (4, sum(tree.node_count for tree in forest.trees))
    assert found["confusion"] == metrics.confusion_matrix(truth, forest.predict(ROWS)).tolist()
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(truth, scores))
    assert found["pr_auc"] == pytest.approx(metrics.average_precision_score(truth, scores))
    assert found["log_loss"] == pytest.approx(metrics.log_loss(truth, scores))


@pytest.mark.parametrize("different", [1, 47, 48, 49, 20_000])
def test_a_tally_has_the_weight_of_each_key(different):
    random, tally, other = np.random.default_rng(0), weights_by_key.WeightsByKey(), weights_by_key.WeightsByKey()
    keys, weights = random.integers(0, different, 30_000) / 8, random.integers(1, 5, 30_000)
    tally.add(np.where(keys[:100], keys[:100], -0.0), weights[:100])
    assert np.array_equal(tally.keys, np.unique(keys[:100]))
    other.add(keys[100:], weights[100:])
    tally.merge(other)
    expected, places = np.unique(keys, return_inverse=True)
    assert np.array_equal(tally.keys, expected) and np.array_equal(tally.weights, np.bincount(places, weights))


def test_a_tally_of_many_scores_is_rounded_alike_however_they_come(monkeypatch):
    monkeypatch.setattr(weights_by_key, "_MOST_KEYS", 1000)
    scores = 1e-7 * (1 + np.random.default_rng(0).random(50_000))
    whole, first, second = (weights_by_key.WeightsByProbability() for _ in range(3))
    for tally, some in ((whole, scores), (first, scores[:500]), (second, scores[500:])):
        tally.add(some, np.ones(len(some)))
    first.merge(second)
    assert np.array_equal(first.keys, whole.keys) and np.array_equal(first.weights, whole.weights)
    assert len(whole.keys) < 10_000
    assert np.allclose(np.repeat(whole.keys, whole.weights.astype(int)), np.sort(scores), rtol=2**-13, atol=0)


def test_out_of_bag_rows_are_predicted_by_the_trees_that_left_them_out(forest, walked, monkeypatch):
    monkeypatch.setattr(predictor, "_VALUES_AT_ONCE", 1000)
    numbers = np.arange(300) + 5
    is_used = np.column_stack([left_out(tree, numbers) for tree in range(4)])
    scored = is_used.any(axis=1)
    expected = (walked[1] * is_used[:, :, None]).sum(axis=1)[scored] / is_used.sum(axis=1)[scored, None]
    source = TableSource.of(ROWS.append_column("n", pa.array(numbers)))

    def of_rows(numbers, weights=None):
        return lambda tree, part: left_out(tree, numbers[part])

    means = out_of_bag_means(forest.model, source, lambda batch: of_rows(numbers[batch]))[:, 0]
    assert np.allclose(means[scored], expected) and np.isnan(means[~scored]).all()
    found = compute_metrics(forest.model, Rows([source]), out_of_bag=OutOfBag("n", of_rows))
    assert found["rows"] == scored.sum() < 300
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(ROWS["y"].filter(scored), expected[:, 1]))
    assert compute_metrics(forest.model, Rows([source]), out_of_bag=OutOfBag("n", lambda n, _: of_rows(0 * n))) == {}


class _Unpicklable(Sequence):
    """Trees that count how often they are read."""

    def __init__(self, trees):
        self.read, self.reads, self.size = lambda number: trees[number], 0, len(trees)

    def __len__(self):
        return self.size

    def __getitem__(self, number):
        nodes, self.reads = self.read(number), self.reads + 1
        return nodes


def test_scoring_reads_each_tree_twice_and_tasks_carry_none(forest):
    model = replace(forest.model, trees=_Unpicklable(forest.model.trees))
    rows = Rows([TableSource.of(ROWS)], run=lambda task, chunks: map(pickle.loads(pickle.dumps(task)), chunks))
    assert compute_metrics(model, rows)["accuracy"] == forest.evaluate(ROWS)["accuracy"]
    assert (model.importances(), model.node_count) == (forest.feature_importances, forest.node_count)
    assert model.trees.reads == 2 * 4


def test_lazy_predictions_have_a_leaf_for_each_tree(forest):
    frame = dd.from_pandas(ROWS.to_pandas().astype({"flag": "boolean"}), npartitions=2)
    leaves = forest.apply(frame, lazy=True).compute()
    assert list(leaves) == ["leaf_0", "leaf_1", "leaf_2", "leaf_3"]
    assert np.array_equal(leaves, forest.apply(ROWS))
    assert np.array_equal(forest.predict_proba(frame, lazy=True).compute(), forest.predict_proba(ROWS))


def test_the_estimates_of_memory_cover_a_forest_that_lists_many_categories(bench, monkeypatch):
    random = np.random.default_rng(0)
    codes = random.integers(0, 400, 4000)
    table = {
        "code": codes.astype(str),
        "x": random.random(4000),
        "y": random.random(400)[codes] + random.random(4000) / 9,
    }
    document = document_of(
        forest_of(pa.table(table), 1, task="regression", max_features=1, max_depth=7, min_samples_leaf=1)
    )
    path = Location.of(bench.saved(loaded(document | {"trees": document["trees"] * 20})))
    monkeypatch.setattr(footprint, "BYTES_PER_THREAD", 0)
    tracemalloc.start()
    try:
        model, counted = model_file.load_counted(path, footprint.Footprint(limit=2 << 20))
        of_model = model.overview and tracemalloc.get_traced_memory()[0]
        held = Predictor(model)
        of_both = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held.names == ["code", "x"]
    assert of_model < of_both - of_model, "The trees wait on disk."
    assert of_both <= counted < 4 * of_both
    assert model_file.dumps(model) == model_file.dumps(model_file.load(path))
    assert sum(map(predictor_bytes, model.trees)) == pytest.approx(of_both - of_model, rel=0.25)


def test_a_forest_leaves_fewer_threads_and_names_the_budget_that_opens_it(bench, forest, monkeypatch):
    monkeypatch.setattr(footprint, "_IN_FOREST", footprint._IN_FOREST._replace(node=1 << 20))
    path = Location.of(bench.saved(forest))
    with pytest.raises(BigtreeError, match="too small for the model") as error:
        load_within([path], "384MiB")
    enough = int(re.search(r"--memory (\d+)MiB", str(error.value))[1])
    tight, ample = (Resources.local(load_within([path], f"{enough + more}MiB")[1], 8) for more in (0, 200))
    assert [each.for_tasks(footprint.BYTES_PER_THREAD, []).threads for each in (tight, ample)] == [1, 3]
    with pytest.raises(BigtreeError, match="too small for a Parquet footer"):
        tight.for_tasks(0, [60 << 20])
    assert Resources.local(f"{enough}MiB", 8).for_tasks(0, [60 << 20]).threads, "The footer alone would fit."


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda forest: forest.prune("mdl"), "not pruned.*--max-depth"),
        (lambda forest: forest.pruning_path(), "not pruned"),
        (lambda forest: forest.evaluate(ROWS, by_leaf=True), "--by-leaf is for a single tree"),
        (lambda forest: forest.explain(ROWS), "explain is for one tree.*--tree N"),
        (lambda forest: forest.plot("pruning", "path.png"), "--tree N"),
        (lambda forest: forest.export("rules"), "rules is for one tree.*--tree N"),
        (lambda forest: forest.export("sql", leaf=True), "--tree N"),
        (lambda forest: forest.export("rules", tree=4), "no tree 4.*0 to 3"),
        (lambda forest: forest.trees[0].export("rules", tree=0), "--tree is for a forest"),
    ],
)
def test_what_makes_no_sense_is_refused(forest, call, message):
    with pytest.raises(BigtreeError, match=message):
        call(forest)
