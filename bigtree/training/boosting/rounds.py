"""The trees of some rounds, in terms of bins, and the kernels that apply them to the rows of a block."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bigtree.builder.decode import binary_tests
from bigtree.builder.scanners.binned import write_sides
from bigtree.builder.splits.records import RIGHT, Splits
from bigtree.runtime.kernels.jit import inlined, kernel, loop
from bigtree.training.boosting.columns import Columns
from bigtree.tree.nodes import Nodes
from bigtree.tree.stats import Stats

_TILE_ROWS = 2048  # that go down a tree together, while they are in the processor's first cache
_LOW_HALF = np.uint64(2**32 - 1)
_MOST_COMPARED = 64  # cuts of one level. For more, looking each row's node up is quicker than trying every cut.


class Rounds(NamedTuple):
    """Some trees, one after another. Each has its nodes in breadth-first order.

    Attributes:
        sizes: [tree] Its number of nodes.
        first_child: [node] The number of its left child within its tree, or 0 for a leaf.
        values: [node] What it adds to its tree's score as a leaf.
        splits: [node] Its split, whose `score` is what it gains after the charge. That of a leaf is empty.
    """

    sizes: np.ndarray
    first_child: np.ndarray
    values: np.ndarray
    splits: Splits

    @classmethod
    def joined(cls, parts: Sequence["Rounds"]) -> "Rounds":
        """Return the trees of all these, one after the other."""
        sizes, first_child, values, splits = zip(*parts, strict=True)
        return cls(np.concatenate(sizes), np.concatenate(first_child), np.concatenate(values), Splits.joined(splits))

    @property
    def starts(self) -> np.ndarray:
        """[tree] Its first node, and at the end the number of all nodes."""
        return np.append(0, self.sizes.cumsum())

    def leaf_buffer(self, rows: int) -> np.ndarray:
        """Return an array for the leaves of so many rows, in the narrowest type, since that is the quickest."""
        return np.empty(rows, np.min_scalar_type(self.sizes.max() - 1))

    def decoded(self, columns: Columns, unit: float, rows: np.ndarray, weights: np.ndarray) -> Iterator[Nodes]:
        """Yield each tree as a model has it, given what a score of 1 is, and [node] a leaf's rows and weight.

        A node's impurity is the gain of all splits from it down, for each unit of its weight.
        """
        inner, nodes, records = self.first_child > 0, len(self.values), self.splits.records
        splits, below = columns.with_keys(self.splits.take(np.flatnonzero(inner)))
        tests = np.full(nodes, None)
        tests[inner] = binary_tests(splits, below, [each.codec for each in columns.bins])
        sums = np.column_stack([rows, weights, np.where(inner, records["score"], 0) * unit * unit])
        _add_up(self.starts, self.first_child, sums)
        impurities, values = sums[:, 2:] / sums[:, 1:2], (self.values * unit)[:, None, None]
        stats = Stats(sums[:, 0].astype(np.int64), sums[:, 1], impurities, values, np.empty((nodes, 1, 0), np.int64))
        missing = (inner & (records["missing"] == RIGHT)).astype(np.int32)
        fields = 2 * inner.astype(np.int32), np.where(inner, records["column"], -1), tests, missing
        for tree in (slice(*ends) for ends in pairwise(self.starts.tolist())):
            yield Nodes(stats[tree], *(each[tree] for each in (*fields, np.zeros(nodes, bool))))


@loop
def _add_up(starts: np.ndarray, first_child: np.ndarray, sums: np.ndarray) -> None:
    """Add to each node's `sums` [node, number] those of all nodes below it."""
    for tree in range(len(starts) - 1):
        for node in range(starts[tree + 1] - 1, starts[tree] - 1, -1):
            child = starts[tree] + first_child[node]
            for number in range(sums.shape[1] if first_child[node] else 0):
                sums[node, number] += sums[child, number] + sums[child + 1, number]


@kernel
def apply_tree(
    rounds: Rounds, first: int, stop: int, sizes: np.ndarray, bins: np.ndarray, leaves: np.ndarray, scores: np.ndarray
) -> None:
    """Write each row's leaf in the tree of a range of nodes, and add the leaf's value to the row's score.

    `bins` is [column, row], and `sizes` [column] has the number of bins.
    """
    first_child, records, nodes = rounds.first_child[first:stop], rounds.splits.records[first:stop], stop - first
    narrowest = sizes.argmin()
    # A node has a table with the next node for each bin of its column. A leaf's leads back to it.
    columns, steps, used = np.empty(nodes, np.int64), np.empty(nodes, np.uint64), 0
    for node in range(nodes):
        columns[node] = records[node]["column"] if first_child[node] else narrowest
        steps[node], used = columns[node] * bins.shape[1] << 32 | used, used + sizes[columns[node]]
    tables, values = np.zeros(used, leaves.dtype), np.empty(nodes, np.float32)
    for node in range(nodes):
        table, values[node] = tables[steps[node] & _LOW_HALF :][: sizes[columns[node]]], rounds.values[first + node]
        if first_child[node]:
            write_sides(records[node], rounds.splits.listed, table)
        for number in range(len(table)):
            table[number] += first_child[node] or node
    _descend(first_child, records, sizes, steps, tables, values, bins, bins.reshape(-1), leaves, scores)


@loop
def _descend(
    first_child: np.ndarray,
    records: np.ndarray,
    sizes: np.ndarray,
    steps: np.ndarray,
    tables: np.ndarray,
    values: np.ndarray,
    bins: np.ndarray,
    flat_bins: np.ndarray,
    leaves: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Send the rows down a tree, a tile at a time and a level at a time.

    A node's `steps` say where its column starts in `flat_bins` and, in their low half, where its table starts.
    """
    for start in range(0, len(leaves), _TILE_ROWS):
        at, level, end = leaves[start : start + _TILE_ROWS], 0, 1
        at[:] = 0
        while level < end:
            splits = subsets = 0
            for node in range(level, end):
                splits += first_child[node] > 0
                subsets += first_child[node] > 0 and records[node]["cut"] == 0
            if subsets or splits * at.itemsize > _MOST_COMPARED:
                of_tile = flat_bins[start:]
                for i in range(np.uint64(len(at))):
                    step = steps[at[i]]
                    at[i] = tables[(step & _LOW_HALF) + of_tile[(step >> np.uint64(32)) + i]]
            else:
                for node in range(level, end):
                    if first_child[node]:
                        column = records[node]["column"]
                        _compare(records[node], sizes[column], node, first_child[node], bins[column, start:], at)
            level, end = end, end + 2 * splits
        of_tile_scores = scores[start:]
        for i in range(np.uint64(len(at))):
            of_tile_scores[i] += values[at[i]]


@inlined
def _compare(split: np.void, size: int, node: int, child: int, bins: np.ndarray, at: np.ndarray) -> None:
    """Move the rows that are `at` a node to the children of its cut. The loop is vectorized."""
    as_bin, as_node = bins.dtype.type, at.dtype.type
    shift = as_bin(split["missing"] == RIGHT)  # It makes bin 0 wrap around to the highest.
    last_left = as_bin(np.int64(min(split["cut"], np.uint64(size))) - 1 - np.int64(shift))
    own, left, right = as_node(node), as_node(child), as_node(child + 1)
    for i in range(np.uint64(len(at))):
        branch = right if as_bin(bins[i] - shift) > last_left else left
        at[i] = branch if at[i] == own else at[i]
