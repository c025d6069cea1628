"""Route: send every row of a split leaf to its child, which gives the next level's class list."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from bigtree.builder.growth import Growth
from bigtree.builder.level import Level, Problem
from bigtree.builder.splits import Splits
from bigtree.jit import loop, prefetch, step
from bigtree.lists.class_list import group_rows, label_bits, word_type
from bigtree.lists.keys import BEYOND, MISSING
from bigtree.lists.shard import Block, Shard
from bigtree.runtime.workers import Workers, undeal
from bigtree.storage.store import Store, Stored

_LOOK_AHEAD = 512  # rows
_BELOW, _ABOVE, _NONE_MISSING = range(3)


def route(problem: Problem, level: Level, splits: Splits, store: Store, workers: Workers) -> tuple[Growth, Level]:
    """`splits` holds one record for each leaf of the level. The new class list is put in the store."""
    shard, found = level.shard, splits.found
    parents = np.flatnonzero(found)
    splits = splits.take(parents)
    results = workers.map(
        partial(_route_blocks, shard.counts.shape, parents, splits, store), workers.shares(shard.blocks)
    )
    all_words, all_counts, all_gaps = zip(*results, strict=True)
    counts, gaps = np.sum(all_counts, axis=0), np.min(all_gaps, axis=0)

    records, sizes = splits.records, counts.sum(axis=1)
    below = records["cut"] - 1 - gaps[:, _BELOW]
    records["cut"] += np.where((records["cut"] > 0) & (records["cut"] < BEYOND), gaps[:, _ABOVE], 0)
    records["missing_left"] = np.where(gaps[:, _NONE_MISSING], sizes[::2] > sizes[1::2], records["missing_left"])

    blocks = [block._replace(words=words) for block, words in zip(shard.blocks, undeal(all_words), strict=True)]
    still_open = np.flatnonzero(problem.may_split(counts, shard.depth + 1))
    next_level = Level(Shard(blocks, counts, shard.depth + 1), still_open, np.repeat(parents, 2))
    return Growth(shard.counts, found, splits, below), next_level


def _route_blocks(
    shape: tuple[int, ...], parents: np.ndarray, splits: Splits, store: Store, blocks: Sequence[Block]
) -> tuple[list[Stored], np.ndarray, np.ndarray]:
    leaves, classes = shape
    columns, split_to_group = np.unique(splits.records["column"], return_inverse=True)
    leaf_to_group, leaf_to_split = np.full(leaves + 1, len(columns), np.uint32), np.zeros(leaves, np.uint32)
    leaf_to_group[parents], leaf_to_split[parents] = split_to_group, np.arange(len(parents))
    children, bits, new_list = 2 * len(parents), label_bits(classes), []
    counts, gaps = np.zeros((children, classes), np.int64), np.full((len(parents), 3), BEYOND)
    for block in blocks:
        words = block.words.load()
        new_words = np.full(len(words), children << bits, word_type(children, classes))
        rows, offsets = group_rows(words, bits, leaf_to_group, len(columns))
        for column, start, stop in zip(columns, offsets, offsets[1:], strict=False):
            keys = block.keys[column].load()
            _send(rows[start:stop], keys, words, bits, leaf_to_split, *splits, new_words, counts, gaps)
        new_list.append(store.put(new_words))
    return new_list, counts, gaps


@loop
def _send(
    rows: np.ndarray,
    keys: np.ndarray,
    words: np.ndarray,
    label_bits: int,
    leaf_to_split: np.ndarray,
    records: np.ndarray,
    listed: np.ndarray,
    new_words: np.ndarray,
    counts: np.ndarray,
    gaps: np.ndarray,
) -> None:
    """Also count the children's classes, and find how near the keys come to each cut."""
    bits, one = np.uint64(label_bits), np.uint64(1)
    for row in rows:
        prefetch(keys, row + _LOOK_AHEAD)
        key, word = np.uint64(keys[row]), np.uint64(words[row])
        number, label = np.uint64(leaf_to_split[word >> bits]), word & ((one << bits) - one)
        split = records[number]
        if key == MISSING:
            right, gaps[number, _NONE_MISSING] = not split["missing_left"], 0
        elif split["listed"]:
            right = not _contains(listed, split["first_listed"], split["listed"], key)
        else:
            # A difference to the wrong side wraps around, to more than any true one.
            right, below, above = key >= split["cut"], split["cut"] - one - key, key - split["cut"]
            if (below < gaps[number, _BELOW]) | (above < gaps[number, _ABOVE]):
                gaps[number, _BELOW] = min(gaps[number, _BELOW], below)
                gaps[number, _ABOVE] = min(gaps[number, _ABOVE], above)
        child = number << one | np.uint64(right)
        new_words[row] = child << bits | label
        counts[child, label] += 1


@step
def _contains(keys: np.ndarray, first: int, length: int, key: np.uint64) -> bool:
    while length > 1:
        half = length >> 1
        first += half * (keys[first + half] <= key)
        length -= half
    return keys[first] == key
