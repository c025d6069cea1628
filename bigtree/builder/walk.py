"""Walk a sorted list as SLIQ does: look each row up in the class list, and sweep it for its leaf."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bigtree.builder.criteria import Rules
from bigtree.builder.level import Level
from bigtree.builder.splits import Splits
from bigtree.builder.sweep import best_cut, pack, place_of, value_of
from bigtree.jit import kernel, loop, prefetch
from bigtree.lists.attribute_list import Segment
from bigtree.lists.shard import Shard

_LOOK_AHEAD = 48  # entries between asking for a row's word and using it
_NOT_STARTED, _OTHER_VALUE = -2, -1


class _Sweeps(NamedTuple):
    """The sweeps of all slots through one range. They outlast a segment if the range does."""

    totals: np.ndarray  # [slot, class]
    passed: np.ndarray  # [slot, class]
    previous: np.ndarray  # [slot] the value of its last row; values count from 0 in each segment
    bars: np.ndarray  # [slot] the score to beat
    records: np.ndarray  # [slot] the best split so far, whose cut is given as the row after it


def walk(
    rules: Rules,
    shard: Shard,
    level: Level,
    floors: np.ndarray,
    task: tuple[int, np.ndarray, np.ndarray, Sequence[Segment]],
) -> tuple[np.ndarray, Splits]:
    """The leaves for which the live ranges of some segments hold a cut that reaches their floor, and the cuts."""
    column, histogram, live, segments = task
    words, bits, leaves = level.class_list
    slots, totals = len(level.open), level.counts[level.open]
    leaf_to_slot = np.full(leaves + 1, slots, np.uint32)
    leaf_to_slot[level.open] = np.arange(slots)
    records, bars = Splits.none(slots, column).records, np.nextafter(floors, -np.inf)
    sweeps = _Sweeps(totals, np.empty_like(totals), np.empty(slots, np.int64), bars, records)
    for order, (entries, ranges, offsets) in enumerate(segments):
        _walk(rules, entries.load(), ranges, offsets, order > 0, words, bits, leaf_to_slot, histogram, live, sweeps)

    found = np.flatnonzero(Splits(records).found)
    records = records.take(found)
    records["cut"] = shard.keys_at(column, records["cut"].astype(np.int64))
    return level.open[found], Splits(records)


@kernel
def _walk(
    rules: Rules,
    entries: np.ndarray,
    ranges: np.ndarray,
    offsets: np.ndarray,
    resumed: bool,
    words: np.ndarray,
    label_bits: int,
    leaf_to_slot: np.ndarray,
    histogram: np.ndarray,
    live: np.ndarray,
    sweeps: _Sweeps,
) -> None:
    longest = 0
    for i in range(len(ranges)):
        longest = max(longest, offsets[i + 1] - offsets[i])
    found, owners, items = np.empty(longest, np.int64), np.empty(longest, np.uint32), np.empty(longest, np.int64)
    leaf_is_live, starts = np.empty(len(leaf_to_slot), np.bool_), np.empty(len(sweeps.totals) + 2, np.uint32)
    missing = np.empty(sweeps.totals.shape[1], np.int64)
    for i in range(len(ranges)):
        number, stretch, any_live = ranges[i], entries[offsets[i] : offsets[i + 1]], False
        for leaf in range(len(leaf_to_slot)):
            leaf_is_live[leaf] = live[number, leaf_to_slot[leaf]]
            any_live |= leaf_is_live[leaf]
        if any_live:
            if not resumed:
                sweeps.previous[:] = _NOT_STARTED
            kept, last_value = _look_up(stretch, words, label_bits, leaf_is_live, found, owners)
            _group(found[:kept], owners, label_bits, leaf_to_slot, starts, items)
            _sweep_slots(rules, stretch, items, starts, last_value, histogram, number, missing, sweeps)


@loop
def _look_up(
    entries: np.ndarray,
    words: np.ndarray,
    label_bits: int,
    leaf_is_live: np.ndarray,
    found: np.ndarray,
    owners: np.ndarray,
) -> tuple[int, int]:
    """Keep the entries of live leaves, as items without labels, and their words. Also returns the last value."""
    kept, value, one = np.uint64(0), 0, np.uint64(1)
    for place in range(len(entries)):
        prefetch(words, entries[np.uint64(min(place + _LOOK_AHEAD, len(entries) - 1))] >> 1)
        entry = entries[place]
        word = words[entry >> one]
        value += entry & 1
        found[kept], owners[kept] = pack(value, 0, place), word
        kept += np.uint64(leaf_is_live[word >> np.uint64(label_bits)])
    return np.int64(kept), value


@loop
def _group(
    found: np.ndarray,
    owners: np.ndarray,
    label_bits: int,
    leaf_to_slot: np.ndarray,
    starts: np.ndarray,
    items: np.ndarray,
) -> None:
    """Give the items their labels, and put each slot's side by side from `starts[slot]` on."""
    starts[:] = 0
    sizes, cursors = starts[2:], starts[1:]
    for i in range(len(found)):
        found[i] |= pack(0, owners[i] & ((1 << label_bits) - 1), 0)
        owners[i] = leaf_to_slot[np.uint64(owners[i] >> label_bits)]
        sizes[owners[i]] += 1
    for slot in range(len(sizes)):
        sizes[slot] += cursors[slot]
    for i in range(len(found)):
        items[cursors[owners[i]]] = found[i]
        cursors[owners[i]] += 1


@loop
def _sweep_slots(
    rules: Rules,
    entries: np.ndarray,
    items: np.ndarray,
    starts: np.ndarray,
    last_value: int,
    histogram: np.ndarray,
    number: int,
    missing: np.ndarray,
    sweeps: _Sweeps,
) -> None:
    totals, passed, previous, bars, records = sweeps
    for slot in range(len(totals)):
        own = items[starts[slot] : starts[slot + 1]]
        if len(own):
            for label in range(len(missing)):
                missing[label] = histogram[slot, label, 0]
                if previous[slot] == _NOT_STARTED:
                    passed[slot, label] = histogram[slot, label, number - 1] - missing[label]
            best, after, missing_left = best_cut(
                rules, own, previous[slot], passed[slot], missing, totals[slot], bars[slot]
            )
            if after >= 0:
                split, bars[slot] = records[slot], best
                split["score"], split["cut"], split["missing_left"] = (
                    best,
                    entries[place_of(own[after])] >> 1,
                    missing_left,
                )
            previous[slot] = value_of(own[-1])
        if previous[slot] >= 0:
            previous[slot] = 0 if previous[slot] == last_value else _OTHER_VALUE
