"""An external distribution sort of keys, each with a 31-bit **tag**: a row's number, or its word.

Each block is first dealt into ranges, which makes it a **run**. A **bundle** of neighbouring ranges is then gathered
from all runs and sorted in memory, which makes it a **segment**. A range too large for that is dealt into narrower
ranges in turn, and so fills several segments.

An **entry** takes four bytes, `tag << 1 | new`, where `new` says that the key differs from the one before it.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bigtree.jit import kernel, loop, prefetch
from bigtree.lists.radix import sort_stretches
from bigtree.lists.ranges import RANGES, choose_ranges, may_differ, range_numbers, sample_keys
from bigtree.storage.store import InMemory, Store, Stored

MAX_TAGS = 2**31


class Run(NamedTuple):
    keys: Stored
    tags: Stored
    offsets: np.ndarray  # where each range starts, and where the last ends

    def cut(self, first: int, stop: int) -> "Run":
        start, end = self.offsets[first], self.offsets[stop]
        return Run(self.keys.slice(start, end), self.tags.slice(start, end), self.offsets[first : stop + 1] - start)


class Bundle(NamedTuple):
    first: int  # range
    runs: list[Run]

    @property
    def size(self) -> int:
        return sum(run.keys.size for run in self.runs)


class Segment(NamedTuple):
    entries: Stored
    keys: Stored  # read only where a cut wins
    first: int  # range
    offsets: np.ndarray


def deal(keys: np.ndarray, tags: np.ndarray, numbers: np.ndarray, wanted: np.ndarray, spill: Store) -> Run:
    """A run of those keys whose range is wanted."""
    offsets = np.append(0, np.cumsum(_range_sizes(numbers, len(wanted)) * wanted))
    kept = offsets[-1]
    cursors = np.where(wanted, offsets[:-1], kept).astype(np.uint32)  # Unwanted keys overwrite a spare slot.
    dealt_keys, dealt_tags = np.empty(kept + 1, keys.dtype), np.empty(kept + 1, np.uint32)
    _deal(keys, tags, numbers, wanted, cursors, dealt_keys, dealt_tags)
    stored_keys, stored_tags = spill.put_all([dealt_keys[:kept], dealt_tags[:kept]])
    return Run(stored_keys, stored_tags, offsets.astype(np.int32))


def bundles(runs: Sequence[Run], segment_rows: int) -> Iterator[Bundle]:
    """Stretches of ranges that fill a segment. A range that overfills one stands alone."""
    offsets, first = sum((run.offsets for run in runs), np.zeros(1, np.int64)), 0
    while first < len(offsets) - 1:
        stop = max(int(np.searchsorted(offsets, offsets[first] + segment_rows, side="right")) - 1, first + 1)
        if offsets[stop] > offsets[first]:
            yield Bundle(first, [run.cut(first, stop) for run in runs if run.offsets[stop] > run.offsets[first]])
        first = stop


def sort_bundle(bundle: Bundle, segment_rows: int, spill: Store) -> Iterator[Segment]:
    """Segments in order, and in memory."""
    if bundle.size <= segment_rows:
        entries, keys, offsets = _sort_in_memory(bundle)
        yield Segment(InMemory(entries), InMemory(keys), bundle.first, offsets)
    else:
        for entries, keys in _sort_large_range(bundle, segment_rows, spill):
            yield Segment(InMemory(entries), InMemory(keys), bundle.first, np.array([0, len(entries)]))


def _sort_large_range(bundle: Bundle, segment_rows: int, spill: Store) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    starts = choose_ranges([sample_keys(run.keys, bundle.size, RANGES) for run in bundle.runs], RANGES)
    everything, runs = np.ones(len(starts), bool), []
    for run in bundle.runs:
        keys = run.keys.load()
        runs.append(deal(keys, run.tags.load(), range_numbers(keys, starts), everything, spill))
    for narrower in bundles(runs, segment_rows):
        if narrower.size <= segment_rows:
            yield _sort_in_memory(narrower)[:2]
        elif may_differ(starts)[narrower.first]:
            yield from _sort_large_range(narrower, segment_rows, spill)
        else:
            for number, run in enumerate(narrower.runs):
                entries = run.tags.load() << 1
                entries[0] |= number == 0
                yield entries, run.keys.load()


def _sort_in_memory(bundle: Bundle) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    offsets = np.sum([run.offsets for run in bundle.runs], axis=0)
    keys, entries, cursors = np.empty(offsets[-1], np.uint64), np.empty(offsets[-1], np.uint32), offsets.copy()
    for run in bundle.runs:
        _gather(run.keys.load(), run.tags.load(), run.offsets, keys, entries, cursors)
    sort_stretches(keys, entries, offsets)
    entries <<= 1
    entries[0] |= 1
    entries[1:] |= keys[1:] != keys[:-1]
    return entries, keys, offsets


@kernel
def _range_sizes(numbers: np.ndarray, ranges: int) -> np.ndarray:
    sizes = np.zeros(ranges, np.int64)
    for number in numbers:
        sizes[number] += 1
    return sizes


@loop
def _deal(
    keys: np.ndarray,
    tags: np.ndarray,
    numbers: np.ndarray,
    wanted: np.ndarray,
    cursors: np.ndarray,
    dealt_keys: np.ndarray,
    dealt_tags: np.ndarray,
) -> None:
    for i in range(len(keys)):
        number = numbers[i]
        place = cursors[number]
        dealt_keys[place], dealt_tags[place] = keys[i], tags[i]
        prefetch(dealt_keys, place + 16)  # The processor cannot follow so many streams by itself.
        prefetch(dealt_tags, place + 16)
        cursors[number] = place + wanted[number]


@loop
def _gather(
    run_keys: np.ndarray,
    run_tags: np.ndarray,
    offsets: np.ndarray,
    keys: np.ndarray,
    tags: np.ndarray,
    cursors: np.ndarray,
) -> None:
    for number in range(len(offsets) - 1):
        some_keys, some_tags = run_keys[offsets[number] : offsets[number + 1]], run_tags[offsets[number] :]
        to_keys, to_tags = keys[cursors[number] :], tags[cursors[number] :]
        for i in range(len(some_keys)):
            to_keys[i], to_tags[i] = some_keys[i], some_tags[i]
        cursors[number] += len(some_keys)
