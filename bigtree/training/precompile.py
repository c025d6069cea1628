"""Compile the kernels once, in processes of their own, because the compiler never gives its memory back."""

import os
import subprocess
import sys
from contextlib import suppress
from functools import cache, partial

from bigtree.builder.attribute import NUMERIC
from bigtree.params import Params
from bigtree.runtime.jit import CACHE_FOLDER
from bigtree.runtime.kernel_cache import stage_marker
from bigtree.runtime.resources import Resources, limit_recycling, release_memory
from bigtree.training.context import Context
from bigtree.training.presets import needs_held_out_rows
from bigtree.training.survey import Survey
from bigtree.tree.criteria import ABSOLUTE

_PROGRAM = """
import sys, bigtree.runtime.import_guard
bigtree.runtime.import_guard.skip_unneeded()
import bigtree.training.warm_up
bigtree.training.warm_up.run_stage(sys.argv[1])
"""


def precompile(survey: Survey, params: Params, context: Context) -> None:
    """Compile the kernels that this run needs, unless the cache has them.

    Kernels are compiled in **stages**, which `warm_up.run_stage` describes.
    """
    problem, plan, workers = survey.problem(params), survey.plan(params, context.resources), context.workers
    kind = "absolute" if problem.split_params.code == ABSOLUTE else "summed" if problem.layout.row_stats else "counted"
    streams = survey.labels.rows > plan.bundle_rows and kind != "absolute"
    ways = ["in-memory", "streamed"] if streams else ["in-memory"]
    columns = "mixed" if any(attribute.kind != NUMERIC for attribute in problem.attributes) else "numeric"
    holds_out = context.many_trees or params["test_fraction"] or needs_held_out_rows(params) or survey.inputs.validation
    stages = tuple(f"{kind} {way} {columns}" for way in ways)
    if holds_out:
        stages += ("judging",)
    if params["confidence"]:
        stages += ("raising",)
    if not workers.share_memory:
        workers.prelude = partial(_prepare_worker, context.resources, stages)
        stages = tuple(stage for stage in stages if stage == "raising")  # which the driver does
    if CACHE_FOLDER and not all(stage_marker(CACHE_FOLDER, stage).exists() for stage in stages):
        with workers.progress.phase("compiling, which only the first such run does", 0):
            workers.everywhere(release_memory)
            compile_once(stages)


def _prepare_worker(resources: Resources, stages: tuple[str, ...]) -> None:
    """Make a cluster's worker ready for a task. One that joins during the run starts with this."""
    limit_recycling(resources)
    compile_once(stages)


@cache
def compile_once(stages: tuple[str, ...]) -> None:
    """Compile each stage in a process of its own. If that fails, each kernel is compiled when it is first called."""
    import fcntl  # Windows lacks it, and must get as far as the error that says so.

    if CACHE_FOLDER is None:
        return
    with suppress(OSError, subprocess.CalledProcessError):
        CACHE_FOLDER.mkdir(parents=True, exist_ok=True)
        with (CACHE_FOLDER / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
            for stage in stages:
                if not stage_marker(CACHE_FOLDER, stage).exists():
                    command = [sys.executable, "-P", "-c", _PROGRAM, stage]
                    subprocess.run(command, env=environment, capture_output=True, check=True)
                    stage_marker(CACHE_FOLDER, stage).touch()
