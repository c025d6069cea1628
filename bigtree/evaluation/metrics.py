"""Metrics of a model on labelled rows. Each chunk of the rows is tallied by itself, and the tallies are merged."""

from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from bigtree.data.rows import Readable, Rows, Weighting
from bigtree.evaluation.labelled_rows import Predicted, labelled_batches, no_labels_error, predict_labelled, row_losses
from bigtree.evaluation.out_of_bag import OutOfBag
from bigtree.evaluation.own_losses import LOSS_NAMES, own_losses
from bigtree.evaluation.qini import QiniTally
from bigtree.evaluation.weights_by_key import WeightsByKey, WeightsByProbability
from bigtree.tree.literals import to_literals
from bigtree.tree.model import Model
from bigtree.tree.predict.predictor import Predictor
from bigtree.tree.predict.unknown_values import UnknownValues

Metrics = dict[str, Any]
SCORES = ["accuracy", "baseline", "log_loss", "auc", "pr_auc", "lift", "lift_1", "mse", "rmse", "mae", "r2"]
SCORES += [*LOSS_NAMES, "qini", "gain"]
# The name of each score's baseline, which is that of giving every row the prediction for all training rows.
BASELINES = {name: "baseline" if name == "accuracy" else f"baseline_{name}" for name in SCORES if name != "baseline"}

LEAST_PROBABILITY = float(np.finfo(np.float64).eps)  # in the log loss, as in scikit-learn
_LIFT_SHARES = {"lift": 0.1, "lift_1": 0.01}  # the shares of the rows, with the highest scores, that a lift is of


def compute_metrics(
    model: Model,
    rows: Rows,
    by_leaf: bool = False,
    *,
    out_of_bag: OutOfBag | None = None,
    predictor: Predictor | None = None,
) -> Metrics:
    """Return a model's metrics on some rows and, if asked, those of each leaf of a tree.

    With several targets, each has its metrics under `targets`, and those at the top are their means.

    Args:
        out_of_bag: Predict each row by only the trees that left it out, and drop those that none did. If that leaves
            no row, the result is empty.
        predictor: The model's predictor, if the caller has made it already.
    """
    roots = model.overview.roots
    centers = roots.value[:, :, 0].mean(axis=0)
    quantiles = model.within_extremes(roots.figures["quantiles"].mean(axis=0)) if model.quantiles else centers
    scorer = _Scorer(model.for_tasks(), predictor or Predictor(model), centers, quantiles, out_of_bag)
    total = reduce(_Tally.merged, rows.map(partial(_tally_chunk, scorer, rows.weighting, by_leaf), model.is_ensemble))
    if not total.rows:
        if out_of_bag:
            return {}
        raise no_labels_error(model)
    metrics: Metrics = {
        "rows": total.rows,
        "unlabelled_rows": total.unlabelled_rows,
        **({"trees": len(model.trees)} if model.is_ensemble else {}),
        "nodes": model.node_count,
        "unknown_values": total.unknown.shares,
    }
    if by_leaf:
        metrics["leaves"] = _leaf_metrics(model, total.leaves)
    by_target = [tally.metrics(model) for tally in total.targets]
    if len(by_target) == 1:
        return metrics | by_target[0]
    names = [target.name for target in model.targets]
    return metrics | mean_scores(by_target) | {"targets": dict(zip(names, by_target, strict=True))}


def metric_names(model: Model) -> list[str]:
    """Return the names of a model's metrics that are single numbers. Precision and recall are the positive class's."""
    if model.experiment:
        return ["rows", "nodes", "effect", "qini", "gain", "treated_share"]
    if model.is_regression:
        return ["rows", "nodes", "mse", "rmse", "mae", "r2", *own_losses(model)]
    names = ["rows", "nodes", "accuracy", "baseline", "log_loss"]
    if model.positive is not None:
        return [*names, "auc", "pr_auc", *_LIFT_SHARES, "precision", "recall"]
    return [*names, "auc"] if all(target.width == 2 for target in model.targets) else names


def mean_scores(results: list[Metrics]) -> Metrics:
    """Return the mean of each score that all the results have. A score that is None in some is the others' mean."""
    names = [name for name in [*SCORES, *BASELINES.values()] if all(name in metrics for metrics in results)]
    known = {name: [metrics[name] for metrics in results if metrics[name] is not None] for name in names}
    return {name: float(np.mean(scores)) if scores else None for name, scores in known.items()}


class _Scorer(NamedTuple):
    """What a task needs to predict labelled rows.

    Attributes:
        centers: [target] In regression, what the roots predict.
        quantiles: [quantile] Their quantiles, if the model has any.
    """

    model: Model
    predictor: Predictor
    centers: np.ndarray
    quantiles: np.ndarray
    out_of_bag: OutOfBag | None


class _LeafSums(NamedTuple):
    """The [node] rows, weight and weighted loss that reach each leaf. The arrays are empty unless asked for."""

    rows: np.ndarray
    weights: np.ndarray
    losses: np.ndarray


@dataclass
class _Tally:
    """The sums over some rows from which all metrics follow.

    Attributes:
        targets: A `_RegressionTally`, a `_ClassTally` or a `QiniTally` for each target.
    """

    targets: list
    leaves: _LeafSums
    unknown: UnknownValues
    rows: int = 0
    unlabelled_rows: int = 0

    def merged(self, other: "_Tally") -> "_Tally":
        """Return the tally of both sets of rows. This one must not be used afterwards."""
        return _Tally(
            targets=[first.merged(second) for first, second in zip(self.targets, other.targets, strict=True)],
            leaves=_LeafSums(*map(np.add, self.leaves, other.leaves)),
            unknown=self.unknown + other.unknown,
            rows=self.rows + other.rows,
            unlabelled_rows=self.unlabelled_rows + other.unlabelled_rows,
        )


def _tally_chunk(scorer: _Scorer, weighting: Weighting, by_leaf: bool, chunk: Readable) -> _Tally:
    """Predict the labelled rows of a chunk, and return their tally."""
    model, predictor, centers, quantiles, out_of_bag = scorer
    names = predictor.names + ([out_of_bag.column] if out_of_bag else [])
    predict = partial(out_of_bag.predict_labelled, model) if out_of_bag else predict_labelled
    targets: list = [
        _RegressionTally(n, center, quantiles) if model.is_regression else _ClassTally(n)
        for n, center in enumerate(centers)
    ]
    if model.experiment:
        targets = [QiniTally((predictor.trees.values if model.is_ensemble else model.prediction)[:, 0])]
    leaves = _LeafSums(*np.zeros((3, len(model.nodes) if by_leaf else 0)))
    tally = _Tally(targets, leaves, UnknownValues())
    for batch in labelled_batches(model, names, weighting, chunk):
        tally.unlabelled_rows += batch.unlabelled
        for rows in predict(predictor, batch):
            tally.rows += int(rows.counts.sum())
            predicted, reached = rows.prediction.numbers(model), rows.prediction.leaves
            tally.unknown += rows.prediction.unknown
            for target_tally in tally.targets:
                target_tally.add(model, rows, predicted)
            if by_leaf:
                np.add.at(leaves.rows, reached, rows.counts)
                np.add.at(leaves.weights, reached, rows.weights)
                np.add.at(leaves.losses, reached, rows.weights * row_losses(model, rows.truth, predicted))
    return tally


class _RegressionTally:
    """The sums from which the metrics of one regression target follow."""

    def __init__(self, target: int, center: float, quantiles: np.ndarray) -> None:
        self._target, self._center, self._quantiles, self._sums, self._rows = target, center, quantiles, np.zeros(6), 0
        self._losses: np.ndarray | int = 0  # [own loss, of the model or of the baseline]

    def add(self, model: Model, rows: Predicted, predicted: np.ndarray) -> None:
        """Add some rows, given their [row, target] predicted values."""
        truth = rows.truth[:, self._target]
        error = truth - predicted[:, self._target]
        offset = truth - self._center  # so that the variance stays precise
        self._rows += len(truth)
        self._sums += [
            (rows.weights * term).sum() for term in (1, error**2, abs(error), offset, offset**2, abs(offset))
        ]
        guesses = predicted[:, self._target], np.full_like(truth, self._center)
        if model.quantile_levels:
            guesses = rows.prediction.quantiles(model), self._quantiles[None]
        losses = [[(rows.weights * loss(truth, each)).sum() for each in guesses] for loss in own_losses(model).values()]
        self._losses = self._losses + np.array(losses).reshape(-1, 2)

    def merged(self, other: "_RegressionTally") -> "_RegressionTally":
        """Add another tally to this one, and return this one."""
        self._sums, self._rows = self._sums + other._sums, self._rows + other._rows
        self._losses = self._losses + other._losses
        return self

    def metrics(self, model: Model) -> Metrics:
        """Return the target's metrics."""
        _, mse, mae, offset, squared_offset, absolute_offset = (self._sums / self._sums[0]).tolist()
        own, baselines = np.transpose(self._losses / self._sums[0]).tolist()
        variance = squared_offset - offset**2

        def scores(mse: float, mae: float, losses: list[float]) -> Metrics:
            r2 = 1 - mse / variance if variance > 1e-13 * squared_offset else float(not mse)  # as in scikit-learn
            found = {"mse": mse, "rmse": mse**0.5, "mae": mae, "r2": r2 if self._rows > 1 else None}
            return found | {name: None if np.isnan(x) else x for name, x in zip(own_losses(model), losses, strict=True)}

        return scores(mse, mae, own) | _as_baselines(scores(squared_offset, absolute_offset, baselines))


class _ClassTally:
    """The sums from which the metrics of one classification target follow."""

    def __init__(self, target: int) -> None:
        self._target, self._unseen_rows = target, 0
        self._confusion = WeightsByKey()  # by cell of the confusion matrix, whose last row is for unseen classes
        self._likelihood = WeightsByProbability()  # by the probability of the actual class
        self._negatives, self._positives = WeightsByProbability(), WeightsByProbability()  # by the positive class's

    def add(self, model: Model, rows: Predicted, predicted: np.ndarray) -> None:
        """Add some rows, given their [row, target] predicted classes."""
        prediction, truth, weights, _ = rows
        target, classes = self._target, model.targets[self._target].width
        labels = truth[:, target].astype(np.intp)
        self._unseen_rows += int((labels < 0).sum())
        self._confusion.add(np.where(labels < 0, classes, labels) * classes + predicted[:, target], weights)
        self._likelihood.add(prediction.probability(model, target, labels) * (labels >= 0), weights)
        if classes == 2 or model.positive is not None:
            positive = 1 if model.positive is None else model.positive
            scores, hits = prediction.probability(model, target, np.full_like(labels, positive)), labels == positive
            for tally, places in (self._negatives, np.flatnonzero(~hits)), (self._positives, np.flatnonzero(hits)):
                tally.add(scores.take(places), weights.take(places))

    def merged(self, other: "_ClassTally") -> "_ClassTally":
        """Add another tally to this one, and return this one."""
        self._unseen_rows += other._unseen_rows
        self._confusion.merge(other._confusion)
        self._likelihood.merge(other._likelihood)
        self._negatives.merge(other._negatives)
        self._positives.merge(other._positives)
        return self

    def metrics(self, model: Model) -> Metrics:
        """Return the target's metrics."""
        target, weights = model.targets[self._target], self._confusion.weights
        are_counts = not (weights % 1).any() and weights.sum() < 2**53
        confusion = np.zeros((target.width + 1, target.width), np.int64 if are_counts else np.float64)
        confusion.flat[self._confusion.keys.astype(np.intp)] = weights  # [actual, predicted]
        hits, actual, total = confusion.diagonal(), confusion[:-1].sum(axis=1), float(weights.sum())
        log_loss = -(self._likelihood.weights * np.log(self._likelihood.keys.clip(min=LEAST_PROBABILITY))).sum()
        stats, classes = model.overview.roots, to_literals(target.classes)
        trained = (stats.counts if target.class_weights else stats.value)[:, self._target, : target.width].sum(axis=0)
        prior = np.append(trained / (trained.sum() or 1), 0).clip(min=LEAST_PROBABILITY)
        baselines = {
            "accuracy": float(actual[trained.argmax()]) / total,
            "log_loss": float(-(confusion.sum(axis=1) * np.log(prior)).sum()) / total + 0.0,
        }
        metrics: Metrics = {
            "unseen_class_rows": self._unseen_rows,
            "accuracy": float(hits.sum()) / total,
            "log_loss": float(log_loss) / total + 0.0,  # The sum turns -0.0 into 0.0.
        }
        self._negatives.round_alike(self._positives)
        if target.width == 2 or model.positive is not None:
            metrics["auc"], baselines["auc"] = _auc(self._negatives, self._positives), 0.5
        if model.positive is not None:
            metrics |= {"positive": classes[model.positive], **_ranking_metrics(self._negatives, self._positives)}
            baselines |= {"pr_auc": float(actual[model.positive]) / total, **dict.fromkeys(_LIFT_SHARES, 1.0)}
        return metrics | {
            **_as_baselines(baselines),
            "classes": classes,
            "precision": _shares(hits, confusion.sum(axis=0)),
            "recall": _shares(hits, actual),
            "confusion": confusion[:-1].tolist(),
        }


def _as_baselines(scores: Metrics) -> Metrics:
    return {BASELINES[name]: score for name, score in scores.items()}


def _auc(negatives: WeightsByKey, positives: WeightsByKey) -> float | None:
    """Return the chance that a row of the positive class outscores one of another class. A tie counts half."""
    below, pairs = np.append(0, np.cumsum(negatives.weights)), negatives.weights.sum() * positives.weights.sum()
    lower, not_higher = (below[negatives.keys.searchsorted(positives.keys, side)] for side in ("left", "right"))
    return float((positives.weights * (lower + not_higher) / 2).sum() / pairs) if pairs else None


def _ranking_metrics(negatives: WeightsByKey, positives: WeightsByKey) -> Metrics:
    """Return the average precision, as in scikit-learn, and the lifts.

    Where the top rows of a lift end among rows of equal score, those count in proportion.
    """
    if not (total := positives.weights.sum()):
        return dict.fromkeys(["pr_auc", *_LIFT_SHARES])
    scores, ranks = np.unique(-np.concatenate([positives.keys, negatives.keys]), return_inverse=True)
    hits = np.bincount(ranks[: len(positives.keys)], positives.weights, len(scores))
    taken, hits_taken = (
        np.bincount(ranks, np.concatenate([positives.weights, negatives.weights])).cumsum(),
        hits.cumsum(),
    )
    lifts = {
        name: np.interp(top * taken[-1], [0, *taken], [0, *hits_taken]) / top / total
        for name, top in _LIFT_SHARES.items()
    }
    return {"pr_auc": float((hits * hits_taken / taken).sum() / total)} | {
        name: float(lift) for name, lift in lifts.items()
    }


def _leaf_metrics(model: Model, sums: _LeafSums) -> list[Metrics]:
    """Return each leaf's rows, share of all weight, and error, on these rows and in training.

    The error is the share that is misclassified or, in regression, the mean error under the criterion.
    """
    nodes, stats, (rows, weights, losses) = model.nodes, model.nodes.stats, sums
    if model.is_regression:
        training_weights, training_losses = stats.weight, stats.loss
    else:
        value = model.value_without_class_weights
        training_weights = value[:, 0].sum(axis=1)
        hits = np.take_along_axis(value, model.prediction[:, :, None], axis=2).mean(axis=(1, 2))
        training_losses = training_weights - hits
    errors = _shares(losses / len(model.targets), weights)
    training_errors = _shares(training_losses.clip(min=0), training_weights)
    return [
        {
            "leaf": leaf,
            "rows": int(rows[leaf]),
            "share": float(weights[leaf] / weights.sum()),
            "error": errors[leaf],
            "training_rows": int(stats.rows[leaf]),
            "training_share": float(training_weights[leaf] / training_weights[0]),
            "training_error": training_errors[leaf],
        }
        for leaf in np.flatnonzero(nodes.branches == 0).tolist()
    ]


def _shares(parts: np.ndarray, wholes: np.ndarray) -> list[float | None]:
    """Return each part divided by its whole, or None where that is 0."""
    return [part / whole if whole else None for part, whole in zip(parts.tolist(), wholes.tolist(), strict=True)]
