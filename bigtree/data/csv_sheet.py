"""One CSV file as cells of text, below its header. DuckDB finds the dialect and splits the cells."""

import csv
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from fsspec.utils import infer_compression

from bigtree.data.csv_cells import quoted
from bigtree.data.reading import Reading
from bigtree.data.values import is_true
from bigtree.errors import BigtreeError, cause
from bigtree.storage.location import Location

_DIALECT = """all_varchar=true, quote='"', comment='', null_padding=true, buffer_size=4194304"""
# No text is null, so a null cell is one that a short row lacks.
_OPTIONS = "auto_detect=false, header=false, skip=0, nullstr=chr(1), hive_partitioning=false, parallel=false"
_TITLE_ROWS, _CELLS_AT_ONCE, _SNIFFED_ROWS = 100, 1 << 18, 2048

Name = tuple[str, int]  # and how many earlier columns of its file have it
Cells = tuple[np.ndarray, list[pa.Array]]  # the numbers of some rows, and their columns


@dataclass(frozen=True)
class Sheet:
    origin: Location
    database: duckdb.DuckDBPyConnection
    query: str  # for every row, titles and header included
    delimiter: str
    header: int  # the row's number
    titles: list[str]

    @classmethod
    def open(cls, database: duckdb.DuckDBPyConnection, origin: Location, copy: Path, reading: Reading) -> "Sheet":
        _decode(origin, copy, reading.encoding or "utf-8-sig")
        with explained(origin):
            query, delimiter = _dialect(database, copy, reading.delimiter or _between_names(copy, reading.named))
            rows = database.execute(f"{query} LIMIT {_TITLE_ROWS}").fetchall()
        top = [[cell and cell.strip(" \t") for cell in row] for row in rows]
        if not (width := max((sum(map(bool, row)) for row in top), default=0)):
            raise BigtreeError(f"{origin} has no header; replace or remove it.")
        named = [number for number, row in enumerate(top) if reading.named and {*reading.named} <= {*row}]
        header, *_ = named or [number for number, row in enumerate(top) if 2 * sum(map(bool, row)) > width]
        return cls(origin, database, query, delimiter, header + 1, [cell for cell in top[header] if cell is not None])

    @property
    def names(self) -> list[Name]:
        titles = [self.titles[0] or "__index_level_0__", *self.titles[1:]]  # as pandas and R leave it
        return [(title, titles[:place].count(title)) for place, title in enumerate(titles)]

    def cells(self) -> Iterator[Cells]:
        done = 0
        with explained(self.origin), self.database.cursor() as cursor:
            batches: Any = cursor.sql(self.query).to_arrow_reader(_CELLS_AT_ONCE // len(self.titles) + 1)
            for batch in batches:
                numbers = np.arange(done, done := done + batch.num_rows) + 1
                columns = [pc.ascii_trim(column, " \t") for column in batch.columns]
                kept = self._rows_of_data(numbers, columns)
                columns = [each.fill_null("") for each in columns[: len(self.titles)]]
                yield (numbers, columns) if kept.all() else (numbers[kept], [each.filter(kept) for each in columns])

    def _rows_of_data(self, numbers: np.ndarray, columns: list[pa.Array]) -> np.ndarray:
        """Not those that are empty, nor the header, which files that were joined repeat."""
        width, last = len(self.titles), max(place for place, title in enumerate(self.titles) if title)
        kept = (numbers > self.header) & ~_all_equal(columns, [""] * len(columns))
        kept &= ~_all_equal(columns, self.titles) | (width == 1)
        too_long = ~_all_equal(columns[width:], [""] * len(columns)) if len(columns) > width else False
        for row in numbers[kept & (too_long | np.asarray(columns[last].is_null()))][:1]:
            raise _unreadable(
                self.origin, f"row {row:,} does not have the {width} cells of the header in row {self.header}"
            )
        for column in columns if self.delimiter == "\t" else []:  # Many writers of tabs give quotes no meaning.
            runs_on = is_true(pc.match_substring(column, "\n")) & is_true(pc.match_substring(column, "\t"))
            for row in numbers[runs_on][:1]:
                raise _unreadable(self.origin, f"a quote in row {row:,} runs on over other rows")
        return kept


def _all_equal(columns: list[pa.Array], texts: list[str]) -> np.ndarray:
    def narrowed(equal: np.ndarray, pair: tuple[pa.Array, str]) -> np.ndarray:
        return equal & is_true(pc.equal(pair[0].fill_null(""), pair[1])) if equal.any() else equal

    return reduce(narrowed, zip(columns, texts, strict=False), np.ones(len(columns[0]), bool))


def _dialect(database: duckdb.DuckDBPyConnection, path: Path, delimiter: str | None) -> tuple[str, str]:
    file, given = f"{quoted(str(path))}, {_DIALECT}", f", delim={quoted(delimiter)}" if delimiter else ""
    sniffing = f"SELECT Delimiter, Escape, len(Columns) FROM sniff_csv({file}{given}, sample_size={_SNIFFED_ROWS})"
    [(found, escape, width)] = database.execute(sniffing).fetchall()
    columns = {f"c{place}": "VARCHAR" for place in range(width + 1)}  # A later row may end in a separator.
    marks = f"delim={quoted(found)}, escape={quoted(escape if len(escape) == 1 else chr(34))}"
    return f"FROM read_csv({file}, {_OPTIONS}, {marks}, columns={columns})", found


def _between_names(path: Path, names: tuple[str, ...]) -> str | None:
    """The separator of the row that holds these names. Decimal commas can outnumber it, and so mislead DuckDB."""
    with path.open(encoding="utf-8") as text:
        top = [line[: csv.field_size_limit()] for line in islice(text, _TITLE_ROWS * bool(names))]
    rows = ((next(csv.reader([line], delimiter=mark)), mark) for line in top for mark in ",;\t|")
    headers = [(len(row), mark) for row, mark in rows if len(row) > 1 and {*names} <= {cell.strip() for cell in row}]
    return max(headers)[1] if headers else None


def _decode(origin: Location, copy: Path, encoding: str) -> None:
    compression = infer_compression(origin.path)
    try:
        with (
            origin.fs.open(origin.path, "rt", compression=compression, encoding=encoding) as text,
            copy.open("w", encoding="utf-8") as plain,
        ):
            shutil.copyfileobj(text, plain)
    except UnicodeError as error:
        name = getattr(error, "encoding", "such")
        raise BigtreeError(f"{origin} is not {name} text; name its --encoding, such as cp1252 or utf-16.") from error
    except Exception as error:  # Each decompressor has exceptions of its own.
        with origin.explained("read", "check the file"):
            if getattr(error, "errno", None) or not compression:
                raise
        raise BigtreeError(f"{origin} is truncated or damaged ({cause(error)}); replace or remove it.") from error


@contextmanager
def explained(origin: Location) -> Iterator[None]:
    try:
        yield
    except duckdb.IOException as error:
        raise OSError(cause(error)) from error
    except (duckdb.Error, OSError) as error:  # In a stream, Arrow passes DuckDB's errors on.
        if getattr(error, "errno", None):
            raise
        lines = [line for line in str(error).split("Possible ")[0].splitlines()[:4] if line.strip()]
        detail = "a quote may be left open" if "when sniffing" in lines[0] else "; ".join(lines).partition("Error: ")[2]
        raise _unreadable(origin, detail[:300]) from error


def _unreadable(origin: Location, why: str) -> BigtreeError:
    return BigtreeError(f"Cannot read {origin} as CSV ({why}); mend it, or give --delimiter.")
