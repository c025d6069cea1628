"""Route: send every row of a split leaf to its child, which gives the next level's class list."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bigtree.builder.problem import Problem
from bigtree.builder.splits import RIGHT, SHARED, UNSEEN, Splits
from bigtree.jit import loop, prefetch, step
from bigtree.lists.class_list import group_rows, word_type
from bigtree.lists.keys import BEYOND, MISSING
from bigtree.lists.shard import Block, Shard
from bigtree.runtime.workers import Workers, undeal
from bigtree.storage.store import Store, Stored

_LOOK_AHEAD = 512  # rows
_BELOW, _ABOVE, _NONE_MISSING = range(3)


class Routed(NamedTuple):
    shard: Shard  # whose leaves are the children, and then one for the missing rows of each split that shares them
    counts: np.ndarray  # [leaf, label]
    below: np.ndarray  # [split] the highest key on the left of its cut


class _Ways(NamedTuple):
    records: np.ndarray
    listed: np.ndarray
    first_child: np.ndarray  # [split]
    missing_child: np.ndarray  # [split]
    multiway: bool


def route(
    problem: Problem, shard: Shard, parents: np.ndarray, splits: Splits, store: Store, workers: Workers
) -> Routed:
    """Each split learns the lowest key on its right, and whether any row was missing."""
    records, branches = splits.records, problem.branches(splits.records)
    first_child, shared = branches.cumsum() - branches, records["missing"] == SHARED
    missing_child = np.where(shared, branches.sum() + shared.cumsum() - 1, first_child + (records["missing"] == RIGHT))
    ways = _Ways(*splits, first_child.astype(np.uint64), missing_child.astype(np.uint64), problem.rules.multiway)
    leaves, labels = int(branches.sum() + shared.sum()), 1 if problem.layout.parts else problem.layout.width
    task = partial(_route_blocks, shard.leaves, shard.label_bits, (leaves, labels), parents, ways, store)
    all_words, all_counts, all_gaps = zip(*workers.map(task, workers.shares(shard.blocks)), strict=True)

    gaps = np.min(all_gaps, axis=0)
    below = records["cut"] - 1 - gaps[:, _BELOW]
    records["cut"] += np.where((records["cut"] > 0) & (records["cut"] < BEYOND), gaps[:, _ABOVE], 0)
    records["missing"][gaps[:, _NONE_MISSING] > 0] = UNSEEN
    blocks = [block._replace(words=words) for block, words in zip(shard.blocks, undeal(all_words), strict=True)]
    return Routed(Shard(blocks, leaves, shard.label_bits), np.sum(all_counts, axis=0), below)


def _route_blocks(
    leaves: int,
    bits: int,
    shape: tuple[int, int],
    parents: np.ndarray,
    ways: _Ways,
    store: Store,
    blocks: Sequence[Block],
) -> tuple[list[Stored], np.ndarray, np.ndarray]:
    columns, split_to_group = np.unique(ways.records["column"], return_inverse=True)
    leaf_to_group, leaf_to_split = np.full(leaves + 1, len(columns), np.uint32), np.zeros(leaves, np.uint32)
    leaf_to_group[parents], leaf_to_split[parents] = split_to_group, np.arange(len(parents))
    counts, gaps, new_list = np.zeros(shape, np.int64), np.full((len(parents), 3), BEYOND), []
    for block in blocks:
        words = block.words.load()
        new_words = np.full(len(words), len(counts) << bits, word_type(len(counts), bits))
        rows, offsets = group_rows(words, bits, leaf_to_group, len(columns))
        for column, start, stop in zip(columns, offsets, offsets[1:], strict=False):
            keys = block.keys[column].load()
            _send(rows[start:stop], keys, words, bits, leaf_to_split, *ways, new_words, counts, gaps)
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
    first_child: np.ndarray,
    missing_child: np.ndarray,
    multiway: bool,
    new_words: np.ndarray,
    counts: np.ndarray,
    gaps: np.ndarray,
) -> None:
    """Also count the children's labels, and find how near the keys come to each cut."""
    bits, one = np.uint64(label_bits), np.uint64(1)
    for row in rows:
        prefetch(keys, row + _LOOK_AHEAD)
        key, word = np.uint64(keys[row]), np.uint64(words[row])
        number, label = np.uint64(leaf_to_split[word >> bits]), word & ((one << bits) - one)
        split = records[number]
        if key == MISSING:
            child, gaps[number, _NONE_MISSING] = missing_child[number], 0
        elif split["listed"]:
            place = _find(listed, split["first_listed"], split["listed"], key)
            child = first_child[number] + np.uint64(place - split["first_listed"] if multiway else listed[place] != key)
        else:
            # A difference to the wrong side wraps around, to more than any true one.
            child = first_child[number] + np.uint64(key >= split["cut"])
            below, above = split["cut"] - one - key, key - split["cut"]
            if (below < gaps[number, _BELOW]) | (above < gaps[number, _ABOVE]):
                gaps[number, _BELOW] = min(gaps[number, _BELOW], below)
                gaps[number, _ABOVE] = min(gaps[number, _ABOVE], above)
        new_words[row] = child << bits | label
        counts[child, label] += 1


@step
def _find(keys: np.ndarray, first: int, length: int, key: np.uint64) -> int:
    """Where the key is, if anywhere."""
    while length > 1:
        half = length >> 1
        first += half * (keys[first + half] <= key)
        length -= half
    return first
