"""What is known of all of a model's trees together, from one pass over them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from bigtree.tree.nodes import Nodes
from bigtree.tree.stats import Stats


@dataclass(frozen=True)
class Overview:
    """The size of some trees, the features that they test, and their roots.

    Attributes:
        nodes: [tree] Its number of nodes.
        leaves: [tree] Its number of leaves.
        depths: [tree] Its depth.
        tested: The numbers of the features that some node tests, in order.
        importances: [feature] Its share of the impurity that a tree removes, averaged over the trees that remove any.
            Boosted trees count by how much each removes.
        roots: The statistics of each tree's root. Boosted trees have one, of the target and not of the score.
    """

    nodes: list[int]
    leaves: list[int]
    depths: list[int]
    tested: list[int]
    importances: np.ndarray
    roots: Stats

    @classmethod
    def of(cls, trees: Iterable[Nodes], features: int, by_total_gain: bool = False) -> "Overview":
        """Return the overview of some trees, of which it holds one at a time."""
        sizes, roots, tested, shares, gaining = [], [], np.zeros(features, bool), np.zeros(features), 0.0
        for nodes in map(replace, trees):  # A copy takes the arrays that it caches with it.
            inner = nodes.branches > 0
            tested[nodes.feature[inner]] = True
            gains = np.bincount(nodes.feature[inner], nodes.gain[inner], features)
            if gains.any():
                weight = gains.sum() if by_total_gain else 1
                shares, gaining = shares + gains / gains.sum() * weight, gaining + weight
            sizes.append((len(nodes), nodes.leaves, nodes.depth))
            roots.append(nodes.stats[[0]])
        counts, leaves, depths = map(list, zip(*sizes, strict=True))
        return cls(
            counts, leaves, depths, np.flatnonzero(tested).tolist(), shares / (gaining or 1), Stats.joined(roots)
        )
