"""From the root shard to the whole tree: grow a shard, partition what is still open, and grow the parts.

Each partition divides the rows or the leaves, so the recursion stays shallow however deep the tree is.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from bigtree.builder.grow import grow
from bigtree.builder.growth import Growth
from bigtree.builder.in_memory import MemoryScanner
from bigtree.builder.level import Level, Problem
from bigtree.builder.plan import Plan
from bigtree.builder.replay import ReplayingScanner
from bigtree.builder.site import Site
from bigtree.builder.splits import Splits
from bigtree.builder.streamed import StreamedScanner
from bigtree.lists.partition import Part, partition
from bigtree.lists.shard import Block, Shard
from bigtree.runtime.resources import release_memory
from bigtree.runtime.workers import INLINE
from bigtree.storage.journal import FORGETFUL, Journal
from bigtree.storage.store import Store

_RECORDED = [Growth, Splits]
_BUNDLES_PER_STEP = 16  # for each thread
_SHARES = 8

Job = tuple[Part, Journal]


def build(problem: Problem, root: Shard, site: Site) -> Growth:
    if not problem.may_split(root.counts, depth=0).all():
        return Growth.of_leaves(root.counts)
    if root.rows <= site.plan.bundle_rows:
        (growth,) = _finish_bundles(problem, [(Part.whole(root), FORGETFUL)], site)
        return growth
    return _stream(problem, root, site, site.scratch())


def _stream(problem: Problem, shard: Shard, site: Site, own_store: Store) -> Growth:
    """Grow for as long as streaming suits. `own_store` takes its lists, and is cleared before its parts grow."""
    own_site, parts_store, workers = replace(site, store=own_store), site.scratch(), site.workers
    scanner = ReplayingScanner(site.steps, partial(StreamedScanner, problem, shard, own_site))
    growth, level = grow(problem, shard, scanner, own_site)
    small, large = site.plan.groups(level)
    groups, jobs = small + large, []
    if groups:
        with workers.progress.phase("partitioning", shard.rows):
            parts = partition(level.shard, groups, parts_store, workers)
        jobs = [(part, site.steps.within(part.depth, leaves)) for part, leaves in zip(parts, groups, strict=True)]
    places = _nodes_of(growth, level, groups)
    del scanner, level
    own_store.clear()
    workers.everywhere(release_memory)

    scions = chain(_finish_bundles(problem, jobs[: len(small)], site), _stream_parts(problem, jobs[len(small) :], site))
    growth = _graft(growth, places, scions, site.plan)
    parts_store.clear()
    return growth.pruned(problem.pruner)


def _stream_parts(problem: Problem, jobs: list[Job], site: Site) -> Iterator[Growth]:
    for part, steps in jobs:
        if (growth := steps.recall(_RECORDED)) is None:
            store = site.scratch()
            shard = part.gather(site.plan.block_rows, store, site.workers)
            steps.record(growth := _stream(problem, shard, replace(site, lists=FORGETFUL, steps=steps), store))
        yield growth


def _finish_bundles(problem: Problem, jobs: list[Job], site: Site) -> Iterator[Growth]:
    workers, at_once = site.workers, _BUNDLES_PER_STEP * site.workers.threads
    for first in range(0, len(jobs), at_once):
        parts, steps = zip(*jobs[first : first + at_once], strict=True)
        growths = [step.recall(_RECORDED) for step in steps]
        if waiting := sorted((i for i, growth in enumerate(growths) if not growth), key=lambda i: -parts[i].rows):
            name, rows = f"level {parts[0].depth + 1} and below, in memory", sum(parts[i].rows for i in waiting)
            task = partial(_grow_bundle, problem, site.plan, parts[0].blocks)
            with workers.progress.phase(name, rows):
                grown = workers.map(task, [replace(parts[i], blocks=[]) for i in waiting])
            for i, growth in zip(waiting, grown, strict=True):
                growths[i] = growth
                steps[i].record(growth)
        yield from growths


def _grow_bundle(problem: Problem, plan: Plan, blocks: list[Block], part: Part) -> Growth:
    """The blocks come apart, so that they are packed for a cluster only once."""
    return _grow_in_memory(problem, plan, replace(part, blocks=blocks))


def _grow_in_memory(problem: Problem, plan: Plan, part: Part) -> Growth:
    shard = part.gather(part.rows, Store(), INLINE)
    growth, level = grow(problem, shard, MemoryScanner(problem, shard, plan), Site(plan, Store(), INLINE))
    if len(level.open):  # The nodes have outgrown their room, so the rest is grown, and pruned, a share at a time.
        groups = np.array_split(level.open, min(len(level.open), _SHARES))
        parts = partition(level.shard, groups, Store(), INLINE)
        scions = map(partial(_grow_in_memory, problem, plan), parts)
        growth = _graft(growth, _nodes_of(growth, level, groups), scions, plan)
    return growth.pruned(problem.pruner)


def _nodes_of(growth: Growth, last_level: Level, groups: list[np.ndarray]) -> list[np.ndarray]:
    return [len(growth.counts) - len(last_level.counts) + leaves for leaves in groups]


def _graft(growth: Growth, places: list[np.ndarray], scions: Iterable[Growth], plan: Plan) -> Growth:
    nodes, arrived = len(growth.counts), []
    for scion in scions:
        arrived.append(scion)
        plan.check_nodes(nodes := nodes + len(scion.counts))
    return growth.grafted(places, arrived)
