"""Survey the targets: how many rows have them, whether the task is classification, and with which classes."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigtree.data.columns.types import Column, is_ordered
from bigtree.data.columns.values import DistinctValues, is_valid
from bigtree.data.roles import infer_task
from bigtree.data.rows import MOST_COUNTED_ROWS, check_regression_target
from bigtree.data.sources.source import BATCH_ROWS
from bigtree.errors import BigtreeError
from bigtree.lists.labelled import LabelledRows
from bigtree.runtime.workers import Workers
from bigtree.tree.literals import to_texts

MAX_CLASSES = 10_000
_MAX_CLASS_BYTES = 4 << 20


class Labels(NamedTuple):
    """What the target columns hold.

    Attributes:
        classes: The sorted classes of each target, or None in regression. An experiment's treatment is one more
            target, and only its true target may then have None.
        rows: The rows that are kept for training.
        unlabelled: The rows that are left out because they lack a target.
        weightless: The rows that are left out because their weight or count is zero.
        counted: For how many rows the kept ones stand.
        has_whole_weights: Whether all weights are whole numbers, and not all are 1.
    """

    classes: list[pa.Array] | None
    rows: int
    unlabelled: int
    weightless: int
    counted: int
    has_whole_weights: bool


class _TargetTally(NamedTuple):
    """What one task has seen of the targets.

    Attributes:
        distinct: The distinct values of each target.
        largest: Each target's value of the largest magnitude, or 0 if it is not a float, shape (targets,).
        rows, unlabelled, weightless, counted, largest_whole_weight: As in `Labels` and `KeptRows`.
    """

    distinct: list[DistinctValues]
    largest: np.ndarray
    rows: int
    unlabelled: int
    weightless: int
    counted: int
    largest_whole_weight: float


def read_labels(
    data: LabelledRows, targets: Sequence[Column], task: str | None, has_treatment: bool, workers: Workers
) -> Labels:
    """Read the targets once, and return what they hold. Without a `task`, it is inferred from their values.

    Raises:
        BigtreeError: No row can be learned from, or the targets do not suit the task.
    """
    chunks = map(data.only, workers.chunks(data.source.spans(BATCH_ROWS)))
    tallies = workers.map(partial(_tally_targets, targets), chunks)
    distinct = tallies[0].distinct
    for tally in tallies[1:]:
        for values, more_values in zip(distinct, tally.distinct, strict=True):
            values.merge(more_values)
    rows = sum(tally.rows for tally in tallies)
    unlabelled = sum(tally.unlabelled for tally in tallies)
    weightless = sum(tally.weightless for tally in tallies)
    if not rows and weightless:
        columns = zip(("weight", "count"), data.weighting, strict=True)
        what = " or ".join(f"{word} in {name!r}" for word, name in columns if name is not None)
        raise BigtreeError(f"Every {what} is zero; there is nothing to learn from.")
    if not rows:
        raise BigtreeError(
            f"The target {' or '.join(map(repr, data.targets))} is missing in every row; choose another."
        )

    counted = sum(tally.counted for tally in tallies) if data.weighting.count is not None else rows
    if counted > MOST_COUNTED_ROWS:
        raise BigtreeError(
            f"The counts in {data.weighting.count!r} add up to over {MOST_COUNTED_ROWS:g}; give them as --weight."
        )
    sizes = rows, unlabelled, weightless, counted, 1 < max(tally.largest_whole_weight for tally in tallies) < np.inf

    classes = [values.sorted() for values in distinct]
    if has_treatment:
        _check_arms(targets[1].name, classes[1])
        is_flag = classes[0] is not None and len(classes[0]) == 2 and classes[0].to_pylist() == [0, 1]
        task = task or ("regression" if is_ordered(targets[0].dtype) and not is_flag else "classification")
    if (task or _infer_common_task(targets, classes)) == "regression":
        for number, target in enumerate(targets):
            check_regression_target(target.name, np.array([tally.largest[number] for tally in tallies]))
        return Labels([None, classes[1]] if has_treatment else None, *sizes)
    for target, target_classes in zip(targets, classes, strict=True):
        if target_classes is None or len(target_classes) * len(targets) > MAX_CLASSES:
            most = MAX_CLASSES // len(targets)
            raise BigtreeError(f"The target {target.name!r} has over {most:,} classes; choose another --target.")
        if not is_valid(target_classes):
            raise BigtreeError(f"The target {target.name!r} has text that is not UTF-8; write it again as UTF-8.")
    return Labels(classes, *sizes)


def _check_arms(name: str, arms: pa.Array | None) -> None:
    """Refuse a treatment that has more or fewer than two arms."""
    if arms is not None and len(arms) == 1:
        raise BigtreeError(f"Column {name!r} has only the arm {to_texts(arms)[0]}, and --treatment compares two.")
    if arms is None or len(arms) > 2:
        found = (
            f"over {MAX_CLASSES:,} arms"
            if arms is None
            else f"{len(arms):,} arms, such as {', '.join(to_texts(arms[:3]))}"
        )
        raise BigtreeError(
            f"Column {name!r} has {found}, and --treatment compares two; keep one treatment and the control with "
            "--filter."
        )


def _infer_common_task(targets: Sequence[Column], values: list[pa.Array | None]) -> str:
    """Return the task that the targets' types and distinct values suggest, which must be the same for all."""
    tasks = {infer_task(target, distinct): target.name for target, distinct in zip(targets, values, strict=True)}
    if len(tasks) > 1:
        raise BigtreeError(
            f"The target {tasks['regression']!r} looks like a regression target and "
            f"{tasks['classification']!r} like classes; say with --task which both are, or train a tree for each."
        )
    return tasks.popitem()[0]


def _tally_targets(targets: Sequence[Column], data: LabelledRows) -> _TargetTally:
    """Read the targets of one chunk of the rows."""
    distinct = [DistinctValues(target.dtype, MAX_CLASSES, _MAX_CLASS_BYTES) for target in targets]
    largest, whole_weight = np.zeros(len(targets)), 0.0
    rows = unlabelled = weightless = counted = 0
    for span in data.source.spans(BATCH_ROWS):
        with data.reader(span) as reader:
            for batch in reader.targets():
                rows += batch.num_rows
                for number, (array, values) in enumerate(zip(batch.columns, distinct, strict=True)):
                    values.add([] if values.overflowed else [array])
                    if pa.types.is_floating(array.type) and len(array):  # Only floats can be too large.
                        largest[number] = max(largest[number], *pc.min_max(array).as_py().values(), key=abs)
            unlabelled += reader.unlabelled
            weightless += reader.weightless
            counted, whole_weight = counted + reader.counted, max(whole_weight, reader.largest_whole_weight)
    return _TargetTally(distinct, largest, rows, unlabelled, weightless, counted, whole_weight)
