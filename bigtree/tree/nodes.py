"""A tree as flat arrays. Nodes are numbered breadth-first, so the children of a node are neighbours."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bigtree.data.types import Plain


class Categories(NamedTuple):
    listed: list[list[Plain]]  # [branch] the categories that take it
    otherwise: int  # the branch of all others


# A value up to the threshold takes the first branch. With the threshold None, every value does.
Test = int | float | None | Categories


@dataclass(frozen=True)
class Nodes:
    counts: np.ndarray  # [node, class] training rows
    impurity: np.ndarray
    branches: np.ndarray  # 0 for a leaf
    feature: np.ndarray  # -1 for a leaf
    test: np.ndarray  # of `Test` objects
    missing: np.ndarray  # the branch that a missing value takes
    inherits: np.ndarray  # whether it is a leaf that predicts as its parent would

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def rows(self) -> np.ndarray:
        return self.counts.sum(axis=1)

    @cached_property
    def first_child(self) -> np.ndarray:
        return 1 + np.cumsum(self.branches) - self.branches

    @cached_property
    def parent(self) -> np.ndarray:
        """The root is its own."""
        return np.append(0, np.repeat(np.arange(len(self)), self.branches))

    @property
    def depth(self) -> int:
        return sum(1 for _ in self.levels()) - 1

    @cached_property
    def votes(self) -> np.ndarray:
        """The class counts that each node predicts from."""
        return self.counts[np.where(self.inherits, self.parent, np.arange(len(self)))]

    @cached_property
    def prediction(self) -> np.ndarray:
        """The commonest class of each node; of several, the first."""
        return self.votes.argmax(axis=1)

    def probabilities(self, nodes: np.ndarray) -> np.ndarray:
        votes = self.votes[nodes]
        return votes / votes.sum(axis=1, keepdims=True)

    def children(self, node: int) -> range:
        return range(self.first_child[node], self.first_child[node] + self.branches[node])

    def levels(self) -> Iterator[slice]:
        start, stop = 0, 1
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

    def pruned(self, keeps_split: np.ndarray) -> "Nodes":
        left = self.reachable(keeps_split)
        splits = keeps_split[left]
        return Nodes(
            self.counts[left],
            self.impurity[left],
            np.where(splits, self.branches[left], 0),
            np.where(splits, self.feature[left], -1),
            np.where(splits, self.test[left], np.array(None)),
            np.where(splits, self.missing[left], 0),
            self.inherits[left],
        )
