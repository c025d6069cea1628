"""Grow the trees of a forest in groups. The builder grows a group side by side, as the roots of one shard.

If the table fits in memory, each task grows a whole group by itself. Otherwise all tasks work on one group, and each
block is read once for all of its trees. Neither the way nor the groups change any tree.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bigtree.builder.build import build
from bigtree.builder.children import measure_roots
from bigtree.builder.key_tree import KeyTree
from bigtree.builder.problem import Problem
from bigtree.builder.workspace import Workspace
from bigtree.lists.bootstrap import Bootstrap
from bigtree.lists.class_list import count_labels
from bigtree.lists.partition import load_whole, without_repeats
from bigtree.lists.randomness import splitmix64
from bigtree.lists.ranks import RankedShard
from bigtree.lists.shard import Block, Shard
from bigtree.runtime.workers import INLINE, Distributed
from bigtree.storage.journal import Journal
from bigtree.storage.store import Store
from bigtree.tree.criteria import ABSOLUTE

_ENTRIES_PER_TASK = 1 << 19  # With fewer, the work in Python for each level would show.
_TASKS_PER_THREAD = 4  # in one round
_SPARE_ROWS = 1.05  # A bootstrap may have more rows than expected.
_HELD_NODES = 0.25  # of the plan's, that the trees of one round may have


class Table(NamedTuple):
    """The rows that all trees draw from.

    Attributes:
        shard: Its class list has each row once, in order.
        first_rows: For each block, the number of its first open row.
    """

    shard: Shard
    first_rows: Distributed[int]


class GroupGrower:
    """Grows the next trees of a forest, as many at once as suits the plan."""

    def __init__(self, problem: Problem, table: Table, bootstrap: Bootstrap, workspace: Workspace) -> None:
        self._problem, self._table, self._bootstrap, self._workspace = problem, table, bootstrap, workspace
        self._ranked: RankedShard | None = None
        plan, self._entries = workspace.plan, bootstrap.expected_rows * _SPARE_ROWS
        leaves = min(self._entries / problem.split_params.min_rows, 2.0 ** min(problem.limits.depth, 64))
        self._most_nodes = self._usual_nodes = 2 * leaves + 1  # of one tree

        task_entries = (
            plan.ranked_entries if problem.scans_ranks else plan.bundle_rows * (table.shard.rows <= plan.bundle_rows)
        )
        self._trees_per_task = int(min(task_entries // self._entries, plan.nodes_in_memory // self._most_nodes))

    def grow(self, trees: range, steps: Journal) -> list[KeyTree]:
        """Return the first few of some trees. `steps` lets a streamed group resume."""
        workers, plan = self._workspace.workers, self._workspace.plan
        most_at_once = 1 if self._problem.limits.leaves else len(trees)  # Best-first growth ranks one tree's leaves.
        if not self._trees_per_task:
            has_room = 1 if self._problem.split_params.code == ABSOLUTE else plan.trees_at_once
            size = min(has_room, most_at_once, plan.max_nodes * 2 * _HELD_NODES // self._most_nodes)
            group = trees[: _evened(len(trees), max(int(size), 1))]
            with steps.until_done(list(group)) as journal:
                return _grow_group(
                    self._problem, self._bootstrap, replace(self._workspace, steps=journal), self._table, group
                )

        size = min(self._trees_per_task, most_at_once, -(-_ENTRIES_PER_TASK // self._entries))
        size = _evened(-(-len(trees) // workers.threads), int(size))
        tasks = min(plan.max_nodes * _HELD_NODES // (size * self._usual_nodes), _TASKS_PER_THREAD * workers.threads)
        tasks = int(max(tasks // workers.threads * workers.threads or tasks, -(-workers.threads // workers.processes)))
        groups = [trees[first : first + size] for first in range(0, len(trees), size)[:tasks]]
        grown = [tree for group in workers.retrying(partial(self._grow_in_tasks, groups)) for tree in group]
        self._usual_nodes = min(1.25 * max(tree.nodes for tree in grown), self._most_nodes)
        return grown

    def _grow_in_tasks(self, groups: list[range]) -> list[list[KeyTree]]:
        """Return the trees of each group, from a task that has the whole table."""
        problem, shard, workers = self._problem, self._table.shard, self._workspace.workers
        workspace = Workspace(self._workspace.plan, Store(), INLINE)
        ranked, self._ranked = self._ranked, None  # It is made anew if it is lost with a worker.
        if problem.scans_ranks and not ranked:
            with workers.progress.phase("sorting columns", shard.rows):
                ranked = self._rank()
        with workers.progress.phase("growing trees", self._bootstrap.expected_rows * sum(map(len, groups))):
            if not ranked:
                return shard.map_whole(partial(_grow_on_copy, problem, self._bootstrap, workspace), groups, workers)
            grown = workers.map(partial(_grow_on_ranks, problem, self._bootstrap, workspace, ranked), groups)
        self._ranked = ranked
        return grown

    def _rank(self) -> RankedShard:
        """Return the ranked table. On a cluster one worker makes and holds it."""
        shard, workers, store = self._table.shard, self._workspace.workers, self._workspace.store
        rank = partial(RankedShard.of, store=store, workers=workers if workers.share_memory else INLINE)
        is_ranked = [attribute.needs_sort for attribute in self._problem.attributes]
        return rank(shard, is_ranked) if workers.share_memory else shard.map_whole(rank, [is_ranked], workers)[0]


def _evened(trees: int, most: int) -> int:
    """Return the size of as few groups of at most so many trees as will do, if they are about equal."""
    return -(-trees // -(-trees // most))


def _grow_on_ranks(
    problem: Problem, bootstrap: Bootstrap, workspace: Workspace, ranked: RankedShard, trees: range
) -> list[KeyTree]:
    grown = _grow_group(problem, bootstrap, workspace, Table(ranked.load(), [0]), trees)
    return [tree.with_keys(ranked.rank_to_key) for tree in grown]


def _grow_on_copy(
    problem: Problem, bootstrap: Bootstrap, workspace: Workspace, shard: Shard, trees: range
) -> list[KeyTree]:
    shard = load_whole(shard)
    first_rows = np.cumsum([0, *(block.class_list.size for block in shard.all_blocks[:-1])])
    return _grow_group(problem, bootstrap, workspace, Table(shard, first_rows.tolist()), trees)


def _grow_group(
    problem: Problem, bootstrap: Bootstrap, workspace: Workspace, table: Table, trees: range
) -> list[KeyTree]:
    """Draw the rows of some trees, and grow those side by side."""
    plan, workers = workspace.plan, workspace.workers
    store = workspace.scratch(fits=len(trees) * bootstrap.expected_rows <= plan.class_list_rows)
    with workers.progress.phase("drawing rows", table.shard.rows):
        blocks = workers.derive(
            partial(_drawn_block, bootstrap, trees, problem.copy_bits, store),
            workers.zip(table.shard.blocks, table.first_rows),
        )
        labels = 1 if problem.layout.row_stats else problem.layout.width
        counts = np.sum(workers.scan(partial(_count, len(trees), labels), blocks), axis=0)
        shard = replace(table.shard, blocks=blocks, leaves=len(trees), entries=int(counts.sum()))
        del blocks
        if problem.split_params.code == ABSOLUTE:  # Medians are found through the class list's words.
            shard = without_repeats(shard, counts[:, 0], plan.block_rows, workspace.store, workers)
        roots = measure_roots(problem, shard, counts, splitmix64(bootstrap.seed, np.array(trees)), workers)
    return build(problem, shard, roots, workspace).separated()


def _drawn_block(bootstrap: Bootstrap, trees: range, copy_bits: int, store: Store, task: tuple[Block, int]) -> Block:
    block, first_row = task
    return block._replace(
        class_list=bootstrap.class_list(block.class_list, first_row, trees, copy_bits, store), rounded={}
    )


def _count(trees: int, labels: int, blocks: Sequence[Block]) -> np.ndarray:
    """Return the rows [tree, label] of some blocks."""
    counts = np.zeros((trees, labels), np.int64)
    for block in blocks:
        count_labels(block.class_list.load(), counts)
    return counts
