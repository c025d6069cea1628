"""Bins: intervals of keys, so that rows with equal values are always in the same bin.

A column's bins are given by a sorted uint64 array `starts`, in which `starts[b]` is the lowest key of bin b. Bin 0
holds only the missing key. Unlike LightGBM's, these bins only decide how much work is skipped: they never change the
tree.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bigtree.lists.keys import BEYOND, MISSING
from bigtree.runtime.kernels.jit import kernel, loop
from bigtree.storage.store import Stored

BINS = 256  # that a column starts with, so that a row's bin number takes one byte
ONE_EACH = np.empty(0, np.int64)  # the copies of rows that stand only for themselves
_SAMPLES_PER_BIN, _FEWEST_SAMPLES = 16, 1 << 14
_STRETCHES_PER_BIN, _MOST_STRETCHES = 4, 4096
_MAX_CELL_BITS = 20
_ROWS_AT_ONCE = 1024


class _Cells(NamedTuple):
    """Intervals of keys of equal width, by which a key's bin is found quickly.

    Cell 1 holds the start of bin 2, and cell 0 all keys below that cell. The last cell holds all keys above the cell of
    the last start.

    Attributes:
        shift: The keys of a cell differ only in so many low bits.
        lowest: The leading bits of the keys of cell 1.
        first_bins: The bin in which each cell begins, shape (cells,).
        search_steps: The steps of a binary search among the most starts that lie inside one cell.
    """

    shift: np.uint64
    lowest: np.uint64
    first_bins: np.ndarray
    search_steps: int


def sample_keys(keys: Stored, rows: int, bins: int) -> np.ndarray:
    """Return one block's part of the sample from which `bins` bins are chosen for a column of `rows` rows.

    The sample is some stretches of neighbouring rows, since a disk reads whole pages.
    """
    samples = max(bins * _SAMPLES_PER_BIN, _FEWEST_SAMPLES) * keys.size // rows + 1
    stretches = min(bins * _STRETCHES_PER_BIN, _MOST_STRETCHES) * keys.size // rows + 1
    length = min(-(-samples // stretches), keys.size // stretches + 1)
    firsts = np.sort(np.random.default_rng(0).integers(0, keys.size, stretches))
    return keys.take((firsts[:, None] + np.arange(length)).ravel() % keys.size)


def choose_bins(samples: Sequence[np.ndarray], bins: int) -> np.ndarray:
    """Return the starts of at most `bins` bins, at quantiles of the sampled keys."""
    sample = np.sort(np.concatenate(samples)).astype(np.uint64)
    sample = sample[sample != MISSING]
    # Bins get narrower towards both ends, where a few rows move the impurity most and so bounds are weakest.
    even = np.linspace(0, 1, bins)[1:-1]
    quantiles = 0.3 * even + 0.7 * (1 - np.cos(np.pi * even)) / 2
    picks = sample[(quantiles * len(sample)).astype(int)] if len(sample) else sample
    values, times = np.unique(picks, return_counts=True)
    frequent, others = values[times > 1], values[times == 1]
    # Starts are rounded down as far as they stay distinct, so that a key's leading bits are enough to find its bin.
    spare_bits = np.uint64(int(np.diff(values).min()).bit_length() - 1 if len(values) > 1 else 0)
    # A value that is picked twice gets a bin of its own: its second start closes that bin.
    starts = [np.arange(2, dtype=np.uint64), others >> spare_bits << spare_bits, frequent, frequent + 1]
    return np.unique(np.concatenate(starts))


def may_differ(starts: np.ndarray) -> np.ndarray:
    """Return whether each bin can hold more than one value, shape (bins,). Only those bins need sorting."""
    return np.diff(starts, append=BEYOND) > 1


def bin_numbers(keys: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return the bin of each key, shape (rows,), in the narrowest unsigned type that holds every bin number.

    This is a fast `np.searchsorted(starts, keys, side="right") - 1`. The keys' leading bits divide them into cells of
    equal width, and a table gives the bin in which each cell begins. A short binary search then passes any starts that
    lie inside the cell.
    """
    cells = _make_cells(starts, len(keys))
    numbers = np.empty(len(keys), cells.first_bins.dtype)
    _look_up_bins(keys, cells, np.append(starts, np.full(len(starts), BEYOND)), numbers)
    return numbers


@loop
def add_to_bins(numbers: np.ndarray, copies: np.ndarray, sizes: np.ndarray) -> None:
    """Add each row's copies, or 1 if there are none, to the size of its bin. `np.bincount` would hold the GIL."""
    for row in range(len(numbers)):
        sizes[numbers[row]] += copies[row] if len(copies) else 1


def _make_cells(starts: np.ndarray, rows: int) -> _Cells:
    """Return the cells for looking up so many rows in these bins."""
    inner = starts[2:]  # Bins 0 and 1 always start at the keys 0 and 1.
    first, last = inner[0] if len(inner) else starts[-1], starts[-1]

    # There are no more cells than the rows repay, and they are no narrower than the starts' round values need.
    excess_bits = int(last - first).bit_length() - min(rows.bit_length(), _MAX_CELL_BITS)
    all_bits = int(np.bitwise_or.reduce(inner))
    trailing_zeros = (all_bits & -all_bits).bit_length() - 1
    shift = np.uint64(max(excess_bits, trailing_zeros, 0))

    lowest = first >> shift
    start_to_cell = ((inner >> shift) - lowest).astype(np.intp) + 1
    is_inside_cell = inner >> shift << shift != inner
    cells_per_bin = np.diff(start_to_cell + is_inside_cell, prepend=0, append=start_to_cell.max(initial=0) + 2)
    first_bins = np.arange(1, len(starts), dtype=np.min_scalar_type(len(starts) - 1)).repeat(cells_per_bin)
    _, starts_per_cell = np.unique(start_to_cell[is_inside_cell], return_counts=True)
    return _Cells(shift, lowest, first_bins, search_steps=int(starts_per_cell.max(initial=0)).bit_length())


@kernel
def _look_up_bins(keys: np.ndarray, cells: _Cells, starts: np.ndarray, numbers: np.ndarray) -> None:
    """Write each key's bin into `numbers`. `starts` is padded, so that the binary search needs no bounds check."""
    shift, lowest, first_bins, search_steps = cells
    last_cell, row_to_cell = np.uint64(len(first_bins) - 1), np.empty(_ROWS_AT_ONCE, np.uint32)
    for first in range(0, len(keys), _ROWS_AT_ONCE):
        some_keys, bins = keys[first : first + _ROWS_AT_ONCE], numbers[first : first + _ROWS_AT_ONCE]
        for row in range(len(some_keys)):  # Kept apart from the lookup, this loop is vectorized.
            row_to_cell[row] = min(max((np.uint64(some_keys[row]) >> shift) + np.uint64(1), lowest) - lowest, last_cell)
        for row in range(len(some_keys)):
            bins[row] = first_bins[row_to_cell[row]]
        for bit in range(search_steps - 1, -1, -1):
            stride = np.uint64(1 << bit)
            for row in range(len(some_keys)):
                bins[row] += stride * np.uint64(starts[bins[row] + stride] <= some_keys[row])
        for row in range(len(some_keys)):
            bins[row] *= some_keys[row] != MISSING
