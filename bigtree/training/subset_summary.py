"""Which classes, columns and categories a subset of the table has, as if the table held no other rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bigtree.data.schema import TrainedColumn
from bigtree.errors import BigtreeError
from bigtree.lists.keys import MISSING, CategoryCodec, Codec, FloatCodec
from bigtree.lists.subset import Subset, SubsetBlock
from bigtree.lists.survey import FEW_CATEGORIES, why_left_out
from bigtree.runtime.workers import Workers, added
from bigtree.training.problems import all_keys
from bigtree.training.survey import Survey
from bigtree.tree.target import Target

_MANY_COPIES = 1_000_000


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
    # The survey has already judged the columns of the whole table. Floats are never left out.
    judged = [n for n, codec in enumerate(codecs) if subset.draws and not isinstance(codec, FloatCodec)]
    sizes = {column: len(all_keys(codecs[column])) or 1 for column in judged}
    task = partial(_count, [target.width for target in targets], sizes)
    nulls, *counts = added(workers.scan(task, subset.pieces))

    class_rows, known = counts[: len(targets)], dict(enumerate(map(all_keys, codecs)))
    for column, rows_by_key in zip(judged, counts[len(targets) :], strict=True):
        present = np.flatnonzero(rows_by_key[1:]) + 1
        if why_left_out(len(present), rows_by_key[1:].sum()):
            del known[column]
        elif isinstance(codecs[column], CategoryCodec):
            known[column] = present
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
        features=[
            _described(features[column], codecs[column], keys, int(nulls[column])) for column, keys in known.items()
        ],
        codecs=[codecs[column] for column in known],
        known=list(known.values()),
    )


def _described(column: TrainedColumn, codec: Codec, known: np.ndarray, nulls: int) -> TrainedColumn:
    """Return a column as the model keeps it: with its nulls, and the categories whose keys are `known`."""
    if not isinstance(codec, CategoryCodec):
        return replace(column, nulls=nulls)
    categories = codec.values if len(known) == codec.largest else codec.values.take(known - 1)
    spelling = column.spelling.with_categories(categories, nulls > 0)
    return replace(column, nulls=nulls, categories=categories, spelling=spelling)


def _count_nulls(piece: SubsetBlock) -> list[int]:
    """Return, for each column of the table, how many of the piece's rows lack it."""
    if piece.sides is None:
        return piece.block.nulls
    chosen, pairs = piece.chosen(), zip(piece.block.keys, piece.block.nulls, strict=True)
    return [nulls and int(np.count_nonzero(chosen & (keys.load() == MISSING))) for keys, nulls in pairs]


def _count(widths: list[int], sizes: dict[int, int], pieces: Sequence[SubsetBlock]) -> list[np.ndarray]:
    """Return each column's nulls, the rows of each class, and those of each key up to a size.

    In regression, all rows are of one class.
    """
    counts = [np.zeros(size, np.int64) for size in (*widths, *(size + 1 for size in sizes.values()))]
    for piece in pieces:
        chosen = slice(None) if piece.sides is None else piece.chosen()
        arrays = [*piece.block.targets, *(piece.block.keys[column] for column in sizes)]
        for total, stored in zip(counts, arrays, strict=True):
            total += np.bincount(stored.load()[chosen].clip(0, len(total) - 1).astype(np.intp), minlength=len(total))
    return [np.sum(list(map(_count_nulls, pieces)), axis=0), *counts]
