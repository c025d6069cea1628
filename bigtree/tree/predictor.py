"""Sending rows to their leaves."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bigtree.data.types import Column, from_plain, in_canonical_type
from bigtree.jit import kernel
from bigtree.tree.encoding import CategoryEncoder, NumberEncoder, check_type
from bigtree.tree.model import Model
from bigtree.tree.nodes import Categories

_VALUES_AT_ONCE = 1 << 20
_STEP = np.dtype(
    [
        ("first_child", np.int64),
        ("first_listed", np.int64),
        ("listed", np.int32),  # how many categories; -1 for a threshold
        ("line", np.int32),  # of the encoded matrix; -1 for a leaf
        ("missing", np.int32),
        ("otherwise", np.int32),
    ],
    align=True,
)


class _Line(NamedTuple):
    column: Column
    nodes: np.ndarray  # those that test it
    categories: CategoryEncoder | None
    numbers: dict[pa.DataType, NumberEncoder]  # for each type that the column has come in


class Predictor:
    def __init__(self, model: Model) -> None:
        nodes, self._tests = model.nodes, model.nodes.test
        self._steps = np.zeros(len(nodes), _STEP)
        self._steps["first_child"], self._steps["missing"] = nodes.first_child, nodes.missing
        self._steps["line"] = self._steps["listed"] = -1
        self._lines: list[_Line] = []
        listed: list[tuple[int, int]] = []
        for line, (number, column) in enumerate(model.tested_features.items()):
            testing = np.flatnonzero(nodes.feature == number)
            self._steps["line"][testing] = line
            categories = self._list_categories(column, testing, listed) if column.categorical else None
            self._lines.append(_Line(column, testing, categories, {}))
        self._listed = np.array(listed, np.int32).reshape(-1, 2)

    @property
    def names(self) -> list[str]:
        """The columns that a batch must have."""
        return [line.column.name for line in self._lines]

    def leaves(self, batch: pa.RecordBatch) -> np.ndarray:
        rows = _VALUES_AT_ONCE // (len(self._lines) or 1)
        return np.concatenate([self._leaves(batch.slice(start, rows)) for start in range(0, batch.num_rows or 1, rows)])

    def _leaves(self, batch: pa.RecordBatch) -> np.ndarray:
        matrix, thresholds = np.empty((len(self._lines), batch.num_rows)), np.zeros(len(self._steps))
        for line, encoded in zip(self._lines, matrix, strict=True):
            array = in_canonical_type(batch[line.column.name], line.column.name)
            if not check_type(line.column, array):
                encoded[:] = np.nan
            elif line.categories:
                encoded[:] = line.categories.encode(array)
            else:
                if array.type not in line.numbers:
                    line.numbers[array.type] = NumberEncoder(line.column, self._tests[line.nodes].tolist(), array.type)
                encoded[:] = line.numbers[array.type].encode(array)
                thresholds[line.nodes] = line.numbers[array.type].thresholds
        return _descend(self._steps, thresholds, self._listed, matrix)

    def _list_categories(self, column: Column, nodes: np.ndarray, listed: list[tuple[int, int]]) -> CategoryEncoder:
        """Append each node's (code, branch) pairs to `listed`, in order of code."""
        tests: list[Categories] = self._tests[nodes].tolist()
        known = list(dict.fromkeys(value for test in tests for values in test.listed for value in values))
        codes = {value: code for code, value in enumerate(known)}
        for node, test in zip(nodes, tests, strict=True):
            pairs = sorted((codes[value], branch) for branch, values in enumerate(test.listed) for value in values)
            step = self._steps[node]
            step["first_listed"], step["listed"], step["otherwise"] = len(listed), len(pairs), test.otherwise
            listed += pairs
        return CategoryEncoder(from_plain(known, column.dtype))


@kernel
def _descend(steps: np.ndarray, thresholds: np.ndarray, listed: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    leaves = np.empty(matrix.shape[1], np.int64)
    for row in range(len(leaves)):
        node = 0
        while steps[node]["line"] >= 0:
            step = steps[node]
            value = matrix[step["line"], row]
            if np.isnan(value):
                branch = step["missing"]
            elif step["listed"] < 0:
                branch = np.int32(value > thresholds[node])
            else:
                first, length = step["first_listed"], step["listed"]
                while length > 1:
                    first += (length >> 1) * (listed[first + (length >> 1), 0] <= value)
                    length -= length >> 1
                branch = listed[first, 1] if length and listed[first, 0] == value else step["otherwise"]
            node = step["first_child"] + branch
        leaves[row] = node
    return leaves
