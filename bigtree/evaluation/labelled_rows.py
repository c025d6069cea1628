"""Read labelled rows, and set a tree's predictions beside their labels."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bigtree.data.rows import Readable, Weighting, check_regression_target
from bigtree.errors import BigtreeError
from bigtree.tree.model import Model
from bigtree.tree.predict.prediction import Prediction
from bigtree.tree.predict.predictor import Predictor


class LabelledBatch(NamedTuple):
    """The rows of a batch that have all their labels, and a weight above 0.

    Attributes:
        truth: [row, target] The encoded labels.
        weights, counts: [row] The weight of all the rows that it stands for, and their number.
        unlabelled: How many rows were left out for lack of a label.
    """

    batch: pa.RecordBatch
    truth: np.ndarray
    weights: np.ndarray
    counts: np.ndarray
    unlabelled: int


class Predicted(NamedTuple):
    """The prediction for some rows, with their [row, target] encoded labels and their [row] weights and counts."""

    prediction: Prediction
    truth: np.ndarray
    weights: np.ndarray
    counts: np.ndarray


def labelled_batches(
    model: Model, features: list[str], weighting: Weighting, chunk: Readable
) -> Iterator[LabelledBatch]:
    """Yield the labelled rows of a chunk, with these features."""
    names = [*(target.name for target in model.labels), *features, *weighting.names]
    for batch in chunk.batches(list(dict.fromkeys(names))):
        truth = np.column_stack([target.encode(batch[target.name]) for target in model.labels])
        for target, values in zip(model.labels, truth.T, strict=True):
            check_regression_target(target.name, values)
        if (unlabelled := np.isnan(truth).any(axis=1)).any():
            batch, truth = batch.filter(~unlabelled), truth[~unlabelled]
        counts = weighting.counts(batch)
        if not (kept := (weights := weighting.weights(batch) * counts) > 0).all():
            batch, truth, weights, counts = batch.filter(kept), truth[kept], weights[kept], counts[kept]
        yield LabelledBatch(batch, truth, weights, counts, int(unlabelled.sum()))


def predict_labelled(predictor: Predictor, rows: LabelledBatch) -> Iterator[Predicted]:
    """Yield the predictions for a batch, a slice at a time, each with its rows' labels and weights."""
    start = 0
    for prediction in predictor.predict(rows.batch):
        stop = start + len(prediction)
        yield Predicted(prediction, rows.truth[start:stop], rows.weights[start:stop], rows.counts[start:stop])
        start = stop


def no_labels_error(model: Model) -> BigtreeError:
    """Return the error for data in which no row has a label."""
    names = " and ".join(repr(target.name) for target in model.labels)
    return BigtreeError(f"No row has a value for the target {names}; there is nothing to measure the tree on.")


def row_losses(model: Model, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Return each row's loss, summed over the targets: its wrong classes, or its losses under the criterion.

    `truth` and `predicted` are [row, target].
    """
    return (model.criterion.losses or np.not_equal)(truth, predicted).sum(axis=1)


def with_class_weights(model: Model, truth: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the [row] weights, multiplied by the class weight of each of the row's labels."""
    for target, numbers in zip(model.targets, truth.T, strict=True):
        weights = weights * target.weigh(numbers)
    return weights
