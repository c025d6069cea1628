"""Attribute lists: a column's rows in order of their keys, made by an external distribution sort.

Each block is first dealt into ranges, which makes it a **run**. A few neighbouring ranges are then gathered
from all runs and sorted in memory, which makes them a **segment** of the list. A range too large for that is
dealt into narrower ranges in turn, and so fills several segments.

An entry takes four bytes, `row << 1 | new`, where `new` says that the key differs from the one before it.
A range with only one value has no cut inside, so the list leaves it out.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from bigtree.jit import kernel
from bigtree.lists.radix import sort_stretches
from bigtree.lists.ranges import RANGES, choose_ranges, may_differ, range_numbers
from bigtree.lists.shard import Block, Shard
from bigtree.lists.store import Store, Stored
from bigtree.workers import Workers

MAX_SHARD_ROWS = 2**31


class Segment(NamedTuple):
    entries: Stored
    ranges: np.ndarray  # the numbers of the ranges that it holds
    offsets: np.ndarray  # where each of them starts, and where the last ends


@dataclass(frozen=True)
class AttributeList:
    starts: np.ndarray  # [range] its lowest key
    numbers: list[Stored]  # [block][row] the row's range
    segments: list[list[Segment]]  # in order; those that share a range are in one inner list


class _Run(NamedTuple):
    keys: Stored
    rows: Stored
    offsets: np.ndarray  # [range] where it starts

    def cut(self, first: int, stop: int) -> tuple[Stored, Stored]:
        start, end = self.offsets[first], self.offsets[stop]
        return self.keys.slice(start, end), self.rows.slice(start, end)


def unsorted_list(shard: Shard, column: int, largest_key: int) -> AttributeList:
    """For categories and small integers, each key is a range of its own, and nothing needs sorting."""
    return AttributeList(np.arange(largest_key + 1, dtype=np.uint64), [b.keys[column] for b in shard.blocks], [])


def sorted_lists(
    shard: Shard, columns: Sequence[int], segment_rows: int, store: Store, spill: Store, workers: Workers
) -> list[AttributeList]:
    """Sort some columns side by side. Their runs wait in `spill`."""
    all_starts = workers.map(choose_ranges, [[block.keys[column] for block in shard.blocks] for column in columns])
    tasks = [
        (block, column, starts) for column, starts in zip(columns, all_starts, strict=True) for block in shard.blocks
    ]
    dealt = iter(workers.map(partial(_deal_block, store, spill), tasks))

    lists, sorts = [], []
    for starts in all_starts:
        numbers, runs = zip(*(next(dealt) for _ in shard.blocks), strict=True)
        lists.append(AttributeList(starts, list(numbers), []))
        sorts += [(lists[-1], (runs, first, stop)) for first, stop in _bundles(runs, segment_rows)]
    results = workers.map(partial(_sort_ranges, segment_rows, store, spill), [task for _, task in sorts])
    for (attribute_list, _), segments in zip(sorts, results, strict=True):
        if segments:
            attribute_list.segments.append(segments)
    return lists


def _deal_block(store: Store, spill: Store, task: tuple[Block, int, np.ndarray]) -> tuple[Stored, _Run]:
    block, column, starts = task
    keys = block.keys[column].load()
    numbers = range_numbers(keys, starts)
    rows = np.arange(block.start, block.stop, dtype=np.uint32)
    return store.put(numbers), _run(keys, rows, numbers, may_differ(starts), spill)


def _run(keys: np.ndarray, rows: np.ndarray, numbers: np.ndarray, wanted: np.ndarray, spill: Store) -> _Run:
    keys, rows, offsets = _deal(keys, rows, numbers, wanted)
    return _Run(spill.put(keys), spill.put(rows), offsets)


def _bundles(runs: Sequence[_Run], segment_rows: int) -> Iterator[tuple[int, int]]:
    """Stretches of ranges that fill a segment. A range that overfills one stands alone."""
    offsets = np.sum([run.offsets for run in runs], axis=0)
    first = 0
    while first < len(offsets) - 1:
        stop = max(int(np.searchsorted(offsets, offsets[first] + segment_rows, side="right")) - 1, first + 1)
        if offsets[stop] > offsets[first]:
            yield first, stop
        first = stop


def _sort_ranges(segment_rows: int, store: Store, spill: Store, task: tuple[Sequence[_Run], int, int]) -> list[Segment]:
    runs, first, stop = task
    if sum(run.offsets[stop] - run.offsets[first] for run in runs) > segment_rows:
        stretches = _sort_large_range([run.cut(first, stop) for run in runs], segment_rows, spill)
        return [Segment(store.put(entries), np.array([first]), np.array([0, len(entries)])) for entries in stretches]
    entries, offsets, varied = _sort_in_memory(runs, first, stop)
    sizes = np.diff(offsets)
    if not varied.any():
        return []
    if sizes[~varied].any():
        entries = entries[np.repeat(varied, sizes)]
    return [Segment(store.put(entries), first + np.flatnonzero(varied), np.append(0, np.cumsum(sizes[varied])))]


def _sort_large_range(pieces: list[tuple[Stored, Stored]], segment_rows: int, spill: Store) -> Iterator[np.ndarray]:
    pieces = [(keys, rows) for keys, rows in pieces if keys.size]
    starts = choose_ranges([keys for keys, _ in pieces])
    everything = np.ones(len(starts), bool)
    runs = [_run(k.load(), rows.load(), range_numbers(k.load(), starts), everything, spill) for k, rows in pieces]
    for first, stop in _bundles(runs, segment_rows):
        pieces = [run.cut(first, stop) for run in runs if run.offsets[stop] > run.offsets[first]]
        if sum(keys.size for keys, _ in pieces) <= segment_rows:
            yield _sort_in_memory(runs, first, stop)[0]
        elif may_differ(starts)[first]:
            yield from _sort_large_range(pieces, segment_rows, spill)
        else:
            for number, (_, rows) in enumerate(pieces):
                entries = rows.load() << 1
                entries[0] |= number == 0
                yield entries


def _sort_in_memory(runs: Sequence[_Run], first: int, stop: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The entries of some ranges, where each range starts, and which hold more than one value."""
    run_offsets = [run.offsets[first : stop + 1] - run.offsets[first] for run in runs]
    offsets = np.sum(run_offsets, axis=0)
    keys, rows, cursors = np.empty(offsets[-1], np.uint64), np.empty(offsets[-1], np.uint32), offsets.copy()
    for run, within in zip(runs, run_offsets, strict=True):
        run_keys, run_rows = run.cut(first, stop)
        _gather(run_keys.load(), run_rows.load(), within, keys, rows, cursors)
    sort_stretches(keys, rows, offsets)
    rows <<= 1
    rows[0] |= 1
    rows[1:] |= keys[1:] != keys[:-1]
    varied = (np.diff(offsets) > 1) & (keys.take(offsets[:-1], mode="clip") != keys[offsets[1:] - 1])
    return rows, offsets, varied


@kernel
def _deal(
    keys: np.ndarray, rows: np.ndarray, numbers: np.ndarray, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Keys and rows of the wanted ranges, range after range, and where each range starts."""
    sizes = np.zeros(RANGES, np.int64)
    for number in numbers:
        sizes[number] += 1
    offsets = np.zeros(len(wanted) + 1, np.int64)
    for number in range(len(wanted)):
        offsets[number + 1] = offsets[number] + sizes[number] * wanted[number]
    kept, cursors = offsets[-1], np.empty(RANGES, np.uint32)
    for number in range(len(wanted)):
        cursors[number] = offsets[number] if wanted[number] else kept  # Unwanted keys overwrite a spare slot.
    dealt_keys, dealt_rows = np.empty(kept + 1, keys.dtype), np.empty(kept + 1, rows.dtype)
    for i in range(len(keys)):
        number = numbers[i]
        place = cursors[number]
        dealt_keys[place], dealt_rows[place] = keys[i], rows[i]
        cursors[number] = place + wanted[number]
    return dealt_keys[:kept], dealt_rows[:kept], offsets


@kernel
def _gather(
    run_keys: np.ndarray,
    run_rows: np.ndarray,
    offsets: np.ndarray,
    keys: np.ndarray,
    rows: np.ndarray,
    cursors: np.ndarray,
) -> None:
    for number in range(len(offsets) - 1):
        some_keys, some_rows = run_keys[offsets[number] : offsets[number + 1]], run_rows[offsets[number] :]
        to_keys, to_rows = keys[cursors[number] :], rows[cursors[number] :]
        for i in range(len(some_keys)):
            to_keys[i], to_rows[i] = some_keys[i], some_rows[i]
        cursors[number] += len(some_keys)
