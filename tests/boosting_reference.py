"""Boosting by brute force, as docs/reference/boosting.md describes it, for columns of few values."""

from itertools import combinations

import numpy as np

POWERS = {"poisson": 1, "gamma": 2, "tweedie": 1.5}


def divisions(values):
    """Yield the mask of the left side of every split of a column, in which None is missing."""
    present = sorted({value for value in values if value is not None})
    if present and isinstance(present[0], str | bool):
        subsets = (some for size in range(1, len(present) + 1) for some in combinations(present, size))
    else:
        subsets = (present[:size] for size in range(1, len(present) + 1))
    for some in subsets:
        yield from (np.array([value in side for value in values]) for side in (some, [*some, None]))


def quantile(values, weights, share):
    return np.quantile(values, share, weights=weights, method="inverted_cdf")


def best_split(columns, g, h, rows, cost, least):
    """Return the share of the best split's gain that its charge leaves, and its sides, or None if none gains."""
    best, step = (0, None), g[rows].sum() / h[rows].sum()
    for left in (mask for column in columns for mask in divisions(column[rows])):
        sides = rows[left], rows[~left]
        if min(map(len, sides)) >= least:
            share, squares = h[sides[0]].sum() / h[rows].sum(), [(g[side] ** 2).sum() for side in sides]
            variance = max(squares[0] * (1 - share) ** 2 + squares[1] * share**2, sum(squares) * share * (1 - share))
            deviation, size = (g - step * h)[sides[0]].sum(), h[rows].sum() * share * (1 - share)
            if (score := (deviation**2 - cost * variance) / size) > best[0]:
                best = score, (1 - cost * variance / deviation**2, sides)
    return best[1]


def leaves(columns, g, h, rows, value, cost, depth, least, longest, probed=None):
    """Yield the rows and the value of each leaf below a node. A root has a column to try if no split pays."""
    split = best_split(columns, g, h, rows, cost, least) if depth else None
    if split is None and probed is not None:
        _, sides = best_split([probed], g, h, rows, -(2**-10), least)
        split = (0, sides) if any(best_split(columns, g, h, side, cost, least) for side in sides) else None
    if split is None:
        yield rows, value
    for side in split[1] if split else ():
        own = np.clip(g[side].sum() / h[side].sum(), -longest, longest)
        yield from leaves(columns, g, h, side, value + split[0] * (own - value), cost, depth - 1, least, longest)


def means_of(scores, loss):
    if loss == "log":
        return np.exp(scores) / (np.exp(scores).sum(axis=0) + (len(scores) == 1))
    return np.exp(scores) if loss in POWERS else scores.copy()


def boosted(table, loss, rounds, rate, depth, least, share=0.5):
    """Return what is predicted for the rows of a table: [score, row] the probabilities or the values."""
    columns = [np.array(table[name].to_pylist(), object) for name in table.column_names if name not in ("y", "w")]
    y, w = table["y"].to_numpy(), table["w"].to_numpy() if "w" in table.column_names else np.ones(len(table))
    targets = (y == np.unique(y)[:, None])[int(len(set(y)) == 2) :] if loss == "log" else y[None]
    start = np.array([quantile(y, w, share)]) if loss == "quantile" else targets @ w / w.sum()
    if loss not in ("squared", "quantile"):
        start = np.log(start / (1 - start) if loss == "log" and len(start) == 1 else start)
    scores, longest = start[:, None].repeat(len(y), axis=1), np.inf if loss in ("squared", "quantile") else 3
    for done in range(rounds):
        cost = 0.7 * len(y).bit_length() / (1 + done * rate / 10) ** 2
        for target, mean, score in zip(targets, means_of(scores, loss), scores, strict=True):
            g, h = target - mean, mean * (1 - mean) if loss == "log" else np.ones(len(y))
            if loss in POWERS:
                g, h = g * mean ** (1 - POWERS[loss]), mean ** (2 - POWERS[loss])
            if loss == "quantile":
                g = (share - (target < mean)) * (target != mean)
            root = np.clip(g @ w / (h @ w), -longest, longest)
            limits = cost, depth, least, longest, columns[done % len(columns)]
            for rows, value in leaves(columns, g * w, h * w, np.arange(len(y)), root, *limits):
                score[rows] += rate * (quantile((y - mean)[rows], w[rows], share) if loss == "quantile" else value)
    return means_of(scores, loss)
