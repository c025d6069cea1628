"""The sums of numeric targets: weight × value for each target and, last, weight × the mean square of the values."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bigtree.builder.statistics.base import Details, LeafOutcomes, Measurements, Statistics, Targets
from bigtree.builder.statistics.row_stats import value_stat, weight_of
from bigtree.builder.sums.layout import COUNT_STAT, STAT_BITS, SumsLayout, target_stats, weight_in
from bigtree.builder.sums.limbs import LimbScales, add_powers, add_to_limbs, scaled_weight, squared_weight
from bigtree.builder.sums.scales import Extent
from bigtree.builder.sums.totals import FINENESS
from bigtree.lists.class_list import LoadedClassList, range_of
from bigtree.runtime.kernels.jit import inlined, loop
from bigtree.tree.criteria import TINY, Criterion
from bigtree.tree.intervals import skewness_of
from bigtree.tree.stats import Stats


class Moments(Statistics):
    """Statistics under which a leaf predicts its mean. A subclass says how splits are scored."""

    @classmethod
    def of(cls, criterion: Criterion, targets: Targets) -> Self:
        return cls(SumsLayout.of(targets.columns, targets.weighted, targets.counted, shared=1))

    def origins(self, lows: np.ndarray) -> np.ndarray:
        return lows

    @inlined
    def write_row_stats(self, rows: LeafOutcomes, row_stats: np.ndarray) -> None:
        layout, squares, per_target = self.layout, row_stats[-1], 1 / self.layout.targets
        for target in range(layout.targets):
            values, origin, written = rows.outcomes[target], rows.origins[target], row_stats[target]
            for i in rows.entries:
                value, unit = (values[i] - origin) * rows.value, weight_of(layout, rows, i) * rows.fineness
                written[i] = value_stat(layout, rows, i, layout.first + target, value)
                # Squares only serve as a bound, so they are rounded up, by more than rounding the values can add.
                square = np.int64(value * value * unit * per_target) + 3
                squares[i] = (square << STAT_BITS) + (squares[i] if target else layout.stats - 1)

    @property
    def needs_squares(self) -> bool:
        return self.layout.weighted

    def details(self, extent: Extent) -> Details:
        return _ExactMoments(self, LimbScales.of(self.layout, extent))

    def leaf_stats(self, measured: Measurements) -> Stats:
        layout, extent, (moments, squares) = self.layout, measured.extent, measured.details
        scales, rows = LimbScales.of(layout, extent), measured.sums[:, COUNT_STAT if layout.counted else 0].copy()
        weights, first, second, third = scales.joined(moments).transpose(2, 0, 1)
        weight, weights = (weights[:, 0] / scales.weight, weights) if layout.weighted else (rows, rows[:, None])
        lows, highs, mean = extent.lows[:, : layout.targets], extent.highs[:, : layout.targets], first / weights
        lower = scales.joined(squares).transpose(2, 0, 1) if self.needs_squares else (weights, first, second)
        return Stats(
            rows,
            weight,
            impurity=np.maximum(self.impurity(mean, second / weights, scales.value), TINY) * (highs > lows),
            value=(scales.origins + mean / scales.value).clip(lows, highs)[:, :, None],
            counts=np.empty((*mean.shape, 0), np.int64),
            squares=_under_squared_weights(scales, squares, weight) if self.needs_squares else None,
            figures={"skewness": skewness_of(lower[0], lower[1], lower[2], third)},
        )

    @inlined
    def second_factor(self, value: float) -> float:
        """Return what a value below 1 is multiplied by in the second moment."""
        return value

    def impurity(self, mean: np.ndarray, second: np.ndarray, scale: np.ndarray) -> np.ndarray:
        """Return the impurity, given the first two moments of the values times a scale."""
        return (second - mean**2) / scale / scale


@inlined
def squared_error_bound(layout: SumsLayout, sums: np.ndarray, total: np.ndarray) -> float:
    """Return at least the squared error of some of a leaf's rows around their own means, in a score's units."""
    squares = float(sums[layout.stats - 1]) * total[FINENESS] * layout.targets * (1 + 2.0**-44)
    for stat in target_stats(layout):
        squares -= float(sums[stat]) ** 2 / weight_in(layout, sums)
    return squares


@dataclass
class _ExactMoments(Details):
    """The limbs [leaf, target, limb] that `_add_moments` adds to and, if they are needed, those of `_add_squares`."""

    statistics: Moments
    scales: LimbScales

    def zeros(self) -> tuple[np.ndarray, ...]:
        leaves, targets = self.scales.value.shape
        with_squares = leaves * self.statistics.needs_squares
        return np.zeros((leaves, targets, 8), np.int64), np.zeros((with_squares, targets, 6), np.int64)

    def add(self, class_list: LoadedClassList, outcomes: np.ndarray, arrays: tuple[np.ndarray, ...]) -> None:
        _add_moments(self.statistics, self.scales, class_list, outcomes, arrays[0])
        _add_squares(self.statistics.layout, self.scales, class_list, outcomes, arrays[1])


def _under_squared_weights(scales: LimbScales, limbs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return `Stats.squares`, from the limbs of the moments under the squared weights."""
    squares, first, second = scales.joined(limbs).transpose(2, 0, 1)
    mean, unit = first / squares.clip(min=TINY), scales.unit_of_squares(weights)[:, None]
    variance = (second / squares.clip(min=TINY) - mean**2).clip(min=0) / scales.value / scales.value
    return np.stack([squares * unit, scales.origins + mean / scales.value, variance], axis=2)


@loop
def _add_moments(
    statistics: Moments, scales: LimbScales, class_list: LoadedClassList, outcomes: np.ndarray, moments: np.ndarray
) -> None:
    """Add a block's weights, weighted values, weighted second moments, and cubes under the squared weights."""
    layout = statistics.layout
    for leaf in range(len(moments)):
        limb, weight_scale = scales.limb[leaf], scales.weight[leaf]
        for target in range(layout.targets):
            origin, scale = scales.origins[leaf, target], scales.value[leaf, target]
            weights = firsts = seconds = thirds = (0, 0)
            for i in range_of(class_list, leaf):
                weight, value = scaled_weight(layout, outcomes, i, weight_scale), (outcomes[target, i] - origin) * scale
                weights = add_to_limbs(weights, weight, limb) if layout.weighted else weights
                firsts = add_to_limbs(firsts, weight * value, limb)
                seconds = add_to_limbs(seconds, weight * value * statistics.second_factor(value), limb)
                thirds = add_to_limbs(thirds, squared_weight(layout, outcomes, i, weight) * value * value * value, limb)
            for place, increment in enumerate(weights + firsts + seconds + thirds):
                moments[leaf, target, place] += increment


@loop
def _add_squares(
    layout: SumsLayout, scales: LimbScales, class_list: LoadedClassList, outcomes: np.ndarray, squares: np.ndarray
) -> None:
    """Add a block's squared weights, and those times the values and their squares, to `squares`."""
    for leaf in range(len(squares)):
        limb, weight_scale = scales.limb[leaf], scales.weight[leaf]
        for target in range(layout.targets):
            origin, scale, limbs = scales.origins[leaf, target], scales.value[leaf, target], squares[leaf, target]
            for i in range_of(class_list, leaf):
                term = squared_weight(layout, outcomes, i, scaled_weight(layout, outcomes, i, weight_scale))
                add_powers(limbs, term, (outcomes[target, i] - origin) * scale, limb)
