"""The statistics of boosting: the rows, and the sums of their hessians, negative gradients and squared gradients.

The hessians take the place of the weight, so a leaf's value is a Newton step. The squares tell how large a sum of
gradients would be by chance. One outlier, one heavy row or one row of a rare class makes both as large, and so cannot
win a split.
"""

from typing import Self

import numpy as np

from bigtree.builder.statistics.base import Statistics
from bigtree.builder.sums.layout import SumsLayout
from bigtree.runtime.kernels.jit import inlined

ROWS, HESSIAN, GRADIENT, SQUARE = range(4)
ROW_STAT_LIMIT = 2.0**30  # A row's statistics stay below this. Its square is divided by it.

_LAYOUT = SumsLayout.of(1, weighted=True, counted=False, shared=1)
_SPLIT_COST, _CATEGORY_COST = range(2)


class Gradients(Statistics):
    """Newton steps. A score is twice the drop in the loss, less some multiple of what chance would gain."""

    has_bounds = True

    @classmethod
    def costing(cls, split_cost: float) -> Self:
        """Return the statistics under which a split must gain so many times what it would by chance."""
        # By chance, the best subset of many categories gains about 0.6 times that for each of them.
        return cls(_LAYOUT, is_rounded=False, constants=(split_cost, 0.55 + 0.04 * split_cost))

    @inlined
    def score(self, left: np.ndarray, total: np.ndarray, left_weight: int, weight: int) -> float:
        on_left, on_right = float(left_weight), float(weight - left_weight)
        deviation = float(left[GRADIENT]) * on_right - float(total[GRADIENT] - left[GRADIENT]) * on_left
        own = float(left[SQUARE]) * on_right * on_right + float(total[SQUARE] - left[SQUARE]) * on_left * on_left
        # A side without outliers may only have been lucky, so the variance is at least that of the leaf's rows.
        variance = max(own, float(total[SQUARE]) * on_left * on_right) * ROW_STAT_LIMIT
        return (deviation * deviation - self.constants[_SPLIT_COST] * variance) / (on_left * on_right * weight)

    @inlined
    def any_cut_may_beat(self, cells: np.ndarray, total: np.ndarray, to_beat: float) -> bool:
        """Return whether a cut of a cumulative histogram could beat a score. It is far quicker than scoring them."""
        hessians, gradients, may_beat = float(total[HESSIAN]), float(total[GRADIENT]), False
        needed = to_beat * hessians + self.constants[_SPLIT_COST] * total[SQUARE] * ROW_STAT_LIMIT
        for without_missing in range(1 + (cells[0, ROWS] > 0)):
            for number in range(len(cells)):
                left = float(cells[number, HESSIAN] - without_missing * cells[0, HESSIAN])
                deviation = (
                    cells[number, GRADIENT] - without_missing * cells[0, GRADIENT]
                ) * hessians - gradients * left
                may_beat |= deviation * deviation > needed * left * (hessians - left)
        return may_beat

    @inlined
    def subset_bound(self, sums: np.ndarray, total: np.ndarray) -> float:
        """No subset gains more than a branch for each category would."""
        bound, step = 0.0, total[GRADIENT] / total[HESSIAN]
        for category in range(len(sums)):
            bound += (sums[category, GRADIENT] - step * sums[category, HESSIAN]) ** 2 / sums[category, HESSIAN]
        return bound

    @inlined
    def chance_gain(self, total: np.ndarray) -> float:
        return self.constants[_CATEGORY_COST] * total[SQUARE] * ROW_STAT_LIMIT / total[HESSIAN]

    @inlined
    def plain_chances(self, sums: np.ndarray, total: np.ndarray) -> float:
        """A category counts for more if its squares are larger than the leaf's, as those of a rare class are."""
        chances, factor = 0.0, total[HESSIAN] / max(total[SQUARE], 1)
        for category in range(len(sums)):
            chances += max(sums[category, SQUARE] * factor / sums[category, HESSIAN], 1.0)
        return chances
