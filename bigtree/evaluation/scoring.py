"""Apply a model to files: streamed, within the memory budget, on threads or on a cluster."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from bigtree.data.rows import Rows
from bigtree.data.source import BATCH_ROWS, Source, can_read
from bigtree.errors import BigtreeError
from bigtree.evaluation.metrics import Metrics, compute_metrics
from bigtree.evaluation.permutation import permutation_importances
from bigtree.runtime.progress import Progress
from bigtree.runtime.resources import Resources
from bigtree.runtime.runtime import Runtime
from bigtree.runtime.workers import Workers
from bigtree.storage.location import Location
from bigtree.tree.footprint import BYTES_PER_THREAD, Footprint
from bigtree.tree.json_file import load
from bigtree.tree.model import Model
from bigtree.tree.prediction import Prediction
from bigtree.tree.predictor import Predictor

_SPAN_ROWS = 1 << 19
_PIECE_ROWS, _PIECES_PER_THREAD = 1 << 14, 2
_VALUES_AT_ONCE = 1 << 22


def load_within(path: Location, runtime: Runtime) -> tuple[Model, int | None]:
    """Load a model, or refuse it if the memory budget cannot hold it while it is read and applied.

    The second result is the runtime's `threads`, but no more than the budget has room for beside a forest.
    """
    resources = Resources.local(runtime.memory, runtime.threads)
    footprint = Footprint(resources.free, partial(resources.require, purpose=f"the model {path}"))
    model = load(path, footprint)
    if runtime.on_cluster or not model.is_forest:
        return model, runtime.threads
    return model, min(resources.threads, 1 + (resources.free - footprint.size) // BYTES_PER_THREAD)


def evaluate_source(
    model: Model,
    predictor: Predictor,
    source: Source,
    weight: str | None,
    by_leaf: bool,
    seed: int | None,
    runtime: Runtime,
    progress: Progress,
) -> Metrics:
    """Return a model's metrics on a source, computed by workers. With a `seed`, they include those of permutation."""
    with scoring_workers(source, _reaching(source, runtime), progress) as (workers, _):
        with progress.phase("evaluating", source.rows):
            metrics = compute_metrics(model, rows_of(source, weight, workers), by_leaf, predictor=predictor)
        if seed is not None:
            with progress.phase("shuffling", source.rows):
                metrics["permutation"] = permutation_importances(model, predictor, source, weight, seed, workers)
    return metrics


@contextmanager
def scoring_rows(source: Source, weight: str | None, runtime: Runtime, progress: Progress) -> Iterator[Rows]:
    """Start workers, and yield a source's rows in chunks for them. A table in memory is read by local threads."""
    with scoring_workers(source, _reaching(source, runtime), progress) as (workers, _):
        yield rows_of(source, weight, workers)


def rows_of(source: Source, weight: str | None, workers: Workers) -> Rows:
    """Return a source's rows in chunks, a task for each, for workers that are running."""
    return Rows(
        [source.only(spans) for spans in workers.chunks(source.spans(BATCH_ROWS))] or [source], weight, workers.map
    )


@contextmanager
def scoring_workers(
    source: Source, runtime: Runtime, progress: Progress, remote: bool = False
) -> Iterator[tuple[Workers, int]]:
    """Start workers that can read the source, and yield them with the number of tasks that a process has room for."""
    with runtime.start(progress, remote or source.is_remote, BYTES_PER_THREAD) as (workers, resources):
        for worker, can_see in workers.everywhere(partial(can_read, source.files[:1])).items():
            if not can_see:
                raise BigtreeError(
                    f"{source.locations[0]} is out of reach of {worker}; put it, or --work-dir, where all share it."
                )
        yield workers, max(1, resources.free // BYTES_PER_THREAD)


def predictions(predictor: Predictor, source: Source, runtime: Runtime) -> Iterator[Prediction]:
    """Start workers, and yield the predictions for a source's rows in order."""
    with scoring_workers(source, _reaching(source, runtime), Progress()) as (workers, _):
        yield from predictions_in_order(predictor, source, workers)


def predictions_in_order(predictor: Predictor, source: Source, workers: Workers) -> Iterator[Prediction]:
    """Yield the predictions for a source's rows in order, with a bounded number of them in memory.

    The workers take a window of chunks at a time. A row group that alone overfills the window is streamed here.
    """
    most_rows = _VALUES_AT_ONCE // predictor.values_per_row
    if predictor.is_forest and workers.share_memory:
        yield from _predict_in_pieces(predictor, source, workers, most_rows)
        return
    chunks = [source.only([span]) for span in source.spans(_SPAN_ROWS)]
    while chunks:
        fitting = int(np.searchsorted(np.cumsum([chunk.rows for chunk in chunks[:1024]]), most_rows))
        window, chunks = chunks[: fitting or 1], chunks[fitting or 1 :]
        if fitting:
            yield from chain.from_iterable(workers.map(partial(_predict_chunk, predictor), window))
        else:
            yield from predictor.predict_all(window[0])


def _predict_in_pieces(predictor: Predictor, source: Source, workers: Workers, most_rows: int) -> Iterator[Prediction]:
    """Read the rows here, and have threads predict pieces of the batches. A forest takes far longer than reading."""
    at_once = _PIECES_PER_THREAD * workers.threads
    rows = max(1, min(_PIECE_ROWS, most_rows // at_once, math.ceil(source.rows / at_once)))
    batches = source.batches(predictor.names)
    pieces = (batch.slice(start, rows) for batch in batches for start in range(0, batch.num_rows, rows))
    while window := list(islice(pieces, at_once)):
        yield from chain.from_iterable(workers.map(partial(_predict_batch, predictor), window))


def _reaching(source: Source, runtime: Runtime) -> Runtime:
    """Return a runtime whose workers can read the source. A table in memory is read by local threads."""
    return Runtime() if runtime.on_cluster and not source.files else runtime


def _predict_batch(predictor: Predictor, batch: pa.RecordBatch) -> list[Prediction]:
    return list(predictor.predict(batch))


def _predict_chunk(predictor: Predictor, source: Source) -> list[Prediction]:
    return list(predictor.predict_all(source))
