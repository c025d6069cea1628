"""Measure the nodes of a given tree on some rows, level by level, just as the builder would have."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bigtree.builder.children import measure_children, measure_roots
from bigtree.builder.level import Leaves, Routed
from bigtree.builder.problem import Problem
from bigtree.builder.workspace import Workspace
from bigtree.lists.class_list import ClassList
from bigtree.lists.randomness import splitmix64
from bigtree.lists.shard import Block, Shard
from bigtree.lists.subset import Subset, SubsetBlock
from bigtree.storage.store import Store
from bigtree.training.dataset.root import root_shard
from bigtree.training.dataset.subset_summary import SubsetSummary
from bigtree.tree.nodes import Nodes
from bigtree.tree.stats import Stats
from bigtree.tree.topology import Topology


class KeptLevel(NamedTuple):
    """Those nodes of one depth that some row reaches: their numbers, and what growth knows of them."""

    nodes: np.ndarray
    leaves: Leaves


class RoutedRows:
    """Some rows that were encoded with their leaves in a tree.

    Attributes:
        counts: [node, label] The rows that reach each node.
    """

    def __init__(
        self, tree: Topology, rows: Subset, summary: SubsetSummary, problem: Problem, workspace: Workspace
    ) -> None:
        self._tree, self._problem, self._workspace, workers = tree, problem, workspace, workspace.workers
        workspace.plan.check_nodes(len(tree))
        self._root, root_counts = root_shard(rows, summary, problem.layout, workspace.store, workers)
        self._blocks = workers.zip(self._root.blocks, rows.blocks)
        self.counts = np.sum(workers.scan(partial(_count_rows, len(tree), root_counts.shape[1]), self._blocks), axis=0)
        tree.add_up(self.counts)

    def measured(self) -> tuple[np.ndarray, Stats]:
        """Return the nodes that some row reaches, and their statistics."""
        levels = self.levels(directions=np.zeros(len(self._tree), int), seed=0)
        nodes, stats = zip(*((level.nodes, level.leaves.stats) for level in levels), strict=True)
        return np.concatenate(nodes), Stats.joined(stats)

    def levels(self, directions: np.ndarray, seed: int) -> Iterator[KeptLevel]:
        """Yield the levels from the root down, given [node] its split's monotonic direction, and the tree's seed."""
        tree, problem, workers = self._tree, self._problem, self._workspace.workers
        is_reached = self.counts.any(axis=1)
        roots = measure_roots(problem, self._root, self.counts[:1], splitmix64(seed, 0), workers)
        yield (above := KeptLevel(np.arange(1), roots.leaves))
        for level in list(tree.levels())[1:]:
            if not len(nodes := level.start + np.flatnonzero(is_reached[level])):
                return
            parents, branches = np.unique(tree.parent[nodes], return_counts=True)
            # Counts are all that plain classes need.
            shard = self.shard(nodes) if problem.layout.row_stats else replace(self._root, leaves=len(nodes))
            leaves = measure_children(
                problem,
                above.leaves[above.nodes.searchsorted(parents)],
                branches,
                directions[parents] * (branches == 2),
                Routed(shard, self.counts[nodes], below=np.empty(0, np.uint64)),
                workers,
            )
            yield (above := KeptLevel(nodes, leaves))

    def shard(self, nodes: np.ndarray) -> Shard:
        """Return the shard whose leaves are these nodes of one depth. All other rows are closed."""
        tree, node_to_leaf = self._tree, np.full(len(self._tree), len(nodes), np.uint32)
        node_to_leaf[nodes] = np.arange(len(nodes))
        for level in tree.levels():
            if level.start > nodes[0]:
                node_to_leaf[level] = node_to_leaf[tree.parent[level]]
        task = partial(_with_class_list, node_to_leaf, len(nodes), self._workspace.store)
        return replace(self._root, blocks=self._workspace.workers.derive(task, self._blocks), leaves=len(nodes))


def with_new_stats(tree: Nodes, nodes: np.ndarray, stats: Stats, criterion: str) -> Nodes:
    """Return a tree with new statistics for the `nodes` that rows reach. The others are empty, and inherit.

    Under Poisson so do those without events, since a rate of 0 would call any event impossible.
    """

    def for_every_node(reached: np.ndarray) -> np.ndarray:
        field = np.zeros((len(tree), *reached.shape[1:]), reached.dtype)
        field[nodes] = reached
        return field

    every = stats.map(for_every_node)
    has_events = every.value[:, :, 0] > 0
    lacks_events = (criterion == "poisson") & (has_events[0] & ~has_events).any(axis=1)
    return replace(tree, stats=every, inherits=(every.rows == 0) | lacks_events)


def without_empty_splits(tree: Nodes) -> Nodes:
    """Return the tree with one leaf in place of each subtree that inherits, since all of it would predict alike."""
    return tree.pruned((tree.branches > 0) & ~tree.inherits)


def _leaves_and_labels(root: Block, subset_block: SubsetBlock) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return, for each row of a block, its leaf in the tree, its label, and whether it is in the subset."""
    assert subset_block.block.leaves
    labels = root.class_list.words() & (1 << root.class_list.label_bits) - 1
    return subset_block.block.leaves.load(), labels, subset_block.chosen()


def _count_rows(nodes: int, width: int, blocks: Sequence[tuple[Block, SubsetBlock]]) -> np.ndarray:
    """Return [node, label] the rows of some blocks that end in each node."""
    counts = np.zeros(nodes * width, np.int64)
    for block in blocks:
        leaves, labels, chosen = _leaves_and_labels(*block)
        np.add.at(counts, (leaves.astype(np.int64) * width + labels)[chosen], 1)
    return counts.reshape(nodes, width)


def _with_class_list(node_to_leaf: np.ndarray, count: int, store: Store, block: tuple[Block, SubsetBlock]) -> Block:
    """Return a block of the root with a class list of `count` leaves."""
    (leaves, labels, chosen), root = _leaves_and_labels(*block), block[0]
    bits = root.class_list.label_bits
    words = np.where(chosen, node_to_leaf[leaves], count).astype(np.uint32) << bits | labels
    return root._replace(class_list=ClassList.of(words, count, bits, store))
