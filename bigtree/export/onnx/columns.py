"""The inputs of an ONNX graph, and the operators that encode them as doubles for the trees.

Tensors have no nulls, so one value of each type means missing.
"""

from collections.abc import Collection, Iterable
from functools import cache

import numpy as np
import pyarrow as pa

from bigtree.data.columns.date_parts import DAY, DatePart, fixed_offset, offset_changes
from bigtree.data.columns.trained import TRIMMED, TrainedColumn
from bigtree.data.columns.types import Column, Plain, tick_size
from bigtree.errors import BigtreeError
from bigtree.export.onnx.graph import Graph
from bigtree.tree.encoding import EXACT_BELOW

MISSING_CODE, FIRST_CODE = 1, 2  # onnxruntime is quickest with sets of the numbers 1 to 30.

_TENSOR_TYPES = {pa.string(): np.object_, pa.float32(): np.float32, pa.float64(): np.float64}
_MISSING: dict[type, Plain] = {np.object_: "bigtree:missing", np.int64: -(2**63)}  # That number is NumPy's NaT.
_CYCLE = 146_097  # days in 400 years, after which the calendar repeats
_ZONE_DAYS = range(-62_091, 47_482 + _CYCLE)  # from 1800, before all zones, to a cycle after their last irregular year


def tensor_type(dtype: pa.DataType) -> type:
    """Return the NumPy type of a column's tensor. Booleans, decimals and times are whole numbers."""
    return _TENSOR_TYPES.get(dtype, np.int64)


def to_tensor(values: Iterable[Plain], column: Column) -> np.ndarray:
    """Return plain values in the type of their column's tensor, or refuse those that do not fit it."""
    try:
        return np.array(list(values), tensor_type(column.dtype))
    except OverflowError:
        raise BigtreeError(
            f"Column {column.name!r} has values that do not fit ONNX's 64-bit integers; use --format python, or "
            "convert the column to doubles or text and train again."
        ) from None


def encode_categories(graph: Graph, column: TrainedColumn, codes: dict[Plain, int]) -> str:
    """Return the [row, 1] codes of a column's values. A category that is not among the `codes` gets 0."""
    _refuse_missing_value(column, codes)
    values, masks = _read(graph, column)
    codes = codes or {_MISSING.get(tensor_type(column.dtype), 0): 0}  # The operator needs a key.
    keys, numbers = to_tensor(codes, column), np.array([*codes.values()], float)
    if pa.types.is_floating(column.dtype):
        values, keys, masks = graph.cast(values, np.float64), keys.astype(float), [*masks, graph.add("IsNaN", values)]
    encoded = graph.add("LabelEncoder", values, keys_tensor=keys, values_tensor=numbers, default_tensor=np.zeros(1))
    return _replaced(graph, encoded, masks, float(MISSING_CODE))


def encode_numbers(graph: Graph, column: TrainedColumn, thresholds: np.ndarray) -> tuple[str, np.ndarray]:
    """Return a column's [row, 1] values, with NaN for a missing one, and its thresholds, which are Python's numbers.

    Where doubles are too coarse near some threshold, both become ranks, as in `NumberEncoder`.
    """
    values, masks = _read(graph, column)
    encoded = thresholds.astype(np.float64)
    finite = np.isfinite(encoded)
    if not pa.types.is_floating(column.dtype) and (abs(encoded[finite]) >= EXACT_BELOW).any():
        _refuse_missing_value(column, thresholds)
        limits, encoded[finite] = np.unique(to_tensor(thresholds[finite], column), return_inverse=True)
        values = _ranks(graph, limits, values)
    return _replaced(graph, graph.cast(values, np.float64), masks, np.nan), encoded


def declare(graph: Graph, column: TrainedColumn) -> str:
    """Declare the input of a column, and return it."""
    kind = tensor_type(column.dtype)
    return graph.input(column.name, kind, f"{column.dtype}, with {_MISSING.get(kind, 'NaN')} for a missing value")


def _read(graph: Graph, column: TrainedColumn) -> tuple[str, list[str]]:
    """Return a feature's values, and masks that mark the missing ones. NaN needs none."""
    if column.spelling.spaces == TRIMMED:
        raise BigtreeError(
            f"The model drops the spaces around the text of {column.name!r}, which ONNX cannot; remove that column's "
            '"spaces" from the model file, and trim its text before you pass it.'
        )
    if column.date_part:
        ticks, masks = _read(graph, column.origin)
        values = _date_part(graph, column.date_part, ticks)
    else:
        values, kind = declare(graph, column), tensor_type(column.dtype)
        masks = [graph.add("Equal", values, np.array(_MISSING[kind], kind))] if kind in _MISSING else []
    missing = to_tensor(column.spelling.always_missing, column)
    return values, masks + [graph.add("Equal", values, value) for value in missing[:, None]]


def _refuse_missing_value(column: Column, tested: Collection[Plain]) -> None:
    """Refuse a column if a split tests for the very value that means missing."""
    if (missing := _MISSING.get(tensor_type(column.dtype))) in tested:
        raise BigtreeError(
            f"The model tests {column.name!r} for {missing!r}, which means a missing value in ONNX; use --format "
            "python, or replace that value and train again."
        )


def _replaced(graph: Graph, values: str, masks: list[str], replacement: float) -> str:
    """Return the values, with the replacement wherever a mask is true."""
    for mask in masks:
        values = graph.add("Where", mask, replacement, values)
    return values


def _ranks(graph: Graph, limits: np.ndarray, values: str) -> str:
    """Return how many of the sorted integer limits lie below each value, by a binary search."""
    steps = max(len(limits), 1).bit_length()
    padded = graph.constant(np.pad(limits, (1, 2**steps - 1 - len(limits)), constant_values=2**63 - 1))
    ranks = graph.constant(0)
    for step in reversed(range(steps)):
        higher = graph.add("Add", ranks, 2**step)
        ranks = graph.add("Where", graph.add("Less", graph.add("Gather", padded, higher), values), higher, ranks)
    return ranks


def _date_part(graph: Graph, part: DatePart, ticks: str) -> str:
    """Return a part of dates or timestamps, as `DatePart.compute` does."""
    size = tick_size(part.dtype)
    seconds = _floor_divide(graph, graph.add("Mul", ticks, size.numerator), size.denominator)
    if part.zone:
        seconds = graph.add("Add", seconds, _offsets(graph, part.zone, seconds))
    if part.part == "time_of_day":
        return graph.add("Mod", seconds, DAY)
    days = graph.add("Mod", _floor_divide(graph, seconds, DAY), _CYCLE)
    if part.part == "weekday":
        return graph.add("Add", graph.add("Mod", graph.add("Add", days, 3), 7), 1)  # The epoch was a Thursday.
    month_ends = np.arange(400 * 12).astype("M8[M]").astype("M8[D]").astype(np.int64) - 1
    months = _ranks(graph, month_ends[1:], days)
    if part.part == "month":
        return graph.add("Add", graph.add("Mod", months, 12), 1)
    return graph.add("Sub", days, graph.add("Gather", month_ends, months))


def _offsets(graph: Graph, zone: str, seconds: str) -> str:
    """Return a zone's offset at each instant. One after `_ZONE_DAYS` has that of its like in their last cycle."""
    if (offset := fixed_offset(zone)) is not None:
        return graph.constant(offset)
    first, changes = _zone_history(zone)
    start = (_ZONE_DAYS.stop - _CYCLE) * DAY
    alike = graph.add("Add", graph.add("Mod", graph.add("Sub", seconds, start), _CYCLE * DAY), start)
    seconds = graph.add("Where", graph.add("Less", seconds, start), seconds, alike)
    passed = _ranks(graph, np.array([instant - 1 for instant, _ in changes], np.int64), seconds)
    return graph.add("Gather", [first, *(offset for _, offset in changes)], passed)


@cache
def _zone_history(zone: str) -> tuple[int, list[tuple[int, int]]]:
    return offset_changes(zone, _ZONE_DAYS)


def _floor_divide(graph: Graph, values: str, divisor: int) -> str:
    """Return quotients that are rounded down. `Div` rounds towards zero."""
    quotients = graph.add("Div", values, divisor)
    is_too_high = graph.add("Less", values, graph.add("Mul", quotients, divisor))
    return graph.add("Sub", quotients, graph.cast(is_too_high, np.int64))
