"""An exponential and a logarithm for kernels, which give the same bits on every processor, as the C library's may not.

They have about 11 correct digits. Being plain arithmetic, they also let a loop be vectorized.
"""

import numpy as np

from bigtree.runtime.kernels.jit import inlined

_LN_2 = 0.6931471805599453
_ROUNDER = 1.5 * 2.0**52  # Adding it leaves a number's nearest integer in the lowest bits.
_BITS_OF_ROOT_HALF = 0x3FE6A09E667F3BCD


@inlined
def exp(x: float) -> float:
    """Return e to a power, which is kept within ±700."""
    x = min(max(np.float64(x), -700.0), 700.0)
    shifted = x * (1 / _LN_2) + _ROUNDER
    r = x - (shifted - _ROUNDER) * _LN_2
    high = 1 / 120 + r * (1 / 720 + r * (1 / 5040 + r * (1 / 40320 + r * (1 / 362880))))
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * high))))
    return series * np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)


@inlined
def log(x: float) -> float:
    """Return the natural logarithm of a number, which counts as at least 1e-300."""
    bits = np.float64(max(np.float64(x), 1e-300)).view(np.int64)
    exponent = (bits - _BITS_OF_ROOT_HALF) >> 52
    fraction = np.int64(bits - (exponent << 52)).view(np.float64)
    z = (fraction - 1) / (fraction + 1)
    w = z * z
    series = 1 + w * (1 / 3 + w * (1 / 5 + w * (1 / 7 + w * (1 / 9 + w * (1 / 11 + w * (1 / 13))))))
    return exponent * _LN_2 + 2 * z * series
