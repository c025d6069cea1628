"""The splits that a histogram settles without a sweep: cuts between ranges, and subsets."""

import numpy as np

from bigtree.builder.criteria import Rules, rows_in, split_score
from bigtree.builder.histograms import Histogram, rows_inside
from bigtree.builder.splits import Splits
from bigtree.builder.subsets import NUMERIC, Tally, offer_subset, stands_alone
from bigtree.jit import kernel
from bigtree.lists.keys import BEYOND


def best_edges(rules: Rules, kind: int, histogram: Histogram, totals: np.ndarray) -> Splits:
    """One column's best such split in each slot. `totals[slot]` are its class counts."""
    records, cells = Splits.none(len(totals), histogram.column).records, histogram.cells()
    if kind == NUMERIC:
        _best_cuts(rules, cells, histogram.starts, totals, records)
        return Splits(records)
    classes, categories = cells.shape[1:]
    listed, tally = (
        np.empty(min(len(totals) * categories, totals.sum()), np.uint32),
        Tally.with_room(categories, classes),
    )
    return Splits(records, listed[: _best_subsets(rules, kind, cells, totals, tally, records, listed)].copy())


@kernel
def _best_cuts(
    rules: Rules, histogram: np.ndarray, starts: np.ndarray, totals: np.ndarray, records: np.ndarray
) -> None:
    """Try a cut before each range that has rows, but the first, and then one after them all."""
    classes, size = histogram.shape[1:]
    left = np.empty(classes, np.int64)
    for slot in range(len(totals)):
        cells, total, split = histogram[slot], totals[slot], records[slot]
        sides, started = 1 + (rows_in(cells[:, 0]) > 0), False
        for number in range(1, size + 1):
            if number < size and not rows_inside(cells, number):
                continue
            for missing_left in range(sides if started else 0):
                for label in range(classes):
                    left[label] = cells[label, number - 1] - cells[label, 0] * (1 - missing_left)
                candidate = split_score(rules, left, total)
                if candidate > split["score"]:
                    split["score"], split["missing_left"] = candidate, missing_left
                    split["cut"] = starts[number] if number < size else BEYOND
            started = True


@kernel
def _best_subsets(
    rules: Rules,
    kind: int,
    histogram: np.ndarray,
    totals: np.ndarray,
    tally: Tally,
    records: np.ndarray,
    listed: np.ndarray,
) -> int:
    """Returns how many keys were listed."""
    used = 0
    for slot in range(len(totals)):
        cells, split, alone = histogram[slot], records[slot], 0
        for key in range(cells.shape[1]):
            tally.keys[alone], rows = key, 0
            for label in range(len(cells)):
                tally.counts[alone, label] = cells[label, key] - (cells[label, key - 1] if key else 0)
                rows += tally.counts[alone, label]
            alone += stands_alone(kind, rows)
        split["first_listed"] = used
        offer_subset(rules, int(split["column"]), kind, tally, alone, totals[slot], split, listed)
        used += split["listed"]
    return used
