"""The rows in memory on which trees grow: all rows of a small table, or else a draw.

A row's chance follows the size of its gradient, and its weight is divided by that chance, so that sums over the draw
estimate those over the table. The chance and the row's number alone decide whether it is drawn.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bigtree.lists.bins import ONE_EACH, add_to_bins
from bigtree.lists.randomness import random_bits
from bigtree.runtime.kernels.jit import loop
from bigtree.runtime.resources import release_memory
from bigtree.training.boosting.losses import ScoredRows, write_priorities
from bigtree.training.boosting.table import BinnedBlock, BinnedTable
from bigtree.training.boosting.units import Units

_DROPPED_BITS = 18  # of a priority. Those that are left number its bin, in which priorities are within 3%.
_PRIORITY_BINS = 1 << 31 - _DROPPED_BITS


class Sample(NamedTuple):
    """Some rows with their `bins` [column, row], and their `counts` [row], which are empty if each row is one."""

    bins: np.ndarray
    rows: ScoredRows
    counts: np.ndarray


def draw(table: BinnedTable, size: int | None, seed: np.uint64) -> Sample:
    """Return about so many of a table's rows, or with None all of them."""
    units, workers, threshold = table.binner.units, table.workers, 0.0
    if size:
        threshold = _threshold(np.sum(workers.scan(partial(_count_priorities, units), table.blocks), axis=0), size)
    by_block = workers.collect(partial(_draw_block, units, threshold, seed), table.blocks)
    bins, targets, weights, scores, counts = (np.concatenate(each, axis=-1) for each in zip(*by_block, strict=True))
    del by_block
    release_memory()
    return Sample(bins, ScoredRows(targets, weights, scores, np.empty_like(scores)), counts)


def _priorities(units: Units, rows: ScoredRows) -> np.ndarray:
    write_priorities(units.objective, rows, priorities := np.empty(len(rows.targets), np.float32))
    return priorities


def _count_priorities(units: Units, blocks: Sequence[BinnedBlock]) -> np.ndarray:
    rows = np.zeros(_PRIORITY_BINS, np.int64)
    for block in blocks:
        add_to_bins(_priorities(units, block.scored_rows(units)).view(np.uint32) >> _DROPPED_BITS, ONE_EACH, rows)
    return rows


def _threshold(rows: np.ndarray, size: int) -> float:
    """Return the priority from which a row is surely drawn, so that `size` are expected, given [bin] its rows."""
    filled = np.flatnonzero(rows)
    tops, rows = ((filled + 1) << _DROPPED_BITS).astype(np.uint32).view(np.float32).astype(np.float64), rows[filled]
    below, room = (tops * rows).cumsum(), size - (rows.sum() - rows.cumsum())  # if all above a bin are drawn
    last = np.flatnonzero(tops * room <= below).max(initial=0)
    return float(below[last] / room[last]) if room[last] > 0 else float(tops[last])


def _draw_block(units: Units, threshold: float, seed: np.uint64, block: BinnedBlock) -> list[np.ndarray]:
    """Return a block's drawn rows: their bins, targets, weights, scores and counts."""
    rows, bins, counts = block.scored_rows(units), block.load_bins(), block.counts.load() if block.counts else None
    drawn, weights = np.arange(len(rows.targets)), rows.weights
    if threshold:
        chances = _priorities(units, rows)
        drawn = drawn[: _choose(chances, threshold, seed, block.first_row, drawn)]
        weights = weights[drawn] / chances[drawn]
    scores, counts = rows.scores.take(drawn, axis=1), np.empty(0) if counts is None else counts[drawn]
    return [bins.take(drawn, axis=1), rows.targets[drawn], weights, scores, counts]


@loop
def _choose(priorities: np.ndarray, threshold: float, seed: np.uint64, first_row: int, drawn: np.ndarray) -> int:
    """Turn the priorities into chances, write the drawn rows, and return how many they are."""
    size = 0
    for row in range(len(priorities)):
        priorities[row] = min(np.float64(priorities[row]) / threshold, 1.0)
        drawn[size] = row
        size += np.int64(random_bits(seed, np.uint64(first_row + row)) >> np.uint64(11)) * 2.0**-53 < priorities[row]
    return size
