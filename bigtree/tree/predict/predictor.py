"""Apply a model to record batches."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from bigtree.data.rows import Readable
from bigtree.tree.encoding import ColumnReader
from bigtree.tree.model import Model
from bigtree.tree.nodes import ALL_BRANCHES, Nodes
from bigtree.tree.predict.descent import Encoded, add_trees, blend, branches_of, leaves_of
from bigtree.tree.predict.flat_trees import FlatTrees
from bigtree.tree.predict.prediction import EnsemblePrediction, Prediction, TreePrediction
from bigtree.tree.predict.unknown_values import UnknownValues

_VALUES_AT_ONCE = 1 << 20

LeftOut = Callable[[int, slice], np.ndarray]  # says which of a slice of some rows a tree left out


class Predictor:
    """A model in the form that the kernels read, ready to be applied to record batches.

    It does not hold an ensemble's trees themselves, so it is all that a task needs of them. With `leaves`, their
    predictions also have each row's leaf in every tree.

    Attributes:
        trees: The trees as the kernels read them.
        names: The columns that a batch must have.
        values_per_row: How many numbers a prediction may hold for one row.
        is_slow: Whether predicting takes far longer than reading the rows does.
    """

    def __init__(self, model: Model, leaves: bool = False) -> None:
        self._model, self.trees = model.for_tasks(), FlatTrees(model)
        self._readers = [ColumnReader(column) for column in self.trees.columns]
        self._value_shape = model.overview.roots.value.shape[1:]  # [target, class]
        if model.quantiles and model.is_ensemble:
            self._value_shape = 1, self.trees.values.shape[1]
        self._trees_with_leaves = len(model.trees) if leaves else 0
        averages = model.is_ensemble or ALL_BRANCHES in model.nodes.missing
        self.names, self.is_slow = model.tested_names, model.is_ensemble
        self.values_per_row = max(1, self._trees_with_leaves) + averages * math.prod(self._value_shape)
        self._rows_at_once = max(1, _VALUES_AT_ONCE // (len(self.names) + self.values_per_row))

    @property
    def empty(self) -> Prediction:
        """The prediction for no rows."""
        means = np.empty((0, *self._value_shape))
        if self._model.is_ensemble:
            return EnsemblePrediction(means, np.empty((0, self._trees_with_leaves), np.int64))
        return TreePrediction(np.arange(0), np.arange(0), means)

    def predict(self, batch: pa.RecordBatch) -> Iterator[Prediction]:
        """Yield the predictions for a batch's rows in order, a slice at a time, so that memory stays bounded."""
        for _, encoded in self.encode_slices(batch):
            prediction = replace(self.predict_encoded(encoded), unknown=self._unknown(encoded))
            lacking = [n for n, name in enumerate(self.names) if (name, "new_nulls") in prediction.unknown.counts]
            if lacking and isinstance(prediction, TreePrediction):
                prediction = replace(prediction, has_new_null=np.isnan(encoded.matrix[lacking]).any(axis=0))
            yield prediction

    def predict_all(self, rows: Readable) -> Iterator[Prediction]:
        """Yield the predictions for all the rows of a source, in order."""
        return (prediction for batch in rows.batches(self.names) for prediction in self.predict(batch))

    def predict_encoded(self, encoded: Encoded) -> Prediction:
        """Return the prediction for some encoded rows, without a count of their unknown values."""
        rows = np.arange(encoded.matrix.shape[1])
        return self._predict_ensemble(encoded, rows) if self._model.is_ensemble else self._predict_tree(encoded, rows)

    def predict_out_of_bag(self, batch: pa.RecordBatch, left_out: LeftOut) -> Iterator[EnsemblePrediction]:
        """Do as `predict` does, with only the trees that left a row out. A row that none did gets NaN."""
        roots, values = self.trees.roots, self.trees.values
        for part, encoded in self.encode_slices(batch):
            rows = encoded.matrix.shape[1]
            sums, trees = np.zeros((rows, values.shape[1])), np.zeros(rows)
            for tree in range(len(roots)):
                is_left_out = left_out(tree, part)
                add_trees(encoded, roots[tree : tree + 1], np.flatnonzero(is_left_out), values, sums)
                trees += is_left_out
            means = (sums / np.where(trees, trees, np.nan)[:, None]).reshape(-1, *self._value_shape)
            yield EnsemblePrediction(means, np.empty((len(means), 0), np.int64), self._unknown(encoded))

    def leaves_reached(self, batch: pa.RecordBatch) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield the numbers of some rows, their leaves [row, tree] in `trees`, and the fraction of each there."""
        for part, encoded in self.encode_slices(batch):
            rows = np.arange(encoded.matrix.shape[1])
            leaves = np.column_stack([leaves_of(encoded, root, rows) for root in self.trees.roots.tolist()])
            if (is_shared := leaves[:, 0] < 0).any():
                for leaf, own, fractions in shared_rows(self._model.nodes, encoded, rows[is_shared]):
                    yield part.start + own, np.full((len(own), 1), leaf, leaves.dtype), fractions
                rows, leaves = rows[~is_shared], leaves[~is_shared]
            yield part.start + rows, leaves, np.ones(len(rows))

    def shares_at(self, node: int, batch: pa.RecordBatch) -> np.ndarray:
        """Return the [row] share of each row's weight that reaches a node of a single tree."""
        nodes, encoded, shares = self._model.nodes, self.encode(batch), np.ones(batch.num_rows)
        while node:
            parent, rows = nodes.parent[node], np.flatnonzero(shares)
            taken = branches_of(encoded, parent, rows)
            shares[rows] *= np.where(
                taken == ALL_BRANCHES, nodes.share[node], taken == node - nodes.first_child[parent]
            )
            node = parent
        return shares

    def encode_slices(self, batch: pa.RecordBatch) -> Iterator[tuple[slice, Encoded]]:
        """Yield each slice of a batch that is small enough to predict at once, and its encoded rows."""
        names, rows = self.names, self._rows_at_once
        # Each call of an encoder passes over all its categories, so one with many is called once for the whole batch.
        codes = {
            names[index]: categories.encode(self._readers[index].read(batch[names[index]]))
            for index, categories in self.trees.categories.items()
            if categories.size > rows
        }
        for start in range(0, batch.num_rows, rows):
            part = slice(start, start + rows)
            yield part, self.encode(batch.slice(start, rows), {name: whole[part] for name, whole in codes.items()})

    def encode(self, batch: pa.RecordBatch, codes: dict[str, np.ndarray] | None = None) -> Encoded:
        """Return the trees and a batch's tested columns, encoded for the kernels.

        `codes` has the [row] codes of any categorical columns that are encoded already.
        """
        codes, names = codes or {}, self.names
        arrays = [
            batch[name] if name in codes else reader.read(batch[name])
            for name, reader in zip(names, self._readers, strict=True)
        ]
        encoders, records = self.trees.for_types(tuple(values.type for values in arrays))
        matrix = np.empty((len(arrays), batch.num_rows))
        for name, values, encoder, encoded in zip(names, arrays, encoders, matrix, strict=True):
            encoded[:] = codes[name] if name in codes else encoder.encode(values)
        return Encoded(records, self.trees.listed, matrix)

    def _predict_tree(self, encoded: Encoded, rows: np.ndarray) -> TreePrediction:
        leaves, nodes = leaves_of(encoded, 0, rows), self._model.nodes
        blended = np.flatnonzero(leaves < 0)
        blends = np.zeros((len(blended), *self._value_shape))
        if len(blended):
            blend(encoded, nodes.first_child, nodes.share, self._model.estimates, blended, leaves, blends)
        return TreePrediction(leaves, blended, blends)

    def _predict_ensemble(self, encoded: Encoded, rows: np.ndarray) -> EnsemblePrediction:
        roots, values = self.trees.roots, self.trees.values
        if boosting := self._model.boosting:
            scores = np.repeat(boosting.base_scores, len(rows)).reshape(len(boosting.base_scores), len(rows), 1)
            for number, sums in enumerate(scores):
                add_trees(encoded, roots[number :: len(scores)].copy(), rows, values, sums)
            estimates = boosting.estimates(scores[:, :, 0].T, self._model.targets[0])
        else:
            add_trees(encoded, roots, rows, values, sums := np.zeros((len(rows), values.shape[1])))
            estimates = sums / len(roots)
        leaves = np.empty((len(rows), self._trees_with_leaves), np.int64)
        for tree, root in enumerate(roots[: self._trees_with_leaves].tolist()):
            leaves[:, tree] = leaves_of(encoded, root, rows) - root
        return EnsemblePrediction(estimates.reshape(-1, *self._value_shape), leaves)

    def _unknown(self, encoded: Encoded) -> UnknownValues:
        return UnknownValues.among(self.trees.columns, encoded.matrix)


def shared_rows(nodes: Nodes, encoded: Encoded, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield each leaf that gets a part of some rows which C4.5 shares, with those rows and their fractions."""
    stack = [(0, rows, np.ones(len(rows)))]
    while stack:
        node, rows, fractions = stack.pop()
        if not nodes.branches[node]:
            yield node, rows, fractions
            continue
        taken = branches_of(encoded, node, rows)
        for branch, child in enumerate(nodes.children(node)):
            shares = np.where(taken == ALL_BRANCHES, nodes.share[child], taken == branch)
            if (reaching := shares > 0).any():
                stack.append((child, rows[reaching], (fractions * shares)[reaching]))
