"""Judge the splits of an uplift tree by how much the effects of their two sides differ."""

import math
from dataclasses import replace

import numpy as np

from bigtree.tree.criteria import TINY
from bigtree.tree.evidence import weighted_mean_weight
from bigtree.tree.nodes import Nodes
from bigtree.tree.topology import Topology

# Where the effect is the same for all, a column's best split scores more than it costs about once in 500 times.
_CUT_COST, _SUBSET_COST, _COST_PER_CATEGORY = 14.0, 11.0, 1.8


def split_scores(shape: Topology) -> np.ndarray:
    """Return [node] the squared difference of its children's effects, over the variance of that, or 0 for a leaf."""
    stats, parents, scores = shape.stats, np.flatnonzero(shape.branches), np.zeros(len(shape))
    sides, unit = shape.first_child[parents] + np.arange(2)[:, None], weighted_mean_weight(stats, regression=True)
    own = (stats.impurity[sides, 0] / stats.weight[sides]).sum(axis=0)
    pooled = stats.impurity[parents, 0] / unit[parents] * (unit[sides] / stats.weight[sides]).sum(axis=0)
    with np.errstate(over="ignore"):
        scores[parents] = np.diff(stats.value[sides, 0, 0], axis=0)[0] ** 2 / np.maximum(own, pooled).clip(min=TINY)
    return np.minimum(scores, stats.rows)


def split_costs(features: int, listed: np.ndarray) -> np.ndarray:
    """Return [node] what its split must score, given how many categories it lists."""
    return 2 * math.log(features) + np.maximum(_CUT_COST, _SUBSET_COST + _COST_PER_CATEGORY * listed)


def with_spread_of_effects(nodes: Nodes) -> Nodes:
    """Return the tree with the impurities that its file keeps: the variance of the effects of the leaves below."""
    stats, effects = nodes.stats, nodes.stats.value[:, 0, 0]
    losses = np.bincount(nodes.parent, stats.weight * (effects - effects[nodes.parent]) ** 2, len(nodes))
    return replace(nodes, stats=replace(stats, impurity=(nodes.add_up(losses) / stats.weight)[:, None]))
