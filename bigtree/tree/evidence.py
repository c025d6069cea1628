"""How much evidence weighted rows give.

A weight says how much a row matters, and adds no evidence. Take each row's distance d from a center, such as the node's
mean. A weighted mean then varies as that of equal rows would, if each had the weight Σw²d² / Σwd². This evidence
unit is 1 without weights. If weights have nothing to do with the target, a node's weight over it is the effective
number of rows, (Σw)² / Σw². A row's class is a vector with one 1, and so has a distance from some class shares.
"""

import numpy as np

from bigtree.tree.criteria import ABSOLUTE, POISSON, SQUARED, TINY, Criterion
from bigtree.tree.stats import Stats
from bigtree.tree.topology import Topology

UNEQUAL = 1e-6  # Weights whose variance is under this share of their squared mean count as equal.
_LARGEST_EXPONENT = 100


def centers_of(stats: Stats, regression: bool) -> np.ndarray:
    """Return each node's [node, target, 1] predicted values, or its [node, target, class] shares."""
    return stats.value if regression else stats.value / stats.weight.clip(min=TINY)[:, None, None]


def weighted_mean_weight(stats: Stats, regression: bool) -> np.ndarray:
    """Return [node] Σw² / Σw, which is the evidence unit if weights have nothing to do with the target."""
    if stats.squares is None:
        return np.ones(len(stats))
    return stats.squares[:, 0, 0] if regression else stats.squares[:, 0].sum(axis=1)


def has_unequal_weights(root: Stats, regression: bool) -> bool:
    """Return whether the rows of a measured node differ in weight, by more than rounding."""
    return bool(weighted_mean_weight(root, regression)[0] > root.weight[0] / root.rows[0] * (1 + UNEQUAL))


def evidence_unit(stats: Stats, criterion: Criterion) -> np.ndarray:
    """Return [node] the weight that counts as one row of evidence, about the node's own center."""
    regression = criterion.is_regression
    unit = weighted_mean_weight(stats, regression).copy()
    if stats.squares is None or (regression and criterion.code != SQUARED):  # Other impurities are not Σwd² / Σw.
        return unit
    plain, weighted = spreads(stats, centers_of(stats, regression), regression)
    # It cannot exceed the node's weight, unless the errors are lost in rounding.
    return np.divide(weighted, plain, out=unit, where=(weighted > 0) & (weighted / stats.weight <= plain))


def spreads(stats: Stats, centers: np.ndarray, regression: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return [node] Σwd² and Σw²d², both over the node's weight. In regression the first needs squared error."""
    own = centers_of(stats, regression)
    if regression:
        plain = (stats.impurity + (own - centers)[:, :, 0] ** 2).mean(axis=1)
        if stats.squares is None:
            return plain, plain
        unit, mean, variance = stats.squares.transpose(2, 0, 1)
        return plain, (unit * (variance + (mean - centers[:, :, 0]) ** 2)).mean(axis=1)
    distances = (1 - centers) ** 2 + ((centers**2).sum(axis=2, keepdims=True) - centers**2)
    squares = own if stats.squares is None else stats.squares
    return (own * distances).sum(axis=(1, 2)), (squares * distances).sum(axis=(1, 2))


def estimated_squares(tree: Topology, criterion: Criterion) -> np.ndarray:
    """Return `Stats.squares` for a saved tree, as if the rows of one class in one leaf weighed the same.

    That is exact for leaves of one row.
    """
    stats, scale = tree.stats, tree.stats.weight[0]  # Squared weights could overflow.
    if criterion.is_regression:
        offsets = (stats.value - stats.value[0])[:, :, 0]
        moments = np.stack([np.ones_like(offsets), offsets, offsets**2 + _variances(stats, criterion)], axis=2)
        sums = moments * ((stats.weight / scale) ** 2 / stats.rows.clip(min=1))[:, None, None]
    else:
        sums = (stats.value / scale) ** 2 / stats.class_rows.clip(min=TINY)
    sums[tree.branches > 0] = 0
    tree.add_up(sums)
    units = sums * scale / (stats.weight / scale).clip(min=TINY)[:, None, None]
    if not criterion.is_regression:
        return units
    mean, mean_square = (sums[:, :, power] / sums[:, :, 0].clip(min=TINY) for power in (1, 2))
    return np.stack([units[:, :, 0], stats.value[0, :, 0] + mean, (mean_square - mean**2).clip(min=0)], axis=2)


def deviations(stats: Stats, criterion: Criterion) -> np.ndarray:
    """Return [node] the standard deviation of the first target or, under absolute error, the mean absolute one."""
    return stats.impurity[:, 0].copy() if criterion.code == ABSOLUTE else np.sqrt(_variances(stats, criterion)[:, 0])


def _variances(stats: Stats, criterion: Criterion) -> np.ndarray:
    """Return [node, target] the variance, which the Poisson loss tells only roughly.

    With a variance of v times the mean, large counts lose v / 2 a row, and rare events `mean × log(v / mean)`.
    """
    if criterion.code != POISSON:
        return stats.impurity
    mean, loss = stats.value[:, :, 0].clip(min=TINY), stats.impurity
    return mean * np.maximum(2 * loss, mean * np.expm1(np.minimum(loss, _LARGEST_EXPONENT * mean) / mean))
