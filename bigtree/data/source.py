"""Parquet files as one table that is only ever streamed.

A **span** is a run of consecutive row groups, in one file or several: what one task reads.
"""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from bigtree.data.files import find_files
from bigtree.data.types import canonical, common_type
from bigtree.errors import BigtreeError, cause, require_column

BATCH_ROWS = 1 << 16
_BATCH_BYTES = 8 << 20
_FILES_PER_SPAN = 16  # They are all open at once.


class RowGroup(NamedTuple):
    path: Path
    number: int
    rows: int


Span = Sequence[RowGroup]


class NotText(BigtreeError):
    """A binary column holds bytes that are not UTF-8."""


@dataclass(frozen=True)
class Source:
    files: list[Path]
    row_groups: list[RowGroup]
    types: dict[str, pa.DataType]  # wide enough for every file
    stored_types: dict[str, pa.DataType | None]  # as the files have them, where they all agree
    conflicts: dict[str, str]  # why a column cannot be read; an error only for those who need it

    @classmethod
    def open(cls, locations: Iterable[str | os.PathLike[str]]) -> "Source":
        """Read the footers, and nothing else."""
        source = cls(find_files(locations), [], {}, {}, {})
        typed_by: dict[str, Path] = {}
        for path in source.files:
            with _reading(path), _open(path) as file:
                footer, schema = file.metadata, file.schema_arrow
            groups = (RowGroup(path, i, footer.row_group(i).num_rows) for i in range(footer.num_row_groups))
            source.row_groups.extend(group for group in groups if group.rows)
            source._widen(schema, path, typed_by)
        return source

    @property
    def rows(self) -> int:
        return sum(group.rows for group in self.row_groups)

    def type_of(self, name: str) -> pa.DataType:
        require_column(name, self.types)
        if name in self.conflicts:
            raise BigtreeError(self.conflicts[name])
        return self.types[name]

    def as_stored(self, names: Iterable[str]) -> "Source":
        """The same source, in which these columns keep the files' own type."""
        stored = {name: self.stored_types[name] for name in names if self.stored_types[name] is not None}
        return replace(self, types=self.types | stored)

    def spans(self, rows: int) -> list[Span]:
        """All row groups in order, in spans that end as soon as they hold so many rows."""
        spans: list[list[RowGroup]] = []
        held, files = rows, set[Path]()
        for group in self.row_groups:
            if held >= rows or len(files | {group.path}) > _FILES_PER_SPAN:
                spans.append([])
                held, files = 0, set()
            spans[-1].append(group)
            held, files = held + group.rows, files | {group.path}
        return list(spans)

    @contextmanager
    def reader(self, span: Span) -> Iterator["SpanReader"]:
        with ExitStack() as stack:
            files = []
            for path, groups in groupby(span, lambda group: group.path):
                with _reading(path):
                    file = stack.enter_context(_open(path))
                    files.append(_OpenFile(path, file, set(file.schema_arrow.names), list(groups)))
            yield SpanReader(self.types, files)

    def batches(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        """The named columns of every row, in order."""
        for name in names:
            self.type_of(name)
        for span in self.spans(BATCH_ROWS):
            with self.reader(span) as reader:
                yield from reader.batches(names)

    def _widen(self, schema: pa.Schema, path: Path, typed_by: dict[str, Path]) -> None:
        for name, times in Counter(schema.names).items():
            if times > 1:
                self.conflicts[name] = f"{path} has {times} columns named {name!r}; rename or --ignore them."
        for field in schema:
            name, dtype = field.name, canonical(field.type)
            if self.stored_types.setdefault(name, field.type) != field.type:
                self.stored_types[name] = None
            known = self.types.setdefault(name, dtype)
            if pa.types.is_null(known) or name not in typed_by:
                typed_by[name] = path
            if known == dtype:
                continue
            if (wider := common_type(known, dtype)) is not None:
                self.types[name] = wider
            else:
                self.conflicts[name] = (
                    f"Column {name!r} is {known} in {typed_by[name]} but {dtype} in {path}; give it one type."
                )


class _OpenFile(NamedTuple):
    path: Path
    parquet: pq.ParquetFile
    names: set[str]
    groups: list[RowGroup]


@dataclass(frozen=True)
class SpanReader:
    """Reads a span any number of times, so that a wide table's footer is parsed once for many columns."""

    types: dict[str, pa.DataType]
    files: list[_OpenFile]

    def batches(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        """The named columns in the source's types. One that a file lacks is null there."""
        batch_rows = min(BATCH_ROWS, max(1024, _BATCH_BYTES // (8 * len(names) or 1)))
        for file in self.files:
            present, numbers = [name for name in names if name in file.names], [g.number for g in file.groups]
            unread = sum(group.rows for group in file.groups)
            with _reading(file.path):
                for batch in file.parquet.iter_batches(batch_rows, numbers, present, use_threads=False):
                    unread -= batch.num_rows
                    columns = [self._column(batch, name, file) for name in names]
                    yield pa.record_batch(columns, names=names) if names else batch
                if unread:
                    raise pa.ArrowInvalid("its pages do not hold the rows that its footer promises")

    def _column(self, batch: pa.RecordBatch, name: str, file: _OpenFile) -> pa.Array:
        dtype = self.types[name]
        if name not in file.names:
            return pa.nulls(batch.num_rows, dtype)
        try:
            return batch[name].cast(dtype)
        except pa.ArrowInvalid as error:
            kind = NotText if dtype == pa.string() else BigtreeError
            raise kind(
                f"Column {name!r} of {file.path} cannot be read as {dtype} ({cause(error)}); convert or leave it out."
            ) from error


def _open(path: Path) -> pq.ParquetFile:
    # Without pre-buffering, and with a small buffer, a row group of any size is read a page at a time.
    # INT96 timestamps past the year 2262, such as 9999-12-31, would wrap around as nanoseconds.
    return pq.ParquetFile(
        path, pre_buffer=False, buffer_size=1 << 18, coerce_int96_timestamp_unit="us", page_checksum_verification=True
    )


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (PermissionError, FileNotFoundError) as error:
        raise BigtreeError(f"Cannot open {path} ({os.strerror(error.errno or 0)}); check the file.") from error
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        detail = cause(error).split(". ")[0]
        raise BigtreeError(f"{path} is truncated, damaged or not Parquet ({detail}); replace or remove it.") from error
