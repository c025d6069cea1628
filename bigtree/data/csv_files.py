"""CSV files as typed streams. One pass finds what each column holds, in all files, and another converts it.

Plain numbers are Arrow's work. DuckDB judges and converts all other cells, each different text once in a batch.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigtree.data.csv_cells import MISSING, Stray, Typed, kind_of, type_for
from bigtree.data.csv_sheet import Name, Sheet, explained
from bigtree.data.reading import MISSING_WORDS, Reading
from bigtree.errors import BigtreeError
from bigtree.runtime.resources import Resources
from bigtree.storage.location import Location

_SETTINGS: dict[str, Any] = {"threads": 1, "autoinstall_known_extensions": False}
_EXAMPLES, _DATABASE_BYTES, _COLUMN_BYTES = 32, 32 << 20, 160 << 10
_MISSING = pa.array(MISSING)


@dataclass
class _Census:
    """What one column holds."""

    cells: Counter[str] = field(default_factory=Counter)  # of each kind
    examples: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    first: dict[str, tuple[Location, int, str]] = field(default_factory=dict)  # the file, the row and the text

    def add(self, origin: Location, rows: np.ndarray, column: pa.Array, kinds: pa.DictionaryArray) -> None:
        numbers = kinds.indices.to_numpy()
        for number, count in zip(*np.unique(numbers, return_counts=True), strict=True):
            kind = kinds.dictionary[number].as_py()
            self.cells[kind] += int(count)
            if len(self.examples[kind]) < _EXAMPLES:
                own = column.filter(numbers == number)
                self.examples[kind].update(own.unique()[:_EXAMPLES].to_pylist())
                self.first.setdefault(kind, (origin, rows[np.argmax(numbers == number)], own[0].as_py()))

    def different(self, kinds: set[str]) -> int:
        return min(sum(len(self.examples[kind]) for kind in kinds), _EXAMPLES)


def convert(origins: Sequence[Location], reading: Reading, folder: Path) -> Iterator[pa.RecordBatchReader]:
    """A stream for each file, to be read before the next is asked for. `folder` takes local copies meanwhile."""
    with duckdb.connect(config={**_SETTINGS, "temp_directory": str(folder)}) as database:
        database.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false")
        sheets = [Sheet.open(database, origin, folder / f"{n}.csv", reading) for n, origin in enumerate(origins)]
        _limit_memory(database, max(sheets, key=lambda sheet: len(sheet.titles)), reading)
        census: dict[Name, _Census] = {name: _Census() for sheet in sheets for name in sheet.names}
        for sheet in sheets:
            names, own = sheet.names, replace(reading, delimiter=sheet.delimiter)
            for rows, columns in sheet.cells():
                for name, column, kinds in zip(names, columns, _kinds(sheet, columns, own), strict=True):
                    census[name].add(sheet.origin, rows, column, kinds)
        types = {name: _type(name[0], each, reading) for name, each in census.items()}
        # NA may be Namibia. It means missing among words only where it does among numbers; None never does.
        in_use = {word for name, each in census.items() if types[name] for word in each.cells} & {*MISSING_WORDS}
        nulls = {name: _nulls(name[0], each.cells, in_use - {"None"}, reading) for name, each in census.items()}
        for sheet in sheets:
            used = {n: name for n, name in enumerate(sheet.names) if name[0] or census[name].cells.keys() - {""}}
            yield _typed(sheet, {n: (name[0], types[name], nulls[name]) for n, name in used.items()}, reading)


def _limit_memory(database: duckdb.DuckDBPyConnection, widest: Sheet, reading: Reading) -> None:
    """DuckDB would keep all that it has read."""
    own = _DATABASE_BYTES + _COLUMN_BYTES * len(widest.titles)
    Resources.local(reading.memory, threads=1).require(own, f"the {len(widest.titles):,} columns of {widest.origin}")
    database.execute(f"SET memory_limit = '{own}B'")


def _kinds(sheet: Sheet, columns: list[pa.Array], reading: Reading) -> list[pa.DictionaryArray]:
    found = [_kinds_of_plain(column, reading) for column in columns]
    hard = [column for column, kinds in zip(columns, found, strict=True) if kinds is None]
    judged = iter(_evaluate(sheet, kind_of(reading), hard, encoded=True))
    return [next(judged) if kinds is None else kinds for kinds in found]


def _kinds_of_plain(column: pa.Array, reading: Reading) -> pa.DictionaryArray | None:
    """None unless all is numbers or missing. Once a column has fractions, its whole numbers count as such too."""
    places, present = pc.index_in(column, _MISSING).fill_null(len(MISSING)), _with_point(column, reading)
    with suppress(pa.ArrowInvalid):
        some = present[:_EXAMPLES]
        if pc.any(pc.match_substring_regex(some, r"\.(\d\d?|\d{4,})$|^-?0\.")).as_py():  # surely no thousands
            present.cast(pa.float64())
            return pa.DictionaryArray.from_arrays(places, [*MISSING, "real"])
        some.cast(pa.int64())  # To fail on a whole batch takes long.
        if present.cast(pa.int64()).cast(pa.string()).equals(present):
            return pa.DictionaryArray.from_arrays(places, [*MISSING, "whole"])
    return None


def _with_point(column: pa.Array, reading: Reading) -> pa.Array:
    """Missing cells are null. Under a decimal comma, a point is left for Arrow to stumble over."""
    column = pc.if_else(pc.is_in(column, _MISSING), None, column)
    return pc.replace_substring(pc.replace_substring(column, ".", "_"), ",", ".") if reading.decimal == "," else column


def _evaluate(sheet: Sheet, expression: str, columns: list[pa.Array], encoded: bool = False) -> list[pa.Array]:
    """One query serves many columns, since each costs milliseconds to plan."""
    if not columns:
        return []
    texts = pa.concat_arrays(columns).dictionary_encode()
    with explained(sheet.origin):
        relation = sheet.database.from_arrow(pa.table({"x": texts.dictionary}))
        values = relation.select(expression).to_arrow_table()[0].combine_chunks()
    values, rows = (values.dictionary_encode() if encoded else values).take(texts.indices), len(columns[0])
    return [values.slice(place * rows, rows) for place in range(len(columns))]


def _type(name: str, census: _Census, reading: Reading) -> Typed | None:
    unused = reading.only_named and name not in (*reading.named, *reading.expected)
    forgiven = unused or name in reading.forgiven
    found = type_for(census.cells, reading.expected.get(name), (lambda _: 0) if forgiven else census.different, reading)
    if not isinstance(found, Stray):
        return found
    if forgiven:
        return None
    origin, row, cell = min((census.first[kind] for kind in found.kinds), key=lambda first: first[1])
    way_out = "" if name in reading.expected else ", or take the column as text with --categorical"
    raise BigtreeError(f"In {origin}, {cell!r} in row {row:,} of column {name!r} {found.complaint}{way_out}.")


def _nulls(name: str, cells: Counter[str], in_use: set[str], reading: Reading) -> pa.Array:
    """What means missing in a column, if it is text."""
    if name in reading.words or cells.keys() <= {"", *MISSING_WORDS} or ("code" in cells and "text" not in cells):
        in_use = set(MISSING_WORDS).difference(reading.words.get(name, ()))
    return pa.array(["", *in_use])


def _typed(sheet: Sheet, used: dict[int, tuple[str, Typed | None, pa.Array]], reading: Reading) -> pa.RecordBatchReader:
    def converted(columns: list[pa.Array]) -> pa.RecordBatch:
        done, waiting = {}, defaultdict(list)
        for place, (_, typed, nulls) in used.items():
            if not typed:
                done[place] = pc.if_else(pc.is_in(columns[place], nulls), None, columns[place])
            elif (numbers := _as_plain(columns[place], typed.plain, reading)) is not None:
                done[place] = numbers
            else:
                waiting[typed.sql].append(place)
        for sql, places in waiting.items():
            done |= zip(places, _evaluate(sheet, sql, [columns[place] for place in places]), strict=True)
        return pa.record_batch([done[place] for place in used], names)

    names = [name or f"column {place + 1}" for place, (name, _, _) in used.items()]
    schema = converted([pa.array([""])] * len(sheet.titles)).schema
    return pa.RecordBatchReader.from_batches(schema, (converted(columns) for _, columns in sheet.cells()))


def _as_plain(column: pa.Array, dtype: pa.DataType | None, reading: Reading) -> pa.Array | None:
    with suppress(pa.ArrowInvalid):
        return _with_point(column, reading).cast(dtype) if dtype else None
    return None
