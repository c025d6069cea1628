"""The splits that a histogram settles without a sweep: cuts between bins, and those of categories."""

import numpy as np

from bigtree.builder.attribute import NUMERIC
from bigtree.builder.scanners.streamed.bounds import band_width, may_reach
from bigtree.builder.scanners.streamed.histograms import Histogram, rows_between, write_tally
from bigtree.builder.splits.criteria import SplitParams, missing_side_count, split_score, total_of_known
from bigtree.builder.splits.records import Splits, record_cut, scores_to_beat
from bigtree.builder.splits.subsets import LeafCategories, Tally, offer_categories
from bigtree.builder.splits.sums import weight_in
from bigtree.lists.keys import BEYOND
from bigtree.runtime.jit import kernel


def rough_best_scores(
    params: SplitParams, totals: np.ndarray, columns: set[int], histogram: Histogram
) -> np.ndarray | None:
    """Return [slot] a score that one of these numeric columns reaches: the best of the cuts between its bands."""
    return _between_bands(params, histogram.cells(), totals) if histogram.column in columns else None


def best_edges(params: SplitParams, totals: np.ndarray, best_scores: np.ndarray, task: tuple[int, Histogram]) -> Splits:
    """Return each slot's best such split of one column, given as its kind and its histogram.

    A split that scores below `best_scores` [slot, candidate group] may be missed.
    """
    kind, histogram = task
    records, cells = Splits.none(len(totals), histogram.column).records, histogram.cells()
    to_beat = scores_to_beat(best_scores, histogram.column)
    if kind == NUMERIC:
        _best_cuts(params, cells, histogram.starts(), totals, to_beat, records)
        return Splits(records)
    categories, stats = cells.shape[1:]
    rows = cells[: len(totals), -1, : 1 if params.layout.row_stats else stats].sum(axis=1)
    listed, tally = np.empty(rows.clip(max=categories).sum(), np.uint32), Tally.with_room(categories, stats)
    used = _best_subsets(params, kind, cells, totals, to_beat, tally, records, listed)
    return Splits(records, listed[:used].copy())


@kernel
def _between_bands(params: SplitParams, histogram: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return [slot] the best score of a cut between two bands, with the missing rows on the right."""
    scores, left, size = np.empty(len(totals)), np.empty(params.layout.stats, np.int64), histogram.shape[1]
    for slot in range(len(totals)):
        scores[slot] = -np.inf
        for number in range(band_width(size), size, band_width(size)):
            for stat in range(len(left)):
                left[stat] = histogram[slot, number, stat] - histogram[slot, 0, stat]
            scores[slot] = max(scores[slot], split_score(params, left, totals[slot]))
    return scores


@kernel
def _best_cuts(
    params: SplitParams,
    histogram: np.ndarray,
    starts: np.ndarray,
    totals: np.ndarray,
    best_scores: np.ndarray,
    records: np.ndarray,
) -> None:
    """Try a cut before each bin that has rows, but the first, and then one after them all."""
    layout, size = params.layout, len(starts)
    left, missing, known = np.empty(layout.stats, np.int64), np.empty(layout.stats, np.int64), np.empty_like(totals[0])
    spare = np.empty((2, layout.stats), np.int64)
    for slot in range(len(totals)):
        cells, split = histogram[slot], records[slot]
        for stat in range(layout.stats):
            missing[stat] = cells[0, stat]
        if params.c45:
            total_of_known(params, totals[slot], missing, known)
        total, sides = known if params.c45 else totals[slot], missing_side_count(params, missing)
        best, winner, left_weight, winning_side, cuts = -np.inf, 0, 0, 0, 0
        stop = 1
        while stop <= size:  # Band by band. The cut after all bins is a last band of its own.
            first = stop
            stop = min(first + band_width(size), size) + (first == size)
            if first < size and not may_reach(params, cells, first, stop, total, best_scores[slot], spare):
                continue
            for number in range(first, stop):
                has_rows = number == size or rows_between(layout, cells, number, number + 1)
                for side in range(sides if has_rows and rows_between(layout, cells, 1, number) else 0):
                    for stat in range(layout.stats):
                        left[stat] = cells[np.uint64(number - 1), stat] - missing[stat] * (1 - side)
                    candidate = split_score(params, left, total)
                    cuts += candidate > -np.inf
                    if candidate > best:
                        best, winner, left_weight, winning_side = candidate, number, weight_in(layout, left), side
        if winner:
            record_cut(params, split, best, left_weight, total, totals[slot], winning_side)
            split["cut"], split["cuts"] = starts[winner] if winner < size else BEYOND, cuts


@kernel
def _best_subsets(
    params: SplitParams,
    kind: int,
    histogram: np.ndarray,
    totals: np.ndarray,
    best_scores: np.ndarray,
    tally: Tally,
    records: np.ndarray,
    listed: np.ndarray,
) -> int:
    """Write each slot's best split of a categorical column, and return how many keys were listed."""
    used = 0
    for slot in range(len(totals)):
        split, unpooled = records[slot], write_tally(params.layout, kind, histogram[slot], tally)
        split["first_listed"] = used
        categories = LeafCategories(np.int64(split["column"]), kind, tally, unpooled, best_scores[slot])
        offer_categories(params, categories, totals[slot], split, listed)
        used += split["listed"]
    return used
