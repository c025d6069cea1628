"""The level loop: SLIQ's breadth-first growth, for all open leaves of a shard at once."""

import math

import numpy as np

from bigtree.builder.children import next_level, share_rows
from bigtree.builder.choice import choose
from bigtree.builder.key_tree import KeyTree
from bigtree.builder.level import Level, Routed
from bigtree.builder.problem import Problem
from bigtree.builder.route import route
from bigtree.builder.scanners.protocol import Scan, Scanner
from bigtree.builder.splits.records import SHARED, Splits
from bigtree.builder.workspace import Workspace
from bigtree.errors import BigtreeError

_DEEPEST = 5000  # A deeper tree may go on for as many levels as there are rows, and each level reads them all.


def grow(problem: Problem, level: Level, scanner: Scanner, workspace: Workspace) -> tuple[KeyTree, Level]:
    """Grow level by level from a shard's first, until no leaf is open or the scanner no longer suits.

    Return the tree and the last level, whose leaves are the tree's last nodes.
    """
    grown = list[KeyTree]()
    while True:
        with workspace.workers.progress.phase(f"level {level.depth + 1}", level.open_rows):
            scan = scanner.scan(level)  # one pass over the attribute lists
            parents, splits = choose(problem, level, scan.candidates)
            if len(parents):
                routed = _route(problem, level, parents, splits, scan, workspace)  # the update of the class list
                grown.append(KeyTree.of_level(problem, level.leaves.stats, parents, splits, routed.below))
                level = next_level(problem, level, parents, splits, routed, workspace.workers)
            else:
                level = level.closed()
        _check_depth(problem, level)
        if not len(level.open) or not scanner.suits(level):
            return KeyTree.joined([*grown, KeyTree.of_leaves(level.leaves.stats)]), level


def _route(
    problem: Problem, level: Level, parents: np.ndarray, splits: Splits, scan: Scan, workspace: Workspace
) -> Routed:
    """Return the rows of the leaves `parents`, sent to their children. The level's own class list is freed."""
    if scan.route:
        return scan.route(parents, splits)
    plan, branches = workspace.plan, int(problem.branches(splits.records).sum())
    plan.check_nodes(level.nodes + branches)
    if problem.split_params.multiway:
        plan.check_branches(branches)
    store = workspace.scratch(fits=level.shard.size <= max(plan.class_list_rows, plan.memory_rows))
    routed = route(problem, level.shard, parents, splits, scan, store, workspace.workers)
    return share_rows(problem, routed, splits, workspace) if (splits.records["missing"] == SHARED).any() else routed


def _check_depth(problem: Problem, level: Level) -> None:
    """Refuse to go on with a tree that has no limit on its depth and seems never to end."""
    if len(level.open) and level.depth >= _DEEPEST and problem.limits.depth == math.inf:
        raise BigtreeError(
            f"The tree has passed {_DEEPEST:,} levels, as when labels alternate along a row number; "
            "--ignore such a column, or set --max-depth."
        )
