"""The losses as kernels: each row's expected target, its gradient and hessian, and its loss.

Targets, scores and weights are single-precision numbers around 1, which `units.py` makes of the table's own.
"""

from typing import NamedTuple

import numpy as np

from bigtree.builder.statistics.gradients import GRADIENT, HESSIAN, ROW_STAT_LIMIT, ROWS, SQUARE
from bigtree.runtime.kernels.exponentials import exp, log
from bigtree.runtime.kernels.jit import inlined, loop
from bigtree.tree.boosting import IDENTITY, LOG, LOGIT

LOSS_BITS = 40  # of the fraction of a row's loss, and of its whole part

_LARGEST_SCORE = 60.0  # under a logarithmic link, so that its exponential fits single precision


class Objective(NamedTuple):
    """A loss with its parameters.

    Attributes:
        power: Under the link `LOG`, that of the mean to which the variance is proportional: 1 is Poisson, 2 gamma.
        quantile: The one to predict, or else 0.
    """

    link: int
    power: float
    quantile: float


class ScoredRows(NamedTuple):
    """Some rows' [row] `targets` and `weights`, and their [score, row] `scores` and the `means` that those predict."""

    targets: np.ndarray
    weights: np.ndarray
    scores: np.ndarray
    means: np.ndarray


@loop
def write_means(objective: Objective, rows: ScoredRows, first: int, stop: int) -> None:
    """Write the means of a range of the rows."""
    places, is_softmax = range(np.uint64(first), np.uint64(stop)), objective.link == LOGIT and len(rows.scores) > 1
    for number in range(len(rows.scores)):
        scores, means = rows.scores[number], rows.means[number]
        if objective.link == IDENTITY:
            for i in places:
                means[i] = scores[i]
        elif objective.link == LOG or is_softmax:
            for i in places:
                means[i] = exp(min(max(scores[i], -_LARGEST_SCORE), _LARGEST_SCORE))
        else:
            for i in places:
                means[i] = 1 / (1 + exp(-scores[i]))
    if is_softmax:
        for i in places:
            total = np.float64(0)
            for number in range(len(rows.means)):
                total += rows.means[number, i]
            for number in range(len(rows.means)):
                rows.means[number, i] = np.float64(rows.means[number, i]) / total


@inlined
def _gradient(objective: Objective, rows: ScoredRows, number: int, i: int) -> tuple[float, float]:
    """Return a row's negative gradient and its expected hessian for one score, each times its weight."""
    target, weight, mean = np.float64(rows.targets[i]), np.float64(rows.weights[i]), np.float64(rows.means[number, i])
    if objective.link == LOGIT:
        return weight * ((target == number + (len(rows.scores) == 1)) - mean), weight * mean * (1 - mean)
    if objective.link == LOG:
        weight *= exp((1 - objective.power) * np.float64(rows.scores[number, i])) if objective.power != 1 else 1.0
        return weight * (target - mean), weight * mean
    if objective.quantile:
        return weight * (objective.quantile - (target < mean)) * (target != mean), weight
    return weight * (target - mean), weight


@loop
def write_extremes(objective: Objective, rows: ScoredRows, first: int, stop: int, largest: np.ndarray) -> None:
    """Write to `largest` [score, 2] the most that a gradient's size and a hessian reach in a range of the rows."""
    for number in range(len(largest)):
        most_gradient = most_hessian = 0.0
        for i in range(np.uint64(first), np.uint64(stop)):
            gradient, hessian = _gradient(objective, rows, number, i)
            most_gradient = abs(gradient) if abs(gradient) > most_gradient else most_gradient
            most_hessian = hessian if hessian > most_hessian else most_hessian
        largest[number, 0], largest[number, 1] = most_gradient, most_hessian


@loop
def write_row_stats(
    objective: Objective,
    rows: ScoredRows,
    first: int,
    stop: int,
    counts: np.ndarray,
    first_score: int,
    factors: np.ndarray,
    row_stats: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Write the `row_stats` [tree, row, statistic] of a range of the rows, and their `sums` [tree, statistic].

    `factors` [tree, 2] turn gradients and hessians into integers. `counts` [row] is empty if each row is one.
    """
    for tree in range(len(factors)):
        stats, total = row_stats[tree], (np.int64(0), np.int64(0), np.int64(0), np.int64(0))
        for i in range(np.uint64(first), np.uint64(stop)):
            gradient, hessian = _gradient(objective, rows, first_score + tree, i)
            gradient, hessian, count = gradient * factors[tree, 0], hessian * factors[tree, 1], 1.0
            square = gradient * gradient * (1 / ROW_STAT_LIMIT)
            if len(counts):
                count, square = min(counts[i], ROW_STAT_LIMIT), square / counts[i]
            a, b, c, d = np.int32(count), np.int32(hessian + 1), np.int32(gradient), np.int32(square + (gradient != 0))
            stats[i, ROWS], stats[i, HESSIAN], stats[i, GRADIENT], stats[i, SQUARE] = a, b, c, d
            total = total[0] + np.int64(a), total[1] + np.int64(b), total[2] + np.int64(c), total[3] + np.int64(d)
        sums[tree, ROWS], sums[tree, HESSIAN], sums[tree, GRADIENT], sums[tree, SQUARE] = total


@loop
def write_priorities(objective: Objective, rows: ScoredRows, priorities: np.ndarray) -> None:
    """Write for each row a number that its chance of being drawn should follow."""
    write_means(objective, rows, 0, len(priorities))
    priorities[:] = 1e-20  # Even if all rows are predicted perfectly, some are drawn.
    for number in range(len(rows.scores)):
        for i in range(np.uint64(len(priorities))):
            gradient, hessian = _gradient(objective, rows, number, i)
            priorities[i] += abs(gradient) + hessian / 2


@loop
def total_loss(objective: Objective, rows: ScoredRows) -> tuple[int, int]:
    """Return the sum of the rows' weighted losses in two integers: its whole part, and its fraction in `LOSS_BITS`."""
    write_means(objective, rows, 0, len(rows.targets))
    whole = fraction = 0
    for i in range(len(rows.targets)):
        loss = min(max(_loss(objective, rows, i) * rows.weights[i], 0.0), 2.0**LOSS_BITS)
        whole, fraction = whole + int(loss), fraction + int((loss - int(loss)) * 2.0**LOSS_BITS)
    return whole, fraction


@inlined
def _loss(objective: Objective, rows: ScoredRows, i: int) -> float:
    target, score, power = np.float64(rows.targets[i]), np.float64(rows.scores[0, i]), objective.power
    if objective.link == LOGIT and len(rows.scores) > 1:
        return -log(rows.means[int(target), i])
    if objective.link == LOGIT:
        return log(1 + exp(-score if target else score))
    if objective.link == IDENTITY:
        return (target - score) * (objective.quantile - (target < score) if objective.quantile else target - score)
    if power == 1:
        return 2 * (target * (log(target) - score - 1) + exp(score))
    if power == 2:
        return 2 * (target * exp(-score) - 1 - log(target) + score)
    own, other = exp((2 - power) * log(target)) * (target > 0), target * exp((1 - power) * score)
    return 2 * (own / (1 - power) / (2 - power) - other / (1 - power) + exp((2 - power) * score) / (2 - power))
