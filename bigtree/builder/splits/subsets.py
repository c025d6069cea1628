"""The best split of a leaf's categories. Missing counts as one of them.

A column with many categories could win by learning its rows by heart. So its rare categories are pooled into
one, which is never listed, and its score is charged for each category that the search was free to place. Where
evidence is weighed, a charge is for a row of the evidence unit, and not of the mean weight.
"""

import math
from typing import NamedTuple

import numpy as np

from bigtree.builder import c45
from bigtree.builder.attribute import MANY_VALUED
from bigtree.builder.splits.params import SplitParams
from bigtree.builder.splits.records import LEFT, RIGHT, SHARED, beats, split_info
from bigtree.builder.splits.short_subsets import best_greedy_short, best_of_all_short, listed_count
from bigtree.builder.statistics.base import Statistics
from bigtree.builder.statistics.scores import rounded, split_score
from bigtree.builder.sums.layout import SumsLayout, add_sums, count_in, largest_stat, rows_in, weight_in
from bigtree.builder.sums.totals import EVIDENCE_UNIT, MIN_ROWS, MIN_WEIGHT, double_at
from bigtree.lists.keys import MISSING
from bigtree.lists.radix import stable_argsort
from bigtree.runtime.kernels.jit import inlined, kernel, loop

EXHAUSTIVE_UP_TO = 10  # categories

POOLED_BELOW = 8  # rows
_ORDERINGS = 4  # of the categories, each by its share of one class
_GREEDY_ROUNDS = 8


class Tally(NamedTuple):
    """A buffer for the sums of one leaf's categories, in order of their keys, and for those of the pool.

    Attributes:
        keys: [category]
        sums: [category, statistic]
    """

    keys: np.ndarray
    sums: np.ndarray

    @classmethod
    def empty(cls, categories: int, stats: int) -> "Tally":
        """Return an empty tally for up to so many categories."""
        return cls(np.empty(categories + 1, np.uint32), np.empty((categories + 1, stats), np.int64))


class LeafCategories(NamedTuple):
    """The categories of one column in one leaf.

    Attributes:
        kind: The column's kind, as in `Attribute`.
        unpooled: How many categories the tally holds. The leaf's other rows are the pool.
        to_beat: A subset that scores less than this need not be found.
    """

    column: np.int64
    kind: int
    tally: Tally
    unpooled: int
    to_beat: float


@inlined
def fewest_unpooled_rows(kind: int) -> int:
    """Return how many rows a category needs in a leaf to be placed on its own."""
    return POOLED_BELOW if kind == MANY_VALUED else 1


@kernel
def offer_categories(
    params: SplitParams, categories: LeafCategories, total: np.ndarray, split: np.void, listed: np.ndarray
) -> None:
    """Replace `split` if the best split of these categories beats it. Its keys are written to `listed`."""
    column, kind, tally, unpooled, to_beat = categories
    if params.multiway:
        _offer_branches(params, categories, total, split, listed)
        return
    sums = tally.sums[: unpooled + (_fill_rest(params.layout, tally.sums, unpooled, unpooled, total) > 0)]
    if len(sums) < 2:
        return
    statistics, penalty, least = params.statistics, 0.0, -np.inf
    if kind == MANY_VALUED:
        penalty, least = _penalty(statistics, sums[:-1], total), statistics.unsplit_score(total)
        if statistics.has_standouts(total):
            _offer_standouts(params, categories, sums, total, split, listed)
    needed = max(to_beat, least) + penalty
    if params.has_bounds and statistics.subset_bound(sums, total) < needed - statistics.margin(total, needed):
        return
    best, chosen = _search(statistics, sums, total)
    keys, most = tally.keys[:unpooled], params.max_listed
    if unpooled > most and listed_count(keys, chosen, _listed_side(keys, chosen, most, True)) > most:
        if len(sums) <= EXHAUSTIVE_UP_TO:
            best = best_of_all_short(params, keys, sums, total, chosen)
        else:
            best = best_greedy_short(params, keys, sums, total, chosen)
    best -= penalty
    if best >= least and beats(best, column, split):
        list_subset(column, best, keys, _weights_of(params.layout, sums), chosen, most, split, listed)


@loop
def _penalty(statistics: Statistics, sums: np.ndarray, total: np.ndarray) -> float:
    """Return what a subset is charged for placing the categories that have these sums [category, statistic]."""
    unit = double_at(total, EVIDENCE_UNIT)
    if not unit:
        return statistics.plain_chances(sums, total) * statistics.chance_gain(total)
    rows, weight = count_in(statistics.layout, total), weight_in(statistics.layout, total)
    return statistics.chances(sums, total) * statistics.chance_gain(total) * (unit * rows / weight)


@kernel
def _offer_standouts(
    params: SplitParams,
    categories: LeafCategories,
    sums: np.ndarray,
    total: np.ndarray,
    split: np.void,
    listed: np.ndarray,
) -> None:
    """Offer the subset of the unpooled categories that stand out, if there are any."""
    column, _, tally, unpooled, _ = categories
    chosen, left = np.zeros(len(sums), np.bool_), np.zeros(params.layout.stats, np.int64)
    cost, keys = params.statistics.mark_standouts(sums[:unpooled], total, chosen), tally.keys[:unpooled]
    if not cost or listed_count(keys, chosen, True) > params.max_listed:
        return
    for category in range(unpooled):
        add_sums(left, sums[category], int(chosen[category]))
    score = split_score(params.statistics, left, total) - cost
    if score >= params.statistics.unsplit_score(total) and beats(score, column, split):
        list_subset(column, score, keys, _weights_of(params.layout, sums), chosen, params.max_listed, split, listed)


@kernel
def _weights_of(layout: SumsLayout, sums: np.ndarray) -> np.ndarray:
    weights = np.empty(len(sums))
    for category in range(len(sums)):
        weights[category] = weight_in(layout, sums[category])
    return weights


@loop
def list_subset(
    column: int | np.int64,
    score: float,
    keys: np.ndarray,
    weights: np.ndarray,
    chosen: np.ndarray,
    most: int,
    split: np.void,
    listed: np.ndarray,
) -> None:
    """Write the subset that is `chosen` [category] into `split`, and the keys of its left side to `listed`.

    Unseen categories go right. So the right side is that of the pool, which has no key, or else the heavier one,
    unless the other has more than the `most` categories.
    """
    inside, outside = 0.0, 0.0
    for category in range(len(weights)):
        if chosen[category]:
            inside += weights[category]
        else:
            outside += weights[category]
    is_lighter = chosen[0] if abs(inside - outside) <= 2.0**-40 * inside else inside < outside
    goes_left = _listed_side(keys, chosen, most, is_lighter)
    split["score"], split["cut"], split["listed"], split["missing"], split["column"] = score, 0, 0, RIGHT, column
    split["information"] = split_info(inside, inside + outside) + split_info(outside, inside + outside)
    for category in range(len(keys)):
        if chosen[category] == goes_left and keys[category] == MISSING:
            split["missing"] = LEFT
        elif chosen[category] == goes_left:
            listed[split["first_listed"] + split["listed"]] = keys[category]
            split["listed"] += 1


@inlined
def _listed_side(keys: np.ndarray, chosen: np.ndarray, most: int, preferred: bool) -> bool:
    """Return whether the chosen categories are listed, and not the others. The pool's side never is."""
    if len(keys) < len(chosen):
        return not chosen[len(keys)]
    return preferred if listed_count(keys, chosen, preferred) <= most else not preferred


@loop
def _offer_branches(
    params: SplitParams, categories: LeafCategories, total: np.ndarray, split: np.void, listed: np.ndarray
) -> None:
    """Offer a split with a branch for each category. All must be large enough, except in C4.5."""
    column, _, tally, size, _ = categories
    layout, any_missing = params.layout, tally.keys[0] == MISSING
    first, score, information, large_enough = int(any_missing and params.c45), 0.0, 0.0, 0
    for category in range(size):
        sums = tally.sums[category]
        information += split_info(weight_in(layout, sums), weight_in(layout, total))
        if category >= first:
            score += params.statistics.unsplit_score(sums)
            has_rows = count_in(layout, sums) >= total[MIN_ROWS]
            large_enough += has_rows and weight_in(layout, sums) >= total[MIN_WEIGHT]
    score = rounded(params.statistics, score, rows_in(layout, total), weight_in(layout, total))
    if large_enough < (c45.LARGE_BRANCHES if params.c45 else max(2, size)) or not beats(score, column, split):
        return
    _fill_rest(layout, tally.sums, first, size, total)
    split["score"], split["information"] = score, information
    split["baseline"] = params.statistics.unsplit_score(tally.sums[size])
    split["cut"], split["listed"], split["column"] = 0, size - first, column
    split["missing"] = SHARED if first else LEFT if any_missing else RIGHT
    for category in range(first, size):
        listed[split["first_listed"] + category - first] = tally.keys[category]


@loop
def _fill_rest(layout: SumsLayout, sums: np.ndarray, taken: int, place: int, total: np.ndarray) -> int:
    """Write to `sums[place]` what the first few categories leave of the total, and return its rows."""
    for stat in range(layout.stats):
        sums[place, stat] = total[stat]
    for category in range(taken):
        add_sums(sums[place], sums[category], -1)
    return rows_in(layout, sums[place])


@kernel
def _search(statistics: Statistics, sums: np.ndarray, total: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the best score that is found, and [category] whether it is on one side."""
    layout, chosen = statistics.layout, np.zeros(len(sums), np.bool_)
    best = statistics.search_subsets(sums, total, chosen) if len(sums) > EXHAUSTIVE_UP_TO else np.nan
    if not math.isnan(best):
        return best, chosen
    left, priorities = np.empty(layout.stats, np.int64), np.zeros(layout.stats, np.int64)
    statistics.write_priorities(total, priorities)
    order = _order_by_quotient(statistics, sums, total, _take_largest(priorities))
    # With two classes or one regression target, and no limits, the best subset is a prefix of this order (Breiman).
    if total[MIN_ROWS] <= 1 and total[MIN_WEIGHT] <= 0 and statistics.prefix_is_best(total, sums[order[0]]):
        return _best_prefix(statistics, sums, total, order, -np.inf, chosen, left), chosen
    if len(sums) <= EXHAUSTIVE_UP_TO:
        return _best_of_all(statistics, sums, total, order, chosen, left), chosen
    best = _best_prefix(statistics, sums, total, order, -np.inf, chosen, left)
    for _ in range(_ORDERINGS - 1):
        if priorities[largest_stat(priorities, 0, layout.stats)]:
            order = _order_by_quotient(statistics, sums, total, _take_largest(priorities))
            best = _best_prefix(statistics, sums, total, order, best, chosen, left)
    return _improve(statistics, sums, total, best, chosen, left), chosen


@inlined
def _take_largest(sums: np.ndarray) -> int:
    """Return which statistic is largest, and set it to 0."""
    largest = largest_stat(sums, 0, len(sums))
    sums[largest] = 0
    return largest


@kernel
def _order_by_quotient(statistics: Statistics, sums: np.ndarray, total: np.ndarray, stat: int) -> np.ndarray:
    """Return the categories in order of one statistic's quotient."""
    quotients = np.empty(len(sums))
    for category in range(len(sums)):
        quotients[category] = statistics.quotient(sums[category], total, stat)
    lowest = min(quotients.min(), 0.0)
    for category in range(len(sums)):
        quotients[category] -= lowest
    return stable_argsort(quotients)


@loop
def _best_prefix(
    statistics: Statistics,
    sums: np.ndarray,
    total: np.ndarray,
    order: np.ndarray,
    best: float,
    chosen: np.ndarray,
    left: np.ndarray,
) -> float:
    """Try each prefix of an order. If one beats `best`, mark it in `chosen`. Return the best score."""
    left[:], length = 0, 0
    for i in range(len(order) - 1):
        add_sums(left, sums[order[i]], 1)
        candidate = split_score(statistics, left, total)
        if candidate > best:
            best, length = candidate, i + 1
    for i in range(len(order) if length else 0):
        chosen[order[i]] = i < length
    return best


@loop
def _best_of_all(
    statistics: Statistics, sums: np.ndarray, total: np.ndarray, order: np.ndarray, chosen: np.ndarray, left: np.ndarray
) -> float:
    """Try every subset, mark the best in `chosen` and return its score. The first of equal subsets wins.

    Subsets are counted in binary, with a bit for each category but the last.
    """
    left[:], best, winner = 0, -np.inf, 0
    for subset in range(1, 1 << (len(order) - 1)):
        bit = 0
        while not subset >> bit & 1:
            add_sums(left, sums[order[bit]], -1)
            bit += 1
        add_sums(left, sums[order[bit]], 1)
        candidate = split_score(statistics, left, total)
        if candidate > best:
            best, winner = candidate, subset
    for bit in range(len(order)):
        chosen[order[bit]] = winner >> bit & 1
    return best


@loop
def _improve(
    statistics: Statistics, sums: np.ndarray, total: np.ndarray, best: float, chosen: np.ndarray, left: np.ndarray
) -> float:
    """Move single categories across for as long as that helps, and return the best score."""
    left[:] = 0
    for category in range(len(sums)):
        add_sums(left, sums[category], int(chosen[category]))
    for _ in range(_GREEDY_ROUNDS):
        before = best
        for category in range(len(sums)):
            sign = -1 if chosen[category] else 1
            add_sums(left, sums[category], sign)
            candidate = split_score(statistics, left, total)
            if candidate > best:
                best, chosen[category] = candidate, not chosen[category]
            else:
                add_sums(left, sums[category], -sign)
        if best == before:
            break
    return best
