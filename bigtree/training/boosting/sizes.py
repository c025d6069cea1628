"""How many rows boosting draws, which decides the model, and how it fits them in the budget, which does not."""

from typing import NamedTuple

from bigtree.builder.problem import Problem
from bigtree.builder.scanners.binned import BLOCK_ROWS, CELL_BYTES, histogram_counts
from bigtree.params import Params
from bigtree.runtime.resources import MIB, Resources
from bigtree.training.boosting.table import Binner
from bigtree.training.settings.problems import in_rows

# By default a draw has so many values, within these limits.
_DRAWN_VALUES, _FEWEST_DRAWN, _MOST_DRAWN, _DRAWN_BYTES = 32_000_000, 250_000, 4_000_000, 256 * MIB
_ROUNDS_PER_DRAW, _TREES_PER_DRAW = 20, 200

_BYTES_PER_TREE_ROW = 24  # its statistics, its entry and its leaf
_BYTES_PER_LEAF = 2000  # while its level is grown
_BYTES_PER_TASK = 24 * MIB  # for a block of keys, or of bins and scores
_USABLE = 0.8  # of the free memory. The rest is for the finished trees, and for what the allocator keeps.
_VALUES_PER_THREAD = 600_000  # With fewer, handing a level to a thread takes longer than counting it.


class Sizes(NamedTuple):
    """The sizes of one run.

    Attributes:
        drawn: The rows of a draw, or None if every tree grows on all rows.
        rounds: How many grow on one draw. The whole table is read once for all of them.
        leaves: The most that a tree may have.
        trees_at_once: How many of a round's trees grow side by side.
        threads: How many share a level.
        spare: The bytes of the budget that all this leaves.
    """

    drawn: int | None
    rounds: int
    leaves: int
    trees_at_once: int
    threads: int
    spare: int

    @classmethod
    def of(cls, rows: int, problem: Problem, params: Params, binner: Binner, resources: Resources) -> "Sizes":
        """Return the sizes for so many stored rows. A budget that is too small is refused."""
        columns, scores = len(problem.attributes), len(binner.units.first_scores)
        stored_bytes = binner.row_bytes + 4 + 8 * bool(params["count"])
        growing_bytes = binner.row_bytes  # for a copy of its bins, and its means
        drawn = min(max(_DRAWN_VALUES // columns, _FEWEST_DRAWN), _MOST_DRAWN)
        drawn = min(drawn, _DRAWN_BYTES // (stored_bytes + growing_bytes + _BYTES_PER_TREE_ROW))
        drawn = min(in_rows(params["max_samples"] or drawn, rows), rows)
        leaves = int(min(2**problem.limits.depth, 2 * drawn + 64))
        kept, counted = histogram_counts(leaves, problem.limits.depth)
        histogram = CELL_BYTES * int(binner.columns.sizes.sum())

        def needed(trees: int, threads: int) -> float:
            by_leaf = _BYTES_PER_LEAF + 16 * (drawn // BLOCK_ROWS + 1) + 2 * int(binner.columns.sizes.max())
            tree = drawn * _BYTES_PER_TREE_ROW + (kept + threads * counted) * histogram + leaves * by_leaf
            growing = drawn * (growing_bytes + 40 * bool(params["quantile"])) + trees * tree
            drawing = drawn * stored_bytes + _BYTES_PER_TASK * resources.threads
            return (drawn * stored_bytes + max(growing, drawing)) / _USABLE

        what = f"boosting on {drawn:,} rows at a time, to a depth of {params['max_depth']} (see --max-samples)"
        resources.require(needed(1, 1), what)
        threads = min(resources.threads, drawn * columns * scores // _VALUES_PER_THREAD, drawn // BLOCK_ROWS + 1)
        threads = next(each for each in range(max(threads, 1), 0, -1) if needed(1, each) <= resources.free)
        trees = min(scores, max(_DRAWN_VALUES // 4 // (drawn * columns + kept * histogram // CELL_BYTES), 1))
        trees = next(each for each in range(trees, 0, -1) if needed(each, threads) <= resources.free)
        rounds, spare = (
            max(min(_ROUNDS_PER_DRAW, _TREES_PER_DRAW // scores), 1),
            resources.free - needed(trees, threads),
        )
        return cls(drawn if drawn < rows else None, rounds, leaves, trees, threads, int(spare))
