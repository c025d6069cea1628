"""Ranges: at most 256 intervals of keys that never divide a value.

`starts[r]` is the lowest key of range r. Range 0 is the missing key alone.
"""

from collections.abc import Sequence

import numpy as np

from bigtree.jit import kernel
from bigtree.lists.keys import BEYOND
from bigtree.lists.store import Stored

RANGES = 256
_SAMPLE = 1 << 15

# Narrower towards both ends, where a few rows move the impurity most and so bounds are weakest.
_EVEN = np.linspace(0, 1, RANGES)[1:-1]
_QUANTILES = 0.3 * _EVEN + 0.7 * (1 - np.cos(np.pi * _EVEN)) / 2


def choose_ranges(pieces: Sequence[Stored]) -> np.ndarray:
    """Range starts, from a sample of the keys. They decide how much work is skipped, never the tree."""
    share, random = _SAMPLE / sum(piece.size for piece in pieces), np.random.default_rng(0)
    samples = [piece.load()[random.integers(0, piece.size, int(share * piece.size) + 1)] for piece in pieces]
    sample = np.sort(np.concatenate(samples)).astype(np.uint64)
    sample = sample[sample > 0]
    picks = sample[(_QUANTILES * len(sample)).astype(int)] if len(sample) else sample
    values, times = np.unique(picks, return_counts=True)
    # A value that is picked twice has a spare start with which to close a range of its own.
    return np.unique(np.concatenate([np.arange(2, dtype=np.uint64), values, values[times > 1] + 1]))


def may_differ(starts: np.ndarray) -> np.ndarray:
    """Which ranges have room for more than one value. Only they need sorting."""
    return np.diff(starts, append=BEYOND) > 1


@kernel
def range_numbers(keys: np.ndarray, starts: np.ndarray) -> np.ndarray:
    padded = np.full(RANGES, BEYOND)
    for number in range(len(starts)):
        padded[number] = starts[number]
    numbers = np.empty(len(keys), np.uint8)
    for row in range(len(keys)):
        key, found = np.uint64(keys[row]), np.uint64(0)
        for bit in range(7, -1, -1):  # a binary search without branches
            found += np.uint64(padded[found + np.uint64(1 << bit)] <= key) << np.uint64(bit)
        numbers[row] = found
    return numbers
