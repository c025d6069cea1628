"""Ranks: each column of a shard in memory, sorted once and kept in the order of the rows.

A key's **rank** is its place among the column's different keys, and 0 if it is missing. Ranks order the rows as keys
do, so they give the same tree. But they are spread evenly, so that a shift gives any leaf good bins of its own.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bigtree.lists.class_list import ClassList
from bigtree.lists.keys import MISSING
from bigtree.lists.radix import sorted_by_key
from bigtree.lists.shard import Block, Shard, as_items
from bigtree.runtime.jit import loop
from bigtree.runtime.workers import Workers
from bigtree.storage.store import InMemory, Store, Stored


class RankedShard(NamedTuple):
    """A shard in one block, with ranks in the place of some columns' keys.

    Attributes:
        ranks: [column × row] As uint32.
        rank_to_key: By column, for those that were ranked.
    """

    class_list: ClassList
    ranks: Stored
    outcomes: Stored | None
    rank_to_key: dict[int, Stored]

    @classmethod
    def of(cls, shard: Shard, is_ranked: Sequence[bool], store: Store, workers: Workers) -> "RankedShard":
        """Rank a shard whose blocks are in this process's reach. `rank_to_key` is put in `store`."""
        ranks = np.empty((len(is_ranked), shard.rows), np.uint32)
        by_column = workers.map(partial(_rank_column, shard, is_ranked, store, ranks), range(len(ranks)))
        class_list = ClassList.of(shard.words().astype(np.uint32), shard.leaves, shard.label_bits, Store())
        outcomes = InMemory(as_items(shard.outcomes())) if shard.all_blocks[0].outcomes else None
        rank_to_key = {column: keys for column, keys in enumerate(by_column) if keys}
        return cls(class_list, InMemory(ranks.ravel()), outcomes, rank_to_key)

    def load(self) -> Shard:
        """Return the shard, whose keys are the ranks."""
        ranks = self.ranks.load().reshape(-1, self.class_list.rows)
        outcomes = InMemory(self.outcomes.load()) if self.outcomes else None
        block = Block(self.class_list, list(map(InMemory, ranks)), outcomes, rounded={})
        return Shard([block], block.rows, self.class_list.leaves, self.class_list.label_bits, ranks=ranks)


def _rank_column(
    shard: Shard, is_ranked: Sequence[bool], store: Store, ranks: np.ndarray, column: int
) -> Stored | None:
    """Fill one column of `ranks` and, unless its keys serve as they are, return the key of each rank."""
    keys = shard.column(column)
    if not is_ranked[column]:
        ranks[column] = keys
        return None
    sorted_keys, rows = _sorted(keys)
    different = _write_ranks(sorted_keys, rows, ranks[column])
    return store.put(np.insert(sorted_keys[:different].astype(keys.dtype), 0, MISSING))


def _sorted(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the keys in order as uint64, and their rows."""
    rows = np.arange(len(keys), dtype=np.uint32)
    if keys.dtype == np.uint64:
        return sorted_by_key(keys, rows, np.array([0, len(keys)]))
    pairs = np.left_shift(keys, 32, dtype=np.uint64)  # Beyond the cache, numpy sorts these quicker than a radix sort.
    pairs |= rows
    pairs.sort()
    rows[:] = pairs
    pairs >>= 32
    return pairs, rows


@loop
def _write_ranks(keys: np.ndarray, rows: np.ndarray, ranks: np.ndarray) -> int:
    """Write the ranks of sorted keys, move the different present ones to the front, and return their number."""
    rank, previous = 0, np.uint64(MISSING)
    for i in range(len(keys)):
        key = keys[i]
        keys[np.uint64(rank)] = key
        rank, previous = rank + (key != previous), key
        ranks[rows[i]] = rank
    return rank
