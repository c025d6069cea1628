"""The shape of a tree, or of several side by side, with the class counts of its nodes.

Nodes are numbered breadth-first, roots first, so the children of a node are neighbours.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Shape:
    counts: np.ndarray  # [node, class] training rows
    branches: np.ndarray  # 0 for a leaf

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def roots(self) -> int:
        return len(self) - int(self.branches.sum())

    @cached_property
    def rows(self) -> np.ndarray:
        return self.counts.sum(axis=1)

    @cached_property
    def first_child(self) -> np.ndarray:
        return self.roots + np.cumsum(self.branches) - self.branches

    @cached_property
    def parent(self) -> np.ndarray:
        """A root is its own."""
        return np.append(np.arange(self.roots), np.repeat(np.arange(len(self)), self.branches))

    @property
    def depth(self) -> int:
        return sum(1 for _ in self.levels()) - 1

    def children(self, node: int) -> range:
        return range(self.first_child[node], self.first_child[node] + self.branches[node])

    def levels(self) -> Iterator[slice]:
        start, stop = 0, self.roots
        while start < stop:
            yield slice(start, stop)
            start, stop = stop, int(self.first_child[stop - 1] + self.branches[stop - 1])

    def sum_over_children(self, values: np.ndarray, level: slice) -> np.ndarray:
        """For each node of a level, the sum of its children's values."""
        last = level.stop - 1
        children = slice(self.first_child[level.start], self.first_child[last] + self.branches[last])
        return np.bincount(self.parent[children] - level.start, values[children], level.stop - level.start)

    def reachable(self, keeps_split: np.ndarray) -> np.ndarray:
        """Which nodes are left when only some keep their splits."""
        reached = np.ones(len(self), bool)
        for level in list(self.levels())[1:]:
            reached[level] = reached[self.parent[level]] & keeps_split[self.parent[level]]
        return reached
