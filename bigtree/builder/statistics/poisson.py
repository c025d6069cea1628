"""The statistics of the Poisson loss, for counts and rates."""

import math

import numpy as np

from bigtree.builder.statistics.moments import Moments, squared_error_bound
from bigtree.builder.sums.layout import count_in, target_stats, weight_in
from bigtree.errors import BigtreeError
from bigtree.runtime.kernels.jit import inlined
from bigtree.tree.criteria import TINY, logarithms


class Poisson(Moments):
    """Half the Poisson deviance around the mean. A score is the gain itself."""

    score_power = 1
    has_bounds = True
    needs_squares = True  # Only those tell the variance.

    def origins(self, lows: np.ndarray) -> np.ndarray:
        if lows.min() < 0:
            raise BigtreeError(f"--criterion poisson is for counts and rates, and the target holds {lows.min():g}.")
        return np.zeros_like(lows)

    @inlined
    def second_factor(self, value: float) -> float:
        return -math.log(max(value, TINY))

    def impurity(self, mean: np.ndarray, second: np.ndarray, scale: np.ndarray) -> np.ndarray:
        return -(second + mean * logarithms(mean)) / scale

    @inlined
    def score(self, left: np.ndarray, total: np.ndarray, left_weight: int, weight: int) -> float:
        result = 0.0
        for stat in target_stats(self.layout):
            if left[stat] == 0 or left[stat] == total[stat]:  # A side would predict 0.
                return -np.inf
            result += _gain(left[stat], left_weight, total[stat], weight)
        return result

    @inlined
    def margin(self, total: np.ndarray, to_beat: float) -> float:
        margin = 2.0**-28 * abs(to_beat)
        for stat in target_stats(self.layout):
            margin += 2.0**-44 * total[stat]
        return margin

    @inlined
    def upper_bound(self, below: np.ndarray, inside: np.ndarray, total: np.ndarray) -> float:
        """No value is negative, so a side's weight and sum fill a box, and the gain is highest in a corner."""
        layout, bound = self.layout, 0.0
        before, within, weight = weight_in(layout, below), weight_in(layout, inside), weight_in(layout, total)
        for stat in target_stats(layout):
            best = 0.0
            for corner in range(4):
                left, left_weight = below[stat] + inside[stat] * (corner & 1), before + within * (corner >> 1)
                best = max(best, _gain(left, left_weight, total[stat], weight))
            bound += best
        return bound

    @inlined
    def prefix_is_best(self, total: np.ndarray, lowest: np.ndarray) -> bool:
        return self.layout.targets == 1 and lowest[self.layout.first] != 0

    @inlined
    def chance_gain(self, total: np.ndarray) -> float:
        """Near the mean, the Poisson loss is the squared error over twice the mean."""
        layout, events = self.layout, 0.0
        for stat in target_stats(layout):
            events += total[stat]
        of_one_row = squared_error_bound(layout, total, total) / count_in(layout, total)
        return of_one_row * layout.targets * weight_in(layout, total) / (2 * max(events, 1.0))


@inlined
def _gain(left: int, left_weight: int, total: int, weight: int) -> float:
    """Return by how much a split lowers the loss, given one target's sums. It is convex in the left side's."""
    right, right_weight = total - left, weight - left_weight
    if (left and not left_weight) or (right and not right_weight):
        return np.inf
    on_left = left * math.log(float(left) * weight / (float(total) * left_weight)) if left else 0.0
    return on_left + (right * math.log(float(right) * weight / (float(total) * right_weight)) if right else 0.0)
