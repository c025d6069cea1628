"""What has grown from some leaves: trees side by side, in terms of keys, with nodes in breadth-first order."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bigtree.builder.level import Pruner
from bigtree.builder.splits import Splits
from bigtree.tree.shape import Shape


class Growth(NamedTuple):
    counts: np.ndarray  # [node, class]
    inner: np.ndarray  # [node] whether it has a split
    splits: Splits  # of the inner nodes, in order. A cut is the lowest key on its right,
    below: np.ndarray  # and this is the highest on its left.
    pruned_nodes: int = 0

    @classmethod
    def of_leaves(cls, counts: np.ndarray) -> "Growth":
        return cls(counts, np.zeros(len(counts), bool), Splits.none(0), np.empty(0, np.uint64))

    @classmethod
    def joined(cls, parts: Sequence["Growth"]) -> "Growth":
        counts, inner, splits, below, pruned = zip(*parts, strict=True)
        return cls(
            np.concatenate(counts), np.concatenate(inner), Splits.joined(splits), np.concatenate(below), sum(pruned)
        )

    @property
    def shape(self) -> Shape:
        return Shape(self.counts, 2 * self.inner.astype(np.int32))

    def grafted(self, leaves: Sequence[np.ndarray], scions: Sequence["Growth"]) -> "Growth":
        """Put each scion's roots in the place of some of this growth's leaves."""
        parts = [self, *scions]
        starts = np.cumsum([0] + [len(part.counts) for part in parts])
        first_child = np.concatenate(
            [start + part.shape.first_child for start, part in zip(starts, parts, strict=False)]
        )
        stand_in, everything = np.arange(starts[-1]), Growth.joined(parts)
        for start, own in zip(starts[1:], leaves, strict=False):
            stand_in[own] = start + np.arange(len(own))
        levels = [stand_in[: self.shape.roots]]
        while len(parents := levels[-1][everything.inner[levels[-1]]]):
            levels.append(stand_in[(first_child[parents, None] + [0, 1]).ravel()])
        return everything._take(np.concatenate(levels), everything.inner)

    def pruned(self, pruner: Pruner | None) -> "Growth":
        if pruner is None:
            return self
        shape, listed = self.shape, np.zeros(len(self.counts), np.int64)
        listed[self.inner] = self.splits.records["listed"]
        keeps_split = pruner.worthwhile(shape, listed)
        left = self._take(np.flatnonzero(shape.reachable(keeps_split)), keeps_split)
        return left._replace(pruned_nodes=self.pruned_nodes + len(self.counts) - len(left.counts))

    def _take(self, nodes: np.ndarray, keeps_split: np.ndarray) -> "Growth":
        splits = (np.cumsum(self.inner) - 1)[nodes[keeps_split[nodes]]]
        return Growth(
            self.counts[nodes], keeps_split[nodes], self.splits.take(splits), self.below[splits], self.pruned_nodes
        )
