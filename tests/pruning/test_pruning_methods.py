"""The methods other than MDL against their definitions, and what all methods have in common."""

from itertools import product

import numpy as np
import pyarrow as pa
import pytest
from scipy.stats import chi2_contingency
from subtrees import cheapest_subtree, values_by_path
from tables import random_table, rows_of_nodes, with_outcomes

from bigtree import BigtreeError


@pytest.mark.parametrize("algorithm", ["sliq", "id3", "c45"])
def test_a_saved_tree_is_pruned_as_training_would(bench, algorithm):
    train, held_out = (
        with_outcomes(random_table(2, rows=1200)[part], 0, False, 1, "real") for part in (np.s_[:800], np.s_[800:])
    )
    full = bench.reloaded(bench.fit(train, algorithm=algorithm))
    cases = [(name, {}, None) for name in ("mdl-full", "mdl-partial", "mdl-hybrid", "chi-square")]
    cases += [
        ("cost-complexity", {"ccp_alpha": 0.003}, None),
        ("cost-complexity", {}, held_out),
        ("reduced-error", {}, held_out),
    ]
    for method, options, data in [*cases, ("pessimistic", {"confidence": 0.1}, train)]:
        trained = bench.fit(train, algorithm=algorithm, prune=method, validation=held_out, **options)
        assert bench.document(full.prune(method, data=data, **options)) == bench.document(trained)
        assert trained.node_count < full.node_count
    with pytest.raises(BigtreeError, match="needs the 800 rows"):
        full.prune("pessimistic", data=held_out)


@pytest.mark.parametrize("regression", [False, True])
def test_held_out_rows_prune_and_stop_as_defined(bench, regression):
    table = with_outcomes(random_table(3, rows=6000, classes=9), 1, regression, 1, None)
    train, held_out = table[:4000], table[4000:]
    full, y = bench.fit(train), held_out["y"].to_numpy()
    nodes = bench.nodes(full)
    for node, rows in zip(nodes, rows_of_nodes(nodes, full.apply(held_out)), strict=True):
        node["loss"] = ((y[rows] - node["value"][0]) ** 2 if regression else y[rows] != np.argmax(node["value"])).sum()

    def top_down(number=0, path=""):
        """Return the subtree in which every split does better than a leaf by itself."""
        children, values = nodes[number].get("children", ()), {path: nodes[number]["value"]}
        if sum(nodes[child]["loss"] for child in children) < nodes[number]["loss"] - 1e-9:
            for branch, child in enumerate(children):
                values |= top_down(child, path + str(branch))
        return values

    def trained(**options):
        return bench.fit(train, validation=held_out, **options)

    assert (
        values_by_path(bench.nodes(trained(prune="reduced-error")))
        == cheapest_subtree(nodes, lambda node: node["loss"], lambda _: 1e-9)[1]
    )
    assert values_by_path(bench.nodes(trained(early_stopping=True))) == top_down()
    assert len(top_down()) > 5
    measure, sign = ("mse", 1) if regression else ("accuracy", -1)
    best = min(
        sign * full.prune(ccp_alpha=alpha).evaluate(held_out)[measure] for alpha in full.pruning_path().ccp_alphas[-60:]
    )
    assert sign * trained(prune="cost-complexity").summary.validation[measure] <= best + 1e-12


def test_early_stopping_goes_as_deep_as_held_out_rows_gain(bench):
    table = {"x": np.arange(4096), "y": np.arange(4096) / 2}
    assert bench.train(table, early_stopping=True, validation=table).depth == 12
    assert bench.train(table, early_stopping=True, validation=table, max_depth=10).depth == 10


@pytest.mark.parametrize("algorithm", ["sliq", "id3"])
def test_chi_square_agrees_with_scipy(bench, algorithm):
    def kept(number=0):
        """Return how many nodes of a subtree are kept."""
        if not (children := nodes[number].get("children")):
            return 1
        below = [kept(child) for child in children]
        table = np.array([nodes[child]["value"] for child in children])
        table = table[table.any(axis=1)][:, table.any(axis=0)]
        keeps_split = max(below) > 1 or chi2_contingency(table, correction=False).pvalue <= 0.01
        return 1 + sum(below) if keeps_split else 1

    full = bench.train(random_table(4, rows=1200, classes=4), algorithm=algorithm)
    nodes = bench.nodes(full)
    assert 9 < full.prune(significance=0.01).node_count == kept() < len(nodes) / 2


@pytest.mark.parametrize("algorithm", ["sliq", "id3"])
def test_a_limit_on_leaves_keeps_the_best_of_all_subtrees(bench, algorithm):
    def options(number=0):
        """Return the (leaves, loss) of every subtree of a node."""
        node = nodes[number]
        below = product(*map(options, node["children"])) if "children" in node else []
        splits = {tuple(map(sum, zip(*choice, strict=True))) for choice in below}
        return [(1, node["weight"] * node["impurity"]), *(split for split in splits if split[0] <= 12)]

    full = bench.train(random_table(5, rows=300, categories=3), algorithm=algorithm, max_depth=4)
    nodes = bench.nodes(full)
    subtrees = options()
    for most in range(2, 13):
        leaves = [node for node in bench.nodes(full.prune(max_leaf_nodes=most)) if "children" not in node]
        assert len(leaves) <= most
        assert sum(node["weight"] * node["impurity"] for node in leaves) == pytest.approx(
            min(loss for size, loss in subtrees if size <= most)
        )


def test_every_method_copes_with_1500_levels(bench):
    table = pa.table({"row": range(1501), "y": np.arange(1501) % 2})
    tree = bench.reloaded(bench.train(table))
    assert tree.depth == 1500 == tree.prune("reduced-error", data=table).depth
    for method in ("mdl", "mdl-partial", "chi-square", "pessimistic"):
        assert tree.prune(method, data=table if method == "pessimistic" else None).node_count < 10
    assert (tree.prune(max_leaf_nodes=700).leaf_count, tree.pruning_path().leaves[-1]) == (700, 1)
