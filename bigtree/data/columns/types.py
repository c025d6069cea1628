"""Column types, and the plain form of their values.

Integers, decimals, dates, times, timestamps and durations all count ticks: whole numbers of one unit,
such as a cent or a microsecond. The plain form of a value is its ticks, or else its float, bool or str.
"""

import re
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np
import pyarrow as pa
from pyarrow import types

from bigtree.data.columns.periods import frequency_of, start_type, starts
from bigtree.data.columns.unreadable import why_unreadable
from bigtree.errors import BigtreeError, cause

Plain = int | float | bool | str
_SECONDS = {"s": Fraction(1), "ms": Fraction(1, 10**3), "us": Fraction(1, 10**6), "ns": Fraction(1, 10**9)}
_TEXT = {pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view()}


@dataclass(frozen=True)
class Column:
    """A column's name and type, and whether its values are categories.

    Attributes:
        order: For categories that training splits by thresholds, all of them from the lowest. No model file has it.
    """

    name: str
    dtype: pa.DataType
    categorical: bool
    order: tuple[Plain, ...] = field(default=(), compare=False, kw_only=True)


def canonical(dtype: pa.DataType) -> pa.DataType:
    """Return the one type that is used for this kind of value, however a file happens to store it."""
    if types.is_dictionary(dtype):
        return canonical(dtype.value_type)
    if dtype == pa.uuid():
        return pa.string()
    if frequency := frequency_of(dtype):
        return start_type(frequency)
    if isinstance(dtype, pa.BaseExtensionType):  # Which of them Arrow knows depends on what has been imported.
        return dtype if why_unreadable(dtype) else canonical(dtype.storage_type)
    if dtype in _TEXT:
        return pa.string()
    if types.is_float16(dtype):
        return pa.float32()
    if types.is_date(dtype):
        return pa.date32()
    if types.is_decimal(dtype) and dtype.precision <= 38:
        return pa.decimal128(dtype.precision, dtype.scale)
    if types.is_timestamp(dtype) and dtype.tz:
        return pa.timestamp(dtype.unit, "UTC")
    return dtype


def cast(array: pa.Array, dtype: pa.DataType) -> pa.Array:
    """Return the array in another type, also where Arrow has no such cast."""
    if array.type == dtype:
        return array
    if frequency := frequency_of(array.type):
        ordinals = (array.dictionary_decode() if types.is_dictionary(array.type) else array).storage
        return (starts(ordinals, frequency) if types.is_temporal(dtype) else ordinals).cast(dtype)
    if dtype == pa.string() and array.type in (pa.uuid(), pa.binary(16)):
        return _uuid_texts(array.cast(pa.binary(16)))
    # Arrow cannot unpack the dictionaries of string views that Polars has.
    if types.is_dictionary(array.type) and types.is_string_view(array.type.value_type):
        array = pa.DictionaryArray.from_arrays(array.indices, array.dictionary.cast(pa.string()))
    return array.cast(dtype)


def _uuid_texts(array: pa.Array) -> pa.Array:
    """Return UUIDs in their usual form, with hyphens and lower-case digits."""
    if array.null_count == len(array):
        return pa.nulls(len(array), pa.string())
    raw = memoryview(array.buffers()[1])[16 * array.offset : 16 * (array.offset + len(array))]
    digits = np.frombuffer(raw.hex().encode(), np.uint8).reshape(-1, 32)
    texts = np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1).view("S36").ravel()
    return pa.array(texts, mask=array.is_null().to_numpy(zero_copy_only=False)).cast(pa.string())


def in_canonical_type(array: pa.Array, name: str) -> pa.Array:
    """Return the array in its canonical type. `name` is the column's, for the error."""
    dtype = canonical(array.type)
    try:
        return cast(array, dtype)
    except pa.ArrowException as error:
        raise BigtreeError(f"Column {name!r} cannot be read as {dtype} ({cause(error)}); convert it.") from error


def family(dtype: pa.DataType) -> str | None:
    """Return the family of a type, such as "numbers", or None if a tree cannot learn from it.

    Values of one family can be compared with each other.
    """
    if types.is_integer(dtype) or types.is_floating(dtype) or types.is_decimal(dtype):
        return "numbers"
    if types.is_timestamp(dtype) or types.is_date(dtype):
        return "timestamps with a time zone" if getattr(dtype, "tz", None) else "dates or local timestamps"
    if types.is_time(dtype):
        return "times of day"
    if types.is_duration(dtype):
        return "durations"
    return {pa.string(): "text", pa.bool_(): "booleans"}.get(dtype)


def is_ordered(dtype: pa.DataType) -> bool:
    """Return whether a type is split by thresholds, as numbers and times are."""
    return family(dtype) not in ("text", "booleans", None)


def has_ticks(dtype: pa.DataType) -> bool:
    """Return whether a type counts whole units: any ordered type but floats."""
    return is_ordered(dtype) and not types.is_floating(dtype)


def common_type(first: pa.DataType, second: pa.DataType) -> pa.DataType | None:
    """Return the type that holds the values of both types, or None if there is none."""
    if any(map(types.is_decimal, (first, second))):
        if any(map(types.is_floating, (first, second))):
            return None
        first, second = (pa.decimal128(20, 0) if types.is_integer(dtype) else dtype for dtype in (first, second))
    schemas = [pa.schema([("", first)]), pa.schema([("", second)])]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except (pa.ArrowTypeError, pa.ArrowInvalid):
        return None


def parse_type(name: str) -> pa.DataType:
    """Return the canonical type that `str` prints as this name."""
    if match := re.fullmatch(r"decimal(128|256)\((\d+), (-?\d+)\)", name):
        return (pa.decimal128 if match[1] == "128" else pa.decimal256)(int(match[2]), int(match[3]))
    if match := re.fullmatch(r"timestamp\[(\w+), tz=UTC\]", name):
        return pa.timestamp(match[1], "UTC")
    return pa.type_for_alias(name)


def tick_size(dtype: pa.DataType) -> Fraction:
    """Return what one tick of a type is worth: in seconds for times, and as a number for numbers."""
    if types.is_decimal(dtype):
        return Fraction(10) ** -dtype.scale
    if types.is_date(dtype):
        return Fraction(86_400)
    return _SECONDS[dtype.unit] if types.is_temporal(dtype) else Fraction(1)


def ticks(array: pa.Array) -> np.ndarray:
    """Return the ticks of every value, with 0 for a null. Those wider than 64 bits come as Python integers."""
    dtype = array.type
    if types.is_temporal(dtype):
        array = array.view(pa.int32() if dtype.bit_width == 32 else pa.int64())
    if array.null_count and types.is_integer(array.type):  # `fill_null` takes several times as long.
        values = pa.Array.from_buffers(array.type, len(array), [None, array.buffers()[1]], offset=array.offset)
        return values.to_numpy() * array.is_valid().to_numpy(zero_copy_only=False)
    if array.null_count:
        array = array.fill_null(0)
    if not types.is_decimal(dtype):
        return array.to_numpy()
    words = np.frombuffer(array.buffers()[1], np.int64, (array.offset + len(array)) * dtype.byte_width // 8)
    words = words.reshape(-1, dtype.byte_width // 8)[array.offset :]
    if (words[:, 1:] == words[:, :1] >> 63).all():  # The higher words only extend the sign.
        return words[:, 0]
    return np.array([int.from_bytes(value.tobytes(), "little", signed=True) for value in words], object)


def to_floats(array: pa.Array, dtype: pa.DataType) -> np.ndarray:
    """Return the values as doubles, with NaN for null. Times count the ticks of `dtype`, of the same family."""
    if not has_ticks(array.type):
        return array.cast(pa.float64()).to_numpy(zero_copy_only=False)
    size = tick_size(array.type) / (tick_size(dtype) if types.is_temporal(dtype) else 1)
    return with_missing(ticks(array), array) * float(size.numerator) / float(size.denominator)


def with_missing(numbers: np.ndarray, array: pa.Array) -> np.ndarray:
    """Return the numbers as doubles, with NaN where the array is null."""
    doubles = numbers.astype(np.float64)
    if array.null_count:
        doubles[array.is_null().to_numpy(zero_copy_only=False)] = np.nan
    return doubles


def to_plain(array: pa.Array) -> list[Plain]:
    """Return the values of an array in plain form."""
    return ticks(array).tolist() if has_ticks(array.type) else array.to_pylist()


def from_plain(values: list[Plain], dtype: pa.DataType) -> pa.Array:
    """Return the array of this type whose values have these plain forms."""
    if types.is_decimal(dtype):
        raw = b"".join(int(value).to_bytes(dtype.byte_width, "little", signed=True) for value in values)
        return pa.Array.from_buffers(dtype, len(values), [None, pa.py_buffer(raw)])
    return pa.array(values, dtype)
