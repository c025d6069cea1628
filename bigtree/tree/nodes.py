"""The nodes of a tree and their splits, as flat arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bigtree.data.columns.types import Plain
from bigtree.tree.stats import FIGURES, Stats
from bigtree.tree.topology import Topology


class Categories(NamedTuple):
    """The test of a split on a categorical column.

    Attributes:
        listed: For each branch, the categories that take it.
        otherwise: The branch of all other categories.
    """

    listed: list[list[Plain]]
    otherwise: int

    @property
    def is_subset(self) -> bool:
        """Whether the test sets some categories against all others, as opposed to having a branch for each."""
        return len(self.listed) == 2 and not self.listed[1]


# A value up to a threshold takes the first branch. With the threshold None, every value that is present does.
Test = int | float | None | Categories

ALL_BRANCHES = -1  # As in C4.5, the row goes down every branch, with that branch's share of the weight.


@dataclass(frozen=True)
class Nodes(Topology):
    """A tree: a shape, and the test of each split.

    Attributes:
        feature: [node] The number of the feature that it tests, or -1 for a leaf.
        test: [node] Its `Test`, in an array of objects.
        missing: [node] The branch that a missing value takes, or `ALL_BRANCHES`.
        inherits: [node] Whether it is a leaf that predicts as its parent would.
    """

    feature: np.ndarray
    test: np.ndarray
    missing: np.ndarray
    inherits: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Nodes"]) -> "Nodes":
        """Return the tree of which these are consecutive slices."""
        arrays = ((part.branches, part.feature, part.test, part.missing, part.inherits) for part in parts)
        return cls(Stats.joined([part.stats for part in parts]), *map(np.concatenate, zip(*arrays, strict=True)))

    @cached_property
    def predicting_node(self) -> np.ndarray:
        """For each node, the node whose value it predicts from: itself, or its parent if it inherits."""
        return np.where(self.inherits, self.parent, np.arange(len(self)))

    @cached_property
    def share(self) -> np.ndarray:
        """Each node's share of its parent's weight."""
        return self.stats.weight / self.stats.weight[self.parent]

    @property
    def leaves(self) -> int:
        """The number of leaves."""
        return int((self.branches == 0).sum())

    def by_feature(self) -> Iterator[tuple[int, np.ndarray]]:
        """Return the number of each tested feature, with the nodes that test it."""
        inner = np.flatnonzero(self.branches)
        inner = inner[np.argsort(self.feature[inner])]
        numbers, starts = np.unique(self.feature[inner], return_index=True)
        return zip(numbers.tolist(), np.split(inner, starts)[1:], strict=True)

    def probabilities(self, nodes: np.ndarray) -> np.ndarray:
        """Return the classes' shares of these nodes' weight, without smoothing, as [node, target, class]."""
        predicting = self.predicting_node[nodes]
        return self.stats.value[predicting] / self.stats.weight[predicting, None, None]

    def as_saved(self) -> "Nodes":
        """Return a copy with only the statistics that the model file keeps, and without cached arrays."""
        figures = {name: array for name, array in self.stats.figures.items() if name in FIGURES}
        return replace(self, stats=replace(self.stats, squares=None, figures=figures))

    def with_figures(self, **figures: np.ndarray) -> "Nodes":
        """Return the tree with some more figures in its statistics."""
        return replace(self, stats=self.stats.with_figures(**figures))

    def pruned(self, keeps_split: np.ndarray) -> "Nodes":
        """Return the tree in which only the nodes marked in the [node] mask `keeps_split` keep their splits."""
        return self.take(np.flatnonzero(self.reachable(keeps_split)), keeps_split)

    def take(self, nodes: np.ndarray, keeps_split: np.ndarray) -> "Nodes":
        """Return a tree of these nodes, given in breadth-first order. Those not marked in `keeps_split` are leaves."""
        splits = keeps_split[nodes]
        return Nodes(
            self.stats[nodes],
            np.where(splits, self.branches[nodes], 0),
            np.where(splits, self.feature[nodes], -1),
            np.where(splits, self.test[nodes], np.array(None)),
            np.where(splits, self.missing[nodes], 0),
            self.inherits[nodes],
        )
