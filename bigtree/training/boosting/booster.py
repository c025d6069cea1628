"""One round of boosting on a sample: its gradients, a tree for each score, and the values of the leaves."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bigtree.builder.children import as_roots
from bigtree.builder.grow import grow
from bigtree.builder.key_tree import KeyTree
from bigtree.builder.level import Level
from bigtree.builder.problem import Problem
from bigtree.builder.scanners.binned import BinnedScanner
from bigtree.builder.scanners.drawing import DrawingScanner
from bigtree.builder.splits.records import Splits
from bigtree.builder.statistics.gradients import CHANCE_COST, ROW_STAT_LIMIT
from bigtree.builder.sums.scales import FixedPointScales, scale_below_one
from bigtree.builder.workspace import Workspace
from bigtree.lists.keys import BEYOND
from bigtree.lists.randomness import splitmix64
from bigtree.lists.shard import Shard
from bigtree.runtime.kernels.jit import loop
from bigtree.runtime.packing import even_slices, grouped_places
from bigtree.runtime.workers import Workers
from bigtree.training.boosting.losses import Objective, widen_extremes, write_means, write_row_stats
from bigtree.training.boosting.rounds import Rounds
from bigtree.training.boosting.sample import Sample
from bigtree.training.boosting.sizes import Sizes
from bigtree.training.boosting.units import weighted_quantile
from bigtree.tree.boosting import IDENTITY
from bigtree.tree.monotone import clipped_values

_LONGEST_STEP = 3.0  # in a logarithm or in log-odds, where Newton's method overshoots
_SMALLEST = 1e-100  # gradient or hessian that a scale is made for


class Booster:
    """Grows the rounds of one sample, and keeps its scores up to date."""

    def __init__(
        self,
        problem: Problem,
        objective: Objective,
        sample: Sample,
        sizes: Sizes,
        workspace: Workspace,
        workers: Workers,
    ) -> None:
        """`workspace` is that of the level loop, which has no tasks. The `workers` must share this process's memory."""
        self._problem, self._objective, self._sample, self._workspace = problem, objective, sample, workspace
        self._scanner = BinnedScanner(problem, sample.bins, sizes.trees_at_once, sizes.leaves, workers)
        self._workers, self._at_once = workers, sizes.trees_at_once

    def grow_round(self, seed: np.uint64, rate: float) -> list[Rounds]:
        """Grow a tree for each score, and add its values, times a learning rate, to that score."""
        objective, rows, trees = self._objective, self._sample.rows, list[Rounds]()

        def extremes(first: int, stop: int) -> np.ndarray:
            write_means(objective, rows, first, stop)
            widen_extremes(objective, rows, first, stop, largest := np.empty((len(rows.scores), 2)))
            return largest

        factors = scale_below_one(np.max(self._by_rows(extremes), axis=0) + _SMALLEST) * ROW_STAT_LIMIT
        seeds = splitmix64(int(seed), np.arange(len(factors)))
        for first in range(0, len(factors), self._at_once):
            some = slice(first, first + self._at_once)
            trees += self._with_values(self._grow(first, factors[some], seeds[some]), first, rate)
        return trees

    def _grow(self, first_score: int, factors: np.ndarray, seeds: np.ndarray) -> KeyTree:
        """Grow some trees side by side, given the `factors` of `write_row_stats`."""
        problem, scanner, (_, rows, counts) = self._problem, self._scanner, self._sample

        def row_stats(first: int, stop: int) -> np.ndarray:
            sums = np.empty((len(factors), 4), np.int64)
            write_row_stats(self._objective, rows, first, stop, counts, first_score, factors, scanner.row_stats, sums)
            return sums

        weight, value = factors[:, 1], factors[:, 0] / factors[:, 1]
        scales = FixedPointScales(weight, value, np.ones(len(seeds)), np.empty((len(seeds), 0)))
        roots = as_roots(scanner.start(np.sum(self._by_rows(row_stats), axis=0), scales), seeds)
        level = Level.first(Shard([], len(rows.targets), len(seeds), 0), roots, problem.may_split(roots.leaves, 0))
        if not len(level.open):
            return KeyTree.of_leaves(roots.leaves.stats)
        return grow(
            problem, level, DrawingScanner(problem, scanner) if problem.draws_first else scanner, self._workspace
        )[0]

    def _with_values(self, grown: KeyTree, first_score: int, rate: float) -> list[Rounds]:
        """Give the nodes their values, add those to the scores, and return each tree without its idle splits."""
        shape, stats, is_inner, rows = grown.shape, grown.stats, grown.branches > 0, self._sample.rows
        trees, values, keeps_split = np.arange(grown.nodes), np.empty(grown.nodes), np.zeros(grown.nodes, bool)
        longest = np.inf if self._objective.link == IDENTITY else _LONGEST_STEP
        steps = np.column_stack([stats.value[:, 0, 0], stats.weight, stats.impurity[:, 0]])
        _shrink(shape.parent, steps, longest, CHANCE_COST, trees, values, keeps_split)
        leaves = self._scanner.leaves_of_rows(trees[~is_inner], np.flatnonzero(~is_inner))
        if self._objective.quantile:
            values = self._quantiles(grown, keeps_split, leaves[0])
        records = grown.splits.records
        if self._problem.directions.any():
            directions = np.zeros(grown.nodes, np.int64)
            directions[is_inner] = self._problem.directions[records["column"]] * (records["cut"] != BEYOND)
            values = clipped_values(shape, directions, values)
        added = (values := values * rate).astype(np.float32)
        self._by_rows(lambda first, stop: _add(added, leaves[: shape.roots], first, stop, rows.scores[first_score:]))

        is_kept, node_to_split = (
            keeps_split[shape.parent] | (shape.parent == np.arange(grown.nodes)),
            is_inner.cumsum() - 1,
        )
        splits, found = Splits.joined([grown.splits, Splits.none(1)]), []
        for tree in range(shape.roots):
            inner = keeps_split[nodes := np.flatnonzero(is_kept & (trees == tree))]
            of_nodes = splits.take(np.where(inner, node_to_split[nodes], -1))
            found.append(Rounds(np.array([len(nodes)]), (2 * inner.cumsum() - 1) * inner, values[nodes], of_nodes))
        return found

    def _quantiles(self, grown: KeyTree, keeps_split: np.ndarray, leaves: np.ndarray) -> np.ndarray:
        """Return [node] the quantile of its rows' errors, given [row] its leaf. An inner node has its leaves' mean."""
        shape, rows, ends = grown.shape, self._sample.rows, np.arange(grown.nodes)
        for level in list(shape.levels())[1:]:  # Each node is part of the leaf that it ends up in.
            ends[level] = np.where(keeps_split[shape.parent[level]], ends[level], ends[shape.parent[level]])
        errors, groups, sums = rows.targets - rows.scores[0], grouped_places(ends[leaves]), np.zeros(grown.nodes)
        sums[list(groups)] = self._workers.map(
            lambda some: weighted_quantile(errors[some], rows.weights[some], self._objective.quantile), groups.values()
        )
        return (shape.add_up(sums * grown.stats.weight) / grown.stats.weight)[ends]

    def _by_rows(self, function: Callable[[int, int], Any]) -> list[Any]:
        """Call a function with the first row and the end of each thread's share of the rows."""
        parts = even_slices(len(self._sample.bins), self._workers.threads)
        return self._workers.map(lambda part: function(part.start, part.stop), parts)


@loop
def _shrink(
    parents: np.ndarray,
    steps: np.ndarray,
    longest: float,
    cost: float,
    trees: np.ndarray,
    values: np.ndarray,
    keeps_split: np.ndarray,
) -> None:
    """Write each node's tree and value, and mark the splits below which some value changes.

    `steps` [node, 3] has each one's Newton step, its hessians, and its squared gradients over those. A value moves from
    the parent's towards that step by the share of their difference that chance does not explain (James and Stein).
    """
    for node in range(len(parents)):
        parent, is_root = parents[node], parents[node] == node
        before, trees[node] = 0.0 if is_root else values[parent], trees[parent]
        difference = steps[node, 0] - before
        gain, noise = difference * difference * steps[node, 1], cost * max(steps[node, 2], steps[parent, 2])
        values[node] = min(max(before + difference * (1 - noise / gain), -longest), longest) if gain > noise else before
    for node in range(len(parents) - 1, -1, -1):
        if parents[node] != node and (keeps_split[node] or values[node] != values[parents[node]]):
            keeps_split[parents[node]] = True


@loop
def _add(values: np.ndarray, leaves: np.ndarray, first: int, stop: int, scores: np.ndarray) -> None:
    for tree in range(len(leaves)):
        for row in range(np.uint64(first), np.uint64(stop)):
            scores[tree, row] += values[leaves[tree, row]]
