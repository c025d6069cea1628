"""Count: class histograms of every open leaf over a column's ranges.

`histogram[slot, class, range]` is the number of rows in that range *or a lower one*.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bigtree.builder.level import Level
from bigtree.jit import kernel, loop, step
from bigtree.lists.class_list import label_bits
from bigtree.storage.store import Store, Stored


class Histogram(NamedTuple):
    column: int
    classes: int
    starts: np.ndarray  # [range]
    stored: Stored

    def cells(self) -> np.ndarray:
        return self.stored.load().reshape(-1, self.classes, len(self.starts))


@step
def rows_inside(cells: np.ndarray, number: int) -> int:
    """The rows of one slot's `cells[class, range]` in a range after the first."""
    rows = 0
    for label in range(len(cells)):
        rows += cells[label, np.uint64(number)] - cells[label, np.uint64(number - 1)]
    return rows


class Census(NamedTuple):
    """Which leaves are counted, and which follow from their parent and their sibling by subtraction."""

    leaf_to_slot: np.ndarray  # -1 unless counted; a closed leaf that is counted for its sibling has a spare slot
    slots: int
    subtractions: np.ndarray  # rows of (slot, parent's slot in the level before, sibling's slot)

    @classmethod
    def direct(cls, level: Level) -> "Census":
        leaf_to_slot = np.full(len(level.counts) + 1, -1, np.int64)
        leaf_to_slot[level.open] = np.arange(len(level.open))
        return cls(leaf_to_slot, len(level.open), np.empty((0, 3), np.int64))

    @classmethod
    def with_subtraction(cls, level: Level, open_before: np.ndarray) -> "Census":
        leaf_to_slot, sizes = cls.direct(level).leaf_to_slot, level.sizes
        larger = np.arange(0, len(sizes), 2) + (sizes[1::2] > sizes[::2])
        larger = larger[leaf_to_slot[larger] >= 0]
        spare = larger[leaf_to_slot[larger ^ 1] < 0] ^ 1
        leaf_to_slot[spare] = len(level.open) + np.arange(len(spare))
        parent_slots = np.searchsorted(open_before, level.parents[larger])
        subtractions = np.stack([leaf_to_slot[larger], parent_slots, leaf_to_slot[larger ^ 1]], axis=1)
        leaf_to_slot[larger] = -1
        return cls(leaf_to_slot, len(level.open) + len(spare), subtractions)


class Stretch(NamedTuple):
    """What one task counts: some blocks of some columns."""

    words: Sequence[Stored]  # [block]
    numbers: Sequence[Sequence[Stored]]  # [column][block]
    ranges: Sequence[int]  # [column] how many


def count(census: Census, classes: int, dtype: type, store: Store, stretch: Stretch) -> list[Stored]:
    """For each column, its rows in each cell."""
    histograms: list[np.ndarray] = [np.zeros(census.slots * classes * ranges, dtype) for ranges in stretch.ranges]
    for block, words in enumerate(stretch.words):
        rows, lines = _select(words.load(), label_bits(classes), census.leaf_to_slot, classes)
        for numbers, histogram, ranges in zip(stretch.numbers, histograms, stretch.ranges, strict=True):
            _add(rows, lines, numbers[block].load(), histogram, ranges)
    return store.put_all(histograms)


def complete(
    census: Census, store: Store, draft: Histogram, more: Sequence[Stored], before: Stored | None
) -> Histogram:
    """One column's histogram, from what each stretch counted and from that of the level before."""
    cells = draft.cells()
    for counted in more:
        cells += counted.load().reshape(cells.shape)
    parents = cells if before is None else before.load().reshape(-1, *cells.shape[1:])
    _finish(cells, census.leaf_to_slot, census.subtractions, parents)
    return draft._replace(stored=store.put(cells.ravel()))


@kernel
def _select(
    words: np.ndarray, label_bits: int, leaf_to_slot: np.ndarray, classes: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows to count, and for each its line of the histogram: its slot and class in one number."""
    rows, lines, kept = np.empty(len(words), np.uint32), np.empty(len(words), np.uint32), np.uint64(0)
    for row in range(len(words)):
        slot = leaf_to_slot[np.uint64(words[row] >> label_bits)]
        rows[kept], lines[kept] = row, slot * classes + (words[row] & ((1 << label_bits) - 1))
        kept += np.uint64(slot >= 0)
    return rows[:kept], lines[:kept]


@loop
def _add(rows: np.ndarray, lines: np.ndarray, numbers: np.ndarray, cells: np.ndarray, ranges: int) -> None:
    for i in range(len(rows)):
        cells[lines[i] * np.uint64(ranges) + numbers[rows[i]]] += 1


@loop
def _finish(histogram: np.ndarray, leaf_to_slot: np.ndarray, subtractions: np.ndarray, parents: np.ndarray) -> None:
    _, classes, ranges = histogram.shape
    for slot in leaf_to_slot:
        for label in range(classes if slot >= 0 else 0):
            line, so_far = histogram[slot, label], 0
            for number in range(ranges):
                so_far += line[number]
                line[number] = so_far
    for i in range(len(subtractions)):
        slot, parent, sibling = subtractions[i, 0], subtractions[i, 1], subtractions[i, 2]
        for label in range(classes):
            line, whole, part = histogram[slot, label], parents[parent, label], histogram[sibling, label]
            for number in range(ranges):
                line[number] = whole[number] - part[number]
