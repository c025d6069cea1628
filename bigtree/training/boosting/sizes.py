"""The rows of a draw and the depth of a tree, which decide the model, and how they fit the budget, which does not."""

from typing import NamedTuple

import numpy as np

from bigtree.builder.scanners.binned import BLOCK_ROWS, CELL_BYTES, histogram_counts
from bigtree.params import Params
from bigtree.runtime.resources import MIB, Resources
from bigtree.training.settings.problems import in_rows

# By default a draw has so many values, within these limits.
_DRAWN_VALUES, _FEWEST_DRAWN, _MOST_DRAWN, _DRAWN_BYTES = 32_000_000, 250_000, 4_000_000, 256 * MIB
_SMALLEST_DRAW = 100  # A smaller one could come out empty.
_DEPTHS, _HISTOGRAM_BYTES = range(8, 2, -1), 256 * MIB  # The default is the first whose histograms take no more.
_ROUNDS_PER_DRAW, _TREES_PER_DRAW = 20, 200

_BYTES_PER_TREE_ROW = 24  # its statistics, its entry and its leaf
_BYTES_TO_SORT = 40  # a row, for the quantiles of the leaves
_BYTES_PER_LEAF = 2000  # while its level is grown
_BYTES_PER_TASK = 24 * MIB  # for a block of keys, or of bins and scores
_USABLE = 0.8  # of the free memory. The rest is for the finished trees, and for what the allocator keeps.
_VALUES_PER_THREAD = 600_000  # With fewer, handing a level to a thread takes longer than counting it.


class Sizes(NamedTuple):
    """The sizes of one run.

    Attributes:
        drawn: The rows of a draw, or None if every tree grows on all rows.
        rounds: How many grow on one draw. The whole table is read once for all of them.
        depth, leaves: The most that a tree may have.
        row_bytes: What a row takes in the binned table.
        trees_at_once: How many of a round's trees grow side by side.
        threads: How many share a level.
        spare: The bytes of the budget that all this leaves.
    """

    drawn: int | None
    rounds: int
    depth: int
    leaves: int
    row_bytes: int
    trees_at_once: int
    threads: int
    spare: int

    @classmethod
    def of(cls, rows: int, bins: np.ndarray, per_round: int, params: Params, resources: Resources) -> "Sizes":
        """Return the sizes for so many stored rows, [column] bins and trees a round, or refuse the budget."""
        bin_bytes, histogram = len(bins) * (1 + int(bins.max() > 256)), CELL_BYTES * int(bins.sum())
        row_bytes = bin_bytes + 4 * (per_round + 2) + 8 * bool(params["count"])  # with scores, target and weight
        growing_bytes = bin_bytes + 4 * per_round  # for a copy of the bins, and the means
        drawn = min(max(_DRAWN_VALUES // len(bins), _FEWEST_DRAWN), _MOST_DRAWN)
        drawn = min(drawn, _DRAWN_BYTES // (row_bytes + growing_bytes + _BYTES_PER_TREE_ROW))
        drawn = min(max(in_rows(params["max_samples"] or drawn, rows), _SMALLEST_DRAW), rows)
        fitting = (each for each in _DEPTHS if sum(histogram_counts(2**each, each)) * histogram <= _HISTOGRAM_BYTES)
        depth = params["max_depth"] or next(fitting, _DEPTHS[-1])
        leaves = min(2**depth, 2 * drawn + 64)  # A draw may have some more rows than expected.
        kept, counted = histogram_counts(leaves, depth)

        def needed(trees: int, threads: int) -> float:
            by_leaf = _BYTES_PER_LEAF + 16 * (drawn // BLOCK_ROWS + 1) + 2 * int(bins.max())  # with ranges and subsets
            tree = drawn * _BYTES_PER_TREE_ROW + (kept + threads * counted) * histogram + leaves * by_leaf
            growing = drawn * (growing_bytes + _BYTES_TO_SORT * bool(params["quantile"])) + trees * tree
            drawing = drawn * row_bytes + _BYTES_PER_TASK * resources.threads
            return (drawn * row_bytes + max(growing, drawing)) / _USABLE

        resources.require(needed(1, 1), f"boosting with --max-samples {drawn} and --max-depth {depth}")
        threads = min(resources.threads, drawn * len(bins) * per_round // _VALUES_PER_THREAD, drawn // BLOCK_ROWS + 1)
        threads = next(each for each in range(max(threads, 1), 0, -1) if needed(1, each) <= resources.free)
        # Trees share the work in Python, but too many would push each other out of the processor's cache.
        trees = min(per_round, max(_DRAWN_VALUES // 4 // (drawn * len(bins) + kept * int(bins.sum())), 1))
        trees = next(each for each in range(trees, 0, -1) if needed(each, threads) <= resources.free)
        rounds = max(min(_ROUNDS_PER_DRAW, _TREES_PER_DRAW // per_round), 1)
        spare = int(resources.free - needed(trees, threads))
        return cls(drawn if drawn < rows else None, rounds, depth, leaves, row_bytes, trees, threads, spare)
