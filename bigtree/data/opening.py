"""Opening whatever a caller passes as data, be it paths, a table, a frame or a stream, as a `Source`."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, cast

import pyarrow as pa

from bigtree.data.files.discovery import Listing, find_files
from bigtree.data.files.downloads import downloaded
from bigtree.data.files.partitions import partition_values_of
from bigtree.data.files.staging import as_parquet, is_lazy, stage
from bigtree.data.filters.conditions import Condition
from bigtree.data.formats.detection import format_of
from bigtree.data.formats.logs import logged_files
from bigtree.data.parquet.column_stream import READER_BYTES
from bigtree.data.parquet.file import File
from bigtree.data.reading import Reading
from bigtree.data.sources.lazy_workers import LazyWorkers
from bigtree.data.sources.selection import may_match, where
from bigtree.data.sources.source import Run, Source
from bigtree.data.sources.table_source import TableSource
from bigtree.data.sources.tables import as_table
from bigtree.errors import BigtreeError
from bigtree.storage.location import Location, StorageOptions
from bigtree.storage.output import refuse_inputs
from bigtree.storage.work_folder import WorkFolder, work_folder

_BESIDE_A_READER, _SMALLEST_READER = 88 << 20, 24 << 20  # bytes


def as_locations(data: Any, options: StorageOptions) -> list[Location] | None:
    """Return the locations that `data` names, or None if it is not a path or a list of paths."""
    items = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(item, str | os.PathLike) for item in items):
        return None
    return [Location.of(item, options) for item in items]


def folder_for(given: Mapping[str, Any]) -> WorkFolder:
    """Return the work folder that checked options ask for.

    A cluster's workers may be other users, so its folder is not private.
    """
    parent = Location.of(given["work_dir"], given.get("storage_options")) if "work_dir" in given else None
    return work_folder(parent, private=not given.keys() & {"scheduler", "client"})


def open_data(data: Any, reading: Reading, folder: WorkFolder, workers: LazyWorkers | None = None) -> Source:
    """Return the data as a source, with its filter applied.

    Data that is not in Parquet or in memory is copied into `folder`, so the source can be read only while that is
    open. Without `workers`, large data is copied and filtered by this machine's threads.
    """
    workers = workers or LazyWorkers({"memory": reading.memory}, folder)
    condition = parse_filter(reading.filter, "--filter")
    reading = reading.using(condition.names if condition else ())
    if (locations := as_locations(data, reading.storage_options)) is not None:
        source = _open_files(_list_files(locations, reading), reading, condition, workers)
    elif kind := format_of(data):
        if not (files := logged_files(kind, data, None)):
            raise BigtreeError(f"The {kind} table has no rows.")
        source = _open_files(files, reading, condition, workers)
    elif is_lazy(data):
        with workers.progress.phase("copying to Parquet", 0):
            source = _source_of(stage(data, reading.ordered, workers), None, workers)
    else:
        needed = []  # all columns
        if reading.only_named and {*reading.expected} <= {*reading.named}:
            needed = [*reading.named, *(condition.names if condition else [])]
        source = TableSource.of(_with_uuids(as_table(data, needed, reading.optional), reading.uuids))
    source = _with_fields_of_null_structs(source, reading.expected).with_ordinals(reading.expected)
    source = where(source, condition, partial(workers.scan, "filtering")) if condition else source
    return source.with_date_parts(reading.date_parts)


def _with_uuids(table: pa.Table, names: Iterable[str]) -> pa.Table:
    """Return the table with these columns as UUIDs where they are bytes, which is all that Polars has for them."""
    for name in {*names} & {*table.column_names}:
        if table[name].type in (pa.binary(), pa.large_binary(), pa.binary_view()):
            with suppress(pa.ArrowInvalid):
                uuids = table[name].cast(pa.large_binary()).cast(pa.binary(16)).cast(pa.uuid())
                table = table.set_column(table.column_names.index(name), name, uuids)
    return table


def _with_fields_of_null_structs(source: Source, expected: Iterable[str]) -> Source:
    """Return the source with the expected fields of each struct that is always null, and so has no type."""
    empty = tuple(f"{name}." for name, dtype in source.types.items() if pa.types.is_null(dtype))
    fields = {name: pa.null() for name in expected if name.startswith(empty) and name not in source.types}
    return replace(source, types=source.types | fields, stored_types=source.stored_types | fields) if fields else source


def parse_filter(text: str | None, option: str) -> Condition | None:
    """Return the condition that a SQL text states, or None for no text. `option` names it in errors."""
    if text is None:
        return None
    from bigtree.data.filters.sql import parse  # SQLGlot is slow to import.

    return parse(text, option)


def _open_files(files: list[File], reading: Reading, condition: Condition | None, workers: LazyWorkers) -> Source:
    """Return the source of these files, without opening the partitions that the condition rules out.

    If it rules out all, one file is opened for its columns.
    """
    outputs = [Location.of(output, reading.storage_options) for output in reading.outputs]
    refuse_inputs(outputs, (file.location for file in files))
    wanted = [file for file in files if not condition or may_match(file, condition)] or files[:1]
    stamped = [file._replace(stamp=File.at(file.location).stamp) for file in wanted]
    copies = as_parquet(downloaded(stamped, workers.folder, workers.progress), reading, workers)
    source = _source_of(copies, reading.expected, workers)
    # A folder's value says nothing certain of the rows if the files have that column too. Then none may be skipped.
    if len(wanted) < len(files) and any(
        listed.partition_values != opened.partition_values and not listed.table
        for listed, opened in zip(wanted, source.files, strict=True)
    ):
        return _open_files(files, reading, None, workers)
    return source


def _source_of(files: list[File], expected: Mapping[str, pa.DataType] | None, workers: LazyWorkers) -> Source:
    """Return the source of some Parquet files, of which some may lie on a cluster's workers."""
    resources, run = workers.resources, cast(Run, map)
    if workers.is_connected:
        from bigtree.data.files.on_workers import footer_reader

        run = footer_reader(files, workers.cluster[0])
    source = Source.open(files, expected, run, resources.require_for_footers)
    return replace(source, reader_bytes=min(max(resources.free - _BESIDE_A_READER, _SMALLEST_READER), READER_BYTES))


def _list_files(locations: list[Location], reading: Reading) -> list[File]:
    """Return the loose files that the locations name, and then the files of the tables among them."""
    tables, listing = {}, Listing()
    for location in locations:
        with location.explained("read", "check the path"):
            if kind := listing.table_format(location):
                tables[location] = kind
    others = [location for location in locations if location not in tables]
    loose = find_files(others, listing) if others or not tables else []
    values_by_file = partition_values_of(loose, reading.expected, reading.spelled)
    files = [File(location, partition_values=values) for location, values in zip(loose, values_by_file, strict=True)]
    files += [file for table, kind in tables.items() for file in logged_files(kind, table, reading.storage_options)]
    if not files:
        raise BigtreeError(f"The {tables[locations[0]]} table {locations[0]} has no rows.")
    return files
