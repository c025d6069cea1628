"""What is added up for each class of a leaf beside its weight."""

from dataclasses import dataclass

import numpy as np

from bigtree.builder.statistics.base import Details
from bigtree.builder.sums.layout import SumsLayout
from bigtree.builder.sums.limbs import LimbScales, add_to_limbs, count_at, scaled_weight, squared_weight
from bigtree.lists.class_list import LoadedClassList, range_of
from bigtree.runtime.kernels.jit import loop


@dataclass
class ClassDetails(Details):
    """The rows [leaf, target, class] of each class and, with weights, the two limbs of its squared weights."""

    layout: SumsLayout
    scales: LimbScales

    def zeros(self) -> tuple[np.ndarray, ...]:
        leaves, targets, width = len(self.scales.limb), self.layout.targets, self.layout.width
        squares = np.zeros((leaves * self.layout.weighted, targets, 2 * width), np.int64)
        return np.zeros((leaves, targets, width), np.int64), squares

    def add(self, class_list: LoadedClassList, outcomes: np.ndarray, arrays: tuple[np.ndarray, ...]) -> None:
        _add_rows(self.layout, class_list, outcomes, arrays[0])
        _add_squares(self.layout, self.scales, class_list, outcomes, arrays[1])


@loop
def _add_rows(layout: SumsLayout, class_list: LoadedClassList, outcomes: np.ndarray, counts: np.ndarray) -> None:
    for leaf in range(len(counts)):
        for target in range(layout.targets):
            for i in range_of(class_list, leaf):
                counts[leaf, target, np.uint64(outcomes[target, i])] += int(count_at(layout, outcomes, i))


@loop
def _add_squares(
    layout: SumsLayout, scales: LimbScales, class_list: LoadedClassList, outcomes: np.ndarray, squares: np.ndarray
) -> None:
    for leaf in range(len(squares)):
        limb, weight_scale = scales.limb[leaf], scales.weight[leaf]
        for target in range(layout.targets):
            limbs = squares[leaf, target]
            for i in range_of(class_list, leaf):
                weight, place = scaled_weight(layout, outcomes, i, weight_scale), 2 * int(outcomes[target, i])
                term = squared_weight(layout, outcomes, i, weight)
                limbs[place], limbs[place + 1] = add_to_limbs((limbs[place], limbs[place + 1]), term, limb)
