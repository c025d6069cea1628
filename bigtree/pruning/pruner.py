"""Pruning as the builder sees it: a verdict on each subtree that does not wait for the rest of the tree."""

import numpy as np

from bigtree.tree.shape import Shape
from bigtree.tree.stats import Stats


class Pruner:
    """This one keeps everything."""

    def hopeless(self, leaves: Stats) -> np.ndarray:
        """Which leaves would lose whatever grew from them."""
        return np.zeros(len(leaves), bool)

    def worthwhile(self, shape: Shape, listed: np.ndarray) -> np.ndarray:
        """Which nodes keep their splits, given how many categories each subset lists."""
        return shape.branches > 0
