"""Count: the sums of every open leaf over a column's ranges.

`histogram[slot, range]` sums up the rows in that range *or a lower one*.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bigtree.builder.level import Level
from bigtree.builder.sums import LINE_BITS, LINE_MASK, Layout, parts_of
from bigtree.jit import kernel, loop, prefetch, step
from bigtree.lists.class_list import group_rows
from bigtree.lists.shard import as_matrix
from bigtree.storage.store import Store, Stored

_CACHE_BYTES = 3 << 20  # for one column; below this, sorting the rows by slot costs more than it saves


class Histogram(NamedTuple):
    column: int
    lines: int
    starts: np.ndarray  # [range]
    stored: Stored

    def cells(self) -> np.ndarray:
        return self.stored.load().reshape(-1, len(self.starts), self.lines)


@step
def rows_inside(layout: Layout, cells: np.ndarray, number: int) -> int:
    """The rows of one slot's cells in a range after the first."""
    rows = 0
    for line in range(1 if layout.parts else layout.lines):
        rows += cells[np.uint64(number), line] - cells[np.uint64(number - 1), line]
    return rows


class Census(NamedTuple):
    """Which leaves are counted, and which follow from their parent and their sibling by subtraction."""

    leaf_to_slot: np.ndarray  # -1 unless counted; a closed leaf that is counted for its sibling has a spare slot
    slots: int
    subtractions: np.ndarray  # rows of (slot, parent's slot in the level before, sibling's slot)
    frames: np.ndarray  # [leaf]

    @classmethod
    def direct(cls, level: Level) -> "Census":
        leaf_to_slot = np.full(len(level.leaves) + 1, -1, np.int64)
        leaf_to_slot[level.open] = np.arange(len(level.open))
        return cls(leaf_to_slot, len(level.open), np.empty((0, 3), np.int64), level.leaves.frames)

    @classmethod
    def with_subtraction(cls, level: Level, before: Level) -> "Census":
        leaf_to_slot, sizes, frames = cls.direct(level).leaf_to_slot, level.sizes, level.leaves.frames
        same_frames = (frames == before.leaves.frames[level.parents]).reshape(len(sizes) // 2, -1).all(axis=1)
        larger = np.arange(0, len(sizes), 2) + (sizes[1::2] > sizes[::2])
        larger = larger[same_frames & (leaf_to_slot[larger] >= 0)]
        spare = larger[leaf_to_slot[larger ^ 1] < 0] ^ 1
        leaf_to_slot[spare] = len(level.open) + np.arange(len(spare))
        parent_slots = np.searchsorted(before.open, level.parents[larger])
        subtractions = np.stack([leaf_to_slot[larger], parent_slots, leaf_to_slot[larger ^ 1]], axis=1)
        leaf_to_slot[larger] = -1
        return cls(leaf_to_slot, len(level.open) + len(spare), subtractions, frames)


class Stretch(NamedTuple):
    """What one task counts: some blocks of some columns."""

    words: Sequence[Stored]  # [block]
    outcomes: Sequence[Stored]  # [block]
    numbers: Sequence[Sequence[Stored]]  # [column][block]
    ranges: Sequence[int]  # [column] how many


def count(layout: Layout, census: Census, dtype: np.dtype, store: Store, stretch: Stretch) -> list[Stored]:
    """For each column, the sums of each cell."""
    histograms = [np.zeros((census.slots, ranges * layout.lines), dtype) for ranges in stretch.ranges]
    by_slot = sum(histogram.nbytes for histogram in histograms) > _CACHE_BYTES * len(histograms)
    for block, stored in enumerate(stretch.words):
        rows, tags = _select(words := stored.load(), layout.label_bits, census.leaf_to_slot)
        rows, tags, offsets = _by_slot(rows, tags, census.slots) if by_slot else (rows, tags, np.array([0, len(rows)]))
        add: Callable = _add_labels
        if layout.parts:
            outcomes = as_matrix(stretch.outcomes[block].load())
            add = partial(_add_parts, parts_of(layout, census.frames, words, outcomes, rows))
        for numbers, histogram in zip(stretch.numbers, histograms, strict=True):
            add(rows, tags, offsets, numbers[block].load(), histogram.ravel(), histogram.shape[1], layout.lines)
    return store.put_all(map(np.ravel, histograms))


def complete(
    census: Census, store: Store, draft: Histogram, more: Sequence[Stored], before: Stored | None
) -> Histogram:
    """One column's histogram, from what each stretch counted and from that of the level before."""
    cells = draft.stored.load().reshape(census.slots, -1)
    for counted in more:
        cells += counted.load().reshape(cells.shape)
    parents = cells if before is None else before.load().reshape(-1, cells.shape[1])
    _finish(cells, draft.lines, census.leaf_to_slot, census.subtractions, parents)
    return draft._replace(stored=store.put(cells.ravel()))


@kernel
def _select(words: np.ndarray, label_bits: int, leaf_to_slot: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows to count, and for each `slot << LINE_BITS | label`."""
    rows, tags, kept = np.empty(len(words), np.uint32), np.empty(len(words), np.uint32), np.uint64(0)
    for row in range(len(words)):
        slot = leaf_to_slot[np.uint64(words[row] >> label_bits)]
        rows[kept], tags[kept] = row, slot << LINE_BITS | words[row] & ((1 << label_bits) - 1)
        kept += np.uint64(slot >= 0)
    return rows[:kept], tags[:kept]


def _by_slot(rows: np.ndarray, tags: np.ndarray, slots: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """So that a large histogram is filled a slot at a time, while the next is on its way to the cache."""
    order, offsets = group_rows(tags, LINE_BITS, np.arange(slots + 1, dtype=np.uint32), slots)
    return rows.take(order), tags.take(order), offsets


@step
def _stretch(offsets: np.ndarray, number: int, cells: np.ndarray, size: int) -> range:
    """The places of one stretch of rows. If the next one is long enough, its slot's cells start loading."""
    per_line = 64 // cells.itemsize
    if number + 2 < len(offsets) and 2 * (offsets[number + 2] - offsets[number + 1]) * per_line > size:
        for place in range((number + 1) * size, (number + 2) * size, per_line):
            prefetch(cells, place)
    return range(np.uint64(offsets[number]), np.uint64(offsets[number + 1]))


@step
def _cell(tag: int, number: int, size: int, lines: int) -> np.uint64:
    return np.uint64((np.int64(tag) >> LINE_BITS) * size + np.int64(number) * lines)


@loop
def _add_labels(
    rows: np.ndarray,
    tags: np.ndarray,
    offsets: np.ndarray,
    numbers: np.ndarray,
    cells: np.ndarray,
    size: int,
    lines: int,
) -> None:
    for stretch in range(len(offsets) - 1):
        for i in _stretch(offsets, stretch, cells, size):
            cells[_cell(tags[i], numbers[rows[i]], size, lines) + np.uint64(tags[i] & LINE_MASK)] += 1


@loop
def _add_parts(
    parts: np.ndarray,
    rows: np.ndarray,
    tags: np.ndarray,
    offsets: np.ndarray,
    numbers: np.ndarray,
    cells: np.ndarray,
    size: int,
    lines: int,
) -> None:
    for stretch in range(len(offsets) - 1):
        for i in _stretch(offsets, stretch, cells, size):
            cell, first, second = _cell(tags[i], numbers[rows[i]], size, lines), parts[i, 0], parts[i, 1]
            cells[cell] += 1
            cells[cell + np.uint64(first & LINE_MASK)] += first >> LINE_BITS
            cells[cell + np.uint64(second & LINE_MASK)] += second >> LINE_BITS
        for number in range(2, parts.shape[1]):  # Mostly there are no more, and two at a time is quicker.
            for i in _stretch(offsets, stretch, cells, size):
                cell = _cell(tags[i], numbers[rows[i]], size, lines)
                cells[cell + np.uint64(parts[i, number] & LINE_MASK)] += parts[i, number] >> LINE_BITS


@loop
def _finish(
    histogram: np.ndarray, lines: int, leaf_to_slot: np.ndarray, subtractions: np.ndarray, parents: np.ndarray
) -> None:
    for slot in leaf_to_slot:
        for line in range(lines if slot >= 0 else 0):
            cells, so_far = histogram[slot], 0
            for place in range(np.uint64(line), np.uint64(len(cells)), np.uint64(lines)):
                so_far += cells[place]
                cells[place] = so_far
    for i in range(len(subtractions)):
        own, whole, part = histogram[subtractions[i, 0]], parents[subtractions[i, 1]], histogram[subtractions[i, 2]]
        for place in range(len(own)):
            own[place] = whole[place] - part[place]
