"""The best subset of a leaf's categories. Missing counts as one of them.

A column with many categories could win by learning its rows by heart. So its rare categories are **pooled** into
one, which is never listed, and its score is charged for each category that the search was free to place.
"""

from typing import NamedTuple

import numpy as np

from bigtree.builder.criteria import Rules, commonest, luck, rows_in, score, sides, split_score
from bigtree.jit import kernel, loop, step
from bigtree.lists.keys import MISSING
from bigtree.lists.radix import sort_stretches

NUMERIC, CATEGORICAL, MANY_VALUED = range(3)  # the kinds of column

_POOLED_BELOW = 8
_EXHAUSTIVE_UP_TO = 10
_ORDERINGS = 4
_GREEDY_ROUNDS = 8


class Tally(NamedTuple):
    """Room for one leaf's categories, in order of their keys, and for the pool."""

    keys: np.ndarray
    counts: np.ndarray  # [category, class]

    @classmethod
    def with_room(cls, categories: int, classes: int) -> "Tally":
        return cls(np.empty(categories + 1, np.uint32), np.empty((categories + 1, classes), np.int64))


@step
def stands_alone(kind: int, rows: int) -> bool:
    return rows >= (_POOLED_BELOW if kind == MANY_VALUED else 1)


@kernel
def offer_subset(
    rules: Rules,
    column: int,
    kind: int,
    tally: Tally,
    alone: int,
    total: np.ndarray,
    split: np.void,
    listed: np.ndarray,
) -> None:
    """Replace `split` if a subset of the first `alone` categories beats it. Keys are written where it lists them."""
    pooled = _fill_pool(tally.counts, alone, total)
    counts = tally.counts[: alone + (pooled > 0)]
    if len(counts) < 2:
        return
    best, chosen = _search(rules, counts, total)
    if kind == MANY_VALUED:
        best -= (len(counts) - 1) * luck(rules, total)
        rows, terms, _, _ = sides(rules, total, total)
        if best < score(rules, rows, terms, 0, 0.0):
            return
    if best < split["score"] or (best == split["score"] and (best == -np.inf or column > split["column"])):
        return

    # Categories that training never saw go right, so that side is the pool's, or else the larger.
    surplus = 0
    for category in range(len(counts)):
        surplus += rows_in(counts[category]) * (1 if chosen[category] else -1)
    goes_left = not chosen[alone] if pooled else chosen[0] if surplus == 0 else surplus < 0
    split["score"], split["cut"], split["listed"], split["missing_left"] = best, 0, 0, False
    split["column"] = column
    for category in range(alone):
        if chosen[category] == goes_left and tally.keys[category] == MISSING:
            split["missing_left"] = True
        elif chosen[category] == goes_left:
            listed[split["first_listed"] + split["listed"]] = tally.keys[category]
            split["listed"] += 1


@loop
def _fill_pool(counts: np.ndarray, alone: int, total: np.ndarray) -> int:
    for label in range(len(total)):
        counts[alone, label] = total[label]
    for category in range(alone):
        _move(counts[alone], counts[category], -1)
    return rows_in(counts[alone])


@kernel
def _search(rules: Rules, counts: np.ndarray, total: np.ndarray) -> tuple[float, np.ndarray]:
    """The best score, and which categories are on one side."""
    chosen, left = np.zeros(len(counts), np.bool_), np.empty(len(total), np.int64)
    unused, classes = np.empty(len(total), np.int64), 0
    for label in range(len(total)):
        unused[label] = total[label]
        classes += total[label] > 0
    order = _by_share(counts, _take_largest(unused))
    if classes == 2 and rules.min_leaf == 1:
        return _best_prefix(rules, counts, total, order, -np.inf, chosen, left), chosen
    if len(counts) <= _EXHAUSTIVE_UP_TO:
        return _best_of_all(rules, counts, total, order, chosen, left), chosen
    best = _best_prefix(rules, counts, total, order, -np.inf, chosen, left)
    for _ in range(min(classes, _ORDERINGS) - 1):
        best = _best_prefix(rules, counts, total, _by_share(counts, _take_largest(unused)), best, chosen, left)
    return _improve(rules, counts, total, best, chosen, left), chosen


@step
def _take_largest(counts: np.ndarray) -> int:
    largest = commonest(counts)
    counts[largest] = 0
    return largest


@kernel
def _by_share(counts: np.ndarray, label: int) -> np.ndarray:
    """Categories in order of one class's share. The sort is stable, so equal shares stay in order of their keys."""
    keys, order = np.empty(len(counts), np.uint64), np.empty(len(counts), np.uint32)
    offsets = np.zeros(2, np.int64)
    for category in range(len(counts)):
        keys[category] = counts[category, label] / rows_in(counts[category]) * 2.0**62
        order[category] = category
    offsets[1] = len(counts)
    sort_stretches(keys, order, offsets)
    return order


@loop
def _best_prefix(
    rules: Rules,
    counts: np.ndarray,
    total: np.ndarray,
    order: np.ndarray,
    best: float,
    chosen: np.ndarray,
    left: np.ndarray,
) -> float:
    left[:], length = 0, 0
    for i in range(len(order) - 1):
        _move(left, counts[order[i]], 1)
        candidate = split_score(rules, left, total)
        if candidate > best:
            best, length = candidate, i + 1
    for i in range(len(order) if length else 0):
        chosen[order[i]] = i < length
    return best


@loop
def _best_of_all(
    rules: Rules, counts: np.ndarray, total: np.ndarray, order: np.ndarray, chosen: np.ndarray, left: np.ndarray
) -> float:
    """Count in binary, a bit for each category but the last. The first of equal subsets wins."""
    left[:], best, winner = 0, -np.inf, 0
    for subset in range(1, 1 << (len(order) - 1)):
        bit = 0
        while not subset >> bit & 1:
            _move(left, counts[order[bit]], -1)
            bit += 1
        _move(left, counts[order[bit]], 1)
        candidate = split_score(rules, left, total)
        if candidate > best:
            best, winner = candidate, subset
    for bit in range(len(order)):
        chosen[order[bit]] = winner >> bit & 1
    return best


@loop
def _improve(
    rules: Rules, counts: np.ndarray, total: np.ndarray, best: float, chosen: np.ndarray, left: np.ndarray
) -> float:
    """Move single categories across for as long as that helps."""
    left[:] = 0
    for category in range(len(counts)):
        _move(left, counts[category], int(chosen[category]))
    for _ in range(_GREEDY_ROUNDS):
        before = best
        for category in range(len(counts)):
            sign = -1 if chosen[category] else 1
            _move(left, counts[category], sign)
            candidate = split_score(rules, left, total)
            if candidate > best:
                best, chosen[category] = candidate, not chosen[category]
            else:
                _move(left, counts[category], -sign)
        if best == before:
            break
    return best


@step
def _move(side: np.ndarray, counts: np.ndarray, sign: int) -> None:
    for label in range(len(side)):
        side[label] += sign * counts[label]
