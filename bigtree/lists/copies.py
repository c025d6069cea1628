"""C4.5's fractional rows: a row that lacks the tested value is copied into every branch, with a share of its weight."""

from functools import partial
from typing import NamedTuple

import numpy as np

from bigtree.lists.class_list import ClassList
from bigtree.lists.shard import Block, Shard, as_items, as_matrix, numbered_blocks
from bigtree.runtime.stopping import raise_if_stopped
from bigtree.runtime.workers import Workers
from bigtree.storage.store import Store, Stored
from bigtree.tree.criteria import TINY


class Sharing(NamedTuple):
    """The shard's first leaves keep their rows. Each further leaf hands its rows to some of those."""

    shares: np.ndarray  # [keeping leaf]
    first_heirs: np.ndarray  # [further leaf]
    heirs: np.ndarray  # [further leaf] how many


def with_copies(shard: Shard, sharing: Sharing, block_rows: int, store: Store, workers: Workers) -> Shard:
    """A new shard of the keeping leaves, without the rows that have closed."""
    pieces = workers.map(partial(_copy, sharing, block_rows, store), shard.blocks)
    return Shard(numbered_blocks(each for own in pieces for each in own), len(sharing.shares), label_bits=0)


def _copy(sharing: Sharing, block_rows: int, store: Store, block: Block) -> list[tuple[ClassList, list[Stored]]]:
    words, keeping = block.class_list.words(), len(sharing.shares)
    last_leaf = np.concatenate([np.arange(keeping), sharing.first_heirs + sharing.heirs - 1, [0]])
    ends = np.concatenate([np.ones(keeping, np.int64), sharing.heirs, [0]])[words].cumsum()
    edges, pieces = np.linspace(0, ends[-1], -(-ends[-1] // block_rows) + 1).astype(np.int64), []
    for copies in map(np.arange, edges, edges[1:]):
        raise_if_stopped()
        rows = ends.searchsorted(copies, "right")
        leaves = last_leaf[words[rows]] - (ends[rows] - 1 - copies)
        outcomes, shared = as_matrix(block.outcomes.load().take(rows)), words[rows] >= keeping
        outcomes[shared, -1] = (outcomes[shared, -1] * sharing.shares[leaves[shared]]).clip(min=TINY)
        keys = [store.put(column.load().take(rows)) for column in block.keys[:-1]]
        pieces.append(
            (ClassList.of(leaves.astype(np.uint32), keeping, 0, store), [*keys, store.put(as_items(outcomes))])
        )
    return pieces
