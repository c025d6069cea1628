"""SLIQ's three methods. Data costs its misclassified rows, and a node costs the bits that say what kind it is."""

from dataclasses import replace

import numpy as np

from bigtree.pruning.shortest import errors, worthwhile_splits
from bigtree.tree.model import Model
from bigtree.tree.nodes import Nodes


def prune_fully(model: Model) -> Nodes:
    """A node is a leaf or keeps both children: one bit."""
    return model.nodes.pruned(worthwhile_splits(model.nodes, 1 + errors(model.nodes.counts), 1 + _test_costs(model)))


def prune_partially(model: Model) -> Nodes:
    """A node may also keep only one child: two bits."""
    return _drop_children(model, may_become_leaf=True)


def prune_hybrid(model: Model) -> Nodes:
    """Prune fully, and then drop single children."""
    return _drop_children(replace(model, nodes=prune_fully(model)), may_become_leaf=False)


def _test_costs(model: Model) -> np.ndarray:
    """1 for a threshold. For a subset, the logarithm of how often the tree tests that column."""
    feature = model.nodes.feature
    uses = np.bincount(feature[feature >= 0], minlength=len(model.features))
    costs = [np.log(max(used, 1)) if each.categorical else 1 for each, used in zip(model.features, uses, strict=True)]
    return np.array([*costs, 0])[feature]


def _drop_children(model: Model, may_become_leaf: bool) -> Nodes:
    """A dropped child stays as a leaf that inherits, so its rows are predicted by the parent's counts."""
    nodes, test_costs = model.nodes, _test_costs(model)
    cost = 2.0 + errors(nodes.counts)
    if_dropped = nodes.rows - nodes.counts[np.arange(len(nodes)), nodes.prediction[nodes.parent]]
    keeps_split, dropped = np.zeros(len(nodes), bool), np.zeros(len(nodes), bool)
    for level in reversed(list(nodes.levels())):
        inner = level.start + np.flatnonzero(nodes.branches[level])
        left, right = nodes.first_child[inner], nodes.first_child[inner] + 1
        below = [cost[left] + if_dropped[right], if_dropped[left] + cost[right], cost[left] + cost[right]]
        as_leaf = cost[inner] if may_become_leaf else np.full(len(inner), np.inf)
        options = np.array([as_leaf, *(2 + test_costs[inner] + children for children in below)])
        choice, cost[inner] = options.argmin(axis=0), options.min(axis=0)
        keeps_split[inner], dropped[right], dropped[left] = choice > 0, choice == 1, choice == 2
    return replace(nodes, inherits=dropped).pruned(keeps_split & ~dropped)
