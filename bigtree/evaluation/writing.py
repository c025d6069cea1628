"""Write predictions as Parquet: to one file from the driver, or to a folder from the workers."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from threading import Semaphore
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from bigtree.data.source import Source
from bigtree.data.types import canonical
from bigtree.errors import BigtreeError
from bigtree.evaluation.contributions import Explained, Explainer
from bigtree.evaluation.output_columns import OutputColumns
from bigtree.evaluation.output_folder import Draft, drafting, refuse_overlap
from bigtree.evaluation.parts import Layout, Part
from bigtree.evaluation.scoring import piece_rows, predictions_in_order, scoring_workers
from bigtree.runtime.progress import SILENT, Progress
from bigtree.runtime.resources import Resources, release_memory
from bigtree.runtime.runtime import Runtime
from bigtree.storage.location import Location
from bigtree.storage.output import replacing
from bigtree.tree.model import Model
from bigtree.tree.predictor import Predictor
from bigtree.tree.unknown_values import UnknownValues

_FOOTER_BYTES = 1100  # in memory, for one column of one row group
_semaphores: dict[int, Semaphore] = {}  # this process's, by the number of tasks that each admits


def write_file(
    model: Model,
    source: Source,
    output: Location,
    keep: Sequence[str],
    columns: OutputColumns,
    runtime: Runtime,
    progress: Progress,
) -> UnknownValues:
    """Write a prediction for each row to a Parquet file, and return the unknown values that the rows had.

    `keep` names the columns of the source to copy beside the predictions.
    """
    writer = _Writer(model, source, keep, columns)
    with (
        scoring_workers(source, runtime, SILENT, not output.is_local) as (workers, _),
        progress.phase("predicting", source.rows),
        replacing(output) as file,
    ):
        threads = workers.threads if workers.share_memory else 1
        writer.check_footers(
            source.rows, threads, runtime, "the contributions of so many rows in one file (a folder needs less)"
        )
        predictions = predictions_in_order(writer.explainer, source, workers)
        return writer.write(file, source, predictions, progress)


def write_folder(
    model: Model,
    source: Source,
    output: Location,
    keep: Sequence[str],
    columns: OutputColumns,
    runtime: Runtime,
    progress: Progress,
) -> UnknownValues:
    """Do as `write_file` does, with a task and a file for each part of the source, in the source's partitions."""
    refuse_overlap(output, source.locations)  # A glob or a link may have led into it.
    layout, keep = Layout.of(source, output), source.readable(keep)
    # pyarrow refuses a file that has a column of its folder's name, unless it happens to infer the same type.
    writer = _Writer(model, source, [name for name in [*keep, *layout.stored_keys] if name not in layout.keys], columns)
    if taken := {*writer.schema.names} & {*layout.keys}:
        raise BigtreeError(f"The output has its own column {min(taken)!r}, which is a partition key; write one file.")
    kept_keys = [key for key in layout.keys if key in keep]
    with drafting(output) as draft:
        with (
            scoring_workers(source, runtime, progress, not output.is_local) as (workers, at_once),
            progress.phase("predicting", source.rows),
        ):
            draft.check_reach(workers)
            open_files = min(at_once, workers.threads // workers.processes, len(layout.parts))
            rows = open_files * max(part.source.rows for part in layout.parts)
            writer.check_footers(rows, 1, runtime, "the contributions of so many columns")
            unknown = workers.map(partial(_write_part, writer, draft, kept_keys, at_once), layout.parts)
        draft.publish(layout.partitions)
    return sum(unknown, UnknownValues())


class _Writer:
    """A writer of Parquet files that have some columns of a source, and then those of the predictions."""

    def __init__(self, model: Model, source: Source, keep: Sequence[str], columns: OutputColumns) -> None:
        self.explainer = Explainer(Predictor(model, columns.leaf), columns.contributions)
        self._model, self._columns, self._rows_at_once = model.for_tasks(), columns, columns.rows_at_once(model)
        self._keep = source.readable(keep)
        source.readable(self.explainer.names)
        if columns.proba and model.is_regression:
            raise BigtreeError("A regression tree has no probabilities; leave out --proba.")
        types = source.as_stored(self._keep).types
        self.schema = pa.schema([*((name, types[name]) for name in self._keep), *columns.fields(model)])
        for name, times in Counter(self.schema.names).items():
            if times > 1:
                raise BigtreeError(f"The output has its own column {name!r}; take that name out of --keep.")

    def check_footers(self, rows: int, threads: int, runtime: Runtime, purpose: str) -> None:
        """Refuse so many rows of contributions that the footers of the open files would take half of the memory.

        Each piece of a batch becomes a row group, and the more columns there are, the fewer rows it has.
        """
        if self.explainer.contributions:
            row_groups = rows // piece_rows(self.explainer, max(2, threads))
            Resources.local(runtime.memory, 1).require(2 * row_groups * len(self.schema) * _FOOTER_BYTES, purpose)

    def write(
        self, file: IO[bytes], source: Source, predictions: Iterator[Explained], progress: Progress = SILENT
    ) -> UnknownValues:
        """Write a source's rows with their predictions, and return the unknown values that they had."""
        # The footer stays in memory to the end, and statistics would add two values of a text for each row group.
        with_statistics = [field.name for field in self.schema if canonical(field.type) != pa.string()]
        unwritten, unknown, done = None, UnknownValues(), 0
        with pq.ParquetWriter(file, self.schema, write_statistics=with_statistics) as writer:
            for batch in source.as_stored(self._keep).batches(self._keep):
                while batch.num_rows:
                    if not unwritten:
                        unwritten = next(predictions)
                        unknown += unwritten.prediction.unknown
                    rows = min(batch.num_rows, len(unwritten), self._rows_at_once)
                    arrays = [*batch[:rows].columns, *self._columns.explained_arrays(self._model, unwritten[:rows])]
                    writer.write_batch(pa.record_batch(arrays, schema=self.schema))
                    batch, unwritten, done = batch[rows:], unwritten[rows:], done + rows
                progress.tasks_done(done, source.rows)
            next(predictions, None)  # lets the last file be checked to its end
        return unknown


def _write_part(writer: _Writer, draft: Draft, kept_keys: Sequence[str], at_once: int, part: Part) -> UnknownValues:
    """Predict the rows of one part, and write its file. A process runs only `at_once` of these tasks at a time."""
    with _semaphores.setdefault(at_once, Semaphore(at_once)):  # A Dask worker may have more threads than that.
        for key in kept_keys:
            part.check_key(key)
        with draft.writing(part.number) as file:
            unknown = writer.write(file, part.source, writer.explainer.predict_all(part.source))
        release_memory()  # Arrow keeps freed memory for this thread, and the next task may run on another.
    return unknown
