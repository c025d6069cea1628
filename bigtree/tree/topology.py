"""The shape of a tree, or of several side by side, with the statistics of its nodes.

Nodes are numbered breadth-first, roots first, so the children of a node are neighbours.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bigtree.tree.stats import Stats


@dataclass(frozen=True)
class Topology:
    """Which nodes are whose children, and their statistics, without the tests of the splits.

    Attributes:
        branches: [node] Its number of children, which is 0 for a leaf.
    """

    stats: Stats
    branches: np.ndarray

    def __len__(self) -> int:
        return len(self.branches)

    @cached_property
    def roots(self) -> int:
        """The number of roots."""
        return len(self) - int(self.branches.sum())

    @cached_property
    def first_child(self) -> np.ndarray:
        """The number of each node's first child."""
        return self.roots + np.cumsum(self.branches) - self.branches

    @cached_property
    def parent(self) -> np.ndarray:
        """The parent of each node. A root is its own parent."""
        return np.append(np.arange(self.roots), np.repeat(np.arange(len(self)), self.branches))

    @property
    def root_of(self) -> np.ndarray:
        """The root of each node."""
        roots = np.arange(len(self)) * (self.roots > 1)
        for level in self.levels() if self.roots > 1 else ():
            roots[level] = roots[self.parent[level]]
        return roots

    @property
    def gain(self) -> np.ndarray:
        """The loss that each node's split removes."""
        return self.decrease(self.stats.loss).clip(min=0)

    @property
    def depth(self) -> int:
        """The depth of the deepest node. A root has depth 0."""
        return sum(1 for _ in self.levels()) - 1

    @property
    def depths(self) -> np.ndarray:
        """The depth of each node."""
        return np.concatenate([np.full(level.stop - level.start, depth) for depth, level in enumerate(self.levels())])

    def children(self, node: int) -> range:
        """Return the numbers of a node's children."""
        return range(self.first_child[node], self.first_child[node] + self.branches[node])

    def levels(self) -> Iterator[slice]:
        """Yield the slice of the nodes at each depth, from the roots down."""
        start, stop = 0, self.roots
        while start < stop:
            yield slice(start, stop)
            start, stop = stop, int(self.first_child[stop - 1] + self.branches[stop - 1])

    def sum_over_children(self, values: np.ndarray, level: slice) -> np.ndarray:
        """Return, for each node of a level, the sum of its children's [node] values."""
        last = level.stop - 1
        children = slice(self.first_child[level.start], self.first_child[last] + self.branches[last])
        return np.bincount(self.parent[children] - level.start, values[children], level.stop - level.start)

    def add_up(self, values: np.ndarray) -> np.ndarray:
        """Add to each of the [node, ...] values, in place, those of all nodes below it, and return them."""
        for level in reversed(list(self.levels())[1:]):
            np.add.at(values, self.parent[level], values[level])
        return values

    def decrease(self, values: np.ndarray) -> np.ndarray:
        """Return by how much each node's value exceeds the sum of its children's. It is 0 for a leaf."""
        return (values - self.sum_over_children(values, slice(0, len(self)))) * (self.branches > 0)

    def reachable(self, keeps_split: np.ndarray) -> np.ndarray:
        """Return the [node] mask of the nodes that are left when only those in `keeps_split` keep their splits."""
        reached = np.ones(len(self), bool)
        for level in list(self.levels())[1:]:
            reached[level] = reached[self.parent[level]] & keeps_split[self.parent[level]]
        return reached
