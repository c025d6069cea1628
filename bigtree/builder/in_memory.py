"""The scanner for a shard that fits in memory.

Each column is one list of items, in which a leaf's rows are a stretch in order of their keys. When a leaf is
split, its stretch is shared out among its children, so a level costs only as much as its open rows.

    list      a1 b1 a2 b2 a3 | c1 c2       a and b are children of the first leaf
    becomes   a1 a2 a3 | b1 b2 | c1 c2
"""

import numpy as np

from bigtree.builder.criteria import Rules, rows_in, split_score
from bigtree.builder.level import Level, Problem
from bigtree.builder.plan import Plan
from bigtree.builder.splits import Splits
from bigtree.builder.subsets import NUMERIC, Tally, offer_subset, stands_alone
from bigtree.builder.sweep import best_cut, label_of, pack, place_of, value_of
from bigtree.jit import kernel, loop
from bigtree.lists.class_list import group_rows
from bigtree.lists.keys import BEYOND, MISSING
from bigtree.lists.radix import sort_stretches
from bigtree.lists.shard import Shard
from bigtree.runtime.stopping import raise_if_stopped


class MemoryScanner:
    def __init__(self, problem: Problem, shard: Shard, plan: Plan) -> None:
        self._problem, self._shard, self._room = problem, shard, plan.nodes_in_memory
        self._kinds = np.array([attribute.kind for attribute in problem.attributes], np.int64)
        categories = max((attribute.ranges for attribute in problem.attributes if attribute.kind != NUMERIC), default=0)
        self._tally = Tally.with_room(min(categories, shard.rows), shard.counts.shape[1])
        self._lists = np.empty((len(problem.attributes), shard.rows), np.int64)
        self._starts = np.empty(0, np.int64)  # [leaf] where its stretch begins

    def suits(self, level: Level) -> bool:
        """Until the next level could bring more nodes than there is room for."""
        self._room -= len(level.counts)
        return 2 * len(level.open) <= self._room or len(level.open) == 1

    def best_splits(self, level: Level) -> Splits:
        raise_if_stopped()
        if len(level.parents):
            self._share_out(level)
        else:
            self._sort(level)
        splits = Splits(Splits.none(len(level.counts)).records, np.empty(self._shard.rows, np.uint32))
        records, rules = splits.records, self._problem.rules
        records["first_listed"] = self._starts  # A leaf cannot list more keys than it has rows.
        stretches = (self._lists, self._starts, level.counts, level.open)
        if len(numeric := np.flatnonzero(self._kinds == NUMERIC)):
            _scan_numbers(rules, numeric, *stretches, np.empty((2, level.counts.shape[1]), np.int64), records)
        if len(numeric) < len(self._kinds):
            _scan_categories(rules, self._kinds, *stretches, self._tally, *splits)

        by_row = np.flatnonzero(splits.found & (self._kinds[records["column"]] == NUMERIC) & (records["cut"] != BEYOND))
        columns, cuts = records["column"][by_row], records["cut"]
        for column in np.unique(columns):
            leaves = by_row[columns == column]
            cuts[leaves] = self._shard.blocks[0].keys[column].load()[cuts[leaves]]
        return splits

    def _sort(self, level: Level) -> None:
        words, bits, leaves = level.shard.class_list(), level.shard.label_bits, len(level.counts)
        grouped, offsets = group_rows(words, bits, np.arange(leaves + 1, dtype=np.uint32), leaves)
        labels, self._starts = (words & ((1 << bits) - 1)).astype(np.uint16), offsets[:-1]
        for kind, stored, items in zip(self._kinds, self._shard.blocks[0].keys, self._lists, strict=True):
            keys, rows = stored.load().take(grouped).astype(np.uint64), grouped.copy()
            sort_stretches(keys, rows, offsets)
            _fill(keys, rows, labels, kind == NUMERIC, items)

    def _share_out(self, level: Level) -> None:
        sizes, parents = level.sizes, level.parents
        before = np.cumsum(sizes) - sizes
        self._starts = self._starts[parents] + before - before[np.searchsorted(parents, parents)]
        first_children = np.unique(level.open & ~1)
        goes_right = (level.shard.class_list() >> level.shard.label_bits & 1).astype(np.uint8)
        starts, stops = self._starts[first_children], (self._starts + sizes)[first_children + 1]
        _share_out(self._lists, starts, stops, goes_right, np.empty(self._shard.rows + 1, np.int64))


@loop
def _fill(keys: np.ndarray, rows: np.ndarray, labels: np.ndarray, ranked: bool, items: np.ndarray) -> None:
    """A category's value is its key, and a number's is its rank. Either way, missing is 0."""
    rank, previous = 0, np.uint64(MISSING)
    for i in range(len(keys)):
        rank, previous = rank + (keys[i] != previous), keys[i]
        value = rank if ranked and keys[i] != MISSING else np.int64(keys[i])
        items[i] = pack(value, labels[rows[i]], rows[i])


@loop
def _share_out(
    lists: np.ndarray, starts: np.ndarray, stops: np.ndarray, goes_right: np.ndarray, spare: np.ndarray
) -> None:
    for column in range(len(lists)):
        for parent in range(len(starts)):
            items = lists[column, starts[parent] : stops[parent]]
            if value_of(items[0]) == value_of(items[-1]):
                continue  # No descendant will look past these equal values.
            left = right = np.uint64(0)
            for i in range(len(items)):  # Writing to both sides is cheaper than guessing one.
                item = items[i]
                items[left], spare[right], side = item, item, np.uint64(goes_right[place_of(item)])
                left, right = left + (side ^ np.uint64(1)), right + side
            rest = items[left:]
            for i in range(len(rest)):
                rest[i] = spare[i]


@loop
def _scan_numbers(
    rules: Rules,
    columns: np.ndarray,
    lists: np.ndarray,
    starts: np.ndarray,
    counts: np.ndarray,
    leaves: np.ndarray,
    spare: np.ndarray,
    records: np.ndarray,
) -> None:
    """Find each leaf's best cut, which is given as the row after it."""
    for column in columns:
        for leaf in leaves:
            total, split = counts[leaf], records[leaf]
            items = lists[column, starts[leaf] : starts[leaf] + rows_in(total)]
            if value_of(items[0]) != value_of(items[-1]) and _offer_cut(rules, items, total, spare[0], spare[1], split):
                split["column"] = column


@kernel
def _scan_categories(
    rules: Rules,
    kinds: np.ndarray,
    lists: np.ndarray,
    starts: np.ndarray,
    counts: np.ndarray,
    leaves: np.ndarray,
    tally: Tally,
    records: np.ndarray,
    listed: np.ndarray,
) -> None:
    for column in range(len(kinds)):
        for leaf in leaves[: 0 if kinds[column] == NUMERIC else len(leaves)]:
            total, kind = counts[leaf], kinds[column]
            items = lists[column, starts[leaf] : starts[leaf] + rows_in(total)]
            if value_of(items[0]) != value_of(items[-1]):
                alone = _count_categories(kind, items, tally)
                offer_subset(rules, column, kind, tally, alone, total, records[leaf], listed)


@loop
def _offer_cut(
    rules: Rules, items: np.ndarray, total: np.ndarray, passed: np.ndarray, missing: np.ndarray, split: np.void
) -> bool:
    passed[:], missing[:], skipped = 0, 0, 0
    while value_of(items[skipped]) == MISSING:
        missing[label_of(items[skipped])] += 1
        skipped += 1
    items = items[skipped:]
    best, after, missing_left = best_cut(rules, items, -1, passed, missing, total, split["score"])
    if skipped and split_score(rules, passed, total) > best:
        best, cut, missing_left = split_score(rules, passed, total), BEYOND, False
    elif after >= 0:
        cut = place_of(items[after])
    else:
        return False
    split["score"], split["cut"], split["missing_left"] = best, cut, missing_left
    return True


@loop
def _count_categories(kind: int, items: np.ndarray, tally: Tally) -> int:
    """Tally the categories that stand alone, and return their number."""
    alone, start = 0, 0
    while start < len(items):
        key, counts, stop = value_of(items[start]), tally.counts[alone], start
        tally.keys[alone], counts[:] = key, 0
        while stop < len(items) and value_of(items[stop]) == key:
            counts[label_of(items[stop])] += 1
            stop += 1
        alone, start = alone + stands_alone(kind, stop - start), stop
    return alone
