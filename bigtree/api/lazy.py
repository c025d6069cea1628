"""Apply a model to a Dask DataFrame lazily, partition by partition."""

from collections.abc import Collection, Mapping
from importlib import import_module
from typing import Any

import pyarrow as pa

from bigtree.errors import BigtreeError
from bigtree.evaluation.inputs import open_for_model
from bigtree.options import options_of
from bigtree.params import RuntimeOptions
from bigtree.predictions.output_columns import OutputColumns
from bigtree.tree.model import Model
from bigtree.tree.predict.prediction import with_warning


def predict_lazily(model: Model, frame: Any, columns: OutputColumns, given: Mapping[str, Any]) -> Any:
    """Return a Dask Series or DataFrame of predictions, with the index and the partitions of a Dask DataFrame."""
    if not is_dask_frame(frame) or frame.ndim != 2:
        raise BigtreeError(f"lazy=True needs a Dask DataFrame, not a {type(frame).__name__}; leave it out.")
    if refused := given.keys() & options_of(RuntimeOptions):
        raise BigtreeError(f"lazy=True takes no {min(refused)}, since Dask reads and computes the frame; leave it out.")
    scorer = _FrameScorer(model, columns)
    meta = scorer.predict(frame._meta)  # which also refuses a frame that lacks a column
    needed = frame[_holding(scorer.predictor.names, frame.columns)]
    return needed.map_partitions(_predict, _as_task(scorer), meta=meta)


def is_dask_frame(data: Any) -> bool:
    """Return whether the data is a Dask DataFrame or Series, without importing Dask."""
    return all(hasattr(type(data), name) for name in ("dask", "map_partitions", "expr"))


def refuse_shuffled(data: Any) -> None:
    """Refuse a Dask DataFrame whose rows have no fixed order, and so cannot be matched with those of an array."""
    if not is_dask_frame(data):
        return
    from dask.utils import key_split

    # A shuffle with a barrier leaves rows in their order of arrival. `compute` sorts ties otherwise than partitions do.
    is_sorted = any(type(expression).__name__ == "SortValues" for expression in data.expr.walk())
    if is_sorted or not {"barrier", "shuffle-barrier"}.isdisjoint(map(key_split, data.__dask_graph__())):
        raise BigtreeError(
            "After a merge, a shuffle, a sort or set_index, a Dask frame's rows come in another order each time, so "
            "an array would not line up with them; call persist() on it first, or use predict with lazy=True."
        )


class _FrameScorer:
    """A model that is applied to pandas frames."""

    def __init__(self, model: Model, columns: OutputColumns) -> None:
        self.predictor, self._model, self._columns = columns.predictor(model), model.for_tasks(), columns
        self._schema = pa.schema(columns.fields(model))

    def predict(self, frame: Any) -> Any:
        """Return the predictions under the frame's index: a Series for one column, unless more could be."""
        with open_for_model(self._model, frame, {}, self.predictor.names) as (source, _):
            batches = [
                pa.record_batch(self._columns.arrays(self._model, prediction), schema=self._schema)
                for prediction in with_warning(self.predictor.predict_all(source))
            ]
        result = pa.Table.from_batches(batches, self._schema).to_pandas(types_mapper=_pandas_type).set_axis(frame.index)
        return (
            result
            if self._columns.proba or self._columns.quantiles or len(self._schema) > 1
            else result[self._schema.names[0]]
        )


def _as_task(scorer: _FrameScorer) -> Any:
    """Return the scorer as a task of its own, so that it is in the graph once, and goes to each worker once."""
    import dask

    task = dask.delayed(scorer, traverse=False, pure=False)
    if dask.__version__.startswith(("2025.4.", "2025.5.0")):  # Their `map_partitions` forgets to do this.
        return import_module("dask.dataframe.dask_expr._expr")._DelayedExpr(task)
    return task


def _predict(partition: Any, scorer: _FrameScorer) -> Any:
    return scorer.predict(partition)


def _holding(names: Collection[str], columns: Collection[Any]) -> list[Any]:
    """Return the columns that have these names or such fields, so that Dask reads no others. One is always left."""
    needed = [column for column in columns if any(f"{name}.".startswith(f"{column}.") for name in names)]
    return needed or list(columns)[:1]


def _pandas_type(dtype: pa.DataType) -> Any:
    """Return Arrow's own type where pandas would hold Python objects, of which Dask's `meta` can tell nothing."""
    as_objects = pa.array([], dtype).to_pandas().dtype == object
    return import_module("pandas").ArrowDtype(dtype) if as_objects else None
