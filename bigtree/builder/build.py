"""From the root shard to the whole tree: grow a shard, partition what is still open, and grow the parts."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bigtree.builder.forest import Forest, GrownTree, Growth
from bigtree.builder.grow import grow
from bigtree.builder.in_memory import MemoryScanner
from bigtree.builder.level import Problem
from bigtree.builder.plan import Plan
from bigtree.builder.site import Site
from bigtree.builder.streamed import StreamedScanner
from bigtree.errors import BigtreeError
from bigtree.lists.partition import Part, partition
from bigtree.lists.shard import Shard
from bigtree.lists.store import Store
from bigtree.workers import INLINE


class _Job(NamedTuple):
    part: Part
    roots: np.ndarray  # [leaf] its node in the forest


def build(problem: Problem, root: Shard, site: Site) -> GrownTree:
    builder, roots = _Builder(problem, site, Forest(root.counts)), np.zeros(1, np.int64)
    if problem.may_split(root.counts, depth=0).all():
        if root.rows <= site.plan.bundle_rows:
            builder.finish_in_memory([_Job(Part.whole(root), roots)])
        else:
            builder.stream(root, roots, site.scratch())
            builder.stream_waiting()
    return builder.forest.finish()


@dataclass
class _Builder:
    problem: Problem
    site: Site
    forest: Forest
    waiting: list[_Job | Store] = field(default_factory=list)  # a stack; each store lies under the parts that it holds

    def stream(self, shard: Shard, roots: np.ndarray, store: Store) -> None:
        """Grow for as long as streaming suits. Then small open leaves are finished, and large ones left waiting."""
        site = replace(self.site, store=store)
        growth, level = grow(self.problem, shard, StreamedScanner(self.problem, shard, site), site)
        nodes = self._graft(roots, growth)[len(roots) :][-len(level.counts) :]
        small, large = site.plan.groups(level)
        jobs, parts = [], self.site.scratch()
        if groups := small + large:
            with site.workers.progress.phase("partitioning", shard.rows):
                pairs = zip(partition(level.shard, groups, parts, site.workers), groups, strict=True)
            jobs = [_Job(part, nodes[leaves]) for part, leaves in pairs]
        del level
        store.clear()
        self.finish_in_memory(jobs[: len(small)])
        self.waiting += [parts, *jobs[len(small) :]]

    def stream_waiting(self) -> None:
        while self.waiting:
            item = self.waiting.pop()
            if isinstance(item, Store):
                item.clear()
            else:
                store = self.site.scratch()
                self.stream(item.part.gather(self.site.plan.block_rows, store, self.site.workers), item.roots, store)

    def finish_in_memory(self, jobs: list[_Job]) -> None:
        workers, task = self.site.workers, partial(_grow_in_memory, self.problem, self.site.plan)
        jobs, at_once = sorted(jobs, key=lambda job: -job.part.rows), 32 * workers.threads
        for first in range(0, len(jobs), at_once):
            parts, all_roots = zip(*jobs[first : first + at_once], strict=True)
            name = f"level {parts[0].depth + 1} and below, in memory"
            with workers.progress.phase(name, sum(part.rows for part in parts)):
                for roots, growth in zip(all_roots, workers.map(task, parts), strict=True):
                    self._graft(roots, growth)

    def _graft(self, roots: np.ndarray, growth: Growth) -> np.ndarray:
        numbers, limit = self.forest.graft(roots, growth), self.site.plan.max_nodes
        if self.forest.nodes > limit:
            raise BigtreeError(
                f"The tree has passed {limit:,} nodes, which is all that the memory budget holds; "
                "set --max-depth or --min-samples-leaf, or raise --memory."
            )
        return numbers


def _grow_in_memory(problem: Problem, plan: Plan, part: Part) -> Growth:
    shard = part.gather(part.rows, Store(), INLINE)
    return grow(problem, shard, MemoryScanner(problem, shard), Site(plan, Store(), INLINE))[0]
