"""Shards: sets of rows, numbered from 0, that some leaves of one level hold.

A shard's rows lie in **blocks**, each small enough for one task, with an array of keys for each column.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bigtree.lists.class_list import label_bits
from bigtree.storage.store import Stored, concatenate


class Block(NamedTuple):
    start: int  # the shard's number for the first row
    words: Stored  # its part of the class list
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

    @property
    def label_bits(self) -> int:
        return label_bits(self.counts.shape[1])

    def class_list(self) -> np.ndarray:
        return concatenate([block.words for block in self.blocks])


def numbered_blocks(pieces: Iterable[tuple[Stored, list[Stored]]]) -> list[Block]:
    blocks: list[Block] = []
    for words, keys in pieces:
        blocks.append(Block(blocks[-1].stop if blocks else 0, words, keys))
    return blocks
