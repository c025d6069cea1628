"""Compare the predictions of two models on the same rows."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from bigtree.data.columns.trained import TrainedColumn
from bigtree.data.columns.types import common_type, family, tick_size
from bigtree.data.rows import Readable, Rows
from bigtree.errors import BigtreeError
from bigtree.evaluation.metrics import BASELINES, Metrics, compute_metrics, mean_scores
from bigtree.export.paths import Paths
from bigtree.export.wording import Wording
from bigtree.monitoring.frequent_keys import FrequentKeys
from bigtree.tree.literals import to_texts
from bigtree.tree.model import Model
from bigtree.tree.predict.prediction import Prediction
from bigtree.tree.predict.predictor import Predictor

Comparison = dict[str, Any]

_MOVES_LISTED = 20
_MOVES_RECOUNTED = 10_000
_LEAF_BITS = 32  # A move's key has the old leaf above these bits, and the new leaf in them.
_UNIT_POWERS = {
    "mse": 2,
    "rmse": 1,
    "mae": 1,
    "poisson_deviance": 1,
    "pinball_loss": 1,
}  # of the target's unit, in each score
_UNIT_POWERS |= {BASELINES[name]: power for name, power in _UNIT_POWERS.items()}
_ROUNDING = 2**-50  # of a mean in doubles, which for nanoseconds is more than a microsecond


def with_distinct_parts(new: Model, old: Model) -> Model:
    """Return the new model, with other names for the date parts that the old one computes otherwise."""
    theirs = {column.name: column.date_part for column in old.features}

    def renamed(column: TrainedColumn) -> TrainedColumn:
        mine, other = column.date_part, theirs.get(column.name, column.date_part)
        if mine == other or (mine and other and not mine.missing and replace(mine, dtype=other.dtype) == other):
            return column
        if not mine:
            raise BigtreeError(f"{column.name!r} is a date part in the old model and a column in the new; rename it.")
        return replace(column, name=f"{column.name} ({mine.zone or 'new'})")

    return replace(new, schema=replace(new.schema, features=list(map(renamed, new.features))))


def with_columns_of_both(old: Model, new: Model) -> Model:
    """Return a model by which data is opened for both, or refuse two that do not predict the same thing."""
    old_targets, new_targets = (", ".join(repr(target.name) for target in model.targets) for model in (old, new))
    if (old.task, old_targets) != (new.task, new_targets):
        raise BigtreeError(
            f"The old model is for {old.task} of {old_targets}, and the new one for {new.task} of {new_targets}; "
            "compare two that predict the same."
        )
    for before, after in zip(old.targets, new.targets, strict=True):
        if old.is_regression and family(before.dtype) != family(after.dtype):
            raise BigtreeError(
                f"The old model predicts {before.name!r} as {family(before.dtype)}, and the new one as "
                f"{family(after.dtype)}; compare two that predict the same."
            )
    tested = {column.name: column for column in old.tested_features.values()}
    for column in new.tested_features.values():  # CSV is read in the wider type, so that neither model loses digits.
        other = tested.get(column.name, column)
        if other.dtype == column.dtype or common_type(other.dtype, column.dtype) != other.dtype:
            tested[column.name] = column
    features = {column.name: column for column in old.features} | tested
    return replace(old, schema=replace(old.schema, features=list(features.values())))


def shared_positive(old: Model, new: Model) -> str | None:
    """Return the first positive class that a model remembers and both know."""
    remembered = [
        model.settings["positive"] for model in (old, new) if "positive" in model.settings and not model.is_regression
    ]
    known = [to_texts(model.targets[0].classes) for model in (old, new) if remembered]
    return next((name for name in remembered if all(name in classes for classes in known)), None)


class Pair(NamedTuple):
    """Two models, as a task needs them.

    Attributes:
        labels: The targets' columns, if the data has them.
    """

    old: Model
    new: Model
    old_predictor: Predictor
    new_predictor: Predictor
    labels: list[str]

    @property
    def has_rules(self) -> bool:
        """Whether both are single trees."""
        return not (self.old.is_ensemble or self.new.is_ensemble)

    @property
    def scales(self) -> np.ndarray:
        """[target] In regression, how many of the old model's units make one of the new model's."""
        types = [
            (old.predicted_type, new.predicted_type)
            for old, new in zip(self.old.targets, self.new.targets, strict=True)
        ]
        return np.array([float(tick_size(new) / tick_size(old)) for old, new in types])

    def predict(self, batch: pa.RecordBatch) -> Iterator[tuple[Prediction, Prediction]]:
        """Yield both predictions for a batch's rows in order, a slice at a time."""
        for old in self.old_predictor.predict(batch):
            rows, batch = batch.slice(0, len(old)), batch.slice(len(old))
            for new in self.new_predictor.predict(rows):
                yield old[: len(new)], new
                old = old[len(new) :]


def compare_models(old: Model, new: Model, predictors: list[Predictor], rows: Rows, has_labels: bool) -> Comparison:
    """Return what `bigtree compare --json` prints. `predictors` has the old model's, and then the new one's."""
    labels = [target.name for target in old.labels if has_labels]
    pair = Pair(old.for_tasks(), new.for_tasks(), predictors[0], predictors[1], labels)
    total = reduce(_Tally.merged, rows.map(partial(_tally_chunk, pair, None)))
    comparison: Comparison = {"rows": total.rows, "changed": total.changed / total.rows, "changed_rows": total.changed}
    if old.is_regression:
        comparison["mean_absolute_change"] = total.distance / total.rows
    if pair.has_rules:
        moves = total.moves
        if not moves.is_exact:
            candidates = moves.commonest(_MOVES_RECOUNTED)[0]
            moves = reduce(_Tally.merged, rows.map(partial(_tally_chunk, pair, candidates))).moves
        comparison["moves"] = list(_describe_moves(old, new, moves, total.rows))
    if total.has_labelled_row:
        for name, model, predictor in zip(("old", "new"), (old, new), predictors, strict=True):
            comparison[name] = compute_metrics(model, rows, predictor=predictor)
        if old.is_regression:
            comparison["new"] = _scaled(comparison["new"], pair.scales.tolist())
    return comparison


def _scaled(metrics: Metrics, scales: list[float]) -> Metrics:
    """Return the metrics of a regression as they are once each target is multiplied by its scale."""
    if "targets" not in metrics:
        names = [name for name in _UNIT_POWERS if metrics.get(name) is not None]
        return metrics | {name: metrics[name] * scales[0] ** _UNIT_POWERS[name] for name in names}
    pairs = zip(metrics["targets"].items(), scales, strict=True)
    by_target = {name: _scaled(scores, [scale]) for (name, scores), scale in pairs}
    return metrics | mean_scores(list(by_target.values())) | {"targets": by_target}


@dataclass
class _Tally:
    """The differences between two models on some rows.

    Attributes:
        distance: In regression, the sum over the rows of the absolute change, as a mean over the targets.
        moves: The rows whose prediction changed, by their pair of leaves.
    """

    rows: int = 0
    changed: int = 0
    distance: float = 0.0
    has_labelled_row: bool = False
    moves: FrequentKeys = field(default_factory=FrequentKeys)

    def merged(self, other: "_Tally") -> "_Tally":
        """Return the tally of both sets of rows."""
        return _Tally(
            self.rows + other.rows,
            self.changed + other.changed,
            self.distance + other.distance,
            self.has_labelled_row or other.has_labelled_row,
            self.moves + other.moves,
        )


def _tally_chunk(pair: Pair, candidates: np.ndarray | None, chunk: Readable) -> _Tally:
    """Return the tally of a chunk. With `candidates`, only the moves with those keys are counted."""
    tally, targets = _Tally(), list(zip(pair.old.targets, pair.new.targets, strict=True))
    # For each of the new model's classes, its number in the old one, or -1.
    renumbered = [] if pair.old.is_regression else [old.encode(new.classes) for old, new in targets]
    for batch in chunk.batches(
        list(dict.fromkeys([*pair.old_predictor.names, *pair.new_predictor.names, *pair.labels]))
    ):
        if pair.labels and not tally.has_labelled_row:
            lacking = [np.isnan(target.encode(batch[target.name])) for target in pair.old.targets]
            tally.has_labelled_row = not np.any(lacking, axis=0).all()
        for old, new in pair.predict(batch):
            before, after = old.numbers(pair.old), new.numbers(pair.new)
            if pair.old.is_regression:
                distances = _distances(before, after, pair.scales)
                tally.distance += float(distances.mean(axis=1).sum())
                differs = distances > 0
            else:
                after = np.column_stack([numbers[labels] for numbers, labels in zip(renumbered, after.T, strict=True)])
                differs = before != after
            changed = differs.any(axis=1)
            tally.rows, tally.changed = tally.rows + len(differs), tally.changed + int(changed.sum())
            if pair.has_rules:
                keys = old.leaves[changed] << _LEAF_BITS | new.leaves[changed]
                tally.moves += FrequentKeys.of(keys if candidates is None else keys[np.isin(keys, candidates)])
    return tally


def _distances(before: np.ndarray, after: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Return [row, target] how far predictions move, in the old unit, or 0 if the coarser unit cannot tell."""
    distances = abs(after * scales - before)
    is_rounding = distances <= np.maximum(scales.clip(min=1) / 2, _ROUNDING * abs(before))
    return np.where((scales != 1) & is_rounding, 0, distances)


def _describe_moves(old: Model, new: Model, moves: FrequentKeys, rows: int) -> Iterator[dict[str, Any]]:
    """Yield the commonest moves, each with its two leaves."""
    for key, count in zip(*(array.tolist() for array in moves.commonest(_MOVES_LISTED)), strict=True):
        old_leaf, new_leaf = divmod(key, 1 << _LEAF_BITS)
        yield {"rows": count, "share": count / rows, "old": _describe(old, old_leaf), "new": _describe(new, new_leaf)}


def _describe(model: Model, leaf: int) -> dict[str, Any]:
    words = Wording(model)
    return {"leaf": leaf, "rule": words.rule(Paths(model.nodes).to(leaf)), "prediction": words.prediction(leaf)}
