"""A tree as flat arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bigtree.data.types import Plain
from bigtree.tree.shape import Shape


class Categories(NamedTuple):
    listed: list[list[Plain]]  # [branch] the categories that take it
    otherwise: int  # the branch of all others


# A value up to the threshold takes the first branch. With the threshold None, every value does.
Test = int | float | None | Categories


@dataclass(frozen=True)
class Nodes(Shape):
    impurity: np.ndarray
    feature: np.ndarray  # -1 for a leaf
    test: np.ndarray  # of `Test` objects
    missing: np.ndarray  # the branch that a missing value takes
    inherits: np.ndarray  # whether it is a leaf that predicts as its parent would

    @cached_property
    def voter(self) -> np.ndarray:
        """The node whose class counts each node predicts from."""
        return np.where(self.inherits, self.parent, np.arange(len(self)))

    @cached_property
    def prediction(self) -> np.ndarray:
        """The commonest class of each node; of several, the first."""
        return self.counts.argmax(axis=1)[self.voter]

    def probabilities(self, nodes: np.ndarray) -> np.ndarray:
        return self.counts[self.voter[nodes]] / self.rows[self.voter[nodes], None]

    def pruned(self, keeps_split: np.ndarray) -> "Nodes":
        left = self.reachable(keeps_split)
        splits = keeps_split[left]
        return Nodes(
            self.counts[left],
            np.where(splits, self.branches[left], 0),
            self.impurity[left],
            np.where(splits, self.feature[left], -1),
            np.where(splits, self.test[left], np.array(None)),
            np.where(splits, self.missing[left], 0),
            self.inherits[left],
        )
