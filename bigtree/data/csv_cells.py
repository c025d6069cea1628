"""What the cells of a CSV column hold, and so which type it has. DuckDB does the looking, so this is mostly SQL.

Each cell, `x`, is of one **kind**. A column whose cells are mostly numbers or dates never quietly becomes text.
"""

import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import pyarrow as pa

from bigtree.data.reading import MISSING_WORDS, Reading
from bigtree.data.types import family

MISSING = (*MISSING_WORDS, "", "?", "-", ".")

_CLOCKS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]
_NAMED_MONTHS = ["%d %b %y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"]
_FAMILIES = {
    "numbers": {"whole", "long", "code", "real", "dotted"},
    "booleans": {"boolean"},
    "dates or local timestamps": {"iso", "given", "named", "day first", "month first", "either first"},
    "timestamps with a time zone": {"zoned"},
    "times of day": {"time"},
}
_PLAIN_CASTS = {"boolean": "BOOLEAN", "time": "TIME", "zoned++": "TIMESTAMPTZ_NS", "zoned+": "TIMESTAMPTZ"}
_FEW_STRAYS, _MOSTLY = 3, 0.95


class Typed(NamedTuple):
    sql: str  # for the value of a cell `x`
    plain: pa.DataType | None = None  # to which Arrow can cast it, unless it has separators


class Stray(NamedTuple):
    """Why a column has no type: a cell of one of these kinds."""

    kinds: set[str]
    complaint: str


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def one_of(words: tuple[str, ...] | list[str] | set[str]) -> str:
    return f"({', '.join(map(quoted, sorted(words)))})"


def kind_of(reading: Reading) -> str:
    """A missing cell is its own kind. After a date's kind, `+` says that it has a time, and `++` nanoseconds."""
    number, fine = _number(reading), r"regexp_matches(x, '\.\d{6}0*[1-9]') AND NOT starts_with(x, '9999')"
    clock = f"CASE WHEN {fine} THEN '++' WHEN contains(x, ':') THEN '+' ELSE '' END"
    given = (
        f"WHEN try_strptime(x, {quoted(reading.date_format)}) IS NOT NULL THEN 'given' || {clock}"
        if reading.date_format
        else ""
    )
    day, month = _short_date(day_first=True), _short_date(day_first=False)
    doubt = reading.delimiter == ";" and not reading.decimal  # Where cells are parted so, 1.500 is often 1500.
    return rf"""CASE WHEN x IN {one_of(MISSING)} THEN x {given}
        WHEN try_cast({number} AS DOUBLE) IS NOT NULL AND NOT contains(x, '_') THEN CASE
            WHEN {doubt} AND regexp_full_match(x, '[-+]?[1-9]\d?\d?\.\d{{3}}') THEN 'dotted'
            WHEN NOT regexp_full_match({number}, '[-+]?\d{{1,38}}') THEN 'real'
            WHEN regexp_matches(x, '^(0\d|\+\d{{7}})') THEN 'code'
            WHEN try_cast({number} AS BIGINT) IS NULL THEN 'long' ELSE 'whole' END
        WHEN lower(x) IN ('true', 'false') THEN 'boolean'
        WHEN NOT regexp_matches(x, '\d') THEN 'text'
        WHEN regexp_matches(x, '^\d{{4}}[-/]') AND try_cast(x AS TIMESTAMPTZ) IS NOT NULL THEN
            CASE WHEN regexp_matches(x, ':.*([-+][\d:]+|Z| \pL\S+)$') THEN 'zoned' ELSE 'iso' END || {clock}
        WHEN regexp_full_match(x, '\d?\d:\d\d(:[\d.]+)?') AND try_cast(x AS TIME) IS NOT NULL THEN 'time'
        WHEN regexp_matches(x, '^\d?\d([-/]\d?\d[-/]\d\d|\.\d?\d\.\d{{4}})')
            AND coalesce({day}, {month}) IS NOT NULL THEN
            CASE WHEN {day} IS NULL THEN 'month first'
                WHEN {month} IS NULL OR regexp_matches(x, '^\d+\.') THEN 'day first'
                ELSE 'either first' END || {clock}
        WHEN {_named_date()} IS NOT NULL THEN 'named' || {clock}
        WHEN regexp_full_match(x, '[-+]?(\d{{1,3}}([.,\pZ'']\d{{3}})+|\d*)([.,]\d+)?') THEN 'separated'
        WHEN regexp_full_match(x, '[-+\x{{2212}}]?\p{{Sc}}? ?[-+]?\d[\d.,]*( ?[%\p{{Sc}}]| \pL{{1,3}})?') THEN 'unit'
        ELSE 'text' END"""


def type_for(
    cells: Counter[str], expected: pa.DataType | None, different: Callable[[set[str]], int], reading: Reading
) -> Typed | Stray | None:
    """None for text. `different` tells how many values the cells of some kinds have, up to a few dozen."""
    present, wanted = {kind for kind in cells if kind not in MISSING}, family(expected) if expected else None
    own = {name: {kind for kind in present if kind.rstrip("+") in kinds} for name, kinds in _FAMILIES.items()}
    near = own | {"numbers": own["numbers"] | present & {"separated", "unit"}}
    counts = {name: sum(cells[kind] for kind in kinds) for name, kinds in near.items()}
    if wanted == "text" or not present:
        return None
    name = wanted if wanted and wanted in own else max(counts, key=counts.__getitem__)
    if "dotted" in present and "real" not in present and name == "numbers":
        return Stray({"dotted"}, "could have a decimal point or thousands; name the decimal mark with --decimal")
    if not (strays := present - own[name]):
        return _dates(own[name], reading) if name.startswith("dates") else _others(own[name], expected, reading)

    if not expected and counts[name] < _MOSTLY * sum(cells[kind] for kind in present):
        words = different(present - near[name]) if counts[name] else _FEW_STRAYS + 1
        if words > _FEW_STRAYS or words >= different(near[name]):
            return None
    if "separated" in strays and name == "numbers":
        return Stray({"separated"}, "is a number with other separators; name the decimal mark with --decimal")
    if strays == {"unit"} and not own[name]:
        return Stray(strays, "is not a plain number; remove what stands beside its digits")
    return Stray(strays, f"is not like the {name} {'of training' if expected else 'around it'}; mend it")


def _others(kinds: set[str], expected: pa.DataType | None, reading: Reading) -> Typed | None:
    if plain := next((_PLAIN_CASTS[kind] for kind in _PLAIN_CASTS if kind in kinds), None):
        return Typed(_first_of(["x"], plain))
    if expected and pa.types.is_decimal(expected) and expected.precision <= 30:
        own = f"DECIMAL(38, {expected.scale + 8})"
    elif "real" in kinds or (expected and pa.types.is_floating(expected)):
        own = "FLOAT" if expected == pa.float32() else "DOUBLE"
    elif "code" in kinds and not expected:
        return None
    else:
        own = "DECIMAL(38, 0)" if "long" in kinds else "BIGINT"
    sql = f"cast(CASE WHEN x NOT IN {one_of(MISSING)} THEN {_number(reading)} END AS {own})"
    return Typed(sql, {"FLOAT": pa.float32(), "DOUBLE": pa.float64(), "BIGINT": pa.int64()}.get(own))


def _dates(kinds: set[str], reading: Reading) -> Typed | Stray:
    spellings = {kind.rstrip("+") for kind in kinds}
    if {"day first", "month first"} <= spellings:
        return Stray(
            {kind for kind in kinds if kind.startswith("month")}, "has its month first, and others their day; mend it"
        )
    if "either first" in spellings and not spellings & {"day first", "month first"}:
        unclear = {kind for kind in kinds if kind.startswith("either")}
        return Stray(unclear, "could have its day or its month first; say which with --date-format, such as %d/%m/%Y")
    own = ["DATE", "TIMESTAMP", "TIMESTAMP_NS"][max(kind.count("+") for kind in kinds)]
    if own == "DATE" and "given" in spellings and re.search("%-?[HI]", reading.date_format or ""):
        own = "TIMESTAMP"
    ways = {"given": f"try_strptime(x, {quoted(reading.date_format or '')})", "named": _named_date()}
    ways |= {"day first": _short_date(day_first=True), "month first": _short_date(day_first=False), "iso": "x"}
    return Typed(_first_of([way for kind, way in ways.items() if kind in spellings], own))


def _first_of(ways: list[str], dtype: str) -> str:
    refusal = f"CASE WHEN x NOT IN {one_of(MISSING)} THEN error(x || ' does not fit a {dtype}') END"
    return f"coalesce({''.join(f'try_cast({way} AS {dtype}), ' for way in ways)}{refusal})"


def _number(reading: Reading) -> str:
    """With a point for its decimal mark. Separators of thousands are taken only once that mark has been named."""
    if reading.decimal is None:
        return "x"
    thousands = "[.\\pZ'']" if reading.decimal == "," else "[,\\pZ'']"
    grouped = rf"regexp_full_match(x, '[-+]?\d{{1,3}}({thousands}\d{{3}})+(\{reading.decimal}\d*)?')"
    plain = f"CASE WHEN {grouped} THEN regexp_replace(x, '{thousands}', '', 'g') ELSE x END"
    return f"translate({plain}, ',.', '.,')" if reading.decimal == "," else plain


def _short_date(day_first: bool) -> str:
    order = "%d/%m" if day_first else "%m/%d"
    return _parsed(r"regexp_replace(x, '^(\d+)[-./](\d+)[-./]', '\1/\2/')", [f"{order}/%y", f"{order}/%Y"])


def _named_date() -> str:
    return _parsed("regexp_replace(x, '[-, ]+', ' ', 'g')", _NAMED_MONTHS)


def _parsed(text: str, formats: list[str]) -> str:
    return f"try_strptime({text}, [{', '.join(quoted(day + clock) for day in formats for clock in _CLOCKS)}])"
