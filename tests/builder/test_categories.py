"""Columns with very many values, or very few, give the same tree however they are counted."""

import numpy as np
import pyarrow as pa
import pytest
import reference
from tables import PICKED, Forcing, codes_table, flags_table, rows_of_nodes, with_outcomes

KINDS = [
    ("gini", 2, None, 1),
    ("entropy", 4, None, 1),
    ("gini", 3, "real", 1),
    ("gini", 2, None, 2),
    ("squared_error", 3, None, 1),
    ("squared_error", 3, "real", 2),
]


@pytest.mark.parametrize(("criterion", "classes", "weights", "targets"), KINDS)
@pytest.mark.parametrize(
    ("make", "way", "algorithm"),
    [(codes_table, "tally", "sliq"), (codes_table, "tally", "cart"), (flags_table, "count jointly", "sliq")],
)
def test_streaming_gives_the_tree_that_memory_does(bench, make, way, algorithm, criterion, classes, weights, targets):
    table = with_outcomes(make(classes, 12_000, classes), 1, criterion == "squared_error", targets, weights)
    options = {"criterion": criterion, "algorithm": algorithm, "max_depth": 7}
    expected = bench.document(bench.fit(table, **options))
    for changes in ({"block_rows": 10_000, "on_disk": True}, {"max_slots": 40}):
        assert bench.document(bench.fit(table, Forcing(PICKED | changes, way), **options)) == expected


@pytest.mark.parametrize("plan", [{}, Forcing(PICKED, "tally")])
def test_each_subset_of_many_values_is_the_best_prefix_by_share(bench, plan):
    table = codes_table(0, 6000, 2).select(["long", "y"])
    tree = bench.train(table, plan, algorithm="cart", max_depth=6)
    nodes, codes, labels = bench.document(tree)["nodes"], np.array(table["long"]), np.array(table["y"])
    for node, rows in zip(nodes, rows_of_nodes(nodes, tree.apply(table)), strict=True):
        if "children" in node:
            _, values, sizes = np.unique(codes[rows], return_inverse=True, return_counts=True)
            ones = np.bincount(values, labels[rows])
            order = np.argsort(ones / sizes)
            left, left_ones = sizes[order].cumsum()[:-1], ones[order].cumsum()[:-1]
            right, right_ones = len(rows) - left, ones.sum() - left_ones
            losses = 2 * left_ones * (1 - left_ones / left) + 2 * right_ones * (1 - right_ones / right)
            ours = sum(nodes[child]["rows"] * nodes[child]["impurity"] for child in node["children"])
            assert ours == pytest.approx(losses.min())


def products(seed, rows, classes=40):
    """Half of the rows have their seller's class, a quarter their brand's, and the rest any."""
    random, usual = np.random.default_rng(seed), np.random.default_rng(0).integers(0, classes, (2, 400))
    seller, brand = (np.array([[400], [60]]) ** random.random((2, rows))).astype(int)
    draws = random.random(rows)
    y = np.select([draws < 0.5, draws < 0.75], [usual[0, seller], usual[1, brand]], random.integers(0, classes, rows))
    return pa.table({"seller": seller.astype(str), "brand": brand.astype(str), "y": y.astype(str)}), usual[0, seller]


def test_many_classes_are_halved_and_nearly_all_sellers_are_learned(bench):
    (table, _), (new, usual) = products(1, 60_000), products(2, 20_000)
    tree = bench.train(table, prune="mdl")
    document, labels = bench.document(tree), new["y"].to_numpy()
    assert document["settings"]["criterion"] == "entropy"
    assert min(document["nodes"][child]["rows"] for child in (1, 2)) > 0.25 * len(table)
    assert np.mean(tree.predict(new) == labels) > np.mean(usual.astype(str) == labels) - 0.015
    assert bench.document(bench.train(table, PICKED, prune="mdl")) == document


@pytest.mark.parametrize(
    ("classes", "columns", "options"),
    [
        (16, ["seller"], {}),
        (40, ["few"], {}),
        (40, ["seller"], {"algorithm": "cart"}),
        (40, ["seller"], {"criterion": "gini"}),
    ],
)
def test_gini_stays_the_criterion_elsewhere(bench, classes, columns, options):
    table, usual = products(1, 3000, classes)
    table = table.append_column("few", pa.array((usual % 32).astype(str))).select([*columns, "y"])
    assert bench.document(bench.train(table, max_depth=1, **options))["settings"]["criterion"] == "gini"


@pytest.mark.parametrize("seed", range(4))
def test_clustering_comes_near_the_best_of_all_subsets(bench, seed):
    random = np.random.default_rng(seed)
    shares, values = random.dirichlet(np.full(20, 0.3), 11), np.arange(330) % 11
    labels = [int(random.choice(20, p=shares[value])) for value in values]
    root, *children = bench.document(
        bench.train({"x": values.astype(str), "y": labels}, criterion="entropy", max_depth=1)
    )["nodes"]
    sides = (subset >> values & 1 for subset in range(1, 1 << 10))
    best = min(sum(reference.loss(np.array(labels)[side == n].tolist(), "entropy") for n in (0, 1)) for side in sides)
    whole, ours = root["rows"] * root["impurity"], sum(child["rows"] * child["impurity"] for child in children)
    assert whole - ours > 0.9 * (whole - best)


@pytest.mark.parametrize("limit", [{"min_samples_leaf": 1400}, {"min_weight_fraction_leaf": 0.46}])
def test_clusters_keep_to_the_limits_on_a_leaf(bench, limit):
    nodes = bench.document(bench.train(products(1, 3000)[0], criterion="entropy", **limit))["nodes"]
    assert len(nodes) == 3
    assert min(node["rows"] for node in nodes) >= 1380
