"""The 95% intervals of rates, of means, and of the difference between two of them.

A weighted mean has the variance Σw²d² / (Σw)², where d is a row's distance from it. The evidence of some rows is their
effective number, (Σw)² / Σw². What cannot be known is NaN.
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

_Z = 1.959963984540054  # The normal distribution has 2.5% above this.
# Fisher's series for the same point of Student's t, in powers of 1 / degrees of freedom
_T_SERIES = [1.5895, 2.5558, 2.8225, 2.3723, _Z]


class Estimate(NamedTuple):
    """Some rates, means or effects, with the ends of their intervals."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def at(self, index: Any) -> "Estimate":
        """Return some of them."""
        return Estimate(*(array[index] for array in self))

    def minus(self, other: "Estimate") -> "Estimate":
        """Return the differences from independent estimates, by Newcombe's method, which keeps their skew."""
        difference = self.value - other.value
        below = np.sqrt((self.value - self.low) ** 2 + (other.high - other.value) ** 2)
        above = np.sqrt((self.high - self.value) ** 2 + (other.value - other.low) ** 2)
        return Estimate(difference, difference - below, difference + above)


@np.errstate(all="ignore")
def rate_estimates(weights: np.ndarray, total: np.ndarray, squares: np.ndarray, all_squares: np.ndarray) -> Estimate:
    """Return Wilson's intervals of rates, given the weights of a class and of all rows, and their squared weights."""
    rates = np.minimum(weights / total, 1)
    spread = squares * (1 - rates) ** 2 + (all_squares - squares).clip(min=0) * rates**2
    # So many rows of equal weight would give a rate the same variance.
    rows = total**2 * np.where((rates > 0) & (rates < 1 - 1e-12), rates * (1 - rates) / spread, 1 / all_squares)
    center, reach = rates * rows + _Z**2 / 2, _Z * np.sqrt(rates * (1 - rates) * rows + _Z**2 / 4)
    low, high = ((center + side * reach) / (rows + _Z**2) for side in (-1, 1))
    return Estimate(rates, low.clip(0, rates), high.clip(rates, 1))


@np.errstate(all="ignore")
def mean_estimates(means: np.ndarray, variances: np.ndarray, evidence: np.ndarray, skewness: np.ndarray) -> Estimate:
    """Return Student's intervals of means that have these variances, widened on the side of the rows' long tail.

    That side has Hall's correction (1992). The other is not narrowed, since one outlier among symmetric rows would
    then leave the truth outside.
    """
    freedom = np.where(evidence > 1 + 1e-9, evidence - 1, np.nan)
    t, error = np.polyval(_T_SERIES, 1 / freedom.clip(min=1)), np.sqrt(variances * evidence / freedom)
    skew = (abs(skewness) / np.sqrt(evidence)).clip(1e-6, 1)  # of the mean
    cube = 1 - skew * (t + skew / 6)
    # NumPy's cube root has other last digits on a processor with AVX-512.
    root = np.sign(cube) * pc.power(abs(cube).ravel(), 1 / 3).to_numpy().reshape(cube.shape)
    long = np.maximum(3 * (1 - root) / skew, t)
    below, above = np.where(skewness < 0, long, t), np.where(skewness < 0, t, long)
    return Estimate(means, means - error * below, means + error * above)


@np.errstate(all="ignore")
def skewness_of(weight: np.ndarray, first: np.ndarray, second: np.ndarray, third: np.ndarray) -> np.ndarray:
    """Return the skewness of some values, given their weight and the weighted sums of their first three powers."""
    mean, square = first / weight, second / weight
    variance, central = square - mean * mean, third / weight - mean * (3 * square - 2 * mean * mean)
    return np.where(variance > 1e-10 * square, central / variance / np.sqrt(variance), 0)
