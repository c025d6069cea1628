"""What the steps of growth share: the problem, and the state between two levels."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from bigtree.builder.criteria import Rules
from bigtree.builder.subsets import NUMERIC
from bigtree.lists.keys import key_type
from bigtree.lists.ranges import RANGES
from bigtree.lists.shard import Shard
from bigtree.tree.shape import Shape


class Attribute(NamedTuple):
    kind: int
    largest_key: int

    @property
    def needs_sort(self) -> bool:
        return self.kind == NUMERIC and self.largest_key >= RANGES

    @property
    def ranges(self) -> int:
        return RANGES if self.needs_sort else self.largest_key + 1

    @property
    def key_bytes(self) -> int:
        return key_type(self.largest_key).itemsize


class Pruner(Protocol):
    """A pruning method whose verdict on a subtree does not wait for the rest of the tree."""

    def hopeless(self, counts: np.ndarray) -> np.ndarray:
        """Which leaves would lose whatever grew from them."""

    def worthwhile(self, shape: Shape, listed: np.ndarray) -> np.ndarray:
        """Which nodes keep their splits, given how many categories each lists."""


@dataclass(frozen=True)
class Problem:
    attributes: list[Attribute]
    rules: Rules
    min_split: int
    max_depth: float
    pruner: Pruner | None

    def may_split(self, counts: np.ndarray, depth: int) -> np.ndarray:
        rows = counts.sum(axis=1)
        enough = rows >= max(self.min_split, 2 * self.rules.min_leaf)
        may = enough & (counts.max(axis=1, initial=0) < rows) & (depth < self.max_depth)
        if self.pruner:
            may[may] = ~self.pruner.hopeless(counts[may])
        return may


@dataclass(frozen=True)
class Level:
    """The leaves of one depth in one shard. Siblings are neighbours, in the order of their parents."""

    shard: Shard  # whose class list names these leaves
    open: np.ndarray  # the leaves that may be split
    parents: np.ndarray  # [leaf] its parent among the leaves of the level before; empty in the first

    @classmethod
    def first(cls, shard: Shard) -> "Level":
        return cls(shard, np.arange(len(shard.counts)), parents=np.arange(0))

    @property
    def counts(self) -> np.ndarray:
        return self.shard.counts

    @property
    def leaf_to_slot(self) -> np.ndarray:
        """A **slot** is a leaf's place among the open leaves. All others share one more slot."""
        slots = np.full(len(self.counts) + 1, len(self.open), np.uint32)
        slots[self.open] = np.arange(len(self.open))
        return slots

    @property
    def sizes(self) -> np.ndarray:
        return self.counts.sum(axis=1)

    @property
    def open_rows(self) -> int:
        return int(self.counts[self.open].sum())
