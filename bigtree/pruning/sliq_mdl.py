"""SLIQ's three MDL methods. Data costs its misclassified rows, and a node costs the bits that say what kind it is."""

from dataclasses import replace

import numpy as np

from bigtree.pruning.kept_splits import kept_splits
from bigtree.pruning.pruner import worthwhile_splits
from bigtree.runtime.packing import concatenated_ranges, starts_of
from bigtree.tree.model import Model
from bigtree.tree.nodes import Nodes


def prune_fully(model: Model, _: object = None) -> Nodes:
    """Prune so that a node is a leaf or keeps all its children, which takes one bit to say."""
    return model.nodes.pruned(worthwhile_splits(model.nodes, _leaf_costs(model, 1), 1 + _test_costs(model)))


def prune_partially(model: Model, _: object) -> Nodes:
    """Prune so that a node may also keep only some of its children, which takes two bits to say."""
    return _drop_children(model, may_become_leaf=True)


def prune_hybrid(model: Model, _: object) -> Nodes:
    """Prune fully, and then drop single children."""
    return _drop_children(model.with_nodes(prune_fully(model)), may_become_leaf=False)


def _leaf_costs(model: Model, bits: int) -> np.ndarray:
    """Return each node's cost as a leaf: the bits that say so, and its misclassified rows."""
    stats = model.nodes.stats
    return bits * (stats.rows > 0) + stats.errors / stats.row_weight


def _test_costs(model: Model) -> np.ndarray:
    """Return each node's cost of its test: 1 for a threshold, and for categories the log of its column's uses."""
    feature = model.nodes.feature
    uses = np.bincount(feature[feature >= 0], minlength=len(model.features))
    costs = [
        np.log(max(used, 1)) if column.categorical else 1 for column, used in zip(model.features, uses, strict=True)
    ]
    return np.array([*costs, 0])[feature]


def _drop_children(model: Model, may_become_leaf: bool) -> Nodes:
    """Return the cheapest tree in which a split may drop some of its children.

    A dropped child stays as a leaf that inherits, so that its rows are predicted by the parent's counts.
    """
    nodes, stats, test_costs, cost = model.nodes, model.nodes.stats, _test_costs(model), _leaf_costs(model, 2)
    hits = np.take_along_axis(stats.value, model.prediction[nodes.parent, :, None], axis=2)[:, :, 0]
    if_dropped = (stats.weight[:, None] - hits).sum(axis=1) / stats.row_weight
    keeps_split, dropped = np.zeros(len(nodes), bool), np.zeros(len(nodes), bool)
    may_drop = ~kept_splits(nodes)[nodes.parent] | (stats.rows == 0)
    for level in reversed(list(nodes.levels())):
        branches = nodes.branches[level]
        children = concatenated_ranges(nodes.first_child[level], branches)
        saving = np.where(stats.rows[children] > 0, if_dropped[children] - cost[children], -np.inf)
        by_saving = children[np.lexsort([-saving, nodes.parent[children]])]
        dropped[children] = (saving <= 0) & may_drop[children]
        dropped[by_saving[starts_of(branches)[branches > 0]]] = False  # Each split keeps its best child.
        cost[children] = np.where(dropped[children], if_dropped[children], cost[children])
        as_split = 2 + test_costs[level] + nodes.sum_over_children(cost, level)
        keeps_split[level] = (branches > 0) & ((as_split < cost[level]) | (not may_become_leaf))
        cost[level] = np.where(keeps_split[level], as_split, cost[level])
    return replace(nodes, inherits=dropped).pruned(keeps_split & ~dropped)
