"""Measure every node of a tree or a forest on some rows: their number, and their rate or mean with its interval.

A node has a cell of sums for each target or, in an experiment, for each arm. A mean's sums are of the distances d
from the node's own value, so that a small variance stays precise. A rate has a second cell for the rows of the node's
class. Such a row is added to the lowest node on its path that has its class, so memory does not grow with the classes.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bigtree.data.rows import Readable, Rows, Weighting
from bigtree.evaluation.exact_sums import WORDS, add_exactly, total_of
from bigtree.evaluation.labelled_rows import labelled_batches, no_labels_error
from bigtree.runtime.kernels.jit import loop
from bigtree.tree.intervals import Estimate, mean_estimates, rate_estimates, skewness_of
from bigtree.tree.model import Model
from bigtree.tree.node_intervals import shown_classes
from bigtree.tree.nodes import Nodes
from bigtree.tree.predict.predictor import Predictor
from bigtree.tree.stats import HELD_OUT

# The number of cells, and how many of these sums each has: rows, w, w², wd, w²d, w²d², w²d³
_OF_RATES, _OF_MEANS = (2, 3), (1, 7)
_SUMS_AT_ONCE = 1 << 19  # in one task. More nodes take more passes.


class NodeEstimates(NamedTuple):
    """What some rows tell of a tree's nodes, as arrays [node, target or arm]."""

    rows: np.ndarray
    weights: np.ndarray
    estimates: Estimate

    @property
    def effects(self) -> Estimate:
        """[node] In an experiment, the treated arm's estimate less the control's."""
        return self.estimates.at(np.s_[:, 1]).minus(self.estimates.at(np.s_[:, 0]))


def with_held_out(model: Model, rows: Rows) -> Model:
    """Return the model with each node's figures on some rows that it has not seen."""
    trees = []
    for tree, found in node_estimates(model, rows):
        counts = found.rows.sum(axis=1) if model.experiment else found.rows[:, 0].round()
        figures = dict(zip(HELD_OUT, [counts, *(found.effects if model.experiment else found.estimates)], strict=True))
        if not model.is_regression:
            figures["held_out_class"] = shown_classes(tree)
        trees.append(tree.nodes.with_figures(**figures))
    return replace(model, trees=trees)


def node_estimates(model: Model, rows: Rows) -> Iterator[tuple[Model, NodeEstimates]]:
    """Yield each tree with what the rows tell of it. C4.5 shares a row among leaves, as in training."""
    has_rates = model.experiment.positive is not None if model.experiment else not model.is_regression
    shape = 2 if model.experiment else len(model.targets), *(_OF_RATES if has_rates else _OF_MEANS)
    at_once, root = max(_SUMS_AT_ONCE // int(np.prod(shape)), 1), model.overview.roots[:1]
    unit = float(np.ldexp(1.0, np.frexp(root.weight[0] / root.rows[0])[1]))  # Squared weights could overflow.
    for some in model.in_groups(at_once):
        trees, predictor = list(some.each_tree()), Predictor(some, leaves=True)
        centers, roots = [_centers(tree, has_rates) for tree in trees], predictor.trees.roots
        parents = np.concatenate(
            [root + tree.nodes.parent for root, tree in zip(roots, trees, strict=True)], dtype=np.int64
        )
        task = _Task(some.for_tasks(), predictor, rows.weighting, unit, parents, np.concatenate(centers, dtype=float))
        windows = (
            partial(task.sums, first, (min(at_once, len(parents) - first), *shape))
            for first in range(0, len(parents), at_once)
        )
        sums = np.concatenate([total_of(rows.map(window, model.is_ensemble)) for window in windows])
        for tree, own_sums, own_centers in zip(trees, np.split(sums, roots[1:]), centers, strict=True):
            found = (_of_rates if has_rates else _of_means)(tree.nodes, own_sums, own_centers)
            if not found.rows[0].any():
                raise no_labels_error(model)
            yield tree, found._replace(weights=found.weights * unit)


def _centers(tree: Model, has_rates: bool) -> np.ndarray:
    """Return [node, target or arm] the class that a rate is of, or the value that distances are from."""
    if tree.experiment:
        return np.ones((len(tree.nodes), 2)) if has_rates else tree.nodes.stats.figures["arm_values"]
    return shown_classes(tree) if has_rates else tree.nodes.stats.value[:, :, 0]


def _of_rates(nodes: Nodes, sums: np.ndarray, classes: np.ndarray) -> NodeEstimates:
    """Return the estimates of all nodes, given the sums [node, group, cell, sum] of the rows added to each."""
    for level in reversed(list(nodes.levels())[1:]):
        np.add.at(sums[:, :, 0], nodes.parent[level], sums[level, :, 0])
        own, groups = np.indices(classes[level].shape).reshape(2, -1)
        own, above = own + level.start, nodes.parent[own + level.start]
        while len(own):  # Each passes its class's rows on to the next node above that has the same class.
            is_same = classes[above, groups] == classes[own, groups]
            np.add.at(sums[:, :, 1], (above[is_same], groups[is_same]), sums[own[is_same], groups[is_same], 1])
            goes_on = ~is_same & (above > 0)
            own, above, groups = own[goes_on], nodes.parent[above[goes_on]], groups[goes_on]
    (rows, weights, squares), (_, class_weights, class_squares) = sums.transpose(2, 3, 0, 1)
    return NodeEstimates(rows, weights, rate_estimates(class_weights, weights, class_squares, squares))


@np.errstate(all="ignore")
def _of_means(nodes: Nodes, sums: np.ndarray, centers: np.ndarray) -> NodeEstimates:
    """Do as `_of_rates` does, for means."""
    sums = sums[:, :, 0]
    for level in reversed(list(nodes.levels())[1:]):
        np.add.at(sums, nodes.parent[level], _shifted(sums[level], centers[level] - centers[nodes.parent[level]]))
    offsets = sums[..., 3] / sums[..., 1]
    rows, weights, squares, _, first, second, third = np.moveaxis(_shifted(sums, -offsets), -1, 0)
    variances, skewness = second.clip(min=0) / weights**2, skewness_of(squares, first, second, third)
    return NodeEstimates(rows, weights, mean_estimates(centers + offsets, variances, weights**2 / squares, skewness))


def _shifted(sums: np.ndarray, by: np.ndarray) -> np.ndarray:
    """Return the sums [..., sum] as they would be if each distance were larger by so much."""
    rows, weights, squares, plain, first, second, third = np.moveaxis(sums, -1, 0)
    third = third + by * (3 * second + by * (3 * first + by * squares))
    moved = plain + by * weights, first + by * squares, second + by * (2 * first + by * squares), third
    return np.stack([rows, weights, squares, *moved], axis=-1)


class _Task(NamedTuple):
    """What a task needs to add rows to some trees, whose nodes are numbered one tree after another.

    Attributes:
        unit: What the weights are divided by.
    """

    model: Model
    predictor: Predictor
    weighting: Weighting
    unit: float
    parents: np.ndarray
    centers: np.ndarray

    def sums(self, first: int, shape: tuple[int, ...], chunk: Readable) -> np.ndarray:
        """Return the sums [node, group, cell, sum, word] of a chunk, for the nodes from `first` on."""
        (model, predictor, weighting, unit, parents, centers), sums = self, np.zeros((*shape, WORDS), np.int64)
        for batch in labelled_batches(model, predictor.names, weighting, chunk):
            for rows, leaves, fractions in predictor.leaves_reached(batch.batch):
                truth, weights, counts = (
                    batch.truth[rows],
                    batch.weights[rows] * fractions,
                    batch.counts[rows] * fractions,
                )
                by_target = ((values, np.full(len(truth), number)) for number, values in enumerate(truth.T))
                for values, groups in [model.experiment.outcomes(truth)] if model.experiment else by_target:
                    outcomes = np.column_stack([values, weights / unit, counts])
                    _add_rows(leaves, groups, outcomes, parents, centers, first, sums)
        return sums


@loop
def _add_rows(
    leaves: np.ndarray,
    groups: np.ndarray,
    outcomes: np.ndarray,
    parents: np.ndarray,
    centers: np.ndarray,
    first: int,
    sums: np.ndarray,
) -> None:
    """Add rows with these leaves [row, tree] and outcomes [row; value, weight or count] to the nodes of `sums`."""
    for row in range(len(leaves)):
        group, value, weight, count = groups[row], outcomes[row, 0], outcomes[row, 1], outcomes[row, 2]
        for node in leaves[row]:
            d, square = value - centers[node, group], weight * weight / count
            terms = count, weight, square, weight * d, square * d, square * d * d, square * d * d * d
            for cell in range(sums.shape[2]):
                while cell and centers[node, group] != value and parents[node] != node:
                    node = parents[node]
                if 0 <= node - first < len(sums) and (not cell or centers[node, group] == value):
                    for number in range(sums.shape[3]):
                        add_exactly(sums[node - first, group, cell, number], terms[number])
