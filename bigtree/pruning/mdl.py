"""Minimum description length (MDL), the default method: keep a split that shortens the rows' description.

A node's costs depend only on the node, its split and the size of the table. So a subtree can be pruned as soon
as it has grown, and the tree is still the one that growing in full and pruning afterwards would give.
"""

import math
from dataclasses import dataclass

import numpy as np

from bigtree.pruning.kept_splits import kept_splits
from bigtree.pruning.pruner import Pruner, worthwhile_splits
from bigtree.tree.criteria import FEW_CLASSES, POISSON, TINY, Criterion
from bigtree.tree.model import Model
from bigtree.tree.nodes import Categories, Nodes
from bigtree.tree.stats import Stats
from bigtree.tree.topology import Topology

_ROUNDING = 1e-6  # bits
_LARGEST_EXPONENT = 100
_SCATTERED_CLASSES = 4
_SMALL_SIDE_BITS = 50  # for a side of one row, since the best of all cuts tends to split off a few outliers


def prune(model: Model, _: object) -> Nodes:
    """Return the subtree with the shortest description."""
    nodes, root = model.nodes, model.nodes.stats[:1]
    listed = [len(test.listed[0]) if isinstance(test, Categories) and test.is_subset else 0 for test in nodes.test]
    pruner = make_pruner(root, len(model.features), model.criterion, plain=False)
    return nodes.pruned(pruner.worthwhile(nodes, np.array(listed)))


def make_pruner(root: Stats, features: int, criterion: Criterion, plain: bool) -> Pruner:
    """Return the MDL pruner for a tree with this root, grown from this many features.

    `plain` says that there is one target and that every row weighs 1, which lets more leaves be known as hopeless.
    """
    if criterion.code == POISSON:
        return _PoissonPruner(root.row_weight, features, criterion.power)
    if criterion.is_regression:
        return _RegressionPruner(root.row_weight, features, criterion.power)
    classes = np.count_nonzero(root.value[0], axis=1).tolist()
    return _ClassPruner(root.row_weight, features, float(root.weight[0] / root.row_weight), classes, plain)


@dataclass(frozen=True)
class _ClassPruner(Pruner):
    """A pruner for classification, which keeps a split if it pays under either of two codes.

    The code of errors keeps splits that change the predicted class. The code of probabilities also keeps those that
    only change the odds, without which a rare class would be pruned to a single leaf.

    Attributes:
        row_weight: The weight that counts as one row.
        features: The number of features.
        table_rows: The root's weight, in rows.
        classes: For each target, its number of classes.
        plain: Whether there is one target, and every row weighs 1.
    """

    row_weight: float
    features: int
    table_rows: float
    classes: list[int]
    plain: bool

    def worthwhile(self, shape: Topology, listed: np.ndarray) -> np.ndarray:
        """Return which nodes keep their splits in the shortest subtree of either code."""
        stats, by_code = shape.stats, []
        forbidden = np.where(self._are_scattered(stats), np.inf, 0)
        for data_cost, split_cost in (
            (stats.errors / self.row_weight, self._split_in_errors(listed)),
            (self._data_in_bits(stats), self._split_in_bits(stats, listed)),
        ):
            by_code.append(worthwhile_splits(shape, (stats.rows > 0) + data_cost, split_cost + forbidden, _ROUNDING))
        pays, kept = np.array(by_code), kept_splits(shape)
        for level in list(shape.levels())[1:]:
            # A split pays only where its parent's does, or else below a kept split that pays under neither code.
            above = pays[:, shape.parent[level]]
            pays[:, level] &= above | (kept[shape.parent[level]] & ~above.any(axis=0))
        return pays[0] | pays[1]

    def hopeless(self, leaves: Stats) -> np.ndarray:
        """Return which leaves cost no more, under both codes, than the cheapest subtree that could replace them."""
        hopeless = 1 + leaves.errors / self.row_weight <= self._split_in_errors(0) + 2
        few = leaves[hopeless]
        cheapest = self._split_in_bits(few, 0) + 2
        if self.plain:  # That subtree has two pure leaves, and since their cost is concave, one has a single row.
            cheapest += math.log2(self.classes[0]) + _label_bits((few.rows[:, None] - 1).clip(min=0), self.classes[0])
        hopeless[hopeless] = 1 + self._data_in_bits(few) < cheapest
        return hopeless | self._are_scattered(leaves)

    def _are_scattered(self, stats: Stats) -> np.ndarray:
        """Return which nodes have their errors scattered over many classes, and so are leaves.

        No split of one pays under the code of errors. That of probabilities would pay for any, since its prior expects
        a leaf to have few classes.
        """
        if min(self.classes) <= FEW_CLASSES:
            return np.zeros(len(stats), bool)
        classes, single = np.count_nonzero(stats.value, axis=2), np.count_nonzero(stats.class_rows == 1, axis=2)
        worth_a_leaf = np.count_nonzero(stats.value / self.row_weight > self._split_in_errors(0) + 1, axis=2)
        return ((single >= _SCATTERED_CLASSES) & (2 * single >= classes) & (worth_a_leaf <= 1)).all(axis=1)

    def _split_in_errors(self, listed: np.ndarray | int) -> np.ndarray:
        """Return the cost of splits that list this many categories, under the code of errors."""
        return max(2, math.log2(self.table_rows) / 2 - 4) + np.maximum(listed - 1, 0) / 2

    def _data_in_bits(self, stats: Stats) -> np.ndarray:
        """Return the cost of each node's labels under the code of probabilities."""
        bits = [_label_bits(stats.value[:, n] / self.row_weight, classes) for n, classes in enumerate(self.classes)]
        return np.sum(bits, axis=0)

    def _split_in_bits(self, stats: Stats, listed: np.ndarray | int) -> np.ndarray:
        """Return the cost of each node's split under the code of probabilities."""
        # Only a cut between rows of different classes can be best. As for any fitted number, half its bits suffice.
        cuts = (np.minimum(stats.weight, 2 * stats.errors) / self.row_weight).clip(min=1)
        return 1 + math.log2(self.features) + np.maximum(np.log2(cuts) / 2, listed)


@dataclass(frozen=True)
class _RegressionPruner(Pruner):
    """A pruner for regression, which keeps a subtree if it removes more error than its splits cost.

    Errors are coded by a normal or a Laplace distribution, so that a bit is worth a fixed share of their mean.

    Attributes:
        row_weight: The weight that counts as one row.
        features: The number of features.
        power: 2 for squared errors, and 1 for absolute ones.
    """

    row_weight: float
    features: int
    power: int

    def worthwhile(self, shape: Topology, listed: np.ndarray) -> np.ndarray:
        """Return which nodes keep their splits in the shortest subtree."""
        stats, inner, split_cost = shape.stats, np.flatnonzero(shape.branches), np.zeros(len(shape))
        lighter = np.minimum(stats.weight[shape.first_child[inner]], stats.weight[shape.first_child[inner] + 1])
        lighter = np.where(lighter > 0, lighter, np.inf)  # Only a kept split can have an empty side.
        split_cost[inner] = self._split_cost(stats[inner], (stats.loss - shape.gain)[inner], lighter, listed[inner])
        return worthwhile_splits(shape, stats.loss, split_cost, margin=1e-9 * stats.loss)

    def hopeless(self, leaves: Stats) -> np.ndarray:
        """Return which leaves would not pay for a split, even one into halves that left no error."""
        return leaves.loss <= self._split_cost(leaves, 0, leaves.weight / 2, 0)

    def _split_cost(
        self, nodes: Stats, remaining_loss: np.ndarray | int, lighter: np.ndarray, listed: np.ndarray | int
    ) -> np.ndarray:
        """Return the cost of each node's split, as a loss. `lighter` is the weight of its lighter side.

        A bit is priced by the mean error that the split leaves, plus the node's impurity as one row's error.
        """
        rows = nodes.weight / self.row_weight
        bits = 2 + math.log2(self.features) + np.maximum(np.log2(rows.clip(min=1)) / 2, listed)
        bits += _SMALL_SIDE_BITS * self.row_weight / lighter
        return bits * math.log(2) * self._loss_per_nat(nodes, (remaining_loss + nodes.loss / rows) / rows)

    def _loss_per_nat(self, nodes: Stats, row_loss: np.ndarray) -> np.ndarray:
        """Return the loss that one nat is worth in each node, if a row has this loss on average."""
        return self.power * row_loss


class _PoissonPruner(_RegressionPruner):
    """A pruner for counts, in which a nat is worth their dispersion: the variance over the mean."""

    def _loss_per_nat(self, nodes: Stats, row_loss: np.ndarray) -> np.ndarray:
        """Estimate the dispersion. Large counts lose half of it a row, and rare events `mean × log(it / mean)`."""
        mean = (nodes.value.mean(axis=(1, 2)) * self.row_weight).clip(min=TINY)
        return np.maximum(2 * row_loss, mean * np.expm1((row_loss / mean).clip(max=_LARGEST_EXPONENT)))


def _label_bits(counts: np.ndarray, classes: int) -> np.ndarray:
    """Return the bits that each node's labels take, from their [node, class] counts.

    The code is the Dirichlet-multinomial one, with a prior of one row in all.
    """
    prior, (nodes, labels) = 1 / classes, np.divmod(np.flatnonzero(counts != 0), counts.shape[1])
    by_class = _log_gamma(counts[nodes, labels], prior) - math.lgamma(prior)
    return (_log_gamma(counts.sum(axis=1), 1) - np.bincount(nodes, by_class, len(counts))) / math.log(2)


def _log_gamma(counts: np.ndarray, shift: float) -> np.ndarray:
    """Return lgamma(count + shift) for each count, computed once for each distinct one."""
    distinct, positions = np.unique(counts, return_inverse=True)
    return np.array([math.lgamma(count + shift) for count in distinct.tolist()])[positions]
