"""The MDL methods against their definitions, and what the default is good for."""

import math
from collections import Counter

import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import roc_auc_score
from subtrees import cheapest_subtree, values_by_path
from tables import PLANS, random_table, with_outcomes


def errors(node):
    return node["rows"] - max(node["value"])


def sliq(nodes, bits, **options):
    """Return the subtree that SLIQ's code keeps, if the kind of a node costs this many bits."""
    uses = Counter(node["split"]["feature"] for node in nodes if "split" in node)

    def split_cost(node):
        return bits + (math.log(uses[node["split"]["feature"]]) if "categories" in node["split"] else 1)

    return cheapest_subtree(nodes, lambda node: bits + errors(node), split_cost, **options)[1]


def mdl(nodes, columns):
    """Return the subtree that the default method keeps in classification: what either of its codes does."""

    def listed(node):
        return len(node["split"].get("categories", [[]])[0])

    def label_bits(node):
        odds = [(seen + 1 / len(node["value"])) for count in node["value"] for seen in range(count)]
        return 1 + sum(math.log2((row + 1) / chance) for row, chance in enumerate(odds))

    base = max(2, math.log2(nodes[0]["rows"]) / 2 - 4)

    def forbidden(node):
        counts = sorted(filter(None, node["value"]))
        is_scattered = counts.count(1) >= max(4, len(counts) / 2) and counts[-2] <= base + 1
        return math.inf if len(node["value"]) > 16 and is_scattered else 0

    def split_errors(node):
        return base + max(listed(node) - 1, 0) / 2 + forbidden(node)

    by_errors = cheapest_subtree(nodes, lambda node: 1 + errors(node), split_errors)

    def split_bits(node):
        cuts = min(node["rows"], 2 * errors(node))
        return 1 + math.log2(columns) + max(math.log2(cuts) / 2, listed(node)) + forbidden(node)

    by_bits = cheapest_subtree(nodes, label_bits, split_bits)
    return by_errors[1] | by_bits[1]


@pytest.mark.parametrize("seed", range(6))
def test_methods_follow_their_definitions(bench, seed):
    path = bench.write(random_table(seed, rows=1500 * (1 + seed)))
    methods = ["none", "mdl", "mdl-full", "mdl-partial", "mdl-hybrid"]
    nodes = {method: bench.document(bench.train(path, prune=method))["nodes"] for method in methods}
    assert values_by_path(nodes["mdl"]) == mdl(nodes["none"], columns=6)
    assert values_by_path(nodes["mdl-full"]) == sliq(nodes["none"], 1)
    assert values_by_path(nodes["mdl-partial"]) == sliq(nodes["none"], 2, may_drop=True)
    assert values_by_path(nodes["mdl-hybrid"]) == sliq(nodes["mdl-full"], 2, may_drop=True, may_stop=False)
    assert 1 < len(nodes["mdl"]) < len(nodes["none"]) / 4


@pytest.mark.parametrize("plan", ["in memory", "streamed", "finished in memory", "few nodes"])
@pytest.mark.parametrize("seed", range(3))
def test_pruning_while_growing_equals_pruning_afterwards(bench, seed, plan):
    path = bench.write(random_table(10 + seed, rows=4000, categories=40))
    full, pruned = bench.train(path), bench.train(path, PLANS[plan], prune="mdl")
    assert values_by_path(bench.document(pruned)["nodes"]) == mdl(bench.document(full)["nodes"], columns=6)
    assert pruned.summary.grown_nodes < full.node_count


def test_errors_that_are_scattered_over_many_classes_are_not_split(bench):
    random = np.random.default_rng(0)
    x = random.random(2000)
    table = {"x": x, "y": np.where(random.random(2000) < 0.5, (10 * x).astype(int), random.integers(0, 200, 2000))}
    full, pruned = (bench.train(table, task="classification", prune=method) for method in ("none", "mdl"))
    assert values_by_path(bench.document(pruned)["nodes"]) == mdl(bench.document(full)["nodes"], columns=1)
    assert 10 <= pruned.leaf_count < 30
    assert pruned.summary.grown_nodes < full.node_count / 4


def test_a_dropped_child_predicts_as_its_parent(bench):
    table = random_table(0, rows=2000)
    tree = bench.reloaded(bench.train(table, prune="mdl-partial", smoothing=0))
    nodes, leaves, shares = bench.document(tree)["nodes"], tree.apply(table), tree.predict_proba(table)
    dropped = [(node, child) for node in nodes for child in node.get("children", ()) if nodes[child].get("inherits")]
    assert dropped
    for parent, child in dropped:
        assert np.allclose(shares[leaves == child], np.array(parent["value"]) / parent["rows"])


def test_a_rare_class_keeps_its_ranking(bench):
    random = np.random.default_rng(0)
    x = random.random((4, 1_000_000))
    risk = 0.005 * 10 ** x[0] / np.mean(10 ** x[0])
    y = random.random(len(risk)) < risk
    train, test = ({"y": y[half], **dict(zip("abcd", x[:, half], strict=True))} for half in (np.s_[::2], np.s_[1::2]))
    assert bench.train(train, prune="mdl").evaluate(test)["auc"] > roc_auc_score(test["y"], risk[1::2]) - 0.02


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_many_categories_are_used_only_where_they_carry_signal(bench, criterion):
    random = np.random.default_rng(0)
    city, x = random.integers(0, 300, 20_000), random.normal(size=20_000)
    table = {f"noise{values}": random.integers(0, values, len(x)).astype(str) for values in (300, 2000, 10_000)}
    table |= {"city": city.astype(str), "x": x, "y": x + random.normal(size=300)[city] > random.normal(size=len(x))}
    importances = bench.train(table, prune="mdl", criterion=criterion).feature_importances
    assert {name for name, share in importances.items() if share > 0.005} == {"city", "x"}


def test_70000_categories_and_three_classes(bench):
    code = np.random.default_rng(0).permutation(np.arange(700_000) % 70_000)
    table = {"code": code.astype(str), "y": code % 3}
    tree = bench.train(table, prune="mdl")
    assert (tree.node_count, tree.evaluate(table)["accuracy"]) == (5, 1)


def test_adult_is_accurate_and_small_even_beside_an_identifier(bench, public):
    train, test = (pq.read_table(public(name)) for name in ("adult_train", "adult_test"))
    clean = bench.train(train, target="target", prune="mdl").evaluate(test)
    assert clean["accuracy"] >= 0.855
    assert clean["nodes"] <= 500
    random = np.random.default_rng(0)
    train, test = (
        table.append_column("id", [random.integers(0, 10_000, len(table)).astype(str)]) for table in (train, test)
    )
    assert bench.train(train, target="target", prune="mdl").evaluate(test)["accuracy"] >= clean["accuracy"] - 0.003


def regression_mdl(nodes, columns, power):
    """Return the subtree that the default method keeps in regression."""

    def loss(node):
        return node["weight"] * node["impurity"]

    def split_cost(node):
        sides = [nodes[child] for child in node["children"]]
        n, *sizes = (part["weight"] * nodes[0]["rows"] / nodes[0]["weight"] for part in (node, *sides))
        listed = len(node["split"].get("categories", [[]])[0])
        bits = 2 + math.log2(columns) + max(math.log2(n) / 2, listed) + 50 / min(sizes)
        return bits * power * math.log(2) * (sum(map(loss, sides)) + loss(node) / n) / n

    return cheapest_subtree(nodes, loss, split_cost)[1]


@pytest.mark.parametrize("weights", [None, "real"])
@pytest.mark.parametrize(("criterion", "power"), [("squared_error", 2), ("absolute_error", 1)])
def test_regression_is_pruned_by_its_code_during_growth_or_after(bench, criterion, power, weights):
    table = with_outcomes(random_table(1, rows=2500, classes=5), 1, True, 1, weights)
    full = bench.fit(table, criterion=criterion)
    pruned = bench.fit(table, PLANS["few nodes"], criterion=criterion, prune="mdl")
    assert values_by_path(bench.nodes(pruned)) == regression_mdl(bench.nodes(full), 6, power)
    assert 5 < pruned.node_count < full.node_count / 4
    assert bench.document(bench.reloaded(full).prune()) == bench.document(pruned)
