"""Metrics, against scikit-learn's and against their definitions."""

import numpy as np
import pyarrow as pa
import pytest
from engines import in_duckdb, python_module
from sklearn import metrics
from tables import random_table, with_outcomes

from bigtree import BigtreeError


@pytest.mark.parametrize("algorithm", ["sliq", "c45"])
@pytest.mark.parametrize("classes", [2, 4])
def test_metrics_equal_scikit_learns(bench, classes, algorithm):
    train, test = (random_table(seed, rows=1500, classes=classes) for seed in (7, 8))
    tree = bench.train(train, max_depth=6, algorithm=algorithm)
    measured, y, guess, shares = tree.evaluate(test), test["y"].to_numpy(), tree.predict(test), tree.predict_proba(test)
    assert measured["accuracy"] == metrics.accuracy_score(y, guess)
    assert measured["baseline"] == np.mean(y == np.bincount(train["y"]).argmax())
    assert measured["confusion"] == metrics.confusion_matrix(y, guess).tolist()
    assert measured["precision"] == pytest.approx(metrics.precision_score(y, guess, average=None))
    assert measured["recall"] == pytest.approx(metrics.recall_score(y, guess, average=None))
    assert measured["log_loss"] == pytest.approx(metrics.log_loss(y, shares))
    assert measured.get("auc") == (pytest.approx(metrics.roc_auc_score(y, shares[:, 1])) if classes == 2 else None)


@pytest.mark.parametrize("regression", [False, True])
def test_weighted_metrics_of_several_targets_equal_scikit_learns(bench, regression):
    train, test = (with_outcomes(random_table(seed, rows=900, classes=2), 1, regression, 2, "real") for seed in (7, 8))
    tree = bench.fit(train, max_depth=4)
    measured, weights = tree.evaluate(bench.write(test, row_group_size=200), weight="w"), {"sample_weight": test["w"]}
    regression_metrics = {"mse": metrics.mean_squared_error, "mae": metrics.mean_absolute_error, "r2": metrics.r2_score}
    for name, measure in (regression_metrics if regression else {"accuracy": metrics.accuracy_score}).items():
        expected = [
            measure(test[target], predicted, **weights)
            for target, predicted in zip("yz", tree.predict(test).T, strict=True)
        ]
        assert [measured["targets"][target][name] for target in "yz"] == pytest.approx(expected)
        assert measured[name] == pytest.approx(np.mean(expected))
    if not regression:
        assert measured["targets"]["y"]["auc"] == pytest.approx(
            metrics.roc_auc_score(test["y"], tree.predict_proba(test)[0][:, 1], **weights)
        )


def test_baselines_are_the_scores_of_a_tree_without_splits(bench):
    for regression in (False, True):
        train, test = (with_outcomes(random_table(seed, 300, classes=2), 1, regression, 1, "real") for seed in (7, 8))
        tree = bench.fit(train, max_depth=3)
        measured, root = tree.evaluate(test, weight="w"), tree.prune(ccp_alpha=1e9)
        baselines = {name.removeprefix("baseline_"): measured[name] for name in measured if "baseline_" in name}
        constant = root.evaluate(test, weight="w")
        assert (root.node_count, len(baselines)) == (1, 4 if regression else 5)
        assert baselines == pytest.approx({name: constant[name] for name in baselines})


def test_poisson_deviance_equals_scikit_learns(bench):
    random = np.random.default_rng(0)
    table = {"x": (x := random.random(400)), "y": random.poisson(1 + 3 * x), "w": random.random(400)}
    tree = bench.train(table, task="regression", criterion="poisson", max_depth=2)
    measured = tree.evaluate(table, weight="w")
    for prefix, predicted in (("", tree.predict(table)), ("baseline_", [table["y"].mean()] * 400)):
        expected = metrics.mean_poisson_deviance(table["y"], predicted, sample_weight=table["w"])
        assert measured[prefix + "poisson_deviance"] == pytest.approx(expected)
    assert tree.evaluate({"x": [0.5], "y": [-1]})["poisson_deviance"] is None


def test_unseen_classes_are_errors_and_null_labels_are_left_out(bench):
    measured = bench.train({"x": [1, 2], "y": ["a", "b"]}).evaluate({"x": [1, 1, 2], "y": ["a", "new", None]})
    assert (measured["rows"], measured["unseen_class_rows"], measured["unlabelled_rows"], measured["accuracy"]) == (
        2,
        1,
        1,
        0.5,
    )
    assert measured["auc"] is None


def test_a_threshold_and_the_measures_of_rare_events(bench):
    random = np.random.default_rng(0)
    x = random.random((2, 8000))
    table = pa.table({"x": x[0], "y": np.where(x[1] < x[0] ** 6 / 2, "fraud", "ok")})
    train, test = table[:4000], table[4000:]
    tree, truth = bench.train(train, max_depth=4, min_samples_leaf=50), test["y"].to_numpy() == "fraud"
    scores, options = tree.predict_proba(test)[:, 0], {"positive": "fraud", "threshold": 0.1}
    expected = np.where(scores >= 0.1, "fraud", "ok").tolist()
    assert tree.predict(test, **options).tolist() == in_duckdb(test, tree.export("sql", **options)) == expected
    assert (
        list(map(python_module(tree, **options)["predict"], test.to_pylist()))
        == expected
        != tree.predict(test).tolist()
    )

    measured = tree.evaluate(test, **options)
    assert measured["pr_auc"] == pytest.approx(metrics.average_precision_score(truth, scores))
    assert measured["recall"][0] == pytest.approx(metrics.recall_score(truth, scores >= 0.1))
    shares = np.array([truth[scores == score].mean() for score in scores])[np.argsort(-scores)]
    assert [measured["lift"], measured["lift_1"]] == pytest.approx(
        [shares[:400].mean() / truth.mean(), shares[:40].mean() / truth.mean()]
    )
    with pytest.raises(BigtreeError, match="--threshold needs --positive"):
        tree.predict(test, threshold=0.1)


@pytest.mark.parametrize("regression", [False, True])
def test_each_leaf_is_compared_with_its_training(bench, regression):
    train, test = (with_outcomes(random_table(seed, rows=500, classes=3), 1, regression, 1, None) for seed in (1, 2))
    tree = bench.fit(train, max_depth=3, class_weight=None if regression else "balanced")
    measured = tree.evaluate(test, by_leaf=True)["leaves"]
    assert len(measured) == tree.leaf_count
    for prefix, table in (("", test), ("training_", train)):
        leaves, misses = tree.apply(table), tree.predict(table) - table["y"].to_numpy()
        for leaf in measured:
            errors = (misses**2 if regression else misses != 0)[leaves == leaf["leaf"]]
            expected = [len(errors), len(errors) / 500, errors.mean() if len(errors) else None]
            assert [leaf[prefix + key] for key in ("rows", "share", "error")] == pytest.approx(expected)
