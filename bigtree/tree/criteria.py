"""The table of split criteria. `builder/statistics/` has the kernels that score a split under each."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

# Kernels of `bigtree.runtime.kernels.jit` have these compiled in.
GINI, ENTROPY, ERROR, SQUARED, ABSOLUTE, POISSON, UPLIFT = range(7)
FEW_CLASSES = 16  # Among more, subsets are searched and noise is pruned in other ways.
TINY = float(np.finfo(np.float64).tiny)  # the smallest normal double, to keep logarithms and quotients finite


def logarithms(numbers: np.ndarray, function: str = "ln") -> np.ndarray:
    """Return "ln" or "log2" of some numbers, of which 0 counts as `TINY`, for a figure that a model file keeps.

    Arrow calls the C library. NumPy's logarithms have other last digits on a processor with AVX-512.
    """
    return pc.call_function(function, [numbers.clip(min=TINY).ravel()]).to_numpy().reshape(numbers.shape)


def _gini(shares: np.ndarray) -> np.ndarray:
    return 1 - (shares**2).sum(axis=-1)


def _entropy(shares: np.ndarray) -> np.ndarray:
    return -(shares * logarithms(shares, "log2")).sum(axis=-1)


def _error(shares: np.ndarray) -> np.ndarray:
    return 1 - shares.max(axis=-1)


def _squared_errors(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return (truth - predicted) ** 2


def _absolute_errors(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return abs(truth - predicted)


def _half_deviances(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return truth * (np.log(truth.clip(min=TINY)) - np.log(predicted.clip(min=TINY))) - truth + predicted


class Criterion(NamedTuple):
    """A measure of impurity by which splits are compared.

    Attributes:
        statistics: The module in `builder/statistics/` and the class that score its splits.
        measure: What reports call its impurity.
        impurity: In classification, the function from [..., class] shares to [...] impurities.
        losses: The function from true and predicted values to each one's loss. Having it makes a criterion one for
            regression.
        power: The power of the target's unit that such a loss has.
        error_name: What reports call the mean loss, in the target's unit.
        by_ratio: Whether columns are compared by gain ratio, and not by gain.
        is_central: Whether a leaf predicts a mean, a median or the classes' shares. If not, the pilot judges forests by
            `losses` and not by squared errors, and weights always take part in the splits.
        code: Its number, if kernels or pruning tell it from the other criteria.
    """

    statistics: str
    measure: str
    impurity: Callable[[np.ndarray], np.ndarray] | None = None
    losses: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    power: int = 1
    error_name: str = ""
    by_ratio: bool = False
    is_central: bool = False
    code: int = -1

    @property
    def module(self) -> str:
        """The module of its statistics."""
        return self.statistics.partition(":")[0]

    def error(self, loss: Any) -> Any:
        """Return mean losses in regression as the errors that `error_name` names."""
        return 2 * loss if self.code == POISSON else loss ** (1 / self.power)

    @property
    def is_regression(self) -> bool:
        """Whether it is for numbers, and not for classes."""
        return self.losses is not None


_of_classes = partial(Criterion, "classes:Classes", is_central=True)
_of_numbers = partial(Criterion, is_central=True)
_SQUARED_ERROR = _of_numbers(
    "squared_error:SquaredError", "squared error", losses=_squared_errors, power=2, error_name="RMSE", code=SQUARED
)

CRITERIA = {
    "gini": _of_classes("gini", _gini, code=GINI),
    "entropy": _of_classes("entropy", _entropy, code=ENTROPY),
    "gain_ratio": _of_classes("entropy", _entropy, by_ratio=True, code=ENTROPY),
    "error": _of_classes("error", _error, code=ERROR),
    "squared_error": _SQUARED_ERROR,
    "friedman_mse": _SQUARED_ERROR,  # It ranks one node's cuts in the same order.
    "absolute_error": _of_numbers(
        "absolute_error:AbsoluteError", "absolute error", losses=_absolute_errors, error_name="MAE", code=ABSOLUTE
    ),
    "poisson": _of_numbers(
        "poisson:Poisson", "Poisson loss", losses=_half_deviances, error_name="deviance", code=POISSON
    ),
    "uplift": Criterion("uplift:Uplift", "variance of the effect", losses=_squared_errors, power=2, code=UPLIFT),
}
