"""The quantiles of trees and forests."""

import json
from importlib.resources import files

import dask.dataframe as dd
import jsonschema
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from engines import in_duckdb, in_sqlite, python_module
from experiments import prices
from sklearn.metrics import mean_pinball_loss
from tables import SPILLED, rows_of_nodes

import bigtree
from bigtree import BigtreeError
from bigtree.cli.main import app
from bigtree.training.quantiles import of_nodes

pytestmark = pytest.mark.usefixtures("quick_pilot")

LEVELS = [0.05, 0.95]
TABLE, LATER = prices(0, 6000), prices(1, 20_000)


def train(table=TABLE, **options):
    return bigtree.train(table, "target", **{"quantile": LEVELS} | options)


@pytest.fixture(scope="module")
def tree():
    return train(max_depth=5, prune="none")


@pytest.mark.parametrize("weighting", ["weight", "count", None])
def test_large_leaves_have_the_quantiles_of_their_rows(bench, weighting):
    w, levels = np.arange(len(TABLE)) % 4 + 1, [0.2, 0.5, 0.75]
    table, options = (TABLE.append_column("w", [w]), {weighting: "w"}) if weighting else (TABLE, {})
    tree = train(table, quantile=levels[::-1], max_depth=2, min_samples_leaf=0.1, prune="none", **options)
    nodes, y, w = bench.nodes(tree), TABLE["target"].to_numpy(), w if weighting else np.ones(len(w))
    for node, own in zip(nodes, rows_of_nodes(nodes, tree.apply(table)), strict=True):
        assert node["quantiles"] == np.quantile(y[own], levels, weights=w[own], method="inverted_cdf").tolist()


def test_a_sample_stands_for_the_largest_leaves_and_small_ones_keep_all_rows(monkeypatch):
    monkeypatch.setattr(of_nodes, "_SAMPLE_ROWS", 5000)
    y = np.append(np.random.default_rng(0).random(40_000), 100 + np.arange(1000))
    tree = train({"x": y >= 100, "target": y}, quantile=[0.1, 0.9], prune="none")
    large, small = tree.predict_quantiles({"x": [False, True]})
    assert large == pytest.approx([0.1, 0.9], abs=0.02) and small.tolist() == [199, 999]
    assert large[0] != np.quantile(y[:40_000], 0.1, method="inverted_cdf")


@pytest.mark.parametrize("options", [{}, {"prune": "none"}, {"trees": 12}, {"criterion": "poisson"}])
def test_new_rows_are_covered_and_the_mean_stays(bench, options):
    model, y = train(**options), LATER["target"].to_numpy()
    found, scores = bench.reloaded(model).predict_quantiles(LATER), model.evaluate(LATER)
    assert scores["coverage"] == np.mean((found[:, 0] <= y) & (y <= found[:, 1])) == pytest.approx(0.9, abs=0.02)
    losses = [mean_pinball_loss(y, each, alpha=level) for each, level in zip(found.T, LEVELS, strict=True)]
    assert scores["pinball_loss"] == pytest.approx(np.mean(losses)) and found.min() >= TABLE["target"].to_numpy().min()
    assert "prune" in options or scores["pinball_loss"] < 0.85 * scores["baseline_pinball_loss"]
    assert np.array_equal(model.predict(LATER), train(quantile=None, **options).predict(LATER))
    assert model.predict_row(LATER[:1].to_pylist()[0]) == model.predict(LATER[:1])[0]
    assert "coverage" not in (model.summary.out_of_bag or {})


@pytest.mark.parametrize("trees", [None, 12])
def test_a_target_that_is_mostly_zero_is_covered(trees):
    def mostly_zero(table):
        bought = np.random.default_rng(len(table)).random(len(table)) < 0.1 + 0.5 * table["x3"].to_numpy()
        return table.set_column(6, "target", [table["target"].to_numpy() * bought])

    assert 0.88 < train(mostly_zero(TABLE), trees=trees).evaluate(mostly_zero(LATER))["coverage"] < 0.96


@pytest.mark.parametrize("trees", [None, 3])
def test_the_budget_and_the_files_do_not_change_the_model(bench, monkeypatch, trees):
    monkeypatch.setattr(of_nodes, "_SAMPLE_ROWS", 2000)
    monkeypatch.setattr("bigtree.training.quantiles.calibration._MOST_ROWS", 3000)
    options = {"target": "target", "quantile": LEVELS, "trees": trees, "max_depth": 5, "test_fraction": 0.1}
    first = bench.train(TABLE, threads=1, **options)
    second = bench.train(bench.write(TABLE, row_group_size=700), SPILLED, **options)
    assert bench.saved(first).read_bytes() == bench.saved(second).read_bytes()
    jsonschema.validate(
        bench.document(first), json.loads(files("bigtree.tree").joinpath("model.schema.json").read_text())
    )


def test_every_way_to_predict_gives_the_same_quantiles(bench, tree):
    rows, output = LATER[:300], bench.folder / "out.parquet"
    expected, module = tree.predict_quantiles(rows), python_module(tree)
    with pytest.raises(SystemExit):
        app(["predict", str(bench.saved(tree)), str(bench.write(rows)), "-o", str(output)])
    written = pq.read_table(output)
    assert written.column_names == ["prediction", "quantile_0.05", "quantile_0.95"]
    assert np.array_equal(np.column_stack(written)[:, 1:], expected)
    assert np.array_equal(tree.predict_quantiles(dd.from_pandas(rows.to_pandas(), 2), lazy=True).compute(), expected)
    assert np.array_equal(tree.to_table()["quantile_0.95"].to_numpy()[tree.apply(rows)], expected[:, 1])
    for level, values in zip(LEVELS, expected.T, strict=True):
        assert in_duckdb(rows, tree.export("sql", quantile=level)) == values.tolist()
        assert in_sqlite(rows, tree.export("sql", quantile=level, dialect="sqlite")) == pytest.approx(values, rel=1e-15)
        assert [module["predict_quantiles"](row)[level] for row in rows[:20].to_pylist()] == values[:20].tolist()


def test_pruning_keeps_the_quantiles_and_refitting_finds_them_anew(bench, tree):
    assert tree.prune(max_leaf_nodes=2).evaluate(LATER)["coverage"] == pytest.approx(0.9, abs=0.02)
    assert np.array_equal(tree.refit(TABLE).predict_quantiles(LATER), tree.predict_quantiles(LATER))
    doubled = TABLE.set_column(6, "target", [2 * TABLE["target"].to_numpy()])
    assert bench.reloaded(tree.refit(doubled)).predict_quantiles(LATER) == pytest.approx(
        2 * tree.predict_quantiles(LATER)
    )


def test_dates_a_constant_and_a_few_rows(bench):
    days = pa.array(np.datetime64("2026-01-01") + np.arange(100))
    assert train({"x": [0, 1] * 50, "target": days}).predict_quantiles({"x": [0]}).dtype == "datetime64[D]"
    assert train({"x": range(99), "target": [7.0] * 99}, trees=2).predict_quantiles({"x": [0]}).tolist() == [[7, 7]]
    assert train({"x": [0, 1], "target": [1, 3]}, prune="none").predict_quantiles({"x": []}).shape == (0, 2)


def test_boosting_gives_its_one_quantile_in_the_same_way():
    boosted = train(algorithm="boosting", trees=3, quantile=0.9)
    assert np.array_equal(boosted.predict_quantiles(LATER)[:, 0], boosted.predict(LATER))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: train(quantile=[0.5, 1]), "--quantile must be a fraction between 0 and 1, not 1"),
        (lambda _: train(algorithm="boosting"), "Boosting predicts one --quantile"),
        (lambda _: train(task="classification"), "--quantile is for a target of numbers"),
        (lambda _: train({"x": [0, 1], "target": ["a", "b"]}), "regression needs numbers"),
        (lambda _: bigtree.train(TABLE, ["target", "x0"], quantile=0.5), "--quantile is for one target"),
        (lambda _: train(TABLE[:9], quantile=None).predict_quantiles(TABLE), "has no quantiles"),
        (lambda tree: tree.export("sql", quantile=0.5), "are 0.05, 0.95; train it with --quantile 0.5"),
        (lambda _: train(TABLE[:9], trees=2).export("sql", quantile=0.05), "not of a forest"),
    ],
)
def test_refusals(tree, call, message):
    with pytest.raises(BigtreeError, match=message):
        call(tree)
