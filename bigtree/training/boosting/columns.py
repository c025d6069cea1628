"""The bins of each column, which are all that a boosted tree sees of it. They depend only on the rows and their order.

Bin 0 has the missing values. A numeric column has up to 255 more, between thresholds at quantiles of a sample. In a
categorical column the commonest categories have a bin each, and all others share a last one.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bigtree.builder.attribute import CATEGORICAL, MANY_VALUED, NUMERIC, Attribute
from bigtree.builder.splits.records import Splits
from bigtree.builder.splits.subsets import POOLED_BELOW
from bigtree.data.columns.trained import TrainedColumn
from bigtree.lists.bins import BINS, bin_numbers
from bigtree.lists.keys import BEYOND, MISSING, CategoryCodec, Codec, OrderedCodec, TickCodec
from bigtree.lists.subset import Numbering, SubsetBlock
from bigtree.lists.survey import FEW_CATEGORIES
from bigtree.runtime.packing import concatenated_ranges
from bigtree.training.growth import Setup
from bigtree.tree.encoding import CategoryEncoder, ColumnReader, NumberEncoder

_SAMPLED_ROWS, _SAMPLED_COLUMNS = 100_000, 32  # of which the keys are held at once
_MOST_CATEGORIES = 2046  # with a bin of their own in one column,
_ALL_CATEGORIES = 16 * _MOST_CATEGORIES  # and about so many in all columns


class NumericBins(NamedTuple):
    """The bins of an ordered column. Each threshold lies halfway between a key in `below` and one in `above`."""

    codec: OrderedCodec
    below: np.ndarray
    above: np.ndarray
    thresholds: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, codec: OrderedCodec, keys: np.ndarray, counts: np.ndarray) -> "NumericBins":
        """Return the bins for some different keys in order, given the rows of each."""
        last = np.arange(len(keys) - 1)  # of each bin but the last
        if len(keys) >= BINS:
            for _ in range(3):  # A common value takes one bin, and leaves the others to the rest.
                counts = np.minimum(counts, counts.sum() // (BINS - 1) + 1)
            even = np.arange(1, BINS - 1) / (BINS - 1)
            shares = (even + even * even * (3 - 2 * even)) / 2  # Bins get narrower towards both ends.
            last = np.unique(counts.cumsum().searchsorted(shares * counts.sum()).clip(max=len(keys) - 2))
        thresholds = codec.halfway(keys[last], keys[last + 1])
        starts = np.append(np.arange(2, dtype=np.uint64), codec.floor(thresholds).astype(np.uint64) + np.uint64(1))
        return cls(codec, keys[last], keys[last + 1], thresholds, starts)

    @property
    def size(self) -> int:
        """The number of bins."""
        return len(self.starts)

    def of_keys(self, keys: np.ndarray) -> np.ndarray:
        """Return the bin of each key."""
        return bin_numbers(keys, self.starts)

    def of_values(self, column: TrainedColumn, array: pa.Array) -> np.ndarray:
        """Return the bin of each value of another table, which is where the finished model will send it."""
        if isinstance(self.codec, TickCodec) and self.codec.categories is not None:
            values, thresholds = CategoryEncoder(self.codec.categories).encode(array), self.thresholds.astype(float)
            values[values < 0] = np.inf
        else:
            encoder = NumberEncoder(column, self.thresholds.tolist(), array.type)
            values, thresholds = encoder.encode(array), encoder.thresholds
        return np.where(np.isnan(values), MISSING, thresholds.searchsorted(values) + 1)


class CategoryBins(NamedTuple):
    """The bins of a categorical column, with the `keys` that have one of their own, and each key's bin in `by_key`."""

    codec: CategoryCodec
    keys: np.ndarray
    by_key: np.ndarray

    @classmethod
    def of(cls, codec: CategoryCodec, keys: np.ndarray, counts: np.ndarray, most: int) -> "CategoryBins":
        """Return bins for at most so many of some categories, given the rows of each."""
        if len(keys) > BINS - 2:
            keys = np.sort(keys[np.argsort(-counts, kind="stable")[: min(most, (counts >= POOLED_BELOW).sum())]])
        by_key = np.full(codec.largest + 1, len(keys) + 1, np.min_scalar_type(len(keys) + 1))
        by_key[np.append(MISSING, keys)] = np.arange(len(keys) + 1)
        return cls(codec, keys, by_key)

    @property
    def size(self) -> int:
        """The number of bins."""
        return len(self.keys) + 2

    def of_keys(self, keys: np.ndarray) -> np.ndarray:
        """Return the bin of each key."""
        return self.by_key.take(keys)

    def of_values(self, _: TrainedColumn, array: pa.Array) -> np.ndarray:
        """Return the bin of each value of another table."""
        codes = CategoryEncoder(self.codec.values.take(self.keys - 1)).encode(array)
        return np.where(np.isnan(codes), MISSING, np.where(codes < 0, self.size - 1, codes + 1))


class Columns(NamedTuple):
    """The `bins` of all `features`, and their `numbers` among the table's columns."""

    bins: list[NumericBins | CategoryBins]
    features: list[TrainedColumn]
    numbers: list[int]

    @classmethod
    def of(cls, setup: Setup) -> "Columns":
        """Choose the bins of the training rows."""
        summary, workers, found = setup.summary, setup.workspace.workers, dict[int, NumericBins | CategoryBins]()
        most = most_categories(map(len, summary.known))
        for place, (codec, feature) in enumerate(zip(summary.codecs, summary.features, strict=True)):
            if isinstance(codec, CategoryCodec):
                counts = np.asarray(feature.category_rows, np.int64)
                found[place] = CategoryBins.of(codec, summary.known[place], counts, most)
        numeric = [place for place in range(len(summary.codecs)) if place not in found]
        for first in range(0, len(numeric), _SAMPLED_COLUMNS):
            some = numeric[first : first + _SAMPLED_COLUMNS]
            counts, _, _, *keys = sampled(setup, [summary.columns[place] for place in some])
            choose = partial(_numeric_bins, counts.astype(np.int64), len(counts) == summary.stored_rows)
            tasks = zip([summary.codecs[place] for place in some], keys, strict=True)
            found |= zip(some, workers.map(choose, tasks), strict=True)
        return cls([found[place] for place in range(len(found))], summary.features, summary.columns)

    @property
    def sizes(self) -> np.ndarray:
        """[column] Its number of bins."""
        return np.array([each.size for each in self.bins])

    @property
    def dtype(self) -> np.dtype:
        """The type that holds the bin numbers of all columns."""
        return np.min_scalar_type(self.sizes.max() - 1)

    def attributes(self, directions: np.ndarray) -> list[Attribute]:
        """Return the columns as the builder is to see them, given each one's monotonic direction."""
        kinds = (
            NUMERIC if isinstance(each, NumericBins) else MANY_VALUED if each.size > FEW_CATEGORIES + 2 else CATEGORICAL
            for each in self.bins
        )
        by_column = zip(kinds, self.sizes.tolist(), directions.tolist(), strict=True)
        return [Attribute(kind, size - 1, direction=direction) for kind, size, direction in by_column]

    def of_batch(self, batch: pa.RecordBatch) -> np.ndarray:
        """Return the bins [column, row] of some rows of another table."""
        pairs = zip(self.bins, self.features, strict=True)
        found = [bins.of_values(column, ColumnReader(column).read(batch[column.name])) for bins, column in pairs]
        return np.array(found, self.dtype)

    def with_keys(self, splits: Splits) -> tuple[Splits, np.ndarray]:
        """Return splits of bins as splits of keys, and the highest key on the left of each cut."""
        records, listed, below = splits.records.copy(), splits.listed.copy(), np.ones(len(splits.records), np.uint64)
        for column in np.unique(records["column"]):
            bins, of_column = self.bins[column], records["column"] == column
            if isinstance(bins, CategoryBins):
                places = concatenated_ranges(records["first_listed"][of_column], records["listed"][of_column])
                listed[places] = bins.keys[listed[places] - 1]
            else:
                cuts = np.flatnonzero(of_column & (records["cut"] != BEYOND))
                edges = records["cut"][cuts] - 2
                below[cuts], records["cut"][cuts] = bins.below[edges], bins.above[edges]
        return Splits(records, listed), below


def most_categories(categories: Iterable[int]) -> int:
    """Return how many of a column's categories may have a bin of their own, given how many each column has."""
    return max(min(_ALL_CATEGORIES // max(sum(count > BINS for count in categories), 1), _MOST_CATEGORIES), BINS - 2)


def sampled(setup: Setup, columns: Sequence[int]) -> list[np.ndarray]:
    """Return a sample of the training rows: their counts, weights and targets, and then their keys in some columns."""
    workers = setup.workspace.workers
    numbering = setup.rows.numbering(-(-setup.summary.stored_rows // _SAMPLED_ROWS), workers)
    by_block = workers.collect(partial(_sample_block, numbering, columns), setup.rows.blocks)
    return list(map(np.concatenate, zip(*by_block, strict=True)))


def _sample_block(numbering: Numbering, columns: Sequence[int], subset_block: SubsetBlock) -> list[np.ndarray]:
    block, counts = subset_block.block, subset_block.counts()
    rows = np.flatnonzero(numbering.taken(numbering.rows_before[block.place], subset_block.chosen())[1])
    counts = np.ones(len(rows)) if counts is None else counts[rows]
    weights = counts * block.weights.take(rows) if block.weights else counts
    return [counts, weights, block.targets[0].take(rows), *(block.keys[column].take(rows) for column in columns)]


def _numeric_bins(counts: np.ndarray, is_whole: bool, task: tuple[Codec, np.ndarray]) -> NumericBins:
    """Return a column's bins, given its codec and its sampled keys. Unless that `is_whole`, it may lack rare keys."""
    codec, keys = task
    assert not isinstance(codec, CategoryCodec)
    if not is_whole and codec.largest < BINS:
        return NumericBins.of(codec, np.arange(1, codec.largest + 1, dtype=np.uint64), np.ones(codec.largest, np.int64))
    is_present = keys != MISSING
    keys, places = np.unique(keys[is_present], return_inverse=True)
    return NumericBins.of(codec, keys.astype(np.uint64), np.bincount(places, counts[is_present]).astype(np.int64))
