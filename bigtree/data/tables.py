"""Rows to predict for: files, or a table that the caller holds."""

import os
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from bigtree.data.source import BATCH_ROWS, Source
from bigtree.errors import BigtreeError, cause, require_column


def as_locations(data: Any) -> list[str | os.PathLike[str]] | None:
    """The paths that `data` names, if it names any."""
    items = data if isinstance(data, list | tuple) else [data]
    return list(items) if all(isinstance(item, str | os.PathLike) for item in items) else None


def batches_of(data: Any, names: list[str]) -> Iterator[pa.RecordBatch]:
    if (locations := as_locations(data)) is not None:
        return Source.open(locations).batches(names)
    try:
        table = pa.table(data)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise BigtreeError(
            f"Cannot read a {type(data).__name__} as a table ({cause(error)}); pass Parquet paths, an Arrow table, "
            "a data frame or a dict of columns."
        ) from error
    for name in names:
        require_column(name, table.column_names)
        if table.column_names.count(name) > 1:
            raise BigtreeError(f"The table has several columns named {name!r}; rename them.")
    return iter(table.select(names).to_batches(BATCH_ROWS))
