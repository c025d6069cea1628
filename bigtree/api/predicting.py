"""Apply a model to any data that Python gives, on threads where they pay."""

from collections.abc import Iterator, Mapping
from typing import Any

from bigtree.api.lazy import refuse_shuffled
from bigtree.data.sources.source import Source
from bigtree.errors import BigtreeError
from bigtree.evaluation.inputs import open_for_model
from bigtree.predictions.contributions import Explainer
from bigtree.tree.model import Model
from bigtree.tree.predict.descent import Encoded
from bigtree.tree.predict.prediction import Prediction, with_warning
from bigtree.tree.predict.predictor import Predictor

_ROWS_FOR_THREADS = 1_000_000  # Fewer, counted once for each tree, are predicted sooner than Dask is imported.


def predictions_for(model: Model, predictor: Predictor, data: Any, given: Mapping[str, Any]) -> Iterator[Prediction]:
    """Yield the predictions for the rows of some data in order, and then warn of values that training never saw."""
    refuse_shuffled(data)
    with open_for_model(model, data, given, predictor.names) as (source, _):
        on_cluster = source.files and given.keys() & {"scheduler", "client"}
        if on_cluster or isinstance(predictor, Explainer) or is_worth_threads(model, source):
            from bigtree.evaluation.scoring import predictions
            from bigtree.runtime.runtime import Runtime

            yield from with_warning(predictions(predictor, source, Runtime.of(given)))
        else:
            yield from with_warning(predictor.predict_all(source))


def encoded_as_table(model: Model, predictor: Predictor, row: Any) -> Encoded:
    """Return one row, encoded as a table of it would be, and with the same errors."""
    if not hasattr(row, "keys"):
        raise BigtreeError(f"A row is a dict of each column's value, not a {type(row).__name__}; for rows use predict.")
    with open_for_model(model, [dict(row)], {}, predictor.names) as (source, _):
        [batch] = source.batches(predictor.names)
        return predictor.encode(batch)


def is_worth_threads(model: Model, source: Source) -> bool:
    """Return whether threads would pay. One tree is too quick for them on a table that needs no reading."""
    return bool(source.files or model.is_ensemble) and source.rows * len(model.trees) > _ROWS_FOR_THREADS
