"""A Dask DataFrame as Parquet files. Each is written where its partition is computed, so none is ever collected."""

import uuid
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import dask
import pyarrow as pa

from bigtree.data.files.writing import write_copy
from bigtree.data.sources.lazy_workers import LazyWorkers
from bigtree.data.sources.tables import as_table
from bigtree.errors import BigtreeError, cause
from bigtree.storage.location import Location

_SLICE_BYTES = 4 << 20


def write_partitions(frame: Any, workers: LazyWorkers) -> list[Location]:
    """Return a file for each partition: on the disks of a cluster's workers, or else in the scratch folder."""
    if not hasattr(frame, "columns"):
        raise BigtreeError(f"A Dask {type(frame).__name__} is not a table; give a Dask DataFrame.")
    with_index, partitions = frame.index.name not in (None, *frame.columns), frame.to_delayed()
    if workers.on_cluster:
        from bigtree.data.files.on_workers import kept
        from bigtree.runtime.cluster.worker_files import WorkerFile

        cluster: Any = workers.cluster[0]
        files = [dask.delayed(WorkerFile)(partial(_write, with_index), partition) for partition in partitions]
        return kept(cluster.client.compute(files), cluster, workers.folder)

    home = (workers.folder.scratch / uuid.uuid4().hex).make_folder()
    targets = [home / f"{number}.parquet" for number in range(len(partitions))]
    writers = (dask.delayed(partial(_write, with_index, target=target)) for target in targets)
    dask.compute(*(write(partition) for write, partition in zip(writers, partitions, strict=True)))
    if len(home.names()) < len(targets):
        raise BigtreeError("The Dask frame's workers do not share this machine's disk; pass their client as client=.")
    return [replace(target, shown="the data") for target in targets]


def _write(with_index: bool, partition: Any, target: Location | Path) -> None:
    """Write a pandas frame as Parquet, with the columns that it would have as a table in memory."""
    target = target if isinstance(target, Location) else Location.of(target)
    target.parent.make_folder()
    # The index is named, since it is otherwise left out of those partitions in which it happens to be a range.
    names = [*partition.columns, partition.index.name] if with_index else partition.columns
    table = as_table(partition, list(map(str, names)), index=with_index)
    try:
        write_copy(table.to_reader(max(1, _SLICE_BYTES * len(table) // max(1, table.nbytes))), target)
    except pa.ArrowException as error:
        raise BigtreeError(f"Cannot read the Dask frame ({cause(error)}); give each column one plain type.") from error
