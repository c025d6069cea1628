"""The rows that have a label, and the classes among them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from bigtree.data.roles import infer_task
from bigtree.data.source import BATCH_ROWS, Source, Span, SpanReader
from bigtree.data.types import Column
from bigtree.data.values import DistinctValues, tidy
from bigtree.errors import BigtreeError
from bigtree.runtime.workers import Workers

MAX_CLASSES = 10_000
_MAX_CLASS_BYTES = 4 << 20


class Labels(NamedTuple):
    classes: pa.Array
    rows: int
    unlabelled: int


@dataclass(frozen=True)
class LabelledRows:
    source: Source
    target: str
    labels: Labels

    def only(self, spans: Iterable[Span]) -> "LabelledRows":
        return replace(self, source=self.source.only(spans))

    def column(self, reader: SpanReader, name: str) -> Iterator[pa.Array]:
        """One column of a span, without the rows that have no label."""
        if not self.labels.unlabelled:
            return (batch[name] for batch in reader.batches([name]))
        batches = reader.batches(list(dict.fromkeys([name, self.target])))
        return (batch[name].filter(tidy(batch[self.target]).is_valid()) for batch in batches)


def read_labels(source: Source, target: Column, task: str | None, workers: Workers) -> Labels:
    """Read the target once, to find its classes."""
    distinct, *more = workers.map(
        partial(_distinct, target), map(source.only, workers.shares(source.spans(BATCH_ROWS)))
    )
    for other in more:
        distinct.merge(other)
    if not distinct.present:
        raise BigtreeError(f"The target {target.name!r} is missing in every row; choose another --target.")
    classes = distinct.sorted()
    if (task or infer_task(target, classes)) == "regression":
        raise BigtreeError(
            f"The target {target.name!r} looks like an amount, and regression is not supported; "
            "pass --task classification if its values are classes."
        )
    if classes is None:
        raise BigtreeError(f"The target {target.name!r} has over {MAX_CLASSES:,} classes; choose another --target.")
    return Labels(classes, distinct.present, source.rows - distinct.present)


def _distinct(target: Column, source: Source) -> DistinctValues:
    distinct = DistinctValues(target.dtype, MAX_CLASSES, _MAX_CLASS_BYTES)
    distinct.add(batch[target.name] for batch in source.batches([target.name]))
    return distinct
