"""From routed rows to the next level."""

from dataclasses import replace

import numpy as np

from bigtree.builder.level import Leaves, Level, Start
from bigtree.builder.measure import measure
from bigtree.builder.problem import Problem
from bigtree.builder.route import Routed
from bigtree.builder.site import Site
from bigtree.builder.splits import SHARED, Splits
from bigtree.chance import mixed
from bigtree.lists.copies import Sharing, with_copies
from bigtree.lists.shard import Shard
from bigtree.runtime.workers import Workers
from bigtree.storage.store import Store
from bigtree.tree.shape import stretches

_NO_FRAMES = np.empty((0, 0))


def root_of(problem: Problem, shard: Shard, counts: np.ndarray, seed: int, workers: Workers) -> Start:
    stats, sums, frames = measure(problem, shard, counts, _NO_FRAMES, workers)
    return Start(Leaves(stats, sums, frames, mixed(seed, 0), np.full(1, np.inf)), 0, np.empty(0))


def share_rows(problem: Problem, routed: Routed, splits: Splits, store: Store, site: Site) -> Routed:
    """Hand each split's missing rows to all its children, in the proportion of their weights so far."""
    branches, shared = problem.branches(splits.records), splits.records["missing"] == SHARED
    children, first_child = branches.sum(), branches.cumsum() - branches
    weights = measure(problem, routed.shard, routed.counts, _NO_FRAMES, site.workers).stats.weight[:children]
    owners = np.arange(len(branches)).repeat(branches)
    sharing = Sharing(weights / np.bincount(owners, weights)[owners], first_child[shared], branches[shared])
    counts = routed.counts[:children].copy()
    counts[stretches(sharing.first_heirs, sharing.heirs)] += routed.counts[children:].repeat(sharing.heirs, axis=0)
    store = Store() if site.workers.share_memory and counts.sum() <= site.plan.memory_rows else store
    return routed._replace(
        shard=with_copies(routed.shard, sharing, site.plan.block_rows, store, site.workers), counts=counts
    )


def next_level(
    problem: Problem, level: Level, split: np.ndarray, splits: Splits, routed: Routed, workers: Workers
) -> Level:
    """`split` are the leaves that were."""
    old, branches, leaders = level.leaves[split], problem.branches(splits.records), level.leaders
    owners, first_child = np.arange(len(split)).repeat(branches), branches.cumsum() - branches
    stats, sums, frames = measure(problem, routed.shard, routed.counts, old.frames[owners], workers)
    seeds = mixed(old.seeds[owners], np.arange(len(owners)) - first_child[owners])
    leaves = Leaves(stats, sums, frames, seeds, old.urgency[owners])
    may_split = problem.may_split(leaves, level.depth + 1)

    # Best-first growth never gets to a leaf if enough splits are more urgent, unless it may skip those as too wide.
    if most := problem.limits.leaves:
        urgency = np.minimum(old.urgency, (old.stats.loss - np.bincount(owners, stats.loss, len(old))).clip(min=0))
        leaves, leaders = replace(leaves, urgency=urgency[owners]), np.sort(np.append(leaders, urgency))[1 - most :]
        may_split &= level.depth + 2 < most
        if len(leaders) == most - 1 and not problem.rules.multiway:
            may_split &= leaves.urgency >= leaders[0]

    in_pairs = len(owners) == 2 * len(split) and not (splits.records["missing"] == SHARED).any()
    still_open, nodes = np.flatnonzero(may_split), level.nodes + len(leaves)
    return Level(routed.shard, leaves, level.depth + 1, leaders, still_open, split[owners], in_pairs, nodes)
