"""A table that the caller holds, as a source."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from fsspec.implementations.memory import MemoryFileSystem

from bigtree.data.source import BATCH_ROWS, File, OpenFile, RowGroup, Source, Span, SpanReader
from bigtree.errors import BigtreeError, cause
from bigtree.storage.location import Location

_NO_FILE = File(Location(MemoryFileSystem(), "", "the table"), stamp="")
_UNREADABLE = (pa.ArrowException, TypeError, ValueError, OverflowError)


def as_table(data: Any, needed: list[str] | None = None) -> pa.Table:
    if hasattr(data, "keys"):  # Other columns of a dict or a pandas frame need not suit Arrow, nor is an index one.
        keys = {str(key): key for key in data}
        if len(keys) < len(data.keys()):
            raise BigtreeError("The table has several columns of one name; rename them.")
        wanted = needed if needed and keys.keys() >= {*needed} else keys  # Else the error should see all names.
        data = {name: _column(name, data[keys[name]]) for name in wanted}
    try:
        return pa.table(data)
    except _UNREADABLE as error:
        raise BigtreeError(
            f"Cannot read a {type(data).__name__} as a table ({cause(error)}); pass paths, a data frame, "
            "an Arrow table, dataset or stream, or a dict of columns."
        ) from error


def _column(name: str, values: Any) -> pa.ChunkedArray:
    """The intervals that pandas cuts numbers into become their labels."""
    try:
        if (
            hasattr(values, "cat")
            and str(values.dtype) == "category"
            and values.cat.categories.dtype.name.startswith("interval")
        ):
            values = values.cat.rename_categories(str)
        return pa.table({name: values})[0]
    except _UNREADABLE as error:
        raise BigtreeError(f"Cannot read the column {name!r} ({cause(error)}); give it one plain type.") from error


@dataclass(frozen=True, kw_only=True)
class TableSource(Source):
    table: pa.Table

    @classmethod
    def of(cls, table: pa.Table) -> "TableSource":
        sizes = {start: min(BATCH_ROWS, len(table) - start) for start in range(0, len(table), BATCH_ROWS)}
        groups = [RowGroup(_NO_FILE, start // BATCH_ROWS, rows, start, rows) for start, rows in sizes.items()]
        source = cls([], groups, {}, {}, {}, table=table)
        source._widen(table.schema, _NO_FILE.location, {})
        return source

    @contextmanager
    def reader(self, span: Span) -> Iterator[SpanReader]:
        rows = pa.concat_tables(self.table.slice(group.number * BATCH_ROWS, group.stored) for group in span)
        yield SpanReader(self, [OpenFile(list(span), _TableStream(rows))])


class _TableStream:
    def __init__(self, table: pa.Table) -> None:
        self._table, self.names = table, set(table.column_names)

    def batches(self, names: list[str], at_most: int) -> Iterator[pa.RecordBatch]:
        return iter(self._table.select(names).to_batches(min(BATCH_ROWS, at_most)))
