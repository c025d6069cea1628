"""The whole job, from Parquet to a pruned model."""

import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import asdict, replace
from functools import partial

import pyarrow as pa

from bigtree.builder.build import build
from bigtree.builder.decode import decode
from bigtree.builder.growth import Growth
from bigtree.builder.plan import Plan, scratch_bytes
from bigtree.builder.site import Site
from bigtree.builder.splits import Splits
from bigtree.errors import BigtreeError
from bigtree.lists.ingest import ingest
from bigtree.pruning import METHODS
from bigtree.runtime.options import Runtime
from bigtree.runtime.progress import Progress
from bigtree.runtime.resources import Resources, peak_memory, recycle_buffers, release_memory
from bigtree.runtime.workers import Workers
from bigtree.storage.cache import clear_cache
from bigtree.storage.journal import FORGETFUL, FolderJournal, Journal, digest
from bigtree.storage.location import Location
from bigtree.storage.store import Store
from bigtree.storage.work_folder import WorkFolder, shared_work_folder, temporary_work_folder
from bigtree.training.job import SURVEY_TYPES, Job, SurveyedJob
from bigtree.training.precompile import precompile
from bigtree.training.reach import within_reach
from bigtree.training.summary import DiskWatch, Stopwatch, Summary
from bigtree.tree.model import Model
from bigtree.version import BUILD


def train_model(
    job: Job, names: list[Location], runtime: Runtime, work_dir: Location | None, progress: Progress
) -> tuple[Model, Summary]:
    """`names` are the data as the user named it."""
    if runtime.on_cluster and work_dir is None:
        raise BigtreeError("Training on a cluster needs --work-dir, a folder or URL that all workers reach.")
    started, stopwatch, files = time.perf_counter(), Stopwatch(progress), job.source.files
    remote = job.source.is_remote or (work_dir is not None and not work_dir.is_local)
    with ExitStack() as stack:
        folder = stack.enter_context(_work_folder(job, names, work_dir, private=not runtime.on_cluster))
        workers, resources = stack.enter_context(_workers(runtime, stopwatch, remote))
        disk = stack.enter_context(DiskWatch(folder))
        widths = [each.dtype.byte_width if pa.types.is_floating(each.dtype) else 1 for each in job.roles.features]
        folder.require_room(job.source.rows * sum(widths))  # before the survey tells the keys' true widths
        if runtime.on_cluster:
            job = replace(job, source=within_reach(job.source, folder, workers))

        journal = FolderJournal(folder.table, folder, workers) if folder.table else FORGETFUL
        step = journal.within("survey", job.task)
        surveyed = SurveyedJob(job, step.step(SURVEY_TYPES, Store(), lambda _: job.survey(resources, workers)))
        plan, step = surveyed.plan(resources), journal.within("tree", asdict(job.settings))
        if (growth := step.recall([Growth, Splits])) is None:  # kept, so that failing to save it loses nothing
            with step.until_done("steps") as steps:
                step.record(growth := _grow(surveyed, plan, folder, journal, steps, workers))
        plan.check_nodes(len(growth.counts))
        worker_peaks = workers.everywhere(peak_memory) if runtime.on_cluster else {}

    labels, grown_nodes = surveyed.survey.labels, len(growth.counts) + growth.pruned_nodes
    with stopwatch.phase("pruning", labels.rows):
        nodes = decode(growth, list(surveyed.codecs.values()), job.settings.criterion)
        del growth
        model = Model(job.roles.target, labels.classes, list(surveyed.codecs), asdict(job.settings), nodes)
        model = replace(model, nodes=METHODS[job.settings.prune](model))
    return model, Summary(
        files=[str(file.location) for file in files],
        rows=labels.rows,
        unlabelled_rows=labels.unlabelled,
        left_out=surveyed.left_out,
        grown_nodes=grown_nodes,
        seconds=time.perf_counter() - started,
        seconds_by_phase=stopwatch.seconds,
        memory_budget=resources.memory,
        peak_memory=peak_memory(),
        peak_memory_by_worker=worker_peaks,
        peak_disk=disk.peak,
    )


def _grow(
    job: SurveyedJob, plan: Plan, folder: WorkFolder, journal: Journal, steps: Journal, workers: Workers
) -> Growth:
    store = Store(folder.scratch if plan.on_disk or folder.table else None)
    if store.folder:
        folder.require_room(scratch_bytes(job.survey.labels.rows, job.problem.attributes)[0])
    precompile(workers)
    workers.everywhere(release_memory)
    workers.everywhere(partial(recycle_buffers, 30 * plan.block_rows))

    codecs, lists = {column.name: codec for column, codec in job.codecs.items()}, journal.within(plan.block_rows)
    root = ingest(job.data, codecs, plan.block_rows, store, lists, workers)
    workers.everywhere(release_memory)
    growth = build(job.problem, root, Site(plan, store, workers, lists, steps))
    release_memory()
    return growth


def _work_folder(
    job: Job, names: list[Location], work_dir: Location | None, private: bool
) -> AbstractContextManager[WorkFolder]:
    if work_dir is None:
        return temporary_work_folder()
    columns = [job.roles.target, *job.roles.features]
    source = digest([name.identity for name in names], [(column.name, column.categorical) for column in columns])
    state = digest(BUILD, [(file.location.identity, file.stamp) for file in job.source.files], columns)
    if not all(file.is_dated for file in job.source.files):  # Nothing would tell that they have changed.
        state = uuid.uuid4().hex
    return shared_work_folder(work_dir, source, state, private)


@contextmanager
def _workers(runtime: Runtime, progress: Progress, remote: bool) -> Iterator[tuple[Workers, Resources]]:
    with runtime.start(progress, remote) as (workers, resources):
        workers.everywhere(clear_cache)  # Copies that a killed run left would hide damage to the originals.
        try:
            yield workers, resources
        finally:
            with suppress(Exception):  # The cluster may be what failed.
                workers.everywhere(clear_cache)
