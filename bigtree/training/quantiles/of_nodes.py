"""Find each node's quantiles in a pass over the rows, which keeps a bounded sample of every leaf.

A node with few rows takes part of its quantiles from its parent: their distances from the value, in deviations.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bigtree.data.rows import Readable, Rows, Weighting
from bigtree.evaluation.labelled_rows import labelled_batches, predict_labelled
from bigtree.lists.randomness import splitmix64, uniforms
from bigtree.lists.subset import ROW_NUMBER
from bigtree.runtime.kernels.jit import loop
from bigtree.tree.evidence import deviations
from bigtree.tree.model import Model
from bigtree.tree.nodes import Nodes
from bigtree.tree.predict.predictor import Predictor

_SAMPLE_ROWS = 1 << 19  # of one pass. This is not the budget's to say, since it changes the model.
_TREES_IN_A_PASS = 8
_ROWS_BEYOND = 5  # that a node needs beyond a quantile, to take nothing from its parent
_PARENT_ROWS = 1  # for which its parent's deviation counts in a node's


class NodeQuantiles(NamedTuple):
    """The quantiles [node, quantile] of a tree, [node] the unit of their correction, and the targets' extremes."""

    nodes: Nodes
    quantiles: np.ndarray
    errors: np.ndarray
    extremes: tuple[float, float]

    def corrected(self, corrections: Sequence[float]) -> Nodes:
        """Return the tree with its quantiles, each moved by so many standard errors."""
        return self.nodes.with_figures(quantiles=np.sort(self.quantiles + self.errors[:, None] * corrections, axis=1))


def node_quantiles(model: Model, rows: Rows, total_rows: int) -> Iterator[NodeQuantiles]:
    """Yield the quantiles of each tree on `total_rows` rows, whose batches have their numbers."""
    trees, first = _TREES_IN_A_PASS if model.is_ensemble else 1, 0
    for some in model.in_groups(_SAMPLE_ROWS, trees):
        steps = [_steps(nodes, total_rows, _SAMPLE_ROWS // trees) for nodes in some.trees]
        task = partial(_sample_chunk, some.for_tasks(), Predictor(some, leaves=True), rows.weighting, first, steps)
        samples, extremes = zip(*rows.map(task, model.is_ensemble), strict=True)
        for nodes, parts in zip(some.trees, zip(*samples, strict=True), strict=True):
            found = _smoothed(model, nodes, *_of_sample(nodes, np.hstack(parts), np.array(model.quantile_levels)))
            yield NodeQuantiles(nodes, *found, (min(low for low, _ in extremes), max(high for _, high in extremes)))
        first += len(some.trees)


def _steps(nodes: Nodes, total_rows: int, most_rows: int) -> np.ndarray:
    """Return [node] the weight that one sampled row stands for, or 0 where all are taken.

    The largest leaves are thinned, all to the same number of rows.
    """
    scale = total_rows / nodes.stats.rows[0]  # A forest's tree has counted only the rows that it drew.
    sizes = np.sort(nodes.stats.rows[nodes.branches == 0] * scale)
    each = ((most_rows - (sizes.cumsum() - sizes)) / np.arange(len(sizes), 0, -1)).max()
    return nodes.stats.weight * scale / each * (nodes.stats.rows * scale > each) * (total_rows > most_rows)


def _sample_chunk(
    model: Model, predictor: Predictor, weighting: Weighting, first_tree: int, steps: list[np.ndarray], chunk: Readable
) -> tuple[list[np.ndarray], tuple[float, float]]:
    """Return, for each tree, the [leaf, value, weight or count; row] of the rows that it samples, and the extremes."""
    samples, lowest, highest = [[np.empty((4, 0))] for _ in steps], np.inf, -np.inf
    for batch in labelled_batches(model, [*predictor.names, ROW_NUMBER], weighting, chunk):
        numbers = batch.batch[ROW_NUMBER].to_numpy()
        for prediction, truth, weights, counts in predict_labelled(predictor, batch):
            (own, numbers), values = np.split(numbers, [len(truth)]), truth[:, 0]
            lowest, highest = min(lowest, float(values.min())), max(highest, float(values.max()))
            for tree, leaves in enumerate(prediction.leaves.reshape(len(truth), -1).T):
                step = steps[tree][leaves]
                kept = np.flatnonzero(uniforms(splitmix64(first_tree + tree, own)) * step < weights)
                samples[tree].append(
                    np.stack([leaves[kept], values[kept], np.maximum(weights[kept], step[kept]), counts[kept]])
                )
    return list(map(np.hstack, samples)), (lowest, highest)


def _of_sample(nodes: Nodes, sample: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the [node, quantile] quantiles of a sample, and [node] its rows."""
    order = sample[1].argsort()
    leaves, values, weights, counts = (array[order] for array in sample)
    leaves, quantiles = leaves.astype(np.int64), np.zeros((len(nodes), len(levels)))
    # Whole numbers add up to the same in any order.
    weights = np.ceil(np.ldexp(weights, 52 - len(weights).bit_length() - np.frexp(weights.max(initial=1e-300))[1]))
    totals, rows = (nodes.add_up(np.bincount(leaves, each, len(nodes))) for each in (weights, counts))
    find_quantiles(nodes.parent.astype(np.int64), leaves, values, weights, totals[:, None] * levels, quantiles)
    return quantiles, rows


@loop
def find_quantiles(
    parents: np.ndarray,
    leaves: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    lacking: np.ndarray,
    quantiles: np.ndarray,
) -> None:
    """Write [node, quantile] the value at which its rows, in rising order, have used up the `lacking` weight."""
    for row in range(len(leaves)):
        node, child = leaves[row], -1
        while node != child:  # The root is its own parent.
            for number in range(quantiles.shape[1]):
                if lacking[node, number] > 0:
                    quantiles[node, number] = values[row]
                    lacking[node, number] -= weights[row]
            node, child = parents[node], node


def _smoothed(model: Model, nodes: Nodes, quantiles: np.ndarray, sampled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the quantiles with those of small nodes drawn towards their parents', and [node] the standard errors."""
    levels, rows = np.array(model.quantile_levels), nodes.stats.rows
    values, spreads = nodes.stats.value[nodes.predicting_node, 0], deviations(nodes.stats, model.criterion)
    borrowed = (1 - sampled[:, None] * np.minimum(levels, 1 - levels) / _ROWS_BEYOND).clip(min=0)
    for level in list(nodes.levels())[1:]:
        parents, own = nodes.parent[level], (rows[level] - 1).clip(min=0)
        spreads[level] = (own * spreads[level] + _PARENT_ROWS * spreads[parents]) / (own + _PARENT_ROWS)
        ratios = spreads[level] / np.where(spreads[parents], spreads[parents], 1)
        like_parent = values[level] + (quantiles[parents] - values[parents]) * ratios[:, None]
        quantiles[level] += borrowed[level] * (like_parent - quantiles[level])
    return quantiles, spreads / np.sqrt(rows.clip(min=1))
