"""All that is set up before a tree grows: workers, the work folder, the survey, the plan and the table of keys."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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
from bigtree.storage.journal import FORGETFUL, FolderJournal, Journal, PassingJournal
from bigtree.storage.location import Location
from bigtree.storage.store import Store
from bigtree.storage.work_folder import SharedFolder, WorkFolder, digest
from bigtree.training.cluster_access import within_reach
from bigtree.training.instruments import DiskWatch
from bigtree.training.job import SURVEY_TYPES, Job, SurveyedJob
from bigtree.training.precompile import precompile
from bigtree.training.trainer import Trainer
from bigtree.version import BUILD


@dataclass(frozen=True)
class Place:
    """Where a job runs."""

    runtime: Runtime
    folder: WorkFolder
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
    runtime, folder, shared = place.runtime, place.folder, isinstance(place.folder, SharedFolder)
    if runtime.on_cluster and not shared:
        raise BigtreeError("Training on a cluster needs --work-dir, a folder or URL that all workers reach.")
    remote = any(each.is_remote for each in (job.source, job.validation) if each) or (
        shared and not folder.scratch.is_local
    )
    with _workers(runtime, progress, remote) as (workers, resources), DiskWatch(folder) as disk:
        journal = FORGETFUL if reach else _journal(job, place, workers)
        if runtime.on_cluster:
            validation = job.validation and within_reach(job.validation, folder, workers)
            job = replace(job, source=within_reach(job.source, folder, workers), validation=validation)
        survey = journal.within("survey").step(SURVEY_TYPES, Store(), lambda _: job.survey(resources, workers))
        surveyed = SurveyedJob(job, survey)
        plan, store = surveyed.plan(resources), Store()
        if plan.on_disk or shared:
            folder.require_room(scratch_bytes(survey.labels.rows, surveyed.problem)[0])
            store = Store(folder.scratch).section()

        precompile(surveyed, plan, many_trees, workers)
        workers.everywhere(release_memory)
        workers.everywhere(partial(recycle_buffers, 30 * plan.block_rows))
        lists = PassingJournal(store) if many_trees and journal is FORGETFUL else journal.within(plan.block_rows)
        data = replace(job.data(None), reach=reach) if reach else job.data(survey.labels)
        codecs = {column.name: codec for column, codec in surveyed.codecs.items()}
        table = ingest(data, survey.labels.classes, codecs, job.roles.group, plan.block_rows, store, lists, workers)
        workers.everywhere(release_memory)

        held_out = (
            rows_of(job.validation, job.validation.optional(job.roles.weight), workers) if job.validation else None
        )
        yield Session(
            Trainer(surveyed, Site(plan, store, workers, lists), journal, held_out),
            Subset.whole(table),
            resources,
            disk,
        )
        if store.folder and store.folder.is_local:  # Gigabytes take a while, so the threads share them.
            workers.map(Location.remove, [store.folder / name for name in store.folder.names()])


def _journal(job: Job, place: Place, workers: Workers) -> Journal:
    """Of these rows and columns, as they now are."""
    roles, files, folder = job.roles, job.source.files, place.folder
    if not isinstance(folder, SharedFolder):
        return FORGETFUL
    names = [[(column.name, column.categorical) for column in role] for role in (roles.targets, roles.features)]
    source = digest([name.identity for name in place.names], job.source.condition, names, roles.weight, roles.group)
    state = digest(
        BUILD, [(file.location.identity, file.stamp, file.keys) for file in files], roles.targets, roles.features
    )
    if not files or not all(file.is_dated for file in files):  # Nothing would tell that they have changed.
        state = uuid.uuid4().hex
    journal = FolderJournal(folder.table(source, state), folder, workers)
    widths = [each.dtype.byte_width if pa.types.is_floating(each.dtype) else 1 for each in roles.features]
    folder.require_room((job.sample or job.source).rows * sum(widths))  # before the survey tells the true widths
    return journal.within(job.task, job.sample)


@contextmanager
def _workers(runtime: Runtime, progress: Progress, remote: bool) -> Iterator[tuple[Workers, Resources]]:
    with runtime.start(progress, remote) as (workers, resources):
        workers.everywhere(clear_cache)  # Copies that a killed run left would hide damage to the originals.
        try:
            yield workers, resources
        finally:
            with suppress(Exception):  # The cluster may be what failed.
                workers.everywhere(clear_cache)
