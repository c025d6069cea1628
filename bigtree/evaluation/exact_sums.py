"""Sums of doubles that do not depend on the order of their terms, and need no scale beforehand.

Doubles are cut into digits of 28 bits, at the same places for all. A sum is four integers: the place of the highest
digit of any term, and the sums of the digits at that place and at the next two. Lower digits are dropped, whether they
came before or after the term that made them so low (Demmel and Nguyen, 2013).
"""

from collections.abc import Sequence

import numpy as np

from bigtree.runtime.kernels.jit import inlined

WORDS = 4  # of a sum
_BITS, _DIGITS = 28, WORDS - 1
_PLACES = np.ldexp(1.0, 1022 - _BITS * np.arange(2048 // _BITS + 1))  # what makes the digit at each place whole


@inlined
def add_exactly(words: np.ndarray, term: float) -> None:
    """Add a term to a sum, which starts as zeros."""
    place = (np.float64(term).view(np.int64) >> 52 & 2047) // _BITS
    rise = place - words[0]
    if rise > 0:
        for digit in range(_DIGITS, 0, -1):
            words[digit] = words[digit - rise] if digit > rise else 0
        words[0] = place
    term *= _PLACES[words[0]]
    for digit in range(1, WORDS):
        words[digit] += np.int64(term)
        term = (term - np.int64(term)) * 2.0**_BITS


def total_of(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Return as doubles the totals of several arrays of sums [..., word]."""
    place, digits = np.max([part[..., 0] for part in parts], axis=0), np.zeros_like(parts[0][..., 1:])
    for part in parts:
        for rise in range(_DIGITS):
            digits[..., rise:] += part[..., 1 : WORDS - rise] * (place - part[..., 0] == rise)[..., None]
    return sum(digits[..., digit] * 2.0 ** (-_BITS * digit) for digit in range(_DIGITS)) / _PLACES[place]
