"""Count: the sums of every open leaf over a column's ranges.

`histogram[slot, range]` sums up the rows in that range *or a lower one*.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bigtree.builder.level import Level
from bigtree.builder.sums import LINE_BITS, LINE_MASK, Layout, parts_of
from bigtree.jit import kernel, loop, prefetch, step, touch
from bigtree.lists.attribute_list import Ranged
from bigtree.lists.class_list import group_rows
from bigtree.lists.shard import as_matrix
from bigtree.storage.store import Store, Stored

_CACHE_BYTES = 1 << 20  # of one column; below this, sorting the rows by slot costs more than it saves


class Histogram(NamedTuple):
    column: int
    lines: int
    starts: np.ndarray  # [range]
    stored: Stored

    def cells(self) -> np.ndarray:
        return self.stored.load().reshape(-1, len(self.starts), self.lines)

    def over(self, starts: np.ndarray) -> np.ndarray:
        """The cells as they would be with only some of the starts."""
        lasts = np.append(self.starts.searchsorted(starts[1:]), len(self.starts)) - 1
        return self.cells() if len(starts) == len(self.starts) else self.cells().take(lasts, axis=1)


@step
def rows_between(layout: Layout, cells: np.ndarray, first: int, stop: int) -> int:
    """The rows of one slot's cells in some ranges after range 0."""
    rows = 0
    for line in range(1 if layout.parts else layout.lines):
        rows += cells[np.uint64(stop - 1), line] - cells[np.uint64(first - 1), line]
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
    columns: Sequence[Ranged]


def count(layout: Layout, census: Census, dtype: np.dtype, store: Store, stretch: Stretch) -> list[Stored]:
    """For each column, the sums of each cell. Labels are first counted in bytes, more of which fit the cache."""
    sizes = [len(ranged.starts) * layout.lines for ranged in stretch.columns]
    histograms = [np.zeros(census.slots * size, dtype) for size in sizes]
    busy = histograms if layout.parts else [np.zeros(len(each), np.uint8) for each in histograms]
    by_slot = sum(each.nbytes for each in busy) > _CACHE_BYTES * len(busy)
    places = [ranged.merged * np.uint32(layout.lines) for ranged in stretch.columns]
    for block, stored in enumerate(stretch.words):
        rows, tags = _select(words := stored.load(), layout.label_bits, census.leaf_to_slot)
        rows, tags, offsets = _by_slot(rows, tags, census.slots) if by_slot else (rows, tags, np.array([0, len(rows)]))
        if layout.parts:
            parts = parts_of(layout, census.frames, words, as_matrix(stretch.outcomes[block].load()), rows)
        for n, ranged in enumerate(stretch.columns):
            add, more = (_add_parts, parts) if layout.parts else (_add_labels, histograms[n])
            add(more, rows, tags, offsets, ranged.numbers[block].load(), places[n], busy[n], sizes[n])
    for histogram, cells in zip(histograms, busy, strict=True) if not layout.parts else ():
        histogram += cells
    return store.put_all(histograms)


def complete(census: Census, store: Store, task: tuple[Histogram, Sequence[Stored], Histogram | None]) -> Histogram:
    """One column's histogram, from what each stretch counted and from that of the level before."""
    draft, more, before = task
    cells = draft.stored.load().reshape(census.slots, -1)
    for counted in more:
        cells += counted.load().reshape(cells.shape)
    parents = cells if before is None else before.over(draft.starts).reshape(-1, cells.shape[1])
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
def _fetch_all(numbers: np.ndarray, offsets: np.ndarray) -> None:
    """Rows by slot jump about, and memory is much quicker to read in order."""
    if len(offsets) > 2 and 32 * offsets[-1] > len(numbers):
        for row in range(0, len(numbers), 64 // numbers.itemsize):
            touch(numbers, row)


@step
def _cell(tag: int, place: int, size: int) -> np.uint64:
    return np.uint64((np.int64(tag) >> LINE_BITS) * size + np.int64(place))


@loop
def _add_labels(
    carries: np.ndarray,
    rows: np.ndarray,
    tags: np.ndarray,
    offsets: np.ndarray,
    numbers: np.ndarray,
    places: np.ndarray,
    cells: np.ndarray,
    size: int,
) -> None:
    _fetch_all(numbers, offsets)
    for stretch in range(len(offsets) - 1):
        for i in _stretch(offsets, stretch, cells, size):
            place = _cell(tags[i], places[numbers[rows[i]]], size) + np.uint64(tags[i] & LINE_MASK)
            cells[place] = counted = np.uint8(cells[place] + 1)
            if not counted:
                carries[place] += 256


@loop
def _add_parts(
    parts: np.ndarray,
    rows: np.ndarray,
    tags: np.ndarray,
    offsets: np.ndarray,
    numbers: np.ndarray,
    places: np.ndarray,
    cells: np.ndarray,
    size: int,
) -> None:
    _fetch_all(numbers, offsets)
    for stretch in range(len(offsets) - 1):
        for i in _stretch(offsets, stretch, cells, size):
            cell, first, second = _cell(tags[i], places[numbers[rows[i]]], size), parts[i, 0], parts[i, 1]
            cells[cell] += 1
            cells[cell + np.uint64(first & LINE_MASK)] += first >> LINE_BITS
            cells[cell + np.uint64(second & LINE_MASK)] += second >> LINE_BITS
        for number in range(2, parts.shape[1]):  # Mostly there are no more, and two at a time is quicker.
            for i in _stretch(offsets, stretch, cells, size):
                cell = _cell(tags[i], places[numbers[rows[i]]], size)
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
