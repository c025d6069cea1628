"""Lists that carry their labels, as SPRINT's do: a column's live rows, picked out and sorted for one level.

They need no class list in memory and no row numbers, so they serve any number of rows. Where few rows are live,
they also cost far less than sorting the whole column.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bigtree.builder.bounds import Bounded, is_live
from bigtree.builder.criteria import Rules
from bigtree.builder.splits import Found
from bigtree.builder.sums import NO_PARTS, Layout, all_parts
from bigtree.builder.walk import Lookup, Slots, walk
from bigtree.jit import kernel
from bigtree.lists.attribute_list import Ranged
from bigtree.lists.class_list import word_type
from bigtree.lists.external_sort import Bundle, Run, Segment, deal, sort_bundle
from bigtree.lists.shard import Shard, as_matrix
from bigtree.storage.store import Store, Stored


class Piece(NamedTuple):
    """One column of one block."""

    words: Stored
    numbers: Stored
    keys: Stored
    outcomes: Stored


def pieces_of(shard: Shard, column: int, ranged: Ranged) -> list[Piece]:
    pairs = zip(shard.blocks, ranged.numbers, strict=True)
    return [Piece(block.words, numbers, block.keys[column], block.outcomes) for block, numbers in pairs]


def pick(
    layout: Layout, slots: Slots, run_rows: int, spill: Store, task: tuple[Bounded, np.ndarray, Sequence[Piece]]
) -> list[Run]:
    """Runs of the live rows' keys, tagged with their words and loaded with their outcomes."""
    bounded, merged, pieces = task
    live = bounded.live()[slots.leaf_to_slot] & np.packbits(bounded.live_rows > 0, bitorder="little")
    runs, held = [], []
    for place, piece in enumerate(pieces):
        numbers = piece.numbers.load()
        rows, tags = _live_rows(piece.words.load(), layout.label_bits, numbers, merged, live)
        if len(rows):
            loads = [piece.outcomes.load().take(rows)] if layout.parts else []
            held.append((piece.keys.load().take(rows), tags, merged.take(numbers.take(rows)), *loads))
        if held and (place == len(pieces) - 1 or 2 * sum(len(each[0]) for each in held) >= run_rows):
            keys, tags, numbers, *loads = map(np.concatenate, zip(*held, strict=True))
            held.clear()
            runs.append(deal(keys, tags, numbers, bounded.live_rows > 0, spill, *loads))
    return runs


def sort_and_walk(rules: Rules, slots: Slots, segment_rows: int, spill: Store, task: tuple[Bounded, Bundle]) -> Found:
    (bounded, bundle), leaves, bits = task, len(slots.leaf_to_slot) - 1, rules.layout.label_bits
    dtype = word_type(leaves, bits)

    def with_lookup(segment: Segment) -> tuple[Segment, Lookup]:
        if segment.tags is None or segment.loads is None:  # Each entry's tag is its word.
            return segment, Lookup(np.arange(leaves << bits, dtype=dtype), NO_PARTS)
        words = segment.tags.astype(dtype)
        return segment, Lookup(words, all_parts(rules.layout, slots.frames, words, as_matrix(segment.loads)))

    return walk(rules, slots, bounded, map(with_lookup, sort_bundle(bundle, segment_rows, spill)))


@kernel
def _live_rows(
    words: np.ndarray, label_bits: int, numbers: np.ndarray, merged: np.ndarray, live: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    rows, kept, bits = np.empty(len(words), np.int64), np.uint64(0), np.uint64(label_bits)
    for row in range(len(words)):
        rows[kept] = row
        kept += is_live(live, words[row] >> bits, merged[numbers[row]])
    tags = np.empty(kept, np.uint32)
    for i in range(len(tags)):
        tags[i] = words[rows[i]]
    return rows[:kept], tags
