"""Walk a sorted list as SLIQ does: look each row up in the class list, and sweep it for its leaf."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bigtree.builder.bounds import Bounded, is_live
from bigtree.builder.criteria import Rules
from bigtree.builder.splits import Splits
from bigtree.builder.sweep import best_cut, pack, place_of, value_of
from bigtree.jit import kernel, loop, prefetch
from bigtree.lists.class_list import label_bits
from bigtree.lists.external_sort import Segment

_LOOK_AHEAD = 64  # entries between asking for a row's word and using it
_NOT_STARTED, _OTHER_VALUE = -2, -1


class Slots(NamedTuple):
    """What every walk of one level needs to know of its open leaves."""

    leaves: np.ndarray  # [slot]
    totals: np.ndarray  # [slot, class]
    floors: np.ndarray  # [slot] the score of the best split that it has
    leaf_to_slot: np.ndarray


class _Sweeps(NamedTuple):
    """The sweeps of all slots through one range. They outlast a segment if the range does."""

    totals: np.ndarray  # [slot, class]
    passed: np.ndarray  # [slot, class]
    previous: np.ndarray  # [slot] the value of its last row; values count from 0 in each segment
    bars: np.ndarray  # [slot] the score to beat
    places: np.ndarray  # [slot] the entry after its best cut, if that is in this segment
    missing_left: np.ndarray  # [slot]


def walk(
    rules: Rules, slots: Slots, words: np.ndarray, bounded: Bounded, segments: Iterable[Segment]
) -> tuple[np.ndarray, Splits]:
    """The leaves for which a bundle's live ranges hold a cut that reaches their floor, and the cuts."""
    (size, classes), histogram, live = slots.totals.shape, bounded.histogram.cells(), bounded.live()
    records, bars = Splits.none(size, bounded.column).records, np.nextafter(slots.floors, -np.inf)
    previous, places = np.empty((2, size), np.int64)
    sweeps = _Sweeps(slots.totals, np.empty_like(slots.totals), previous, bars, places, np.zeros(size, bool))
    for order, (entries, keys, first, offsets) in enumerate(segments):
        places[:] = -1
        lookup = (words, label_bits(classes), slots.leaf_to_slot)
        _walk(rules, entries.load(), first, offsets, order > 0, *lookup, histogram, live, sweeps)
        if len(won := np.flatnonzero(places >= 0)):
            records["score"][won], records["cut"][won] = bars[won], keys.load()[places[won]]
    records["missing_left"] = sweeps.missing_left
    found = np.flatnonzero(Splits(records).found)
    return slots.leaves[found], Splits(records.take(found))


@kernel
def _walk(
    rules: Rules,
    entries: np.ndarray,
    first_range: int,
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
    for i in range(len(offsets) - 1):
        longest = max(longest, offsets[i + 1] - offsets[i])
    found, owners, items = np.empty(longest, np.int64), np.empty(longest, np.uint32), np.empty(longest, np.int64)
    leaf_is_live, starts = np.empty(len(leaf_to_slot), np.bool_), np.empty(len(sweeps.totals) + 2, np.uint32)
    missing = np.empty(sweeps.totals.shape[1], np.int64)
    for i in range(len(offsets) - 1):
        number, stretch, any_live = first_range + i, entries[offsets[i] : offsets[i + 1]], False
        for leaf in range(len(leaf_to_slot) if len(stretch) else 0):
            leaf_is_live[leaf] = is_live(live, leaf_to_slot[leaf], number)
            any_live |= leaf_is_live[leaf]
        if any_live:
            if not resumed:
                sweeps.previous[:] = _NOT_STARTED
            kept, last_value = _look_up(stretch, words, label_bits, leaf_is_live, found, owners)
            _group(found[:kept], owners, label_bits, leaf_to_slot, starts, items)
            _sweep_slots(rules, offsets[i], items, starts, last_value, histogram, number, missing, sweeps)


@loop
def _look_up(
    entries: np.ndarray,
    words: np.ndarray,
    label_bits: int,
    leaf_is_live: np.ndarray,
    found: np.ndarray,
    owners: np.ndarray,
) -> tuple[np.int64, int]:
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
    first_place: int,
    items: np.ndarray,
    starts: np.ndarray,
    last_value: int,
    histogram: np.ndarray,
    number: int,
    missing: np.ndarray,
    sweeps: _Sweeps,
) -> None:
    totals, passed, previous, bars, places, missing_lefts = sweeps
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
                bars[slot], missing_lefts[slot] = best, missing_left
                places[slot] = first_place + np.int64(place_of(own[after]))
            previous[slot] = value_of(own[-1])
        if previous[slot] >= 0:
            previous[slot] = 0 if previous[slot] == last_value else _OTHER_VALUE
