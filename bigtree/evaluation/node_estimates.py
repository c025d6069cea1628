"""Measure every node of a tree or a forest on some rows: their number, and their rate or mean with its interval.

A node has a *cell* of sums for each target or, in an experiment, for each arm. For rates, it has one for each class of
those. A mean's sums are of the distances d from the node's own value, so that a small variance stays precise.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bigtree.data.rows import Readable, Rows, Weighting
from bigtree.evaluation.exact_sums import WORDS, add_exactly, total_of
from bigtree.evaluation.labelled_rows import labelled_batches, no_labels_error, predict_labelled
from bigtree.runtime.kernels.jit import loop
from bigtree.tree.intervals import Estimate, mean_estimates, rate_estimates, skewness_of
from bigtree.tree.model import Model
from bigtree.tree.nodes import Nodes
from bigtree.tree.predict.predictor import Predictor
from bigtree.tree.stats import HELD_OUT

_OF_RATES, _OF_MEANS = 3, 7  # how many of these sums a cell has: rows, w, w², wd, w²d, w²d², w²d³
_SUMS_AT_ONCE = 1 << 19  # in one task. More nodes take more passes.


class NodeEstimates(NamedTuple):
    """What some rows tell of a tree's nodes: [node, target or arm] rows and weights, and [..., class] estimates."""

    rows: np.ndarray
    weights: np.ndarray
    estimates: Estimate

    @property
    def effects(self) -> Estimate:
        """[node] In an experiment, the treated arm's estimate less the control's."""
        return self.estimates.at(np.s_[:, 1, -1]).minus(self.estimates.at(np.s_[:, 0, -1]))


def with_held_out(model: Model, rows: Rows) -> Model:
    """Return the model with each node's figures on some rows that it has not seen."""
    trees = []
    for nodes, found in node_estimates(model, rows):
        counts = found.rows.sum(axis=1) if model.experiment else found.rows[:, 0]
        figures = counts, *(found.effects if model.experiment else found.estimates)
        trees.append(nodes.with_figures(**dict(zip(HELD_OUT, figures, strict=True))))
    return replace(model, trees=trees)


def node_estimates(model: Model, rows: Rows) -> Iterator[tuple[Nodes, NodeEstimates]]:
    """Yield each tree with what the rows tell of it. A row that C4.5 shares counts in its heaviest leaf."""
    groups, classes = 2 if model.experiment else len(model.targets), _classes(model)
    shape = (
        (groups, classes + 1, _OF_RATES) if classes else (groups, 1, _OF_MEANS)
    )  # One more class is for unseen ones.
    at_once, root = max(_SUMS_AT_ONCE // int(np.prod(shape)), 1), model.overview.roots[:1]
    unit = float(np.ldexp(1.0, np.frexp(root.weight[0] / root.rows[0])[1]))  # Squared weights could overflow.
    for some in model.in_groups(at_once):
        centers = [each.stats.figures.get("arm_values", each.stats.value[:, :, 0]) for each in some.trees]
        task = partial(_add_chunk, some.for_tasks(), Predictor(some, leaves=True), rows.weighting, unit)
        joined, parts = np.concatenate(centers, dtype=float), []
        for first in range(0, len(joined), at_once):
            window = partial(task, first, joined[first : first + at_once], shape)
            parts.append(total_of(rows.map(window, model.is_ensemble)))
        by_tree = np.split(np.concatenate(parts), np.cumsum(some.overview.nodes)[:-1])
        for nodes, sums, own_centers in zip(some.trees, by_tree, centers, strict=True):
            found = _of_rates(nodes.add_up(sums)) if classes else _of_means(nodes, sums[:, :, 0], own_centers)
            if not found.rows[0].any():
                raise no_labels_error(model)
            yield nodes, found._replace(weights=found.weights * unit)


def _classes(model: Model) -> int:
    """Return the most classes of a target, or 0 if means are estimated."""
    if model.experiment:
        return 0 if model.experiment.positive is None else 2
    return 0 if model.is_regression else max(target.width for target in model.targets)


def _of_rates(sums: np.ndarray) -> NodeEstimates:
    rows, weights, squares = np.moveaxis(sums, -1, 0)
    return NodeEstimates(rows.sum(axis=2), weights.sum(axis=2), rate_estimates(weights, squares).at(np.s_[..., :-1]))


@np.errstate(all="ignore")
def _of_means(nodes: Nodes, sums: np.ndarray, centers: np.ndarray) -> NodeEstimates:
    """Return the estimates of all nodes, given the sums [node, group, sum] of the leaves."""
    for level in reversed(list(nodes.levels())[1:]):
        np.add.at(sums, nodes.parent[level], _shifted(sums[level], centers[level] - centers[nodes.parent[level]]))
    offsets = sums[..., 3] / sums[..., 1]
    rows, weights, squares, _, first, second, third = np.moveaxis(_shifted(sums, -offsets), -1, 0)
    variances, skewness = second.clip(min=0) / weights**2, skewness_of(squares, first, second, third)
    found = mean_estimates(centers + offsets, variances, weights**2 / squares, skewness)
    return NodeEstimates(rows, weights, found.at(np.s_[..., None]))


def _shifted(sums: np.ndarray, by: np.ndarray) -> np.ndarray:
    """Return the sums [..., sum] as they would be if each distance were larger by so much."""
    rows, weights, squares, plain, first, second, third = np.moveaxis(sums, -1, 0)
    third = third + by * (3 * second + by * (3 * first + by * squares))
    moved = plain + by * weights, first + by * squares, second + by * (2 * first + by * squares), third
    return np.stack([rows, weights, squares, *moved], axis=-1)


def _add_chunk(
    model: Model,
    predictor: Predictor,
    weighting: Weighting,
    unit: float,
    first: int,
    centers: np.ndarray,
    shape: tuple[int, int, int],
    chunk: Readable,
) -> np.ndarray:
    """Return the sums [node, *shape, word] of a chunk, for the nodes from `first` on that have these centers."""
    sums = np.zeros((len(centers), *shape, WORDS), np.int64)
    for batch in labelled_batches(model, predictor.names, weighting, chunk):
        for prediction, truth, weights, counts in predict_labelled(predictor, batch):
            leaves = prediction.leaves.reshape(len(truth), -1) + predictor.trees.roots - first
            by_target = ((values, np.full(len(truth), number)) for number, values in enumerate(truth.T))
            for values, groups in [model.experiment.outcomes(truth)] if model.experiment else by_target:
                _add_rows(leaves, groups, values.astype(float), weights / unit, counts + 0.0, centers, sums)
    return sums


@loop
def _add_rows(
    leaves: np.ndarray,
    groups: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    centers: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add rows to the cells of their leaves [row, tree], unless those lie outside the sums."""
    has_means = sums.shape[3] == _OF_MEANS
    for row in range(len(values)):
        group, weight, square = groups[row], weights[row], weights[row] * weights[row] / counts[row]
        for leaf in leaves[row]:
            if 0 <= leaf < len(sums):
                cell, d = sums[leaf, group, 0 if has_means else int(values[row])], values[row] - centers[leaf, group]
                terms = counts[row], weight, square, weight * d, square * d, square * d * d, square * d * d * d
                for number in range(len(cell)):
                    add_exactly(cell[number], terms[number])
