"""A Dask DataFrame as Parquet files. Each is written where its partition is computed, so none is ever collected."""

import uuid
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import dask
import pyarrow as pa

from bigtree.data.files.writing import write_copy
from bigtree.data.lazy_workers import LazyWorkers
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
        from bigtree.runtime.worker_files import WorkerFile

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
    """Write a pandas frame as Parquet, converting a few rows at a time."""
    target = target if isinstance(target, Location) else Location.of(target)
    target.parent.make_folder()
    rows = max(1, _SLICE_BYTES * len(partition) // max(1, int(partition.memory_usage(deep=True).sum())))
    try:
        schema = pa.Schema.from_pandas(partition, preserve_index=with_index)
        slices = (partition.iloc[start : start + rows] for start in range(0, len(partition), rows))
        tables = (pa.Table.from_pandas(some, schema, preserve_index=with_index, nthreads=1) for some in slices)
        batches = (batch for table in tables for batch in table.to_batches())
        write_copy(pa.RecordBatchReader.from_batches(schema, batches), target)
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise BigtreeError(f"Cannot read the Dask frame ({cause(error)}); give each column one plain type.") from error
