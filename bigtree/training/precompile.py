"""Compile the kernels once, in processes of their own, because the compiler never gives its memory back."""

import fcntl
import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from bigtree.builder.build import build
from bigtree.builder.criteria import Rules
from bigtree.builder.level import Attribute, Problem
from bigtree.builder.plan import Plan
from bigtree.builder.site import Site
from bigtree.builder.subsets import CATEGORICAL, NUMERIC
from bigtree.jit import CACHE_FOLDER
from bigtree.lists.keys import key_type
from bigtree.lists.shard import Block, Shard
from bigtree.runtime.resources import Resources
from bigtree.runtime.workers import INLINE, Workers
from bigtree.storage.store import InMemory, Store

_DONE = Path(CACHE_FOLDER, "compiled")
_STREAMED = {"bundle_rows": 0, "memory_rows": 0}
_STAGES: list[list[dict]] = [[{}], [_STREAMED | {"always_sort": True}, _STREAMED | {"always_refine": True}]]


def precompile(workers: Workers) -> None:
    if not workers.share_memory:
        workers.prelude = compile_once
    elif not _DONE.exists():
        with workers.progress.phase("compiling, which only the first run does", 0):
            compile_once()


@cache
def compile_once() -> None:
    """If this fails, as without a writable cache, each kernel is compiled when it is first called."""
    with suppress(OSError, subprocess.CalledProcessError):
        _DONE.parent.mkdir(parents=True, exist_ok=True)
        with _DONE.with_name("lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
            for stage in range(0 if _DONE.exists() else len(_STAGES)):
                program = f"import bigtree.lean; bigtree.lean.skip_unneeded(); import {__name__} as p; p._run({stage})"
                subprocess.run([sys.executable, "-P", "-c", program], env=environment, capture_output=True, check=True)
            _DONE.touch()


def _run(stage: int) -> None:
    """Grow a tiny tree on keys of every width."""
    random, rows = np.random.default_rng(0), 3000
    attributes = [Attribute(NUMERIC, 2**bits - 2) for bits in (8, 32, 64)]
    attributes += [Attribute(CATEGORICAL, 3), Attribute(CATEGORICAL, 300)]
    labels = random.integers(0, 2, rows, np.uint16)
    for attribute in attributes:
        keys = random.integers(1, attribute.largest_key, rows, key_type(attribute.largest_key))
        shard = Shard([Block(0, InMemory(labels), [InMemory(keys)])], np.bincount(labels)[None], depth=0)
        problem, plan = (
            Problem([attribute], Rules.of("gini", 1), 2, 3, None),
            Plan.of(Resources(2**30, 1), rows, 2, [attribute]),
        )
        for changes in _STAGES[stage]:
            build(problem, shard, Site(replace(plan, **changes), Store(), INLINE))
