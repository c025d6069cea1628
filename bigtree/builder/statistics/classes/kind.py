"""`Classes`, the kind of statistics for Gini, entropy and error."""

from dataclasses import replace
from typing import Self

import numpy as np

from bigtree.builder.statistics.base import Details, LeafOutcomes, Measurements, Statistics, Targets
from bigtree.builder.statistics.classes.chance import chances_of_rare_rows, mark_standouts, top_share
from bigtree.builder.statistics.classes.clustering import cluster
from bigtree.builder.statistics.classes.details import ClassDetails
from bigtree.builder.statistics.classes.purity import (
    Impurity,
    above_all_corners,
    best_corner,
    purities,
    term_rise,
    terms_of,
)
from bigtree.builder.statistics.outliers import chances_by_distance
from bigtree.builder.statistics.row_stats import weight_of
from bigtree.builder.statistics.scores import cut_score
from bigtree.builder.sums.items import SortedRows, label_of, value_of
from bigtree.builder.sums.layout import SumsLayout, count_in, row_stat, rows_in, target_stats, weight_in
from bigtree.builder.sums.limbs import LimbScales
from bigtree.builder.sums.scales import Extent
from bigtree.builder.sums.totals import DIRECTION, EVIDENCE_UNIT, MIN_ROWS, MIN_WEIGHT, double_at
from bigtree.runtime.kernels.jit import inlined, kernel
from bigtree.tree.criteria import ENTROPY, ERROR, FEW_CLASSES, GINI, Criterion
from bigtree.tree.stats import Stats

_ITEMS_PER_CLASS = 4


class Classes(Statistics):
    """The weight of each class of each target. Its constants are an `Impurity`."""

    @classmethod
    def of(cls, criterion: Criterion, targets: Targets) -> Self:
        layout = SumsLayout.of(targets.columns, targets.weighted, targets.counted, width=targets.classes, one_of=True)
        if layout.row_stats == 1:  # A label then says all.
            layout = SumsLayout.of_labels(targets.classes)
        return cls(layout, layout.row_stats > 0 or criterion.code == ERROR, Impurity.of(criterion.code, targets.rows))

    def origins(self, lows: np.ndarray) -> np.ndarray:
        return lows[:, :0]

    @inlined
    def write_row_stats(self, rows: LeafOutcomes, row_stats: np.ndarray) -> None:
        layout = self.layout
        for target in range(layout.targets):
            labels, written, first = rows.outcomes[target], row_stats[target], layout.first + target * layout.width
            for i in rows.entries:
                written[i] = row_stat(first + np.int64(labels[i]), weight_of(layout, rows, i))

    @property
    def needs_squares(self) -> bool:
        return self.layout.weighted

    def details(self, extent: Extent) -> Details:
        return ClassDetails(self.layout, LimbScales.of(self.layout, extent))

    def leaf_stats(self, measured: Measurements) -> Stats:
        counts, squares = measured.details
        value = measured.sums[:, self.layout.first :].reshape(counts.shape)
        if not self.layout.weighted:
            return Stats.of_classes(measured.criterion, value)
        stats = Stats.of_classes(measured.criterion, value / measured.scales.weight[:, None, None], counts)
        scales = LimbScales.of(self.layout, measured.extent)
        return replace(stats, squares=scales.joined(squares) * scales.unit_of_squares(stats.weight)[:, None, None])

    def constrained_values(self, stats: Stats) -> np.ndarray:
        return stats.value[:, 0, -1] / stats.weight

    @inlined
    def score(self, left: np.ndarray, total: np.ndarray, left_weight: int, weight: int) -> float:
        """`purities` knows entropy, and takes any other criterion for Gini. So each further one needs a case here."""
        layout, impurity, result = self.layout, self.constants, 0.0
        for target in range(layout.targets):
            first = layout.first + target * layout.width
            left_terms, right_terms = terms_of(impurity, left, total, first, layout.width)
            score = purities(impurity, left_weight, left_terms, weight - left_weight, right_terms)
            if impurity.code == ERROR:  # Most cuts change no error, and the lowest of them would only peel off a row.
                most_left, most_right = 0, 0
                for stat in range(first, first + layout.width):
                    most_left, most_right = max(most_left, left[stat]), max(most_right, total[stat] - left[stat])
                score = most_left + most_right + impurity.tie_break * score
            result += score
        return result

    @inlined
    def unsplit_score(self, sums: np.ndarray) -> float:
        weight = weight_in(self.layout, sums)
        return self.score(sums, sums, weight, weight)

    @inlined
    def perfect_score(self, weight: int) -> float:
        return float(weight) * self.layout.targets if self.constants.code in (GINI, ERROR) else 0.0

    @inlined
    def margin(self, total: np.ndarray, to_beat: float) -> float:
        return 2.0**-28 * (float(weight_in(self.layout, total)) * self.layout.targets)

    @property
    def has_bounds(self) -> bool:
        return self.constants.code in (GINI, ENTROPY)  # Most cuts make the same errors, so few could be ruled out.

    @inlined
    def upper_bound(self, below: np.ndarray, inside: np.ndarray, total: np.ndarray) -> float:
        """The sums on the left fill a box, and since the score is convex, it is highest in one of the corners."""
        layout, bound = self.layout, 0.0
        for target in range(layout.targets):
            first = np.uint64(layout.first + target * layout.width)
            if layout.width == 2:
                bound += best_corner(self.constants, below, inside, total, first)
            else:
                stats = range(first, first + np.uint64(layout.width))
                bound += above_all_corners(self.constants, below, inside, total, stats)
        return bound

    @inlined
    def has_one_deviation(self) -> bool:
        return self.layout.targets == 1 and self.layout.width == 2 and self.constants.code == GINI

    @inlined
    def has_estimates(self, total: np.ndarray) -> bool:
        return self.constants.code in (GINI, ENTROPY) and not self.layout.row_stats and not total[DIRECTION]

    @inlined
    def try_by_estimate(
        self, rows: SortedRows, left: np.ndarray, total: np.ndarray, to_beat: float
    ) -> tuple[float, int, int]:
        """Estimate each cut's score in constant time from running sums, and score exactly those that may win."""
        layout, impurity, items = self.layout, self.constants, rows.items
        first_left_terms, first_right_terms = terms_of(impurity, left, total, 0, layout.width)
        before, size = rows_in(layout, left), rows_in(layout, total)
        margin, after, highest = self.margin(total, to_beat), -1, to_beat
        least = max(total[MIN_ROWS], total[MIN_WEIGHT])
        # Among many classes an exact score costs so much that a first pass only finds the highest estimate.
        first_is_exact = layout.stats <= FEW_CLASSES or len(items) > _ITEMS_PER_CLASS * layout.stats
        for is_exact in range(1 if first_is_exact else 0, 2):
            left_terms, right_terms, previous = first_left_terms, first_right_terms, rows.previous
            for i in range(len(items)):
                value, label = value_of(items[i]), label_of(items[i])
                estimate = purities(impurity, before + i, left_terms, size - before - i, right_terms)
                if estimate >= highest - margin and value != previous and min(before + i, size - before - i) >= least:
                    highest = max(highest, estimate)
                    exact = cut_score(self, left, total) if is_exact else -np.inf
                    if exact > to_beat:
                        to_beat, after = exact, i
                on_left, on_right = left[label], total[label] - left[label]
                left_terms += term_rise(impurity, on_left)
                right_terms -= term_rise(impurity, on_right - 1)
                left[label], previous = on_left + 1, value
            for i in range(0 if is_exact else len(items)):
                left[label_of(items[i])] -= 1
        return to_beat, after, before + after

    @inlined
    def subset_bound(self, sums: np.ndarray, total: np.ndarray) -> float:
        """No subset scores more than a branch for each category would."""
        bound = 0.0
        for category in range(len(sums)):
            bound += self.unsplit_score(sums[category])
        return bound

    @inlined
    def write_priorities(self, total: np.ndarray, priorities: np.ndarray) -> None:
        for stat in target_stats(self.layout):
            priorities[stat] = total[stat]

    @inlined
    def prefix_is_best(self, total: np.ndarray, lowest: np.ndarray) -> bool:
        return self.layout.targets == 1 and _present_classes(self.layout, total) <= 2

    @kernel
    def search_subsets(self, sums: np.ndarray, total: np.ndarray, chosen: np.ndarray) -> float:
        if self.constants.code == ENTROPY and _present_classes(self.layout, total) > FEW_CLASSES * self.layout.targets:
            return cluster(self, sums, total, chosen)
        return np.nan

    @inlined
    def chance_gain(self, total: np.ndarray) -> float:
        layout, gain = self.layout, 0.0
        for first in range(layout.first, layout.stats, layout.width):
            share = top_share(layout, total, first)
            gain += 2 * share * (1 - share) if self.constants.code == GINI else 1.0
        return gain * (weight_in(layout, total) / count_in(layout, total))

    @inlined
    def chances(self, sums: np.ndarray, total: np.ndarray) -> float:
        if self.has_standouts(total):
            return chances_of_rare_rows(self.layout, sums, total)
        return chances_by_distance(self.layout, sums, total, 0) if self.constants.code == GINI else float(len(sums))

    @inlined
    def has_standouts(self, total: np.ndarray) -> bool:
        return self.constants.code == ENTROPY and self.layout.targets == 1 and double_at(total, EVIDENCE_UNIT) != 0

    @inlined
    def mark_standouts(self, sums: np.ndarray, total: np.ndarray, chosen: np.ndarray) -> float:
        return mark_standouts(self.layout, sums, total, chosen)


@inlined
def _present_classes(layout: SumsLayout, total: np.ndarray) -> int:
    """Return how many classes a leaf has rows of, in all targets together."""
    classes = 0
    for stat in target_stats(layout):
        classes += total[stat] > 0
    return classes
