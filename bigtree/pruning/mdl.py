"""Minimum description length (MDL), the default method: keep a subtree that saves more bits than its splits cost.

A split costs the bits that name it. Each bit is priced in the loss that the tree removes, by how noisy that loss is at
the split. So a split that rests on a few outliers or a few heavy rows is expensive.

Where labels have little noise that prunes too much. A second code, which counts errors, then also keeps the subtrees
that correct enough rows.

A split's cost depends only on its node and that node's children. So a subtree can be pruned as soon as it has grown,
and the tree is still the one that growing in full and pruning afterwards would give.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from bigtree.pruning.effects import split_costs, split_scores
from bigtree.pruning.kept_splits import kept_splits
from bigtree.pruning.pruner import Pruner, worthwhile_splits
from bigtree.tree.criteria import ABSOLUTE, CRITERIA, FEW_CLASSES, POISSON, TINY, UPLIFT, Criterion
from bigtree.tree.evidence import centers_of, estimated_squares, spreads, weighted_mean_weight
from bigtree.tree.model import Model
from bigtree.tree.nodes import Categories, Nodes
from bigtree.tree.stats import Stats
from bigtree.tree.topology import Topology

USUAL_COST = 14  # of a split under squared error, in variances

_BITS_PER_NUMBER = 2  # for each mean or class share that a split fits
_NUMBERS_OF_A_MEAN = 1.5  # since the noise around it is estimated too
_SCATTERED_CLASSES = 4
_ROUNDING = 1e-9  # of a node's loss


class Pruning(NamedTuple):
    """How much is pruned.

    Attributes:
        strength: Multiplies the bits of every split.
        error_cost: The cost of a split under the code of errors, or None if that code is not used.
    """

    strength: float = 1
    error_cost: float | None = None

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "Pruning":
        """Return the pruning that some params or a model's settings ask for."""
        strength = settings.get("mdl_strength")
        return cls(1 if strength is None else strength, settings.get("mdl_error_cost"))

    @classmethod
    def weakest(cls, prunings: list["Pruning"]) -> "Pruning":
        """Return a pruning that keeps whatever one of these does."""
        error_costs = [each.error_cost for each in prunings if each.error_cost is not None]
        return cls(min(each.strength for each in prunings), min(error_costs, default=None))

    def as_options(self) -> dict[str, Any]:
        """Return the options that ask for it."""
        return {"mdl_strength": self.strength, "mdl_error_cost": self.error_cost}


_THEORY = Pruning()


def prune(model: Model, _: object) -> Nodes:
    """Return the subtree with the shortest description."""
    nodes, shape = model.nodes, model.nodes
    is_weighted = model.settings.get("weight") or nodes.stats.is_weighted
    if nodes.stats.squares is None and (is_weighted or model.criterion.code == POISSON):  # A file has none.
        shape = replace(nodes, stats=replace(nodes.stats, squares=estimated_squares(nodes, model.criterion)))
    listed = [len(test.listed[0]) if isinstance(test, Categories) and test.is_subset else 0 for test in nodes.test]
    is_unordered = np.array([not feature.order for feature in model.features])  # Others' lists stand for thresholds.
    pruner = make_pruner(len(model.features), model.criterion, Pruning.of(model.settings))
    return nodes.pruned(pruner.worthwhile(shape, listed * is_unordered[nodes.feature]))


def make_pruner(features: int, criterion: Criterion, pruning: Pruning = _THEORY) -> "MdlPruner":
    """Return the pruner for a tree that is grown from this many features."""
    if criterion.code == UPLIFT:
        return _UpliftPruner(features, criterion.code, pruning)
    return (_RegressionPruner if criterion.is_regression else _ClassPruner)(features, criterion.code, pruning)


@dataclass(frozen=True)
class MdlPruner(Pruner):
    """What the pruners for classes and for regression share.

    Attributes:
        features: The number of features.
        code: That of the criterion.
    """

    features: int
    code: int
    pruning: Pruning

    def worthwhile(self, shape: Topology, listed: np.ndarray) -> np.ndarray:
        """Return which nodes keep their splits in the shortest subtree."""
        return self.under_each([self.pruning], shape, listed)[0]

    def under_each(self, prunings: list[Pruning], shape: Topology, listed: np.ndarray) -> list[np.ndarray]:
        """Return what `worthwhile` would under each of several prunings."""
        costs = self.costs(shape, listed)
        by_strength, kept = cache(lambda strength: worthwhile_splits(shape, *costs.of_bits(strength))), []
        for strength, error_cost in prunings:
            pays = by_strength(strength)
            if error_cost is not None:
                pays = _either(shape, pays, worthwhile_splits(shape, *costs.of_errors(error_cost)))
            kept.append(pays)
        return kept

    def idle(self, shape: Topology, listed: np.ndarray) -> np.ndarray:
        """Return which nodes have a split that does not pay by itself, and so would go if its children were leaves."""
        costs, (strength, error_cost) = self.costs(shape, listed), self.pruning
        codes = [costs.of_bits(strength), *([] if error_cost is None else [costs.of_errors(error_cost)])]
        pays = [shape.decrease(as_leaf) > of_split + margin for as_leaf, of_split, margin in codes]
        return (shape.branches > 0) & ~np.any(pays, axis=0)

    def costs(self, shape: Topology, listed: np.ndarray) -> "Costs":
        """Return what the codes charge for the nodes of a tree."""
        stats, sides = shape.stats, _Sides(shape)
        branches, forbidden = sides.sum(sides.stats.rows > 0), np.where(self._are_scattered(stats), np.inf, 0)
        bits = self._bits(stats, branches, listed)
        return Costs(stats, self._loss(stats), bits, self._price(stats, sides), branches, listed, forbidden)

    def _are_scattered(self, nodes: Stats) -> np.ndarray:
        """Return which nodes have their errors scattered over many classes, and so are leaves.

        Their loss is high enough to pay for a split, but hardly any does. So this spares growing them.
        """
        rows = nodes.class_rows
        if rows.shape[2] <= FEW_CLASSES:
            return np.zeros(len(nodes), bool)
        classes, single = np.count_nonzero(rows, axis=2), np.count_nonzero(rows == 1, axis=2)
        common = np.count_nonzero(rows > 1 + np.log2(nodes.rows.clip(min=1))[:, None, None] / 2, axis=2)
        return ((single >= _SCATTERED_CLASSES) & (2 * single >= classes) & (common <= 1)).all(axis=1)

    def _bits(self, nodes: Stats, branches: np.ndarray | int, listed: np.ndarray | int) -> np.ndarray:
        """Return [node] the bits of a split: its column, its threshold or categories, and the numbers that it fits."""
        cuts, numbers = self._cuts_and_numbers(nodes)
        test = np.maximum(np.log2(cuts.clip(min=1)) / 2, listed)  # As for any fitted number, half its bits suffice.
        return math.log2(self.features) + test + _BITS_PER_NUMBER * numbers * np.maximum(branches - 1, 0)

    def _cuts_and_numbers(self, nodes: Stats) -> tuple[np.ndarray, np.ndarray | float]:
        """Return [node] among how many cuts the best was chosen, and how many numbers a further branch fits."""
        raise NotImplementedError

    def _loss(self, nodes: Stats) -> np.ndarray:
        """Return each node's loss as a leaf."""
        raise NotImplementedError

    def _price(self, nodes: Stats, sides: "_Sides") -> np.ndarray:
        """Return [node] the loss that a bit is worth at its split."""
        raise NotImplementedError


class Costs(NamedTuple):
    """What each code charges for some nodes: as a leaf, for the split, and the margin by which that must be cheaper.

    Attributes:
        loss, bits, price: [node] As the pruner's methods give them.
        branches, listed: [node] Its children that have rows, and the categories that its split lists.
        forbidden: [node] Infinity if it must be a leaf, and otherwise 0.
    """

    stats: Stats
    loss: np.ndarray
    bits: np.ndarray
    price: np.ndarray
    branches: np.ndarray
    listed: np.ndarray
    forbidden: np.ndarray

    def of_bits(self, strength: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the charges of the usual code."""
        return self.loss, strength * (self.bits * self.price) + self.forbidden, _ROUNDING * self.loss

    def of_errors(self, error_cost: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return those of the code of errors."""
        rows = error_cost * (self.branches - 1) + np.maximum(self.listed - 1, 0) / 2
        return self.stats.errors, self.price * rows + self.forbidden, _ROUNDING * self.stats.weight


def _either(shape: Topology, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the splits of the shortest subtrees under two codes, given which splits pay under each."""
    pays, kept = np.array([first, second]), kept_splits(shape)
    for level in list(shape.levels())[1:]:
        # A split pays only where its parent's does, or else below a kept split that pays under neither code.
        above = pays[:, shape.parent[level]]
        pays[:, level] &= above | (kept[shape.parent[level]] & ~above.any(axis=0))
    return pays[0] | pays[1]


class _Sides:
    """The children of all splits.

    Attributes:
        stats, parent, share: [child] Its statistics, its parent's number, and its share of that one's weight.
    """

    def __init__(self, shape: Topology) -> None:
        self.stats, self.parent, self._nodes = shape.stats[shape.roots :], shape.parent[shape.roots :], len(shape)
        self.share = self.stats.weight / shape.stats.weight[self.parent].clip(min=TINY)

    def sum(self, values: np.ndarray) -> np.ndarray:
        """Return [node] the sum of its children's values."""
        return np.bincount(self.parent, values, self._nodes)

    def pooled(self, values: np.ndarray) -> np.ndarray:
        """Return [node] the mean of its children's values, by their weights."""
        return self.sum(self.share * values)

    def of_difference(self, values: np.ndarray) -> np.ndarray:
        """Return [node] a mean in which the lighter children count more, as in the variance of their difference."""
        parts = (1 - self.share).clip(min=0) * (self.share > 0)
        return self.sum(parts * values) / self.sum(parts).clip(min=TINY)


class _ClassPruner(MdlPruner):
    """The pruner for classes. A leaf's loss is its weight times the entropy of its classes, whatever the criterion."""

    def hopeless(self, leaves: Stats) -> np.ndarray:
        """Return which leaves would not pay for a split, even one that left them pure. Weights make that unsure."""
        if leaves.is_weighted:
            return self._are_scattered(leaves)
        strength, error_cost = self.pruning
        hopeless = np.ones(len(leaves), bool) if error_cost is None else leaves.errors <= error_cost
        return (hopeless & (self._loss(leaves) <= strength * self._bits(leaves, 2, 0))) | self._are_scattered(leaves)

    def _cuts_and_numbers(self, nodes: Stats) -> tuple[np.ndarray, np.ndarray]:
        rows = nodes.class_rows  # Only a cut between rows of different classes can be best.
        cuts = np.minimum(rows[:, 0].sum(axis=1), 2 * (rows.sum(axis=2) - rows.max(axis=2)).sum(axis=1))
        return cuts, (np.count_nonzero(rows, axis=2) - 1).sum(axis=1).clip(min=0)

    def _loss(self, nodes: Stats) -> np.ndarray:
        entropy = CRITERIA["entropy"].impurity
        assert entropy
        return nodes.weight * entropy(centers_of(nodes, regression=False)).sum(axis=1)

    def _price(self, nodes: Stats, sides: _Sides) -> np.ndarray:
        """Return the evidence unit of the difference between the sides."""
        if not nodes.is_weighted:
            return np.ones(len(nodes))
        plain, weighted = spreads(sides.stats, centers_of(nodes, regression=False)[sides.parent], regression=False)
        return sides.of_difference(weighted) / sides.of_difference(plain).clip(min=TINY)


class _RegressionPruner(MdlPruner):
    """The pruner for regression, which codes errors by a normal, a Laplace or an overdispersed Poisson distribution."""

    def _cuts_and_numbers(self, nodes: Stats) -> tuple[np.ndarray, float]:
        return nodes.rows, _NUMBERS_OF_A_MEAN

    def _loss(self, nodes: Stats) -> np.ndarray:
        return nodes.loss

    def _price(self, nodes: Stats, sides: _Sides) -> np.ndarray:
        """Return the noise of the sides: pooled or, if that is more, as Welch's test has it.

        A side of few rows shows too little of its noise, so its distance from the node counts as one more row's error.
        """
        stats, unit = sides.stats, weighted_mean_weight(sides.stats, regression=True)
        distance = abs(stats.value - nodes.value[sides.parent])[:, :, 0]
        one_row, variance = unit * (unit / stats.weight.clip(min=TINY)), spreads(stats, stats.value, regression=True)[1]
        if self.code == ABSOLUTE:
            noise, unseen = unit * stats.impurity.mean(axis=1), one_row * distance.mean(axis=1)
        elif self.code == POISSON:
            mean = np.maximum(stats.value.mean(axis=(1, 2)), TINY)
            larger = np.maximum(mean, nodes.value[sides.parent].mean(axis=(1, 2)))
            noise, unseen = variance / mean, one_row * (distance**2).mean(axis=1) / larger
        else:
            noise, unseen = 2 * variance, 2 * one_row * (distance**2).mean(axis=1)
        return math.log(2) * np.maximum(sides.pooled(noise), sides.of_difference(noise + unseen))


class _UpliftPruner(MdlPruner):
    """The pruner for effects. As a leaf, a node loses the scores of all splits from it down."""

    def costs(self, shape: Topology, listed: np.ndarray) -> Costs:
        loss, ones = shape.add_up(split_scores(shape)), np.ones(len(shape))
        return Costs(shape.stats, loss, split_costs(self.features, listed), ones, shape.branches, listed, 0 * ones)
