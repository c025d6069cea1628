"""The kernels that send rows down trees, and the arrays that they read."""

from typing import NamedTuple

import numpy as np

from bigtree.runtime.kernels.jit import inlined, kernel
from bigtree.tree.nodes import ALL_BRANCHES

# Four nodes fit in a cache line. All of a forest's trees lie in one array, one after another.
NODE_RECORD = np.dtype(
    [
        ("threshold", np.float64),  # or, for a test of categories, where it starts in `Encoded.listed`
        ("first_child", np.uint32),  # or, for a leaf, its number among the leaves
        ("test", np.int32),  # its index in `Encoded.matrix`, followed by `KIND_BITS` bits; or `LEAF`
    ],
    align=True,
)
LEAF = -1
KIND_BITS = 2  # A threshold's kind is 1 + the branch of a missing value.
CATEGORICAL = 3  # the last kind, which is also the mask of all

_INTERLEAVED_ROWS = 128
_TILE_ROWS = 8192


class Encoded(NamedTuple):
    """Some trees and some rows, encoded as plain numbers.

    Attributes:
        records: [node] Its `NODE_RECORD`.
        listed: The tests of categories. Each has the branch of a missing value, that of a category that is not listed,
            the number of those that are, and whether any of them takes a branch but the first. Then come their codes
            in order and, if so, their branches.
        matrix: [tested column, row] The encoded values.
    """

    records: np.ndarray
    listed: np.ndarray
    matrix: np.ndarray


@inlined
def _branch(encoded: Encoded, node: int | np.uint64, row: int | np.uint64) -> int:
    """Return the branch that a row takes at a node, or `ALL_BRANCHES`."""
    records, listed, matrix = encoded
    record = records[node]
    value, kind = matrix[np.uint64(record["test"] >> KIND_BITS), row], record["test"] & CATEGORICAL
    if kind != CATEGORICAL:
        return kind - 1 if np.isnan(value) else int(value > record["threshold"])
    start = int(record["threshold"])
    if np.isnan(value):
        return listed[start]
    first, count = start + 4, listed[start + 2]
    length = count
    while length > 1:  # a binary search, without jumps for the processor to mispredict
        first += (length >> 1) * (listed[np.uint64(first + (length >> 1))] <= value)
        length -= length >> 1
    if count and listed[first] == value:
        return listed[first + count] if listed[start + 3] else 0
    return listed[start + 1]


@kernel
def branches_of(encoded: Encoded, node: int, rows: np.ndarray) -> np.ndarray:
    """Return the branch that each of these rows takes at a node."""
    branches = np.empty(len(rows), np.int32)
    for i in range(len(rows)):
        branches[i] = _branch(encoded, node, rows[i])
    return branches


@kernel
def leaves_of(encoded: Encoded, root: int, rows: np.ndarray) -> np.ndarray:
    """Return the leaf that each of these rows reaches from a root, or -1 if it takes several branches."""
    records, leaves = encoded.records, np.empty(len(rows), np.int64)
    positions, nodes = np.empty(_INTERLEAVED_ROWS, np.uint64), np.empty(_INTERLEAVED_ROWS, np.uint64)
    for first in range(0, len(rows), _INTERLEAVED_ROWS):
        remaining = min(_INTERLEAVED_ROWS, len(rows) - first)
        for turn in range(remaining):
            positions[turn], nodes[turn] = first + turn, root
        while remaining:  # Rows descend a level in turn, so that their cache misses overlap.
            descending, remaining = remaining, 0
            for turn in range(descending):
                position, node = positions[np.uint64(turn)], nodes[np.uint64(turn)]
                if records[node]["test"] == LEAF:
                    leaves[position] = node
                    continue
                branch = _branch(encoded, node, np.uint64(rows[position]))
                if branch == ALL_BRANCHES:
                    leaves[position] = -1
                    continue
                child = np.uint64(records[node]["first_child"] + branch)
                positions[np.uint64(remaining)], nodes[np.uint64(remaining)] = position, child
                remaining += 1
    return leaves


@kernel
def add_trees(encoded: Encoded, roots: np.ndarray, rows: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    """Add to the [row, number] `sums` of these rows the [leaf, number] `values` that they reach, tree by tree.

    A tile of rows goes through one tree after another, so that both the rows and the tree stay in the cache.
    """
    for first in range(0, len(rows), _TILE_ROWS):
        tile = rows[first : first + _TILE_ROWS]
        for root in roots:
            leaves = leaves_of(encoded, root, tile)
            for i in range(len(tile)):
                row, leaf = np.uint64(tile[i]), encoded.records[np.uint64(leaves[i])]["first_child"]
                for number in range(values.shape[1]):
                    sums[row, number] += values[leaf, number]


@kernel
def add_trees_to_row(encoded: Encoded, roots: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    """Add to the [score, number] `sums` of the only row the [leaf, number] `values` that it reaches.

    The trees add to the scores in turn. A forest has one score.
    """
    records, nodes, is_descending = encoded.records, roots.copy(), True
    while is_descending:  # The trees descend a level in turn, so that their cache misses overlap.
        is_descending = False
        for tree in range(len(nodes)):
            node = np.uint64(nodes[tree])
            if records[node]["test"] != LEAF:
                nodes[tree], is_descending = records[node]["first_child"] + _branch(encoded, node, np.uint64(0)), True
    for tree in range(len(nodes)):
        for number in range(values.shape[1]):
            sums[tree % len(sums), number] += values[records[nodes[tree]]["first_child"], number]


@kernel
def blend(
    encoded: Encoded,
    first_child: np.ndarray,
    shares: np.ndarray,
    probabilities: np.ndarray,
    rows: np.ndarray,
    leaves: np.ndarray,
    blends: np.ndarray,
) -> None:
    """Fill in `leaves` and `blends` for the blended `rows`, by a depth-first walk to all the leaves that each reaches.

    A split's children end at the next node's `first_child`. `shares` has each node's share of its parent's weight, and
    `probabilities` is [node, target, class].
    """
    stack, weights = np.empty(len(shares), np.int64), np.empty(len(shares))
    for i in range(len(rows)):
        stack[0], weights[0], height, heaviest = 0, 1.0, 1, -1.0
        while height:
            height -= 1
            node, weight = stack[height], weights[height]
            if encoded.records[node]["test"] == LEAF:
                for target in range(blends.shape[1]):
                    for label in range(blends.shape[2]):
                        blends[i, target, label] += weight * probabilities[node, target, label]
                if weight > heaviest:
                    leaves[rows[i]], heaviest = node, weight
                continue
            branch = _branch(encoded, node, rows[i])
            if branch != ALL_BRANCHES:
                stack[height], height = first_child[node] + branch, height + 1
            else:
                for child in range(first_child[node + 1] - 1, first_child[node] - 1, -1):
                    stack[height], weights[height], height = child, weight * shares[child], height + 1
