"""The splits that a histogram settles without a sweep: cuts between ranges, and subsets."""

import numpy as np

from bigtree.builder.criteria import Rules, rows_in, split_score
from bigtree.builder.splits import Splits
from bigtree.builder.subsets import NUMERIC, Tally, offer_subset, stands_alone
from bigtree.jit import kernel
from bigtree.lists.keys import BEYOND


def best_edges(
    rules: Rules, column: int, kind: int, starts: np.ndarray, histogram: np.ndarray, totals: np.ndarray
) -> Splits:
    """One column's best such split in each slot. `totals[slot]` are its class counts."""
    records = Splits.none(len(totals), column).records
    if kind == NUMERIC:
        _best_cuts(rules, starts, histogram, totals, records)
        return Splits(records)
    listed = np.empty(min(len(totals) * len(starts), totals.sum()), np.uint32)
    tally = Tally.with_room(len(starts), totals.shape[1])
    return Splits(records, listed[: _best_subsets(rules, kind, histogram, totals, tally, records, listed)].copy())


@kernel
def _best_cuts(
    rules: Rules, starts: np.ndarray, histogram: np.ndarray, totals: np.ndarray, records: np.ndarray
) -> None:
    classes = totals.shape[1]
    left = np.empty(classes, np.int64)
    for slot in range(len(totals)):
        cells, total, split = histogram[slot], totals[slot], records[slot]
        rows, missing_rows = rows_in(total), rows_in(cells[:, 0])
        passed = missing_rows
        for number in range(1, len(starts)):
            passed_before, passed = passed, 0
            for label in range(classes):
                passed += cells[label, number]
            if passed == passed_before:
                continue
            for missing_left in range(1 + (missing_rows > 0)):
                for label in range(classes):
                    left[label] = cells[label, number] - cells[label, 0] * (1 - missing_left)
                candidate = split_score(rules, left, total)
                if candidate > split["score"]:
                    split["score"], split["missing_left"] = candidate, missing_left
                    split["cut"] = starts[number + 1] if passed < rows else BEYOND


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
        offer_subset(rules, kind, tally, alone, totals[slot], split, listed)
        used += split["listed"]
    return used
