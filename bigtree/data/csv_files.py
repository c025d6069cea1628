"""CSV files as typed streams. DuckDB finds the separator and splits the cells; all files get the same types."""

import csv
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
from fsspec.utils import infer_compression

from bigtree.data.csv_cells import Stray, Typed, kind_of, one_of, quoted, type_for
from bigtree.data.reading import MISSING_WORDS, Reading
from bigtree.errors import BigtreeError, cause
from bigtree.storage.location import Location

_SETTINGS: dict[str, Any] = {"threads": 1, "memory_limit": "96MiB", "autoinstall_known_extensions": False}
# No text is null, so a null cell is one that a short row lacks.
_DIALECT = """all_varchar=true, quote='"', comment='', null_padding=true, buffer_size=4194304"""
_OPTIONS = (
    f"{_DIALECT}, auto_detect=false, header=false, skip=0, nullstr=chr(1), hive_partitioning=false, parallel=false"
)
_TITLE_ROWS, _VALUES_COMPARED, _CELLS_AT_ONCE = 100, 32, 1 << 18

_Name = tuple[str, int]  # and how many earlier columns of its file have it


@dataclass(frozen=True)
class _Sheet:
    origin: Location
    rows: str  # SQL for the row's number `n`, and for cells `c0`, `c1` and so on
    names: list[_Name]


def convert(origins: Sequence[Location], reading: Reading, folder: Path) -> Iterator[pa.RecordBatchReader]:
    """A stream for each file, to be read before the next is asked for. `folder` takes local copies meanwhile."""
    with duckdb.connect(config={**_SETTINGS, "temp_directory": str(folder)}) as database:
        database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        sheets = [_sheet(database, origin, folder / f"{n}.csv", reading) for n, origin in enumerate(origins)]
        cells: dict[_Name, Counter[str]] = defaultdict(Counter)
        for sheet in sheets:
            for place, kind, count in _ask(database, sheet, _census(sheet, reading)):
                cells[sheet.names[int(place[1:])]][kind] += count
        types = {name: _type(database, sheets, name, own, reading) for name, own in cells.items()}
        # NA may be Namibia. It means missing among words only where it does among numbers.
        missing = {word for name, own in cells.items() if types[name] for word in MISSING_WORDS if word in own}
        for sheet in sheets:
            used = {f"c{place}": name for place, name in enumerate(sheet.names) if name[0] or cells[name].keys() - {""}}
            values = (_value(x, name[0], types.get(name), cells[name], missing, reading) for x, name in used.items())
            with _explained(sheet.origin):
                result = database.sql(f"SELECT {', '.join(values)} FROM ({sheet.rows})")
                stream: Any = result.to_arrow_reader(_CELLS_AT_ONCE // len(used) + 1)
            pairs = zip(used.items(), stream.schema.types, strict=True)
            schema = pa.schema((title or f"column {int(x[1:]) + 1}", dtype) for (x, (title, _)), dtype in pairs)
            yield pa.RecordBatchReader.from_batches(schema, (each.rename_columns(schema.names) for each in stream))


def _sheet(database: duckdb.DuckDBPyConnection, origin: Location, copy: Path, reading: Reading) -> _Sheet:
    with _decoding(origin):
        compression, encoding = infer_compression(origin.path), reading.encoding or "utf-8-sig"
        with (
            origin.fs.open(origin.path, "rt", compression=compression, encoding=encoding) as text,
            copy.open("w", encoding="utf-8") as plain,
        ):
            shutil.copyfileobj(text, plain)
    with _explained(origin):
        cells, every = _cells(database, copy, reading)
        top = [
            [cell and cell.strip() for cell in row]
            for row in database.sql(f"FROM {cells} LIMIT {_TITLE_ROWS}").fetchall()
        ]
    if not any(map(any, top)):
        raise BigtreeError(f"{origin} has no header; replace or remove it.")

    width = max(sum(map(bool, row)) for row in top)
    full = [number for number, row in enumerate(top) if 2 * sum(map(bool, row)) > width]
    header = next((number for number, row in enumerate(top) if reading.named and {*reading.named} <= {*row}), full[0])
    titles = [cell for cell in top[header] if cell is not None]
    titles[0] = titles[0] or "__index_level_0__"  # as pandas and R leave it
    names = [(title, titles[:place].count(title)) for place, title in enumerate(titles)]

    last = max(place for place, title in enumerate(titles) if title)
    trimmed = f"SELECT row_number() OVER () AS n, trim(COLUMNS(*), ' \t') FROM {cells}"
    ragged = " OR ".join([f"c{last} IS NULL", *(f"{each} <> ''" for each in every[len(names) :])])
    complaint = f"'row ' || n || ' does not have the {len(names)} cells of the header, which is row {header + 1}'"
    skipped = f"n <= {header + 1} OR concat({', '.join(every)}) = ''"
    is_row = f"CASE WHEN {skipped} THEN false WHEN {ragged} THEN error({complaint}) ELSE true END"
    return _Sheet(origin, f"FROM ({trimmed}) AS t(n, {', '.join(every)}) WHERE {is_row}", names)


def _cells(database: duckdb.DuckDBPyConnection, path: Path, reading: Reading) -> tuple[str, list[str]]:
    """SQL for every row of a file as text, titles and header included, and the names of its columns."""
    given = f", delim={quoted(mark)}" if (mark := reading.delimiter or _between_names(path, reading.named)) else ""
    sniffing = f"SELECT Delimiter, Escape, len(Columns) FROM sniff_csv({quoted(str(path))}, {_DIALECT}{given})"
    [(delimiter, escape, width)] = database.execute(sniffing).fetchall()
    columns = {f"c{place}": "VARCHAR" for place in range(width)}
    marks = f"delim={quoted(delimiter)}, escape={quoted(escape if len(escape) == 1 else chr(34))}"
    return f"read_csv({quoted(str(path))}, {_OPTIONS}, {marks}, columns={columns})", list(columns)


def _between_names(path: Path, names: tuple[str, ...]) -> str | None:
    """The separator of the row that holds these names. Decimal commas can outnumber it, and so mislead DuckDB."""
    with path.open(encoding="utf-8") as text:
        top = [line[: csv.field_size_limit()] for line in islice(text, _TITLE_ROWS * bool(names))]
    rows = ((next(csv.reader([line], delimiter=mark)), mark) for line in top for mark in ",;\t|")
    headers = [(len(row), mark) for row, mark in rows if len(row) > 1 and {*names} <= {cell.strip() for cell in row}]
    return max(headers)[1] if headers else None


def _census(sheet: _Sheet, reading: Reading) -> str:
    """How many cells of each kind each column has."""
    cells = f"({sheet.rows}) UNPIVOT (x FOR place IN ({', '.join(f'c{place}' for place in range(len(sheet.names)))}))"
    return f"SELECT place, {kind_of('x', reading)} AS kind, count(*) FROM {cells} GROUP BY ALL"


def _type(
    database: duckdb.DuckDBPyConnection, sheets: list[_Sheet], name: _Name, cells: Counter[str], reading: Reading
) -> Typed | None:
    def examples(kinds: set[str], how: str) -> Iterator[tuple]:
        for sheet in (each for each in sheets if name in each.names and kinds):
            cells = f"(SELECT n, c{sheet.names.index(name)} AS x FROM ({sheet.rows}))"
            own = f"{cells} WHERE {kind_of('x', reading)} IN {one_of(kinds)}"
            yield from ((sheet.origin, *row) for row in _ask(database, sheet, how.format(own)))

    def different(kinds: set[str]) -> int:
        return len(
            {value for _, value in examples(kinds, f"SELECT unnest(approx_top_k(x, {_VALUES_COMPARED})) FROM {{}}")}
        )

    unused = reading.only_named and name[0] not in (*reading.named, *reading.expected)
    forgiven = unused or name[0] in reading.forgiven
    found = type_for(cells, reading.expected.get(name[0]), (lambda _: 0) if forgiven else different, reading)
    if not isinstance(found, Stray):
        return found
    if forgiven:
        return None
    origin, row, cell = next(examples(found.kinds, "SELECT n, x FROM {} LIMIT 1"))
    way_out = "" if name[0] in reading.expected else ", or take the column as text with --categorical"
    raise BigtreeError(f"In {origin}, {cell!r} in row {row:,} of column {name[0]!r} {found.complaint}{way_out}.")


def _value(x: str, name: str, typed: Typed | None, cells: Counter[str], missing: set[str], reading: Reading) -> str:
    if typed:
        return typed.convert(x)
    if name in reading.words or cells.keys() <= {"", *MISSING_WORDS} or ("code" in cells and "text" not in cells):
        missing = set(MISSING_WORDS).difference(reading.words.get(name, ()))
    return f"CASE WHEN {x} NOT IN {one_of({'', *missing})} THEN {x} END"


def _ask(database: duckdb.DuckDBPyConnection, sheet: _Sheet, query: str) -> list[tuple]:
    with _explained(sheet.origin):
        return database.execute(query).fetchall()


@contextmanager
def _explained(origin: Location) -> Iterator[None]:
    try:
        yield
    except duckdb.IOException as error:
        raise OSError(cause(error)) from error
    except duckdb.Error as error:
        detail = "; ".join(
            line for line in str(error).split("Possible ")[0].splitlines()[:4] if line.strip()
        ).partition("Error: ")[2]
        detail = "a quote may be left open" if detail.startswith("Error when sniffing") else detail
        raise BigtreeError(f"Cannot read {origin} as CSV ({detail[:300]}); mend it, or give --delimiter.") from error


@contextmanager
def _decoding(origin: Location) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise BigtreeError(
            f"{origin} is not {getattr(error, 'encoding', 'such')} text; name its --encoding, such as cp1252 or utf-16."
        ) from error
    except Exception as error:  # Each decompressor has exceptions of its own.
        with origin.explained("read", "check the file"):
            if getattr(error, "errno", None) or not infer_compression(origin.path):
                raise
        raise BigtreeError(f"{origin} is truncated or damaged ({cause(error)}); replace or remove it.") from error
