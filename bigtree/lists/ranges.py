"""Ranges: intervals of keys that never divide a value.

`starts[r]` is the lowest key of range r. Range 0 is the missing key alone.
"""

from collections.abc import Sequence

import numpy as np

from bigtree.jit import loop
from bigtree.lists.keys import BEYOND
from bigtree.storage.store import Stored

RANGES = 256  # at first, so that a row's range takes a byte
_SAMPLES_PER_RANGE = 64
_GUIDE_BITS = 15


def sample_keys(piece: Stored, rows: int, ranges: int) -> np.ndarray:
    """A piece's share of the sample of a column that has so many rows."""
    size = ranges * _SAMPLES_PER_RANGE * piece.size // rows + 1
    return piece.load()[np.random.default_rng(0).integers(0, piece.size, size)]


def choose_ranges(samples: Sequence[np.ndarray], ranges: int) -> np.ndarray:
    """Range starts. They decide how much work is skipped, never the tree."""
    sample = np.sort(np.concatenate(samples)).astype(np.uint64)
    sample = sample[sample > 0]
    # Narrower towards both ends, where a few rows move the impurity most and so bounds are weakest.
    even = np.linspace(0, 1, ranges)[1:-1]
    quantiles = 0.3 * even + 0.7 * (1 - np.cos(np.pi * even)) / 2
    picks = sample[(quantiles * len(sample)).astype(int)] if len(sample) else sample
    values, times = np.unique(picks, return_counts=True)
    # A value that is picked twice has a spare start with which to close a range of its own.
    return np.unique(np.concatenate([np.arange(2, dtype=np.uint64), values, values[times > 1] + 1]))


def may_differ(starts: np.ndarray) -> np.ndarray:
    """Which ranges have room for more than one value. Only they need sorting."""
    return np.diff(starts, append=BEYOND) > 1


def range_numbers(keys: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """A guide, indexed by a key's leading bits, leaves a binary search only a step or two."""
    lowest = starts[min(2, len(starts) - 1)]
    shift = np.uint64(max(int(starts[-1] - lowest).bit_length() - _GUIDE_BITS, 0))
    # Cell 0 holds the keys below `lowest`, and the last cell all from the last start on.
    cells = np.append([0] * 2, ((starts[2:] - lowest) >> shift).astype(np.intp) + 1)
    crowds = np.bincount(cells[1:])
    guide = (np.cumsum(crowds) - crowds).astype(np.min_scalar_type(len(starts) - 1))
    padded = np.append(starts, np.full(len(starts), BEYOND))
    numbers = np.empty(len(keys), guide.dtype)
    _search(keys, lowest, shift, guide, int(crowds.max()).bit_length(), padded, numbers)
    return numbers


@loop
def _search(
    keys: np.ndarray,
    lowest: np.uint64,
    shift: np.uint64,
    guide: np.ndarray,
    steps: int,
    starts: np.ndarray,
    numbers: np.ndarray,
) -> None:
    last = np.uint64(len(guide) - 1)
    for row in range(len(keys)):
        key = np.uint64(keys[row])
        numbers[row] = guide[min(((key - lowest) >> shift) + np.uint64(1), last) * np.uint64(key >= lowest)]
    for bit in range(steps - 1, -1, -1):
        stride = np.uint64(1 << bit)
        for row in range(len(keys)):
            numbers[row] += stride * np.uint64(starts[numbers[row] + stride] <= keys[row])
