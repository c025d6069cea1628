"""The scanner for a shard of any size: count, bound, and sweep only what can still win."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bigtree.builder.bounds import live_ranges
from bigtree.builder.criteria import Rules
from bigtree.builder.edges import best_edges
from bigtree.builder.histograms import Census, Stretch, complete, count
from bigtree.builder.level import Level, Problem
from bigtree.builder.site import Site
from bigtree.builder.splits import Splits, best_of
from bigtree.builder.sweeper import Sweeper
from bigtree.builder.walk import Bounded, Slots
from bigtree.lists.attribute_list import Ranged, ranged_by_key, ranged_by_sample
from bigtree.lists.ranges import may_differ
from bigtree.lists.shard import Shard
from bigtree.lists.store import Store, Stored


class _Histograms(NamedTuple):
    leaves: np.ndarray  # [slot]
    slots: int  # with the spare ones
    columns: Sequence[Stored]
    store: Store


class StreamedScanner:
    def __init__(self, problem: Problem, shard: Shard, site: Site) -> None:
        self._problem, self._site = problem, site
        with site.workers.progress.phase("finding ranges", shard.rows):
            self._ranged = _ranged_columns(problem, shard, site)
        self._sweeper = Sweeper(problem, self._ranged, site)
        self._before: _Histograms | None = None  # those of the level before, if they all fitted at once

    def suits(self, level: Level) -> bool:
        return self._site.plan.keeps_streaming(self._problem, level, self._sweeper.picked_rows)

    def best_splits(self, level: Level) -> Splits:
        room, self._sweeper.picked_rows = self._site.plan.max_slots, 0
        if self._before:
            census = Census.with_subtraction(level, self._before.leaves)
            if self._before.slots + census.slots <= room:
                return self._scan(level, census)
        found = []
        for first in range(0, len(level.open), room):
            self._keep(None)
            group = replace(level, open=level.open[first : first + room])
            found.append((group.open, self._scan(group, Census.direct(group)).take(group.open)))
        if len(found) > 1:
            self._keep(None)
        return best_of(found, len(level.counts))

    def _scan(self, level: Level, census: Census) -> Splits:
        rules, workers, leaves = self._problem.rules, self._site.workers, len(level.counts)
        store, totals = self._site.scratch(fits=True), level.counts[level.open]
        histograms, at_edges = self._count(level, census, store)
        self._keep(_Histograms(level.open, census.slots, histograms, store))

        floors = at_edges.records["score"][level.open]
        tasks = [
            (column, ranged.starts, histograms[column])
            for column, ranged in enumerate(self._ranged)
            if self._problem.attributes[column].needs_sort
        ]
        lowered = floors if self._site.plan.bounds else np.full_like(floors, -np.inf)
        bounded = [each for each in workers.map(partial(_bound, rules, totals, lowered, store), tasks) if each]

        inside = self._sweeper.sweep(level.shard, Slots(level.open, totals, floors, level.leaf_to_slot), bounded)
        return best_of([(np.arange(leaves), at_edges), *inside], leaves)

    def _count(self, level: Level, census: Census, store: Store) -> tuple[list[Stored], Splits]:
        """Every column's histogram, and the best splits at their edges."""
        shard, workers, ranged = level.shard, self._site.workers, self._ranged
        shares = workers.shares(range(len(ranged)))
        grid = [
            (columns, blocks) for columns in shares for blocks in workers.runs(range(len(shard.blocks)), len(shares))
        ]
        stretches = [
            Stretch(
                [shard.blocks[block].words for block in blocks],
                [[ranged[column].numbers[block] for block in blocks] for column in columns],
                [len(ranged[column].starts) for column in columns],
            )
            for columns, blocks in grid
        ]
        task = partial(count, census, shard.counts.shape[1], np.int32 if shard.rows < 2**31 else np.int64, store)
        counted: list[list[Stored]] = [[] for _ in ranged]
        for (columns, _), results in zip(grid, workers.map(task, stretches), strict=True):
            for column, cells in zip(columns, results, strict=True):
                counted[column].append(cells)

        before = self._before.columns if self._before else [None] * len(ranged)
        tasks = [(column, each.starts, counted[column], before[column]) for column, each in enumerate(ranged)]
        settled = workers.map(partial(_settle, self._problem, census, level.counts[level.open], store), tasks)
        at_edges = best_of([(level.open, splits) for _, splits in settled], len(level.counts))
        return [histogram for histogram, _ in settled], at_edges

    def _keep(self, histograms: _Histograms | None) -> None:
        if self._before:
            self._before.store.clear()
        self._before = histograms


def _ranged_columns(problem: Problem, shard: Shard, site: Site) -> list[Ranged]:
    columns = [column for column, attribute in enumerate(problem.attributes) if attribute.needs_sort]
    sampled = dict(zip(columns, ranged_by_sample(shard, columns, site.store, site.workers), strict=True))
    return [
        sampled.get(column) or ranged_by_key(shard, column, attribute.largest_key)
        for column, attribute in enumerate(problem.attributes)
    ]


def _settle(
    problem: Problem,
    census: Census,
    totals: np.ndarray,
    store: Store,
    task: tuple[int, np.ndarray, list[Stored], Stored | None],
) -> tuple[Stored, Splits]:
    column, starts, counted, before = task
    histogram = complete(census, totals.shape[1], counted, before)
    splits = best_edges(problem.rules, column, problem.attributes[column].kind, starts, histogram, totals)
    return store.put(histogram.ravel()), splits


def _bound(
    rules: Rules, totals: np.ndarray, floors: np.ndarray, store: Store, task: tuple[int, np.ndarray, Stored]
) -> Bounded | None:
    column, starts, histogram = task
    cells = histogram.load().reshape(-1, totals.shape[1], len(starts))
    live, live_rows = live_ranges(rules, np.flatnonzero(may_differ(starts)), cells, totals, floors)
    return Bounded(column, histogram, store.put(live.ravel()), live_rows) if live_rows.any() else None
