"""Data frames and Python containers as Arrow tables."""

import datetime
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence, Sized
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from bigtree.data.columns.unreadable import unreadable_type, unsupported_type
from bigtree.data.sources.orders import with_recorded_orders
from bigtree.errors import BigtreeError, cause

_UNREADABLE = (pa.ArrowException, TypeError, ValueError, OverflowError)
# Values of two of these kinds cannot share a column. Arrow would take a number beside a date for a date.
_KINDS = {
    "a boolean": (bool, np.bool_),
    "a duration": (datetime.timedelta, np.timedelta64),
    "a number": (Real, Decimal),
    "text": (str, bytes),
    "a timestamp": (datetime.datetime, np.datetime64),
    "a date": (datetime.date,),
}


def as_table(data: Any, needed: Sequence[str] = (), optional: Sequence[str] = (), index: bool = True) -> pa.Table:
    """Return a frame, a dict of columns or a list of records as a table.

    If columns are `needed`, only those and any `optional` ones are converted. One that does not suit Arrow gets a
    stand-in. The named levels of a pandas `index` are columns, as they are in the files that pandas writes.
    """
    if is_one_record(data):
        data = [dict(data)]
    if is_records(data):
        names = dict.fromkeys(name for record in data for name in record)
        data = {name: [record.get(name) for record in data] for name in names}
    if hasattr(data, "keys"):
        columns = {str(key): data[key] for key in data}
        if len(columns) < len(data.keys()):
            raise BigtreeError("The table has several columns of one name; rename them.")
        levels = enumerate(data.index.names if index and hasattr(data, "index") else [])
        named = {str(name): level for level, name in levels if name is not None and str(name) not in columns}
        if named and type(data.index).__name__ == "RangeIndex" and named.keys().isdisjoint(needed):
            named = {}  # It only counts the rows, and Parquet files lack it.
        columns |= {name: data.index.get_level_values(level).to_series() for name, level in named.items()}
        data = {name: _column_or_stand_in(name, columns[name]) for name in _needed_columns(needed, optional, columns)}
    try:
        return with_recorded_orders(polars_stream(data).read_all() if is_polars(data) else pa.table(data))
    except _UNREADABLE as error:
        raise BigtreeError(
            f"Cannot read a {type(data).__name__} as a table ({cause(error)}); pass paths, a data frame, "
            "an Arrow table, dataset or stream, a dict of columns or a list of records."
        ) from error


def is_polars(data: Any) -> bool:
    """Return whether the data is a Polars frame, eager or lazy."""
    return (polars := sys.modules.get("polars")) is not None and isinstance(data, polars.DataFrame | polars.LazyFrame)


def polars_stream(frame: Any) -> pa.RecordBatchReader:
    """Return the batches of a Polars frame, with stand-ins for the types that only Polars has, such as Int128."""
    own = frame.collect_schema()
    foreign = {dtype for dtype in set(own.dtypes()) if not _suits_arrow(type(own)({"column": dtype}).to_frame())}
    stand_ins = {name: unsupported_type(name, dtype) for name, dtype in own.items() if dtype in foreign}
    frame = frame.with_columns(**dict.fromkeys(stand_ins)) if stand_ins else frame
    stream = pa.RecordBatchReader.from_stream(frame.collect_batches() if hasattr(frame, "collect_batches") else frame)
    if not stand_ins:
        return stream
    schema = pa.schema(field.with_type(stand_ins.get(field.name, field.type)) for field in stream.schema)

    def with_stand_ins(batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = [pa.nulls(len(batch), stand_ins[name]) if name in stand_ins else batch[name] for name in schema.names]
        return pa.record_batch(columns, schema=schema)

    return pa.RecordBatchReader.from_batches(schema, map(with_stand_ins, stream))


def _suits_arrow(frame: Any) -> bool:
    try:
        pa.RecordBatchReader.from_stream(frame)
    except pa.ArrowInvalid:
        return False
    return True


def is_records(data: Any) -> bool:
    """Return whether the data is a list of rows, each of which maps names to values."""
    return isinstance(data, list | tuple) and bool(data) and all(isinstance(record, Mapping) for record in data)


def is_one_record(data: Any) -> bool:
    """Return whether the data maps names to single values, as a row of a pandas frame does."""
    is_mapping = isinstance(data, Mapping) or (hasattr(data, "keys") and getattr(data, "ndim", 0) == 1)
    if not is_mapping or not len(data):
        return False
    return all(isinstance(key, str) and (value is None or _kind(type(value))) for key, value in data.items())


def as_column(name: str, values: Any) -> pa.Array | pa.ChunkedArray:
    """Return one column. The intervals that pandas cuts numbers into become their labels."""
    if isinstance(values, str | bytes):
        raise BigtreeError(f"The column {name!r} is one text, and others are lists; give each as a list.")
    dtype = getattr(values, "dtype", None)
    try:
        if str(dtype) == "category" and dtype is not None and dtype.categories.dtype.name.startswith("interval"):
            values = getattr(values, "cat", values).rename_categories(str)
        if isinstance(values, list | tuple) or (isinstance(dtype, np.dtype) and dtype.kind == "O"):
            return _of_objects(name, values)
        return pa.table({name: values})[0]
    except _UNREADABLE as error:
        of_type = "" if dtype is None else f" of type {dtype}"
        raise BigtreeError(
            f"Cannot read the column {name!r}{of_type} ({cause(error)}); give it one plain type."
        ) from error


def _column_or_stand_in(name: str, values: Any) -> pa.Array | pa.ChunkedArray:
    try:
        return as_column(name, values)
    except BigtreeError as error:
        if isinstance(values, str | bytes) or not isinstance(values, Sized):  # It has no number of rows.
            raise
        return pa.nulls(len(values), unreadable_type(str(error)))


def _needed_columns(needed: Sequence[str], optional: Sequence[str], columns: Collection[str]) -> list[str]:
    """Return the columns that are needed or optional, or have such a field.

    If a needed one is absent, all are returned, so that the error can suggest the nearest name.
    """
    holders = [
        {name[:end] for end, mark in enumerate(f"{name}.") if mark == "." and name[:end] in columns}
        for name in (*needed, *optional)
    ]
    wanted = set().union(*holders) if needed and all(holders[: len(needed)]) else columns
    return [name for name in columns if name in wanted]


def _of_objects(name: str, values: Iterable) -> pa.Array | pa.ChunkedArray:
    """Return Python objects as an array. They must be of one kind, but for those that mean missing."""
    kinds = {cls: _kind(cls) for cls in set(map(type, values))}
    if len({*kinds.values()} - {None}) > 1 or "a timestamp" in kinds.values():
        first: dict[str, tuple[int, Any]] = {}
        for row, value in enumerate(values):
            if (kind := kinds[type(value)]) and value == value:  # NaN and NaT are missing.
                first.setdefault(f"{kind} with a time zone" if getattr(value, "tzinfo", None) else kind, (row, value))
        if len(first) > 1:
            one, other, *_ = (f"{value!r:.60} in row {row:,} is {kind}" for kind, (row, value) in first.items())
            raise BigtreeError(f"In the column {name!r}, {one} but {other}; give it one type.")
    return pa.array(values, from_pandas=True)


def _kind(of_value: type) -> str | None:
    """Return which of the `_KINDS` a Python class belongs to, if any."""
    return next((kind for kind, types in _KINDS.items() if issubclass(of_value, types)), None)
