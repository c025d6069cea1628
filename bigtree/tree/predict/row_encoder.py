"""Encode one row of Python values without Arrow, whose calls take far longer than a tree does.

Only the usual classes of values are converted here. Each becomes a plain value of the column's trained type, so that
one set of thresholds serves all rows. Any other value, and any mistake, is left to be read as a table.
"""

import math
import re
import sys
from bisect import bisect_left
from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from bigtree.data.columns.date_parts import DatePart, time_zone
from bigtree.data.columns.trained import PADDING, TRIMMED, TrainedColumn
from bigtree.data.columns.types import family, from_plain, tick_size
from bigtree.tree.encoding import EXACT_BELOW, CategoryEncoder
from bigtree.tree.predict.descent import Encoded
from bigtree.tree.predict.flat_trees import Encoder, FlatTrees

Convert = Callable[[Any], Any]
_UNUSUAL = (LookupError, TypeError, ValueError, ArithmeticError)  # what a `Convert` raises if it cannot convert

_INTEGERS: list[type] = [int, bool, np.bool_, *(np.dtype(code).type for code in np.typecodes["AllInteger"])]
_DOUBLES: list[type] = [float, np.float64]
_FLOATS = [*_DOUBLES, np.float32]
_EPOCH, _MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)
# Python and Arrow read these forms of ISO 8601 alike.
_ISO_DATE, _ISO_TIME = r"\d{4}-\d\d-\d\d", r"([T ]([01]\d|2[0-3]):\d\d:\d\d(\.\d{1,6})?(Z|[+-]\d\d:[0-5]\d)?)"
_PARTS: dict[str, Callable[[datetime], int]] = {
    "time_of_day": lambda local: 3600 * local.hour + 60 * local.minute + local.second,
    "weekday": datetime.isoweekday,
    "day": lambda local: local.day,
    "month": lambda local: local.month,
}


class RowEncoder:
    """An encoder of single rows for some trees. No call changes it."""

    def __init__(self, trees: FlatTrees) -> None:
        encoders, self._records = trees.for_types(tuple(column.dtype for column in trees.columns))
        self._listed = trees.listed
        self._paths = {column.origin.name: column.path for column in trees.columns if column.path}
        self._columns = [
            (column.origin.name, _encoders_by_class(column, encoder))
            for column, encoder in zip(trees.columns, encoders, strict=True)
        ]

    def encode(self, row: Mapping[str, Any]) -> Encoded | None:
        """Return the trees and the row, encoded for the kernels, or None if a value is unusual or absent."""
        try:
            if self._paths:
                row = {name: _field(row, path) for name, path in self._paths.items() if name not in row} | {**row}
            values = [by_class[type(value := row[name])](value) for name, by_class in self._columns]
            return Encoded(self._records, self._listed, np.array(values, float).reshape(-1, 1))
        except _UNUSUAL:
            return None


def _field(value: Any, path: tuple[str, ...]) -> Any:
    """Return a field of a struct. It is missing wherever a struct around it is."""
    for name in path:
        value = None if value is None else value[name]
    return value


def _encoders_by_class(column: TrainedColumn, encoder: Encoder) -> dict[type, Convert]:
    """Return, for each usual class of a column's values, the function that encodes one."""
    origin, part = column.origin, column.date_part
    missing_values = from_plain(origin.spelling.always_missing, origin.dtype)
    missing = CategoryEncoder(missing_values).codes_by_value(_widened(origin.dtype))
    encode_plain = _plain_encoder(encoder, _widened(column.dtype))
    encode = _part_encoder(part, encode_plain) if part else encode_plain

    def encode_value(convert: Convert, value: Any) -> float:
        return math.nan if value != value or (plain := convert(value)) in missing else encode(plain)

    converters = dict.fromkeys(_DOUBLES, _refuse) | _converters(column)  # NaN is missing in a column of any kind.
    by_class: dict[type, Convert] = {cls: partial(encode_value, convert) for cls, convert in converters.items()}
    if not missing and encode is float:  # Most numbers stay themselves.
        by_class |= dict.fromkeys(_FLOATS, float) | dict.fromkeys(_INTEGERS, _exact_double)
    elif not missing and encode is math.ceil and pa.types.is_integer(column.dtype):
        by_class |= dict.fromkeys(_FLOATS + _INTEGERS, float)
    nulls = [None, pandas.NA, pandas.NaT] if (pandas := sys.modules.get("pandas")) else [None]
    return by_class | dict.fromkeys(map(type, nulls), lambda _: math.nan)


def _widened(dtype: pa.DataType) -> pa.DataType:
    return pa.float64() if pa.types.is_floating(dtype) else dtype


def _plain_encoder(encoder: Encoder, dtype: pa.DataType) -> Convert:
    """Return a function that does to one plain value what an encoder does to an array."""
    if isinstance(encoder, CategoryEncoder):
        codes = encoder.codes_by_value(dtype)
        return lambda plain: codes.get(plain, -1)
    if encoder.distinct_limits is not None:
        return partial(bisect_left, encoder.distinct_limits.tolist())
    return float if pa.types.is_floating(dtype) else math.ceil  # Thresholds are whole ticks.


def _part_encoder(part: DatePart, encode: Convert) -> Convert:
    """Return a function from the ticks of a date or a timestamp to its encoded part."""
    rules, part_of = time_zone(part.zone or "UTC"), _PARTS[part.part]
    seconds, ticks = tick_size(part.dtype).as_integer_ratio()
    return lambda plain: encode(part_of(datetime.fromtimestamp(plain * seconds // ticks, rules)))


def _converters(column: TrainedColumn) -> dict[type, Convert]:
    """Return, for each usual class, the function that gives a plain value. Between two ticks that is a `Fraction`."""
    dtype = column.origin.dtype
    if family(dtype) == "text":
        padding = PADDING if column.spelling.spaces == TRIMMED else ""
        return dict.fromkeys([str, np.str_], lambda text: text.strip(padding))
    if family(dtype) == "booleans":
        return dict.fromkeys(_INTEGERS + _FLOATS, {0: False, 1: True}.__getitem__)
    if pa.types.is_floating(dtype):  # A float32 would also match each double that rounds to it.
        floats = _FLOATS if dtype == pa.float32() else _DOUBLES
        return dict.fromkeys(floats, float) | dict.fromkeys(_INTEGERS, _exact_double)
    units, ticks = tick_size(dtype).as_integer_ratio()

    def of_ratio(numerator: int, denominator: int) -> int | Fraction:
        whole, rest = divmod(numerator * ticks, denominator * units)
        return Fraction(numerator * ticks, denominator * units) if rest else whole

    def of_decimal(number: Decimal) -> int | Fraction:
        return of_ratio(*number.as_integer_ratio()) if abs(number.adjusted()) < 38 else _refuse(number)

    def of_double(number: float) -> int | Fraction:  # The double of a decimal of 15 digits prints as that decimal.
        return of_decimal(Decimal(str(number))) if abs(number) < 1e15 * units / ticks else _refuse(number)

    def of_span(span: timedelta) -> int | Fraction:
        return of_ratio(span // _MICROSECOND, 10**6)

    if family(dtype) == "numbers":
        integers = dict.fromkeys(_INTEGERS, lambda number: of_ratio(int(number), 1))
        return integers | dict.fromkeys(_DOUBLES, of_double) | {Decimal: of_decimal}
    if family(dtype) == "durations":
        return {timedelta: of_span}
    if family(dtype) == "times of day":
        return {time: lambda clock: of_span(datetime.combine(_EPOCH, clock) - _EPOCH)}
    return _moment_converters(column, of_span)


def _moment_converters(column: TrainedColumn, of_span: Convert) -> dict[type, Convert]:
    """Return the `_converters` of dates and timestamps, given that of the time since the epoch."""
    epoch = _EPOCH.replace(tzinfo=UTC) if getattr(column.origin.dtype, "tz", None) else _EPOCH
    needs_time = column.date_part and column.date_part.part == "time_of_day"
    is_iso_text = re.compile(_ISO_DATE + _ISO_TIME + ("" if needs_time else "?")).fullmatch

    def of_moment(moment: datetime) -> int | Fraction:  # It is a TypeError if just one of the two has a time zone.
        return of_span(datetime.__sub__(moment, epoch))

    classes = [datetime, pandas.Timestamp] if (pandas := sys.modules.get("pandas")) else [datetime]
    return dict.fromkeys(classes, of_moment) | {
        date: _refuse if needs_time else lambda day: of_moment(datetime.combine(day, time.min)),
        str: lambda text: of_moment(datetime.fromisoformat(text)) if is_iso_text(text) else _refuse(text),
    }


def _exact_double(whole: int) -> float:
    return double if abs(double := float(whole)) < EXACT_BELOW else _refuse(whole)


def _refuse(value: Any) -> Any:
    raise ValueError
