"""Date parts in SQL, written so that they do not depend on the connection's time zone."""

from collections.abc import Callable
from functools import cache

from bigtree.data.columns.date_parts import PART_TYPES, DatePart, fixed_offset, offset_changes, time_zone

_EXTRACTS = ("EXTRACT(ISODOW FROM {})", "EXTRACT(DAY FROM {})", "EXTRACT(MONTH FROM {})")
_TRUNCATED_TIME = "CAST(date_trunc('second', {}) AS TIME)"

# Each engine's SQL for the parts of a local time, in the order of `PART_TYPES`.
_PARTS = {
    "duckdb": (_TRUNCATED_TIME, *_EXTRACTS),
    "postgres": (_TRUNCATED_TIME, *_EXTRACTS),
    "sqlite": (
        "time({})",
        "((strftime('%w', {}) + 6) % 7 + 1)",
        "CAST(strftime('%d', {}) AS INTEGER)",
        "CAST(strftime('%m', {}) AS INTEGER)",
    ),
    "spark": ("(hour({0}) * 3600 + minute({0}) * 60 + second({0}))", "(weekday({}) + 1)", "day({})", "month({})"),
    "trino": (_TRUNCATED_TIME, "day_of_week({})", "day({})", "month({})"),
    "snowflake": ("TIME_FROM_PARTS(HOUR({0}), MINUTE({0}), SECOND({0}))", "DAYOFWEEKISO({})", "DAY({})", "MONTH({})"),
    "bigquery": ("TIME_TRUNC(TIME({}), SECOND)", "(MOD(EXTRACT(DAYOFWEEK FROM {}) + 5, 7) + 1)", *_EXTRACTS[1:]),
}

# DuckDB's cast would round nanoseconds up, and PostgreSQL would take a date for an instant.
_WITHOUT_ZONE = {"duckdb": "make_timestamp(epoch_us({}))", "postgres": "CAST({} AS TIMESTAMP)"}
_DUCKDB_UTC = _WITHOUT_ZONE["duckdb"].format("{} AT TIME ZONE 'UTC'")

# Each engine's SQL for the local time of an instant in a named zone, and for a local time some seconds later.
# An offset is added to UTC, since PostgreSQL reads it as a zone with the other sign, and others take few or none.
_LOCAL_TIMES = {
    "duckdb": (f"({_DUCKDB_UTC} AT TIME ZONE 'UTC') AT TIME ZONE {{}}", "{} + INTERVAL '{} seconds'"),
    "postgres": ("({} AT TIME ZONE {})", "{} + INTERVAL '{} seconds'"),
    # Its casts between instants and local times go by the session's zone.
    "spark": (
        "TIMESTAMP_NTZ '1970-01-01' + unix_seconds(from_utc_timestamp({}, {})) * INTERVAL '1' SECOND",
        "{} + INTERVAL '{}' SECOND",
    ),
    "trino": ("at_timezone({}, {})", "{} + INTERVAL '{}' SECOND"),
    "snowflake": ("CONVERT_TIMEZONE({1}, {0})", "DATEADD(SECOND, {1}, {0})"),
    "bigquery": ("DATETIME({}, {})", "DATETIME_ADD({}, INTERVAL {} SECOND)"),
}
_SQLITE_DAYS = range(-25_567, 47_482)  # since the epoch: the years 1900 to 2099


def date_part_sql(part: DatePart, value: str, engine: str, string: Callable[[str], str]) -> str:
    """Return SQL for a part of a column's `value`. `string` gives the engine's SQL for a text.

    Spark has no type for a time of day, so there it is a number of seconds.
    """
    local = (
        _sqlite_local_time(value, part.zone) if engine == "sqlite" else _local_time(value, part.zone, engine, string)
    )
    return dict(zip(PART_TYPES, _PARTS[engine], strict=True))[part.part].format(local)


def has_named_zone(part: DatePart | None) -> bool:
    """Return whether a date part needs the history of a time zone."""
    return part is not None and part.zone is not None and fixed_offset(part.zone) is None


def _local_time(value: str, zone: str | None, engine: str, string: Callable[[str], str]) -> str:
    """Return SQL for a value as the clock of a zone shows it. A value without a zone is local already."""
    if zone is None:
        return _WITHOUT_ZONE.get(engine, "{}").format(value)
    in_zone, later = _LOCAL_TIMES[engine]
    if (offset := fixed_offset(zone)) is not None:
        utc = _DUCKDB_UTC.format(value) if engine == "duckdb" else in_zone.format(value, "'UTC'")
        return later.format(utc, offset) if offset else utc
    time_zone(zone)  # PostgreSQL would make a rule of its own of some unknown names.
    # Without the colon, PostgreSQL takes a name such as CET for an abbreviation, which has no daylight saving.
    return in_zone.format(value, string(f":{zone}" if engine == "postgres" and "/" not in zone else zone))


def _sqlite_local_time(value: str, zone: str | None) -> str:
    """Return the arguments that give SQLite's date functions the local time of an ISO text."""
    whole = f"substr({value}, 1, 19) || ltrim(substr({value}, 20), '.0123456789')"  # It would round a fraction up.
    if zone is None or (offset := fixed_offset(zone)) == 0:
        return whole
    if offset is not None:
        return f"{whole}, '{offset} seconds'"
    instant = f"SELECT CAST(strftime('%s', {whole}) AS INTEGER) AS t"
    return f"(SELECT t + {_sqlite_offset(zone)} FROM ({instant})), 'unixepoch'"


@cache
def _sqlite_offset(zone: str) -> str:
    """Return SQL for a zone's offset at the second `t`. SQLite knows no zones, so it lists the zone's changes."""
    first, changes = offset_changes(zone, _SQLITE_DAYS)
    whens = " ".join(f"WHEN t >= {instant} THEN {offset}" for instant, offset in reversed(changes))
    return f"CASE {whens} ELSE {first} END" if changes else str(first)
