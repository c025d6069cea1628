"""An external distribution sort, for columns of keys that need not fit in memory.

Each key carries a 31-bit tag, such as its row number or its row's leaf and label. It may also carry a payload
of any size, such as its row's regression targets. The sort has three steps:

1. `distribute` groups the keys of each block by bin, which makes a run.
2. `batches` takes the same neighbouring bins from all runs, as many as fit in memory, which makes a batch.
3. `sort_batch` sorts a batch into a segment. A bin that is too large for memory is divided into narrower bins and
   sorted in the same way, and so fills several segments.

With one bin for the keys below 50 and one for the others:

    blocks     70 20 60      10 90 30
    runs       20 | 70 60    10 30 | 90
    batches    20, 10 30     70 60, 90
    segments   10 20 30      60 70 90
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bigtree.lists.bins import BINS, ONE_EACH, add_to_bins, bin_numbers, choose_bins, may_differ, sample_keys
from bigtree.lists.radix import sort_slices
from bigtree.runtime.kernels.intrinsics import prefetch
from bigtree.runtime.kernels.jit import loop
from bigtree.storage.store import InMemory, Store, Stored, concatenate, fetched

MAX_TAGS = 2**31
_LOOK_AHEAD = 16  # items past a bin's cursor that are prefetched


class Run(NamedTuple):
    """Keys with their tags and payloads, grouped by bin but not sorted within a bin.

    Attributes:
        offsets: Where each bin starts in the arrays, and where the last one ends, shape (bins + 1,).
    """

    keys: Stored
    tags: Stored
    offsets: np.ndarray
    payloads: Stored | None = None

    def of_bins(self, first: int, stop: int) -> "Run":
        """Return the part of the run that holds the bins from `first` up to but not including `stop`."""
        start, end = self.offsets[first], self.offsets[stop]
        return Run(
            keys=self.keys.slice(start, end),
            tags=self.tags.slice(start, end),
            offsets=self.offsets[first : stop + 1] - start,
            payloads=self.payloads.slice(start, end) if self.payloads else None,
        )


class Batch(NamedTuple):
    """Neighbouring bins that are sorted together.

    Attributes:
        first: The number of the first bin.
        runs: The part of each run that lies in these bins.
    """

    first: int
    runs: list[Run]

    @property
    def size(self) -> int:
        """The number of keys in the batch."""
        return sum(run.keys.size for run in self.runs)

    def fetched(self) -> "Batch":
        """Return the batch with all its arrays in this process."""
        arrays = iter(fetched([array for run in self.runs for array in (run.keys, run.tags, run.payloads) if array]))
        runs = [Run(next(arrays), next(arrays), run.offsets, run.payloads and next(arrays)) for run in self.runs]
        return Batch(self.first, runs)


class Segment(NamedTuple):
    """Part of an attribute list, sorted by key.

    Attributes:
        entries: `tag << 1 | new` for each key, as uint32, where `new` says that the key differs from the one before.
            If there are payloads, an entry has an index into `tags` and `payloads` in place of the tag.
        keys: The sorted keys. A sweep needs only the entries, so these are read only where a cut wins.
        first: The number of the first bin.
        offsets: Where each bin starts in the entries, and where the last one ends, shape (bins + 1,).
        tags: The tags, unsorted, if there are payloads.
        payloads: The payloads, in the order of `tags`.
    """

    entries: Stored
    keys: Stored
    first: int
    offsets: np.ndarray
    tags: np.ndarray | None = None
    payloads: np.ndarray | None = None


def distribute(
    keys: np.ndarray,
    tags: np.ndarray,
    numbers: np.ndarray,
    wanted: np.ndarray,
    spill: Store,
    payloads: np.ndarray | None = None,
) -> Run:
    """Group keys by bin, and return those of the wanted bins as a run that is stored in `spill`.

    `keys`, `tags`, `payloads` and the keys' bin `numbers` have shape (rows,). `wanted` is a mask of shape (bins,).
    """
    add_to_bins(numbers, ONE_EACH, sizes := np.zeros(len(wanted), np.int64))
    offsets = np.append(0, np.cumsum(sizes * wanted))
    kept = offsets[-1]
    cursors = np.where(wanted, offsets[:-1], kept).astype(np.uint32)  # Unwanted keys overwrite a spare last item.
    grouped_keys, grouped_tags = np.empty(kept + 1, keys.dtype), np.empty(kept + 1, np.uint32)
    if payloads is None:
        _distribute(keys, tags, numbers, wanted, cursors, grouped_keys, grouped_tags)
        arrays = [grouped_keys[:kept], grouped_tags[:kept]]
    else:  # The kernel moves positions in place of the tags, and tags and payloads then follow those.
        _distribute(keys, _positions(0, len(keys)), numbers, wanted, cursors, grouped_keys, grouped_tags)
        order = grouped_tags[:kept]
        arrays = [grouped_keys[:kept], tags.take(order), payloads.take(order)]
    stored_keys, stored_tags, *stored_payloads = spill.put_all(arrays)
    return Run(stored_keys, stored_tags, offsets.astype(np.int32), *stored_payloads)


def batches(runs: Sequence[Run], segment_rows: int) -> Iterator[Batch]:
    """Yield batches of neighbouring bins with at most `segment_rows` keys. A larger bin is a batch by itself."""
    offsets = sum((run.offsets for run in runs), np.zeros(1, np.int64))  # of the bins, over all runs
    first = 0
    while first < len(offsets) - 1:
        last_that_fits = int(np.searchsorted(offsets, offsets[first] + segment_rows, side="right")) - 1
        stop = max(last_that_fits, first + 1)
        if offsets[stop] > offsets[first]:
            yield Batch(first, [run.of_bins(first, stop) for run in runs if run.offsets[stop] > run.offsets[first]])
        first = stop


def sort_batch(batch: Batch, segment_rows: int, spill: Store) -> Iterator[Segment]:
    """Sort a batch, and yield its segments in order. They are held in memory."""
    if batch.size <= segment_rows:
        yield _sort_in_memory(batch)
    else:
        for segment in _sort_large_bin(batch, segment_rows, spill):
            yield segment._replace(first=batch.first, offsets=np.array([0, segment.entries.size]))


def _sort_large_bin(batch: Batch, segment_rows: int, spill: Store) -> Iterator[Segment]:
    """Sort a single bin that has more than `segment_rows` keys, by dividing it into narrower bins."""
    starts = choose_bins([sample_keys(run.keys, batch.size, BINS) for run in batch.runs], BINS)
    everything, runs = np.ones(len(starts), bool), []
    for run in batch.runs:
        keys, payloads = run.keys.load(), run.payloads.load() if run.payloads else None
        numbers = bin_numbers(keys, starts).astype(np.uint16)
        runs.append(distribute(keys, run.tags.load(), numbers, everything, spill, payloads))
    for narrower in batches(runs, segment_rows):
        if narrower.size <= segment_rows:
            yield _sort_in_memory(narrower)
        elif may_differ(starts)[narrower.first]:
            yield from _sort_large_bin(narrower, segment_rows, spill)
        else:  # All its keys are equal, so each run is already sorted.
            for number, run in enumerate(narrower.runs):
                yield _sort_in_memory(Batch(narrower.first, [run]), first_key_is_new=number == 0)


def _sort_in_memory(batch: Batch, first_key_is_new: bool = True) -> Segment:
    """Sort a batch into one segment. `first_key_is_new` is false if the previous segment ends with the same key."""
    batch = batch.fetched()
    offsets = np.sum([run.offsets for run in batch.runs], axis=0)
    payloads = [run.payloads for run in batch.runs if run.payloads]
    keys, entries, cursors = np.empty(offsets[-1], np.uint64), np.empty(offsets[-1], np.uint32), offsets.copy()
    done = 0
    for run in batch.runs:
        tags = _positions(done, done + run.keys.size) if payloads else run.tags.load()
        _gather(run.keys.load(), tags, run.offsets, keys, entries, cursors)
        done += run.keys.size
    sort_slices(keys, entries, offsets)
    entries <<= 1
    entries[0] |= first_key_is_new
    entries[1:] |= keys[1:] != keys[:-1]
    segment = Segment(InMemory(entries), InMemory(keys), batch.first, offsets)
    if payloads:
        return segment._replace(tags=concatenate([run.tags for run in batch.runs]), payloads=concatenate(payloads))
    return segment


def _positions(start: int, stop: int) -> np.ndarray:
    return np.arange(start, stop, dtype=np.uint32)


@loop
def _distribute(
    keys: np.ndarray,
    tags: np.ndarray,
    numbers: np.ndarray,
    wanted: np.ndarray,
    cursors: np.ndarray,
    grouped_keys: np.ndarray,
    grouped_tags: np.ndarray,
) -> None:
    """Copy each key and tag to its bin's cursor, which advances only if the bin is wanted."""
    for i in range(len(keys)):
        number = numbers[i]
        position = cursors[number]
        grouped_keys[position], grouped_tags[position] = keys[i], tags[i]
        prefetch(grouped_keys, position + _LOOK_AHEAD)  # The processor cannot follow so many bins by itself.
        prefetch(grouped_tags, position + _LOOK_AHEAD)
        cursors[number] = position + wanted[number]


@loop
def _gather(
    run_keys: np.ndarray,
    run_tags: np.ndarray,
    offsets: np.ndarray,
    keys: np.ndarray,
    tags: np.ndarray,
    cursors: np.ndarray,
) -> None:
    """Copy each bin of a run to that bin's cursor in `keys` and `tags`, and advance the cursors."""
    for number in range(len(offsets) - 1):
        some_keys, some_tags = run_keys[offsets[number] : offsets[number + 1]], run_tags[offsets[number] :]
        to_keys, to_tags = keys[cursors[number] :], tags[cursors[number] :]
        for i in range(len(some_keys)):
            to_keys[i], to_tags[i] = some_keys[i], some_tags[i]
        cursors[number] += len(some_keys)
