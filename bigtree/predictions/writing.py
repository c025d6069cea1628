"""Write predictions as Parquet: to one file from the driver, or to a folder from the workers."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from bigtree.data.columns.nested import with_leaf_types
from bigtree.data.columns.types import canonical
from bigtree.data.parquet.row_groups import VALUE_BYTES, RowGroupWriter, writing_bytes
from bigtree.data.sources.source import Source
from bigtree.errors import BigtreeError
from bigtree.evaluation.scoring import predictions_in_order, scoring_workers
from bigtree.predictions.output_columns import RULE, OutputColumns
from bigtree.predictions.output_folder import Draft, drafting, refuse_overlap, refuse_removal
from bigtree.predictions.parts import FolderLayout, Part
from bigtree.runtime.progress import SILENT, Progress
from bigtree.runtime.resources import Resources, release_memory
from bigtree.runtime.runtime import Runtime
from bigtree.runtime.workers import Workers
from bigtree.storage.location import Location
from bigtree.storage.output import replacing
from bigtree.tree.model import Model
from bigtree.tree.predict.prediction import Prediction
from bigtree.tree.predict.unknown_values import UnknownValues

_PURPOSE = "an output of so many columns and rows"
_ROW_GROUP_BYTES = 8 << 20  # at least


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
    writer, driver = _Writer(model, source, keep, columns), Resources.local(runtime.memory, threads=1)
    extra = writing_bytes(len(writer.schema), source.rows)
    require = partial(driver.reserving, purpose=f"{_PURPOSE} in one file (a folder needs less)")
    require(extra)
    with (
        scoring_workers(source, runtime, SILENT, not output.is_local, extra) as (workers, _),
        progress.phase("predicting", source.rows),
        replacing(output) as file,
    ):
        predictions = predictions_in_order(writer.predictor, source, workers)
        return writer.write(file, source, predictions, require, progress)


def write_folder(
    model: Model,
    source: Source,
    output: Location,
    keep: Sequence[str],
    columns: OutputColumns,
    runtime: Runtime,
    progress: Progress,
    protected: set[str],
) -> UnknownValues:
    """Do as `write_file` does, with a task and a file for each part of the source, in the source's partitions.

    `protected` has the output's earlier partitions that may be replaced, but not removed.
    """
    refuse_overlap(output, source.locations)  # A glob or a link may have led into it.
    layout, keep = FolderLayout.of(source, output), source.readable(keep)
    # pyarrow refuses a file that has a column of its folder's name, unless it happens to infer the same type.
    writer = _Writer(model, source, [name for name in [*keep, *layout.stored_keys] if name not in layout.keys], columns)
    if taken := {*writer.schema.names} & {*layout.keys}:
        raise BigtreeError(f"The output has its own column {min(taken)!r}, which is a partition key; write one file.")
    refuse_removal(output, protected, layout.partitions)
    kept_keys = [key for key in layout.keys if key in keep]
    extra = writing_bytes(len(writer.schema), max(part.source.rows for part in layout.parts))
    with drafting(output) as draft:
        with (
            scoring_workers(source, runtime, progress, not output.is_local, extra) as (workers, resources),
            progress.phase("predicting", source.rows),
        ):
            draft.check_reach(workers)
            require = partial(resources.reserving, purpose=_PURPOSE)
            require(extra)
            write = partial(_write_part, writer, draft, kept_keys, require)
            if writer.predictor.is_slow and workers.share_memory and len(layout.parts) ** 2 < workers.threads:
                unknown = [write(part, workers) for part in layout.parts]  # So few parts would leave threads idle.
            else:
                unknown = workers.map(write, layout.parts)
        draft.publish(layout.partitions)
    return sum(unknown, UnknownValues())


class _Writer:
    """A writer of Parquet files that have some columns of a source, and then those of the predictions."""

    def __init__(self, model: Model, source: Source, keep: Sequence[str], columns: OutputColumns) -> None:
        self.predictor, self._columns = columns.predictor(model), columns
        self._model, self._rows_at_once = model.for_tasks(), columns.rows_at_once(model)
        self._keep = source.readable(keep)
        source.readable(self.predictor.names)
        if columns.proba and model.is_regression:
            raise BigtreeError(f"The task is {model.task}, which has no probabilities; leave out --proba.")
        types = source.as_stored(self._keep).types
        self._kept_types = [_widened(types[name]) for name in self._keep]
        self.schema = pa.schema([*zip(self._keep, self._kept_types, strict=True), *columns.fields(model)])
        for name, times in Counter(self.schema.names).items():
            if times > 1:
                raise BigtreeError(f"The output has its own column {name!r}; take that name out of --keep.")

    def write(
        self,
        file: IO[bytes],
        source: Source,
        predictions: Iterator[Prediction],
        require: Callable[[int], object],
        progress: Progress = SILENT,
    ) -> UnknownValues:
        """Write a source's rows with their predictions, and return the unknown values that they had."""
        unwritten, unknown, done = None, UnknownValues(), 0
        # Statistics would add two values of a text to the footer for each row group.
        with_statistics = [field.name for field in self.schema if canonical(field.type) != pa.string()]
        with pq.ParquetWriter(file, self.schema, write_statistics=with_statistics) as parquet:
            writer = RowGroupWriter(parquet, _ROW_GROUP_BYTES, self._row_groups, require)
            for batch in source.as_stored(self._keep).batches(self._keep):
                while batch.num_rows:
                    if not unwritten:
                        unwritten = next(predictions)
                        unknown += unwritten.unknown
                    rows = min(batch.num_rows, len(unwritten), self._rows_at_once)
                    writer.write(self._beside(batch[:rows], unwritten[:rows]), VALUE_BYTES * rows * len(self.schema))
                    batch, unwritten, done = batch[rows:], unwritten[rows:], done + rows
                progress.tasks_done(done, source.rows)
            next(predictions, None)  # lets the last file be checked to its end
            writer.flush()
        return unknown

    def _beside(self, kept: pa.RecordBatch, prediction: Prediction) -> pa.RecordBatch:
        """Return all columns of some rows. Rules are still keys, since a row group must have each text only once."""
        arrays = [column.cast(dtype) for column, dtype in zip(kept.columns, self._kept_types, strict=True)]
        return pa.record_batch(arrays + self._columns.arrays(self._model, prediction), self.schema.names)

    def _row_groups(self, table: pa.Table) -> Iterator[pa.Table]:
        """Yield the row groups for the results of `_beside`."""
        if not self._columns.rules:
            yield table
        else:
            for rules in self._columns.rules.in_runs(table[RULE].combine_chunks()):
                yield table[: len(rules)].set_column(self.schema.get_field_index(RULE), RULE, rules)
                table = table[len(rules) :]
        release_memory()  # Arrow keeps freed memory for this thread, and the next task may run on another.


def _widened(dtype: pa.DataType) -> pa.DataType:
    """Return a type whose dictionaries, at any depth, have room for the values of all batches of a row group."""
    return with_leaf_types(
        dtype,
        lambda leaf: pa.dictionary(pa.int32(), leaf.value_type, leaf.ordered) if pa.types.is_dictionary(leaf) else leaf,
    )


def _write_part(
    writer: _Writer,
    draft: Draft,
    kept_keys: Sequence[str],
    require: Callable[[int], object],
    part: Part,
    workers: Workers | None = None,
) -> UnknownValues:
    """Predict the rows of one part, here or on some workers, and write its file."""
    predictor, source = writer.predictor, part.source
    predictions = predictions_in_order(predictor, source, workers) if workers else predictor.predict_all(source)
    for key in kept_keys:
        part.check_key(key)
    with draft.writing(part.number) as file:
        return writer.write(file, source, predictions, require)
