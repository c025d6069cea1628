"""The statistics of boosting: the rows, and the sums of their hessians, negative gradients and squared gradients.

The hessians take the place of the weight, so a leaf's value is a Newton step. The squares tell how large a sum of
gradients would be by chance. One outlier, one heavy row or one row of a rare class makes both as large, and so never
wins a split.
"""

import numpy as np

from bigtree.builder.statistics.base import Statistics
from bigtree.builder.sums.layout import SumsLayout
from bigtree.runtime.kernels.jit import inlined

ROWS, HESSIAN, GRADIENT, SQUARE = range(4)
ROW_STAT_LIMIT = 2.0**30  # A row's statistics stay below this. Its square is divided by it.
CHANCE_COST = 2.0  # Only the part of a squared sum of gradients counts that exceeds so many times its variance.


class Gradients(Statistics):
    """Newton steps. A score is twice the drop in the loss, less what chance would gain."""

    has_bounds = False

    @inlined
    def score(self, left: np.ndarray, total: np.ndarray, left_weight: int, weight: int) -> float:
        on_left, on_right = float(left_weight), float(weight - left_weight)
        deviation = float(left[GRADIENT]) * on_right - float(total[GRADIENT] - left[GRADIENT]) * on_left
        own = float(left[SQUARE]) * on_right * on_right + float(total[SQUARE] - left[SQUARE]) * on_left * on_left
        # A side without outliers may only have been lucky, so the leaf's own variance is the least.
        variance = max(own, float(total[SQUARE]) * on_left * on_right) * ROW_STAT_LIMIT
        return (deviation * deviation - self.constants[0] * variance) / (on_left * on_right * weight)

    @inlined
    def chance_gain(self, total: np.ndarray) -> float:
        return self.constants[1] * total[SQUARE] * ROW_STAT_LIMIT / total[HESSIAN]


GRADIENTS = Gradients(
    SumsLayout.of(1, weighted=True, counted=False, shared=1), is_rounded=False, constants=(CHANCE_COST, 1.0)
)
