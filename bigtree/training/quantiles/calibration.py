"""Give a model its quantiles, corrected so that they cover new rows as they should.

A leaf fits its own rows too well. So a second model is grown with the same settings, and the rows that it has not seen
tell by how many standard errors each quantile is off. The model itself loses no rows to this.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice

import numpy as np

from bigtree.data.rows import Readable, Weighting
from bigtree.evaluation.labelled_rows import labelled_batches, predict_labelled
from bigtree.lists.draws import max_folds
from bigtree.lists.subset import Subset
from bigtree.params import Params
from bigtree.training.boosting.units import weighted_quantile
from bigtree.training.dataset.encode import Dataset
from bigtree.training.dataset.held_out import drawn
from bigtree.training.ensemble import GrownEnsemble
from bigtree.training.growth import GrownTree
from bigtree.training.quantiles.of_nodes import NodeQuantiles, node_quantiles
from bigtree.tree.model import Model
from bigtree.tree.predict.predictor import Predictor
from bigtree.tree.quantiles import Quantiles

Grown = GrownTree | GrownEnsemble

_FOLDS, _ENOUGH_HELD_OUT = 5, 3000  # rows, after which no more folds are grown
_FEWEST_ROWS, _MOST_ROWS, _MOST_TREES = 50, 250_000, 64  # of the second model
_AMPLE_BEYOND = 50  # If a leaf has so many rows beyond each quantile on average, nothing needs correcting.


def with_quantiles(
    grown: Grown, dataset: Dataset, rows: Subset, params: Params, grow: Callable[[Subset, Params], Grown]
) -> Grown:
    """Return a model that has grown on `rows` with its quantiles. `grow` makes such a model of other rows."""
    model, total = grown.model, dataset.summary_of(rows, params).rows
    levels, leaf_rows = model.quantile_levels, model.overview.roots.rows.sum() / sum(model.overview.leaves)
    corrections = [0.0] * len(levels)
    if total >= _FEWEST_ROWS and leaf_rows * min(levels[0], 1 - levels[-1]) < _AMPLE_BEYOND:
        scores = np.hstack([np.empty((1 + len(levels), 0)), *_held_out_scores(dataset, rows, params, grow)])
        if scores.size:
            corrections = list(map(partial(_quantile, scores[0]), scores[1:], levels))
    with dataset.workers.progress.phase("finding quantiles", total):
        found = _of_rows(model, dataset, rows, params)
        quantiles = Quantiles(corrections, *(first := next(found)).extremes)
        return grown.with_trees((each.corrected(corrections) for each in chain([first], found)), quantiles)


def _of_rows(model: Model, dataset: Dataset, rows: Subset, params: Params) -> Iterator[NodeQuantiles]:
    return node_quantiles(model, rows.numbered_rows(1, dataset.workers), dataset.summary_of(rows, params).rows)


def _quantile(weights: np.ndarray, scores: np.ndarray, level: float) -> float:
    return weighted_quantile(scores, weights / weights.max(), level)


def _held_out_scores(
    dataset: Dataset, rows: Subset, params: Params, grow: Callable[[Subset, Params], Grown]
) -> Iterator[np.ndarray]:
    """Yield [weight or quantile, row] for held-out rows: how many standard errors each lies above each quantile."""
    workers, summary = dataset.workers, dataset.summary_of(rows, params)
    if summary.stored_rows > _MOST_ROWS:
        part = next(drawn(dataset, rows, _MOST_ROWS / summary.stored_rows, params, "--quantile"))[1]
        rows = part if max_folds(part, workers) >= _FOLDS else rows
    if max_folds(rows, workers) < _FOLDS:
        return
    folds, params = (
        math.ceil(_ENOUGH_HELD_OUT * _FOLDS / summary.rows),
        params | {"trees": params["trees"] and min(params["trees"], _MOST_TREES)},
    )
    for number, (others, fold) in enumerate(islice(drawn(dataset, rows, _FOLDS, params, "--quantile"), folds), 1):
        workers.progress.announce(f"calibrating the quantiles, fold {number}")
        second = grow(others, params)
        # The standard error is predicted as one more quantile, so that a forest averages it too.
        found = _of_rows(second.model, dataset, others, params)
        trees = (each.nodes.with_figures(quantiles=np.column_stack([each.quantiles, each.errors])) for each in found)
        second = second.with_trees(trees, Quantiles([], -np.inf, np.inf))
        model = second.scorable() if isinstance(second, GrownEnsemble) else second.model
        model = replace(model, settings=model.settings | {"quantile": [*model.quantile_levels, 1]})
        held_out = fold.numbered_rows(-(-dataset.summary_of(fold, params).stored_rows // _MOST_ROWS), workers)
        yield from chain(*held_out.map(partial(_score_chunk, model.for_tasks(), Predictor(model), held_out.weighting)))


def _score_chunk(model: Model, predictor: Predictor, weighting: Weighting, chunk: Readable) -> list[np.ndarray]:
    scores = []
    for batch in labelled_batches(model, predictor.names, weighting, chunk):
        for prediction, truth, weights, _ in predict_labelled(predictor, batch):
            *quantiles, errors = prediction.quantiles(model).T
            scores.append(np.vstack([weights, (truth[:, 0] - quantiles) / np.where(errors, errors, np.inf)]))
    return scores
