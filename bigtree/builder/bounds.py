"""Bound: in which ranges could a cut still reach the best split that a leaf already has?

A cut inside a range sends left the rows below the range, and any part of each class within it. Those class counts
fill a box, and since the score is convex, it is highest in one of the box's corners.
"""

from typing import NamedTuple

import numpy as np

from bigtree.builder.criteria import Rules, purity, rows_in, score, slack, term
from bigtree.builder.histograms import Histogram, rows_inside
from bigtree.jit import kernel, step
from bigtree.lists.ranges import may_differ
from bigtree.storage.store import Store, Stored


class Bounded(NamedTuple):
    histogram: Histogram
    stored_live: Stored
    live_rows: np.ndarray  # [range]
    live_share: float  # of the rows that a sorted list would hold

    @property
    def column(self) -> int:
        return self.histogram.column

    def in_parts(self, rows: int) -> list["Bounded"]:
        """Stretches of ranges with about so many live rows."""
        parts = (np.cumsum(self.live_rows) - self.live_rows) // rows
        return [
            self._replace(live_rows=self.live_rows * (parts == part)) for part in np.unique(parts[self.live_rows > 0])
        ]

    def live(self) -> np.ndarray:
        """A bit for each [slot, range]; see `is_live`. One more slot, never live, stands for the other leaves."""
        return self.stored_live.load().reshape(-1, -(-len(self.live_rows) // 8))


@step
def is_live(live: np.ndarray, slot: int, number: int) -> np.uint64:
    bit = np.uint64(number)
    return live[slot, bit >> np.uint64(3)] >> (bit & np.uint64(7)) & np.uint64(1)


def bound(rules: Rules, totals: np.ndarray, floors: np.ndarray, store: Store, histogram: Histogram) -> Bounded | None:
    """None if no range is live."""
    size, varied = len(histogram.starts), np.flatnonzero(may_differ(histogram.starts))
    live, live_rows = np.zeros((len(totals) + 1, -(-size // 8)), np.uint8), np.zeros(size, np.int64)
    rows = _mark(rules, histogram.cells(), varied, totals, floors, live, live_rows)
    return Bounded(histogram, store.put(live.ravel()), live_rows, live_rows.sum() / rows) if live_rows.any() else None


@kernel
def _mark(
    rules: Rules,
    histogram: np.ndarray,
    ranges: np.ndarray,
    totals: np.ndarray,
    floors: np.ndarray,
    live: np.ndarray,
    live_rows: np.ndarray,
) -> int:
    """Returns how many rows the ranges hold in all."""
    classes, all_rows = totals.shape[1], 0
    below, inside = np.empty(classes, np.int64), np.empty(classes, np.int64)
    for slot in range(len(totals)):
        cells, total = histogram[slot], totals[slot]
        floor, sides = floors[slot] - slack(rows_in(total)), 1 + (rows_in(cells[:, 0]) > 0)
        for number in ranges:
            rows = rows_inside(cells, number)
            all_rows += rows
            for missing_left in range(sides if rows > 1 else 0):
                for label in range(classes):
                    inside[label] = cells[label, number] - cells[label, number - 1]
                    below[label] = cells[label, number - 1] - cells[label, 0] * (1 - missing_left)
                if classes == 2:
                    highest = _best_corner(rules, below, inside, total)
                else:
                    highest = _above_all_corners(rules, below, inside, rows, total)
                if highest >= floor:
                    live[slot, number >> 3] |= 1 << (number & 7)
                    live_rows[number] += rows
                    break
    return all_rows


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
