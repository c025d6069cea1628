"""The sweep: the best cut among one leaf's rows, taken in order of one column.

It reads **items**, which pack all that it needs into one word:

    item = value << 40 | label << 24 | place

`value` only has to tell neighbouring keys apart, and `place` tells the caller which row it was.
"""

import numpy as np

from bigtree.builder.criteria import GINI, Rules, gini_margin, rows_in, score, sides, slack, split_score, term_rise
from bigtree.jit import loop, step

MAX_ITEMS = 2**24 - 1


@step
def pack(value: int | np.int64, label: int, place: int) -> np.int64:
    return np.int64(value) << 40 | np.int64(label) << 24 | np.int64(place)


@step
def value_of(item: int) -> int:
    return item >> 40 & MAX_ITEMS


@step
def label_of(item: int) -> np.uint64:
    return np.uint64(item >> 24 & 0xFFFF)  # Unsigned indices spare the check for a negative one.


@step
def place_of(item: int) -> np.uint64:
    return np.uint64(item & MAX_ITEMS)


@loop
def best_cut(
    rules: Rules,
    items: np.ndarray,
    previous: int,
    passed: np.ndarray,
    missing: np.ndarray,
    total: np.ndarray,
    bar: float,
) -> tuple[float, int, bool]:
    """The best cut that scores above `bar`: its score, the item after it (or -1), and whether missing rows go left.

    `passed` counts the classes of the leaf's rows with lower keys, and is moved on past the items.
    `previous` is the value of the last such row, or -1 if it surely differs from the first item's.
    """
    best, after = _sweep(rules, items, previous, passed, total, 1, bar)
    missing_rows = rows_in(missing)
    if not missing_rows:
        return best, after, False
    for item in items:
        passed[label_of(item)] -= 1
    for label in range(len(total)):
        passed[label] += missing[label]
    other_best, other_after = _sweep(rules, items, previous, passed, total, missing_rows + 1, bar)
    for label in range(len(total)):
        passed[label] -= missing[label]
    if other_best > best or (other_best == best and other_after < after):
        return other_best, other_after, True
    return best, after, False


@loop
def _sweep(
    rules: Rules, items: np.ndarray, previous: int, left: np.ndarray, total: np.ndarray, least_left: int, bar: float
) -> tuple[float, int]:
    """Running sums estimate each cut's score in constant time. Only a cut that may win is scored exactly."""
    if rules.criterion == GINI and len(total) == 2 and _passes_below(items, left, total, bar):
        return bar, -1
    left_rows, left_terms, right_rows, right_terms = sides(rules, left, total)
    margin, after = slack(left_rows + right_rows), -1
    for i in range(len(items)):
        value, label = value_of(items[i]), label_of(items[i])
        estimate = score(rules, left_rows, left_terms, right_rows, right_terms)
        if estimate >= bar - margin and value != previous and left_rows >= least_left:
            exact = split_score(rules, left, total)
            if exact > bar:
                bar, after = exact, i
        on_left, on_right = left[label], total[label] - left[label]
        left_terms += term_rise(rules, on_left)
        right_terms -= term_rise(rules, on_right - 1)
        left[label], left_rows, right_rows, previous = on_left + 1, left_rows + 1, right_rows - 1, value
    return bar, after


@step
def _passes_below(items: np.ndarray, left: np.ndarray, total: np.ndarray, bar: float) -> bool:
    """A quicker look, for Gini and two classes. If no cut comes near the bar, it moves `left` past the items."""
    first, second, rows = total[0], total[1], total[0] + total[1]
    margin, left_rows, seconds = gini_margin(bar, first, second), left[0] + left[1], left[1]
    if margin <= 0 or rows >= 2**31:  # Every cut reaches it, or the products would overflow.
        return False
    for item in items:
        lean = float(second * left_rows - rows * seconds)
        if lean * lean > margin * float(left_rows * (rows - left_rows)):
            return False
        left_rows, seconds = left_rows + 1, seconds + np.int64(label_of(item))
    left[0], left[1] = left_rows - seconds, seconds
    return True
