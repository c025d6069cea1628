"""The scanner for a shard of any size: count, bound, and sweep only what can still win."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bigtree.builder.bounds import Bounded, bound
from bigtree.builder.edges import best_edges
from bigtree.builder.histograms import Census, Histogram, Stretch, complete, count
from bigtree.builder.level import Level, Problem
from bigtree.builder.site import Site
from bigtree.builder.splits import Splits, best_of
from bigtree.builder.sweeper import Sweeper
from bigtree.builder.walk import Slots
from bigtree.lists.attribute_list import Ranged, ranged_by_key, ranged_by_sample
from bigtree.lists.ranges import RANGES
from bigtree.lists.shard import Shard
from bigtree.runtime.workers import deal
from bigtree.storage.store import Store, Stored


class _Counted(NamedTuple):
    leaves: np.ndarray  # [slot]
    slots: int  # with the spare ones
    histograms: dict[int, Histogram]
    store: Store


class StreamedScanner:
    def __init__(self, problem: Problem, shard: Shard, site: Site) -> None:
        self._problem, self._site = problem, site
        self._ranged = _ranged_columns(problem, shard, site)
        self._refined: set[int] = set()
        self._sweeper = Sweeper(problem, self._ranged, site)
        self._before: _Counted | None = None  # the level before, if its histograms all fitted at once

    def suits(self, level: Level) -> bool:
        return self._site.plan.keeps_streaming(self._problem, level, self._cells, self._sweeper.picked_rows)

    def best_splits(self, level: Level) -> Splits:
        room, self._sweeper.picked_rows = self._site.plan.slots(self._cells), 0
        if len(level.open) > room:
            return self._scan_in_groups(level, room)
        if self._before:
            census = Census.with_subtraction(level, self._before.leaves)
            if self._before.slots + census.slots <= room:
                return self._scan(level, census)
        self._keep(None)
        return self._scan(level, Census.direct(level))

    def _scan_in_groups(self, level: Level, room: int) -> Splits:
        found = []
        for first in range(0, len(level.open), room):
            self._keep(None)
            group = replace(level, open=level.open[first : first + room])
            found.append((group.open, self._scan(group, Census.direct(group), may_refine=False).take(group.open)))
        self._keep(None)
        return best_of(found, len(level.counts))

    def _scan(self, level: Level, census: Census, may_refine: bool = True) -> Splits:
        leaves, store = len(level.counts), self._site.scratch(fits=True)
        histograms, found = self._count(level, census, range(len(self._ranged)), store)
        self._keep(_Counted(level.open, census.slots, histograms, store))
        best = best_of(found, leaves)
        bounded = self._bound(level, best, histograms, store)

        if may_refine and (refined := self._refine(level, bounded)):
            finer, found = self._count(level, Census.direct(level), refined, store)
            histograms |= finer
            best = best_of([(np.arange(leaves), best), *found], leaves)
            bounded = [each for each in bounded if each.column not in finer] + self._bound(level, best, finer, store)

        slots = Slots(level.open, level.counts[level.open], best.records["score"][level.open], level.leaf_to_slot)
        return best_of([(np.arange(leaves), best), *self._sweeper.sweep(level.shard, slots, bounded)], leaves)

    def _count(
        self, level: Level, census: Census, columns: Sequence[int], store: Store
    ) -> tuple[dict[int, Histogram], list[tuple[np.ndarray, Splits]]]:
        """The columns' histograms, and the best splits at their edges."""
        shard, workers, ranged, classes = level.shard, self._site.workers, self._ranged, level.counts.shape[1]
        grid = self._grid(shard, census, columns)
        stretches = [
            Stretch(
                [shard.blocks[block].words for block in blocks],
                [[ranged[column].numbers[block] for block in blocks] for column in share],
                [len(ranged[column].starts) for column in share],
            )
            for share, blocks in grid
        ]
        task = partial(count, census, classes, np.int32 if shard.rows < 2**31 else np.int64, store)
        counted: dict[int, list[Stored]] = {column: [] for column in columns}
        for (share, _), results in zip(grid, workers.map(task, stretches), strict=True):
            for column, cells in zip(share, results, strict=True):
                counted[column].append(cells)

        tasks = []
        for column, (cells, *more) in counted.items():
            before = self._before.histograms[column].stored if self._before and len(census.subtractions) else None
            tasks.append((Histogram(column, classes, ranged[column].starts, cells), more, before))
        settled = workers.map(partial(_settle, self._problem, census, level.counts[level.open], store), tasks)
        return {each.column: each for each, _ in settled}, [(level.open, splits) for _, splits in settled]

    def _grid(self, shard: Shard, census: Census, columns: Sequence[int]) -> list[tuple[Sequence[int], Sequence[int]]]:
        """Columns and blocks for each counting task. Each share of the blocks takes its own set of histograms."""
        workers, blocks = self._site.workers, range(len(shard.blocks))
        room = self._site.plan.slots(self._cells) - (self._before.slots if self._before else 0)
        sets, cells = room // census.slots, census.slots * shard.counts.shape[1] * self._cells
        if workers.threads <= min(sets, len(blocks) // 2) and workers.threads * cells < shard.rows:
            return [(columns, share) for share in workers.shares(blocks)]  # This reads the class list only once.
        ways = -(-workers.threads // len(columns))
        block_shares = deal(blocks, min(ways, sets) if workers.share_memory else ways)
        return [(hand, share) for hand in workers.shares(columns) for share in block_shares]

    def _bound(self, level: Level, best: Splits, histograms: dict[int, Histogram], store: Store) -> list[Bounded]:
        floors = best.records["score"][level.open] if self._site.plan.bounds else np.full(len(level.open), -np.inf)
        task = partial(bound, self._problem.rules, level.counts[level.open], floors, store)
        numeric = [each for column, each in histograms.items() if self._problem.attributes[column].needs_sort]
        return [each for each in self._site.workers.map(task, numeric) if each]

    def _refine(self, level: Level, bounded: list[Bounded]) -> list[int]:
        """Give finer ranges to columns in which the bound rules out too little. A sorted list is tied to its own."""
        cells, by_size = self._cells, dict[int, list[int]]()
        for each in sorted(bounded, key=lambda each: -each.live_share):
            settled = each.column in self._refined or self._sweeper.has_list(each.column)
            if not settled and (size := self._site.plan.finer_ranges(self._problem, level, each.live_share, cells)):
                by_size.setdefault(size, []).append(each.column)
                cells += size
        for size, columns in by_size.items():
            for column, ranged in zip(columns, _sampled(level.shard, columns, size, self._site), strict=True):
                self._ranged[column] = ranged
                self._refined.add(column)
        return [column for columns in by_size.values() for column in columns]

    @property
    def _cells(self) -> int:
        return sum(len(ranged.starts) for ranged in self._ranged)

    def _keep(self, counted: _Counted | None) -> None:
        if self._before:
            self._before.store.clear()
        self._before = counted


def _ranged_columns(problem: Problem, shard: Shard, site: Site) -> list[Ranged]:
    columns = [column for column, attribute in enumerate(problem.attributes) if attribute.needs_sort]
    sampled = dict(zip(columns, _sampled(shard, columns, RANGES, site), strict=True))
    return [
        sampled.get(column) or ranged_by_key(shard, column, attribute.largest_key)
        for column, attribute in enumerate(problem.attributes)
    ]


def _sampled(shard: Shard, columns: list[int], ranges: int, site: Site) -> list[Ranged]:
    def compute(store: Store) -> list[Ranged]:
        return ranged_by_sample(shard, columns, ranges, store, site.workers)

    return site.lists.within("ranges", columns, ranges).step([Ranged], site.store, compute) if columns else []


def _settle(
    problem: Problem,
    census: Census,
    totals: np.ndarray,
    store: Store,
    task: tuple[Histogram, list[Stored], Stored | None],
) -> tuple[Histogram, Splits]:
    histogram = complete(census, store, *task)
    return histogram, best_edges(problem.rules, problem.attributes[histogram.column].kind, histogram, totals)
