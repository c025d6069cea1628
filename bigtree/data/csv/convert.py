"""CSV files as typed streams. One pass finds what each column holds, in all files, and another converts it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from bigtree.data.csv.cells import Cells, count_cells, number_sql
from bigtree.data.csv.division import open_in_pieces
from bigtree.data.csv.findings import Findings
from bigtree.data.csv.layout import ColumnId, CsvFile
from bigtree.data.csv.missing import MissingWords, missing_in_text, words_in_use
from bigtree.data.csv.readers import Readers
from bigtree.data.csv.sql import explained, listed, literal, trimmed
from bigtree.data.csv.tasks import CsvTasks
from bigtree.data.csv.types import Conversion, conversion_for
from bigtree.data.lazy_workers import LazyWorkers
from bigtree.data.parquet.file import File
from bigtree.data.reading import CsvFormat, Reading
from bigtree.data.schema import KEPT, TRIMMED, Spelling
from bigtree.data.source import Run
from bigtree.data.types import Plain, from_plain, is_ordered, to_plain
from bigtree.data.values import normalized
from bigtree.errors import BigtreeError

_BATCH_BYTES, _FEWEST_ROWS = 4 << 20, 64

OpenStream = Callable[[], AbstractContextManager[pa.RecordBatchReader]]


class _Column(NamedTuple):
    """How one column's cells become values.

    Attributes:
        conversion: The cast of its cells, or None for text.
        missing: The cells that become null.
        trims: Whether spaces around cells are dropped.
        longest: The bytes of its longest cell.
    """

    conversion: Conversion | None
    missing: MissingWords
    trims: bool
    longest: int

    def sql(self, place: int, csv: CsvFormat) -> str:
        """Return SQL for the value of the cell at this place of a row."""
        cell = trimmed(f"c{place}") if self.trims else f"c{place}"
        if self.conversion:
            return self.conversion.sql(cell, self.missing.unquoted, csv)
        tests = []
        if self.missing.quoted:
            tests.append(f"{cell} IN ({listed(sorted(self.missing.quoted))})")
        if words := self.told_by_quotes:
            tests.append(f"{cell} IN ({listed(sorted(words))}) AND (u{place} IS NULL OR {cell} <> c{place})")
        return f"CASE WHEN {' OR '.join(tests)} THEN NULL ELSE {cell} END" if tests else cell

    @property
    def told_by_quotes(self) -> set[str]:
        """The words that are missing outside quotes, and text inside."""
        return self.missing.unquoted - self.missing.quoted


@contextmanager
def convert(
    files: Sequence[File], reading: Reading, workers: LazyWorkers, on_cluster: bool
) -> Iterator[tuple[Run, list[list[OpenStream]]]]:
    """Yield what runs tasks and, for each piece of each file, a stream that such a task can open.

    The schema of each stream holds the `Findings`.
    """
    with CsvTasks(files, reading.memory, workers, on_cluster) as tasks:
        csv_files = open_in_pieces([file.location for file in files], reading, tasks)
        heads = [pieces[0] for pieces in csv_files]
        _check_headers(heads, reading)
        if reading.csv.separator and any(head.delimiter != reading.csv.separator for head in heads):
            reading = replace(reading, csv=replace(reading.csv, decimal=None))  # Another program wrote these.
        tasks.limit_memory(max(heads, key=lambda head: len(head.titles)))
        columns = _columns(count_cells(csv_files, reading, tasks), reading)
        with tasks.local.database() as database:
            findings = Findings(len(heads[0].titles), heads[0].delimiter, _spellings(database, columns, reading.csv))
        stream = partial(_open_stream, tasks.readers, columns, findings, reading.csv)
        yield tasks.run, [[partial(stream, piece) for piece in pieces] for pieces in csv_files]


def _check_headers(csv_files: list[CsvFile], reading: Reading) -> None:
    """Refuse a file whose first row is not what the other files, or training, lead one to expect."""
    first, csv = csv_files[0], reading.csv
    for csv_file in csv_files:
        width = len(csv_file.titles)
        if csv.no_header and width != (csv.columns or len(first.titles)):
            raise BigtreeError(
                f"{csv_file.origin} has {width} columns, and {'training' if csv.columns else first.origin} had "
                f"{csv.columns or len(first.titles)}; without a header they cannot be matched."
            )
        if _looks_like_data(csv_file.titles, first.titles):
            raise BigtreeError(
                f"{csv_file.origin} begins with {', '.join(csv_file.titles[:3])!r}, which is not the header of "
                f"{first.origin}; give each file the header, or join the files into one."
            )


def _looks_like_data(row: tuple[str, ...], header: tuple[str, ...]) -> bool:
    """Return whether a file's first row is more likely data under this header than a header with other columns."""
    new, shared = {*row} - {*header}, {*row} & {*header}
    if not shared or not new or len(row) != len(header):
        return not shared
    one_by_chance = len(shared) == 1 and any(map(str.__eq__, row, header))
    return one_by_chance or not all(cell[:1].isalpha() or cell.startswith("_") for cell in new)


def _columns(counted: dict[ColumnId, Cells], reading: Reading) -> dict[ColumnId, _Column]:
    """Return how each column is read. One that has neither a title nor a value is left out."""
    conversions = {name: conversion_for(name[0], cells, reading) for name, cells in counted.items()}
    in_use, columns = words_in_use(cells for name, cells in counted.items() if conversions[name]), {}
    for name, cells in counted.items():
        if conversion := conversions[name]:
            columns[name] = _Column(conversion, MissingWords(cells.words, cells.words), cells.padded, cells.longest)
        elif name[0] or cells.kinds or cells.words - {""}:
            missing = missing_in_text(name[0], cells, in_use, reading)
            keeps_spaces = reading.spellings.get(name[0], Spelling()).spaces == KEPT
            columns[name] = _Column(None, missing, cells.padded and not keeps_spaces, cells.longest)
    return columns


def _spellings(
    database: duckdb.DuckDBPyConnection, columns: dict[ColumnId, _Column], csv: CsvFormat
) -> dict[str, Spelling]:
    """Return the spelling of each column that has an unusual one, for the model to remember."""
    spellings, values_of_null = {}, cache(partial(_values_of_null, database, csv))
    for (name, _), (conversion, missing, trims, _) in columns.items():
        if conversion is None:
            spellings[name] = Spelling(
                TRIMMED if trims else None, tuple(sorted({*missing.unquoted, *(csv.null or ())}))
            )
        else:
            spellings[name] = Spelling(missing=values_of_null(conversion), day_first=conversion.day_first)
    return {name: spelling for name, spelling in spellings.items() if spelling != Spelling()}


def _values_of_null(database: duckdb.DuckDBPyConnection, csv: CsvFormat, conversion: Conversion) -> tuple[Plain, ...]:
    """Return those words of --null, such as -999, that are also values of a column with this conversion."""
    values = set[Plain]()
    for word in map(literal, csv.null or ()):
        value = conversion.sql(word, set(), csv)
        unrounded = f"{value} = {number_sql(word, csv)}::DOUBLE" if conversion.dtype == "BIGINT" else "true"
        with suppress(duckdb.Error):
            parsed = database.sql(f"SELECT {value} WHERE {unrounded}").to_arrow_table()[0].combine_chunks()
            values.update(to_plain(normalized(parsed).drop_null()) if is_ordered(parsed.type) else ())
    return tuple(sorted(values))


@contextmanager
def _open_stream(
    readers: Readers, columns: dict[ColumnId, _Column], findings: Findings, csv: CsvFormat, csv_file: CsvFile
) -> Iterator[pa.RecordBatchReader]:
    with readers.open(csv_file.piece) as (database, copy):
        with explained(csv_file.origin):
            stream = _stream(database, replace(csv_file, copy=copy), columns, findings, csv)
        yield stream


def _stream(
    database: duckdb.DuckDBPyConnection,
    csv_file: CsvFile,
    columns: dict[ColumnId, _Column],
    findings: Findings,
    csv: CsvFormat,
) -> pa.RecordBatchReader:
    """Return a piece's rows as a stream of typed batches."""
    used = {place: name for place, name in enumerate(csv_file.names) if name in columns}
    values = ", ".join(f"{columns[name].sql(place, csv)} AS v{place}" for place, name in used.items())
    rows = csv_file.rows({word for name in used.values() for word in columns[name].told_by_quotes})
    row_bytes = sum(8 + columns[name].longest for name in used.values())
    batches = database.sql(f"SELECT {values} {rows}").to_arrow_reader(max(_BATCH_BYTES // row_bytes, _FEWEST_ROWS))
    names = [title or f"column {place + 1}" for place, (title, _) in used.items()]
    schema = pa.schema(zip(names, batches.schema.types, strict=True), findings.metadata)

    def finished(name: str, array: pa.Array) -> pa.Array:
        """Return the array with nulls for the values of --null, since -999.0 is missing wherever -999 is."""
        if not is_ordered(array.type) or not (missing := findings.spellings.get(name, Spelling()).missing):
            return array
        return pc.if_else(pc.is_in(normalized(array), from_plain(list(missing), array.type)), None, array)

    def converted() -> Iterator[pa.RecordBatch]:
        with explained(csv_file.origin):
            for batch in batches:
                yield pa.record_batch(list(map(finished, names, batch.columns)), schema=schema)

    return pa.RecordBatchReader.from_batches(schema, converted())
