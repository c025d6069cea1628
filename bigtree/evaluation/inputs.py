"""Open data for a trained tree, in the types that it was trained on."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from bigtree.data.opening import folder_for, open_data, parse_filter
from bigtree.data.reading import Reading
from bigtree.data.rows import Weighting
from bigtree.data.sources.lazy_workers import LazyWorkers
from bigtree.data.sources.source import Source
from bigtree.storage.work_folder import WorkFolder
from bigtree.tree.model import Model


@contextmanager
def open_for_model(
    model: Model,
    data: Any,
    given: Mapping[str, Any],
    named: Sequence[str],
    only: bool = True,
    kept: Sequence[str] = (),
    ordered: bool = False,
) -> Iterator[tuple[Source, WorkFolder]]:
    """Open data for a model, and yield its source and its work folder.

    Args:
        given: The checked options of reading.
        named: The columns that the data must have.
        only: Whether just those are expected in their trained types. If not, all of the model's columns are.
        kept: Columns that are merely copied to the output.
        ordered: Whether the orders that the data declares for its categories are needed.
    """
    condition = parse_filter(given.get("filter"), "--filter")
    compared = [*named, *(condition.names if condition else [])]
    passed_on = tuple(name for name in kept if name not in compared)
    reading = Reading.of(
        given,
        csv=model.schema.csv,
        named=(*named, *kept),
        optional=tuple(Weighting.of(model.settings).names),
        only_named=True,
        ordered=ordered,
        ignored=tuple(name for name in kept if name not in named),
        spelled=passed_on,
        kept=passed_on,
    ).expecting(column for column in model.columns if column.name in named or not only)
    with folder_for(given) as folder:
        yield open_data(data, reading, folder, LazyWorkers(given, folder)), folder
