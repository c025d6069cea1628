"""Which classes, columns and categories a subset of the table has, as if the table held no other rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigtree.builder.problem import Problem
from bigtree.data.columns.trained import TrainedColumn
from bigtree.errors import BigtreeError
from bigtree.lists.bins import ONE_EACH, add_to_bins
from bigtree.lists.keys import MISSING, CategoryCodec, Codec, FloatCodec, TickCodec
from bigtree.lists.subset import Subset, SubsetBlock
from bigtree.lists.survey import FEW_CATEGORIES, why_left_out
from bigtree.params import Params
from bigtree.runtime.packing import starts_of
from bigtree.runtime.workers import Workers, added
from bigtree.storage.store import Stored
from bigtree.training.dataset.survey import Survey
from bigtree.training.settings.problems import all_keys, make_problem
from bigtree.tree.experiment import Experiment
from bigtree.tree.target import Target

_MANY_COPIES = 1_000_000
_KEYS_AT_ONCE = 1 << 18  # Every task returns a count for each key.


class SubsetSummary(NamedTuple):
    """What the rows of a subset hold, and so what a tree that is grown on them has.

    Attributes:
        rows: How many there are. With `--count` this and all other numbers of rows are sums of the counts.
        stored_rows: How many of the table's rows those are.
        class_rows: For each target, the rows of each class of the table.
        classes: For each target, the classes of the table that the tree has.
        targets: The targets, with only those classes.
        columns: The numbers of the table's columns that are worth learning from.
        features: Those columns, with their nulls and categories among these rows.
        codecs: The codec of each.
        known: The keys of each one's categories among these rows.
        weighs_rows, weighs_classes: Whether the rows' weights and the classes', if there are any, apply during growth.
        experiment: That of an uplift model, whose treatment is the second of the targets.
    """

    rows: int
    stored_rows: int
    class_rows: list[np.ndarray]
    classes: list[np.ndarray]
    targets: list[Target]
    columns: list[int]
    features: list[TrainedColumn]
    codecs: list[Codec]
    known: list[np.ndarray]
    weighs_rows: bool = True
    weighs_classes: bool = True
    experiment: Experiment | None = None

    @property
    def labels(self) -> list[np.ndarray]:
        """For each target, the tree's label of each of the table's classes. One that the subset lacks gets any."""
        if experiment := self.experiment:
            return [np.arange(experiment.target.width) == experiment.positive, np.arange(2)]
        pairs = zip(self.class_rows, self.classes, strict=True)
        return [np.searchsorted(kept, np.arange(len(class_rows))) % len(kept) for class_rows, kept in pairs]

    @property
    def class_weights(self) -> list[list[float] | None]:
        """For each target, the weight that each label has during growth, if any."""
        return [target.class_weights if self.weighs_classes else None for target in self.targets]

    @property
    def counts(self) -> np.ndarray:
        """The rows of each class that the first target has."""
        return self.class_rows[0][self.classes[0]]

    def problem(self, params: Params, rows: int | None = None) -> Problem:
        """Return the problem of these rows, or of a table like them that has so many."""
        return make_problem(params, self.targets, self.features, self.codecs, self.known, rows or self.rows)

    def only(self, place: int) -> "SubsetSummary":
        """Return the summary with just the one of its columns that stands at this place."""
        one = slice(place, place + 1)
        return self._replace(
            columns=self.columns[one], features=self.features[one], codecs=self.codecs[one], known=self.known[one]
        )

    def copied_nulls(self) -> dict[str, int]:
        """Return the columns whose nulls C4.5 would copy very often, each with the copies that one split makes."""
        copies = {
            feature.name: (feature.nulls or 0) * len(keys)
            for feature, keys in zip(self.features, self.known, strict=True)
            if len(keys) > FEW_CATEGORIES
        }
        return {name: count for name, count in copies.items() if count > max(_MANY_COPIES, 10 * self.rows)}


def summarize(survey: Survey, subset: Subset, workers: Workers) -> SubsetSummary:
    """Count what a subset holds."""
    targets, features, codecs = survey.targets, list(survey.codecs), list(survey.codecs.values())
    widths = [target.width for target in targets]
    stored_rows, nulls, *class_rows = added(workers.scan(partial(_count_rows, widths), subset.blocks))
    described = [replace(feature, nulls=int(count)) for feature, count in zip(features, nulls, strict=True)]
    known = dict(enumerate(map(all_keys, codecs)))

    # The survey has already judged the columns of the whole table. Floats are never left out.
    sizes = {
        column: codec.largest if features[column].categorical else 1
        for column, codec in enumerate(codecs)
        if features[column].categorical or (subset.draws and not isinstance(codec, FloatCodec))
    }
    for column, rows_by_key in _rows_by_key(sizes, subset, workers):
        present, codec = np.flatnonzero(rows_by_key[1:]) + 1, codecs[column]
        if subset.draws and why_left_out(len(present), rows_by_key[1:].sum()):
            del known[column]
        elif isinstance(codec, CategoryCodec):
            known[column] = present if subset.draws else known[column]
            values = codec.values if len(known[column]) == codec.largest else codec.values.take(known[column] - 1)
            described[column] = _with_categories(described[column], values, rows_by_key[known[column]])
        elif isinstance(codec, TickCodec) and codec.categories is not None:
            by_value = present[pc.sort_indices(codec.categories.take(present - 1)).to_numpy()]
            values = codec.categories.take(by_value - 1)
            described[column] = _with_categories(described[column], values, rows_by_key[by_value])
    if not known:
        raise BigtreeError("No column is left to learn from once rows are held out; hold out fewer.")

    classes = list(map(np.flatnonzero, class_rows))
    return SubsetSummary(
        rows=int(class_rows[0].sum()),
        stored_rows=int(stored_rows),
        class_rows=class_rows,
        classes=classes,
        targets=[
            replace(target, classes=target.classes.take(kept)) if target.classes else target
            for target, kept in zip(targets, classes, strict=True)
        ],
        columns=list(known),
        features=[described[column] for column in known],
        codecs=[codecs[column] for column in known],
        known=list(known.values()),
    )


def _with_categories(column: TrainedColumn, categories: pa.Array, rows: np.ndarray) -> TrainedColumn:
    """Return a column with these sorted categories, and with the rows of each."""
    spelling = column.spelling.with_categories(categories, bool(column.nulls))
    rows = rows.astype(np.min_scalar_type(rows.max(initial=0)))
    return replace(column, categories=categories, category_rows=rows, spelling=spelling)


def _rows_by_key(sizes: dict[int, int], subset: Subset, workers: Workers) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each of some columns with the rows of each of its keys. Keys above the column's size count as that."""
    starts = dict(zip(sizes, starts_of(np.array(list(sizes.values()), np.int64)), strict=True))
    for _, columns in groupby(sizes, lambda column: starts[column] // _KEYS_AT_ONCE):
        some = {column: sizes[column] for column in columns}
        yield from zip(some, added(workers.scan(partial(_count_keys, some), subset.blocks)), strict=True)


def _count_nulls(subset_block: SubsetBlock) -> list[int]:
    """Return, for each column of the table, how many of the subset_block's rows lack it."""
    if (counts := subset_block.counts()) is None and subset_block.is_whole:
        return subset_block.block.nulls
    rows = subset_block.chosen() if counts is None else subset_block.chosen() * counts
    pairs = zip(subset_block.block.keys, subset_block.block.nulls, strict=True)
    return [nulls and int(rows[keys.load() == MISSING].sum()) for keys, nulls in pairs]


def _count_rows(widths: list[int], blocks: Sequence[SubsetBlock]) -> list[np.ndarray]:
    """Return the stored rows, each column's nulls, and each target's rows of each class. Regression has one class."""
    counts = [np.zeros(width, np.int64) for width in widths]
    for subset_block in blocks:
        _add_counts(counts, subset_block.block.targets, subset_block)
    stored_rows = np.array(sum(np.count_nonzero(subset_block.chosen()) for subset_block in blocks))
    return [stored_rows, np.sum(list(map(_count_nulls, blocks)), axis=0), *counts]


def _count_keys(sizes: dict[int, int], blocks: Sequence[SubsetBlock]) -> list[np.ndarray]:
    """Return, for each of some columns, the rows of each key up to its size."""
    counts = [np.zeros(size + 1, np.int64) for size in sizes.values()]
    for subset_block in blocks:
        _add_counts(counts, [subset_block.block.keys[column] for column in sizes], subset_block)
    return counts


def _add_counts(counts: list[np.ndarray], arrays: list[Stored], subset_block: SubsetBlock) -> None:
    """Count the values that each array has in the subset_block's rows. Values out of range count as the nearest."""
    chosen, copies = slice(None) if subset_block.is_whole else subset_block.chosen(), subset_block.counts()
    copies = ONE_EACH if copies is None else copies[chosen].astype(np.int64)
    for total, stored in zip(counts, arrays, strict=True):
        add_to_bins(stored.load()[chosen].clip(0, len(total) - 1).astype(np.uint32, copy=False), copies, total)
