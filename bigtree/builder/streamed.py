"""The scanner for a shard of any size: count, bound, and sweep only what can still win."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from bigtree.builder.bounds import live_ranges
from bigtree.builder.edges import best_edges
from bigtree.builder.histograms import Census, count
from bigtree.builder.level import Level, Problem
from bigtree.builder.plan import Plan
from bigtree.builder.splits import Splits, best_of
from bigtree.builder.walk import walk
from bigtree.lists.attribute_list import AttributeList, sorted_lists, unsorted_list
from bigtree.lists.shard import Shard
from bigtree.lists.store import Store
from bigtree.workers import Workers


class StreamedScanner:
    def __init__(self, problem: Problem, shard: Shard, plan: Plan, store: Store, workers: Workers) -> None:
        self._problem, self._shard, self._plan, self._workers = problem, shard, plan, workers
        self._lists = _attribute_lists(problem, shard, plan, store, workers)
        self._histograms = [np.empty((0, 0, 0), np.int32) for _ in self._lists]
        self._open_before = np.empty(0, np.int64)

    def suits(self, level: Level) -> bool:
        return self._plan.keeps_streaming(self._problem, self._shard.rows, level)

    def best_splits(self, level: Level) -> Splits:
        workers, leaves, columns = self._workers, len(level.counts), range(len(self._lists))
        counted = workers.map(partial(self._count, level, Census.of(level, self._open_before)), workers.shares(columns))
        self._open_before = level.open
        at_edges = best_of([(level.open, splits) for share in counted for splits in share], leaves)

        floors = at_edges.records["score"][level.open]
        sorted_columns = [column for column in columns if self._lists[column].segments]
        bounded = workers.map(partial(self._bound, level.counts[level.open], floors), sorted_columns)
        walks = [
            (column, self._histograms[column], live, segments)
            for column, live in zip(sorted_columns, bounded, strict=True)
            for segments in self._lists[column].segments
            if live[segments[0].ranges].any()
        ]
        inside = workers.map(partial(walk, self._problem.rules, self._shard, level, floors), walks)
        return best_of([(np.arange(leaves), at_edges), *inside], leaves)

    def _count(self, level: Level, census: Census, columns: Sequence[int]) -> list[Splits]:
        """Replace the columns' histograms, and return the best splits at their edges."""
        lists, before = [self._lists[column] for column in columns], [self._histograms[column] for column in columns]
        for column, histogram in zip(columns, count(self._shard, level, census, lists, before), strict=True):
            self._histograms[column] = histogram
        rules, attributes, totals = self._problem.rules, self._problem.attributes, level.counts[level.open]
        return [
            best_edges(rules, column, attributes[column].kind, each.starts, self._histograms[column], totals)
            for column, each in zip(columns, lists, strict=True)
        ]

    def _bound(self, totals: np.ndarray, floors: np.ndarray, column: int) -> np.ndarray:
        ranges = np.concatenate([segments[0].ranges for segments in self._lists[column].segments])
        floors = floors if self._plan.bounds else np.full_like(floors, -np.inf)
        return live_ranges(self._problem.rules, ranges, self._histograms[column], totals, floors)


def _attribute_lists(problem: Problem, shard: Shard, plan: Plan, store: Store, workers: Workers) -> list[AttributeList]:
    """Sorted a few columns at a time, so that only their runs take up room at once."""
    lists, unsorted = {}, []
    for column, attribute in enumerate(problem.attributes):
        if attribute.needs_sort:
            unsorted.append(column)
        else:
            lists[column] = unsorted_list(shard, column, attribute.largest_key)
    at_once = max(1, 8 * workers.threads * plan.segment_rows // shard.rows)
    for first in range(0, len(unsorted), at_once):
        columns, spill = unsorted[first : first + at_once], store.section()
        with workers.progress.phase(f"sorting column {first + 1} of {len(unsorted)}", shard.rows):
            lists |= zip(columns, sorted_lists(shard, columns, plan.segment_rows, store, spill, workers), strict=True)
        spill.clear()
    return [lists[column] for column in range(len(lists))]
