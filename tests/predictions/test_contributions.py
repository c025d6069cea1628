"""SHAP values and rules."""

import numpy as np
import pyarrow as pa
import pytest
from forests import document_of
from shapley import shapley_values
from tables import random_table, with_outcomes

import bigtree
from bigtree import BigtreeError
from bigtree.predictions import leaf_rules

TABLE = random_table(0, rows=300, classes=2)
AMOUNTS = with_outcomes(TABLE, 1, regression=True, targets=1, weights="real")
ODD_ROWS = pa.Table.from_pylist([{"word": "unseen"}, {"real": 0.3}, {}], TABLE.schema)


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (TABLE, {"prune": "none", "max_depth": 9}),
        (TABLE, {"prune": "none", "max_depth": 5, "increasing": "real"}),
        (TABLE, {"algorithm": "c45", "prune": "none"}),
        (TABLE, {"trees": 3, "max_depth": 4}),
        (TABLE, {"max_depth": 1, "min_gain": 0.9}),
        (AMOUNTS, {"weight": "w", "prune": "none", "max_depth": 5}),
    ],
    ids=["smoothed", "monotonic", "shared rows", "forest", "one leaf", "weighted regression"],
)
def test_contributions_are_shapley_values_that_sum_to_the_prediction(table, options):
    trained, rows = bigtree.train(table, "y", **options), pa.concat_tables([ODD_ROWS, TABLE])
    found, model = trained.predict_contributions(rows), trained.model
    assert found.column_names == [f"contribution_{name}" for name in [*trained.features, "base"]]
    values = np.column_stack(found.columns)
    predicted = trained.predict(rows) if model.is_regression else trained.predict_proba(rows)[:, 1]
    np.testing.assert_allclose(values.sum(axis=1), predicted, atol=1e-12)
    trees = [tree.model for tree in trained.trees] if model.is_ensemble else [model]
    document, leaf_values = document_of(trained), [tree.estimates[:, 0, -1].tolist() for tree in trees]
    chosen = [0, 1, 2, 3, 4, 130, 302]
    expected = [shapley_values(document, leaf_values, row) for row in rows.take(chosen).to_pylist()]
    np.testing.assert_allclose(values[chosen], expected, atol=1e-12)


def test_contributions_need_one_number_to_explain():
    table = random_table(1, rows=100, classes=3)
    tree = bigtree.train(table, "y", prune="none", max_depth=3)
    with pytest.raises(BigtreeError, match="--contributions needs --positive"):
        tree.predict_contributions(table)
    found = tree.predict_contributions(table, positive=2)
    np.testing.assert_allclose(np.sum(found.columns, axis=0), tree.predict_proba(table)[:, 2])
    assert tree.predict_contributions(table[:0], positive=2).shape == (0, 7)
    with pytest.raises(BigtreeError, match="one target"):
        bigtree.train(with_outcomes(table, 0, False, 2, None), ["y", "z"]).predict_contributions(table)
    with pytest.raises(BigtreeError, match="rename it"):
        bigtree.train({"base": [1, 2], "y": [0, 1]}, "y").predict_contributions({"base": [1]})


@pytest.mark.parametrize("kept_bytes", [1, 1 << 20])
def test_a_rule_is_that_of_the_leaf(monkeypatch, kept_bytes):
    monkeypatch.setattr(leaf_rules, "_KEPT_BYTES", kept_bytes)
    tree = bigtree.train(TABLE, "y", prune="none", max_depth=5)
    assert tree.predict_rule(TABLE).to_pylist() == tree.to_table()["rule"].take(tree.apply(TABLE)).to_pylist()
    with pytest.raises(BigtreeError, match="--rule is for one tree"):
        bigtree.train(TABLE, "y", trees=1).predict_rule(TABLE)


@pytest.mark.filterwarnings("ignore::bigtree.UnknownValuesWarning")
def test_the_rule_of_a_row_with_a_new_null_is_true_of_it(bench):
    tree = bench.train({"x": [1, 2, 9], "y": ["a", "a", "b"]})
    assert tree.predict_rule({"x": [1, None, 9]}).to_pylist() == ["x <= 5", "x <= 5 or missing", "x > 5"]
