"""Compile kernels ahead of their use, in processes of their own, because the compiler never gives its memory back."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import cache, partial
from typing import NamedTuple

from bigtree.errors import BigtreeError, cause
from bigtree.params import Params
from bigtree.runtime.kernels.jit import CACHE, COMPILES, FOLDERS, TARGETS
from bigtree.runtime.kernels.kernel_cache import KernelFolder, installed_root
from bigtree.runtime.kernels.targets import Target
from bigtree.runtime.progress import Progress
from bigtree.runtime.resources import MIB, Resources, limit_recycling, release_memory
from bigtree.training.compiling.stages import (
    PILOT,
    PREDICTING,
    PRUNING,
    QUANTILES,
    RAISING,
    all_stages,
    boosting_stages,
    growth_stages,
    wide_stages,
)
from bigtree.training.dataset.survey import Survey
from bigtree.training.run.context import Context
from bigtree.training.settings.experiment import assignment_params
from bigtree.training.settings.presets import is_boosting, needs_held_out_rows, weighs_evidence
from bigtree.training.settings.weights import may_leave_splits_unweighted

_COMPILER_BYTES = 300 * MIB  # the least that each of several processes gets
_UNUSED_OVERHEAD = 120 * MIB  # what a run has not yet loaded of its libraries, or shares with a compiler
_MOST_COMPILERS = 8
_PROGRAM = """
import os, sys, bigtree.runtime.import_guard
bigtree.runtime.import_guard.skip_unneeded()
import bigtree.training.compiling.warm_up
bigtree.training.compiling.warm_up.main(*sys.argv[1:])
os._exit(0)  # Taking the compiler apart would take half a second.
"""


class Compilers(NamedTuple):
    """The processes that compile side by side.

    Attributes:
        ceiling: The resident memory beyond which one starts on no other kernel, and is replaced.
    """

    processes: int
    ceiling: int

    @classmethod
    def within(cls, resources: Resources) -> "Compilers":
        """Return as many as a run has threads and memory for, while it holds no buffers."""
        memory = resources.free + _UNUSED_OVERHEAD
        processes = max(1, min(resources.threads, memory // _COMPILER_BYTES, _MOST_COMPILERS))
        return cls(processes, memory // processes)


def precompile(survey: Survey, params: Params, context: Context) -> None:
    """Compile the kernels that this run may need, unless they are at hand."""
    plan, workers = survey.plan(params, context.resources), context.workers
    rows, problems, stages = survey.labels.rows, [survey.problem(params | {"weighted_splits": None})], tuple[str, ...]()
    if params["weighted_splits"] is False or may_leave_splits_unweighted(params, len(survey.targets), rows):
        problems.append(survey.problem(params | {"weighted_splits": False}))
    if params["treatment"]:
        problems.append(survey.problem(assignment_params(params), survey.targets[1:]))
    if is_boosting(params):
        stages = tuple(boosting_stages(problems.pop()))
    for problem in problems:
        stages += tuple(growth_stages(problem, streams := rows > plan.bundle_rows))
        stages += tuple(wide_stages(problem, rows) if streams else ())
    if weighs_evidence(params) or params["count"]:
        stages += (PILOT,)
    # The pilot's sample has a row for each copy.
    if weighs_evidence(params) and params["count"] and not params["treatment"]:
        stages += tuple(
            growth_stages(survey.problem(params | {"count": None, "weighted_splits": False}), streams=False)
        )
    if context.many_trees or params["test_fraction"] or needs_held_out_rows(params) or survey.inputs.validation:
        stages += (PREDICTING,)
    if params["confidence"]:
        stages += (RAISING,)
    if params["quantile"] and not is_boosting(params):
        stages += (QUANTILES,)
    if params["treatment"] and params["max_leaf_nodes"]:
        stages += (PRUNING,)
    stages = tuple(dict.fromkeys(stages))
    if not workers.share_memory:
        workers.prelude = partial(_prepare_worker, context.resources, stages)
        on_driver = RAISING, PILOT, PRUNING, QUANTILES
        stages = tuple(each for each in stages if each in on_driver or is_boosting(params))
    if _must_compile(stages):
        with workers.progress.phase("compiling, which only the first such run does", 0):
            workers.everywhere(release_memory)
            _fill_cache(stages, context.resources)


def install_kernels(resources: Resources, progress: Progress) -> list[KernelFolder]:
    """Compile every kernel for each baseline that the host runs, and return the folders that hold them."""
    if not COMPILES:
        raise BigtreeError("Nothing is compiled while NUMBA_DISABLE_JIT is set; unset it.")
    root = installed_root()
    folders = [KernelFolder(root / target.name) for target in TARGETS]
    for target, folder in zip(TARGETS, folders, strict=True):
        with progress.phase(f"compiling for {target.cpu}", 0):
            try:
                compile_stages(all_stages(), target, folder, Compilers.within(resources))
                folder.remove_leftovers()
            except OSError as error:
                raise BigtreeError(f"Cannot write {root} ({cause(error)}); compile as the user who owns it.") from error
    return folders


def compile_stages(stages: Sequence[str], target: Target, folder: KernelFolder, compilers: Compilers) -> None:
    """Compile the stages that a folder lacks.

    Raises:
        OSError: The folder cannot be written.
        BigtreeError: A process failed.
    """
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | target.environment
    command = [sys.executable, "-P", "-c", _PROGRAM, str(folder.path), str(compilers.ceiling), *stages]
    with folder.lock("compiling"):
        while not folder.has(*stages):
            _run_side_by_side([command] * min(compilers.processes, len(stages)), environment)


def _run_side_by_side(commands: list[list[str]], environment: dict[str, str]) -> None:
    """Run some compilers to their end, or until this process is stopped."""
    with tempfile.TemporaryFile("w+") as log, ExitStack() as stack:
        running = []
        for command in commands:
            running.append(stack.enter_context(subprocess.Popen(command, env=environment, stdout=log, stderr=log)))
            stack.callback(running[-1].kill)
        if code := next(filter(None, (process.wait() for process in running)), 0):
            log.seek(0)
            reason = log.read().strip().rpartition("\n")[2] or f"exit code {code}"
            raise BigtreeError(f"The kernels could not be compiled ({reason}).")


def _must_compile(stages: tuple[str, ...]) -> bool:
    """Return whether no folder has these stages, and the cache could take them."""
    return bool(CACHE) and not any(folder.has(*stages) for folder in FOLDERS)


def _fill_cache(stages: tuple[str, ...], resources: Resources) -> None:
    """Compile some stages into the cache. If that fails, each kernel is compiled when it is first called."""
    if CACHE:
        with suppress(OSError, BigtreeError):
            compile_stages(stages, TARGETS[0], KernelFolder(CACHE / TARGETS[0].name), Compilers.within(resources))


@cache
def _prepare_kernels(resources: Resources, stages: tuple[str, ...]) -> None:
    """Compile what is missing. Only a worker's first task of a run looks."""
    if _must_compile(stages):
        _fill_cache(stages, resources)


def _prepare_worker(resources: Resources, stages: tuple[str, ...]) -> None:
    """Make a cluster's worker ready for a task. One that joins during the run starts with this."""
    limit_recycling(resources)
    _prepare_kernels(resources, stages)
