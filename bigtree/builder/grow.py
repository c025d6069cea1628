"""The level loop: SLIQ's breadth-first growth, for all open leaves of a shard at once."""

import math
from typing import Protocol

from bigtree.builder.growth import Growth
from bigtree.builder.level import Level, Problem
from bigtree.builder.route import route
from bigtree.builder.site import Site
from bigtree.builder.splits import Splits
from bigtree.errors import BigtreeError
from bigtree.lists.shard import Shard
from bigtree.storage.store import Store

_DEEPEST = 5000  # Such a tree may go on for as many levels as there are rows, and each level reads them all.


class Scanner(Protocol):
    """Holds a shard's attribute lists, and is shown its levels in order."""

    def best_splits(self, level: Level) -> Splits:
        """One record for each leaf of the level."""

    def suits(self, level: Level) -> bool:
        """False once the open leaves are better off in shards of their own."""


def grow(problem: Problem, shard: Shard, scanner: Scanner, site: Site) -> tuple[Growth, Level]:
    """Grow from the shard's leaves, which are all open. The last level's leaves are the growth's last nodes."""
    level, grown, class_list = Level.first(shard), [], Store()
    while True:
        old_class_list, class_list = class_list, site.scratch(fits=shard.rows <= site.plan.class_list_rows)
        with site.workers.progress.phase(f"level {level.shard.depth + 1}", level.open_rows):
            splits = scanner.best_splits(level)
            split_leaves, level = route(problem, level, splits, class_list, site.workers)
        old_class_list.clear()
        grown.append(split_leaves)
        if len(level.open) and level.shard.depth >= _DEEPEST and problem.max_depth == math.inf:
            raise BigtreeError(
                f"The tree has passed {_DEEPEST:,} levels, as when labels alternate along a row number; "
                "--ignore such a column, or set --max-depth."
            )
        if not len(level.open) or not scanner.suits(level):
            return Growth.joined([*grown, Growth.of_leaves(level.counts)]), level
