"""All that is set up before a tree grows: workers, the work folder, the survey, the plan and the table of keys."""

import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from bigtree.builder.plan import scratch_bytes
from bigtree.builder.site import Site
from bigtree.errors import BigtreeError
from bigtree.lists.ingest import ingest
from bigtree.lists.labelled import Reach
from bigtree.lists.subset import Subset
from bigtree.runtime.options import Runtime
from bigtree.runtime.progress import Progress
from bigtree.runtime.resources import Resources, recycle_buffers, release_memory
from bigtree.runtime.workers import Workers
from bigtree.scoring import rows_of
from bigtree.storage.cache import clear_cache
from bigtree.storage.journal import FORGETFUL, FolderJournal, PassingJournal, digest
from bigtree.storage.location import Location
from bigtree.storage.store import Store
from bigtree.storage.work_folder import WorkFolder, shared_work_folder, temporary_work_folder
from bigtree.training.job import SURVEY_TYPES, Job, SurveyedJob
from bigtree.training.precompile import precompile
from bigtree.training.reach import within_reach
from bigtree.training.summary import DiskWatch
from bigtree.training.trainer import Trainer
from bigtree.version import BUILD


@dataclass(frozen=True)
class Place:
    """Where a job runs."""

    runtime: Runtime
    work_dir: Location | None
    names: list[Location]  # the data as the user named it


class Session(NamedTuple):
    trainer: Trainer
    rows: Subset  # all of the table
    resources: Resources
    disk: DiskWatch


@contextmanager
def session(
    job: Job, place: Place, progress: Progress, many_trees: bool, reach: Reach | None = None
) -> Iterator[Session]:
    runtime, work_dir = place.runtime, place.work_dir
    if runtime.on_cluster and work_dir is None:
        raise BigtreeError("Training on a cluster needs --work-dir, a folder or URL that all workers reach.")
    remote = any(each.is_remote for each in (job.source, job.validation) if each) or not (
        work_dir is None or work_dir.is_local
    )
    with ExitStack() as stack:
        folders = stack.enter_context(ExitStack())  # They outlast the workers, whose tasks use them.
        folder = folders.enter_context(_shared_folder(job, place, work_dir)) if work_dir else None
        workers, resources = stack.enter_context(_workers(runtime, progress, remote))
        if folder:
            widths = [each.dtype.byte_width if pa.types.is_floating(each.dtype) else 1 for each in job.roles.features]
            folder.require_room(
                (job.sample or job.source).rows * sum(widths)
            )  # before the survey tells the true widths
        if folder and runtime.on_cluster:
            validation = job.validation and within_reach(job.validation, folder, workers)
            job = replace(job, source=within_reach(job.source, folder, workers), validation=validation)

        kept = FolderJournal(folder.table, folder, workers) if folder and folder.table else FORGETFUL
        journal = kept.within(job.task, job.sample, reach and uuid.uuid4().hex)
        survey = journal.within("survey").step(SURVEY_TYPES, Store(), lambda _: job.survey(resources, workers))
        surveyed = SurveyedJob(job, survey)
        plan = surveyed.plan(resources)
        if plan.on_disk and not folder:
            folder = folders.enter_context(temporary_work_folder())
        if folder:
            folder.require_room(scratch_bytes(survey.labels.rows, surveyed.problem)[0])
        disk, store = stack.enter_context(DiskWatch(folder)), Store(folder.scratch if folder else None)

        precompile(surveyed, plan, many_trees, workers)
        workers.everywhere(release_memory)
        workers.everywhere(partial(recycle_buffers, 30 * plan.block_rows))
        lists = (
            journal.within(plan.block_rows)
            if work_dir and not reach
            else PassingJournal(store)
            if many_trees
            else FORGETFUL
        )
        data = replace(job.data(survey.labels), reach=reach, complete=False) if reach else job.data(survey.labels)
        codecs = {column.name: codec for column, codec in surveyed.codecs.items()}
        table = ingest(data, survey.labels.classes, codecs, job.roles.group, plan.block_rows, store, lists, workers)
        workers.everywhere(release_memory)

        weight = job.roles.weight if job.validation and job.roles.weight in job.validation.types else None
        held_out = rows_of(job.validation, weight, workers) if job.validation else None
        trainer = Trainer(surveyed, Site(plan, store, workers, lists), journal, held_out)
        yield Session(trainer, Subset.whole(table), resources, disk)


def _shared_folder(job: Job, place: Place, work_dir: Location) -> AbstractContextManager[WorkFolder]:
    roles, files = job.roles, job.source.files
    columns = [roles.targets, roles.features]
    names = [[(column.name, column.categorical) for column in role] for role in columns]
    source = digest([name.identity for name in place.names], names, roles.weight, roles.group)
    state = digest(BUILD, [(file.location.identity, file.stamp) for file in files], columns)
    if not files or not all(file.is_dated for file in files):  # Nothing would tell that they have changed.
        state = uuid.uuid4().hex
    return shared_work_folder(work_dir, source, state, private=not place.runtime.on_cluster)


@contextmanager
def _workers(runtime: Runtime, progress: Progress, remote: bool) -> Iterator[tuple[Workers, Resources]]:
    with runtime.start(progress, remote) as (workers, resources):
        workers.everywhere(clear_cache)  # Copies that a killed run left would hide damage to the originals.
        try:
            yield workers, resources
        finally:
            with suppress(Exception):  # The cluster may be what failed.
                workers.everywhere(clear_cache)
