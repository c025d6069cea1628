"""Histograms: the sums of every open leaf over a column's bins.

They are cumulative: `histogram[slot, bin]` sums up the rows in that bin *or a lower one*. Bin 0 has the missing rows.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bigtree.builder.histograms import joint
from bigtree.builder.level import Level
from bigtree.builder.statistics.base import Statistics
from bigtree.builder.statistics.row_stats import RowStatsBuffer
from bigtree.builder.sums.layout import STAT_BITS, STAT_MASK, SumsLayout
from bigtree.builder.sums.scales import FixedPointScales
from bigtree.lists.attribute_list import BinMap, BinnedBlock, bin_of, numbers_of
from bigtree.lists.class_list import COPY_BITS, LoadedClassList, copies_at, label_at, range_of, row_at, warm_cache
from bigtree.runtime.kernels.intrinsics import CACHE_LINE, prefetch
from bigtree.runtime.kernels.jit import inlined, loop
from bigtree.runtime.packing import even_slices
from bigtree.runtime.workers import INLINE, Workers
from bigtree.storage.store import InMemory, Store, Stored

ALL_SLOTS = slice(None)


class Histogram(NamedTuple):
    """One column's histogram in every slot or, if columns are drawn, in those that drew it.

    Attributes:
        stats: The length of the sums.
        bins: How many there are.
        stored_starts, stored: What `starts` and `cells` return. On a cluster, both stay on one worker.
        slots: Which of the level's slots it has. Its cells and its candidate bins number those from 0.
    """

    column: int
    stats: int
    bins: int
    stored_starts: Stored
    stored: Stored
    slots: np.ndarray | slice = ALL_SLOTS

    def starts(self) -> np.ndarray:
        """Return [bin] its lowest key."""
        return self.stored_starts.load()

    def cells(self) -> np.ndarray:
        """Return the cumulative sums [slot, bin, statistic]."""
        return self.stored.load().reshape(-1, self.bins, self.stats)

    def over(self, starts: np.ndarray, slots: slice) -> np.ndarray:
        """Return some slots' cells as they would be with only some of the starts, after bins were merged."""
        if len(starts) == self.bins:
            return self.cells()[slots]
        return self.cells()[slots].take(np.append(self.starts().searchsorted(starts[1:]), self.bins) - 1, axis=1)


@inlined
def rows_between(layout: SumsLayout, cells: np.ndarray, first: int, stop: int) -> int:
    """Return the rows that one slot's cells have in the bins from `first`, which is not 0, to `stop`."""
    rows = 0
    for stat in range(1 if layout.row_stats else layout.stats):
        rows += cells[np.uint64(stop - 1), stat] - cells[np.uint64(first - 1), stat]
    return rows


class HistogramPlan(NamedTuple):
    """Which leaves are counted, and which follow from their parent and their sibling by subtraction.

    Attributes:
        leaf_to_slot: [leaf] Its slot, or -1 unless it is counted. A closed leaf that is counted for its sibling's sake
            has a spare slot.
        slots: How many there are, with the spare ones.
        subtractions: Rows of (slot, the parent's slot in the level before, the sibling's slot).
        scales: The fixed-point scale of each leaf.
        drawn: The slots that drew each column, if columns are drawn. There are no subtractions then.
    """

    leaf_to_slot: np.ndarray
    slots: int
    subtractions: np.ndarray
    scales: FixedPointScales
    drawn: list[np.ndarray] | None = None

    @classmethod
    def direct(cls, level: Level, drawn: list[np.ndarray] | None = None) -> "HistogramPlan":
        """Return the plan that counts every open leaf."""
        leaf_to_slot = np.full(len(level.leaves), -1, np.int64)
        leaf_to_slot[level.open] = np.arange(len(level.open))
        return cls(leaf_to_slot, len(level.open), np.empty((0, 3), np.int64), level.leaves.scales, drawn)

    @classmethod
    def with_subtraction(cls, level: Level, before: Level) -> "HistogramPlan":
        """Return the plan that skips the larger of two siblings, where both kept their parent's scale."""
        leaf_to_slot, sizes, scales = cls.direct(level).leaf_to_slot, level.sizes, level.leaves.scales
        same_scales = scales.same_as(before.leaves.scales.take(level.parents)).reshape(-1, 2).all(axis=1)
        larger = np.arange(0, len(sizes), 2) + (sizes[1::2] > sizes[::2])
        larger = larger[same_scales & (leaf_to_slot[larger] >= 0)]
        spare = larger[leaf_to_slot[larger ^ 1] < 0] ^ 1
        leaf_to_slot[spare] = len(level.open) + np.arange(len(spare))
        parent_slots = np.searchsorted(before.open, level.parents[larger])
        subtractions = np.stack([leaf_to_slot[larger], parent_slots, leaf_to_slot[larger ^ 1]], axis=1)
        leaf_to_slot[larger] = -1
        return cls(leaf_to_slot, len(level.open) + len(spare), subtractions, scales)

    def slots_of(self, column: int) -> np.ndarray | slice:
        """Return which of the counted leaves one column has."""
        return ALL_SLOTS if self.drawn is None else self.drawn[column]


class Counted(NamedTuple):
    """What the tasks have counted of one column.

    Attributes:
        drafts: The cells of each chunk of blocks, as `count` gives them.
        before: The histogram of the level before, if some slots follow by subtraction.
    """

    column: int
    starts: np.ndarray
    drafts: list[Stored]
    before: Histogram | None

    @property
    def cells(self) -> int:
        """The cells of all drafts."""
        return sum(draft.size for draft in self.drafts)


class _CountedLeaves(NamedTuple):
    """The leaves that are counted, and the length of the sums."""

    leaves: np.ndarray
    stats: np.uint64


def count(
    statistics: Statistics,
    histogram_plan: HistogramPlan,
    dtype: np.dtype,
    store: Store,
    groups: Sequence[Sequence[BinMap]],
    blocks: Sequence[BinnedBlock],
) -> list[Stored]:
    """Return each column's cells [counted leaf, bin, statistic] for some blocks. They are not cumulative yet.

    The columns of one group have joint numbers.
    """
    layout, leaves = statistics.layout, np.flatnonzero(histogram_plan.leaf_to_slot >= 0)
    all_counted = [
        _CountedLeaves(leaves[histogram_plan.slots_of(group[0].column)], np.uint64(layout.stats)) for group in groups
    ]
    by_group = [
        np.zeros((len(group), len(counted.leaves), group[0].bins * layout.stats), dtype)
        for group, counted in zip(groups, all_counted, strict=True)
    ]
    buffer = RowStatsBuffer(statistics, max(block.class_list.size for block, _ in blocks))
    add = partial(_count_row_stats, buffer.row_stats) if layout.row_stats else _count_labels
    for binned_block in blocks:
        block, numbers = binned_block
        class_list = block.class_list.load()
        rows = int(np.diff(class_list.ranges[leaves]).sum())
        buffer.load(histogram_plan.scales, block, class_list, leaves)
        for group, counted, histograms in zip(groups, all_counted, by_group, strict=True):
            joint_cells = group[0].bins ** len(group) * layout.stats
            if len(group) > 1 and joint.pays(len(leaves) * joint_cells, rows, block.rows):
                together = np.zeros((len(leaves), joint_cells), dtype)
                add(class_list, counted, numbers[tuple(each.column for each in group)].load(), None, together)
                joint.add_marginals(together, layout.stats, histograms)
                continue
            for (column, _, merged), histogram in zip(group, histograms, strict=True):
                add(class_list, counted, numbers_of(binned_block, column).load(), merged, histogram)
    return store.put_all(histogram.ravel() for histograms in by_group for histogram in histograms)


def complete(histogram_plan: HistogramPlan, stats: int, task: Counted, workers: Workers = INLINE) -> Histogram:
    """Return one column's histogram, from what the tasks counted and from that of the level before.

    The `workers` share the leaves out, and so must share memory.
    """
    column, starts, drafts, before = task
    counted_slots, size = histogram_plan.leaf_to_slot[histogram_plan.leaf_to_slot >= 0], histogram_plan.slots
    if histogram_plan.drawn:
        counted_slots = np.arange(size := len(histogram_plan.drawn[column]))
    cells = np.empty((size, len(starts) * stats), drafts[0].dtype)

    def fill(leaves: slice) -> None:
        slots, subtractions, parents = counted_slots[leaves], histogram_plan.subtractions, cells
        for number, draft in enumerate(drafts):
            _add_draft(draft.load().reshape(-1, cells.shape[1])[leaves], slots, number == 0, cells)
        is_filled = np.zeros(size, bool)  # `np.isin` is too slow for every column of a wide table.
        is_filled[slots] = True
        if before and len(subtractions := subtractions[is_filled[subtractions[:, 2]]]):
            first, last = subtractions[[0, -1], 1]
            parents = before.over(starts, slice(first, last + 1)).reshape(-1, cells.shape[1])
            subtractions[:, 1] -= first
        _finish(cells, stats, slots, subtractions, parents)

    workers.map(fill, even_slices(len(counted_slots), workers.threads))
    drafts.clear()
    return Histogram(
        column, stats, len(starts), InMemory(starts), InMemory(cells.ravel()), histogram_plan.slots_of(column)
    )


@loop
def _add_draft(draft: np.ndarray, counted_slots: np.ndarray, is_first: bool, histogram: np.ndarray) -> None:
    """Add the cells of each counted leaf to its slot, which holds nothing yet if this `is_first` of the drafts."""
    for number in range(len(counted_slots)):
        counted, cells = draft[number], histogram[counted_slots[number]]
        for place in range(len(cells)):
            cells[place] = counted[place] if is_first else cells[place] + counted[place]


@inlined
def _fetch_next(class_list: LoadedClassList, counted: _CountedLeaves, number: int, histogram: np.ndarray) -> None:
    """Start loading the next leaf's cells, if it has rows for most of them."""
    if number + 1 < len(counted.leaves):
        cells, leaf_range = histogram[number + 1], class_list.ranges[counted.leaves[number + 1]]
        if 2 * (leaf_range[1] - leaf_range[0]) * CACHE_LINE > len(cells) * cells.itemsize:
            for place in range(0, len(cells), CACHE_LINE // cells.itemsize):
                prefetch(cells, place)


@loop
def _count_labels(
    class_list: LoadedClassList,
    counted: _CountedLeaves,
    numbers: np.ndarray,
    merged: np.ndarray | None,
    histogram: np.ndarray,
) -> None:
    """Add a block's rows to a histogram [counted leaf, bin × statistic] by their labels."""
    warm_cache(class_list, counted.leaves, numbers)
    for number in range(len(counted.leaves)):
        _fetch_next(class_list, counted, number, histogram)
        add_labels(class_list, counted.leaves[number], numbers, merged, counted.stats, histogram[number])


@inlined
def add_labels(
    class_list: LoadedClassList,
    leaf: int,
    numbers: np.ndarray,
    merged: np.ndarray | None,
    stats: np.uint64,
    cells: np.ndarray,
) -> None:
    """Add one leaf's rows to its cells by their labels."""
    ranges, entries, label_bits, copy_bits = class_list
    if stats == 2 and copy_bits:  # Each case is the same, but quicker with its constants.
        _add_labels(LoadedClassList(ranges, entries, 1, COPY_BITS), leaf, numbers, merged, np.uint64(2), cells)
    elif stats == 2:
        _add_labels(LoadedClassList(ranges, entries, 1, 0), leaf, numbers, merged, np.uint64(2), cells)
    elif copy_bits:
        _add_labels(class_list, leaf, numbers, merged, stats, cells)
    else:
        _add_labels(LoadedClassList(ranges, entries, label_bits, 0), leaf, numbers, merged, stats, cells)


@inlined
def _add_labels(
    class_list: LoadedClassList,
    leaf: int,
    numbers: np.ndarray,
    merged: np.ndarray | None,
    stats: np.uint64,
    cells: np.ndarray,
) -> None:
    for i in range_of(class_list, leaf):
        cells[bin_of(numbers, merged, row_at(class_list, i)) * stats + label_at(class_list, i)] += copies_at(
            class_list, i
        )


@loop
def _count_row_stats(
    row_stats: np.ndarray,
    class_list: LoadedClassList,
    counted: _CountedLeaves,
    numbers: np.ndarray,
    merged: np.ndarray | None,
    histogram: np.ndarray,
) -> None:
    """Add a block's rows to a histogram [counted leaf, bin × statistic] by their row statistics."""
    warm_cache(class_list, counted.leaves, numbers)
    for number in range(len(counted.leaves)):
        _fetch_next(class_list, counted, number, histogram)
        add_row_stats(row_stats, class_list, counted.leaves[number], numbers, merged, counted.stats, histogram[number])


@inlined
def add_row_stats(
    row_stats: np.ndarray,
    class_list: LoadedClassList,
    leaf: int,
    numbers: np.ndarray,
    merged: np.ndarray | None,
    stats: np.uint64,
    cells: np.ndarray,
) -> None:
    """Add one leaf's rows to its cells by their row statistics."""
    pairs, leaf_range = len(row_stats) > 1, range_of(class_list, leaf)
    firsts, seconds = row_stats[0], row_stats[int(pairs)]
    if pairs and stats == 3:  # The same with constants, as for one regression target.
        for i in leaf_range:
            cell, first, second = bin_of(numbers, merged, class_list.entries[i]) * np.uint64(3), firsts[i], seconds[i]
            cells[cell] += 1
            cells[cell + np.uint64(1)] += first >> STAT_BITS
            cells[cell + np.uint64(2)] += second >> STAT_BITS
        return
    for i in leaf_range:
        cell, first, second = bin_of(numbers, merged, class_list.entries[i]) * stats, firsts[i], seconds[i]
        cells[cell] += 1
        cells[cell + np.uint64(first & STAT_MASK)] += first >> STAT_BITS
        if pairs:
            cells[cell + np.uint64(second & STAT_MASK)] += second >> STAT_BITS
    for number in range(2, len(row_stats)):  # Mostly there are no more, and two at a time is quicker.
        for i in leaf_range:
            cell = bin_of(numbers, merged, class_list.entries[i]) * stats
            cells[cell + np.uint64(row_stats[number, i] & STAT_MASK)] += row_stats[number, i] >> STAT_BITS


@loop
def _finish(
    histogram: np.ndarray, stats: int, counted_slots: np.ndarray, subtractions: np.ndarray, parents: np.ndarray
) -> None:
    """Make the counted slots cumulative, and fill in the others by subtraction."""
    for slot in counted_slots:
        for stat in range(stats):
            cells, so_far = histogram[slot], 0
            for place in range(np.uint64(stat), np.uint64(len(cells)), np.uint64(stats)):
                so_far += cells[place]
                cells[place] = so_far
    for i in range(len(subtractions)):
        slot, parent_slot, sibling_slot = subtractions[i]
        larger, parent, sibling = histogram[slot], parents[parent_slot], histogram[sibling_slot]
        for place in range(len(larger)):
            larger[place] = parent[place] - sibling[place]
