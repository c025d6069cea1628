"""Columns as doubles that a tree's tests judge just as they would the values themselves. Missing becomes NaN.

The data's type may differ from the one that was trained on, so tests are translated into the data's terms.
"""

import math
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigtree.data.types import Column, Plain, common_type, family, from_plain, tick_size, ticks
from bigtree.data.values import tidy
from bigtree.errors import BigtreeError, cause

_EXACT_BELOW = 2**53


def check_type(column: Column, array: pa.Array) -> bool:
    """Whether the array has any value. If so, it must be of the column's family."""
    if tidy(array).null_count == len(array):
        return False
    if family(array.type) != family(column.dtype):
        raise BigtreeError(
            f"Column {column.name!r} is {array.type} in the data, but held {family(column.dtype)} in training; "
            "convert it."
        )
    return True


def places_among(values: pa.Array, array: pa.Array, name: str) -> np.ndarray:
    """Each item's index in `values`, -1 if it is not there, or NaN."""
    array, dtype = tidy(array), common_type(values.type, array.type) or values.type
    try:
        places = pc.index_in(array.cast(dtype), values.cast(dtype))
    except pa.ArrowException as error:
        raise BigtreeError(f"Column {name!r} cannot be read as {values.type} ({cause(error)}); convert it.") from error
    return _with_missing(places.fill_null(-1).to_numpy(), array)


class CategoryEncoder:
    """A category becomes its place among those that the tree lists."""

    def __init__(self, column: Column, listed: list[Plain]) -> None:
        self._name, self._listed = column.name, from_plain(listed, column.dtype)

    def encode(self, array: pa.Array) -> np.ndarray:
        return places_among(self._listed, array, self._name)


class NumberEncoder:
    """A number stays itself, unless doubles are too coarse near a threshold: then both become ranks."""

    def __init__(self, column: Column, thresholds: list[int | float | None], dtype: pa.DataType) -> None:
        limits = [math.inf if each is None else _translate(each, column.dtype, dtype) for each in thresholds]
        self._ranked: np.ndarray | None = None
        if not pa.types.is_floating(dtype) and any(_EXACT_BELOW <= abs(limit) < math.inf for limit in limits):
            self._ranked, ranks = np.unique(np.array(limits, object), return_inverse=True)
            limits = ranks.tolist()
        self.thresholds = np.array(limits, np.float64)

    def encode(self, array: pa.Array) -> np.ndarray:
        if pa.types.is_floating(array.type):
            return array.to_numpy(zero_copy_only=False)
        if self._ranked is None:
            return _with_missing(ticks(array), array)
        return _with_missing(_ranks(self._ranked, ticks(array)), array)


def _translate(threshold: int | float, trained: pa.DataType, dtype: pa.DataType) -> int | float:
    """The highest double, or number of ticks, of `dtype` that passes the threshold."""
    if trained == dtype or math.isinf(threshold):
        return threshold
    # A fraction means the decimal that it prints as.
    exact = Fraction(threshold if threshold % 1 == 0 else repr(threshold)) * tick_size(trained)
    if not pa.types.is_floating(dtype):
        return math.floor(exact / tick_size(dtype))
    return math.nextafter(exact, -math.inf) if exact.denominator == 1 and float(exact) > exact else float(exact)


def _ranks(limits: np.ndarray, values: np.ndarray) -> np.ndarray:
    """How many limits lie below each value."""
    if values.dtype == object:
        return np.searchsorted(limits, values)
    span = np.iinfo(values.dtype)
    within = limits[(span.min <= limits) & (limits <= span.max)].astype(values.dtype)
    return np.searchsorted(within, values) + np.count_nonzero(limits < span.min)


def _with_missing(numbers: np.ndarray, array: pa.Array) -> np.ndarray:
    doubles = numbers.astype(np.float64)
    if array.null_count:
        doubles[array.is_null().to_numpy(zero_copy_only=False)] = np.nan
    return doubles
