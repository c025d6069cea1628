"""Divide the counting of a level among tasks, and keep its histograms for the next level's subtractions."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from bigtree.builder.histograms.binned_shard import BinnedShard
from bigtree.builder.histograms.histogram import Counted, Histogram, HistogramPlan, complete, count
from bigtree.builder.histograms.joint import Group
from bigtree.builder.level import Level
from bigtree.builder.problem import Problem
from bigtree.builder.workspace import Workspace
from bigtree.lists.shard import Shard
from bigtree.runtime.packing import balanced
from bigtree.runtime.workers import INLINE, Workers

Histograms = dict[int, Histogram]  # by column
Scores = dict[int, np.ndarray]  # by column, and then by slot
Judge = Callable[[Histogram], np.ndarray | None]  # gives scores, in the task that completes a histogram

_CELL_COST = 4  # beside counting a row
_MANY_CELLS = 1 << 20  # Fewer do not repay a round of tasks.
_TASKS_PER_THREAD = 3  # where the columns are too few to be shared out evenly


class _Kept(NamedTuple):
    """The histograms that were counted last.

    Attributes:
        level: Their level, or None if only some of its leaves were counted.
        starts: The starts of each one's bins, by column.
    """

    level: Level | None
    histograms: Histograms
    starts: dict[int, np.ndarray]


def cell_count(histograms: Histograms) -> int:
    """Return the (slot, bin) pairs of some histograms."""
    return sum(histogram.stored.size // histogram.stats for histogram in histograms.values())


class HistogramCounter:
    """Makes the histograms of one level after the other, by subtraction where it can.

    Attributes:
        bins: Those of the shard's columns. A caller may change them between levels.
    """

    def __init__(self, problem: Problem, shard: Shard, workspace: Workspace) -> None:
        self._statistics, self._workspace = problem.statistics, workspace
        self.bins = BinnedShard(problem, shard, workspace)
        self._kept = _Kept(None, {}, {})

    def count(self, level: Level, whole: bool = True, judge: Judge | None = None) -> tuple[Histograms, Scores]:
        """Return each untallied column's histogram over the level's open leaves, and the scores that `judge` gives it.

        The next call subtracts from them if they are of a `whole` level, and if this one succeeds.
        """
        direct, columns = HistogramPlan.direct(level), self.bins.columns
        before, self._kept, histogram_plan = self._kept, _Kept(None, {}, {}), None
        if level.drawn is not None:  # A leaf's parent has other columns.
            del before
            return self.recount(level, np.unique(level.drawn).tolist(), judge)
        if whole and level.in_pairs and before.level and before.level.depth == level.depth - 1:
            histogram_plan = HistogramPlan.with_subtraction(level, before.level)
        if not histogram_plan or histogram_plan.slots > self._spare_slots(before):
            before = _Kept(None, {}, {})
        untallied = [n for n in range(len(columns)) if n not in self.bins.tallied]
        subtractable = [n for n in untallied if n in before.starts and _are_among(columns[n].starts, before.starts[n])]
        histograms, scores = self._count(level, histogram_plan or direct, subtractable, before, judge)
        del before
        self._kept = _Kept(level if whole else None, histograms, {n: columns[n].starts for n in histograms})
        scores |= self.recount(level, [n for n in untallied if n not in histograms], judge)[1]
        return dict(histograms), scores

    def recount(self, level: Level, columns: list[int], judge: Judge | None = None) -> tuple[Histograms, Scores]:
        """Do as `count` does for some columns, without subtraction."""
        drawn = None
        if level.drawn is not None:
            slots, offsets = level.slots_by_column(len(self.bins.columns))
            drawn = np.split(slots, offsets[1:-1])
        histograms, scores = self._count(level, HistogramPlan.direct(level, drawn), columns, self._kept, judge)
        self._kept.histograms.update(histograms)
        self._kept.starts.update({column: self.bins.columns[column].starts for column in columns})
        return histograms, scores

    def _spare_slots(self, kept: _Kept) -> int:
        """Return how many slots' histograms fit beside those that are kept, of which each process has its share."""
        held = cell_count(kept.histograms) // self._workspace.workers.processes
        return (self._workspace.plan.histogram_cells - held) // self.bins.cells

    def _count(
        self, level: Level, histogram_plan: HistogramPlan, columns: list[int], kept: _Kept, judge: Judge | None
    ) -> tuple[Histograms, Scores]:
        """Count some columns where the blocks are, and then add up each column's cells."""
        if not columns:
            return {}, {}
        workers, binned, layout = self._workspace.workers, self.bins.columns, self._statistics.layout
        sets = self._spare_slots(kept) // histogram_plan.slots  # of histograms that fit
        chunks, ways = self._grid(level, histogram_plan, columns, sets)
        # A cluster's worker keeps what it has counted until all columns are added up.
        store = self._workspace.scratch(fits=workers.share_memory or sets > ways)
        cell_type = layout.cell_type(max(level.shard.rows, level.sizes.max()))
        task = partial(count, self._statistics, histogram_plan, cell_type, store)
        counts = [partial(task, [[binned[column].map for column in group] for group in chunk]) for chunk in chunks]
        parents = kept.histograms if len(histogram_plan.subtractions) else {}
        tasks = [
            Counted(column, binned[column].starts, drafts, parents.get(column))
            for chunk, results in zip(
                chunks, workers.scan_each(counts, self.bins.blocks(level.shard), ways), strict=True
            )
            for column, *drafts in zip(chain(*chunk), *results, strict=True)
        ]
        finish = partial(_complete_and_judge, histogram_plan, layout.stats, judge)
        # All threads add up a column that has more than half of a thread's share of the cells.
        most = max(sum(task.cells for task in tasks) / (2 * workers.threads), _MANY_CELLS)
        large = {task.column: task for task in tasks if task.cells > most and workers.share_memory}
        results = workers.map(finish, [task for task in tasks if task.column not in large])
        results += [finish(task, workers) for task in large.values()]
        histograms = {histogram.column: histogram for histogram, _ in results}
        return histograms, {histogram.column: scores for histogram, scores in results if scores is not None}

    def _grid(
        self, level: Level, plan: HistogramPlan, columns: list[int], sets: int
    ) -> tuple[Sequence[Sequence[Group]], int]:
        """Return the chunks of groups of columns, and among how many tasks a process divides its blocks for each.

        Each of those tasks needs a set of histograms of its own.
        """
        workers, rows = self._workspace.workers, level.shard.size // self._workspace.workers.processes
        threads = -(-workers.threads // workers.processes)
        blocks = level.shard.rows // workers.processes // self._workspace.plan.block_rows
        groups, binned = self.bins.grouped(columns), self.bins.columns
        slots = [len(plan.drawn[group[0]]) if plan.drawn else plan.slots for group in groups]
        cells = [
            count * self._statistics.layout.stats * len(group) * len(binned[group[0]].starts)
            for group, count in zip(groups, slots, strict=True)
        ]
        # More ways shorten the counting of a column, but lengthen the one task that adds them up.
        ways = min(sets, math.isqrt(rows // max(*cells, 1)))
        if threads <= min(ways, blocks // 2) and threads * sum(cells) < rows:
            return [groups], threads  # This reads the class list only once.
        counted_rows = level.sizes[plan.leaf_to_slot >= 0] // workers.processes
        costs = [
            counted_rows[plan.slots_of(group[0])].sum() + _CELL_COST * size
            for group, size in zip(groups, cells, strict=True)
        ]
        chunks = balanced(groups, costs, threads)
        return chunks, max(1, min(_TASKS_PER_THREAD * threads // len(chunks) if len(chunks) < threads else 1, ways))


def _complete_and_judge(
    histogram_plan: HistogramPlan, stats: int, judge: Judge | None, task: Counted, workers: Workers = INLINE
) -> tuple[Histogram, np.ndarray | None]:
    histogram = complete(histogram_plan, stats, task, workers)
    return histogram, judge(histogram) if judge else None


def _are_among(starts: np.ndarray, others: np.ndarray) -> bool:
    """Return whether some bins can be made by merging others."""
    return starts is others or bool((others.take(others.searchsorted(starts), mode="clip") == starts).all())
