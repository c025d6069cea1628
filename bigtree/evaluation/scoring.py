"""Apply a model to files: streamed, within the memory budget, on threads or on a cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain

import numpy as np

from bigtree.data.rows import Rows
from bigtree.data.source import BATCH_ROWS, Source, can_read
from bigtree.errors import BigtreeError
from bigtree.evaluation.metrics import Metrics, compute_metrics
from bigtree.runtime.progress import Progress
from bigtree.runtime.resources import Resources
from bigtree.runtime.runtime import Runtime
from bigtree.runtime.workers import Workers
from bigtree.storage.location import Location
from bigtree.tree.footprint import Footprint
from bigtree.tree.json_file import load
from bigtree.tree.model import Model
from bigtree.tree.prediction import Prediction
from bigtree.tree.predictor import Predictor

_BYTES_PER_THREAD = 100 << 20
_SPAN_ROWS = 1 << 19
_VALUES_AT_ONCE = 1 << 22


def load_within(path: Location, runtime: Runtime) -> Model:
    """Load a model, or refuse it if the memory budget cannot hold it while it is read and applied."""
    resources = Resources.local(runtime.memory, threads=1)
    return load(path, Footprint(resources.free, partial(resources.require, purpose=f"the model {path}")))


def evaluate_files(
    model: Model, source: Source, weight: str | None, by_leaf: bool, runtime: Runtime, progress: Progress
) -> Metrics:
    """Return a model's metrics on a source, computed by the runtime's workers."""
    with scoring_rows(source, weight, runtime, progress) as rows, progress.phase("evaluating", source.rows):
        return compute_metrics(model, rows, by_leaf)


@contextmanager
def scoring_rows(source: Source, weight: str | None, runtime: Runtime, progress: Progress) -> Iterator[Rows]:
    """Start workers, and yield a source's rows in chunks for them. A table in memory is read by local threads."""
    with scoring_workers(source, runtime if source.files else Runtime(), progress) as (workers, _):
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
    with runtime.start(progress, remote or source.is_remote, _BYTES_PER_THREAD) as (workers, resources):
        for worker, can_see in workers.everywhere(partial(can_read, source.files[:1])).items():
            if not can_see:
                raise BigtreeError(
                    f"{source.locations[0]} is out of reach of {worker}; put it, or --work-dir, where all share it."
                )
        yield workers, max(1, resources.free // _BYTES_PER_THREAD)


def predictions(predictor: Predictor, source: Source, runtime: Runtime) -> Iterator[Prediction]:
    """Start workers, and yield the predictions for a source's rows in order."""
    with scoring_workers(source, runtime, Progress()) as (workers, _):
        yield from predictions_in_order(predictor, source, workers)


def predictions_in_order(predictor: Predictor, source: Source, workers: Workers) -> Iterator[Prediction]:
    """Yield the predictions for a source's rows in order, with a bounded number of them in memory.

    The workers take a window of chunks at a time. A row group that alone overfills the window is streamed here.
    """
    chunks = [source.only([span]) for span in source.spans(_SPAN_ROWS)]
    most_rows = _VALUES_AT_ONCE // predictor.values_per_row
    while chunks:
        fitting = int(np.searchsorted(np.cumsum([chunk.rows for chunk in chunks[:1024]]), most_rows))
        window, chunks = chunks[: fitting or 1], chunks[fitting or 1 :]
        if fitting:
            yield from chain.from_iterable(workers.map(partial(_predict_chunk, predictor), window))
        else:
            yield from predictor.predict_all(window[0])


def _predict_chunk(predictor: Predictor, source: Source) -> list[Prediction]:
    return list(predictor.predict_all(source))
