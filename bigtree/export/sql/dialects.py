"""How each SQL engine spells names, values and tests, so that it sends a row where `predict` does."""

import math
import re
from collections.abc import Iterable
from dataclasses import replace
from decimal import Decimal
from functools import reduce
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import types
from sqlglot import exp

from bigtree.data.columns.trained import PADDING, TRIMMED, TrainedColumn
from bigtree.data.columns.types import Column, tick_size
from bigtree.errors import BigtreeError
from bigtree.export.paths import Allowed, Interval, Members, with_missing_values
from bigtree.export.sql import names as sql_names
from bigtree.export.sql.date_parts import date_part_sql
from bigtree.export.sql.names import NameRules
from bigtree.tree.literals import to_text

_MEGABYTE = 1_000_000


class Dialect(NamedTuple):
    """The SQL of one engine. Most fields are templates for `str.format`, or None where the engine has no such thing.

    Attributes:
        name: SQLGlot's name for the engine.
        names: How it matches the names of columns.
        double: Its type for 64-bit floats.
        is_nan: The test for NaN.
        local: A timestamp without a time zone.
        instant: A timestamp in UTC.
        nanoseconds: Those two, for a timestamp that needs nanoseconds.
        duration: A duration, from microseconds.
        decimal: A decimal number.
        most_digits: How many digits such a number may have.
        longest: The length of the longest query that it takes.
        trim: A text without some characters at its ends.
        field: A field of a struct.
        uuid_text: A UUID as text.
        binary_text: Bytes in UTF-8 as text. It takes text too, since many tables declare such bytes as text.
    """

    name: str
    names: NameRules
    double: str = "DOUBLE"
    is_nan: str | None = "isnan({})"
    local: str = "TIMESTAMP '{}'"
    instant: str = "TIMESTAMP '{}+00:00'"
    nanoseconds: tuple[str, str] | None = None
    duration: str | None = None
    decimal: str = "{}"
    most_digits: float = 38
    longest: float = math.inf
    trim: str = "TRIM({0}, {1})"
    field: str | None = "{}.{}"
    uuid_text: str | None = "CAST({} AS VARCHAR)"
    binary_text: str = "CAST({} AS STRING)"

    def condition(self, column: TrainedColumn, allowed: Allowed) -> str:
        """Return SQL that is true for the allowed values, and otherwise false or null. It can stand beside an AND."""
        name = self.value(column)
        if column.date_part and self.name == "spark":  # Its time of day is a number too.
            column = replace(column, dtype=pa.int32())
        allowed, exceptions = with_missing_values(allowed, column.spelling.always_missing)
        sql = self._condition(name, column, allowed)
        if not exceptions:
            return sql
        listed = self._condition(name, column, Members(exceptions, negated=not allowed.missing, missing=False))
        return f"({sql} OR {listed})" if allowed.missing else f"{sql} AND {listed}"

    def value(self, column: TrainedColumn) -> str:
        """Return SQL for a column's value as the tree tests it. Without structs, a field is a column of its name."""
        if column.date_part:
            whole = self.value(column.origin)
            if column.date_part.missing:
                whole = f"(CASE WHEN {self.condition(column.origin, Members((), True, False))} THEN {whole} END)"
            return date_part_sql(column.date_part, whole, self.name, self._string)
        path = column.path if column.path and self.field else [column.name]
        value = reduce((self.field or "").format, map(self._identifier, path))
        if column.is_uuid:
            if self.uuid_text is None:
                raise BigtreeError(f"The UUIDs of {column.name!r} have no SQL for {self.name}; train on them as text.")
            value = self.uuid_text.format(value)
        elif column.is_binary:
            value = self.binary_text.format(value)
        return self.trim.format(value, self._string(PADDING)) if column.spelling.spaces == TRIMMED else value

    def _condition(self, value: str, column: Column, allowed: Allowed) -> str:
        """Return SQL that tests a column's `value`, without regard to the values that stand for missing."""
        nan = self.is_nan.format(value) if self.is_nan and types.is_floating(column.dtype) else None
        operand = self._widened(value) if column.dtype == pa.float32() else value
        if isinstance(allowed, Interval):
            limits = [(sign, limit) for sign, limit in ((">", allowed.low), ("<=", allowed.high)) if limit is not None]
            tests = [self._comparison(operand, sign, limit, column.dtype) for sign, limit in limits]
            open_ended = allowed.high is None
        elif allowed.values:
            values = self._list_literal(column, allowed.values)
            tests, open_ended = [f"{operand} {'NOT IN' if allowed.negated else 'IN'} ({values})"], allowed.negated
        else:
            tests, open_ended = [f"{value} IS NOT NULL"] if allowed.negated else [], allowed.negated
        if not allowed.missing:
            if nan and open_ended:  # Most engines put NaN above all numbers.
                tests.append(f"NOT {nan}")
            return " AND ".join(tests) or "1 = 0"
        options = [option for option in (" AND ".join(tests), f"{value} IS NULL", nan) if option]
        return f"({' OR '.join(options)})" if len(options) > 1 else options[0]

    def literal(self, value: Any, dtype: pa.DataType) -> str:
        """Return SQL for a plain value. A time finer than the engine's is rounded down, which changes no comparison."""
        if isinstance(value, str):
            return self._string(value)
        if isinstance(value, bool):
            return str(value).upper()
        if types.is_floating(dtype):
            return self._double(value)
        if types.is_decimal(dtype):
            return self._decimal(to_text(value, dtype))
        if types.is_duration(dtype):
            if self.duration is None:
                raise BigtreeError(f"Durations have no SQL for {self.name}; train on them as numbers.")
            return self.duration.format(math.floor(value * tick_size(dtype) * 10**6))
        return self._time_literal(value, dtype) if types.is_temporal(dtype) else str(value)

    def _comparison(self, operand: str, sign: str, limit: Any, dtype: pa.DataType) -> str:
        """Return SQL that compares an operand with a plain value, by the sign ">" or "<="."""
        return f"{operand} {sign} {self.literal(limit, dtype)}"

    def _list_literal(self, column: Column, values: Iterable) -> str:
        return ", ".join(self.literal(value, column.dtype) for value in values)

    def _widened(self, name: str) -> str:
        """Return SQL for a 32-bit float as a double, so that it is compared in the threshold's precision."""
        return f"CAST({name} AS {self.double})"

    def _time_literal(self, ticks: int, dtype: pa.DataType) -> str:
        """Return SQL for a date, a time of day or a timestamp."""
        if self.name == "duckdb" and dtype == pa.time64("ns"):
            return f"TIME_NS '{to_text(ticks, dtype)}'"
        text, finer = _time_text(ticks, dtype, digits=6), _time_text(ticks, dtype, digits=9)
        if not types.is_timestamp(dtype):
            return f"{'DATE' if types.is_date(dtype) else 'TIME'} '{text}'"
        if self.nanoseconds and finer != text:
            return self.nanoseconds[bool(dtype.tz)].format(finer)
        return (self.instant if dtype.tz else self.local).format(text)

    def _decimal(self, text: str) -> str:
        """Return SQL for exactly this decimal. DuckDB takes one with too many digits, even zeros, for a double."""
        for spelling in (text, re.sub(r"(?<!\d)0(?=\.)", "", re.sub(r"(\.\d+?)0*$", r"\1", text))):
            if sum(map(str.isdigit, spelling)) <= self.most_digits:
                return self.decimal.format(spelling)
        raise BigtreeError(
            f"A decimal of {self.name} has at most {self.most_digits} digits, and the tree needs {text}; "
            "use --format python, or round the column and train again."
        )

    def _double(self, value: float) -> str:
        """Return SQL for a double."""
        if math.isinf(value):
            infinity = "inf" if self.name in ("snowflake", "bigquery") else "Infinity"
            return f"CAST('{'-' * (value < 0)}{infinity}' AS {self.double})"
        return repr(value) if "e" in repr(value) else f"{value!r}e0"  # Without an exponent it would be a decimal.

    def _identifier(self, name: str) -> str:
        """Return a column's name in quotes."""
        _refuse_nul(name)
        if self.name == "bigquery":
            return "`" + name.replace("\\", "\\\\").replace("`", "\\`").replace("\n", "\\n").replace("\r", "\\r") + "`"
        if self.name == "spark" and "${" in name:
            raise BigtreeError(f"Spark would substitute a variable in the name {name!r}; rename the column.")
        if self.name == "snowflake":  # It matches a quoted name exactly.
            name = self.names.fold(name)
        return exp.to_identifier(name, quoted=True).sql(self.name)

    def _string(self, text: str) -> str:
        """Return SQL for a text."""
        _refuse_nul(text)
        if self.name == "postgres" and "\\" in text:  # This form does not depend on a setting.
            return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"
        literal = exp.Literal.string(text).sql(self.name)
        return literal.replace("${", "\\u0024{") if self.name == "spark" else literal


def _refuse_nul(text: str) -> None:
    if "\0" in text:
        raise BigtreeError(f"SQL cannot hold the NUL in {text!r}; clean the data, and train again.")


class _SQLite(Dialect):
    """The SQL of SQLite, which has only integers, doubles and text. Times are kept as text."""

    def literal(self, value: Any, dtype: pa.DataType) -> str:
        """Return SQL for a plain value. A decimal is a double here, and a duration is its number of ticks."""
        if types.is_decimal(dtype):
            return self._double(float(value * tick_size(dtype)))
        return str(value) if types.is_duration(dtype) else super().literal(value, dtype)

    def _comparison(self, operand: str, sign: str, limit: Any, dtype: pa.DataType) -> str:
        if not _has_clock(dtype):
            return super()._comparison(operand, sign, limit, dtype)
        # The text may have any number of zeros at the end. Only the next tick sorts after all those.
        text = f"replace(replace({operand}, 'T', ' '), 'Z', '')"
        return f"{text} {'<' if sign == '<=' else '>='} {self.literal(limit + 1, dtype)}"

    def _list_literal(self, column: Column, values: Iterable) -> str:
        if _has_clock(column.dtype):
            raise BigtreeError(
                f"SQLite has no type in which to match the times of {column.name!r}; choose another --dialect."
            )
        return super()._list_literal(column, values)

    def _widened(self, name: str) -> str:
        return name

    def _time_literal(self, ticks: int, dtype: pa.DataType) -> str:
        return f"'{_time_text(ticks, dtype, digits=9)}'"

    def _double(self, value: float) -> str:
        """Return SQL for exactly this double.

        SQLite misreads the last bit of some decimals, but its arithmetic on whole numbers rounds correctly.
        """
        if math.isinf(value):
            return "-" * (value < 0) + "9e999"
        sign, digits, exponent = Decimal(repr(value)).normalize().as_tuple()
        if value % 1 == 0 and abs(value) < 2**53:
            return repr(value)
        if len(digits) <= 15 and -15 <= int(exponent) < 0:
            return f"{'-' * sign}{''.join(map(str, digits))} / 1e{-int(exponent)}"
        fraction, bits = math.frexp(value)
        whole, rest = divmod(abs(bits - 53), 62)
        return f" {'*' if bits > 53 else '/'} ".join(
            [f"1.0 * {int(fraction * 2**53)}", *[str(2**62)] * whole, str(2**rest)]
        )

    def _identifier(self, name: str) -> str:
        """Return a name in backticks. In double quotes, an unknown column would be taken for text."""
        _refuse_nul(name)
        return "`" + name.replace("`", "``") + "`"


def _has_clock(dtype: pa.DataType) -> bool:
    return types.is_timestamp(dtype) or types.is_time(dtype)


def _time_text(ticks: int, dtype: pa.DataType, digits: int) -> str:
    """Return a date or a time as SQL spells it, with at most this many digits of a second."""
    whole, _, fraction = to_text(ticks, dtype).replace("T", " ").removesuffix("Z").partition(".")
    return f"{whole}.{fraction[:digits].rstrip('0')}".rstrip(".")


DIALECTS = {
    "duckdb": Dialect(
        "duckdb",
        sql_names.DUCKDB,
        instant="TIMESTAMPTZ '{}+00:00'",
        nanoseconds=("TIMESTAMP_NS '{}'", "TIMESTAMPTZ_NS '{}+00:00'"),
        duration="to_microseconds({})",
        field="({}).{}",
        uuid_text="CAST(CAST({} AS UUID) AS VARCHAR)",  # Before release 21, pyarrow wrote them as bytes.
        binary_text="decode(unhex(hex({})))",
    ),
    "sqlite": _SQLite(
        "sqlite", sql_names.SQLITE, is_nan=None, field=None, uuid_text="{}", binary_text="CAST({} AS TEXT)"
    ),
    "postgresql": Dialect(
        "postgres",
        sql_names.POSTGRESQL,
        "DOUBLE PRECISION",
        "{} = CAST('NaN' AS DOUBLE PRECISION)",  # A bare 'NaN' fails if the table has integers where pandas had floats.
        instant="TIMESTAMPTZ '{}+00:00'",
        duration="INTERVAL '{} microseconds'",
        most_digits=math.inf,
        binary_text="(CASE WHEN pg_typeof({0}) = 'bytea'::regtype THEN convert_from({0}::bytea, 'UTF8') "
        "ELSE {0}::text END)",
        field="({}).{}",
    ),
    "spark": Dialect(
        "spark", sql_names.SPARK, local="TIMESTAMP_NTZ '{}'", trim="TRIM(BOTH {1} FROM {0})", uuid_text=None
    ),
    "trino": Dialect(
        "trino",
        sql_names.TRINO,
        is_nan="is_nan({})",
        instant="TIMESTAMP '{} UTC'",
        nanoseconds=("TIMESTAMP '{}'", "TIMESTAMP '{} UTC'"),
        binary_text="from_utf8(CAST({} AS VARBINARY))",
        longest=_MEGABYTE,
    ),
    "snowflake": Dialect(
        "snowflake",
        sql_names.SNOWFLAKE,
        is_nan="{} = CAST('NaN' AS DOUBLE)",
        local="CAST('{}' AS TIMESTAMP_NTZ)",
        instant="CAST('{} +00:00' AS TIMESTAMP_TZ)",
        nanoseconds=("CAST('{}' AS TIMESTAMP_NTZ)", "CAST('{} +00:00' AS TIMESTAMP_TZ)"),
        field=None,
        binary_text="{}",  # Its CAST would give hexadecimal digits.
    ),
    "bigquery": Dialect(
        "bigquery",
        sql_names.BIGQUERY,
        "FLOAT64",
        "IS_NAN({})",
        "DATETIME '{}'",
        decimal="BIGNUMERIC '{}'",
        most_digits=77,
        uuid_text=None,
        longest=_MEGABYTE,
    ),
}
DIALECTS["snowflake-quoted"] = DIALECTS["snowflake"]._replace(names=sql_names.SNOWFLAKE_QUOTED)
DIALECTS["postgres"] = DIALECTS["postgresql"]
