"""The scanner for a shard of any size: count, bound, and sweep only what can still win."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bigtree.builder.bounds import Bounded, bound
from bigtree.builder.criteria import Rules
from bigtree.builder.edges import best_edges
from bigtree.builder.histograms import Census, Histogram, Stretch, complete, count
from bigtree.builder.level import Level
from bigtree.builder.problem import Problem
from bigtree.builder.site import Site
from bigtree.builder.splits import Found, Splits, best_of
from bigtree.builder.sweeper import Sweeper
from bigtree.builder.walk import Slots
from bigtree.lists.attribute_list import Ranged, ranged_by_key, ranged_by_sample
from bigtree.lists.ranges import RANGES
from bigtree.lists.shard import Shard
from bigtree.runtime.workers import deal
from bigtree.storage.journal import FORGETFUL, Journal
from bigtree.storage.store import Store, Stored


class _Counted(NamedTuple):
    level: Level
    slots: int  # with the spare ones
    histograms: dict[int, Histogram]
    store: Store


class StreamedScanner:
    def __init__(self, problem: Problem, shard: Shard, site: Site) -> None:
        """The site's kept lists are those of this shard. A later level may come with other keys."""
        self._problem, self._first_keys, self._first_site = problem, shard.blocks[0].keys, site
        self._keys: list[Stored] = []
        self._before: _Counted | None = None  # the level before, if its histograms all fitted at once

    def suits(self, level: Level) -> bool:
        return self._site.plan.keeps_streaming(self._problem, level, self._cells, self._sweeper.picked_rows)

    def candidates(self, level: Level) -> Splits:
        if level.shard.blocks[0].keys is not self._keys:
            self._prepare(level.shard)
        self._coarsen(level)
        room, self._sweeper.picked_rows = self._site.plan.slots(self._cells), 0
        if len(level.open) > room:
            return self._scan_in_groups(level, room)
        if self._before and level.in_pairs:
            census = Census.with_subtraction(level, self._before.level)
            if self._before.slots + census.slots <= room:
                return self._scan(level, census)
        self._keep(None)
        return self._scan(level, Census.direct(level))

    def _prepare(self, shard: Shard) -> None:
        if self._keys:
            self._keep(None)
            self._site.store.clear()
        self._keys, site = shard.blocks[0].keys, self._first_site
        self._site: Site = replace(
            site, store=site.scratch(), lists=site.lists if self._keys is self._first_keys else FORGETFUL
        )
        self._ranged, self._refined = _ranged_columns(self._problem, shard, self._site), set[int]()
        self._coarse: dict[int, Ranged] = {}  # of the columns that have finer ranges
        self._live_rows = Counter[int]()  # of each column, in this level
        self._sweeper = Sweeper(self._problem, self._ranged, self._site)

    def _scan_in_groups(self, level: Level, room: int) -> Splits:
        found = []
        for first in range(0, len(level.open), room):
            self._keep(None)
            group = replace(level, open=level.open[first : first + room])
            found.append(self._scan(group, Census.direct(group), may_refine=False))
        self._keep(None)
        return Splits.joined(found)

    def _scan(self, level: Level, census: Census, may_refine: bool = True) -> Splits:
        size, contests, store = len(level.open), self._problem.contests, self._site.scratch(fits=True)
        totals, owners = self._problem.totals(level.leaves, level.open), np.arange(size).repeat(contests)
        anew = (
            [
                n
                for n, each in self._before.histograms.items()
                if not np.array_equal(each.starts, self._ranged[n].starts)
            ]
            if self._before
            else []
        )
        histograms, found = self._count(
            level, totals, census, [n for n in range(len(self._ranged)) if n not in anew], store
        )
        coarser, more = self._count(level, totals, Census.direct(level), anew, store)
        histograms, found = histograms | coarser, found + more
        self._keep(_Counted(level, census.slots, histograms, store))
        best = best_of(found, size, contests)
        bounded = self._bound(totals, best, histograms, store)

        if may_refine and self._problem.has_bounds and (refined := self._refine(level, bounded)):
            finer, found = self._count(level, totals, Census.direct(level), refined, store)
            histograms |= finer
            best = best_of([(owners, best), *found], size, contests)
            bounded = [each for each in bounded if each.column not in finer] + self._bound(totals, best, finer, store)

        self._live_rows.update({each.column: int(each.live_rows.sum()) for each in bounded})
        slots = Slots(totals, self._floors(best), level.leaf_to_slot, level.leaves.frames)
        return best_of([(owners, best), *self._sweeper.sweep(level, slots, bounded)], size, contests)

    def _count(
        self, level: Level, totals: np.ndarray, census: Census, columns: Sequence[int], store: Store
    ) -> tuple[dict[int, Histogram], list[Found]]:
        """The columns' histograms, and the best splits at their edges."""
        if not columns:
            return {}, []
        shard, workers, ranged, layout = level.shard, self._site.workers, self._ranged, self._problem.layout
        grid = self._grid(shard, census, columns)
        stretches = [
            Stretch(
                [shard.blocks[block].words for block in blocks],
                [shard.blocks[block].outcomes for block in blocks if layout.parts],
                [[ranged[column].numbers[block] for block in blocks] for column in share],
                [len(ranged[column].starts) for column in share],
            )
            for share, blocks in grid
        ]
        task = partial(count, layout, census, layout.cell_type(shard.rows), store)
        counted: dict[int, list[Stored]] = {column: [] for column in columns}
        for (share, _), results in zip(grid, workers.map(task, stretches), strict=True):
            for column, cells in zip(share, results, strict=True):
                counted[column].append(cells)

        tasks = []
        for column, (cells, *more) in counted.items():
            before = self._before.histograms[column].stored if self._before and len(census.subtractions) else None
            histogram = Histogram(column, layout.lines, ranged[column].starts, cells)
            tasks.append((self._problem.attributes[column].kind, histogram, more, before))
        settled = workers.map(partial(_settle, self._problem.rules, census, totals, store), tasks)
        return {each.column: each for each, _ in settled}, [(np.arange(len(totals)), splits) for _, splits in settled]

    def _grid(self, shard: Shard, census: Census, columns: Sequence[int]) -> list[tuple[Sequence[int], Sequence[int]]]:
        """Columns and blocks for each counting task. Each share of the blocks takes its own set of histograms."""
        workers, blocks = self._site.workers, range(len(shard.blocks))
        room = self._site.plan.slots(self._cells) - (self._before.slots if self._before else 0)
        sets, cells = room // census.slots, census.slots * self._problem.layout.lines * self._cells
        if workers.threads <= min(sets, len(blocks) // 2) and workers.threads * cells < shard.rows:
            return [(columns, share) for share in workers.shares(blocks)]  # This reads the class list only once.
        ways = -(-workers.threads // len(columns))
        block_shares = deal(blocks, min(ways, sets) if workers.share_memory else ways)
        return [(hand, share) for hand in workers.shares(columns) for share in block_shares]

    def _floors(self, best: Splits) -> np.ndarray:
        floors = best.records["score"].reshape(-1, self._problem.contests)
        return floors.copy() if self._problem.has_bounds and self._site.plan.bounds else np.full(floors.shape, -np.inf)

    def _bound(self, totals: np.ndarray, best: Splits, histograms: dict[int, Histogram], store: Store) -> list[Bounded]:
        task = partial(bound, self._problem.rules, totals, self._floors(best), store)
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
            for column, ranged in zip(
                columns, _sampled(level.shard, columns, size, self._site, FORGETFUL), strict=True
            ):
                self._coarse[column], self._ranged[column] = self._ranged[column], ranged
                self._refined.add(column)
        return [column for columns in by_size.values() for column in columns]

    def _coarsen(self, level: Level) -> None:
        """Take finer ranges back, for good, once the leaves are too small to fill them."""
        for column in [each for each in self._coarse if not self._sweeper.has_list(each)]:
            size, live_rows = len(self._ranged[column].starts), self._live_rows[column]
            if not self._site.plan.keeps_finer_ranges(self._problem, level, live_rows, size):
                self._ranged[column] = self._coarse.pop(column)
        self._live_rows.clear()

    @property
    def _cells(self) -> int:
        return sum(len(ranged.starts) for ranged in self._ranged)

    def _keep(self, counted: _Counted | None) -> None:
        if self._before:
            self._before.store.clear()
        self._before = counted


def _ranged_columns(problem: Problem, shard: Shard, site: Site) -> list[Ranged]:
    columns = [column for column, attribute in enumerate(problem.attributes) if attribute.needs_sort]
    sampled = dict(zip(columns, _sampled(shard, columns, RANGES, site, site.lists), strict=True))
    return [
        sampled.get(column) or ranged_by_key(shard, column, attribute.largest_key)
        for column, attribute in enumerate(problem.attributes)
    ]


def _sampled(shard: Shard, columns: list[int], ranges: int, site: Site, journal: Journal) -> list[Ranged]:
    def compute(store: Store) -> list[Ranged]:
        return ranged_by_sample(shard, columns, ranges, store, site.workers)

    return journal.within("ranges", columns, ranges).step([Ranged], site.store, compute) if columns else []


def _settle(
    rules: Rules,
    census: Census,
    totals: np.ndarray,
    store: Store,
    task: tuple[int, Histogram, list[Stored], Stored | None],
) -> tuple[Histogram, Splits]:
    kind, draft, more, before = task
    histogram = complete(census, store, draft, more, before)
    return histogram, best_edges(rules, kind, histogram, totals)
