"""`Statistics`, the description of a kind of statistics."""

from typing import Any, NamedTuple, Self

import numpy as np

from bigtree.builder.sums.items import SortedRows
from bigtree.builder.sums.layout import SumsLayout, weight_in
from bigtree.builder.sums.scales import Extent, FixedPointScales
from bigtree.lists.class_list import LoadedClassList
from bigtree.runtime.kernels.jit import inlined
from bigtree.tree.criteria import Criterion
from bigtree.tree.stats import Stats


class Targets(NamedTuple):
    """What a table gives a tree to learn from.

    Attributes:
        columns: How many targets there are.
        classes: The most classes that one of them has, or 0 if they are numbers.
        weighted, counted: Whether rows differ in weight, and whether each stands for a count of rows.
    """

    rows: int
    columns: int = 1
    classes: int = 0
    weighted: bool = False
    counted: bool = False


class LeafOutcomes(NamedTuple):
    """Some rows of one leaf, with the fields of its `FixedPointScales`.

    Attributes:
        entries: Their places in the arrays.
        outcomes: [target, count or weight; entry]
        weights: [entry] For `weight_of`.
        origins: [target]
    """

    entries: range
    outcomes: np.ndarray
    weights: np.ndarray
    origins: np.ndarray
    value: float
    fineness: float


class Measurements(NamedTuple):
    """What the passes over their rows have found of some leaves.

    Attributes:
        criterion: Its name in `CRITERIA`.
        sums: [leaf, statistic] In the fixed point of `scales`.
        details: What the kind's `Details` have added up.
    """

    criterion: str
    extent: Extent
    sums: np.ndarray
    scales: FixedPointScales
    details: tuple[np.ndarray, ...]


class Details:
    """Further integers that are added up for each leaf, where its statistics need more than the sums. Here, none."""

    def zeros(self) -> tuple[np.ndarray, ...]:
        """Return the arrays that one task adds its blocks to."""
        return ()

    def add(self, class_list: LoadedClassList, outcomes: np.ndarray, arrays: tuple[np.ndarray, ...]) -> None:
        """Add a block's rows, given their outcomes [target, count or weight; entry]."""


class _Fields(NamedTuple):
    layout: SumsLayout
    is_rounded: bool = True
    constants: Any = ()


class Statistics(_Fields):
    """A kind of statistics. A subclass defines the first four methods, and may leave the others as they are.

    It is a named tuple, so that kernels can take it and call its compiled methods. Each kind gets kernels of its own,
    with those methods inlined. Compiled code sees only the fields and the compiled methods, and has no `super()`.

    Attributes:
        layout: That of its sums.
        is_rounded: Whether scores are rounded in small leaves, so that equal ones tie despite fixed point.
        constants: Any numbers or arrays that its compiled methods need, as a tuple.
        score_power: That of the scale's unit in a score; see `score`.
        has_medians: Whether no sums can score a split, so that `scanners/absolute.py` takes over.
    """

    score_power = 2
    has_medians = False

    # What every kind defines

    @classmethod
    def of(cls, criterion: Criterion, targets: Targets) -> Self:
        """Return the statistics for some targets, with a layout from `SumsLayout.of`."""
        raise NotImplementedError

    def write_row_stats(self, rows: LeafOutcomes, row_stats: np.ndarray) -> None:
        """Write what some rows add to the sums into `row_stats` [row statistic, entry]. It must be `inlined`.

        Its first row is for the statistic `layout.first`, since those for the weight and the count are left out.
        `value_stat`, in `row_stats.py`, makes the row statistic for a number below 1.
        """
        raise NotImplementedError

    def score(self, left: np.ndarray, total: np.ndarray, left_weight: int, weight: int) -> float:
        """Return the score of sending the sums `left` to the left, added up over the targets. It must be `inlined`.

        The highest wins, and minus infinity rules a split out. With the leaf's `FixedPointScales`, of which the total
        has the `VALUE_SCALE` and the `FINENESS`, it must hold that

            score - unsplit score = drop in weight × impurity × scales.weight × scales.unit ** score_power
        """
        raise NotImplementedError

    def leaf_stats(self, measured: Measurements) -> Stats:
        """Return the leaves' rows, weights, impurities and values, in the table's own units."""
        raise NotImplementedError

    # Measuring leaves

    def origins(self, lows: np.ndarray) -> np.ndarray:
        """Return [leaf, target] the values that stand for 0 in the sums, given each leaf's lowest."""
        return np.zeros_like(lows)

    def details(self, extent: Extent) -> Details:
        """Return what else is to be added up for `leaf_stats`."""
        return Details()

    @property
    def needs_squares(self) -> bool:
        """Whether evidence and intervals take `Stats.squares`, which `leaf_stats` must then give."""
        return False

    @inlined
    def denominator(self, sums: np.ndarray, total: np.ndarray) -> float:
        """Return what a target's statistic is divided by to give the value of some rows, in the scale's unit.

        It must add up over rows, as the weight does. Constraints are checked by that quotient.
        """
        return weight_in(self.layout, sums)

    @inlined
    def quotient(self, sums: np.ndarray, total: np.ndarray, stat: int) -> float:
        """Return the number by which categories are ordered, such as a class's share or a mean."""
        return sums[stat] / self.denominator(sums, total)

    def constrained_values(self, stats: Stats) -> np.ndarray:
        """Return [leaf] the value that monotonic constraints bound: the quotient of the target's last statistic."""
        return stats.value[:, 0, -1]

    # Comparing scores

    @inlined
    def unsplit_score(self, sums: np.ndarray) -> float:
        """Return the score of leaving some rows together. Multiway splits need it to add up to `score`."""
        return 0.0

    @inlined
    def perfect_score(self, weight: int) -> float:
        """Return the score from which others are measured when they are rounded."""
        return 0.0

    @inlined
    def margin(self, total: np.ndarray, to_beat: float) -> float:
        """Return a margin well above the rounding error of any score, estimate or bound near `to_beat`."""
        return 2.0**-28 * abs(to_beat)

    # Skipping cuts, which saves time and never changes the tree

    @property
    def has_bounds(self) -> bool:
        """Whether `upper_bound` rules enough out to be worth asking. If not, every cut is scored."""
        return False

    @inlined
    def upper_bound(self, below: np.ndarray, inside: np.ndarray, total: np.ndarray) -> float:
        """Return at least the score of any cut that sends left the rows `below` and some of those `inside`."""
        return np.inf

    @inlined
    def has_one_deviation(self) -> bool:
        """Return whether a cut gains `width × deviation² × weight / (left weight × right weight)`.

        The deviation is how far the target's last statistic on the left is from the left side's share of its total.
        """
        return False

    @inlined
    def has_estimates(self, total: np.ndarray) -> bool:
        """Return whether `try_by_estimate` serves for a leaf."""
        return False

    @inlined
    def try_by_estimate(
        self, rows: SortedRows, left: np.ndarray, total: np.ndarray, to_beat: float
    ) -> tuple[float, int, int]:
        """Do as `_try_all` in `splits/sweep.py` does, but more quickly."""
        return to_beat, -1, 0

    # Searching subsets of categories, which have the sums [category, statistic]

    @inlined
    def subset_bound(self, sums: np.ndarray, total: np.ndarray) -> float:
        """Return at least the score of any subset."""
        return np.inf

    @inlined
    def write_priorities(self, total: np.ndarray, priorities: np.ndarray) -> None:
        """Give a priority above 0 to each statistic whose `quotient` is a good order for categories."""
        for target in range(self.layout.targets):
            priorities[self.layout.first + (target + 1) * self.layout.width - 1] = 1

    @inlined
    def prefix_is_best(self, total: np.ndarray, lowest: np.ndarray) -> bool:
        """Return whether the best subset is a prefix of the first order, whose first category has the sums `lowest`."""
        return False

    @inlined
    def search_subsets(self, sums: np.ndarray, total: np.ndarray, chosen: np.ndarray) -> float:
        """Mark a good subset of many categories and return its score, or NaN to leave that to the usual search."""
        return np.nan

    # Keeping a column with many categories from winning by chance

    @inlined
    def chance_gain(self, total: np.ndarray) -> float:
        """Return somewhat more than placing one category gains if the targets are noise: about one row's impurity."""
        return 0.0

    @inlined
    def plain_chances(self, sums: np.ndarray, total: np.ndarray) -> float:
        """Return how many times `chance_gain` some categories are charged."""
        return float(len(sums))

    @inlined
    def chances(self, sums: np.ndarray, total: np.ndarray) -> float:
        """Do as `plain_chances` does, where evidence is weighed."""
        return float(len(sums))

    @inlined
    def has_standouts(self, total: np.ndarray) -> bool:
        """Return whether `mark_standouts` serves for a leaf."""
        return False

    @inlined
    def mark_standouts(self, sums: np.ndarray, total: np.ndarray, chosen: np.ndarray) -> float:
        """Mark the few categories that differ too much for chance, and return what a subset of those is charged."""
        return 0.0
