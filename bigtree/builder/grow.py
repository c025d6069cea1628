"""The level loop: SLIQ's breadth-first growth, for all open leaves of a shard at once."""

import math
from typing import Protocol

from bigtree.builder.children import next_level, share_rows
from bigtree.builder.choice import choose
from bigtree.builder.growth import Growth
from bigtree.builder.level import Level
from bigtree.builder.problem import Problem
from bigtree.builder.route import route
from bigtree.builder.site import Site
from bigtree.builder.splits import SHARED, Splits
from bigtree.errors import BigtreeError
from bigtree.storage.store import Store

_DEEPEST = 5000  # Such a tree may go on for as many levels as there are rows, and each level reads them all.


class Scanner(Protocol):
    """Holds a shard's attribute lists, and is shown its levels in order."""

    def candidates(self, level: Level) -> Splits:
        """The best split of each open leaf in each contest."""

    def suits(self, level: Level) -> bool:
        """False once the open leaves are better off in shards of their own."""


def grow(problem: Problem, level: Level, scanner: Scanner, site: Site) -> tuple[Growth, Level]:
    """Grow from a shard's first level. The last level's leaves are the growth's last nodes."""
    grown, class_list, copies, plan = list[Growth](), Store(), Store(), site.plan
    while True:
        with site.workers.progress.phase(f"level {level.depth + 1}", level.open_rows):
            parents, splits = choose(problem, level, scanner.candidates(level))
            if not len(parents):
                return Growth.joined([*grown, Growth.of_leaves(level.leaves.stats)]), level.closed()
            plan.check_nodes(level.nodes + int((branches := problem.branches(splits.records)).sum()))

            outdated = [class_list]
            class_list = site.scratch(fits=level.shard.rows <= max(plan.class_list_rows, plan.memory_rows))
            routed = route(problem, level.shard, parents, splits, class_list, site.workers)
            if (splits.records["missing"] == SHARED).any():
                outdated, copies = [*outdated, copies], site.scratch()
                routed = share_rows(problem, routed, splits, copies, site)
            grown.append(Growth.of_level(level.leaves.stats, parents, branches, splits, routed.below))
            level = next_level(problem, level, parents, splits, routed, site.workers)
        for store in outdated:
            store.clear()

        if len(level.open) and level.depth >= _DEEPEST and problem.limits.depth == math.inf:
            raise BigtreeError(
                f"The tree has passed {_DEEPEST:,} levels, as when labels alternate along a row number; "
                "--ignore such a column, or set --max-depth."
            )
        if not len(level.open) or not scanner.suits(level):
            return Growth.joined([*grown, Growth.of_leaves(level.leaves.stats)]), level
