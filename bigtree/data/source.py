"""Parquet files as one table that is only ever streamed.

A **span** is a run of consecutive row groups, in one file or several: what one task reads.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple, Protocol

import pyarrow as pa
import pyarrow.parquet as pq

from bigtree.data.column_stream import BATCH_ROWS, ColumnStream
from bigtree.data.files import find_files
from bigtree.data.types import canonical, cast, common_type
from bigtree.errors import BigtreeError, TransientError, cause, require_column
from bigtree.runtime.stopping import raise_if_stopped
from bigtree.storage.location import Location

_FILES_PER_SPAN, _FOOTER_BYTES_PER_SPAN = 32, 1 << 20  # They are all open at once.
_STAMP_FIELDS = {
    "size",
    "mtime",
    "created",
    "etag",
    "lastmodified",
    "last_modified",
    "last-modified",
    "modify",
    "updated",
    "generation",
}


class File(NamedTuple):
    location: Location
    stamp: str  # changes whenever the file does
    footer_bytes: int = 0

    @classmethod
    def at(cls, location: Location) -> "File":
        info = location.fs.info(location.identity if location.is_local else location.path)
        return cls(location, str(sorted((k, str(value)) for k, value in info.items() if k.lower() in _STAMP_FIELDS)))

    @property
    def is_dated(self) -> bool:
        """Whether the stamp has more to it than the size."""
        return self.stamp.count("(") > 1

    def check_unchanged(self) -> None:
        with self.location.explained("read", "check the file"), suppress(FileNotFoundError):
            if File.at(self.location).stamp == self.stamp:
                return
        raise TransientError(f"{self.location} changed during the run; run again once the data is complete.")


def sees(files: Sequence[File]) -> bool:
    """Whether this process finds the same files."""
    with suppress(BigtreeError):
        for file in files:
            file.check_unchanged()
        return True
    return False


class RowGroup(NamedTuple):
    file: File
    number: int
    rows: int
    start: int  # the source's number for its first row


Span = Sequence[RowGroup]
_Seen = tuple[pa.Schema, Location]


class NotText(BigtreeError):
    """A binary column holds bytes that are not UTF-8."""


@dataclass(frozen=True)
class Source:
    files: list[File]
    row_groups: list[RowGroup]
    types: dict[str, pa.DataType]  # wide enough for every file
    stored_types: dict[str, pa.DataType | None]  # as near as can be to how the files have them
    conflicts: dict[str, str]  # why a column cannot be read; an error only for those who need it
    sampled: bool = False  # whether row groups stand only for their first rows

    @classmethod
    def open(cls, locations: Iterable[Location]) -> "Source":
        """Read the footers, and nothing else. The list of files is fixed from here on."""
        source, start = cls([], [], {}, {}, {}), 0
        schemas, empty_schemas = dict[bytes, _Seen](), dict[bytes, _Seen]()
        for location in find_files(locations):
            with _reading(location), _open(file := File.at(location)) as parquet:
                footer, schema = parquet.metadata, parquet.schema_arrow.remove_metadata()
            source.files.append(file := file._replace(footer_bytes=footer.serialized_size))
            for number in range(footer.num_row_groups):
                if rows := footer.row_group(number).num_rows:
                    source.row_groups.append(RowGroup(file, number, rows, start))
                    start += rows
            (schemas if footer.num_rows else empty_schemas).setdefault(
                schema.serialize().to_pybytes(), (schema, location)
            )
        # The order of the columns breaks ties, so it must not depend on which file comes first.
        typed_by: dict[str, Location] = {}
        for schema, location in sorted((schemas or empty_schemas).values(), key=lambda s: (-len(s[0]), s[0].names)):
            source._widen(schema, location, typed_by)
        return source

    @property
    def locations(self) -> list[Location]:
        return [file.location for file in self.files]

    @property
    def is_remote(self) -> bool:
        return not all(file.location.is_local for file in self.files)

    @property
    def rows(self) -> int:
        return sum(group.rows for group in self.row_groups)

    def type_of(self, name: str) -> pa.DataType:
        require_column(name, self.types)
        if name in self.conflicts:
            raise BigtreeError(self.conflicts[name])
        return self.types[name]

    def readable(self, names: Sequence[str]) -> list[str]:
        """The names without repeats. One that cannot be read is an error."""
        for name in names:
            self.type_of(name)
        return list(dict.fromkeys(names))

    def as_stored(self, names: Iterable[str]) -> "Source":
        """The same source, in which these columns keep the files' own type."""
        stored = {name: self.stored_types[name] for name in names if self.stored_types[name] is not None}
        return replace(self, types=self.types | stored)

    def sample(self, groups: int, rows_each: int) -> "Source":
        """The first rows of a few row groups that are spread over the data."""
        chosen = self.row_groups[:: max(1, len(self.row_groups) // groups)][:groups]
        return replace(
            self, row_groups=[each._replace(rows=min(each.rows, rows_each)) for each in chosen], sampled=True
        )

    def only(self, spans: Iterable[Span]) -> "Source":
        """A source of some spans, which is small to send to a worker."""
        groups = [group for span in spans for group in span]
        return replace(self, files=list(dict.fromkeys(group.file for group in groups)), row_groups=groups)

    def spans(self, rows: int) -> list[Span]:
        """All row groups in order, in spans that end as soon as they hold so many rows."""
        spans: list[list[RowGroup]] = []
        held, files = rows, set[File]()
        for group in self.row_groups:
            crowded = len(files) >= _FILES_PER_SPAN or sum(f.footer_bytes for f in files) > _FOOTER_BYTES_PER_SPAN
            if held >= rows or self.sampled or (crowded and group.file not in files):
                spans.append([])
                held, files = 0, set()
            spans[-1].append(group)
            held, files = held + group.rows, files | {group.file}
        return list(spans)

    @contextmanager
    def reader(self, span: Span) -> Iterator["SpanReader"]:
        with ExitStack() as stack:
            files = []
            for file, groups in groupby(span, lambda group: group.file):
                with _reading(file.location):
                    parquet = stack.enter_context(_open(file))
                    _, numbers, rows, _ = zip(*groups, strict=True)
                    files.append(OpenFile(file.location, ColumnStream(parquet, list(numbers)), sum(rows)))
            yield SpanReader(self.types, files, self.sampled)

    def batches(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        """The named columns of every row, in order."""
        self.readable(names)
        for span in self.spans(BATCH_ROWS):
            with self.reader(span) as reader:
                yield from reader.batches(names)

    def _widen(self, schema: pa.Schema, path: Location, typed_by: dict[str, Location]) -> None:
        for name, times in Counter(schema.names).items():
            if times > 1:
                self.conflicts[name] = f"{path} has {times} columns named {name!r}; rename or --ignore them."
        for field in schema:
            name, dtype = field.name, canonical(field.type)
            if (stored := self.stored_types.setdefault(name, field.type)) is not None and stored != field.type:
                self.stored_types[name] = common_type(stored, field.type)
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


class Stream(Protocol):
    names: set[str]

    def batches(self, names: list[str], at_most: int) -> Iterator[pa.RecordBatch]: ...


class OpenFile(NamedTuple):
    path: Location
    stream: Stream
    rows: int


@dataclass(frozen=True)
class SpanReader:
    """Reads a span any number of times, so that a wide table's footer is parsed once for many columns."""

    types: dict[str, pa.DataType]
    files: list[OpenFile]
    sampled: bool

    def batches(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        """The named columns in the source's types. One that a file lacks is null there."""
        for file in self.files:
            unread = file.rows
            with _reading(file.path):
                for batch in file.stream.batches(names, unread):
                    raise_if_stopped()
                    batch = batch.slice(0, unread) if self.sampled else batch
                    unread -= batch.num_rows
                    columns = [self._column(batch, name, file) for name in names]
                    yield pa.record_batch(columns, names=names) if names else batch
                    if self.sampled and not unread:
                        break
                if unread:
                    raise pa.ArrowInvalid("its pages do not hold the rows that its footer promises")

    def _column(self, batch: pa.RecordBatch, name: str, file: OpenFile) -> pa.Array:
        dtype = self.types[name]
        if name not in file.stream.names:
            return pa.nulls(batch.num_rows, dtype)
        try:
            return cast(batch[name], dtype)
        except pa.ArrowInvalid as error:
            kind = NotText if dtype == pa.string() else BigtreeError
            raise kind(
                f"Column {name!r} of {file.path} cannot be read as {dtype} ({cause(error)}); convert or leave it out."
            ) from error


@contextmanager
def _open(file: File) -> Iterator[pq.ParquetFile]:
    location = file.location
    file.check_unchanged()
    # Without pre-buffering, and with a small buffer, a row group of any size is read a page at a time.
    # INT96 timestamps past the year 2262, such as 9999-12-31, would wrap around as nanoseconds.
    with (
        pa.OSFile(location.path) if location.is_local else location.fs.open(location.path, cache_type="none") as stream,
        pq.ParquetFile(
            stream,
            pre_buffer=False,
            buffer_size=1 << 18 if location.is_local else 1 << 21,
            coerce_int96_timestamp_unit="us",
            page_checksum_verification=True,
        ) as parquet,
    ):
        try:
            yield parquet
        except Exception:
            file.check_unchanged()  # That would be the true cause.
            raise
    file.check_unchanged()


@contextmanager
def _reading(location: Location) -> Iterator[None]:
    with location.explained("read", "check the file"):
        try:
            yield
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            if isinstance(error, OSError) and (error.errno or type(error) is not OSError):
                raise  # from the system or the store, and not from the Parquet reader
            detail = cause(error).split(". ")[0]
            raise BigtreeError(
                f"{location} is truncated, damaged or not Parquet ({detail}); replace or remove it."
            ) from error
