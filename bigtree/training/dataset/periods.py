"""Divide the rows into periods of about equal size by the column of `--order-by`, for folds that follow time."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigtree.data.columns.values import is_true, normalized
from bigtree.data.sources.source import BATCH_ROWS
from bigtree.errors import BigtreeError
from bigtree.lists.labelled import LabelledRows, LeafFinder
from bigtree.lists.subset import Subset, SubsetBlock
from bigtree.runtime.workers import Workers

_SAMPLE_ROWS = 100_000
# Such as 2026, 2026Q1, 2026-W05, 20260131 or 2026-01-31 09:30:00.5. Each part after the year has all its digits.
_SORTS_BY_TIME = r"^[12]\d{3}\W?([QH]\d|(W\d\d|0[1-9]|1[0-2])(\D?\d\d)*(\.\d+)?Z?)?$"


def period_finder(rows: LabelledRows, name: str, folds: int, workers: Workers) -> LeafFinder:
    """Return what gives each row its period, from 0 to `folds`. Rows with the same value have the same period."""
    spans = [rows.only([span]) for span in rows.source.spans(BATCH_ROWS)]
    samples = workers.map(partial(_sample, name, -(-rows.source.rows // _SAMPLE_ROWS)), spans)
    counted = pa.chunked_array([array for arrays in samples for array in arrays]).value_counts()
    order = pc.sort_indices(counted.field("values"))
    if len(order) <= folds:
        way_out = "give fewer folds" if len(order) > 2 else "name another column"
        raise BigtreeError(f"--folds {folds} needs {folds + 1} values of {name!r}, which has {len(order)}; {way_out}.")
    before, numbers = np.append(0, counted.field("counts").take(order)).cumsum(), np.arange(1, folds + 1)
    starts = np.interp(before[-1] * numbers / (folds + 1), before, np.arange(len(before))).round().astype(int)
    starts = np.maximum.accumulate((starts - numbers).clip(0, len(order) - folds - 1)) + numbers  # None is empty.
    return LeafFinder([name], partial(_periods, name, counted.field("values").take(order.take(starts))))


def later_folds(rows: Subset, name: str, folds: int, workers: Workers) -> Iterator[tuple[Subset, Subset]]:
    """Yield, for each period but the first, the rows before it and its own."""

    def subset_of(period: int, others: int) -> Subset:
        blocks = workers.derive(partial(_taking, period, others), rows.blocks)
        return Subset(rows.table, blocks, (name, folds, period, others))

    return ((subset_of(period, others=period + 1), subset_of(period, others=0)) for period in range(1, folds + 1))


def _taking(period: int, others: int, subset_block: SubsetBlock) -> SubsetBlock:
    return SubsetBlock(subset_block.block, subset_block.block.periods, period, others)


def _sample(name: str, one_in: int, span: LabelledRows) -> list[pa.Array]:
    """Return every so many of a span's values, all of which must have a place in time."""
    sample = []
    with span.reader(span.source.row_groups) as reader:
        for values in map(normalized, reader.column(name)):
            if values.null_count:
                raise BigtreeError(f"--order-by needs {name!r} in every row; leave the others out with --filter.")
            if pa.types.is_nested(values.type) or (
                values.type == pa.string() and not is_true(pc.match_substring_regex(values, _SORTS_BY_TIME)).all()
            ):
                raise BigtreeError(f"--order-by needs numbers, dates, or text such as 2026-01, and {name!r} is not.")
            sample.append(values.take(np.arange(0, len(values), one_in)))
    return sample


def _periods(name: str, starts: pa.Array, batch: pa.RecordBatch) -> np.ndarray:
    return sum((is_true(pc.greater_equal(batch[name], start)) for start in starts), np.zeros(len(batch), np.uint16))
