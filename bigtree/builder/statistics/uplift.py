"""The statistics of an experiment: the weight, the sum and the sum of squares of each of its two arms.

A row's outcome is its target and its arm, 0 or 1. The effect is the difference between the arms' means.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from bigtree.builder.statistics.base import Details, LeafOutcomes, Measurements, Statistics, Targets
from bigtree.builder.statistics.row_stats import value_stat, weight_of
from bigtree.builder.statistics.scores import split_score
from bigtree.builder.sums.items import SortedRows, add_row, value_of
from bigtree.builder.sums.layout import COUNT_STAT, SumsLayout, count_in, row_stat, weight_in
from bigtree.builder.sums.limbs import LimbScales, add_powers, scaled_weight, squared_weight
from bigtree.builder.sums.scales import Extent
from bigtree.builder.sums.totals import FINENESS, MIN_ROWS
from bigtree.lists.class_list import LoadedClassList, range_of
from bigtree.runtime.kernels.jit import inlined, loop
from bigtree.tree.criteria import TINY, Criterion
from bigtree.tree.stats import Stats

_ARMS = 2
_WEIGHT, _SUM, _SQUARES, _WIDTH = range(4)


class Uplift(Statistics):
    """The effect of a treatment. A score is the squared difference of the sides' effects, over its variance."""

    score_power = 0
    has_bounds = True

    @classmethod
    def of(cls, criterion: Criterion, targets: Targets) -> Self:
        layout = SumsLayout.of(_ARMS, targets.weighted, targets.counted, width=_WIDTH)
        return cls(layout._replace(row_stats=layout.row_stats - _WIDTH))  # A row adds only to its own arm.

    def origins(self, lows: np.ndarray) -> np.ndarray:
        return lows[:, :1]

    @inlined
    def write_row_stats(self, rows: LeafOutcomes, row_stats: np.ndarray) -> None:
        layout = self.layout
        for i in rows.entries:
            value, weight = (rows.outcomes[0, i] - rows.origins[0]) * rows.value, weight_of(layout, rows, i)
            first = layout.first + _WIDTH * int(rows.outcomes[1, i])
            row_stats[_WEIGHT, i] = row_stat(first + _WEIGHT, weight)
            row_stats[_SUM, i] = value_stat(layout, rows, i, first + _SUM, value)
            # Squares are rounded up, by more than rounding the values can add, so every variance is above 0.
            row_stats[_SQUARES, i] = row_stat(first + _SQUARES, np.int64(value * value * weight * rows.fineness) + 3)

    @property
    def needs_squares(self) -> bool:
        return self.layout.weighted

    def details(self, extent: Extent) -> Details:
        return _ArmSquares(self.layout, LimbScales.of(self.layout, extent))

    def leaf_stats(self, measured: Measurements) -> Stats:
        """A leaf's impurity is its weight times the variance of its effect."""
        layout, extent, sums, scales = self.layout, measured.extent, measured.sums, measured.scales
        rows, limbs = sums[:, COUNT_STAT if layout.counted else 0].copy(), LimbScales.of(layout, extent)
        by_arm = sums[:, layout.first :].reshape(-1, _ARMS, _WIDTH) / scales.weight[:, None, None]
        weights, unit = by_arm[:, :, _WEIGHT], scales.unit[:, None]
        weight, divisor = weights.sum(axis=1), np.where(weights, weights, 1)
        means = by_arm[:, :, _SUM] / divisor / unit
        if layout.weighted:
            squares, first, second = limbs.joined(measured.details[0]).transpose(2, 0, 1)
            centers = (means + scales.origins - limbs.origins) * limbs.value
            errors = second - 2 * centers * first + centers**2 * squares
            variances = errors / (divisor * limbs.weight[:, None]) ** 2 / limbs.value / limbs.value
            squares = (squares.sum(axis=1) * limbs.unit_of_squares(weight))[:, None, None]
        else:
            variances, squares = (by_arm[:, :, _SQUARES] / divisor / unit / scales.value[:, None] - means**2), None
            variances /= divisor
        may_split = (extent.highs > extent.lows)[:, :_ARMS].all(axis=1)  # Both targets and arms differ.
        impurity = np.maximum(weight * variances.sum(axis=1), TINY) * may_split
        stats = Stats(
            rows, weight, impurity[:, None], np.diff(means)[:, None], np.empty((len(rows), 1, 0), np.int64), squares
        )
        return stats.with_figures(arm_values=means + scales.origins)

    @inlined
    def score(self, left: np.ndarray, total: np.ndarray, left_weight: int, weight: int) -> float:
        """The variance is Welch's or, if that is more, the pooled one. So no outlier wins a split."""
        difference, own, pooled = 0.0, 0.0, 0.0
        for arm in range(_ARMS):
            at, fineness = self.layout.first + _WIDTH * arm, total[FINENESS]
            on_left, on_right = left[at], total[at] - left[at]
            if min(on_left, on_right) < _least_weight(self.layout, total, at):
                return -np.inf
            left_sum, right_sum = left[at + _SUM], total[at + _SUM] - left[at + _SUM]
            difference = left_sum / on_left - right_sum / on_right - difference
            own += _variance(on_left, left_sum, left[at + _SQUARES], fineness) / on_left
            own += _variance(on_right, right_sum, total[at + _SQUARES] - left[at + _SQUARES], fineness) / on_right
            pooled += _variance_in(total, at, fineness) * (1 / on_left + 1 / on_right)
        return difference * difference / max(own, pooled)

    @inlined
    def upper_bound(self, below: np.ndarray, inside: np.ndarray, total: np.ndarray) -> float:
        """Each arm's difference of means is bounded as in squared error, and the variance by the pooled one."""
        lowest, highest, pooled = 0.0, 0.0, 0.0
        for arm in range(_ARMS):
            at, fineness = self.layout.first + _WIDTH * arm, total[FINENESS]
            weight, within, least = total[at], inside[at], _least_weight(self.layout, total, at)
            lightest, heaviest = max(below[at], least), min(below[at] + within, weight - least)  # on the left
            if lightest > heaviest:
                return -np.inf
            mean, error = total[at + _SUM] / weight, 2.0**-44 * total[at + _SUM]
            start = below[at + _SUM] - mean * below[at]  # the deviations of the cuts before and after the bin
            end = start + inside[at + _SUM] - mean * within
            spread = float(within) * within * _variance_in(inside, at, fineness)
            reach = math.sqrt((end - start) ** 2 + spread)
            low = max((start + end - reach) / 2, end - inside[at + _SUM]) - error  # No value is negative.
            high = min((start + end + reach) / 2, start + inside[at + _SUM]) + error
            # A deviation times `1 / left weight + 1 / right weight` is the difference of the means.
            nearest, farthest = min(max(weight / 2, lightest), heaviest), min(lightest, weight - heaviest)
            small, large = 1 / nearest + 1 / (weight - nearest), 1 / farthest + 1 / (weight - farthest)
            lowest, highest = min(low * small, low * large) - highest, max(high * small, high * large) - lowest
            pooled += _variance_in(total, at, fineness) * small
        return max(lowest * lowest, highest * highest) / pooled

    @inlined
    def has_estimates(self, total: np.ndarray) -> bool:
        return True

    @inlined
    def try_by_estimate(
        self, rows: SortedRows, left: np.ndarray, total: np.ndarray, to_beat: float
    ) -> tuple[float, int, int]:
        """Test each cut without a division, under the pooled variance, and score exactly those that may win."""
        items, row_stats, previous = rows
        a, b, after, left_weight = self.layout.first, self.layout.first + _WIDTH, -1, 0
        mean_a, mean_b = total[a + _SUM] / max(total[a], 1), total[b + _SUM] / max(total[b], 1)
        variance_a, variance_b = _variance_in(total, a, total[FINENESS]), _variance_in(total, b, total[FINENESS])
        per_a, per_b, error = 1 / max(total[a], 1), 1 / max(total[b], 1), 2.0**-46 * (total[a + _SUM] + total[b + _SUM])
        for i in range(len(items)):
            # An arm's deviation over this harmonic weight is the difference of its means.
            of_a, of_b = left[a] * per_a * (total[a] - left[a]), left[b] * per_b * (total[b] - left[b])
            gap = abs((left[a + _SUM] - mean_a * left[a]) * of_b - (left[b + _SUM] - mean_b * left[b]) * of_a)
            needed = (to_beat - self.margin(total, to_beat)) * (variance_a * of_b + variance_b * of_a) * of_a * of_b
            if (gap + error * (of_a + of_b)) ** 2 >= needed and value_of(items[i]) != previous:
                exact = split_score(self, left, total)
                if exact > to_beat:
                    to_beat, after, left_weight = exact, i, weight_in(self.layout, left)
            add_row(self.layout, left, items[i], row_stats)
            previous = value_of(items[i])
        return to_beat, after, left_weight

    @inlined
    def write_priorities(self, total: np.ndarray, priorities: np.ndarray) -> None:
        priorities[self.layout.first] = 1

    @inlined
    def quotient(self, sums: np.ndarray, total: np.ndarray, stat: int) -> float:
        """Categories are ordered by their effects. For an arm that one lacks, the leaf's mean stands in."""
        effect = 0.0
        for at in range(self.layout.first, self.layout.stats, _WIDTH):
            effect = (sums[at + _SUM] / sums[at] if sums[at] else total[at + _SUM] / max(total[at], 1)) - effect
        return effect

    @inlined
    def chance_gain(self, total: np.ndarray) -> float:
        return weight_in(self.layout, total) / count_in(self.layout, total)


@inlined
def _least_weight(layout: SumsLayout, total: np.ndarray, at: int) -> float:
    """Return what a side needs of one arm: half of that arm's share of the smallest leaf."""
    return max(total[at] * (total[MIN_ROWS] / 2) / count_in(layout, total), 1.0)


@inlined
def _variance(weight: int, values: int, squares: int, fineness: int) -> float:
    return float(squares) * fineness / weight - (values / weight) ** 2 if weight else 0.0


@inlined
def _variance_in(sums: np.ndarray, at: int, fineness: int) -> float:
    """Return the variance of the arm whose statistics begin `at`."""
    return _variance(sums[at], sums[at + _SUM], sums[at + _SQUARES], fineness)


@dataclass
class _ArmSquares(Details):
    """With weights, the limbs [leaf, arm, limb] of three moments under the squared weights."""

    layout: SumsLayout
    scales: LimbScales

    def zeros(self) -> tuple[np.ndarray, ...]:
        return (np.zeros((len(self.scales.limb) * self.layout.weighted, _ARMS, 6), np.int64),)

    def add(self, class_list: LoadedClassList, outcomes: np.ndarray, arrays: tuple[np.ndarray, ...]) -> None:
        _add_squares(self.layout, self.scales, class_list, outcomes, arrays[0])


@loop
def _add_squares(
    layout: SumsLayout, scales: LimbScales, class_list: LoadedClassList, outcomes: np.ndarray, squares: np.ndarray
) -> None:
    for leaf in range(len(squares)):
        for i in range_of(class_list, leaf):
            value = (outcomes[0, i] - scales.origins[leaf, 0]) * scales.value[leaf, 0]
            term = squared_weight(layout, outcomes, i, scaled_weight(layout, outcomes, i, scales.weight[leaf]))
            add_powers(squares[leaf, int(outcomes[1, i])], term, value, scales.limb[leaf])
