"""Draw the columns that each leaf may be split on, as `--max-features` asks.

A leaf's seed puts the columns in a random order, and it takes the first few. If none of those can split it, it takes as
many again as it has tried, and so on.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bigtree.builder.level import Level
from bigtree.builder.problem import Problem
from bigtree.builder.scanners.protocol import Scan, Scanner
from bigtree.builder.splits.records import Splits
from bigtree.lists.randomness import random_bits
from bigtree.runtime.kernels.jit import loop

_COLUMN_DRAWS = 2**32  # sets them apart from the other draws that a leaf's seed gives


class DrawingScanner:
    """Draws each leaf's columns first, and has another scanner look at only those."""

    def __init__(self, problem: Problem, scanner: Scanner) -> None:
        self._problem, self._scanner, self.suits = problem, scanner, scanner.suits

    def scan(self, level: Level) -> Scan:
        """Return the best split of each open leaf among its columns."""
        slots, found, places = np.arange(len(level.open)), list[Splits](), np.empty(len(level.open), np.int64)
        for first, stop in _draws(self._problem):
            leaves = level.open[slots]
            drawn = _shuffled_columns(self._problem, level.leaves.seeds[leaves], stop)[:, first:]
            places[slots] = sum(len(splits.records) for splits in found) + np.arange(len(slots))
            scan = self._scanner.scan(replace(level, open=leaves, drawn=np.sort(drawn)))
            found.append(scan.candidates)
            if not len(slots := slots[~found[-1].found]):
                break
        joined = Splits.joined([splits.take(np.arange(len(splits.records))) for splits in found])
        return scan._replace(candidates=joined.take(places), rounded_keys=None)


def are_drawn(problem: Problem, seeds: np.ndarray, can_split: np.ndarray) -> np.ndarray:
    """Return [slot, column] whether the leaf with that seed takes the column, given which columns can split it."""
    stops = [stop for _, stop in _draws(problem)]
    places = _shuffled_columns(problem, seeds, len(problem.attributes)).argsort()
    draws = np.searchsorted(stops, places, "right")
    return draws == np.where(can_split, draws, len(stops)).min(axis=1, keepdims=True)


def _draws(problem: Problem) -> Iterator[tuple[int, int]]:
    """Yield where each draw starts and stops in a leaf's order of the columns."""
    first, stop, columns = 0, problem.limits.columns or len(problem.attributes), len(problem.attributes)
    while first < columns:
        yield first, min(stop, columns)
        first, stop = stop, 2 * stop


def _shuffled_columns(problem: Problem, seeds: np.ndarray, count: int) -> np.ndarray:
    """Return [slot, place] the first few columns in the order of each seed."""
    drawn = np.empty((len(seeds), count), np.int64)
    _shuffle(seeds, np.arange(len(problem.attributes)), drawn)
    return drawn


@loop
def _shuffle(seeds: np.ndarray, columns: np.ndarray, drawn: np.ndarray) -> None:
    """Take the first steps of Fisher and Yates's shuffle for each seed, and undo them for the next."""
    for slot in range(len(seeds)):
        for place in range(drawn.shape[1]):
            bits = random_bits(seeds[slot], np.uint64(_COLUMN_DRAWS + place)) >> np.uint64(32)
            drawn[slot, place] = other = place + np.int64(bits * np.uint64(len(columns) - place) >> np.uint64(32))
            columns[place], columns[other] = columns[other], columns[place]
        for place in range(drawn.shape[1] - 1, -1, -1):
            other, drawn[slot, place] = drawn[slot, place], columns[place]
            columns[place], columns[other] = columns[other], columns[place]
