"""Count the rows that reach each leaf of a model, and the nulls and unseen categories of each tested column."""

from functools import partial
from typing import NamedTuple

import numpy as np

from bigtree.data.rows import Readable, Rows
from bigtree.runtime.packing import starts_of
from bigtree.runtime.workers import added
from bigtree.tree.model import Model
from bigtree.tree.predict.descent import leaves_of
from bigtree.tree.predict.predictor import Predictor, shared_rows

BYTES_PER_NODE = 24  # of a task's counts, and of their sums


class RowCounts(NamedTuple):
    """Counts of some rows.

    Attributes:
        leaves: [node, of all trees in turn] The rows that end in it. Those that C4.5 shares count as fractions.
        nulls, unseen: [tested column] The rows that lack it, and those with a category that training never saw.
    """

    rows: int
    leaves: np.ndarray
    nulls: np.ndarray
    unseen: np.ndarray


def count_rows(model: Model, predictor: Predictor, rows: Rows) -> RowCounts:
    """Return the counts of some rows, each chunk of which is counted by a task."""
    count = partial(_count_chunk, model.for_tasks(), predictor, model.overview.nodes, model.overview.tested)
    return RowCounts(*added(rows.map(count)))


def _count_chunk(model: Model, predictor: Predictor, sizes: list[int], tested: list[int], chunk: Readable) -> RowCounts:
    roots, total = starts_of(np.array(sizes)).tolist(), 0
    leaves = np.zeros(sum(sizes))
    nulls, unseen = np.zeros((2, len(tested)), np.int64)
    has_categories = np.array([model.features[number].categories is not None for number in tested], bool)
    for batch in chunk.batches(predictor.names):
        for _, encoded in predictor.encode_slices(batch):
            rows = np.arange(encoded.matrix.shape[1])
            total += len(rows)
            nulls += np.isnan(encoded.matrix).sum(axis=1)
            unseen[has_categories] += (encoded.matrix[has_categories] < 0).sum(axis=1)
            for root in roots:
                reached = leaves_of(encoded, root, rows)
                np.add.at(leaves, reached[reached >= 0], 1.0)
                if (reached < 0).any():
                    for leaf, _, fractions in shared_rows(model.nodes, encoded, rows[reached < 0]):
                        leaves[leaf] += fractions.sum()
    return RowCounts(total, leaves, nulls, unseen)
