"""How well a tree does on labelled rows. Each share of the rows is tallied on its own, and the tallies add up."""

from functools import partial, reduce
from typing import Any

import numpy as np

from bigtree.data.rows import Readable, Rows
from bigtree.tree.literals import to_literals
from bigtree.tree.model import Model
from bigtree.tree.predictor import Predictor
from bigtree.tree.trials import Trial, labelled, no_labels, trials

Measures = dict[str, Any]
SCORES = ["accuracy", "baseline", "log_loss", "auc", "mse", "rmse", "mae", "r2"]

_LEAST_PROBABILITY = float(np.finfo(np.float64).eps)  # in the log loss, as in scikit-learn
_MOST_KEYS = 1 << 19


def measures(model: Model, rows: Rows) -> Measures:
    """With several targets, each has its own under `targets`, and those at the top are their means."""
    tallies, counts = zip(*rows.map(partial(_tally, model, Predictor(model), rows.weight)), strict=True)
    used, unlabelled = np.sum(counts, axis=0).tolist()
    if not used:
        raise no_labels(model)
    own = [reduce(type(each[0]).merged, each).measures(model) for each in zip(*tallies, strict=True)]
    sizes = {"rows": used, "unlabelled_rows": unlabelled, "nodes": len(model.nodes)}
    if len(own) == 1:
        return sizes | own[0]
    return sizes | means(own) | {"targets": {each.name: found for each, found in zip(model.targets, own, strict=True)}}


def means(several: list[Measures]) -> Measures:
    """Of the scores that all have. One that is null somewhere is the mean of the others."""
    names = [name for name in SCORES if all(name in each for each in several)]
    known = {name: [each[name] for each in several if each[name] is not None] for name in names}
    return {name: float(np.mean(scores)) if scores else None for name, scores in known.items()}


def _tally(model: Model, predictor: Predictor, weight: str | None, share: Readable) -> tuple[list, np.ndarray]:
    kind = _Amounts if model.is_regression else _Classes
    tallies, counts = [kind(target) for target in range(len(model.targets))], np.zeros(2, np.int64)
    for batch in labelled(model, predictor.names, weight, share):
        counts += len(batch.truth), batch.unlabelled
        for trial in trials(predictor, batch):
            numbers = trial.prediction.numbers(model)
            for tally in tallies:
                tally.add(model, trial, numbers)
    return tallies, counts


class _Amounts:
    def __init__(self, target: int) -> None:
        self._target, self._sums = target, np.zeros(5)

    def add(self, model: Model, trial: Trial, predicted: np.ndarray) -> None:
        truth = trial.truth[:, self._target]
        miss, offset = truth - predicted[:, self._target], truth - model.prediction[0, self._target]
        self._sums += [(trial.weights * each).sum() for each in (1, miss**2, abs(miss), offset, offset**2)]

    def merged(self, other: "_Amounts") -> "_Amounts":
        self._sums += other._sums
        return self

    def measures(self, _: Model) -> Measures:
        _, mse, mae, offset, squared_offset = (self._sums / self._sums[0]).tolist()
        variance = squared_offset - offset**2
        r2 = 1 - mse / variance if variance > 1e-13 * squared_offset else float(not mse)  # as in scikit-learn
        return {"mse": mse, "rmse": mse**0.5, "mae": mae, "r2": r2}


class _Weights:
    """The weight of the rows for each value of some key."""

    def __init__(self) -> None:
        self.keys: np.ndarray = np.empty(0)
        self.weights: np.ndarray = np.empty(0)

    def add(self, keys: np.ndarray, weights: np.ndarray) -> None:
        keys = np.concatenate([self.keys, keys])
        if len(self.keys) > _MOST_KEYS and (keys % 1).any():  # Blended probabilities may all differ.
            keys = keys.round(5)
        self.keys, places = np.unique(keys, return_inverse=True)
        self.weights = np.bincount(places, np.concatenate([self.weights, weights]), len(self.keys))


class _Classes:
    def __init__(self, target: int) -> None:
        self._target, self._unseen = target, 0
        # By actual and predicted class; by the actual class's probability; and, for each of two classes, by score.
        self._confusion, self._likelihood, self._negatives, self._positives = self._all = [_Weights() for _ in range(4)]

    def add(self, model: Model, trial: Trial, predicted: np.ndarray) -> None:
        (prediction, truth, weights), target, classes = trial, self._target, model.targets[self._target].width
        labels = truth[:, target].astype(np.intp)
        self._unseen += int((labels < 0).sum())
        self._confusion.add(labels % (classes + 1) * classes + predicted[:, target], weights)
        self._likelihood.add(prediction.probability(model, target, labels) * (labels >= 0), weights)
        if classes == 2:
            scores = prediction.probability(model, target, np.ones_like(labels))
            for label, own in enumerate([self._negatives, self._positives]):
                own.add(scores[labels == label], weights[labels == label])

    def merged(self, other: "_Classes") -> "_Classes":
        self._unseen += other._unseen
        for own, others in zip(self._all, other._all, strict=True):
            own.add(others.keys, others.weights)
        return self

    def measures(self, model: Model) -> Measures:
        target, weights = model.targets[self._target], self._confusion.weights
        confusion = np.zeros((target.width + 1, target.width), np.float64 if (weights % 1).any() else np.int64)
        confusion.flat[self._confusion.keys.astype(np.intp)] = weights  # [actual, predicted]
        hits, actual, total = confusion.diagonal(), confusion[:-1].sum(axis=1), float(weights.sum())
        surprise = -(self._likelihood.weights * np.log(self._likelihood.keys.clip(min=_LEAST_PROBABILITY))).sum()
        stats = model.nodes.stats
        commonest = (stats.counts if target.class_weights else stats.value)[0, self._target].argmax()
        return {
            "unseen_class_rows": self._unseen,
            "accuracy": float(hits.sum()) / total,
            "baseline": float(actual[commonest]) / total,
            "log_loss": float(surprise) / total + 0.0,
            **({"auc": _auc(self._negatives, self._positives)} if target.width == 2 else {}),
            "classes": to_literals(target.classes),
            "precision": _shares(hits, confusion.sum(axis=0)),
            "recall": _shares(hits, actual),
            "confusion": confusion[:-1].tolist(),
        }


def _auc(negatives: _Weights, positives: _Weights) -> float | None:
    """The chance that a row of the second class outscores one of the first, with ties as halves."""
    below, pairs = np.append(0, np.cumsum(negatives.weights)), negatives.weights.sum() * positives.weights.sum()
    lower, not_higher = (below[negatives.keys.searchsorted(positives.keys, side)] for side in ("left", "right"))
    return float((positives.weights * (lower + not_higher) / 2).sum() / pairs) if pairs else None


def _shares(parts: np.ndarray, wholes: np.ndarray) -> list[float | None]:
    return [part / whole if whole else None for part, whole in zip(parts.tolist(), wholes.tolist(), strict=True)]
