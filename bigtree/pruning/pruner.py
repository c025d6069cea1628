"""Pruning as the builder sees it: a verdict on each subtree that does not wait for the rest of the tree."""

import numpy as np

from bigtree.tree.shape import Shape
from bigtree.tree.stats import Stats


class Pruner:
    """This one keeps everything.

    All that a node may know of its ancestors is its **prior**, a number for each target. The root's is its impurity.
    """

    def hopeless(self, leaves: Stats) -> np.ndarray:
        """Which leaves would lose whatever grew from them."""
        return np.zeros(len(leaves), bool)

    def bequest(self, nodes: Stats, priors: np.ndarray) -> np.ndarray:
        """The priors of these nodes' children."""
        return priors

    def worthwhile(self, shape: Shape, listed: np.ndarray, priors: np.ndarray) -> np.ndarray:
        """Which nodes keep their splits, given how many categories each subset lists, and the priors of the roots."""
        return shape.branches > 0
