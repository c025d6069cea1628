"""What callers pass as data: paths and URLs, or a table that they hold."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from fsspec.implementations.memory import MemoryFileSystem

from bigtree.data.source import BATCH_ROWS, File, OpenFile, RowGroup, Source, Span, SpanReader
from bigtree.errors import BigtreeError, cause, require_column
from bigtree.storage.location import Location, StorageOptions

_NO_FILE = File(Location(MemoryFileSystem(), "", "the table"), stamp="")


def as_locations(data: Any, options: StorageOptions) -> list[Location] | None:
    """The paths that `data` names, if it names any."""
    items = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(item, str | os.PathLike) for item in items):
        return None
    return [Location.of(item, options) for item in items]


def open_data(data: Any, options: StorageOptions, needed: list[str] | None = None) -> Source:
    locations = as_locations(data, options)
    return TableSource.of(as_table(data, needed)) if locations is None else Source.open(locations)


def as_table(data: Any, needed: list[str] | None = None) -> pa.Table:
    if hasattr(data, "keys"):  # Other columns of a dict or a pandas frame need not suit Arrow, nor is an index one.
        keys = {str(key): key for key in data}
        if len(keys) < len(data.keys()) and not needed:
            raise BigtreeError("The table has several columns of one name; rename them.")
        for name in needed or []:
            require_column(name, keys)
        columns = {name: data[keys[name]] for name in needed or keys}
    try:
        return pa.table(columns if hasattr(data, "keys") else data)
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise BigtreeError(
            f"Cannot read a {type(data).__name__} as a table ({cause(error)}); pass Parquet paths, an Arrow table, "
            "a data frame or a dict of columns."
        ) from error


@dataclass(frozen=True, kw_only=True)
class TableSource(Source):
    table: pa.Table

    @classmethod
    def of(cls, table: pa.Table) -> "TableSource":
        starts = enumerate(range(0, len(table), BATCH_ROWS))
        groups = [RowGroup(_NO_FILE, number, min(BATCH_ROWS, len(table) - start), start) for number, start in starts]
        source = cls([], groups, {}, {}, {}, table=table)
        source._widen(table.schema, _NO_FILE.location, {})
        return source

    @contextmanager
    def reader(self, span: Span) -> Iterator[SpanReader]:
        rows = pa.concat_tables(self.table.slice(group.start, group.rows) for group in span)
        yield SpanReader(self.types, [OpenFile(_NO_FILE.location, _TableStream(rows), len(rows))], self.sampled)


class _TableStream:
    def __init__(self, table: pa.Table) -> None:
        self._table, self.names = table, set(table.column_names)

    def batches(self, names: list[str], at_most: int) -> Iterator[pa.RecordBatch]:
        return iter(self._table.select(names).to_batches(min(BATCH_ROWS, at_most)))
