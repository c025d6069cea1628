"""The best subset that lists at most `--max-categories` of a leaf's categories.

Missing is never listed, and so is free to join the subset. The pool cannot join it.
"""

from typing import NamedTuple

import numpy as np

from bigtree.builder.splits.params import SplitParams
from bigtree.builder.statistics.scores import split_score
from bigtree.builder.sums.layout import add_sums, count_in, largest_stat
from bigtree.lists.keys import MISSING
from bigtree.runtime.kernels.jit import inlined, kernel, loop

_SWAPPING_ROUNDS = 3
_TOO_SMALL = 1e200  # times the rows that a subset lacks, so that it ranks below every score


class _Subset(NamedTuple):
    """A subset that is being changed.

    Attributes:
        keys: Those of the categories that may join it.
        sums: [category, statistic]
        chosen: [category] Whether it has joined.
        left: The sums of those that have.
    """

    keys: np.ndarray
    sums: np.ndarray
    total: np.ndarray
    chosen: np.ndarray
    left: np.ndarray


@inlined
def listed_count(keys: np.ndarray, chosen: np.ndarray, side: bool) -> int:
    """Return how many categories one side of a subset would list."""
    count = 0
    for category in range(len(keys)):
        count += chosen[category] == side and keys[category] != MISSING
    return count


@kernel
def best_of_all_short(
    params: SplitParams, keys: np.ndarray, sums: np.ndarray, total: np.ndarray, chosen: np.ndarray
) -> float:
    """Try every short subset of a few categories, mark the best in `chosen`, and return its score."""
    subset, best, winner = _empty_subset(params, keys, sums, total), -np.inf, 0
    for bits in range(1, 1 << len(keys)):
        for category in range(len(keys)):
            if subset.chosen[category] != bits >> category & 1:
                _move(subset, category)
        if listed_count(keys, subset.chosen, True) <= params.max_listed:
            candidate = split_score(params.statistics, subset.left, total)
            if candidate > best:
                best, winner = candidate, bits
    for category in range(len(chosen)):
        chosen[category] = winner >> category & 1
    return best


@kernel
def best_greedy_short(
    params: SplitParams, keys: np.ndarray, sums: np.ndarray, total: np.ndarray, chosen: np.ndarray
) -> float:
    """Search a short subset of many categories, mark it in `chosen`, and return its score.

    One search starts from the best category that is rich in the first target's main statistic, and one from the best
    that is poor in it. Each adds the best category while that helps, and then tries to replace each by another or none.
    """
    layout, priorities, best = params.layout, np.zeros(params.layout.stats, np.int64), -np.inf
    params.statistics.write_priorities(total, priorities)
    stat = largest_stat(priorities, layout.first, layout.first + layout.width)
    for sign in (1, -1):
        subset = _empty_subset(params, keys, sums, total)
        before, merit = -np.inf, _add_best(params, subset, -np.inf, stat, sign)
        while merit > before:
            before, merit = merit, _add_best(params, subset, merit, stat, 0)
        for _ in range(_SWAPPING_ROUNDS):
            before = merit
            for category in range(len(keys)):
                if subset.chosen[category]:
                    _move(subset, category)
                    without = _merit(params, subset)
                    higher = _add_best(params, subset, max(merit, without), stat, 0)
                    if higher == merit:
                        _move(subset, category)
                    merit = higher
            if merit == before:
                break
        candidate = split_score(params.statistics, subset.left, total)
        if candidate > best:
            best = candidate
            for category in range(len(chosen)):
                chosen[category] = subset.chosen[category]
    return best


@kernel
def _empty_subset(params: SplitParams, keys: np.ndarray, sums: np.ndarray, total: np.ndarray) -> _Subset:
    return _Subset(keys, sums, total, np.zeros(len(sums), np.bool_), np.zeros(params.layout.stats, np.int64))


@inlined
def _move(subset: _Subset, category: int | np.int64) -> None:
    """Move a category to the other side."""
    add_sums(subset.left, subset.sums[category], -1 if subset.chosen[category] else 1)
    subset.chosen[category] = not subset.chosen[category]


@loop
def _merit(params: SplitParams, subset: _Subset) -> float:
    """Return the subset's score. One that is not admissible is the better, the nearer it has half of the rows."""
    score, layout = split_score(params.statistics, subset.left, subset.total), params.layout
    lacking = abs(count_in(layout, subset.total) - 2 * count_in(layout, subset.left)) + 1
    return score if score > -np.inf else -_TOO_SMALL * lacking


@loop
def _add_best(params: SplitParams, subset: _Subset, to_beat: float, stat: int, sign: int) -> float:
    """Add the best category if that beats a merit, and return the higher of the two merits.

    With a `sign`, only the categories count whose share of one statistic differs from the leaf's in that way.
    """
    statistics, keys, sums, total, winner = params.statistics, subset.keys, subset.sums, subset.total, np.int64(-1)
    is_full = listed_count(keys, subset.chosen, True) >= params.max_listed
    mean, best = statistics.quotient(total, total, stat), to_beat
    for category in range(len(keys)):
        excess = statistics.quotient(sums[category], total, stat) - mean
        if subset.chosen[category] or sign * excess < 0 or (is_full and keys[category] != MISSING):
            continue
        _move(subset, category)
        merit = _merit(params, subset)
        _move(subset, category)
        if merit > best:
            best, winner = merit, np.int64(category)
    if winner >= 0:
        _move(subset, winner)
    return best
