"""Monotonic constraints, as in scikit-learn: each node has bounds, to which its value is clipped.

A node's value is its mean or, of two classes, the second one's probability. A column's direction is 1 if the
value must never fall as the column rises, -1 if it must never rise, and otherwise 0. A cut of such a column divides its
node's bounds midway between the children's values. So all leaves on one side are at most all those on the other.

The bounds follow from the tree alone, and so hold after any pruning, smoothing, refitting or editing.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from bigtree.data.columns.trained import TrainedColumn
from bigtree.tree.nodes import Categories, Nodes
from bigtree.tree.target import Target
from bigtree.tree.topology import Topology

UNBOUNDED = np.array([[-np.inf, np.inf]])


def directions_of(settings: Mapping[str, Any], target: Target, features: Sequence[TrainedColumn]) -> list[int]:
    """Return each feature's direction. The settings speak of the positive class, which may be the first."""
    increasing, decreasing = settings.get("increasing") or [], settings.get("decreasing") or []
    if not (increasing or decreasing) or (target.classes is not None and target.width != 2):
        return [0] * len(features)
    positive = settings.get("positive")
    sign = 1 if positive is None or target.class_number(positive, "--positive") else -1
    return [sign * ((feature.name in increasing) - (feature.name in decreasing)) for feature in features]


def bounds_of_children(
    bounds: np.ndarray, branches: np.ndarray, directions: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Return the bounds [child, 2] below some splits, given each one's bounds, branches and direction.

    `values` [child] need not be clipped yet.
    """
    children, cuts = bounds.repeat(branches, axis=0), np.flatnonzero(directions)
    lefts = (branches.cumsum() - branches)[cuts]
    clipped = values.clip(*children.T)
    middles, is_rising = (clipped[lefts] + clipped[lefts + 1]) / 2, directions[cuts] > 0
    children[lefts + ~is_rising, 1] = children[lefts + is_rising, 0] = middles
    return children


def node_directions(nodes: Nodes, directions: np.ndarray) -> np.ndarray:
    """Return [node] the direction of its column if it is a cut, and otherwise 0.

    A cut has a threshold, or lists the lower ones of ordered categories. No other categories can have a direction.
    """
    are_cuts = (bool(test.listed[0]) if isinstance(test, Categories) else test is not None for test in nodes.test)
    return directions[nodes.feature] * np.fromiter(are_cuts, bool, len(nodes)) * (nodes.branches == 2)


def clipped_values(nodes: Topology, by_node: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return each node's value within its bounds, given its `node_directions`."""
    bounds, levels = UNBOUNDED.repeat(nodes.roots, axis=0), list(nodes.levels())
    clipped = values.copy()
    for parents, level in pairwise(levels):
        bounds = bounds_of_children(bounds, nodes.branches[parents], by_node[parents], values[level])
        clipped[level] = values[level].clip(*bounds.T)
    return clipped
