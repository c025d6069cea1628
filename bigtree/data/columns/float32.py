"""Thresholds for columns of 32-bit floats.

Such a float counts as the decimal that it prints as, but predictions and exports compare it as a double. The float32
0.1 lies above the double 0.1, so the threshold that is written as 0.1 is stored as 0.10000000149011612.
"""

from functools import lru_cache

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike


def stored_thresholds(written: ArrayLike) -> np.ndarray:
    """Return the nearest doubles that send each float32 where these numbers send the decimal that it prints as.

    A number that is exactly a float32 stands for that one. So a threshold that is stored already stays as it is.
    """
    numbers = np.asarray(written, np.float64)
    nearest = _nearest(numbers)
    printed = pa.array(nearest.ravel()).cast(pa.string()).cast(pa.float64()).to_numpy().reshape(nearest.shape)
    exact = nearest.astype(np.float64)
    goes_left = (printed <= numbers) | (exact == numbers)
    return np.where(goes_left, np.maximum(numbers, exact), np.minimum(numbers, np.nextafter(exact, -np.inf)))


@lru_cache(maxsize=1 << 14)  # Rules repeat the same thresholds many times.
def written_threshold(stored: float) -> float:
    """Return a number that sends each float32's decimal where this threshold sends the float32."""
    nearest = _nearest(stored)
    if float(nearest) != stored and stored_thresholds(stored) == stored:
        return stored
    return float(str(nearest if float(nearest) <= stored else np.nextafter(nearest, np.float32(-np.inf))))


def _nearest(numbers: ArrayLike) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.asarray(numbers).astype(np.float32)
