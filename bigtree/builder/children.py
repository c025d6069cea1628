"""The leaves of the next level, from the rows that were routed to them."""

from dataclasses import replace

import numpy as np

from bigtree.builder import c45
from bigtree.builder.level import Leaves, Level, Measured, Roots, Routed
from bigtree.builder.measure import measure
from bigtree.builder.problem import Problem
from bigtree.builder.splits.records import SHARED, Splits
from bigtree.builder.workspace import Workspace
from bigtree.lists.keys import BEYOND
from bigtree.lists.randomness import splitmix64
from bigtree.lists.shard import Shard
from bigtree.runtime.packing import starts_of
from bigtree.runtime.workers import Workers
from bigtree.tree.monotone import UNBOUNDED, bounds_of_children
from bigtree.tree.stats import Stats
from bigtree.tree.topology import Topology


def measure_roots(problem: Problem, shard: Shard, counts: np.ndarray, seeds: np.ndarray, workers: Workers) -> Roots:
    """Return the roots of some trees with these seeds, whose shard has `counts` [tree, label] rows."""
    return as_roots(measure(problem, shard, counts, workers), seeds)


def as_roots(measured: Measured, seeds: np.ndarray) -> Roots:
    """Return some measured leaves as the roots of trees with these seeds."""
    priority, bounds = np.full(len(seeds), np.inf), UNBOUNDED.repeat(len(seeds), axis=0)
    leaves = Leaves(*measured, seeds, priority, bounds, np.zeros(len(seeds), np.int64))
    return Roots(leaves, depth=0, top_priorities=np.empty(0))


def share_rows(problem: Problem, routed: Routed, splits: Splits, workspace: Workspace) -> Routed:
    """Return the routed rows with each split's missing rows copied into all its children, as C4.5 wants."""
    plan, workers = workspace.plan, workspace.workers
    weights = measure(problem, routed.shard, routed.counts, workers).stats.weight
    sharing = c45.Sharing.of(problem.branches(splits.records), splits.records["missing"] == SHARED, weights)
    counts = sharing.counts(routed.counts)
    store = workspace.scratch(fits=counts.sum() <= plan.memory_rows)
    blocks = c45.with_copies(routed.shard, sharing, plan.block_rows, store, workers)
    return Routed(Shard(blocks, int(counts.sum()), leaves=len(counts), label_bits=0), counts, routed.below)


def measure_children(
    problem: Problem,
    parents: Leaves,
    branches: np.ndarray,
    directions: np.ndarray,
    routed: Routed,
    workers: Workers,
) -> Leaves:
    """Return the children of some leaves, given [parent] its branches and the monotonic direction of its split."""
    child_to_split = np.arange(len(parents)).repeat(branches)
    child_to_branch = np.arange(len(child_to_split)) - starts_of(branches)[child_to_split]
    if (measured := routed.measured) is None:
        measured = measure(problem, routed.shard, routed.counts, workers, parents.scales.take(child_to_split))
    stats, seeds = measured.stats, splitmix64(parents.seeds[child_to_split], child_to_branch)
    gains = (parents.stats.loss - np.bincount(child_to_split, stats.loss, len(parents))).clip(min=0)
    bounds = bounds_of_children(parents.bounds, branches, directions, problem.statistics.constrained_values(stats))
    priority = np.minimum(parents.priority, gains)[child_to_split]
    return Leaves(*measured, seeds, priority, bounds, idle_splits=np.zeros(len(seeds), np.int64))


def next_level(
    problem: Problem, level: Level, parents: np.ndarray, splits: Splits, routed: Routed, workers: Workers
) -> Level:
    """Measure the children of the leaves `parents`, and return them as a level that says which of them are open."""
    branches, depth = problem.branches(splits.records), level.depth + 1
    directions = problem.directions[splits.records["column"]] * (splits.records["cut"] != BEYOND)
    split_leaves = level.leaves[parents]
    children = measure_children(problem, split_leaves, branches, directions, routed, workers)
    if problem.limits.patience:
        children = replace(children, idle_splits=_idle_splits(problem, split_leaves, splits, children))

    may_split, top_priorities = problem.may_split(children, depth), level.top_priorities
    if max_leaves := problem.limits.leaves:
        top_priorities = np.sort(np.append(top_priorities, children.priority[starts_of(branches)]))[1 - max_leaves :]
        may_split &= _reached_best_first(problem, children, depth, top_priorities, max_leaves)
    return Level(
        routed.shard,
        children,
        depth,
        top_priorities,
        open=np.flatnonzero(may_split),
        parents=parents.repeat(branches),
        in_pairs=len(children) == 2 * len(parents) and not (splits.records["missing"] == SHARED).any(),
        nodes=level.nodes + len(children),
    )


def _idle_splits(problem: Problem, parents: Leaves, splits: Splits, children: Leaves) -> np.ndarray:
    """Return [child] how many splits in a row above it do not pay by themselves."""
    assert problem.mdl
    branches, listed = problem.branches(splits.records), splits.records["listed"] * (not problem.split_params.multiway)
    of_children = np.zeros(len(children), np.int64)
    stumps = Topology(Stats.joined([parents.stats, children.stats]), np.append(branches, of_children))
    is_idle = problem.mdl.idle(stumps, np.append(listed, of_children))[: len(parents)]
    return ((parents.idle_splits + 1) * is_idle).repeat(branches)


def _reached_best_first(
    problem: Problem, leaves: Leaves, depth: int, top_priorities: np.ndarray, max_leaves: int
) -> np.ndarray:
    """Return [leaf] whether best-first growth to `max_leaves` may still split it.

    Such growth never gets to a leaf if enough splits have a higher priority, unless it may skip those as too wide.
    """
    has_enough_splits = len(top_priorities) == max_leaves - 1 and not problem.split_params.multiway
    least = top_priorities[0] if has_enough_splits else -np.inf
    return (leaves.priority >= least) & (depth + 1 < max_leaves)
