"""How well a tree does on labelled rows. Every measure follows from the count of rows in each (leaf, class)."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from bigtree.data.types import in_canonical_type
from bigtree.errors import BigtreeError
from bigtree.tree.encoding import CategoryEncoder, check_type
from bigtree.tree.literals import to_literals
from bigtree.tree.model import Model
from bigtree.tree.predictor import Predictor

_LEAST_PROBABILITY = float(np.finfo(np.float64).eps)  # in the log loss, as in scikit-learn


class Tally(NamedTuple):
    counts: np.ndarray  # [node, class], with a last class for those that training never saw
    unlabelled: int


def measures(model: Model, tallies: Sequence[Tally]) -> dict[str, Any]:
    counts, unlabelled = np.sum([each.counts for each in tallies], axis=0), sum(each.unlabelled for each in tallies)
    nodes, rows, classes = model.nodes, int(counts.sum()), len(model.classes)
    if not rows:
        raise BigtreeError(f"No row has a value for the target {model.target.name!r}; there is nothing to evaluate.")
    leaves = np.flatnonzero(counts.any(axis=1))
    known, unseen, probabilities = counts[leaves, :-1], counts[leaves, -1], nodes.probabilities(leaves)
    confusion = np.zeros((classes, classes + 1), np.int64)  # [predicted, actual]
    np.add.at(confusion, nodes.prediction[leaves], counts[leaves])
    hits, predicted, actual = confusion.diagonal(), confusion.sum(axis=1), known.sum(axis=0)
    surprise = -(known * np.log(probabilities.clip(min=_LEAST_PROBABILITY))).sum() - unseen.sum() * np.log(
        _LEAST_PROBABILITY
    )
    return {
        "rows": rows,
        "unlabelled_rows": unlabelled,
        "unseen_class_rows": int(unseen.sum()),
        "nodes": len(nodes),
        "accuracy": int(hits.sum()) / rows,
        "baseline": int(actual[nodes.prediction[0]]) / rows,
        "log_loss": float(surprise) / rows + 0.0,
        **({"auc": _auc(probabilities[:, 1], known)} if classes == 2 else {}),
        "classes": to_literals(model.classes),
        "precision": _shares(hits, predicted),
        "recall": _shares(hits, actual),
        "confusion": confusion[:, :-1].T.tolist(),
    }


def tally(model: Model, predictor: Predictor, batches: Iterable[pa.RecordBatch]) -> Tally:
    counts, unlabelled, name = np.zeros((len(model.nodes), len(model.classes) + 1), np.int64), 0, model.target.name
    encoder = CategoryEncoder(model.classes)
    for batch in batches:
        array = in_canonical_type(batch[name], name)
        unlabelled += batch.num_rows
        if check_type(model.target, array):
            labels = encoder.encode(array)
            labelled = ~np.isnan(labels)
            np.add.at(counts, (predictor.leaves(batch)[labelled], labels[labelled].astype(np.intp)), 1)
            unlabelled -= int(labelled.sum())
    return Tally(counts, unlabelled)


def _auc(scores: np.ndarray, counts: np.ndarray) -> float | None:
    """The chance that a row of the second class outscores one of the first, with ties as halves."""
    _, rank = np.unique(scores, return_inverse=True)
    negatives, positives = np.bincount(rank, counts[:, 0]), np.bincount(rank, counts[:, 1])
    pairs = negatives.sum() * positives.sum()
    return float((positives * (np.cumsum(negatives) - negatives / 2)).sum() / pairs) if pairs else None


def _shares(parts: np.ndarray, wholes: np.ndarray) -> list[float | None]:
    return [part / whole if whole else None for part, whole in zip(parts.tolist(), wholes.tolist(), strict=True)]
