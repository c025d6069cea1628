"""The level loop: SLIQ's breadth-first growth, for all open leaves of a shard at once."""

from typing import Protocol

import numpy as np

from bigtree.builder.forest import Growth
from bigtree.builder.level import Level, Problem
from bigtree.builder.route import route
from bigtree.builder.splits import Splits
from bigtree.lists.shard import Shard
from bigtree.workers import Workers


class Scanner(Protocol):
    """Holds a shard's attribute lists, and is shown its levels in order."""

    def best_splits(self, level: Level) -> Splits:
        """One record for each leaf of the level."""

    def suits(self, level: Level) -> bool:
        """False once the open leaves are better off in shards of their own."""


def grow(problem: Problem, shard: Shard, scanner: Scanner, workers: Workers) -> tuple[Growth, Level]:
    """Grow from the shard's leaves, which are all open. The last level's leaves are the growth's last nodes."""
    level = Level(shard.depth, shard.class_list(), shard.counts, open=np.arange(len(shard.counts)))
    parts, first_node = [], 0
    while True:
        with workers.progress.phase(f"level {level.depth + 1}", level.open_rows):
            splits = scanner.best_splits(level)
            branching, next_level = route(problem, shard, level, splits, workers)
        parts.append(Growth(first_node + np.flatnonzero(splits.found), branching))
        first_node, level = first_node + len(level.counts), next_level
        if not len(level.open) or not scanner.suits(level):
            return Growth.joined(parts), level
