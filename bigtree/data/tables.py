"""What callers pass as data: paths and URLs, or a table that they hold."""

import os
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from bigtree.data.source import BATCH_ROWS
from bigtree.errors import BigtreeError, cause, require_column
from bigtree.storage.location import Location, StorageOptions


def as_locations(data: Any, options: StorageOptions) -> list[Location] | None:
    """The paths that `data` names, if it names any."""
    items = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(item, str | os.PathLike) for item in items):
        return None
    return [Location.of(item, options) for item in items]


def table_batches(data: Any, names: list[str]) -> Iterator[pa.RecordBatch]:
    if hasattr(data, "keys") and names:  # Other columns of a dict or a pandas frame need not suit Arrow.
        keys = {str(key): key for key in data}
        for name in names:
            require_column(name, keys)
        data = {name: data[keys[name]] for name in names}
    try:
        table = pa.table(data)
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise BigtreeError(
            f"Cannot read a {type(data).__name__} as a table ({cause(error)}); pass Parquet paths, an Arrow table, "
            "a data frame or a dict of columns."
        ) from error
    for name in names:
        require_column(name, table.column_names)
        if table.column_names.count(name) > 1:
            raise BigtreeError(f"The table has several columns named {name!r}; rename them.")
    return iter(table.select(names).to_batches(BATCH_ROWS))
