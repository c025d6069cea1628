"""The growing tree, kept as the list of its splits, so that subtrees can arrive in any order."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bigtree.builder.route import Branching
from bigtree.builder.splits import Splits


class Growth(NamedTuple):
    """What grew from some roots. Nodes are numbered roots first, and then two children for each split in turn."""

    parents: np.ndarray  # [split] the node that was split
    branching: Branching

    @classmethod
    def joined(cls, parts: Sequence["Growth"]) -> "Growth":
        splits, below, counts = zip(*(part.branching for part in parts), strict=True)
        branching = Branching(Splits.joined(splits), np.concatenate(below), np.concatenate(counts))
        return cls(np.concatenate([part.parents for part in parts]), branching)


class GrownTree(NamedTuple):
    """Nodes in breadth-first order, and the splits of the inner ones in the same order."""

    counts: np.ndarray  # [node, class]
    inner: np.ndarray  # [node] whether it has a split
    splits: Splits
    below: np.ndarray


class Forest:
    def __init__(self, root_counts: np.ndarray) -> None:
        self._root_counts = root_counts
        nothing = Branching(Splits.none(0), np.empty(0, np.uint64), root_counts[:0])
        self._parts = [Growth(np.empty(0, np.int64), nothing)]
        self.nodes = 1

    def graft(self, roots: np.ndarray, growth: Growth) -> np.ndarray:
        """Attach what grew from these nodes. Returns the forest's number for each of the growth's nodes."""
        numbers = np.concatenate([roots, self.nodes + np.arange(len(growth.branching.counts))])
        self._parts.append(Growth(numbers[growth.parents], growth.branching))
        self.nodes += len(growth.branching.counts)
        return numbers

    def finish(self) -> GrownTree:
        parents, (splits, below, counts) = Growth.joined(self._parts)
        self._parts.clear()
        node_to_split = np.full(self.nodes, -1)
        node_to_split[parents] = np.arange(len(parents))
        levels = [np.zeros(1, np.int64)]
        while len(levels[-1]):
            taken = node_to_split[levels[-1]]
            levels.append((2 * taken[taken >= 0, None] + [1, 2]).ravel())
        order = np.concatenate(levels)
        inner = node_to_split[order] >= 0
        taken = node_to_split[order[inner]]
        return GrownTree(np.concatenate([self._root_counts, counts])[order], inner, splits.take(taken), below[taken])
