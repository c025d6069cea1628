"""Uplift trees and forests: their splits against brute force, their effects, their measures and their messages."""

import json
from importlib.resources import files
from itertools import combinations

import jsonschema
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pytest
from engines import in_duckdb
from experiments import CASES, ab_test, overlap
from tables import PLANS, SPILLED, random_table, rows_of_nodes

import bigtree
from bigtree import BigtreeError
from bigtree.cli.main import app
from bigtree.training.uplift import grow

TABLE, _ = CASES["effect on a rate"].table(0, 20_000)
LATER, EFFECTS = CASES["effect on a rate"].table(1, 20_000)
LEAF_ROWS = 8


def train(table=TABLE, **options):
    return bigtree.train(table, "target", **{"treatment": "treated"} | options)


@pytest.fixture(scope="module")
def tree():
    return train()


def score(y, w, arm, left):
    """The squared difference of the sides' effects over the larger of Welch's and the pooled variance."""
    difference, own, pooled = 0, 0, 0
    for rows, sign in (arm, 1), (~arm, -1):
        for side, side_sign in (left, 1), (~left, -1):
            cell, weight = rows & side, w[rows & side].sum()
            if side.sum() < LEAF_ROWS or weight < w[rows].sum() * LEAF_ROWS / 2 / len(y):
                return -np.inf
            difference += sign * side_sign * np.average(y[cell], weights=w[cell])
            own += np.cov(y[cell], aweights=w[cell], bias=True) / weight
            pooled += np.cov(y[rows], aweights=w[rows], bias=True) / weight
    return difference**2 / max(own, pooled, 1e-300)


def left_sides(column):
    """Every way to divide a column's rows."""
    if column.type in (pa.string(), pa.bool_()):
        values = np.array(list(map(str, column.to_pylist())))
        distinct = np.unique(values)
        return [np.isin(values, some) for size in range(1, len(distinct)) for some in combinations(distinct[1:], size)]
    values = column.to_numpy().astype(float)
    cuts = [values <= value for value in np.unique(values[~np.isnan(values)])]
    return cuts + [cut | np.isnan(values) for cut in cuts if column.null_count]


WAYS = ["in memory"] * 2 + ["streamed", "refined and merged", "spilled", "rounded", "finished in memory", "streamed"]


@pytest.mark.parametrize(("seed", "plan"), list(enumerate(WAYS)))
def test_each_split_is_the_best_of_all(bench, monkeypatch, seed, plan):
    monkeypatch.setattr(grow, "drawn", lambda _, rows, *__: iter([(rows, rows)]))  # All rows choose the splits.
    random, table = np.random.default_rng(seed), random_table(seed, 260, classes=2, categories=4)
    features, arm = table.drop_columns("y"), random.random(len(table)) < (0.5, 0.3)[seed % 2]
    y = (table["y"].to_numpy() > 0) ^ (arm & (random.random(len(arm)) < 0.4))
    y = y * random.lognormal(size=len(y)) - 5 if seed % 2 else y
    w = random.lognormal(size=len(y)) if seed % 3 == 1 else np.ones(len(y))
    table = pa.table(dict(zip(features.column_names, features, strict=True)) | {"y": y, "arm": arm, "w": w})
    options = {"weight": "w"} if seed % 3 == 1 else {"ignore": "w"}
    monkeypatch.setattr(grow, "_FEWEST_ROWS", 1)
    tree = bench.train(table, PLANS[plan], treatment="arm", max_depth=12, min_samples_leaf=LEAF_ROWS, **options)
    nodes = bench.nodes(tree)
    rows = rows_of_nodes(nodes, tree.apply(table))
    assert len(nodes) >= 7
    for node, own in zip(nodes, rows, strict=True):
        of_node = y[own].astype(float), w[own], arm[own]
        means = [np.average(y[own][side], weights=w[own][side]) for side in (~arm[own], arm[own])]
        assert node["arm_values"] == pytest.approx(means) and node["value"] == pytest.approx(np.diff(means))
        assert node["arm_rows"] == np.bincount(arm[own]).tolist()
        if "children" in node:
            best = max(score(*of_node, left) for column in features.take(own) for left in left_sides(column))
            assert score(*of_node, np.isin(own, rows[node["children"][0]])) == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize("options", [{}, {"trees": 4}, {"weight": "w"}])
def test_the_budget_and_the_files_do_not_change_the_model(bench, options):
    table, _ = CASES["effect on a skewed amount, 20% treated"]._replace(weighted=True).table(0, 3000)
    options = {"target": "target", "treatment": "treated", "max_depth": 4, "test_fraction": 0.1} | options
    first = bench.train(table, threads=1, **options)
    second = bench.train(bench.write(table, row_group_size=700), SPILLED, **options)
    assert first.depth > 1 and bench.saved(first).read_bytes() == bench.saved(second).read_bytes()
    assert bench.saved(bench.reloaded(first)).read_bytes() == bench.saved(first).read_bytes()
    jsonschema.validate(
        bench.document(first), json.loads(files("bigtree.tree").joinpath("model.schema.json").read_text())
    )


@pytest.mark.parametrize("segment", ["one cut", "two cuts", "two regions"])
def test_a_segment_is_found(segment):
    table, effects = ab_test(0, 60_000, segment, effect=0.08)
    tree = train(table)
    assert overlap(tree.predict(table), effects) > 0.8 and tree.leaf_count <= 4 and not tree.summary.not_random


def test_an_equal_effect_gives_one_leaf_with_the_difference_of_all_rows():
    table, _ = ab_test(0, 30_000)
    tree, y, treated = train(table), table["target"].to_numpy(), table["treated"].to_numpy()
    assert tree.node_count == 1 and tree.predict(table[:1]) == pytest.approx(y[treated].mean() - y[~treated].mean())


def test_an_effect_on_a_duration_has_a_unit_that_suits_it():
    treated = np.arange(600) % 2 == 1
    waits = np.where(treated, 3600, 5400) + np.arange(600) // 2 % 2
    tree = train({"x": np.arange(600), "treated": treated, "target": waits.astype("m8[s]")})
    assert "= -30 min" in tree.export("rules")


def test_outliers_and_heavy_rows_win_no_split():
    random = np.random.default_rng(0)
    table = ab_test(0, 20_000)[0].drop_columns("target").append_column("target", [random.lognormal(0, 2.5, 20_000)])
    assert train(table).node_count == 1
    assert train(table.append_column("w", [random.lognormal(0, 2, 20_000)]), weight="w").node_count == 1


def test_effects_are_honest_even_in_a_tree_of_noise():
    nodes = train(ab_test(0, 30_000)[0], prune="none").to_table()
    leaves = nodes.filter(nodes["leaf"])
    assert len(leaves) > 100 and nodes["rows"][0].as_py() == 10_000
    assert np.mean((leaves["low"].to_numpy() < 0.02) & (leaves["high"].to_numpy() > 0.02)) > 0.92


def test_a_forest_is_nearer_to_the_true_effects_than_a_tree(tree):
    errors = [np.std(model.predict(LATER) - EFFECTS) for model in (train(trees=12), tree)]
    assert errors[0] < errors[1] < EFFECTS.std() / 2


def test_the_qini_curve_and_the_gain(tree):
    predicted, y, treated = tree.predict(LATER) - 0.0, LATER["target"].to_numpy(), LATER["treated"].to_numpy()
    tops = [predicted >= effect for effect in np.unique(predicted)[::-1]]
    shares = np.array([0, *map(np.mean, tops)])
    gains = shares * [0, *(y[top & treated].mean() - y[top & ~treated].mean() for top in tops)]
    scores = tree.evaluate(LATER)
    assert scores["curve"] == pytest.approx(np.interp(np.linspace(0, 1, 101), shares, gains))
    assert scores["qini"] == pytest.approx(np.trapezoid(gains, shares) - gains[-1] / 2) and scores["qini"] > 0.01
    assert scores["effect"] == scores["baseline_gain"] == pytest.approx(gains[-1])
    assert tree.plot("qini", data=LATER).axes[0].lines[0].get_ydata() == pytest.approx(100 * np.array(scores["curve"]))


def test_treating_only_those_who_gain():
    x, treated = np.arange(4000) // 2 % 4, np.arange(4000) % 2 == 1
    table = {"x": x, "treated": treated, "target": 10.5 + treated * np.where(x == 0, 4, -1)}
    tree = train(table)
    scores = tree.evaluate(table)
    assert [scores[name] for name in ("treated_share", "gain", "baseline_gain")] == pytest.approx([0.25, 1, 0.25])
    assert in_duckdb(pa.table(table)[:4], tree.export("sql")) == [4, 4, -1, -1]
    assert tree.export("rules").startswith("1. IF x <= 0 THEN effect of treated true on target = +4.00\n")
    positive, negative = (
        line.partition("fillcolor=")[2][2:8] for line in tree.export("dot").splitlines() if "ellipse" in line
    )
    assert positive[:2] < positive[4:] and negative[:2] > negative[4:]  # blue, and red


def test_arms_and_classes_may_have_any_names(bench, tree):
    arms = pc.if_else(TABLE["treated"], "new page", "old page")
    answers = pc.if_else(TABLE["target"], "bought", pc.if_else(pc.less(TABLE["a"], 0.5), "left", "stayed"))
    table = TABLE.drop_columns(["treated", "target"]).append_column("treated", arms).append_column("target", answers)
    pyarrow.csv.write_csv(table, path := bench.folder / "test.csv")
    named = bench.reloaded(train(path, control="old page", positive="bought"))
    assert (
        np.corrcoef(named.predict(LATER), EFFECTS)[0, 1] > 0.9
        and named.task == "uplift"
        and named.targets == ["target"]
    )
    assert named.export("text").startswith("effect of treated new page on target bought: +")
    assert named.evaluate(path)["effect"] == pytest.approx(tree.evaluate(TABLE)["effect"])
    assert train(control=True).predict(LATER) == pytest.approx(-tree.predict(LATER))
    as_numbers = TABLE.set_column(3, "target", TABLE["target"].cast(pa.float64()))
    assert train(as_numbers).to_table() == tree.to_table()


def test_counts_stand_for_rows():
    table = TABLE.set_column(2, "c", pc.greater(TABLE["c"], 0.5)).select(["c", "treated", "target"])
    counted = table.group_by(table.column_names, use_threads=False).aggregate([([], "count_all")])
    tree = train(counted, count="count_all")
    assert tree.summary.rows == 20_000 and tree.to_table()["rows"][0].as_py() == pytest.approx(20_000 / 3, rel=0.03)
    assert tree.predict({"c": [False, True]}) == pytest.approx([0.02, 0.22], abs=0.04)
    assert tree.to_table(data=counted) == tree.to_table(data=table)


def test_the_summary_says_if_the_columns_tell_the_arms_apart(bench, capfd):
    chances = np.where(TABLE["b"].to_numpy() > 0.7, 0.6, 0.5)
    table = TABLE.set_column(4, "treated", [np.random.default_rng(5).random(len(TABLE)) < chances])
    with pytest.raises(SystemExit):
        app(
            [
                "train",
                str(bench.write(table)),
                "--target",
                "target",
                "--treatment",
                "treated",
                "-o",
                str(bench.folder / "t.json"),
            ]
        )
    (line,) = [line for line in capfd.readouterr().err.splitlines() if "not random" in line]
    assert "true where b <= 0." in line


def test_what_else_works_on_an_uplift_tree(bench, tree):
    assert bigtree.cv(TABLE, "target", treatment="treated", folds=2)["qini"] > 0.01
    assert train(max_leaf_nodes=2).leaf_count == tree.prune(max_leaf_nodes=2).leaf_count == 2 < tree.leaf_count
    refitted, measured = tree.refit(LATER).to_table(), tree.to_table(data=LATER)
    assert refitted["prediction"] == measured["held_out_value"] and refitted["low"] == measured["held_out_low"]
    assert tree.drift(LATER)["drifted"] == [] and tree.compare(tree, LATER)["new"]["qini"] > 0.01
    assert np.sum(tree.predict_contributions(LATER[:9]), axis=1) == pytest.approx(tree.predict(LATER[:9]))
    assert train(dry_run=True).roles["treated"] == "the treatment"
    assert train(max_categories=2, splitter="random", work_dir=bench.folder / "work").depth


def with_arms(*arms):
    return TABLE.set_column(4, "treated", [np.resize(arms, len(TABLE))])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: train(with_arms("A", "B", "C")), "3 arms, such as A, B, C.*--filter"),
        (lambda _: train(with_arms("A")), "only the arm A"),
        (lambda _: train(with_arms("A", "B")), "--control A or B"),
        (lambda _: train(with_arms("A", "B"), control="C"), "--control C is not an arm in 'treated'"),
        (lambda _: train(with_arms(*[0] * 9999, 1)), "too few rows"),
        (lambda _: train(TABLE.set_column(3, "target", [["a", "b"] * 10_000])), "needs --positive"),
        (lambda _: train(TABLE.set_column(3, "target", [[False] * 20_000])), "false in every row"),
        (lambda _: train(treatment="target"), "is the treatment"),
        (lambda _: train(treatment="arm"), "no column 'arm'"),
        (lambda _: train(treatment=None, control=0), "add --treatment"),
        (lambda _: train(algorithm="boosting"), "leave out --algorithm"),
        (lambda _: train(increasing="a"), "--increasing is not for --treatment"),
        (lambda _: train(ccp_alpha=0.1), "does not work for effects"),
        (lambda _: train(with_arms(0, 1)).evaluate(with_arms(0, 1, 2)), "an arm other than 0 and 1.*--filter"),
        (lambda tree: tree.evaluate(LATER, filter="treated"), "all of one arm"),
        (lambda tree: tree.evaluate(LATER, permutation=True), "no true effect"),
        (lambda tree: tree.explain(LATER), "explain is not for uplift"),
        (lambda tree: tree.predict_proba(LATER), "The task is uplift"),
        (lambda tree: tree.export("rules", positive=False), "not effects"),
        (lambda _: train(group="a"), "--group are not independent"),
        (lambda tree: tree.prune(), "give only --max-leaf-nodes"),
        (lambda tree: tree.plot("pruning"), "has the plots qini and importance"),
    ],
)
def test_refusals(tree, call, message):
    with pytest.raises(BigtreeError, match=message):
        call(tree)
