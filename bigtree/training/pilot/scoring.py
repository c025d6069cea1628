"""One task of the pilot: grow a tree or a small forest on some rows of the sample, and score it on the others."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bigtree.builder.build import build
from bigtree.builder.children import measure_roots
from bigtree.builder.key_tree import KeyTree
from bigtree.builder.problem import Problem
from bigtree.builder.workspace import Workspace
from bigtree.lists.class_list import ClassList
from bigtree.lists.randomness import splitmix64
from bigtree.lists.shard import Block, Shard, as_items
from bigtree.params import Params
from bigtree.pruning.mdl import Pruning, make_pruner
from bigtree.runtime.workers import INLINE
from bigtree.storage.journal import NO_JOURNAL
from bigtree.storage.store import InMemory, Store
from bigtree.training.pilot.sample import Sample
from bigtree.training.problems import with_root_limits
from bigtree.training.tree_groups import Table, make_grower
from bigtree.tree.criteria import CRITERIA
from bigtree.tree.evidence import centers_of
from bigtree.tree.smoothing import smoothed_probabilities
from bigtree.tree.topology import Topology

_BATCHES = 32  # of the held-out rows, whose losses are summed apart, to tell how sure a difference is
_TREES, _USUAL_TREES = 3, 50  # that are grown, and of the forest whose loss is estimated from them
_NUMBERS_AT_ONCE = 1 << 18
_LEAST_PROBABILITY = 1e-6


class Trial(NamedTuple):
    """What is grown and, if it is one tree, each pruning and each smoothing with which it is scored."""

    problem: Problem
    params: Params
    prunings: list[Pruning]
    smoothings: list[float]


class Scores(NamedTuple):
    """The losses of some held-out rows.

    A tree of classes has two kinds: the log loss, which minds rare classes, and the squared error, which minds the
    predicted class more. For the latter, a row's class is a vector with one 1.

    Attributes:
        losses: [kind, pruning, smoothing, batch]
        constant: [kind, batch] Those of a single leaf.
        leaves: [pruning] How many one tree has.
    """

    losses: np.ndarray
    constant: np.ndarray
    leaves: np.ndarray


def shard_of(sample: Sample, problem: Problem) -> tuple[Shard, np.ndarray]:
    """Return the shard of a root that has some rows of the sample, and its rows [1, label]."""
    layout, outcomes = problem.layout, None
    labels = np.zeros(len(sample), np.uint16) if layout.row_stats else sample.targets[:, 0].astype(np.uint16)
    if layout.row_stats:
        columns = [sample.targets, sample.weights] if layout.weighted else [sample.targets]
        outcomes = InMemory(as_items(np.column_stack(columns)))
    block = Block(ClassList.of(labels, 1, layout.label_bits, Store()), sample.stored_keys, outcomes, {})
    counts = np.bincount(labels, minlength=1 if layout.row_stats else layout.width)
    return Shard([block], len(sample), 1, layout.label_bits), counts[None]


def score_tree(trial: Trial, grown_on: Sample, held_out: Sample, workspace: Workspace) -> Scores:
    """Grow a tree once, and return its scores under each pruning and smoothing."""
    problem, params, prunings, smoothings = trial
    shard, counts = shard_of(grown_on, problem)
    roots = measure_roots(problem, shard, counts, splitmix64(params["random_state"], 0), INLINE)
    tree = build(with_root_limits(problem, params, roots.leaves.stats), shard, roots, workspace)
    shape, criterion, leaves = tree.shape, CRITERIA[problem.criterion], tree.leaves_of(held_out.stored_keys)
    kept = make_pruner(len(problem.attributes), criterion).under_each(prunings, shape, tree.listed_counts)
    if params["weighted_splits"] is False:
        shape = _with_weights(shape, tree.leaves_of(grown_on.stored_keys), grown_on, problem.layout.regression)

    stays = [np.arange(len(shape)) == 0, *map(shape.reachable, kept)]
    reached = [_nearest_above(shape, each)[leaves] for each in stays]
    losses = np.empty((1 if criterion.losses else 2, len(stays), len(smoothings), _BATCHES))
    batches, targets = _batches_of(held_out), np.arange(problem.layout.targets)
    for place, smoothing in enumerate(smoothings):
        values = shape.stats.value if criterion.losses else smoothed_probabilities(shape, smoothing)
        squares = 0 if criterion.losses else (values**2).sum(axis=2)
        for row, nodes in enumerate(reached):
            if criterion.losses:
                by_kind = [criterion.losses(held_out.targets, values[nodes, :, 0])]
            else:
                likelihoods = values[nodes[:, None], targets, held_out.targets.astype(np.intp)]
                by_kind = [-np.log(likelihoods + _LEAST_PROBABILITY), 1 - 2 * likelihoods + np.take(squares, nodes, 0)]
            losses[:, row, place] = [_summed(each, held_out, batches) for each in by_kind]
    return Scores(losses[:, 1:], losses[:, 0, 0], (np.count_nonzero(stays[1:], axis=1) + 1) // 2)


def _nearest_above(shape: Topology, stays: np.ndarray) -> np.ndarray:
    """Return [node] the lowest of the nodes that stay on its path from the root."""
    ends = np.where(stays, np.arange(len(shape)), shape.parent)
    while not stays[ends].all():
        ends = ends[ends]
    return ends


def _with_weights(shape: Topology, leaves: np.ndarray, rows: Sample, regression: bool) -> Topology:
    """Return a tree of one target that has grown without weights, with the weights and values that those give."""
    width = 2 if regression else shape.stats.value.shape[2]
    sums = np.zeros((len(shape), width))
    if regression:
        np.add.at(sums, leaves, np.column_stack([rows.weights, rows.weights * rows.targets[:, 0]]))
    else:
        np.add.at(sums, (leaves, rows.targets[:, 0].astype(np.intp)), rows.weights)
    for level in reversed(list(shape.levels())[1:]):
        np.add.at(sums, shape.parent[level], sums[level])
    weight, value = (sums[:, 0], sums[:, 1:] / sums[:, :1]) if regression else (sums.sum(axis=1), sums)
    return replace(shape, stats=replace(shape.stats, weight=weight, value=value[:, None]))


def score_forest(trial: Trial, grown_on: Sample, held_out: Sample, workspace: Workspace) -> Scores:
    """Grow a few trees, and return the squared errors of a forest of the usual size.

    The variance among the trees tells how much more of them would gain.
    """
    layout, (shard, counts) = trial.problem.layout, shard_of(grown_on, trial.problem)
    grower = make_grower(trial.problem, trial.params, Table(shard, [0]), counts, workspace)

    def finish(_: int, tree: KeyTree) -> tuple[np.ndarray, np.ndarray]:
        return centers_of(tree.stats, layout.regression), tree.leaves_of(held_out.stored_keys)

    trees = [grower.grow(range(number, number + 1), NO_JOURNAL, finish)[0] for number in range(_TREES)]
    (errors, constant), root = np.empty((2, *held_out.targets.shape)), np.mean([tree[0][0] for tree in trees], axis=0)
    size = max(_NUMBERS_AT_ONCE // root.size, 1)
    for rows in (slice(start, start + size) for start in range(0, len(held_out), size)):
        truth, guesses = held_out.targets[rows, :, None], np.array([values[leaves[rows]] for values, leaves in trees])
        truth = truth if layout.regression else truth == np.arange(layout.width)
        excess = guesses.var(axis=0, ddof=1) * (1 / _TREES - 1 / _USUAL_TREES)
        errors[rows] = ((truth - guesses.mean(axis=0)) ** 2 - excess).sum(axis=2)
        constant[rows] = ((truth - root) ** 2).sum(axis=2)
    losses, constant = (_summed(each, held_out, _batches_of(held_out)) for each in (errors, constant))
    return Scores(losses[None, None, None], constant[None], np.array([len(trees[0][0]) // 2 + 1]))


def _batches_of(rows: Sample) -> np.ndarray:
    return (rows.draws >> np.uint64(32)).astype(np.intp) % _BATCHES


def _summed(losses: np.ndarray, rows: Sample, batches: np.ndarray) -> np.ndarray:
    """Return [batch] the weighted sum of some rows' losses [row, target]."""
    return np.bincount(batches, rows.scoring_weights * losses.sum(axis=1), _BATCHES)
