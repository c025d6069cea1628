"""What the steps of growth share: the problem, and the state between two levels."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bigtree.builder.criteria import Rules
from bigtree.builder.subsets import NUMERIC
from bigtree.lists.class_list import ClassList
from bigtree.lists.keys import key_type
from bigtree.lists.ranges import RANGES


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


@dataclass(frozen=True)
class Problem:
    attributes: list[Attribute]
    rules: Rules
    min_split: int
    max_depth: float

    def may_split(self, counts: np.ndarray, depth: int) -> np.ndarray:
        rows = counts.sum(axis=1)
        enough = rows >= max(self.min_split, 2 * self.rules.min_leaf)
        return enough & (counts.max(axis=1, initial=0) < rows) & (depth < self.max_depth)


@dataclass(frozen=True)
class Level:
    """The leaves of one depth in one shard. Siblings are neighbours, in the order of their parents."""

    depth: int
    class_list: ClassList
    counts: np.ndarray  # [leaf, class]
    open: np.ndarray  # the leaves that may be split
    parents: np.ndarray | None = None  # [leaf] its parent among the leaves of the level before

    @property
    def sizes(self) -> np.ndarray:
        return self.counts.sum(axis=1)

    @property
    def open_rows(self) -> int:
        return int(self.counts[self.open].sum())
