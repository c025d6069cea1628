"""The table of split criteria. `builder/splits/criteria.py` has the kernels that score a split under each."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

GINI, ENTROPY, ERROR, SQUARED, ABSOLUTE = range(5)  # Kernels of `bigtree.runtime.jit` have these compiled in.
FEW_CLASSES = 16  # Among more, subsets are searched and noise is pruned in other ways.
TINY = float(np.finfo(np.float64).tiny)  # the smallest normal double, to keep logarithms and quotients finite


def _gini(shares: np.ndarray) -> np.ndarray:
    return 1 - (shares**2).sum(axis=-1)


def _entropy(shares: np.ndarray) -> np.ndarray:
    return -(shares * np.log2(shares, where=shares > 0, out=np.zeros(shares.shape))).sum(axis=-1)


def _error(shares: np.ndarray) -> np.ndarray:
    return 1 - shares.max(axis=-1)


class Criterion(NamedTuple):
    """A measure of impurity by which splits are compared.

    Attributes:
        code: The number by which kernels know it.
        measure: What reports call its impurity.
        impurity: In classification, the function from [..., class] shares to [...] impurities.
        power: In regression, the power to which a row's error is raised. It is 0 in classification.
        by_ratio: Whether columns are compared by gain ratio, and not by gain.
        has_bounds: Whether `bounds.py` and the sweep's estimates know this criterion, and may skip cuts under it.
            If not, every cut is scored, which is right for any criterion.
    """

    code: int
    measure: str
    impurity: Callable[[np.ndarray], np.ndarray] | None = None
    power: int = 0
    by_ratio: bool = False
    has_bounds: bool = False


CRITERIA = {
    "gini": Criterion(GINI, "gini", _gini, has_bounds=True),
    "entropy": Criterion(ENTROPY, "entropy", _entropy, has_bounds=True),
    "gain_ratio": Criterion(ENTROPY, "entropy", _entropy, by_ratio=True, has_bounds=True),
    "error": Criterion(ERROR, "error", _error),  # Most cuts make the same errors, so bounds would rule few out.
    "squared_error": Criterion(SQUARED, "squared error", power=2, has_bounds=True),
    # It ranks one node's cuts in the same order as squared error.
    "friedman_mse": Criterion(SQUARED, "squared error", power=2, has_bounds=True),
    "absolute_error": Criterion(ABSOLUTE, "absolute error", power=1),
}
