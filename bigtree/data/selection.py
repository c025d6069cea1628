"""A source without the rows that a condition rules out. Row groups that their statistics settle are not read."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import groupby

import pyarrow as pa
import pyarrow.parquet as pq

from bigtree.data.conditions import ALWAYS, MAYBE, NEVER, Condition, Extent, Extents, Joined
from bigtree.data.partitions import Keys
from bigtree.data.source import RowGroup, Source, footer_of
from bigtree.data.types import canonical, family, to_plain
from bigtree.data.values import tidy

_UNITS = {"milliseconds": "ms", "microseconds": "us", "nanoseconds": "ns"}


def where(source: Source, condition: Condition) -> Source:
    """Every row group that is left knows how many of its rows are, so the result serves as any other source."""
    condition = Joined((source.condition, condition), by_and=True) if source.condition else condition
    names, kept, start = source.readable(condition.names), list[RowGroup](), 0
    condition.holds(pa.record_batch([pa.array([], source.types[name]) for name in names], names=names))
    for group, known in recorded_extents(source, names):
        verdict = condition.verdict(known)
        if rows := group.stored if verdict == ALWAYS else 0 if verdict == NEVER else _count(source, group, condition):
            kept.append(group._replace(rows=rows, start=start))
            start += rows
    return replace(source, row_groups=kept, condition=condition)


def recorded_extents(source: Source, names: list[str]) -> Iterator[tuple[RowGroup, Extents]]:
    """What folder names and footers tell of these columns, for each row group."""
    for file, groups in groupby(source.row_groups, lambda group: group.file):
        footer = footer_of(file) if source.files else None
        known, columns = key_extents(file.keys), _columns(footer, names) if footer else {}
        for group in groups:
            yield (
                group,
                {**known, **(_extents(footer.row_group(group.number), columns, source.types) if footer else {})},
            )


def key_extents(keys: Keys) -> Extents:
    return {name: _extent(pa.repeat(value, 2), NEVER if value.is_valid else ALWAYS) for name, value in keys}


def _count(source: Source, group: RowGroup, condition: Condition) -> int:
    with source.reader([group._replace(rows=group.stored)]) as reader:
        return sum(int(condition.holds(batch).sum()) for batch in reader.batches(condition.names))


def _columns(footer: pq.FileMetaData, names: list[str]) -> dict[str, tuple[int, pa.DataType]]:
    """The place of each flat column among the file's chunks, and its type there."""
    paths, fields = [footer.schema.column(n).path for n in range(footer.num_columns)], footer.schema.to_arrow_schema()
    present = (name for name in names if name in fields.names)
    return {name: (paths.index(name) if paths.count(name) == 1 else -1, fields.field(name).type) for name in present}


def _extents(
    group: pq.RowGroupMetaData, columns: dict[str, tuple[int, pa.DataType]], types: dict[str, pa.DataType]
) -> dict[str, Extent]:
    extents = {}
    for name, (place, dtype) in columns.items():
        known = group.column(place).statistics if place >= 0 and family(canonical(dtype)) else None
        if known is None or not known.has_null_count:
            continue
        if known.null_count == group.num_rows:
            extents[name] = Extent(types[name], None, ALWAYS)
        elif known.has_min_max and not pa.types.is_float16(dtype):  # Its ends are bare bytes.
            with suppress(pa.ArrowException, ValueError, TypeError, OverflowError):  # as for text cut in mid-letter
                ends = _ends(known, dtype).cast(types[name])
                if ends.null_count == 0:  # No statistic counts NaN, and old writers let it spoil the bounds.
                    extents[name] = _extent(ends, MAYBE if known.null_count or pa.types.is_floating(dtype) else NEVER)
    return extents


def _ends(known: pq.Statistics, dtype: pa.DataType) -> pa.Array:
    """As Python objects, times would lose their nanoseconds. The file's unit may not be that of Arrow's type."""
    if not (unit := _UNITS.get(json.loads(known.logical_type.to_json()).get("timeUnit"))):
        return tidy(pa.array([known.min, known.max]).cast(canonical(dtype)))
    time = pa.time32 if unit == "ms" else pa.time64
    own = pa.timestamp(unit, dtype.tz) if pa.types.is_timestamp(dtype) else time(unit)
    return pa.array([known.min_raw, known.max_raw], canonical(own))


def _extent(ends: pa.Array, missing: int) -> Extent:
    if ends.null_count:
        return Extent(ends.type, None, ALWAYS)
    low, high = to_plain(ends)
    return Extent(ends.type, (low, high), missing)
