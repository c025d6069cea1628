"""The intervals of nodes, and their figures on held-out rows."""

import json
import math
from importlib.resources import files

import jsonschema
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from experiments import CASES
from scipy import stats
from tables import SPILLED, random_table, rows_of_nodes, table_for

import bigtree
from bigtree import BigtreeError
from bigtree.cli.main import app
from bigtree.evaluation import node_estimates

HELD_OUT = ["held_out_rows", "held_out_value", "held_out_low", "held_out_high"]


def columns(table, *names):
    return np.array([table[name].to_numpy(zero_copy_only=False) for name in names], float)


def test_a_rate_has_wilsons_interval(bench):
    tree = bench.train(random_table(0, 500, classes=2), max_depth=3)
    for node in tree.to_table(positive=1).to_pylist():
        expected = stats.binomtest(node["count_1"], node["rows"]).proportion_ci(method="wilson")
        assert (node["low"], node["high"]) == pytest.approx(expected, abs=1e-12)
    by_prediction = columns(tree.to_table(), "low", "confidence", "high")
    assert (np.diff(by_prediction, axis=0) >= 0).all() and bench.document(tree)["version"] == 2


@pytest.mark.parametrize("rows", [5, 30, 1000])
def test_a_symmetric_mean_has_students_interval_and_a_skewed_one_is_wider_towards_its_tail(bench, rows):
    def interval(y):
        found = columns(bench.train({"x": np.arange(len(y)), "y": y}, task="regression").to_table(), "low", "high")
        return found[:, 0], stats.ttest_1samp(y, 0).confidence_interval()

    half = np.random.default_rng(0).lognormal(size=rows)
    found, student = interval(1e9 + np.append(half, -half))
    assert found - 1e9 == pytest.approx(np.array(student) - 1e9, rel=1e-3)
    (low, high), student = interval(half**2)
    assert low == pytest.approx(student.low, rel=0.02) and high > student.high
    assert interval(-(half**2))[0] == pytest.approx([-high, -low])


@pytest.mark.parametrize("weights", [None, "real"])
@pytest.mark.parametrize(("criterion", "targets"), [("gini", 1), ("gini", 2), ("squared_error", 2), ("poisson", 1)])
def test_the_training_rows_give_the_same_figures_as_held_out_ones(bench, criterion, targets, weights):
    """Growth and `data` measure in their own ways."""
    table = table_for(criterion, 1, 800, weights, targets)
    tree = bench.reloaded(bench.fit(table, criterion=criterion, max_depth=4, min_samples_leaf=3))
    found = tree.to_table(data=table)
    assert found["held_out_rows"].to_pylist() == found["rows"].to_pylist() and pc.all(found["holds_up"]).as_py()
    for suffix in ["_y", "_z"] if targets > 1 else [""]:
        training = columns(found, f"low{suffix}", f"high{suffix}")
        assert columns(found, f"held_out_low{suffix}", f"held_out_high{suffix}") == pytest.approx(training, abs=1e-6)


def test_held_out_rows_are_shared_as_c45_shares_those_of_training(bench):
    random = np.random.default_rng(0)
    x, known = random.random((2, 3000)), random.random((2, 3000)) < 0.8
    a, b = np.where(known, x, np.nan)
    table = pa.table({"a": a, "b": b, "y": random.random(3000) < 0.1 + 0.4 * (x > 0.5).sum(axis=0)})
    found = bench.train(table, algorithm="c45", max_depth=2).to_table(data=table)
    assert len(found) == 7 and columns(found, *HELD_OUT[1:]) == pytest.approx(
        columns(found, "confidence", "low", "high"), abs=1e-6
    )


@pytest.mark.parametrize("option", ["weight", "count"])
def test_a_data_frame_keeps_the_weights_and_counts_of_training(bench, option):
    table = random_table(4, 300, classes=2).append_column("n", [np.arange(300) % 3 + 1])
    tree = bench.train(table, max_depth=2, **{option: "n"})
    assert tree.to_table(data=table.to_pandas()) == tree.to_table(data=table) != tree.to_table(data=table.drop("n"))


def test_held_out_values_are_those_of_each_nodes_rows(bench, monkeypatch):
    monkeypatch.setattr(node_estimates, "_SUMS_AT_ONCE", 40)
    table = table_for("squared_error", 2, 900, "real")
    forest, later = bench.fit(table[:600], trees=3, max_depth=3), table[600:]
    found, (y, w) = forest.to_table(data=later), columns(later, "y", "w")
    by_node = [own for tree in forest.trees for own in rows_of_nodes(bench.nodes(tree), tree.apply(later))]
    assert found["held_out_rows"].to_pylist() == list(map(len, by_node))
    means = [np.average(y[own], weights=w[own]) if len(own) else None for own in by_node]
    assert found["held_out_value"].to_pylist() == pytest.approx(means)


@pytest.mark.parametrize("options", [{"task": "regression"}, {}, {"class_weight": "balanced"}])
def test_counts_are_evidence_and_equal_weights_are_not(bench, options):
    table = random_table(4, 300, classes=2)
    counts, options = np.arange(300) % 3 + 1, options | {"max_depth": 2}

    def ends(table, **more):
        found = bench.train(table, **options, **more).to_table(data=table, positive=None if "task" in options else 1)
        return columns(found, "low", "high", *HELD_OUT)

    assert ends(table.append_column("n", [counts]), count="n") == pytest.approx(
        ends(table.take(np.arange(300).repeat(counts)))
    )
    assert ends(table.append_column("w", [np.full(300, 1e80)]), weight="w") == pytest.approx(ends(table))


@pytest.mark.parametrize("prune", ["mdl", "none"])
def test_class_weights_leave_the_interval_of_a_weighted_rate_alone(bench, prune):
    table, _ = CASES["weighted rate"].table(0, 400)
    options = {"target": "target", "weight": "w", "prune": prune, "max_depth": 1}
    roots = [
        bench.train(table, **options, class_weight=each).to_table(positive=True)[:1] for each in (None, "balanced")
    ]
    assert columns(roots[0], "low", "high") == pytest.approx(columns(roots[1], "low", "high"))


@pytest.mark.parametrize("name", ["weighted rate", "weighted skewed mean", "effect on a skewed amount, 20% treated"])
def test_held_out_intervals_cover_the_truth(bench, name):
    case = CASES[name]
    tree = bench.train(case.table(0, 20_000)[0], target="target", max_depth=2, min_samples_leaf=0.15, **case.options)
    truth, options = case.true_values(tree, *case.table(1, 200_000)), {"positive": True} if "rate" in name else {}
    ends = [columns(tree.to_table(data=case.table(seed, 8000)[0], **options), *HELD_OUT[2:]) for seed in range(2, 152)]
    assert 0.93 <= np.mean([(low <= truth) & (truth <= high) for low, high in ends]) <= 0.975


def test_sums_are_precise_and_do_not_depend_on_the_order_or_the_chunks(bench):
    random = np.random.default_rng(0)
    y = random.normal(size=20_000) * 10.0 ** random.integers(-12, 12, 20_000)
    table, tree = pa.table({"x": y * 0, "y": y}), bench.train({"x": [0, 1], "y": [0.0, 0.0]}, task="regression")
    shuffled = bench.write(table.take(random.permutation(len(y))), row_group_size=1000)
    first, second = (tree.to_table(data=data, threads=n) for data, n in [(table, 1), (shuffled, 2)])
    assert first == second and first["held_out_value"][0].as_py() == pytest.approx(math.fsum(y) / len(y), rel=1e-12)


def test_a_rule_that_does_not_hold_up_is_marked_in_every_format(bench, capfd):
    def table(**hits):
        return {"group": np.repeat(list(hits), 200), "y": np.concatenate([np.arange(200) < n for n in hits.values()])}

    tree, later = bench.train(table(a=160, b=20)), bench.write(table(a=100, b=24))
    found = tree.to_table(data=later, positive=True).to_pylist()
    assert {node["rule"]: node["holds_up"] for node in found[1:]} == {'group = "a"': False, 'group != "a"': True}
    assert tree.export("rules", data=later).splitlines()[1:3] == [
        "   support 50.0% (200 rows: false 40, true 160), confidence of true 80.0%, lift 1.78, "
        "95% interval 73.9% to 85.0% [1]",
        "   held out 50.0% (43.1% to 56.9%) on 200 rows: does not hold up",
    ]
    for name in ("svg", "dot", "html"):
        text = tree.export(name, data=later)
        assert "73.9% to 85.0%" in text and "hold up" in text
    with pytest.raises(SystemExit):
        app(["show", str(bench.saved(tree)), "--data", str(later), "--filter", "\"group\" = 'b'"])
    assert "held out 0 rows) [1]" in (shown := capfd.readouterr().out) and "held out 12.0% (8.2% to 17.2%)" in shown


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_training_keeps_the_figures_of_its_test_rows(bench, task):
    table, options = random_table(5, 1500, classes=3), {"task": task, "max_depth": 4}
    tree = bench.train(table, test_fraction=0.2, **options)
    assert (
        bench.saved(bench.train(table, SPILLED, test_fraction=0.2, threads=1, **options)).read_bytes()
        == bench.saved(tree).read_bytes()
    )
    jsonschema.validate(
        bench.document(tree), json.loads(files("bigtree.tree").joinpath("model.schema.json").read_text())
    )
    assert bench.reloaded(tree).to_table() == tree.to_table() and tree.to_table()["held_out_rows"][0].as_py() == 300
    assert tree.prune(max_leaf_nodes=2).to_table().select(HELD_OUT) == tree.to_table().select(HELD_OUT)[:3]
    assert "held_out_rows" not in tree.refit(table).to_table().column_names


def test_each_node_has_the_held_out_rate_of_its_own_class(bench, monkeypatch):
    monkeypatch.setattr(node_estimates, "_SUMS_AT_ONCE", 200)
    table = random_table(6, 2000, classes=5)
    tree, later = bench.train(table[:1000].filter(pc.field("y") != 2), max_depth=7), table[1000:]
    found, y = tree.to_table(data=later), later["y"].to_numpy()
    pairs = zip(rows_of_nodes(bench.nodes(tree), tree.apply(later)), found["prediction"].to_numpy(), strict=True)
    rates = [np.mean(y[own] == label) if len(own) else None for own, label in pairs]
    assert found["held_out_value"].to_pylist() == pytest.approx(rates)


def test_kept_figures_serve_either_of_two_classes_and_no_other(bench):
    tree = bench.reloaded(bench.train(random_table(6, 500, classes=2), max_depth=2, test_fraction=0.3))
    first, second = (columns(tree.to_table(positive=each), *HELD_OUT[1:]) for each in (0, 1))
    assert first == pytest.approx(1 - second[[0, 2, 1]])
    tree = bench.train(random_table(6, 500, classes=3), max_depth=2, test_fraction=0.3, positive=2)
    assert [tree.to_table(positive=each)["held_out_value"].null_count for each in (None, 1)] == [0, 7]


def test_what_has_no_interval(bench):
    table = {"x": [1.0, 2.0, 3.0], "y": [0.5, 1.5, 9.5]}
    assert bench.train(table).to_table()["low"].null_count == 3  # A single row tells no spread.
    medians = bench.train(table, criterion="absolute_error")
    assert medians.to_table()["low"].null_count == 5 and "held out, as a mean," in medians.export("text", data=table)
    boosted = bench.train(table, algorithm="boosting", trees=1)
    assert "low" not in boosted.to_table().column_names
    for options in ({}, {"tree": 0}):
        with pytest.raises(BigtreeError, match="use evaluate"):
            boosted.to_table(data=table, **options)


@pytest.mark.parametrize(
    ("format", "options", "message"),
    [
        ("sql", {"data": {"x": [1], "y": [1]}}, "--data does not apply to the format sql"),
        ("rules", {"filter": "x > 1"}, "--filter is for reading --data"),
        ("rules", {"data": {"x": [1]}}, "no column 'y'"),
        ("rules", {"data": {"x": [1, 2], "y": pa.nulls(2, pa.int64())}}, "No row has a value"),
        ("rules", {"data": {"x": [1], "y": [1]}, "filter": "x > 1"}, "no rows that --filter keeps"),
    ],
)
def test_refusals(format, options, message):
    with pytest.raises(BigtreeError, match=message):
        bigtree.train({"x": [1, 2], "y": [0, 1]}, "y", prune="none").export(format, **options)


@pytest.mark.parametrize("change", [{"low": [1, 2]}, {"low": "a"}, {"quantiles": [1]}, {"held_out_rows": [1]}])
def test_damaged_figures_are_refused(bench, change):
    document = bench.document(bench.train({"x": [1, 2, 3, 4], "y": [0.5, 0.7, 5.0, 5.5]}, max_depth=1))
    document["nodes"] = [node | change for node in document["nodes"]]
    (path := bench.folder / "damaged.json").write_text(json.dumps(document))
    with pytest.raises(BigtreeError, match="is damaged"):
        bigtree.load(path)
