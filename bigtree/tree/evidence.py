"""How much evidence weighted rows give.

A weight says how much a row matters, and adds no evidence. Take each row's distance d from a center, such as the node's
mean. A weighted mean then varies as that of equal rows would, if each had the weight Σw²d² / Σwd². This **evidence
unit** is 1 without weights. If weights have nothing to do with the target, a node's weight over it is the effective
number of rows, (Σw)² / Σw². A row's class is a vector with one 1, and so has a distance from some class shares.
"""

import numpy as np

from bigtree.tree.criteria import SQUARED, TINY, Criterion
from bigtree.tree.stats import Stats

UNEQUAL = 1e-6  # Weights whose variance is under this share of their squared mean count as equal.


def centers_of(stats: Stats, regression: bool) -> np.ndarray:
    """Return each node's [node, target, 1] predicted values, or its [node, target, class] shares."""
    return stats.value if regression else stats.value / stats.weight.clip(min=TINY)[:, None, None]


def weighted_mean_weight(stats: Stats) -> np.ndarray:
    """Return [node] Σw² / Σw in regression, which is the evidence unit if weights have nothing to do with errors."""
    return stats.weight / stats.rows.clip(min=1) if stats.squares is None else stats.squares[:, 0, 0]


def has_unequal_weights(root: Stats, regression: bool) -> bool:
    """Return whether the rows of a measured node differ in weight, by more than rounding."""
    if root.squares is None:
        return False
    squares = root.squares[0, 0, 0] if regression else root.squares[0, 0].sum()
    return bool(squares > root.weight[0] / root.rows[0] * (1 + UNEQUAL))


def evidence_unit(stats: Stats, criterion: Criterion) -> np.ndarray:
    """Return [node] the weight that counts as one row of evidence, about the node's own center."""
    regression = criterion.is_regression
    if stats.squares is None or (regression and criterion.code != SQUARED):
        return weighted_mean_weight(stats)
    plain, weighted = spreads(stats, centers_of(stats, regression), regression)
    return np.divide(weighted, plain, out=stats.weight / stats.rows.clip(min=1), where=(plain > 0) & (weighted > 0))


def spreads(stats: Stats, centers: np.ndarray, regression: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return [node] Σwd² and Σw²d², both over the node's weight. In regression the impurity must be the variance.

    Where the squared weights were not measured, the rows of one class in one node are taken to weigh the same.
    """
    shares = centers_of(stats, regression)
    if regression:
        plain = (stats.impurity + (shares - centers)[:, :, 0] ** 2).mean(axis=1)
        if stats.squares is None:
            return plain, plain * weighted_mean_weight(stats)
        unit, mean, variance = stats.squares.transpose(2, 0, 1)
        return plain, (unit * (variance + (mean - centers[:, :, 0]) ** 2)).mean(axis=1)
    distances = (1 - centers) ** 2 + ((centers**2).sum(axis=2, keepdims=True) - centers**2)
    squares = shares * (stats.value / stats.class_rows.clip(min=TINY)) if stats.squares is None else stats.squares
    return (shares * distances).sum(axis=(1, 2)), (squares * distances).sum(axis=(1, 2))
