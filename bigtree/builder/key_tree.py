"""The builder's result: a tree whose splits are still in terms of keys."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bigtree.builder.problem import Problem
from bigtree.builder.route import find_key
from bigtree.builder.splits.records import RIGHT, UNSEEN, Splits
from bigtree.lists.keys import BEYOND, MISSING
from bigtree.runtime.kernels.jit import loop
from bigtree.runtime.packing import concatenated_ranges
from bigtree.runtime.resources import release_memory
from bigtree.storage.store import Stored
from bigtree.tree.stats import Stats
from bigtree.tree.topology import Topology

_KEYS_AT_ONCE = 1 << 18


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

    @property
    def listed_counts(self) -> np.ndarray:
        """[node] How many keys its split lists."""
        listed = np.zeros(self.nodes, np.int64)
        listed[self.branches > 0] = self.splits.records["listed"]
        return listed

    def leaves_of(self, keys: list[Stored]) -> np.ndarray:
        """Return the leaf of each of some rows, given each column's keys, in a single tree of binary splits."""
        shape, is_inner, (records, listed) = self.shape, self.branches > 0, self.splits
        left, records = shape.first_child[is_inner], records.copy()
        is_lighter = shape.stats.weight[left] <= shape.stats.weight[left + 1]
        records["missing"] = np.where(records["missing"] == UNSEEN, is_lighter, records["missing"] == RIGHT)
        is_cut = (records["cut"] > 0) & (records["cut"] < BEYOND)
        records["cut"][is_cut] -= (records["cut"] - self.below - 1)[is_cut] // 2  # about where the threshold will be
        node_to_split, leaves = np.where(is_inner, np.cumsum(is_inner) - 1, -1), np.empty(keys[0].size, np.int64)
        tested, records["column"] = np.unique(records["column"], return_inverse=True)
        for start in range(0, len(leaves), size := max(_KEYS_AT_ONCE // len(keys), 1)):
            stop = min(start + size, len(leaves))
            matrix = np.empty((len(tested), stop - start), np.uint64)
            for place, column in enumerate(tested):
                matrix[place] = keys[column].slice(start, stop).load()
            _descend(records, listed, left.astype(np.int64), node_to_split, matrix, leaves[start:stop])
        return leaves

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
        roots, is_inner = self.shape.root_of, self.branches > 0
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
        shape = self.shape
        keeps_split = problem.pruner.worthwhile(shape, self.listed_counts * (not problem.split_params.multiway))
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


@loop
def _descend(
    records: np.ndarray, listed: np.ndarray, left: np.ndarray, splits: np.ndarray, keys: np.ndarray, leaves: np.ndarray
) -> None:
    """Write each row's leaf, given [split] its first child, [node] its split or -1, and the keys [column, row]."""
    for row in range(len(leaves)):
        node = 0
        while splits[node] >= 0:
            split = records[splits[node]]
            key = keys[split["column"], row]
            if key == MISSING:
                goes_right = split["missing"] > 0
            elif split["listed"]:
                goes_right = listed[find_key(listed, split["first_listed"], split["listed"], key)] != key
            else:
                goes_right = key >= split["cut"]
            node = left[splits[node]] + goes_right
        leaves[row] = node


RECORDED = [KeyTree, Splits, Stats]  # all that a journal needs to rebuild one
