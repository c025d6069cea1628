"""The level loop: SLIQ's breadth-first growth, for all open leaves of a shard at once."""

from typing import Protocol

import numpy as np

from bigtree.builder.forest import Growth
from bigtree.builder.level import Level, Problem
from bigtree.builder.route import route
from bigtree.builder.site import Site
from bigtree.builder.splits import Splits
from bigtree.lists.shard import Shard
from bigtree.lists.store import Store


class Scanner(Protocol):
    """Holds a shard's attribute lists, and is shown its levels in order."""

    def best_splits(self, level: Level) -> Splits:
        """One record for each leaf of the level."""

    def suits(self, level: Level) -> bool:
        """False once the open leaves are better off in shards of their own."""


def grow(problem: Problem, shard: Shard, scanner: Scanner, site: Site) -> tuple[Growth, Level]:
    """Grow from the shard's leaves, which are all open. The last level's leaves are the growth's last nodes."""
    level, parts, first_node, class_list = Level.first(shard), [], 0, Store()
    while True:
        old_class_list, class_list = class_list, site.scratch(fits=shard.rows <= site.plan.class_list_rows)
        with site.workers.progress.phase(f"level {level.shard.depth + 1}", level.open_rows):
            splits = scanner.best_splits(level)
            branching, next_level = route(problem, level, splits, class_list, site.workers)
        old_class_list.clear()
        parts.append(Growth(first_node + np.flatnonzero(splits.found), branching))
        first_node, level = first_node + len(level.counts), next_level
        if not len(level.open) or not scanner.suits(level):
            return Growth.joined(parts), level
