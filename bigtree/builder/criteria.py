"""How a split is scored.

The **purity** of a set of rows is minus their number times their impurity, give or take a constant for each row.
It is a convex function of the class counts, made of one **term** for each class. A split's **score** is the sum
of its two sides' purities, so the best split of a leaf has the highest score.

Every score that decides something comes from `split_score`, which sees only integer counts. That is why the tree
does not depend on the order in which rows arrive.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from bigtree.jit import step

GINI, ENTROPY = range(2)
CRITERIA = {"gini": GINI, "entropy": ENTROPY}

_TABLE_SIZE = 1 << 16


class Rules(NamedTuple):
    """What kernels need to know to judge a split."""

    criterion: int
    min_leaf: int
    entropy_terms: np.ndarray

    @classmethod
    def of(cls, criterion: str, min_leaf: int) -> "Rules":
        return cls(CRITERIA[criterion], min_leaf, _entropy_terms() if criterion == "entropy" else np.empty(0))


@step
def rows_in(counts: np.ndarray) -> int:
    rows = 0
    for label in range(len(counts)):
        rows += counts[label]
    return rows


@step
def commonest(counts: np.ndarray) -> int:
    best = 0
    for label in range(len(counts)):
        best = label if counts[label] > counts[best] else best
    return best


@step
def term(rules: Rules, count: int) -> float:
    if rules.criterion == GINI:
        return float(count) * float(count)
    return rules.entropy_terms[np.uint64(count)] if count < _TABLE_SIZE else count * math.log2(count)


@step
def term_rise(rules: Rules, count: int) -> float:
    """How much the term grows with one more row."""
    return float(2 * count + 1) if rules.criterion == GINI else term(rules, count + 1) - term(rules, count)


@step
def purity(rules: Rules, rows: int, terms: float) -> float:
    return terms / max(rows, 1) if rules.criterion == GINI else terms - term(rules, rows)


@step
def score(rules: Rules, left_rows: int, left_terms: float, right_rows: int, right_terms: float) -> float:
    if rules.criterion == GINI:  # With a single rounding, equal fractions tie.
        left, right = float(max(left_rows, 1)), float(max(right_rows, 1))
        return (left_terms * right + right_terms * left) / (left * right)
    return purity(rules, left_rows, left_terms) + purity(rules, right_rows, right_terms)


@step
def luck(rules: Rules, total: np.ndarray) -> float:
    """Somewhat more than a subset gains, for each category that it is free to place, when the labels are noise."""
    if rules.criterion == ENTROPY:
        return 1.0
    share = total[commonest(total)] / rows_in(total)
    return 2 * share * (1 - share)


@step
def slack(rows: int) -> float:
    """Well above the rounding error of any score, estimate or bound over so many rows."""
    return rows * 2.0**-28


@step
def sides(rules: Rules, left: np.ndarray, total: np.ndarray) -> tuple[int, float, int, float]:
    """The rows and the sum of terms on the left, and the same on the right."""
    left_rows, left_terms, right_rows, right_terms = 0, 0.0, 0, 0.0
    for label in range(len(total)):
        left_rows += left[label]
        left_terms += term(rules, left[label])
        right_rows += total[label] - left[label]
        right_terms += term(rules, total[label] - left[label])
    return left_rows, left_terms, right_rows, right_terms


@step
def gini_margin(bar: float, first: int, second: int) -> float:
    """With two classes of so many rows, a cut reaches `bar` only if `lean² > margin * left rows * right rows`.

    `lean` is `second * (first class on the left) - first * (second class on the left)`.
    """
    rows = first + second
    return (bar - slack(rows) - (float(first) ** 2 + float(second) ** 2) / rows) * rows / 2


@step
def split_score(rules: Rules, left: np.ndarray, total: np.ndarray) -> float:
    """The score of sending these class counts left, or minus infinity if a side is too small."""
    left_rows, left_terms, right_rows, right_terms = sides(rules, left, total)
    if min(left_rows, right_rows) < rules.min_leaf:
        return -np.inf
    return score(rules, left_rows, left_terms, right_rows, right_terms)


def impurity(criterion: str, counts: np.ndarray) -> np.ndarray:
    """Of each row of class counts: the Gini index, or the entropy in bits."""
    shares = counts / counts.sum(axis=1, keepdims=True)
    if criterion == "gini":
        return 1 - (shares**2).sum(axis=1)
    return 0 - (shares * np.log2(shares, where=shares > 0, out=np.zeros_like(shares))).sum(axis=1)


@cache
def _entropy_terms() -> np.ndarray:
    """c·log2(c). Logarithms are sums of those of the prime factors, on a coarse grid, so that equal entropies tie."""
    logs = np.zeros(_TABLE_SIZE)
    for prime in range(2, _TABLE_SIZE):
        if not logs[prime]:
            power, log = prime, round(math.log2(prime) * 2**36) / 2**36
            while power < _TABLE_SIZE:
                logs[power::power] += log
                power *= prime
    return np.arange(_TABLE_SIZE) * logs
