"""The default method: keep a split that pays for itself under either of two codes.

The code of errors keeps splits that change the predicted class. The code of probabilities also keeps those that
only change the odds, without which a rare class would be pruned to a single leaf.

A node's costs depend only on the node and on the size of the table. So a subtree can be pruned as soon as it has
grown, and the tree is still the one that growing in full and pruning afterwards would give.
"""

import math
from dataclasses import dataclass

import numpy as np

from bigtree.pruning.shortest import errors, worthwhile_splits
from bigtree.tree.model import Model
from bigtree.tree.nodes import Categories, Nodes
from bigtree.tree.shape import Shape

_ROUNDING = 1e-6  # bits


def prune(model: Model) -> Nodes:
    nodes = model.nodes
    listed = np.array([sum(map(len, test.listed)) if isinstance(test, Categories) else 0 for test in nodes.test])
    return nodes.pruned(Codes(int(nodes.rows[0]), len(model.features)).worthwhile(nodes, listed))


@dataclass(frozen=True)
class Codes:
    table_rows: int
    features: int

    def worthwhile(self, shape: Shape, listed: np.ndarray) -> np.ndarray:
        """Which nodes keep their splits, given how many categories each lists."""
        kept = np.zeros(len(shape), bool)
        for leaf_cost, split_cost in (
            (1 + errors(shape.counts), self._split_in_errors(listed)),
            (1 + _label_bits(shape.counts), self._split_in_bits(shape.counts, listed)),
        ):
            pays = worthwhile_splits(shape, leaf_cost, split_cost)
            kept |= pays & shape.reachable(pays)
        return kept

    def hopeless(self, counts: np.ndarray) -> np.ndarray:
        """Which leaves are no dearer, under both codes, than the cheapest subtree that could take their place."""
        hopeless = 1 + errors(counts) <= self._split_in_errors(0) + 2
        few, classes = counts[hopeless], counts.shape[1]
        # That subtree has two pure leaves, and since their cost is concave, one of them has a single row.
        others = (few.sum(axis=1, keepdims=True) - 1).clip(min=0)
        cheapest = self._split_in_bits(few, 0) + 2 + math.log2(classes) + _label_bits(others, classes)
        hopeless[hopeless] = 1 + _label_bits(few) < cheapest - _ROUNDING
        return hopeless

    def _split_in_errors(self, listed: np.ndarray | int) -> np.ndarray:
        return max(2, math.log2(self.table_rows) / 2 - 4) + np.maximum(listed - 1, 0) / 2

    def _split_in_bits(self, counts: np.ndarray, listed: np.ndarray | int) -> np.ndarray:
        # Only cuts between rows of different classes can be best, and as with any fitted number, half its digits do.
        cuts = np.minimum(counts.sum(axis=1), 2 * errors(counts)).clip(min=1)
        return 1 + math.log2(self.features) + np.maximum(np.log2(cuts) / 2, listed)


def _label_bits(counts: np.ndarray, classes: int | None = None) -> np.ndarray:
    """The length of each node's labels in the Dirichlet-multinomial code, with a prior of one row in all."""
    prior, (nodes, labels) = 1 / (classes or counts.shape[1]), np.nonzero(counts)
    by_class = _log_gamma(counts[nodes, labels], prior) - math.lgamma(prior)
    return (_log_gamma(counts.sum(axis=1), 1) - np.bincount(nodes, by_class, len(counts))) / math.log(2)


def _log_gamma(counts: np.ndarray, shift: float) -> np.ndarray:
    different, places = np.unique(counts, return_inverse=True)
    return np.array([math.lgamma(count + shift) for count in different.tolist()])[places]
