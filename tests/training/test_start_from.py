"""`start_from` keeps a tree's splits, and grows on from its leaves."""

import json

import numpy as np
import pyarrow as pa
import pytest
from tables import PLANS, random_table, table_for

import bigtree
from bigtree import BigtreeError
from bigtree.pruning import METHODS

TABLE = random_table(3, 500, classes=2)
# Neither split gains anything, and no row takes the last branch.
USELESS = {"column": "wide", "threshold": 0, "right": {"column": "wide", "threshold": 10**13, "missing": "left"}}


def top_of(tree, depth):
    return bigtree.Tree(tree.model.cut_at(depth))


@pytest.mark.parametrize(
    ("criterion", "weights", "options", "plan"),
    [
        ("gini", None, {"mdl_strength": 0.5, "prune": "mdl", "max_depth": 6}, "finished in memory"),
        ("entropy", "real", {"max_features": 2, "max_depth": 5, "test_fraction": 0.2}, "spilled"),
        ("entropy", None, {"algorithm": "id3", "max_features": 3, "max_depth": 5}, None),
        ("squared_error", "real", {"increasing": "real", "decreasing": "tied", "max_depth": 5}, None),
        ("poisson", None, {"splitter": "random", "max_depth": 5, "ccp_alpha": 0.001, "prune": None}, None),
        ("absolute_error", None, {"max_depth": 5}, None),
    ],
)
def test_a_tree_grown_on_from_its_top_is_the_tree_itself(bench, criterion, weights, options, plan):
    table, options = table_for(criterion, 4, 900, weights), options | {"criterion": criterion}
    tree = bench.fit(table, **options)
    assert tree.depth > 3
    again = bench.fit(table, PLANS.get(plan), start_from=top_of(tree, 3), **options)
    assert bench.saved(again).read_bytes() == bench.saved(tree).read_bytes()


@pytest.mark.parametrize(
    "options",
    [
        *({"prune": method} for method in METHODS if method != "cost-complexity"),
        {"prune": "cost-complexity", "prune_folds": 2},
        {"early_stopping": True},
        {"max_leaf_nodes": 5},
        {"prune": "mdl", "task": "regression"},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_no_pruning_removes_a_kept_split(bench, options):
    tree = bench.reloaded(bench.train(TABLE, start_from=USELESS, max_depth=3, **options))
    nodes = bench.nodes(tree)
    assert [nodes[node]["split"]["threshold"] for node in (0, 2)] == [0, 10**13]
    assert nodes[nodes[2]["children"][1]]["inherits"]
    assert tree.leaf_count == options.get("max_leaf_nodes", tree.leaf_count)


def test_each_leaf_grows_the_tree_of_its_own_rows(bench):
    table = TABLE.append_column("side", [np.arange(500) % 3 == 0])
    tree = bench.train(table, start_from={"column": "side", "categories": [True]}, max_depth=4)
    for side in (True, False):
        rows = table.filter(table["side"].to_numpy() == side)
        assert np.array_equal(tree.predict(rows), bench.train(rows, max_depth=3).predict(rows))


def test_splits_are_put_in_the_types_of_the_data(bench):
    old = {"x": [1.0, 2, 3, 3], "code": [7, 7, 7, 300], "y": list("aabc")}
    start = bench.train(old, categorical="code")
    new = {"code": pa.array([7, 9, 9], pa.uint16()), "x": [3, 3, 2], "y": list("abc")}
    assert np.array_equal(bench.reloaded(bench.train(new, start_from=start)).apply(new), start.apply(new))
    empty = bench.train({"x": [None, None], "code": [7, 8], "y": ["a", "b"]}, start_from=start)
    assert bench.reloaded(empty).predict({"x": [None, None], "code": [7, 8]}).tolist() == ["a", "b"]


def test_a_work_folder_tells_starting_trees_apart(bench):
    data, first = bench.write(TABLE), bench.folder / "first.json"
    for threshold in (0.0, 1.0, 1.0):
        first.write_text(json.dumps({"column": "real", "threshold": threshold}))
        options = {"start_from": first, "max_depth": 2, "feature": "real"}
        kept = bench.train(data, work_dir=bench.folder / "work", **options)
        assert bench.nodes(kept) == bench.nodes(bench.train(data, **options))


def test_cross_validation_keeps_the_splits_in_every_fold():
    scores = bigtree.cv(TABLE, "y", folds=2, start_from=USELESS, ccp_alpha=1.0)
    assert scores["nodes"] == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trees": 2}, "give only one"),
        ({"algorithm": "c45"}, "shares rows"),
        ({"prune": "pessimistic", "subtree_raising": True}, "would remove"),
        ({"max_depth": 1}, "at least 2"),
        ({"max_leaf_nodes": 2}, "at least 3"),
        ({"ignore": "wide"}, "not a column to learn from"),
        ({"start_from": 3}, "takes a tree"),
        ({"start_from": {"column": "real", "treshold": 1}}, "did you mean 'threshold'"),
        ({"start_from": {"column": "real"}}, "needs either"),
        ({"start_from": {"column": "word", "threshold": 1}}, "holds categories"),
        ({"start_from": {"column": "real", "threshold": "high"}}, "not a value of 'real'"),
    ],
)
def test_what_makes_no_sense_is_refused(options, message):
    with pytest.raises(BigtreeError, match=message):
        bigtree.train(TABLE, "y", **{"start_from": USELESS} | options)


def test_a_model_that_does_not_suit_is_refused(bench):
    table = {"x": [1, 2, 3, 4], "y": list("aabb")}
    tree = bench.train(table)
    for data, start, message in [
        (table, bench.train(table, trees=2), "has several"),
        (table, bench.train(table, algorithm="c45"), "share rows"),
        (table | {"x": list("pqrs")}, tree, "holds numbers"),
        ({"z": table["x"], "y": table["y"]}, bench.saved(tree), "tests 'x'"),
    ]:
        with pytest.raises(BigtreeError, match=message):
            bench.train(data, start_from=start)


def test_the_summary_names_a_listed_category_that_no_row_has(bench):
    start = {"column": "job", "categories": ["clerk", "nrse"]}
    tree = bench.train({"job": ["clerk", "nurse", "cook"], "y": ["a", "a", "b"]}, start_from=start)
    assert tree.summary.absent_categories == {"job": ["nrse"]}
