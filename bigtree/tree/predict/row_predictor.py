"""Apply a model to one encoded row, and give the answer as plain Python values."""

from typing import Any

import numpy as np
import pyarrow as pa

from bigtree.tree.model import Model
from bigtree.tree.predict.descent import Encoded, add_trees_to_row, leaves_of
from bigtree.tree.predict.predictor import Predictor

_ONLY_ROW = np.arange(1)


class RowPredictor:
    """A `Predictor` for one row at a time, which spares the arrays of a `Prediction`. No call changes it."""

    def __init__(self, model: Model, predictor: Predictor) -> None:
        self._model, self._predictor, self._trees = model, predictor, predictor.trees
        self._classes = [target.to_python(np.arange(target.width)) for target in model.targets if target.classes]
        self._is_time = [pa.types.is_temporal(target.dtype) for target in model.targets]

    def predict(self, encoded: Encoded, proba: bool = False) -> Any:
        """Return the row's class or value, or its probabilities by class. Several targets give a tuple."""
        answer, found = self._answer(encoded, proba)[0].tolist(), list[Any]()
        for number, (target, own) in enumerate(zip(self._model.targets, answer, strict=True)):
            if proba:
                found.append(dict(zip(self._classes[number], own, strict=False)))  # A narrower target is padded.
            elif self._classes:
                found.append(self._classes[number][own])
            else:
                found.append(target.to_python(np.array([own]))[0] if self._is_time[number] else own)
        return found[0] if len(found) == 1 else tuple(found)

    def _answer(self, encoded: Encoded, proba: bool) -> np.ndarray:
        """Return the [1, target, class] probabilities, or else the [1, target] values or numbers of classes."""
        model = self._model
        if model.is_ensemble:
            estimates = self._ensemble_estimates(encoded)
            return estimates if proba else model.decide(estimates) if self._classes else estimates[:, :, 0]
        if (leaf := leaves_of(encoded, 0, _ONLY_ROW).item()) >= 0:
            return (model.probabilities if proba else model.prediction)[leaf : leaf + 1]
        blended = self._predictor.predict_encoded(encoded)
        return blended.estimates(model) if proba else blended.numbers(model)

    def _ensemble_estimates(self, encoded: Encoded) -> np.ndarray:
        """Return the [1, target, class] probabilities or, in regression, the [1, target, 1] values."""
        roots, values, targets = self._trees.roots, self._trees.values, self._model.targets
        if boosting := self._model.boosting:
            add_trees_to_row(encoded, roots, values, scores := np.array(boosting.base_scores, float)[:, None])
            return boosting.estimates(scores.T, targets[0])[None]
        add_trees_to_row(encoded, roots, values, sums := np.zeros((1, values.shape[1])))
        return (sums / len(roots)).reshape(1, len(targets), -1)
