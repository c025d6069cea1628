"""Turn scikit-learn's arguments into what `train` takes, and its errors into those that scikit-learn expects."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.utils import check_array, check_consistent_length

from bigtree.api.lazy import is_dask_frame, refuse_shuffled
from bigtree.data.sources.tables import as_column
from bigtree.errors import BigtreeError

_FEW_CODES = 32


class EstimatorError(BigtreeError, ValueError):
    """A mistake in an estimator's parameters or data. It is also a ValueError, as scikit-learn expects."""


@contextmanager
def sklearn_errors(estimator: Any) -> Iterator[None]:
    """Raise errors as scikit-learn expects them, with messages that name parameters and not options."""
    try:
        yield
    except BigtreeError as error:
        kind = "Boosting" if hasattr(estimator, "loss") else "Forest" if hasattr(estimator, "trees") else "Tree"
        text = re.sub(
            r"--task (\w+)",
            lambda task: f"it to {kind}{'Regressor' if 'regr' in task[1] else 'Classifier'}",
            str(error),
        )
        raise EstimatorError(re.sub(r"--([a-z-]+)", lambda flag: flag[1].replace("-", "_"), text)) from error


def column_of(name: str, values: np.ndarray) -> pa.Array | pa.ChunkedArray:
    """Return a column of an array. Objects that are numbers become doubles, as in scikit-learn."""
    if values.dtype.char == "g":
        return pa.array(values.astype(np.float64))
    if values.dtype != object:
        return pa.array(values.astype(values.dtype.newbyteorder("="), copy=False))
    if any(isinstance(each, dict) for each in values):
        return pa.array(values.astype(np.float64))  # for the TypeError that scikit-learn expects
    column = as_column(name, values)
    with suppress(pa.ArrowInvalid):  # A double would round them.
        return column.cast(pa.float64()) if pa.types.is_integer(column.type) else column
    return column


def sparse_columns(matrix: Any) -> Iterator[pa.Array]:
    """Yield the columns of a CSC matrix, run-end encoded so that their zeros take no memory."""
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    for start, stop in pairwise(matrix.indptr.tolist()):
        # Each stored value is a run of one row, between two runs of zeros that may be empty.
        rows = matrix.indices[start:stop].astype(np.int64)
        ends = np.append(np.column_stack([rows, rows + 1]), matrix.shape[0])
        values = np.zeros(len(ends), matrix.dtype)
        values[1::2] = matrix.data[start:stop]
        has_rows = np.diff(ends, prepend=0) > 0
        yield pa.RunEndEncodedArray.from_arrays(pa.array(ends[has_rows]), column_of("", values[has_rows]))


def in_memory(values: Any) -> Any:
    """Return a target or weights, which are computed if they are a Dask Series or DataFrame."""
    refuse_shuffled(values)
    return values.compute() if is_dask_frame(values) else values


def with_columns(table: Any, columns: Mapping[str, np.ndarray]) -> Any:
    """Return an Arrow table or a Dask frame with further columns, whose rows are matched by position."""
    sizes = table.map_partitions(len).compute().tolist() if is_dask_frame(table) else [len(table)]
    check_consistent_length(np.empty(sum(sizes), bool), next(iter(columns.values())))
    if not is_dask_frame(table):
        return pa.table([*table.columns, *columns.values()], [*table.column_names, *columns])
    starts = np.cumsum([0, *sizes])

    def extended(partition: Any, partition_info: Mapping[str, Any]) -> Any:
        start, partition = starts[partition_info["number"]], partition.copy(deep=False)
        for name, values in columns.items():
            partition[name] = values[start : start + len(partition)]
        return partition

    return table.map_partitions(extended, meta=extended(table._meta, {"number": 0}), enforce_metadata=False)


def are_numbers(texts: pa.ChunkedArray) -> bool:
    """Return whether texts are all numbers, and are fractions or too many to be codes."""
    try:
        numbers = texts.unique().cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return False
    return len(numbers) > _FEW_CODES or bool((numbers % 1 > 0).any())


def names_of(y: Any) -> list[str]:
    """Return the name of a Series or those of a frame's columns, if they are different texts."""
    names = list(getattr(y, "column_names", None) or getattr(y, "columns", [getattr(y, "name", None)]))
    return names if all(isinstance(name, str) and name for name in names) and len({*names}) == len(names) else []


def row_weights(sample_weight: Any, rows: int) -> np.ndarray | None:
    """Return `sample_weight` as a double for each row."""
    if sample_weight is None:
        return None
    weights = np.full(rows, sample_weight) if np.isscalar(sample_weight) else sample_weight
    weights = check_array(weights, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (rows,):
        raise EstimatorError(f"sample_weight has the shape {weights.shape}, and there are {rows:,} rows.")
    return weights
