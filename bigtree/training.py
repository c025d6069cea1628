"""The whole job, from Parquet to a pruned model."""

import math
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from bigtree.builder.build import build
from bigtree.builder.criteria import Rules
from bigtree.builder.decode import decode
from bigtree.builder.level import Attribute, Problem
from bigtree.builder.plan import Plan
from bigtree.builder.site import Site
from bigtree.builder.subsets import CATEGORICAL, MANY_VALUED, NUMERIC
from bigtree.data.roles import Roles
from bigtree.data.source import Source
from bigtree.data.types import Column
from bigtree.errors import BigtreeError
from bigtree.lists.ingest import ingest
from bigtree.lists.keys import Codec
from bigtree.lists.labelled import read_labels
from bigtree.lists.store import Store, work_folder
from bigtree.lists.survey import FEW_CATEGORIES, choose_codecs
from bigtree.progress import Progress
from bigtree.pruning import METHODS
from bigtree.resources import Resources, peak_memory, recycle_buffers
from bigtree.settings import Settings, in_rows
from bigtree.tree.model import Model
from bigtree.workers import local_workers


@dataclass(frozen=True)
class Summary:
    """What a run did, beyond what the model holds."""

    rows: int
    unlabelled_rows: int
    left_out: dict[str, str]  # column: reason
    grown_nodes: int
    seconds: float
    peak_memory: int  # bytes, of the whole process since it started
    memory_budget: int


def train_model(
    source: Source,
    roles: Roles,
    task: str | None,
    settings: Settings,
    resources: Resources,
    work_dir: Path | None,
    progress: Progress,
) -> tuple[Model, Summary]:
    started = time.perf_counter()
    with work_folder(work_dir) as folder, local_workers(resources.threads, progress) as workers:
        with progress.phase("surveying columns", source.rows):
            data = read_labels(source, roles.target, task)
            found = choose_codecs(data, roles.features, resources.free // resources.threads, workers)
        codecs = {column: codec for column, codec in found.items() if not isinstance(codec, str)}
        left_out = roles.left_out | {column.name: why for column, why in found.items() if isinstance(why, str)}
        if not codecs:
            reasons = "".join(f", {name!r} is {why}" for name, why in list(left_out.items())[:3])
            raise BigtreeError(f"No column is left to learn from ({roles.target.name!r} is the target{reasons}).")

        problem = _problem(codecs, settings, data.rows)
        plan = Plan.of(resources, data.rows, len(data.classes), problem.attributes)
        recycle_buffers(30 * plan.block_rows)
        store = folder if plan.on_disk else Store()
        with progress.phase("reading", data.rows):
            root = ingest(data, {each.name: codec for each, codec in codecs.items()}, plan.block_rows, store, workers)
        grown = build(problem, root, Site(plan, store, workers))
        del root

    with progress.phase("pruning", data.rows):
        nodes = decode(grown, list(codecs.values()), settings.criterion)
        del grown
        model = Model(roles.target, data.classes, list(codecs), asdict(settings), nodes)
        model = replace(model, nodes=METHODS[settings.prune](model))
    seconds = time.perf_counter() - started
    return model, Summary(data.rows, data.unlabelled, left_out, len(nodes), seconds, peak_memory(), resources.memory)


def _problem(codecs: dict[Column, Codec], settings: Settings, rows: int) -> Problem:
    attributes = []
    for column, codec in codecs.items():
        kind = MANY_VALUED if codec.largest > FEW_CATEGORIES else CATEGORICAL
        attributes.append(Attribute(kind if column.categorical else NUMERIC, codec.largest))
    rules = Rules.of(settings.criterion, in_rows(settings.min_samples_leaf, rows))
    return Problem(attributes, rules, in_rows(settings.min_samples_split, rows), settings.max_depth or math.inf)
