"""Turn columns into doubles that a tree's tests judge just as they would the values themselves.

A missing value becomes NaN. The data's type may differ from the one that was trained on, so thresholds and categories
are translated into the data's type. A tick is the unit in which a type is stored, such as a cent or a microsecond.
"""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigtree.data.columns.iso_text import may_be_iso_text, parse_iso_text
from bigtree.data.columns.trained import PADDING, TRIMMED, TrainedColumn
from bigtree.data.columns.types import (
    Column,
    Plain,
    family,
    from_plain,
    in_canonical_type,
    tick_size,
    ticks,
    to_plain,
    with_missing,
)
from bigtree.data.columns.values import normalized
from bigtree.data.sources.source import Source
from bigtree.errors import BigtreeError

EXACT_BELOW = 2**53  # Doubles hold every whole number below this.
_FEW_CATEGORIES = 1000  # A hash table of so few costs less than the calls that would avoid it.


class ColumnReader:
    """A reader of one column of any table, which reads it as training did.

    All rows that a tree is applied to pass through here.
    """

    def __init__(self, column: TrainedColumn) -> None:
        self._column, missing = column, column.spelling.always_missing
        self._missing_encoder = CategoryEncoder(from_plain(missing, column.dtype)) if missing else None

    def read(self, array: pa.Array) -> pa.Array:
        """Return the values in a type of the trained type's family, with nulls for those that stand for missing."""
        array = in_canonical_type(array, self._column.name)
        if family(array.type) != family(self._column.dtype):
            array = self._converted(array)
        if self._column.spelling.spaces == TRIMMED:
            array = pc.ascii_trim(array, PADDING)
        if self._missing_encoder and (is_missing := self._missing_encoder.encode(array) >= 0).any():
            return pc.if_else(is_missing, None, array)
        return array

    def read_in_trained_type(self, array: pa.Array) -> pa.Array:
        """Do as `read` does, and return just the trained type. Rounding could send a row to another leaf."""
        values, column = self.read(array), self._column
        with suppress(pa.ArrowInvalid):
            if (converted := values.cast(column.dtype)).cast(values.type).equals(values):
                return converted
        raise BigtreeError(
            f"Column {column.name!r} is {array.type} in the data, with values that do not fit the {column.dtype} of "
            f"training; convert it to {values.type}."
        )

    @cached_property
    def _fraction_encoder(self) -> "CategoryEncoder | None":
        """An encoder of the categories as numbers, if they are fractions that were read from CSV as text.

        It is None unless each prints just as its text does, so that no spelling is at stake.
        """
        with suppress(pa.ArrowInvalid):
            if (texts := self._column.categories) is not None and texts.type == pa.string():
                numbers = texts.cast(pa.float64())
                spellings = zip(texts.to_pylist(), map(repr, numbers.to_pylist()), strict=True)
                is_plain = all(printed in (text, f"{text}.0") for text, printed in spellings)
                if is_plain and (numbers.to_numpy() % 1 > 0).any() and len(numbers.unique()) == len(numbers):
                    return CategoryEncoder(numbers)
        return None

    def _converted(self, array: pa.Array) -> pa.Array:
        """Convert an array of another family of types to the trained family. Booleans are the numbers 0 and 1."""
        name, dtype, values = self._column.name, self._column.dtype, normalized(array)
        if values.null_count == len(values):
            return pa.nulls(len(values), dtype)
        if may_be_iso_text(array.type, dtype):
            return parse_iso_text(array, name, dtype)
        if (family(array.type), family(dtype)) == ("booleans", "numbers"):
            return array.cast(pa.int8())
        if (family(array.type), family(dtype)) == ("numbers", "booleans"):
            codes = CategoryEncoder(pa.array([0, 1])).encode(values)
            if not (codes < 0).any():
                return pa.array(codes == 1, mask=np.isnan(codes))
            values = values.filter(codes < 0)
        if (
            family(array.type) == "numbers" and self._fraction_encoder
        ):  # Another number is a category that is not among them.
            codes = self._fraction_encoder.encode(values)
            texts = pa.concat_arrays([self._column.categories, pa.array(["another number"])])
            return texts.take(pa.array(np.nan_to_num(codes).astype(np.int64) % len(texts), mask=np.isnan(codes)))
        raise BigtreeError(
            f"Column {name!r} is {array.type} in the data, but held {family(dtype)} in training; "
            f"convert it (it has {values.drop_null()[0].as_py()!r:.60})."
        )


def cleaned(source: Source, columns: Iterable[TrainedColumn]) -> Source:
    """Return a source whose columns come trimmed, with nulls for their missing values, and as `converted_types` says.

    This is for code that reads rows without a `Predictor`, which does the same by itself. The source's own `types`
    stay, since its filter is applied to the stored values.
    """
    cleaners = {}
    for column in columns:
        has_spelling = column.spelling.always_missing or column.spelling.spaces == TRIMMED
        if converted_types(source, [column]):
            cleaners[column.name] = ColumnReader(column).read_in_trained_type
        elif has_spelling and family(source.types.get(column.name, pa.null())):
            cleaners[column.name] = ColumnReader(column).read
    return replace(source, cleaners=cleaners)


def converted_types(source: Source, columns: Iterable[TrainedColumn]) -> dict[str, pa.DataType]:
    """Return the trained type of each column that the source has in another family, such as text for dates."""
    return {
        column.name: column.dtype
        for column in columns
        if family(source.types.get(column.name, pa.null())) not in (family(column.dtype), None)
    }


class CategoryEncoder:
    """An encoder that turns each value into its code, which is its index among some categories."""

    def __init__(self, categories: pa.Array) -> None:
        self._categories = categories
        self._by_type = {categories.type: (categories, np.append(np.arange(len(categories)), -1))}

    @property
    def size(self) -> int:
        """The number of categories."""
        return len(self._categories)

    def encode(self, array: pa.Array) -> np.ndarray:
        """Return the [row] codes, with -1 for a value that is not among the categories and NaN for a missing one."""
        values, codes = self._in_type(array.type)
        array = normalized(array)
        return with_missing(codes[_index_in(array, values)], array)

    def codes_by_value(self, dtype: pa.DataType) -> dict[Plain, float]:
        """Return the code of each plain value of a type that stands for a category. The first match counts."""
        values, codes = self._in_type(dtype)
        return dict(zip(to_plain(values)[::-1], codes[-2::-1].tolist(), strict=True))

    def _in_type(self, dtype: pa.DataType) -> tuple[pa.Array, np.ndarray]:
        """Return the values of a type that stand for the categories, and their codes followed by -1."""
        if dtype not in self._by_type:
            self._by_type[dtype] = self._translated(dtype)
        return self._by_type[dtype]

    def _translated(self, dtype: pa.DataType) -> tuple[pa.Array, np.ndarray]:
        """Return what `_in_type` does, for another type than that of the categories."""
        trained, values, codes = self._categories.type, [], []
        printed = self._categories.cast(pa.string()).to_pylist() if pa.types.is_floating(trained) else None
        for code, value in enumerate(to_plain(self._categories)):
            # A float stands for itself, and for the decimal that it prints as.
            for meaning in (value, printed[code]) if printed else (value,):
                with suppress(ValueError, OverflowError, pa.ArrowInvalid):  # The type has no such value.
                    values.append(from_plain([same_value(meaning, trained, dtype)], dtype))
                    codes.append(code)
        return pa.concat_arrays([pa.array([], dtype), *values]), np.array([*codes, -1])


def _index_in(array: pa.Array, values: pa.Array) -> np.ndarray:
    """Return, for each element of the array, the index of its first match among the values, or -1.

    Arrow builds a hash table at every call, which costs far more than lookups do. So the table is of the shorter side.
    """
    if len(values) <= max(len(array), _FEW_CATEGORIES):
        return pc.index_in(array, values).fill_null(-1).to_numpy()
    distinct = array.dictionary_encode(null_encoding="encode")
    matches = pc.index_in(values, distinct.dictionary)
    matched = pc.indices_nonzero(matches.is_valid()).to_numpy().astype(np.int64)
    first_match = np.full(len(distinct.dictionary), len(values))
    np.minimum.at(first_match, matches.drop_null().to_numpy(), matched)
    first_match[first_match == len(values)] = -1
    return first_match[distinct.indices.to_numpy()]


def same_value(value: Any, trained: pa.DataType, dtype: pa.DataType) -> int | float:
    """Return a value of the trained type as a plain value of `dtype`, or raise ValueError if that has none equal."""
    if pa.types.is_floating(dtype):
        return float(value if pa.types.is_floating(trained) else value * tick_size(trained))
    exact = Fraction(value) * tick_size(trained) / tick_size(dtype)
    if exact.denominator != 1:
        raise ValueError
    return exact.numerator


class NumberEncoder:
    """An encoder of a numeric column, and of the thresholds that it is compared with, as doubles.

    A number stays itself, unless doubles are too coarse near some threshold. Then values and thresholds become ranks.

    Attributes:
        thresholds: The encoded thresholds, in the order in which they were given.
        distinct_limits: The sorted thresholds in ticks, among which values are ranked, or None if they are not.
    """

    def __init__(self, column: Column, thresholds: list[int | float | None], dtype: pa.DataType) -> None:
        limits = [
            math.inf if threshold is None else threshold_in_type(threshold, column.dtype, dtype)
            for threshold in thresholds
        ]
        self.distinct_limits: np.ndarray | None = None
        if not pa.types.is_floating(dtype) and any(EXACT_BELOW <= abs(limit) < math.inf for limit in limits):
            self.distinct_limits, ranks = np.unique(np.array(limits, object), return_inverse=True)
            limits = ranks.tolist()
        self.thresholds = np.array(limits, np.float64)

    def encode(self, array: pa.Array) -> np.ndarray:
        """Return the [row] encoded values, with NaN for a missing one."""
        if pa.types.is_floating(array.type):
            return array.to_numpy(zero_copy_only=False)
        if self.distinct_limits is None:
            return with_missing(ticks(array), array)
        return with_missing(_ranks(self.distinct_limits, ticks(array)), array)


def threshold_in_type(threshold: int | float, trained: pa.DataType, dtype: pa.DataType) -> int | float:
    """Return the highest double, or number of ticks, of `dtype` that is at most the threshold."""
    if trained == dtype or math.isinf(threshold):
        return threshold
    # A fraction means the decimal that it prints as.
    exact = Fraction(threshold if threshold % 1 == 0 else repr(threshold)) * tick_size(trained)
    if not pa.types.is_floating(dtype):
        return math.floor(exact / tick_size(dtype))
    if pa.types.is_decimal(trained) and exact.denominator > 1:  # It may be a value, and must meet that value's float.
        return pa.scalar(float(exact), dtype).as_py()
    return math.nextafter(exact, -math.inf) if exact.denominator == 1 and float(exact) > exact else float(exact)


def _ranks(limits: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return how many of the sorted limits lie below each value."""
    if values.dtype == object:
        return np.searchsorted(limits, values)
    limits_of_type = np.iinfo(values.dtype)
    within = limits[(limits_of_type.min <= limits) & (limits <= limits_of_type.max)].astype(values.dtype)
    return np.searchsorted(within, values) + np.count_nonzero(limits < limits_of_type.min)
