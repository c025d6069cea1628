"""Shards: sets of rows, numbered from 0, that some leaves of one level hold.

A shard's rows lie in **blocks**, each small enough for one task, with an array of keys for each column.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from bigtree.jit import kernel
from bigtree.lists.class_list import ClassList
from bigtree.lists.store import InMemory, Store, Stored
from bigtree.workers import Workers


class Block(NamedTuple):
    start: int  # the shard's number for the first row
    words: Stored  # its part of the class list, as it was when the shard was made
    keys: list[Stored]

    @property
    def stop(self) -> int:
        return self.start + self.words.size


@dataclass(frozen=True)
class Shard:
    blocks: list[Block]
    counts: np.ndarray  # [leaf, class]
    depth: int

    @property
    def rows(self) -> int:
        return self.blocks[-1].stop

    def class_list(self) -> ClassList:
        class_list = ClassList.empty(self.rows, *self.counts.shape)
        for block in self.blocks:
            class_list.words[block.start : block.stop] = block.words.load()
        return class_list

    def loaded(self) -> "Shard":
        """The same rows as one block in memory."""
        pieces = zip(*([block.words, *block.keys] for block in self.blocks), strict=True)
        words, *keys = (InMemory(np.concatenate([piece.load().copy() for piece in column])) for column in pieces)
        return Shard([Block(0, words, list(keys))], self.counts, self.depth)

    def keys_at(self, column: int, rows: np.ndarray) -> np.ndarray:
        """The keys of a few rows."""
        keys = np.empty(len(rows), np.uint64)
        homes = np.searchsorted([block.stop for block in self.blocks], rows, side="right")
        for home in np.unique(homes):
            block, here = self.blocks[home], homes == home
            keys[here] = block.keys[column].load()[rows[here] - block.start]
        return keys


def numbered_blocks(pieces: Sequence[tuple[Stored, list[Stored]]]) -> list[Block]:
    starts = np.cumsum([0] + [words.size for words, _ in pieces]).tolist()
    return [Block(start, words, keys) for start, (words, keys) in zip(starts, pieces, strict=False) if words.size]


def partition(
    shard: Shard, class_list: ClassList, groups: list[np.ndarray], store: Store, workers: Workers
) -> list[list[Block]]:
    """The blocks of a new shard for each group of leaves. Rows of other leaves are dropped."""
    leaf_to_group = np.full(class_list.leaves + 1, len(groups), np.uint32)
    leaf_to_new_leaf = np.zeros(class_list.leaves + 1, np.uint32)
    for number, leaves in enumerate(groups):
        leaf_to_group[leaves], leaf_to_new_leaf[leaves] = number, np.arange(len(leaves))
    task = partial(_partition_block, class_list, leaf_to_group, leaf_to_new_leaf, len(groups), store)
    return [numbered_blocks(pieces) for pieces in zip(*workers.map(task, shard.blocks), strict=True)]


def _partition_block(
    class_list: ClassList,
    leaf_to_group: np.ndarray,
    leaf_to_new_leaf: np.ndarray,
    groups: int,
    store: Store,
    block: Block,
) -> list[tuple[Stored, list[Stored]]]:
    words, bits = class_list.wide_words(block.start, block.stop), class_list.label_bits
    rows, offsets = group_rows(words, bits, leaf_to_group, groups)
    rows = rows.astype(np.intp)
    words = words[rows]
    new_words = store.put(leaf_to_new_leaf[words >> bits] << bits | words & ((1 << bits) - 1))
    columns = [store.put(keys.load().take(rows)) for keys in block.keys]
    return [
        (new_words.slice(start, stop), [keys.slice(start, stop) for keys in columns])
        for start, stop in zip(offsets[:-1], offsets[1:], strict=True)
    ]


@kernel
def group_rows(
    words: np.ndarray, label_bits: int, leaf_to_group: np.ndarray, groups: int
) -> tuple[np.ndarray, np.ndarray]:
    """Rows in order of their leaf's group, and where each group starts. The group numbered `groups` is dropped."""
    offsets = np.zeros(groups + 2, np.int64)
    for word in words:
        offsets[leaf_to_group[word >> label_bits] + 1] += 1
    for group in range(groups + 1):
        offsets[group + 1] += offsets[group]
    cursors, rows = offsets.astype(np.uint32), np.empty(len(words), np.uint32)
    for row in range(len(words)):
        group = leaf_to_group[words[row] >> label_bits]
        rows[cursors[group]] = row
        cursors[group] += 1
    return rows[: offsets[groups]], offsets[: groups + 1]
