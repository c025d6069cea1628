"""The rows that have a label, and the classes among them."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from bigtree.data.roles import infer_task
from bigtree.data.source import Source, SpanReader
from bigtree.data.types import Column
from bigtree.data.values import DistinctValues, tidy
from bigtree.errors import BigtreeError

MAX_CLASSES = 10_000
_MAX_CLASS_BYTES = 16 << 20


@dataclass(frozen=True)
class LabelledRows:
    source: Source
    target: str
    classes: pa.Array
    rows: int
    unlabelled: int

    def column(self, reader: SpanReader, name: str) -> Iterator[pa.Array]:
        """One column of a span, without the rows that have no label."""
        if not self.unlabelled:
            return (batch[name] for batch in reader.batches([name]))
        batches = reader.batches(list(dict.fromkeys([name, self.target])))
        return (batch[name].filter(tidy(batch[self.target]).is_valid()) for batch in batches)


def read_labels(source: Source, target: Column, task: str | None) -> LabelledRows:
    """Read the target once, to find its classes."""
    if not source.rows:
        raise BigtreeError("The data has no rows; there is nothing to learn from.")
    distinct = DistinctValues(target.dtype, MAX_CLASSES, _MAX_CLASS_BYTES)
    for batch in source.batches([target.name]):
        distinct.add(batch[target.name])
        if distinct.overflowed:
            break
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
    return LabelledRows(source, target.name, classes, distinct.present, source.rows - distinct.present)
