"""One round of boosting on a sample: its gradients, a tree for each score, and the values of the leaves."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bigtree.builder.children import as_roots
from bigtree.builder.grow import grow
from bigtree.builder.key_tree import KeyTree
from bigtree.builder.level import Level
from bigtree.builder.problem import Problem
from bigtree.builder.scanners.binned import BinnedScanner
from bigtree.builder.scanners.probing import ProbingScanner
from bigtree.builder.splits.records import Splits
from bigtree.builder.statistics.gradients import ROW_STAT_LIMIT, Gradients
from bigtree.builder.sums.scales import FixedPointScales, scale_below_one
from bigtree.builder.workspace import Workspace
from bigtree.lists.keys import BEYOND
from bigtree.lists.randomness import splitmix64
from bigtree.lists.shard import Shard
from bigtree.runtime.kernels.jit import loop
from bigtree.runtime.packing import even_slices, grouped_places
from bigtree.runtime.workers import Workers
from bigtree.training.boosting.losses import Objective, write_extremes, write_means, write_row_stats
from bigtree.training.boosting.rounds import Rounds
from bigtree.training.boosting.sample import Sample
from bigtree.training.boosting.sizes import Sizes
from bigtree.training.boosting.units import weighted_quantile
from bigtree.tree.boosting import IDENTITY
from bigtree.tree.criteria import TINY
from bigtree.tree.monotone import clipped_values
from bigtree.tree.topology import Topology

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

    def grow_round(self, number: int, seed: np.uint64, rate: float, split_cost: float) -> list[Rounds]:
        """Grow a tree for each score, and add its values, times a learning rate, to that score."""
        objective, rows, trees = self._objective, self._sample.rows, list[Rounds]()
        split_params = self._problem.split_params._replace(statistics=Gradients.costing(split_cost))
        problem = replace(self._problem, split_params=split_params)

        def extremes(first: int, stop: int) -> np.ndarray:
            write_means(objective, rows, first, stop)
            write_extremes(objective, rows, first, stop, largest := np.empty((len(rows.scores), 2)))
            return largest

        factors = scale_below_one(np.max(self._by_rows(extremes), axis=0) + _SMALLEST) * ROW_STAT_LIMIT
        seeds = splitmix64(int(seed), np.arange(len(factors)))
        for first in range(0, len(factors), self._at_once):
            some = slice(first, first + self._at_once)
            scanner = ProbingScanner(problem, self._scanner, number % len(problem.attributes), len(seeds[some]))
            grown = self._grow(problem, scanner, first, factors[some], seeds[some])
            trees += self._add_to_scores(grown, scanner.in_vain, first, rate)
        return trees

    def _grow(
        self, problem: Problem, probing: ProbingScanner, first_score: int, factors: np.ndarray, seeds: np.ndarray
    ) -> KeyTree:
        """Grow some trees side by side, given the `factors` of `write_row_stats`."""
        scanner, (_, rows, counts) = self._scanner, self._sample

        def row_stats(first: int, stop: int) -> np.ndarray:
            sums = np.empty((len(factors), 4), np.int64)
            write_row_stats(self._objective, rows, first, stop, counts, first_score, factors, scanner.row_stats, sums)
            return sums

        weight, value = factors[:, 1], factors[:, 0] / factors[:, 1]
        scales = FixedPointScales(weight, value, np.ones(len(seeds)), np.empty((len(seeds), 0)))
        roots = as_roots(scanner.start(problem, np.sum(self._by_rows(row_stats), axis=0), scales), seeds)
        level = Level.first(Shard([], len(rows.targets), len(seeds), 0), roots, problem.may_split(roots.leaves, 0))
        if not len(level.open):
            return KeyTree.of_leaves(roots.leaves.stats)
        return grow(problem, level, probing, self._workspace)[0]

    def _add_to_scores(self, grown: KeyTree, in_vain: np.ndarray, first_score: int, rate: float) -> Iterator[Rounds]:
        """Add the values of some trees to the scores, and yield each. Of one split `in_vain`, only the root stays."""
        shape, is_inner, records, trees = grown.shape, grown.branches > 0, grown.splits.records, grown.shape.root_of
        leaves = self._scanner.leaves_of_rows(trees[~is_inner], np.flatnonzero(~is_inner))[: shape.roots]
        values = self._quantiles(shape, leaves[0], in_vain[0]) if self._objective.quantile else self._steps(grown)
        if self._problem.directions.any():
            directions = np.zeros(grown.nodes, np.int64)
            directions[is_inner] = self._problem.directions[records["column"]] * (records["cut"] != BEYOND)
            values = clipped_values(shape, directions, values)
        is_dropped = in_vain[trees] & (np.arange(len(trees)) >= shape.roots)
        is_inner = is_inner & ~in_vain[trees]
        values[is_dropped] = values[trees[is_dropped]]
        added, scores = (values := values * rate).astype(np.float32), self._sample.rows.scores[first_score:]
        self._by_rows(partial(_add, added, leaves, scores))

        splits = Splits.joined([grown.splits, Splits.none(1)])
        node_to_split = np.where(is_inner, (grown.branches > 0).cumsum(), 0) - 1
        for tree in range(shape.roots):
            inner = is_inner[nodes := np.flatnonzero((trees == tree) & ~is_dropped)]
            first_child = (2 * inner.cumsum() - 1) * inner
            yield Rounds(np.array([len(nodes)]), first_child, values[nodes], splits.take(node_to_split[nodes]))

    def _steps(self, grown: KeyTree) -> np.ndarray:
        """Return each node's value, which lies between its parent's and its own Newton step.

        It moves by the share of the parent's gain that is left after the charge, as in James and Stein's estimate.
        """
        shape, steps, scores = grown.shape, grown.stats.value[:, 0, 0], np.zeros(grown.nodes)
        scores[grown.branches > 0] = grown.splits.records["score"]
        gains = np.bincount(shape.parent, shape.stats.weight * (steps - steps[shape.parent]) ** 2, grown.nodes)
        shares = (scores / gains.clip(min=TINY)).clip(max=1)[shape.parent]
        values = steps.copy() if self._objective.link == IDENTITY else steps.clip(-_LONGEST_STEP, _LONGEST_STEP)
        _shrink(shape.parent, shares, values)
        return values

    def _quantiles(self, shape: Topology, leaves: np.ndarray, is_whole: bool) -> np.ndarray:
        """Return [node] the quantile of its rows' errors, given [row] its leaf. An inner node has its leaves' mean."""
        rows, groups, sums = self._sample.rows, grouped_places(leaves * (not is_whole)), np.zeros(len(shape))
        errors = rows.targets - rows.scores[0]
        sums[list(groups)] = self._workers.map(
            lambda some: weighted_quantile(errors[some], rows.weights[some], self._objective.quantile), groups.values()
        )
        return shape.add_up(sums * shape.stats.weight) / shape.stats.weight

    def _by_rows(self, function: Callable[[int, int], Any]) -> list[Any]:
        """Call a function with the first row and the end of each thread's share of the rows."""
        parts = even_slices(len(self._sample.rows.targets), self._workers.threads)
        return self._workers.map(lambda part: function(part.start, part.stop), parts)


@loop
def _shrink(parents: np.ndarray, shares: np.ndarray, values: np.ndarray) -> None:
    for node in range(len(parents)):
        values[node] = values[parents[node]] + shares[node] * (values[node] - values[parents[node]])


@loop
def _add(values: np.ndarray, leaves: np.ndarray, scores: np.ndarray, first: int, stop: int) -> None:
    for tree in range(len(leaves)):
        for row in range(np.uint64(first), np.uint64(stop)):
            scores[tree, row] += values[leaves[tree, row]]
