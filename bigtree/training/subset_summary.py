"""Which classes, columns and categories a subset of the table has, as if the table held no other rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from bigtree.data.schema import TrainedColumn
from bigtree.errors import BigtreeError
from bigtree.lists.keys import MISSING, CategoryCodec, Codec, FloatCodec
from bigtree.lists.subset import Subset, SubsetBlock
from bigtree.lists.survey import FEW_CATEGORIES, why_left_out
from bigtree.runtime.packing import starts_of
from bigtree.runtime.workers import Workers, added
from bigtree.storage.store import Stored
from bigtree.training.problems import all_keys
from bigtree.training.survey import Survey
from bigtree.tree.target import Target

_MANY_COPIES = 1_000_000
_KEYS_AT_ONCE = 1 << 18  # Every task returns a count for each key.


class SubsetSummary(NamedTuple):
    """What the rows of a subset hold, and so what a tree that is grown on them has.

    Attributes:
        rows: How many there are.
        class_rows: For each target, the rows of each class of the table.
        classes: For each target, the classes of the table that the tree has.
        targets: The targets, with only those classes.
        columns: The numbers of the table's columns that are worth learning from.
        features: Those columns, with their nulls and categories among these rows.
        codecs: The codec of each.
        known: The keys of each one's categories among these rows.
    """

    rows: int
    class_rows: list[np.ndarray]
    classes: list[np.ndarray]
    targets: list[Target]
    columns: list[int]
    features: list[TrainedColumn]
    codecs: list[Codec]
    known: list[np.ndarray]

    @property
    def counts(self) -> np.ndarray:
        """The rows of each class that the first target has."""
        return self.class_rows[0][self.classes[0]]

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
    nulls, *class_rows = added(workers.scan(partial(_count_rows, [target.width for target in targets]), subset.pieces))
    described = [replace(feature, nulls=int(count)) for feature, count in zip(features, nulls, strict=True)]
    known = dict(enumerate(map(all_keys, codecs)))

    # The survey has already judged the columns of the whole table. Floats are never left out.
    sizes = {
        column: len(known[column]) or 1
        for column, codec in enumerate(codecs)
        if isinstance(codec, CategoryCodec) or (subset.draws and not isinstance(codec, FloatCodec))
    }
    for column, rows_by_key in _rows_by_key(sizes, subset, workers):
        present, codec = np.flatnonzero(rows_by_key[1:]) + 1, codecs[column]
        if subset.draws and why_left_out(len(present), rows_by_key[1:].sum()):
            del known[column]
        elif isinstance(codec, CategoryCodec):
            known[column] = present if subset.draws else known[column]
            described[column] = _with_categories(described[column], codec, known[column], rows_by_key)
    if not known:
        raise BigtreeError("No column is left to learn from once rows are held out; hold out fewer.")

    classes = list(map(np.flatnonzero, class_rows))
    return SubsetSummary(
        rows=int(class_rows[0].sum()),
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


def _with_categories(
    column: TrainedColumn, codec: CategoryCodec, known: np.ndarray, rows_by_key: np.ndarray
) -> TrainedColumn:
    """Return a column with the categories whose keys are `known`, and with their rows."""
    categories = codec.values if len(known) == codec.largest else codec.values.take(known - 1)
    spelling = column.spelling.with_categories(categories, bool(column.nulls))
    rows = rows_by_key[known].astype(np.min_scalar_type(rows_by_key.max()))
    return replace(column, categories=categories, category_rows=rows, spelling=spelling)


def _rows_by_key(sizes: dict[int, int], subset: Subset, workers: Workers) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each of some columns with the rows of each of its keys. Keys above the column's size count as that."""
    starts = dict(zip(sizes, starts_of(np.array(list(sizes.values()), np.int64)), strict=True))
    for _, columns in groupby(sizes, lambda column: starts[column] // _KEYS_AT_ONCE):
        some = {column: sizes[column] for column in columns}
        yield from zip(some, added(workers.scan(partial(_count_keys, some), subset.pieces)), strict=True)


def _count_nulls(piece: SubsetBlock) -> list[int]:
    """Return, for each column of the table, how many of the piece's rows lack it."""
    if piece.sides is None:
        return piece.block.nulls
    chosen, pairs = piece.chosen(), zip(piece.block.keys, piece.block.nulls, strict=True)
    return [nulls and int(np.count_nonzero(chosen & (keys.load() == MISSING))) for keys, nulls in pairs]


def _count_rows(widths: list[int], pieces: Sequence[SubsetBlock]) -> list[np.ndarray]:
    """Return each column's nulls, and then each target's rows of each class. In regression, all are of one class."""
    counts = [np.zeros(width, np.int64) for width in widths]
    for piece in pieces:
        _add_counts(counts, piece.block.targets, piece)
    return [np.sum(list(map(_count_nulls, pieces)), axis=0), *counts]


def _count_keys(sizes: dict[int, int], pieces: Sequence[SubsetBlock]) -> list[np.ndarray]:
    """Return, for each of some columns, the rows of each key up to its size."""
    counts = [np.zeros(size + 1, np.int64) for size in sizes.values()]
    for piece in pieces:
        _add_counts(counts, [piece.block.keys[column] for column in sizes], piece)
    return counts


def _add_counts(counts: list[np.ndarray], arrays: list[Stored], piece: SubsetBlock) -> None:
    """Count the values that each array has in the piece's rows. Values out of range count as the nearest."""
    chosen = slice(None) if piece.sides is None else piece.chosen()
    for total, stored in zip(counts, arrays, strict=True):
        total += np.bincount(stored.load()[chosen].clip(0, len(total) - 1).astype(np.intp), minlength=len(total))
