"""The rows that each tree of a forest is grown on.

A tree takes each row a Poisson number of times, which is the limit of drawing with replacement. That count follows from
the seed, the tree and the row's number, so no array of counts is kept. A row that is taken twice has two entries in the
class list. Several trees share one class list, as its leaves.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from bigtree.lists.class_list import ClassList
from bigtree.lists.randomness import random_bits, splitmix64
from bigtree.runtime.jit import loop
from bigtree.storage.store import Store

_MOST_COPIES = 16  # More have a chance of under 1e-14.
_USUAL_COPIES = 4  # Up to here, kernels work without a branch that the processor would mispredict.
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

    def class_list(self, root: ClassList, first_row: int, trees: Sequence[int], store: Store) -> ClassList:
        """Return a block's class list with a leaf for each tree, given the one that has each row once, in order."""
        entries = root.load().entries
        row_numbers = np.arange(first_row, first_row + len(entries))
        counts = [self.counts(tree, row_numbers) for tree in trees]
        offsets = np.cumsum([0, *(int(each.sum(dtype=np.uint32)) for each in counts)])
        array = np.empty(2 * len(trees) + offsets[-1] + _USUAL_COPIES, np.uint32)
        array[: 2 * len(trees)] = offsets.repeat(2)[1:-1]
        for start, of_tree in zip(2 * len(trees) + offsets, counts, strict=False):
            _repeat(entries, of_tree, array[start:])
        return root._replace(stored=store.put(array[:-_USUAL_COPIES]), leaves=len(trees))


@cache
def _poisson_thresholds(rate: float) -> np.ndarray:
    """Return [count] the 53-bit random number from which a row is taken more than so many times."""
    chances = [math.exp(-rate) * rate**count / math.factorial(count) for count in range(_MOST_COPIES)]
    return (np.cumsum(chances) * 2**53).astype(np.uint64)


@loop
def _draw_counts(
    seed: np.uint64, thresholds: np.ndarray, certain_row: int, row_numbers: np.ndarray, counts: np.ndarray
) -> None:
    for i in range(len(counts)):
        bits, count = random_bits(seed, np.uint64(row_numbers[i])) >> np.uint64(11), 0
        for copies in range(_USUAL_COPIES):
            count += int(bits >= thresholds[copies])
        if count == _USUAL_COPIES:
            while count < _MOST_COPIES and bits >= thresholds[count]:
                count += 1
        counts[i] = max(count, int(row_numbers[i] == certain_row))


@loop
def _repeat(entries: np.ndarray, counts: np.ndarray, repeated: np.ndarray) -> None:
    """Write each entry so many times. A few more items after them are overwritten too."""
    end = np.uint64(0)
    for i in range(len(entries)):
        for copy in range(_USUAL_COPIES):
            repeated[end + np.uint64(copy)] = entries[i]
        for copy in range(_USUAL_COPIES, counts[i]):
            repeated[end + np.uint64(copy)] = entries[i]
        end += np.uint64(counts[i])
