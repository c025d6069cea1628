"""Apply a model to files: streamed, within the memory budget, on threads or on a cluster."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from bigtree.data.rows import STRIPE_ROWS, Rows, Weighting
from bigtree.data.sources.source import BATCH_ROWS, BYTES_PER_THREAD, Source, can_read
from bigtree.errors import BigtreeError
from bigtree.evaluation.inputs import open_for_model
from bigtree.evaluation.metrics import Metrics, compute_metrics
from bigtree.evaluation.permutation import permutation_importances
from bigtree.runtime.progress import SILENT, Progress
from bigtree.runtime.resources import Resources
from bigtree.runtime.runtime import Runtime
from bigtree.runtime.workers import Workers
from bigtree.tree.model import Model
from bigtree.tree.predict.prediction import Prediction
from bigtree.tree.predict.predictor import Predictor

_SPAN_ROWS = 1 << 19
_SLICE_ROWS, _SLICES_PER_THREAD = 1 << 14, 2
_VALUES_AT_ONCE, _VALUES_PER_THREAD = 1 << 22, 5 << 18


def evaluate_source(
    model: Model,
    predictor: Predictor,
    source: Source,
    weighting: Weighting,
    by_leaf: bool,
    seed: int | None,
    runtime: Runtime,
    progress: Progress,
) -> Metrics:
    """Return a model's metrics on a source, computed by workers. With a `seed`, they include those of permutation."""
    with scoring_workers(source, _reaching(source, runtime), progress) as (workers, _):
        with progress.phase("evaluating", source.rows):
            metrics = compute_metrics(model, rows_of(source, weighting, workers), by_leaf, predictor=predictor)
        if seed is not None:
            with progress.phase("shuffling", source.rows):
                metrics["permutation"] = permutation_importances(model, predictor, source, weighting, seed, workers)
    return metrics


@contextmanager
def scoring_rows(source: Source, weighting: Weighting, runtime: Runtime, progress: Progress) -> Iterator[Rows]:
    """Start workers, and yield a source's rows in chunks for them. A table in memory is read by local threads."""
    with scoring_workers(source, _reaching(source, runtime), progress) as (workers, _):
        yield rows_of(source, weighting, workers)


@contextmanager
def rows_for(model: Model, data: Any, given: Mapping[str, Any], needed: Sequence[str] = ()) -> Iterator[Rows]:
    """Open labelled data for a model, and yield its rows with those of training's weights and counts that it has."""
    names = [*(label.name for label in model.labels), *model.tested_names, *needed]
    with open_for_model(model, data, given, names) as (source, _):
        if not source.rows:
            raise BigtreeError(f"The data has no rows{' that --filter keeps' * bool(source.condition)}; give some.")
        source.readable(names)
        weighting = Weighting.of(model.settings).present(source.types)
        with scoring_rows(source, weighting, Runtime.of(given), SILENT) as rows:
            yield rows


def rows_of(source: Source, weighting: Weighting, workers: Workers) -> Rows:
    """Return a source's rows in chunks, a task for each, for workers that are running."""
    chunks = [source.only(spans) for spans in workers.chunks(source.spans(BATCH_ROWS))] or [source]
    threads = min(workers.threads, source.rows // STRIPE_ROWS) if workers.share_memory and not source.is_remote else 1
    return Rows(chunks, weighting, workers.map, threads)


@contextmanager
def scoring_workers(
    source: Source, runtime: Runtime, progress: Progress, remote: bool = False, writing_bytes: int = 0
) -> Iterator[tuple[Workers, Resources]]:
    """Start as many workers as have room to read the source, and `writing_bytes` more. Yield their resources too."""
    per_thread = max(BYTES_PER_THREAD, source.task_bytes(len(source.types))) + writing_bytes
    with runtime.start(progress, remote or source.is_remote, per_thread, source.large_footers) as (workers, resources):
        for worker, can_see in workers.everywhere(partial(can_read, source.files[:1])).items():
            if not can_see:
                raise BigtreeError(
                    f"{source.locations[0]} is out of reach of {worker}; put it, or --work-dir, where all share it."
                )
        yield workers, resources


def predictions(predictor: Predictor, source: Source, runtime: Runtime) -> Iterator[Prediction]:
    """Start workers, and yield the predictions for a source's rows in order."""
    with scoring_workers(source, _reaching(source, runtime), Progress()) as (workers, _):
        yield from predictions_in_order(predictor, source, workers)


def predictions_in_order(predictor: Predictor, source: Source, workers: Workers) -> Iterator[Prediction]:
    """Yield the predictions for a source's rows in order, with a bounded number of them in memory.

    The workers take a window of chunks at a time. A row group that alone overfills the window is streamed here.
    """
    if predictor.is_slow and workers.share_memory:
        yield from _predict_in_slices(predictor, source, workers)
        return
    # The threads' memory is part of the budget only if they are in this process.
    most_values = _VALUES_PER_THREAD * (workers.threads if workers.share_memory else 0)
    most_rows = max(_VALUES_AT_ONCE, most_values) // predictor.values_per_row
    chunks = [source.only([span]) for span in source.spans(_SPAN_ROWS)]
    while chunks:
        fitting = int(np.searchsorted(np.cumsum([chunk.rows for chunk in chunks[:1024]]), most_rows))
        window, chunks = chunks[: fitting or 1], chunks[fitting or 1 :]
        if fitting:
            yield from chain.from_iterable(workers.map(partial(_predict_chunk, predictor), window))
        else:
            yield from predictor.predict_all(window[0])


def _predict_in_slices(predictor: Predictor, source: Source, workers: Workers) -> Iterator[Prediction]:
    """Read the rows here, and have threads predict slices of the batches."""
    at_once = _SLICES_PER_THREAD * workers.threads
    fitting = _VALUES_AT_ONCE // predictor.values_per_row // at_once
    rows = max(1, min(_SLICE_ROWS, fitting, math.ceil(source.rows / at_once)))
    batches = source.batches(predictor.names)
    slices = (batch.slice(start, rows) for batch in batches for start in range(0, batch.num_rows, rows))
    while window := list(islice(slices, at_once)):
        yield from chain.from_iterable(workers.map(partial(_predict_batch, predictor), window))


def _reaching(source: Source, runtime: Runtime) -> Runtime:
    """Return a runtime whose workers can read the source. A table in memory is read by local threads."""
    return Runtime() if runtime.on_cluster and not source.files else runtime


def _predict_batch(predictor: Predictor, batch: pa.RecordBatch) -> list[Prediction]:
    return list(predictor.predict(batch))


def _predict_chunk(predictor: Predictor, source: Source) -> list[Prediction]:
    return list(predictor.predict_all(source))
