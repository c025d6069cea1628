"""Compile the kernels once, in processes of their own, because the compiler never gives its memory back."""

import fcntl
import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from bigtree.builder.build import build
from bigtree.builder.children import root_of
from bigtree.builder.criteria import ABSOLUTE, Rules
from bigtree.builder.plan import Plan
from bigtree.builder.problem import Attribute, Limits, Problem
from bigtree.builder.site import Site
from bigtree.builder.subsets import CATEGORICAL, NUMERIC
from bigtree.builder.sums import Layout
from bigtree.data.rows import Rows
from bigtree.data.tables import TableSource
from bigtree.data.types import Column
from bigtree.jit import CACHE_FOLDER
from bigtree.lists.keys import key_type
from bigtree.lists.shard import Block, Shard
from bigtree.pruning import pessimistic
from bigtree.runtime.resources import Resources
from bigtree.runtime.workers import INLINE, Workers
from bigtree.storage.store import InMemory, Store
from bigtree.training.job import SurveyedJob
from bigtree.tree.metrics import measures
from bigtree.tree.model import Model
from bigtree.tree.nodes import ALL_BRANCHES, Nodes
from bigtree.tree.stats import Stats
from bigtree.tree.target import Target

_STREAMED = {"bundle_rows": 0, "memory_rows": 0}


def precompile(job: SurveyedJob, plan: Plan, judges: bool, workers: Workers) -> None:
    """Only the stages that this job needs. `judges` says that it will apply trees to rows."""
    problem, settings = job.problem, job.settings
    kind = "absolute" if problem.rules.criterion == ABSOLUTE else "summed" if problem.layout.parts else "counted"
    streams = job.survey.labels.rows > plan.bundle_rows and kind != "absolute"
    judges |= bool(settings.test_fraction or settings.needs_held_out_rows or job.job.validation)
    stages = (kind, *[f"{kind}-streamed"] * streams, *["judging"] * judges, *["raising"] * bool(settings.confidence))
    if not workers.share_memory:
        workers.prelude = partial(compile_once, stages)
        stages = tuple(stage for stage in stages if stage == "raising")  # which the driver does
    if not all(Path(CACHE_FOLDER, stage).exists() for stage in stages):
        with workers.progress.phase("compiling, which only the first such run does", 0):
            compile_once(stages)


@cache
def compile_once(stages: tuple[str, ...]) -> None:
    """If this fails, as without a writable cache, each kernel is compiled when it is first called."""
    with suppress(OSError, subprocess.CalledProcessError):
        Path(CACHE_FOLDER).mkdir(parents=True, exist_ok=True)
        with Path(CACHE_FOLDER, "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
            for stage in (each for each in stages if not Path(CACHE_FOLDER, each).exists()):
                program = f"import bigtree.lean as l; l.skip_unneeded(); import {__name__} as p; p._STAGES[{stage!r}]()"
                subprocess.run([sys.executable, "-P", "-c", program], env=environment, capture_output=True, check=True)
                Path(CACHE_FOLDER, stage).touch()


def _grow(criterion: str, plans: list[dict]) -> None:
    """A tiny tree on keys of every width."""
    random, rows, counted = np.random.default_rng(0), 3000, criterion == "gini"
    attributes = [Attribute(NUMERIC, 2**bits - 2) for bits in (8, 32, 64)]
    attributes += [Attribute(CATEGORICAL, 3), Attribute(CATEGORICAL, 300)]
    layout = Layout.of([2] if counted else None, targets=1, weighted=False)
    words, outcomes = random.integers(0, layout.width, rows, np.uint16), [InMemory(random.random(rows))] * (not counted)
    for attribute in attributes:
        keys = InMemory(random.integers(1, attribute.largest_key, rows, key_type(attribute.largest_key)))
        shard = Shard([Block(0, InMemory(words), [keys, *outcomes])], 1, layout.label_bits)
        problem = Problem(
            [attribute], criterion, Rules.of(layout, criterion, rows, 1, False, False, False), Limits(depth=3)
        )
        start, plan = (
            root_of(problem, shard, np.bincount(words)[None], 0, INLINE),
            Plan.of(Resources(2**30, 1), rows, problem),
        )
        for changes in plans:
            build(problem, shard, start, Site(replace(plan, **changes), Store(), INLINE))


def _apply(raising: bool) -> None:
    """A stump to some rows, one of which it blends."""
    rows = Rows([TableSource.of(pa.table({"x": [0.0, 1.0, None], "y": [0, 1, 1]}))])
    stats, target = (
        Stats.of_classes("gini", np.array([[[1, 2]], [[1, 0]], [[0, 2]]])),
        Target("y", pa.int64(), pa.array([0, 1])),
    )
    tests, missing = np.array([0.5, None, None]), np.array([ALL_BRANCHES, 0, 0])
    nodes = Nodes(stats, np.array([2, 0, 0]), np.array([0, -1, -1]), tests, missing, np.zeros(3, bool))
    settings = {"criterion": "gini", "confidence": 0.25, "subtree_raising": True}
    model = Model([target], [Column("x", pa.float64(), False)], settings, nodes)
    if raising:
        pessimistic.prune(model, None)
        pessimistic.prune(model, rows)
    else:
        measures(model, rows)


_BOTH_LISTS = [_STREAMED | {"always_sort": True}, _STREAMED | {"always_refine": True}]
_STAGES = {
    "counted": partial(_grow, "gini", [{}]),
    "counted-streamed": partial(_grow, "gini", _BOTH_LISTS),
    "summed": partial(_grow, "squared_error", [{}]),
    "summed-streamed": partial(_grow, "squared_error", _BOTH_LISTS),
    "absolute": partial(_grow, "absolute_error", [{}]),
    "judging": partial(_apply, raising=False),
    "raising": partial(_apply, raising=True),
}
