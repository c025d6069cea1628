"""A model applied to Parquet files: streamed, within the budget, on threads or on a cluster."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bigtree.data.source import BATCH_ROWS, Source, sees
from bigtree.errors import BigtreeError
from bigtree.runtime.options import Runtime
from bigtree.runtime.progress import Progress
from bigtree.runtime.resources import Resources
from bigtree.runtime.workers import Workers
from bigtree.storage.location import Location
from bigtree.storage.output import check_output, replacing
from bigtree.tree.json_file import load
from bigtree.tree.literals import to_texts
from bigtree.tree.metrics import Tally, measures, tally
from bigtree.tree.model import Model
from bigtree.tree.predictor import Predictor

_MEMORY_PER_FILE_BYTE = 9
_BYTES_PER_THREAD = 100 << 20
_SPAN_ROWS = 1 << 19
_LEAVES_AT_ONCE = 1 << 23
_PROBABILITIES_AT_ONCE = 1 << 20


def load_within(path: Location, runtime: Runtime) -> Model:
    """Refuse a model that the budget cannot hold while it is read."""
    with path.explained("read the model", "check the path"):
        size = path.fs.size(path.path) or 0
    if not path.name.endswith(".parquet"):  # `load` has better words for that mistake.
        Resources.local(runtime.memory, threads=1).require(_MEMORY_PER_FILE_BYTE * size, f"the model {path}")
    return load(path)


def evaluate_files(model: Model, source: Source, runtime: Runtime, progress: Progress) -> dict[str, Any]:
    predictor = Predictor(model)
    names = source.readable([model.target.name, *predictor.names])
    with _workers(source, runtime, progress) as workers, progress.phase("evaluating", source.rows):
        shares = [source.only(spans) for spans in workers.shares(source.spans(BATCH_ROWS))]
        return measures(model, workers.map(partial(_tally, model, predictor, names), shares))


def write_predictions(
    model: Model,
    source: Source,
    output: Location,
    keep: Sequence[str],
    proba: bool,
    leaf: bool,
    runtime: Runtime,
    progress: Progress,
) -> None:
    predictor, keep = Predictor(model), source.readable(keep)
    source.readable(predictor.names)
    kept = source.as_stored(keep)
    schema = _schema(model, [(name, kept.types[name]) for name in keep], proba, leaf)
    check_output(output, source.locations)

    at_once, done = _PROBABILITIES_AT_ONCE // (len(model.classes) if proba else 1), 0
    with (
        _workers(source, runtime, Progress(), not output.is_local) as workers,
        progress.phase("predicting", source.rows),
        replacing(output) as file,
        pq.ParquetWriter(file, schema) as writer,
    ):
        stream, waiting = _leaves_in_order(predictor, source, workers), np.empty(0, np.int64)
        for batch in kept.batches(keep):
            for part in (batch.slice(start, at_once) for start in range(0, batch.num_rows, at_once)):
                while len(waiting) < part.num_rows:
                    waiting = np.append(waiting, next(stream))
                leaves, waiting = np.split(waiting, [part.num_rows])
                columns = [*part.columns, model.classes.take(model.nodes.prediction[leaves])]
                columns += list(model.nodes.probabilities(leaves).T) if proba else []
                writer.write_batch(pa.record_batch(columns + [leaves] * leaf, schema=schema))
            done += batch.num_rows
            progress.tasks_done(done, source.rows)
        next(stream, None)  # lets the last file be checked to its end


@contextmanager
def _workers(source: Source, runtime: Runtime, progress: Progress, remote: bool = False) -> Iterator[Workers]:
    with runtime.start(progress, remote or source.is_remote, _BYTES_PER_THREAD) as (workers, _):
        for worker, can_see in workers.everywhere(partial(sees, source.files[:1])).items():
            if not can_see:
                raise BigtreeError(
                    f"{source.locations[0]} is out of reach of {worker}; put the data where all share it."
                )
        yield workers


def _tally(model: Model, predictor: Predictor, names: list[str], source: Source) -> Tally:
    return tally(model, predictor, source.batches(names))


def _leaves_in_order(predictor: Predictor, source: Source, workers: Workers) -> Iterator[np.ndarray]:
    """Tasks take a window of spans at a time. A row group that alone overfills the window is streamed here."""
    parts = [source.only([span]) for span in source.spans(_SPAN_ROWS)]
    while parts:
        fitting = int(np.searchsorted(np.cumsum([part.rows for part in parts[:1024]]), _LEAVES_AT_ONCE))
        window, parts = parts[: fitting or 1], parts[fitting or 1 :]
        if fitting:
            yield from chain.from_iterable(workers.map(partial(_leaves, predictor), window))
        else:
            yield from map(predictor.leaves, window[0].batches(predictor.names))


def _leaves(predictor: Predictor, source: Source) -> list[np.ndarray]:
    return [predictor.leaves(batch).astype(np.uint32) for batch in source.batches(predictor.names)]


def _schema(model: Model, kept: list[tuple[str, pa.DataType]], proba: bool, leaf: bool) -> pa.Schema:
    fields = [*kept, ("prediction", model.target.dtype)]
    if proba:
        fields += [(f"proba_{name}", pa.float64()) for name in to_texts(model.classes)]
    if leaf:
        fields.append(("leaf", pa.int64()))
    for name, times in Counter(name for name, _ in fields).items():
        if times > 1:
            raise BigtreeError(f"The output has its own column {name!r}; take that name out of --keep.")
    return pa.schema(fields)
