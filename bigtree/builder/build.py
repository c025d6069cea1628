"""From the root shard to the whole tree: grow a shard, partition what is still open, and grow the parts."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bigtree.builder.forest import Forest, GrownTree, Growth
from bigtree.builder.grow import grow
from bigtree.builder.in_memory import MemoryScanner
from bigtree.builder.level import Problem
from bigtree.builder.plan import Plan
from bigtree.builder.streamed import StreamedScanner
from bigtree.errors import BigtreeError
from bigtree.lists.shard import Shard, partition
from bigtree.lists.store import Store
from bigtree.workers import INLINE, Workers


class _Job(NamedTuple):
    shard: Shard
    roots: np.ndarray  # [leaf] its node in the forest


def build(problem: Problem, root: Shard, plan: Plan, store: Store, workers: Workers) -> GrownTree:
    builder = _Builder(problem, plan, store, workers, Forest(root.counts))
    job = _Job(root, np.zeros(1, np.int64))
    if problem.may_split(root.counts, depth=0).all():
        if root.rows <= plan.bundle_rows:
            builder.finish_in_memory([job])
        else:
            builder.stream_all(job)
    return builder.forest.finish()


@dataclass
class _Builder:
    problem: Problem
    plan: Plan
    store: Store
    workers: Workers
    forest: Forest
    waiting: list[_Job | Store] = field(default_factory=list)  # Each store lies under the shards that it holds.

    def stream_all(self, root: _Job) -> None:
        self.waiting.append(root)
        while self.waiting:
            item = self.waiting.pop()
            if isinstance(item, Store):
                item.clear()
            else:
                self.finish_in_memory(self._stream(item))

    def finish_in_memory(self, jobs: list[_Job]) -> None:
        jobs, at_once = sorted(jobs, key=lambda job: -job.shard.rows), 32 * self.workers.threads
        for first in range(0, len(jobs), at_once):
            batch = jobs[first : first + at_once]
            name = f"level {batch[0].shard.depth + 1} and below, in memory"
            with self.workers.progress.phase(name, sum(job.shard.rows for job in batch)):
                for job, growth in zip(batch, self.workers.map(self._grow_in_memory, batch), strict=True):
                    self._graft(job.roots, growth)

    def _grow_in_memory(self, job: _Job) -> Growth:
        shard = job.shard.loaded()
        return grow(self.problem, shard, MemoryScanner(self.problem, shard), INLINE)[0]

    def _stream(self, job: _Job) -> list[_Job]:
        """Grow for as long as streaming suits. Large open leaves are left waiting, and small ones are returned."""
        problem, shard, workers, lists = self.problem, job.shard, self.workers, self.store.section()
        growth, level = grow(problem, shard, StreamedScanner(problem, shard, self.plan, lists, workers), workers)
        lists.clear()
        nodes = self._graft(job.roots, growth)
        if not len(level.open):
            return []

        (small, large), parts = self.plan.groups(level), self.store.section()
        with workers.progress.phase("partitioning", shard.rows):
            all_blocks = partition(shard, level.class_list, small + large, parts, workers)
        jobs = [
            _Job(Shard(blocks, level.counts[leaves], level.depth), nodes[-len(level.counts) :][leaves])
            for leaves, blocks in zip(small + large, all_blocks, strict=True)
        ]
        self.waiting += [parts, *jobs[len(small) :]]
        return jobs[: len(small)]

    def _graft(self, roots: np.ndarray, growth: Growth) -> np.ndarray:
        numbers = self.forest.graft(roots, growth)
        if self.forest.nodes > self.plan.max_nodes:
            raise BigtreeError(
                f"The tree has passed {self.plan.max_nodes:,} nodes, which is all that the memory budget holds; "
                "set --max-depth or --min-samples-leaf, or raise --memory."
            )
        return numbers
