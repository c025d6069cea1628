"""Rows that a tree is measured on, wherever they come from and whoever reads them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np
import pyarrow as pa

from bigtree.data.types import family, in_canonical_type, to_floats
from bigtree.errors import BigtreeError

LARGEST_VALUE = 1e100  # so that a weighted sum of squares cannot overflow

Result = TypeVar("Result")


class Readable(Protocol):
    """Anything that streams rows, such as a `Source`."""

    def batches(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        """Yield the named columns of every row, in order."""


@dataclass(frozen=True)
class Rows:
    """Some rows, divided into chunks that tasks can read side by side.

    Attributes:
        chunks: The chunks, one for each task.
        weight: The column of row weights, if any.
        run: Calls a function on each chunk, as the built-in `map` does, but perhaps on several workers.
    """

    chunks: Sequence[Readable]
    weight: str | None = None
    run: Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]] = map

    def map(self, function: Callable[[Readable], Result]) -> list[Result]:
        """Return the function's result for each chunk, in order."""
        return list(self.run(function, self.chunks))

    def stream(self, function: Callable[[Readable], Iterable[Result]]) -> Iterator[Result]:
        """Yield, in this process, all that the function yields for each chunk."""
        for chunk in self.chunks:
            yield from function(chunk)


def weights_of(name: str | None, batch: pa.RecordBatch) -> np.ndarray:
    """Return the weight of each row of a batch, from the column `name`, or ones. A bad weight is an error."""
    if name is None:
        return np.ones(batch.num_rows)
    array = in_canonical_type(batch[name], name)
    if family(array.type) != "numbers" and array.null_count < len(array):
        raise BigtreeError(f"The weights in {name!r} are {array.type}, not numbers; choose another --weight.")
    weights = to_floats(array, array.type)
    bad = weights[~((weights >= 0) & (weights <= LARGEST_VALUE))]
    if len(bad):
        what = "is missing" if np.isnan(bad[0]) else f"is {bad[0]:g}"
        raise BigtreeError(f"A weight in {name!r} {what}; each must be a number from 0 to {LARGEST_VALUE:g}.")
    return weights


def check_regression_target(name: str, values: np.ndarray) -> None:
    """Refuse values of a regression target that are too large to sum their squares."""
    bad = values[np.abs(values) > LARGEST_VALUE]
    if len(bad):
        raise BigtreeError(
            f"The target {name!r} holds {bad[0]:g}, and regression values must be within ±{LARGEST_VALUE:g}; "
            "make such values null, to leave their rows out."
        )
