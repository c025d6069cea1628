"""The rows that each tree of a forest is grown on.

A tree takes each row a Poisson number of times, which is the limit of drawing with replacement. That count follows from
the seed, the tree and the row's number, so no array of counts is kept. Several trees share one class list, as its
leaves.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from bigtree.lists.class_list import ClassList, ClassListPiece, label_at, piece_in, row_at
from bigtree.lists.randomness import random_bits, splitmix64
from bigtree.runtime.jit import loop
from bigtree.storage.store import Store

_HIGHEST_COUNT = 16  # More have a chance of under 1e-14.
_USUAL_COUNT = 4  # Up to here, a count is found without a branch that the processor would mispredict.
_ROW_DRAWS = 2**34  # sets them apart from the other draws that a root's seed gives


class Bootstrap(NamedTuple):
    """How the trees of a forest draw their rows, which are numbered from 0 in the table's order.

    Attributes:
        rows: How many there are.
        rate: How often a tree takes a row on average, or None if it takes each once.
    """

    seed: int
    rows: int
    rate: float | None

    @property
    def expected_rows(self) -> int:
        """The rows of one tree on average."""
        return math.ceil(self.rows * (self.rate or 1))

    def counts(self, tree: int, row_numbers: np.ndarray) -> np.ndarray:
        """Return how often a tree takes each of some rows. One row is always taken, so that no tree is left without."""
        counts = np.ones(len(row_numbers), np.uint8)
        if self.rate:
            seed = splitmix64(splitmix64(self.seed, tree), _ROW_DRAWS)[0]
            _draw_counts(seed, _poisson_thresholds(self.rate), int(seed) % self.rows, np.array(row_numbers), counts)
        return counts

    def leaves_out(self, tree: int, row_numbers: np.ndarray) -> np.ndarray:
        """Return whether each of some rows is out of a tree's bag."""
        return self.counts(tree, row_numbers) == 0

    def class_list(
        self, root: ClassList, first_row: int, trees: Sequence[int], copy_bits: int, store: Store
    ) -> ClassList:
        """Return a block's class list with a leaf for each tree, given the one that has each row once, in order."""
        piece = root.load()
        row_numbers = np.arange(first_row, first_row + root.size)
        counts = [self.counts(tree, row_numbers) for tree in trees]
        array = np.empty(2 * len(trees) + sum(int(each.sum(dtype=np.uint32)) for each in counts) + 1, np.uint32)
        drawn, end = piece_in(array, len(trees), root.label_bits, copy_bits), 0
        for leaf, of_tree in enumerate(counts):
            start, end = end, _write_entries(piece, of_tree, drawn, end)
            drawn.ranges[leaf] = start, end
        return root._replace(stored=store.put(array[: 2 * len(trees) + end]), leaves=len(trees), copy_bits=copy_bits)


@cache
def _poisson_thresholds(rate: float) -> np.ndarray:
    """Return [count] the 53-bit random number from which a row is taken more than so many times."""
    chances = [math.exp(-rate) * rate**count / math.factorial(count) for count in range(_HIGHEST_COUNT)]
    return (np.cumsum(chances) * 2**53).astype(np.uint64)


@loop
def _draw_counts(
    seed: np.uint64, thresholds: np.ndarray, certain_row: int, row_numbers: np.ndarray, counts: np.ndarray
) -> None:
    for i in range(len(counts)):
        bits, count = random_bits(seed, np.uint64(row_numbers[i])) >> np.uint64(11), 0
        for usual in range(_USUAL_COUNT):
            count += int(bits >= thresholds[usual])
        if count == _USUAL_COUNT:
            while count < _HIGHEST_COUNT and bits >= thresholds[count]:
                count += 1
        counts[i] = max(count, int(row_numbers[i] == certain_row))


@loop
def _write_entries(root: ClassListPiece, counts: np.ndarray, drawn: ClassListPiece, start: int) -> int:
    """Write entries for so many copies of each row from `start` on, and return where they end."""
    end, most = np.uint64(start), 1 << drawn.copy_bits
    for i in range(len(counts)):
        entry = np.int64(row_at(root, i)) << drawn.copy_bits + drawn.label_bits | np.int64(label_at(root, i))
        left = np.int64(counts[i])
        while left > most:
            drawn.entries[end], end, left = entry | most - 1 << drawn.label_bits, end + np.uint64(1), left - most
        drawn.entries[end] = entry | left - 1 << drawn.label_bits  # If none is left, the next row overwrites it.
        end += np.uint64(left > 0)
    return int(np.int64(end))
