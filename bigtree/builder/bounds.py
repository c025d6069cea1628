"""Bound: in which ranges could a cut still reach the best split that a leaf already has?

A cut inside a range sends left the rows below the range, and any part of each class within it. Those class counts
fill a box, and since the score is convex, it is highest in one of the box's corners.
"""

import numpy as np

from bigtree.builder.criteria import Rules, purity, rows_in, score, slack, term
from bigtree.jit import kernel, step


@kernel
def live_ranges(
    rules: Rules, ranges: np.ndarray, histogram: np.ndarray, totals: np.ndarray, floors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`live[range, slot]`, among the given ranges, and how many rows of each range are in live slots."""
    slots, classes = totals.shape
    live, live_rows = np.zeros((histogram.shape[2], slots + 1), np.bool_), np.zeros(histogram.shape[2], np.int64)
    below, inside = np.empty(classes, np.int64), np.empty(classes, np.int64)
    for slot in range(slots):
        cells, total = histogram[slot], totals[slot]
        floor, missing_rows = floors[slot] - slack(rows_in(total)), rows_in(cells[:, 0])
        for number in ranges:
            rows = 0
            for label in range(classes):
                inside[label] = cells[label, number] - cells[label, number - 1]
                rows += inside[label]
            for missing_left in range(1 + (missing_rows > 0) if rows > 1 else 0):
                for label in range(classes):
                    below[label] = cells[label, number - 1] - cells[label, 0] * (1 - missing_left)
                if classes == 2:
                    bound = _best_corner(rules, below, inside, total)
                else:
                    bound = _above_all_corners(rules, below, inside, rows, total)
                if bound >= floor:
                    live[number, slot] = True
                    live_rows[number] += rows
                    break
    return live, live_rows


@step
def _best_corner(rules: Rules, below: np.ndarray, inside: np.ndarray, total: np.ndarray) -> float:
    best = -np.inf
    for corner in range(4):
        a, b = below[0] + inside[0] * (corner & 1), below[1] + inside[1] * (corner >> 1)
        c, d = total[0] - a, total[1] - b
        best = max(best, score(rules, a + b, term(rules, a) + term(rules, b), c + d, term(rules, c) + term(rules, d)))
    return best


@step
def _above_all_corners(rules: Rules, below: np.ndarray, inside: np.ndarray, rows: int, total: np.ndarray) -> float:
    """Many classes make too many corners, so each class is bounded on its own.

    By convexity, a row adds no more to a side's purity than it would if all of the range's rows were of its class
    and joined that side. Each class is then credited with the better of its two sides.
    """
    left_rows, left_terms, right_rows, right_terms = 0, 0.0, 0, 0.0
    for label in range(len(total)):
        above = total[label] - below[label] - inside[label]
        left_rows, left_terms = left_rows + below[label], left_terms + term(rules, below[label])
        right_rows, right_terms = right_rows + above, right_terms + term(rules, above)
    bound = purity(rules, left_rows, left_terms) + purity(rules, right_rows, right_terms)
    for label in range(len(total)):
        if inside[label]:
            on_left = _rise(rules, left_rows, left_terms, below[label], rows)
            on_right = _rise(rules, right_rows, right_terms, total[label] - below[label] - inside[label], rows)
            bound += inside[label] / rows * max(on_left, on_right)
    return bound


@step
def _rise(rules: Rules, rows: int, terms: float, count: int, added: int) -> float:
    """How much a side's purity grows when rows are added to a class that has `count`."""
    more_terms = terms - term(rules, count) + term(rules, count + added)
    return purity(rules, rows + added, more_terms) - purity(rules, rows, terms)
