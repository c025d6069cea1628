"""The scanner of boosting, which tries only the cuts between bins, of rows that are in memory.

The same rows serve many trees, and a level may take only a millisecond. So the scanner routes the rows itself, in the
pass that counts the next level, and measures the children from their parent's histogram. Several trees may grow side
by side, each with its own row statistics. In their splits, a key is a bin number. A draft is one task's part of a
histogram.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bigtree.builder.attribute import NUMERIC
from bigtree.builder.level import Level, Measured, Routed
from bigtree.builder.problem import Problem
from bigtree.builder.scanners.protocol import Scan
from bigtree.builder.scanners.streamed.edges import offer_edge
from bigtree.builder.scanners.streamed.tallies import write_tally
from bigtree.builder.splits.params import SplitParams
from bigtree.builder.splits.records import LEFT, RIGHT, Splits
from bigtree.builder.splits.subsets import LeafCategories, Tally, offer_categories
from bigtree.builder.statistics.gradients import GRADIENT, HESSIAN, ROW_STAT_LIMIT, ROWS, SQUARE
from bigtree.builder.sums.scales import FixedPointScales
from bigtree.builder.sums.totals import DIRECTION
from bigtree.lists.keys import MISSING
from bigtree.runtime.kernels.intrinsics import CACHE_LINE, add_four, prefetch
from bigtree.runtime.kernels.jit import inlined, kernel, loop
from bigtree.runtime.packing import even_slices
from bigtree.runtime.workers import Workers
from bigtree.tree.stats import Stats

BLOCK_ROWS = 1 << 15  # The leaves of a block are counted one after another, while it is in the cache.
CELL_BYTES = 32

_LOOK_AHEAD = np.uint64(32)  # entries


class _Rows(NamedTuple):
    """The rows, as kernels read them.

    Attributes:
        by_column, by_row: The bins as [column, row] for routing, and as [row, column] for counting.
        row_stats: [tree, row, statistic]
        entries: [tree, entry] The class list. Each block has its own rows, and those of a node are neighbours.
        ranges: [block, node, 2] Where a node's entries start and stop.
    """

    by_column: np.ndarray
    by_row: np.ndarray
    row_stats: np.ndarray
    entries: np.ndarray
    ranges: np.ndarray


class _Routes(NamedTuple):
    """The splits that the rows have yet to follow, with [split] its `trees`, its `nodes` and their first `children`."""

    records: np.ndarray
    listed: np.ndarray
    trees: np.ndarray
    nodes: np.ndarray
    children: np.ndarray


_NO_ROUTES = _Routes(*Splits.none(0), *[np.arange(0)] * 3)


class BinnedScanner:
    """Finds the best splits between bins. It is used for one group of trees after another.

    Attributes:
        row_stats: [tree, row, statistic] For the caller to fill, before it calls `start`.
    """

    def __init__(self, problem: Problem, bins: np.ndarray, trees: int, leaves: int, workers: Workers) -> None:
        """Make the buffers for some `bins` [column, row], and for so many trees at once of up to so many leaves."""
        attributes, rows = problem.attributes, bins.shape[1]
        self._problem, self._workers, self._blocks = problem, workers, -(-rows // BLOCK_ROWS)
        self._first_bins = np.cumsum([0, *(each.largest_key + 1 for each in attributes)])
        self._columns = np.array([(each.kind, each.direction) for each in attributes])
        self._most_bins = int(np.diff(self._first_bins).max())
        self._tasks = list(enumerate(even_slices(self._blocks, workers.threads)))
        self.row_stats = np.empty((trees, rows, 4), np.int32)
        ranges = np.empty((self._blocks, 2 * trees * leaves, 2), np.uint32)
        by_row = np.empty(bins.shape[::-1], bins.dtype)
        workers.map(lambda part: np.copyto(by_row[part], bins.T[part]), even_slices(rows, 8 * self._blocks))
        self._rows = _Rows(bins, by_row, self.row_stats, np.empty((trees, rows), np.uint32), ranges)
        cells, drafts = histogram_counts(leaves, problem.limits.depth)
        self._cells = _aligned_cells(trees * cells, self._first_bins[-1])
        self._drafts = _aligned_cells(len(self._tasks), trees * drafts, self._first_bins[-1])

    def start(self, problem: Problem, sums: np.ndarray, scales: FixedPointScales) -> Measured:
        """Begin new trees, whose row statistics have these `sums` [tree, statistic], and return their roots."""
        self._problem, roots = problem, np.arange(len(sums))
        # [leaf] Its tree, and which histogram is its own. The larger child takes over its parent's.
        self._trees, self._histograms, self._histograms_used = roots, roots, len(roots)
        self._routes: _Routes | None = _NO_ROUTES  # They are None while the rows are in the current leaves.
        self._is_smaller = np.ones(len(roots), bool)
        return _measured(sums, scales)

    def scan(self, level: Level, other_params: SplitParams | None = None) -> Scan:
        """Return the best split of each open leaf. The first scan of a level routes and counts its rows."""
        counted = np.arange(0) if self._routes is None else self._count(level)
        siblings = self._histograms[counted ^ 1] if level.depth else np.full(len(counted), -1)
        histograms, slots = np.column_stack([self._histograms[counted], siblings]), len(level.open)
        columns = np.arange(len(self._columns))[None].repeat(slots, axis=0) if level.drawn is None else level.drawn
        splits = Splits(Splits.none(slots).records, np.empty(slots * self._most_bins, np.uint32))
        splits.records["first_listed"] = np.arange(slots) * self._most_bins
        leaves = self._histograms[level.open], self._problem.totals(level.leaves, level.open), columns

        def search(some: slice) -> None:
            _complete(self._drafts, some.start, some.stop, histograms, self._first_bins, self._cells)
            first, stop = first_slots[some.start], first_slots[some.stop]
            params, tally = other_params or self._problem.split_params, Tally.empty(self._most_bins, 4)
            _search(params, self._columns, self._first_bins, self._cells, *leaves, first, stop, tally, *splits)

        first_slots = [0, *level.open.searchsorted(counted[1:] & ~bool(level.depth)).tolist(), slots]
        if len(counted):
            self._workers.map(search, even_slices(len(counted), 4 * self._workers.threads - 3))
        else:
            search(slice(0, 1))
        return Scan(splits, route=partial(self._route, level))

    def suits(self, level: Level) -> bool:
        """Return True, since the buffers have room for every level."""
        return True

    def leaves_of_rows(self, trees: np.ndarray, leaves: np.ndarray) -> np.ndarray:
        """Return [tree, row] its leaf, given the nodes that are `leaves` and the tree of each. It ends these trees."""
        found = np.empty(self._rows.entries.shape, np.uint32)

        def finish(task: tuple[int, slice]) -> None:
            self._pass(np.empty((0, 2), np.int64), task)
            _write_leaves(self._rows, task[1].start, task[1].stop, trees, leaves, found)

        self._workers.map(finish, self._tasks)
        return found

    def _count(self, level: Level) -> np.ndarray:
        """Route the rows, and count the smaller of each two siblings if either is open. Return the counted leaves."""
        is_open = np.zeros(len(level.leaves), bool)
        is_open[level.open] = True
        if level.depth:
            is_open[level.open ^ 1] = True
        counted = np.flatnonzero(is_open & self._is_smaller)
        nodes = np.column_stack([self._trees[counted], level.nodes - len(level.leaves) + counted])
        self._workers.map(partial(self._pass, nodes), self._tasks)
        self._routes = None
        return counted

    def _pass(self, counted: np.ndarray, task: tuple[int, slice]) -> None:
        (number, blocks), routes, is_first = task, self._routes or _NO_ROUTES, self._routes is _NO_ROUTES
        spare, sides = np.empty(BLOCK_ROWS, np.uint32), np.empty(self._most_bins, np.uint8)
        drafts, first, stop = self._drafts[number], blocks.start, blocks.stop
        _route_and_count(self._rows, first, stop, is_first, routes, counted, self._first_bins, drafts, spare, sides)

    def _route(self, level: Level, parents: np.ndarray, splits: Splits) -> Routed:
        """Return the children of some leaves. Their rows follow in the next pass."""
        histograms, sums = self._histograms[parents], np.empty((2 * len(parents), 4), np.int64)
        _sum_children(self._cells, self._first_bins, histograms, *splits, sums)
        first_node, trees, numbers = level.nodes - len(level.leaves), self._trees[parents], np.arange(len(parents))
        self._routes = _Routes(*splits, trees, first_node + parents, level.nodes + 2 * numbers)
        smaller = 2 * numbers + (sums[1::2, ROWS] < sums[::2, ROWS])
        self._trees, self._histograms = trees.repeat(2), histograms.repeat(2)
        self._histograms[smaller] = self._histograms_used + numbers
        self._is_smaller = self._histograms >= self._histograms_used
        self._histograms_used += len(parents)
        measured = _measured(sums, level.leaves.scales.take(parents.repeat(2)))
        return Routed(replace(level.shard, leaves=len(sums)), sums[:, :1], splits.records["cut"], measured)


def histogram_counts(leaves: int, depth: float) -> tuple[int, int]:
    """Return how many histograms a tree of up to so many leaves keeps, and how many each task counts in one level."""
    return int(min(leaves, 2 ** (depth - 1))), int(max(min(leaves // 2, 2 ** (depth - 2)), 1))


def _aligned_cells(*shape: int) -> np.ndarray:
    """Return an array [..., bin, statistic] in which no cell lies across two cache lines."""
    size = CELL_BYTES * int(np.prod(shape))
    buffer = np.empty(size + CACHE_LINE, np.uint8)
    return buffer[-buffer.ctypes.data % CACHE_LINE :][:size].view(np.int64).reshape(*shape, 4)


def _measured(sums: np.ndarray, scales: FixedPointScales) -> Measured:
    """Return leaves whose weight is their hessians, whose value a Newton step, and whose loss their squares."""
    rows, hessians, unit = sums[:, ROWS], sums[:, HESSIAN], scales.value
    impurity = sums[:, SQUARE] / hessians * (ROW_STAT_LIMIT / scales.weight / unit / unit)
    value, no_counts = sums[:, GRADIENT] / hessians / unit, np.empty((len(rows), 1, 0), np.int64)
    stats = Stats(rows, hessians / scales.weight, impurity[:, None], value[:, None, None], no_counts)
    return Measured(stats, sums, scales, rows, np.zeros(len(rows)))


@inlined
def write_sides(split: np.void, listed: np.ndarray, sides: np.ndarray) -> None:
    """Write the branch that each bin of a split's column takes."""
    first_right = min(split["cut"], np.uint64(len(sides)))
    sides[:first_right], sides[first_right:] = 0, 1
    for key in listed[split["first_listed"] :][: split["listed"]]:
        sides[key] = 0
    sides[MISSING] = split["missing"] == RIGHT


@loop
def _route_and_count(
    rows: _Rows,
    first_block: int,
    stop_block: int,
    is_first: bool,
    routes: _Routes,
    counted: np.ndarray,
    first_bins: np.ndarray,
    drafts: np.ndarray,
    spare: np.ndarray,
    sides: np.ndarray,
) -> None:
    """Route the rows of some blocks, and add those of the `counted` [draft, tree or node] to their drafts."""
    drafts[: len(counted)] = 0
    for block in range(first_block, stop_block):
        ranges = rows.ranges[block]
        for tree in range(len(rows.entries) if is_first else 0):
            ranges[tree, 0], ranges[tree, 1] = block * BLOCK_ROWS, min((block + 1) * BLOCK_ROWS, len(rows.by_row))
            for row in range(ranges[tree, 0], ranges[tree, 1]):
                rows.entries[tree, row] = row
        for number in range(len(routes.records)):
            split, child = routes.records[number], routes.children[number]
            start, stop, column = ranges[routes.nodes[number], 0], ranges[routes.nodes[number], 1], split["column"]
            write_sides(split, routes.listed, sides[: first_bins[column + 1] - first_bins[column]])
            middle = start + _divide(
                rows.entries[routes.trees[number], start:stop], rows.by_column[column], sides, spare
            )
            ranges[child, 0], ranges[child, 1], ranges[child + 1, 0], ranges[child + 1, 1] = start, middle, middle, stop
        for number in range(len(counted)):
            tree, node = counted[number, 0], counted[number, 1]
            entries = rows.entries[tree, ranges[node, 0] : ranges[node, 1]]
            _count(entries, rows.by_row, rows.row_stats[tree], first_bins, drafts[number])


@inlined
def _divide(entries: np.ndarray, bins: np.ndarray, sides: np.ndarray, spare: np.ndarray) -> np.uint64:
    """Put the entries that go left before the others, each in their order, and return how many they are."""
    left = right = np.uint64(0)
    for row in entries:
        goes_right = np.uint64(sides[bins[row]])
        entries[left] = spare[right] = row
        left, right = left + (goes_right ^ np.uint64(1)), right + goes_right
    for i in range(right):
        entries[left + i] = spare[i]
    return left


@inlined
def _count(
    entries: np.ndarray, bins: np.ndarray, row_stats: np.ndarray, first_bins: np.ndarray, cells: np.ndarray
) -> None:
    """Add some rows to a histogram [bin, statistic] of all columns."""
    last, columns = np.uint64(len(entries) - 1), bins.shape[1]
    for i in range(np.uint64(len(entries))):
        ahead, row = entries[min(i + _LOOK_AHEAD, last)], entries[i]
        prefetch(bins, ahead * columns)
        prefetch(bins, (ahead + 1) * columns - 1)
        prefetch(row_stats, ahead * 4)
        stats = row_stats[row, 0], row_stats[row, 1], row_stats[row, 2], row_stats[row, 3]
        for first in range(columns // 4):  # A loop of four is unrolled.
            for place in range(4):
                column = np.uint64(4 * first + place)
                add_four(cells, first_bins[column] + bins[row, column], stats)
        for other in range(np.uint64(columns // 4 * 4), np.uint64(columns)):
            add_four(cells, first_bins[other] + bins[row, other], stats)


@loop
def _complete(
    drafts: np.ndarray, first: int, stop: int, histograms: np.ndarray, first_bins: np.ndarray, cells: np.ndarray
) -> None:
    """Add some of the tasks' drafts up to cumulative histograms, and subtract each from its sibling's.

    `histograms` [draft, 2] says which those two are. A root's sibling is -1.
    """
    for number in range(first, min(stop, len(histograms))):
        own, sibling, draft = cells[histograms[number, 0]], cells[histograms[number, 1]], drafts[0, number]
        for task in range(1, len(drafts)):
            for place in range(len(own)):
                other = drafts[task, number, place]
                add_four(draft, place, (other[0], other[1], other[2], other[3]))
        for column in range(len(first_bins) - 1):
            a = b = c = d = 0
            for place in range(np.uint64(first_bins[column]), np.uint64(first_bins[column + 1])):
                a, b, c, d = a + draft[place, 0], b + draft[place, 1], c + draft[place, 2], d + draft[place, 3]
                own[place, 0], own[place, 1], own[place, 2], own[place, 3] = a, b, c, d
                if histograms[number, 1] >= 0:
                    add_four(sibling, place, (-a, -b, -c, -d))


@kernel
def _search(
    params: SplitParams,
    columns: np.ndarray,
    first_bins: np.ndarray,
    cells: np.ndarray,
    histograms: np.ndarray,
    totals: np.ndarray,
    drawn: np.ndarray,
    first_slot: int,
    stop_slot: int,
    tally: Tally,
    records: np.ndarray,
    listed: np.ndarray,
) -> None:
    """Write the best split of some slots, if its score is above 0. `columns` has [column, kind or direction]."""
    spare = np.empty((4, totals.shape[1]), np.int64)
    for slot in range(first_slot, stop_slot):
        total, split = totals[slot], records[slot]
        for column in drawn[slot]:
            kind, of_column = columns[column, 0], cells[histograms[slot], first_bins[column] : first_bins[column + 1]]
            total[DIRECTION], to_beat = columns[column, 1], max(split["score"], 0.0)
            if kind == NUMERIC:
                if params.statistics.any_cut_may_beat(of_column, total, to_beat):  # type: ignore[attr-defined]
                    offer_edge(params, column, of_column, None, total, -np.inf, spare, split)
                    split["listed"] *= split["column"] != column
            else:  # The last bin has the categories without one of their own, which are never listed.
                categories = LeafCategories(
                    column, kind, tally, write_tally(params.layout, kind, of_column[:-1], tally), to_beat
                )
                offer_categories(params, categories, total, split, listed)


@loop
def _sum_children(
    cells: np.ndarray,
    first_bins: np.ndarray,
    histograms: np.ndarray,
    records: np.ndarray,
    listed: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Write the sums [child, statistic] of some splits. If no row lacks the value, later ones go with most rows."""
    for number in range(len(records)):
        split, left, right = records[number], sums[2 * number], sums[2 * number + 1]
        of_column = cells[histograms[number], first_bins[split["column"]] : first_bins[split["column"] + 1]]
        last_left = max(int(np.int64(min(split["cut"], np.uint64(len(of_column))))) - 1, 0)
        for stat in range(4):
            left[stat] = of_column[last_left, stat] - of_column[MISSING, stat] * (split["missing"] == RIGHT)
            for key in listed[split["first_listed"] :][: split["listed"]]:
                left[stat] += of_column[key, stat] - of_column[key - 1, stat]
            right[stat] = of_column[-1, stat] - left[stat]
        if not of_column[MISSING, ROWS]:
            split["missing"] = LEFT if left[ROWS] > right[ROWS] else RIGHT


@loop
def _write_leaves(
    rows: _Rows, first_block: int, stop_block: int, trees: np.ndarray, leaves: np.ndarray, found: np.ndarray
) -> None:
    for block in range(first_block, stop_block):
        for number in range(len(leaves)):
            tree, leaf = trees[number], leaves[number]
            for row in rows.entries[tree, rows.ranges[block, leaf, 0] : rows.ranges[block, leaf, 1]]:
                found[tree, row] = leaf
