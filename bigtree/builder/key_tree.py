"""The builder's result: a tree whose splits are still in terms of keys."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bigtree.builder.problem import Problem
from bigtree.builder.splits.records import Splits
from bigtree.lists.keys import BEYOND
from bigtree.runtime.packing import concatenated_ranges
from bigtree.runtime.resources import release_memory
from bigtree.storage.store import Stored
from bigtree.tree.stats import Stats
from bigtree.tree.topology import Topology


class KeyTree(NamedTuple):
    """What has grown from some leaves: one tree for each, side by side, with nodes in breadth-first order.

    Attributes:
        stats: [node]
        branches: [node] How many children it has.
        splits: [inner node] Here a cut is the lowest key on its right.
        below: [inner node] The highest key on the left of its cut.
        pruned_nodes: How many more nodes were grown, and have been pruned.
    """

    stats: Stats
    branches: np.ndarray
    splits: Splits
    below: np.ndarray
    pruned_nodes: int = 0

    @classmethod
    def of_leaves(cls, stats: Stats) -> "KeyTree":
        """Return nodes that have no splits."""
        return cls(stats, np.zeros(len(stats), np.int32), Splits.none(0), np.empty(0, np.uint64))

    @classmethod
    def of_level(
        cls, problem: Problem, stats: Stats, parents: np.ndarray, splits: Splits, below: np.ndarray
    ) -> "KeyTree":
        """Return the nodes of one level, of which `parents` are split."""
        branches = np.bincount(parents, problem.branches(splits.records), len(stats))
        return cls(stats, branches.astype(np.int32), splits, below)

    @classmethod
    def joined(cls, trees: Sequence["KeyTree"]) -> "KeyTree":
        """Return the nodes of all these, one after the other."""
        stats, branches, splits, below, pruned = zip(*trees, strict=True)
        return cls(
            Stats.joined(stats), np.concatenate(branches), Splits.joined(splits), np.concatenate(below), sum(pruned)
        )

    @property
    def shape(self) -> Topology:
        """The nodes without their splits."""
        return Topology(self.stats, self.branches)

    @property
    def nodes(self) -> int:
        """The number of nodes."""
        return len(self.branches)

    def with_subtrees(self, leaves: Sequence[np.ndarray], subtrees: list["KeyTree"]) -> "KeyTree":
        """Return the tree with the roots of each of `subtrees` in the place of the matching `leaves`.

        The list of subtrees is emptied, so that no more than two copies of the nodes exist at once.
        """
        trees = [self, *subtrees]
        subtrees.clear()
        starts = np.cumsum([0] + [tree.nodes for tree in trees])
        first_child = np.concatenate(
            [start + tree.shape.first_child for start, tree in zip(starts, trees, strict=False)]
        )
        stand_in, everything = np.arange(starts[-1]), KeyTree.joined(trees)
        del trees
        release_memory()
        for start, replaced in zip(starts[1:], leaves, strict=False):
            stand_in[replaced] = start + np.arange(len(replaced))
        levels = [stand_in[: self.shape.roots]]
        while len(levels[-1]):
            levels.append(stand_in[concatenated_ranges(first_child[levels[-1]], everything.branches[levels[-1]])])
        order = np.concatenate(levels)
        del levels, stand_in, first_child
        return everything._take(order, everything.branches > 0)

    def separated(self) -> list["KeyTree"]:
        """Return the tree of each root."""
        shape, roots, is_inner = self.shape, np.arange(self.nodes), self.branches > 0
        for level in shape.levels():
            roots[level] = roots[shape.parent[level]]
        by_root = np.split(roots.argsort(kind="stable"), np.bincount(roots).cumsum()[:-1])
        node_to_split = np.cumsum(is_inner) - 1
        return [self._with(nodes, self.branches[nodes], node_to_split[nodes[is_inner[nodes]]]) for nodes in by_root]

    def with_keys(self, rank_to_key: Mapping[int, Stored]) -> "KeyTree":
        """Return a tree that was grown on some columns' ranks with their keys in its cuts. This one is used up."""
        records, below = self.splits.records, self.below
        for column in rank_to_key.keys() & set(np.unique(records["column"]).tolist()):
            splits = np.flatnonzero(records["column"] == column)
            cuts, keys = splits[records["cut"][splits] != BEYOND], rank_to_key[column].load()
            records["cut"][cuts], below[splits] = keys[records["cut"][cuts]], keys[below[splits]]
        return self

    def pruned(self, problem: Problem) -> "KeyTree":
        """Return the tree without the splits that the problem's pruner finds not worthwhile."""
        shape, listed = self.shape, np.zeros(self.nodes, np.int64)
        listed[self.branches > 0] = self.splits.records["listed"] * (not problem.split_params.multiway)
        keeps_split = problem.pruner.worthwhile(shape, listed)
        if keeps_split.sum() == len(self.below):
            return self
        kept = self._take(np.flatnonzero(shape.reachable(keeps_split)), keeps_split)
        return kept._replace(pruned_nodes=self.pruned_nodes + self.nodes - kept.nodes)

    def _take(self, nodes: np.ndarray, keeps_split: np.ndarray) -> "KeyTree":
        """Return these nodes in this order. Those without `keeps_split` [node] become leaves."""
        splits = (np.cumsum(self.branches > 0) - 1)[nodes[keeps_split[nodes]]]
        return self._with(nodes, (self.branches * keeps_split)[nodes], splits)

    def _with(self, nodes: np.ndarray, branches: np.ndarray, splits: np.ndarray) -> "KeyTree":
        return KeyTree(self.stats[nodes], branches, self.splits.take(splits), self.below[splits], self.pruned_nodes)


RECORDED = [KeyTree, Splits, Stats]  # all that a journal needs to rebuild one
