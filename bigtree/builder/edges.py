"""The splits that a histogram settles without a sweep: cuts between ranges, and those of categories."""

import numpy as np

from bigtree.builder.criteria import Rules, missing_sides, set_aside, split_score
from bigtree.builder.histograms import Histogram, rows_inside
from bigtree.builder.splits import Splits, claim
from bigtree.builder.subsets import NUMERIC, Tally, offer_categories, stands_alone
from bigtree.builder.sums import rows_in, weight_in
from bigtree.jit import kernel
from bigtree.lists.keys import BEYOND


def best_edges(rules: Rules, kind: int, histogram: Histogram, totals: np.ndarray) -> Splits:
    """One column's best such split in each slot."""
    records, cells = Splits.none(len(totals), histogram.column).records, histogram.cells()
    if kind == NUMERIC:
        _best_cuts(rules, cells, histogram.starts, totals, records)
        return Splits(records)
    categories, lines = cells.shape[1:]
    rows = cells[: len(totals), -1, : 1 if rules.layout.parts else lines].sum(axis=1)
    listed, tally = np.empty(rows.clip(max=categories).sum(), np.uint32), Tally.with_room(categories, lines)
    return Splits(records, listed[: _best_subsets(rules, kind, cells, totals, tally, records, listed)].copy())


@kernel
def _best_cuts(
    rules: Rules, histogram: np.ndarray, starts: np.ndarray, totals: np.ndarray, records: np.ndarray
) -> None:
    """Try a cut before each range that has rows, but the first, and then one after them all."""
    layout, size = rules.layout, len(starts)
    left, missing, spare = np.empty(layout.lines, np.int64), np.empty(layout.lines, np.int64), np.empty_like(totals[0])
    for slot in range(len(totals)):
        cells, split = histogram[slot], records[slot]
        for line in range(layout.lines):
            missing[line] = cells[0, line]
        if rules.fractional:
            set_aside(rules, totals[slot], missing, spare)
        total, sides, started = spare if rules.fractional else totals[slot], missing_sides(rules, missing), False
        best, winner, left_weight, winning_side, cuts = -np.inf, 0, 0, 0, 0
        for number in range(1, size + 1):
            if number < size and not rows_inside(layout, cells, number):
                continue
            for side in range(sides if started else 0):
                for line in range(layout.lines):
                    left[line] = cells[np.uint64(number - 1), line] - missing[line] * (1 - side)
                candidate = split_score(rules, left, total)
                cuts += candidate > -np.inf
                if candidate > best:
                    best, winner, left_weight, winning_side = candidate, number, weight_in(layout, left), side
            started = True
        if winner:
            claim(rules, split, best, left_weight, total, totals[slot], winning_side)
            split["cut"], split["cuts"] = starts[winner] if winner < size else BEYOND, cuts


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
        for key in range(len(cells)):
            tally.keys[alone] = key
            for line in range(cells.shape[1]):
                tally.sums[alone, line] = cells[key, line] - (cells[key - 1, line] if key else 0)
            alone += stands_alone(kind, rows_in(rules.layout, tally.sums[alone]))
        split["first_listed"] = used
        offer_categories(rules, np.int64(split["column"]), kind, tally, alone, totals[slot], split, listed)
        used += split["listed"]
    return used
