"""Importances by permutation."""

import numpy as np
import pyarrow as pa
import pytest
from forests import forest_of
from sklearn import metrics

import bigtree
from bigtree.evaluation import permutation

SCORES = {
    "accuracy": lambda model, rows: metrics.accuracy_score(rows["y"], model.predict(rows), sample_weight=rows["w"]),
    "log_loss": lambda model, rows: -metrics.log_loss(rows["y"], model.predict_proba(rows), sample_weight=rows["w"]),
    "r2": lambda model, rows: metrics.r2_score(rows["y"], model.predict(rows), sample_weight=rows["w"]),
    "mae": lambda model, rows: -metrics.mean_absolute_error(rows["y"], model.predict(rows), sample_weight=rows["w"]),
}


def sorted_table(rows, task):
    """A table in the order of the column that says most about the target."""
    random = np.random.default_rng(0)
    strong, word = np.sort(random.normal(size=rows)), random.integers(0, 3, rows)
    y = 2 * strong + (word == 1) + random.normal(size=rows) / 2
    columns = {"word": word.astype(str), "strong": strong, "noise": random.random(rows), "w": 1 + word}
    return pa.table(columns | {"y": y if task == "regression" else y > 0})


@pytest.mark.parametrize(("task", "trees"), [("classification", 3), ("classification", None), ("regression", 3)])
def test_a_sorted_file_gives_what_shuffling_whole_columns_does(bench, monkeypatch, task, trees):
    monkeypatch.setattr(permutation, "BATCH_ROWS", 1000)
    monkeypatch.setattr(permutation, "_SAMPLE_VALUES", 12_000)
    training, table = sorted_table(1000, task), sorted_table(20_000, task)
    options = {"task": task, "ignore": "w", "max_depth": 5, "min_samples_leaf": 20}
    options |= {"smoothing": 8} if task == "classification" else {}  # A few probabilities of 0 make the loss noisy.
    model = forest_of(training, trees, max_features=2, **options) if trees else bigtree.train(training, "y", **options)
    path = bench.write(table, row_group_size=1000)
    found = model.evaluate(path, permutation=True, weight="w", threads=2)["permutation"]
    assert list(found) == ["strong", "word", "noise"]
    order = np.random.default_rng(1).permutation(len(table))
    for name, falls in found.items():
        shuffled = table.drop_columns(name).append_column(name, table[name].take(order))
        for score in falls.keys() & SCORES:
            expected = SCORES[score](model, table) - SCORES[score](model, shuffled)
            assert falls[score] == pytest.approx(expected, rel=0.06, abs=0.005), (name, score)
    assert model.evaluate(path, permutation=True, weight="w", threads=1)["permutation"] == found
    assert model.evaluate(path, permutation=True, weight="w", random_state=1)["permutation"] != found


def test_rows_without_labels_give_no_values_and_a_stump_has_no_importances():
    tree = bigtree.train({"x": [0, 1] * 5, "y": [0, 1] * 5}, "y", prune="none")
    rows = {"x": [0] * 20 + [1] * 200, "y": [0] * 20 + [None] * 200}
    assert tree.evaluate(rows, permutation=True)["permutation"] == {"x": {"accuracy": 0, "log_loss": 0}}
    stump = tree.prune(ccp_alpha=1)
    assert stump.evaluate(rows, permutation=True)["permutation"] == {"x": {"accuracy": 0, "log_loss": 0}}
