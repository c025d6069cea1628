"""The tree of `--start-from`: reading it, and putting its splits in the terms of the training data."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from bigtree.data.columns.float32 import stored_thresholds
from bigtree.data.columns.trained import Spelling, TrainedColumn
from bigtree.data.columns.types import family, from_plain, has_ticks, to_plain
from bigtree.data.roles import constrained_columns
from bigtree.errors import BigtreeError
from bigtree.evaluation.loading import load_within
from bigtree.params import Params
from bigtree.storage.location import Location
from bigtree.training.given_tree.written_splits import WrittenSplits
from bigtree.training.run.inputs import Inputs
from bigtree.tree.encoding import same_value, threshold_in_type
from bigtree.tree.model import Model
from bigtree.tree.nodes import ALL_BRANCHES, Categories, Test

Start = Model | WrittenSplits

_LONGEST_WRITTEN = 1 << 20  # bytes


def read_start(given: Mapping[str, Any]) -> Start | None:
    """Return what `--start-from` names, if it is among the checked options."""
    start = given.get("start_from")
    if isinstance(start, str | os.PathLike):
        path = Location.of(start, given.get("storage_options"))
        start = _written_in(path) or load_within([path], given.get("memory"))[0][0]
    if isinstance(start, Mapping):
        return WrittenSplits(start)
    if start is None:
        return None
    if not isinstance(start, Model):
        raise BigtreeError(f"--start-from takes a tree, its file or a dict of splits, not {type(start).__name__}.")
    if start.is_ensemble:
        raise BigtreeError(
            "--start-from takes one tree, and this model has several; to count a forest anew, use refit."
        )
    if ALL_BRANCHES in start.nodes.missing:
        raise BigtreeError("--start-from cannot keep C4.5's splits, which share rows; start from another tree.")
    return start


def categorical_in(start: Start | None) -> list[str]:
    """Return the stored columns whose categories the starting tree tests."""
    if isinstance(start, WrittenSplits):
        return start.categorical
    tested = start.tested_features.values() if start else []
    return [each.name for each in tested if each.categorical and not each.date_part]


def with_start(inputs: Inputs, start: Start, params: Params) -> Inputs:
    """Return the inputs with their starting tree. A date part that it tests is never left out."""
    model = _for_inputs(start, inputs, params)
    tested = {column.name for column in model.tested_features.values()}
    return replace(
        inputs, start=model, implied_parts=tuple(name for name in inputs.implied_parts if name not in tested)
    )


def _for_inputs(start: Start, inputs: Inputs, params: Params) -> Model:
    """Return the starting tree with its tests in the types of the training data. Its statistics mean nothing."""
    columns = {column.name: column for column in inputs.roles.features}
    model = start.model(columns) if isinstance(start, WrittenSplits) else start
    nodes, features, tests = model.nodes, list(model.features), model.nodes.test.copy()
    for option, size, limit in (
        ("--max-depth", nodes.depth, params["max_depth"]),
        ("--max-leaf-nodes", nodes.leaves, params["max_leaf_nodes"]),
    ):
        if limit and size > limit:
            raise BigtreeError(f"The --start-from tree is already beyond {option} {limit}; give at least {size:,}.")
    for number, testing in nodes.by_feature():
        saved = features[number]
        is_empty = inputs.roles.left_out.get(saved.name) == "always missing"
        column = saved if is_empty else _matching(saved, columns)
        for node in testing:
            tests[node] = _in_type(tests[node], saved, column)
            if column.order and column.name in constrained_columns(params):
                _require_cut(tests[node], column)
        listed = {value for test in tests[testing] if column.categorical for some in test.listed for value in some}
        categories = from_plain(sorted(listed), column.dtype) if column.categorical else None
        # The source of training is clean already, so no spelling is left to apply.
        features[number] = replace(column, spelling=Spelling(), nulls=None, categories=categories, category_rows=None)
    return replace(model, schema=replace(model.schema, features=features), trees=[replace(nodes, test=tests)])


def _written_in(path: Location) -> dict | None:
    """Return the splits in a file, or None if it should be read as a model."""
    with path.explained("read the model", "check the path"), path.open_stream() as file:
        text = file.read(_LONGEST_WRITTEN)
    with suppress(ValueError, RecursionError):  # The reader of models says what is wrong with it.
        if isinstance(document := json.loads(text), dict) and "format" not in document:
            return document
    return None


def _matching(saved: TrainedColumn, columns: Mapping[str, TrainedColumn]) -> TrainedColumn:
    """Return the feature of the data that stands for a tested one."""
    part = saved.date_part
    if (column := columns.get(saved.name)) is None:
        remedy = f"give --date-parts {part.column!r}" if part else "add it to the data"
        raise BigtreeError(
            f"The --start-from tree tests {saved.name!r}, which is not a column to learn from; {remedy}, "
            "or change --feature and --ignore."
        )
    if part and column.date_part and part.zone != column.date_part.zone:
        raise BigtreeError(
            f"The --start-from tree reads {part.column!r} by the clock of {part.zone or 'no zone'}, and the data has "
            f"{column.date_part.zone or 'none'}; convert it."
        )
    if family(column.dtype) != family(saved.dtype):
        raise BigtreeError(
            f"Column {saved.name!r} is {column.dtype} in the data, but holds {family(saved.dtype)} in the "
            "--start-from tree; convert it."
        )
    if column.categorical != saved.categorical:
        raise BigtreeError(f"The --start-from tree has thresholds for {saved.name!r}, so it cannot be categorical.")
    return column


def _require_cut(test: Categories, column: TrainedColumn) -> None:
    """Refuse a test of ordered categories under which a monotonic constraint could not hold."""
    lower = set(test.listed[0])
    if not test.is_subset or lower != set(column.order[: len(lower)]) or (lower and test.otherwise == 0):
        raise BigtreeError(
            f"{column.name!r} has a monotonic constraint, so each of its splits in --start-from must list its lowest "
            f"categories, from {column.order[0]!r} on."
        )


def _in_type(test: Test, saved: TrainedColumn, column: TrainedColumn) -> Test:
    """Return a test that treats the values of the column's type as this one does."""
    if test is None:
        return test
    if not isinstance(test, Categories):
        if not np.isfinite(float(test)) and has_ticks(column.dtype):
            raise BigtreeError(f"A threshold for {saved.name!r} is infinite, which {column.dtype} cannot hold.")
        threshold = threshold_in_type(test, saved.dtype, column.dtype)
        return float(stored_thresholds(threshold)) if column.dtype == pa.float32() else threshold
    if saved.dtype == column.dtype:
        return test
    listed: list[list] = [[] for _ in test.listed]
    for old, new in zip(test.listed, listed, strict=True):
        for value in old:
            with suppress(ValueError, OverflowError):  # The type has no such value.
                new += to_plain(from_plain([same_value(value, saved.dtype, column.dtype)], column.dtype))
    if any(old and not new for old, new in zip(test.listed, listed, strict=True)):
        raise BigtreeError(
            f"The --start-from tree lists categories of {saved.name!r} that {column.dtype} cannot hold; convert it."
        )
    return Categories(listed, test.otherwise)
