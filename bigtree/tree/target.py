"""A column that a tree predicts, and the conversion of its values to numbers and back."""

from dataclasses import dataclass, field, replace
from datetime import UTC
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from bigtree.data.columns.trained import Spelling, TrainedColumn
from bigtree.data.columns.types import to_floats
from bigtree.errors import BigtreeError, suggestion
from bigtree.tree.encoding import CategoryEncoder, ColumnReader
from bigtree.tree.literals import to_texts

_NO_AND_YES = [["false", "true"], ["0", "1"], ["0.0", "1.0"], ["-1", "1"], ["no", "yes"], ["n", "y"]]
_AS_BOOLEAN = {"0": "false", "1": "true"}


@dataclass(frozen=True)
class Target:
    """A column that a tree predicts. Inside the tree its values are numbers, and a class is its index in `classes`.

    Attributes:
        classes: The classes, or None in regression.
        class_weights: The weight of each class, if any were asked for.
        spelling: How the CSV files of training spelled its values.
    """

    name: str
    dtype: pa.DataType
    classes: pa.Array | None = None
    class_weights: list[float] | None = None
    spelling: Spelling = field(default_factory=Spelling)

    @cached_property
    def column(self) -> TrainedColumn:
        """The description by which labels are read. Empty text is no label, unless it is a class."""
        column = TrainedColumn(self.name, self.dtype, self.classes is not None, self.spelling)
        if self.classes is None:
            return column
        return replace(column, spelling=self.spelling.with_categories(self.classes, has_nulls=True))

    @property
    def width(self) -> int:
        """How many numbers make up a node's value: one for each class, or one in regression."""
        return 1 if self.classes is None else len(self.classes)

    @property
    def evident_positive(self) -> int | None:
        """The number of the positive class, if the classes are a no and a yes."""
        return 1 if self.width == 2 and [text.lower() for text in to_texts(self.classes)] in _NO_AND_YES else None

    @property
    def predicted_type(self) -> pa.DataType:
        """The type of the predictions. A mean of numbers is a double, whatever their type."""
        return pa.float64() if self.classes is None and not pa.types.is_temporal(self.dtype) else self.dtype

    def encode(self, array: pa.Array) -> np.ndarray:
        """Return the [row] values as numbers, with NaN for a missing one and -1 for a class that training never saw."""
        array = self._reader.read(array)
        return to_floats(array, self.dtype) if self.classes is None else self._encoder.encode(array)

    def decode(self, numbers: np.ndarray) -> pa.Array:
        """Return the values that [row] numbers stand for, in the predicted type."""
        if self.classes is not None:
            return self.classes.take(numbers)
        if pa.types.is_temporal(self.dtype):
            return pa.array(numbers.round().astype(f"i{self.dtype.byte_width}")).view(self.dtype)
        return pa.array(numbers)

    def to_numpy(self, numbers: np.ndarray) -> np.ndarray:
        """Return what `decode` does, as a NumPy array. Times of day are to the microsecond, as Python's are."""
        if self.classes is not None and len(numbers) > self.width:  # Each class becomes a Python object only once.
            return self.to_numpy(np.arange(self.width))[numbers]
        values = self.decode(numbers)
        values = values.cast(pa.time64("us"), safe=False) if pa.types.is_time(values.type) else values
        return values.to_numpy(zero_copy_only=False, writable=True)

    def to_python(self, numbers: np.ndarray) -> list[Any]:
        """Return what `decode` does, as objects of the standard library. Its times end at the microsecond."""
        values = self.decode(numbers)
        if pa.types.is_timestamp(values.type):
            moments = values.cast(pa.timestamp("us"), safe=False).to_pylist()
            return [moment.replace(tzinfo=UTC) for moment in moments] if values.type.tz else moments
        if pa.types.is_time(values.type):
            return values.cast(pa.time64("us"), safe=False).to_pylist()
        if pa.types.is_duration(values.type):
            return values.cast(pa.duration("us"), safe=False).to_pylist()
        return values.to_pylist()

    def class_number(self, text: str, option: str, what: str = "a class of the tree") -> int:
        """Return the number of the class that an option names."""
        for spelling in (text, text.lower(), f"{text}.0", text.removesuffix(".0"), _AS_BOOLEAN.get(text, text)):
            if spelling in self._number_by_text:
                return self._number_by_text[spelling]
        raise BigtreeError(f"{option} {text} is not {what}; {suggestion(text, self._number_by_text)}")

    def weigh(self, numbers: np.ndarray) -> np.ndarray | float:
        """Return the class weight of each encoded value. A class that training never saw weighs 1."""
        return 1.0 if self.class_weights is None else np.array([*self.class_weights, 1])[numbers.astype(np.intp)]

    @cached_property
    def _number_by_text(self) -> dict[str, int]:
        return {text: number for number, text in enumerate(to_texts(self.classes))}

    @cached_property
    def _reader(self) -> ColumnReader:
        return ColumnReader(self.column)

    @cached_property
    def _encoder(self) -> CategoryEncoder:
        return CategoryEncoder(self.classes)
