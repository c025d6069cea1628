"""An ONNX graph in the making. A value in it is known by its name."""

from itertools import count
from typing import Any

import numpy as np

from bigtree.errors import BigtreeError

try:
    from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper
except ImportError as error:
    raise BigtreeError("The format onnx needs the package onnx; install bigtree's onnx extra.") from error

_ML = "ai.onnx.ml"
_ML_OPERATORS = ("LabelEncoder", "TreeEnsemble")
_OPSETS = [helper.make_opsetid("", 21), helper.make_opsetid(_ML, 5)]
_MOST_BYTES = 2_000_000_000  # Protocol Buffers end at 2 GiB.
_PER_LISTED = 5  # the most bytes that a number in a list of nodes takes


class Graph:
    """A list of operators. Their results get names other than the `reserved` ones of the inputs and outputs."""

    def __init__(self, reserved: set[str]) -> None:
        self._names = (name for number in count() if (name := f"v{number}") not in reserved)
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._inputs: dict[str, ValueInfoProto] = {}
        self._outputs: list[ValueInfoProto] = []
        self._bytes = 0

    def input(self, name: str, dtype: type, description: str) -> str:
        """Declare an input of shape [rows, 1], and return it."""
        self._inputs[name] = _value_info(name, dtype, ["rows", 1], description)
        return name

    def output(self, name: str, value: str, dtype: type, shape: list[str | int], description: str = "") -> None:
        """Make a value an output."""
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(_value_info(name, dtype, shape, description))

    def constant(self, value: Any) -> str:
        """Add an array or a number, and return it."""
        self._constants.append(self._stored(np.asarray(value), next(self._names)))
        return self._constants[-1].name

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add an operator, and return its result. An input is a value's name, or else a constant."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        attributes = {key: self._stored(each) for key, each in attributes.items()}
        domain = _ML if operator in _ML_OPERATORS else ""
        self._nodes.append(helper.make_node(operator, names, [next(self._names)], domain=domain, **attributes))
        return self._nodes[-1].output[0]

    def cast(self, value: str, dtype: type) -> str:
        """Return a value in another type."""
        return self.add("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def zeros(self, value: str, width: int) -> str:
        """Return [row, width] zeros, with as many rows as a value has."""
        shape = self.add("Concat", self.add("Shape", value, end=1), [width], axis=0)
        return self.add("ConstantOfShape", shape, value=np.zeros(1))

    def sum_in_order(self, table: np.ndarray, indices: str) -> str:
        """Return, for each row of [row, term] indices, the sum of those rows of a table, from the first to the last.

        `ReduceSum` promises no order, and would need all terms in memory at once.
        """
        before, index, term, after = (next(self._names) for _ in range(4))
        body = helper.make_graph(
            [
                helper.make_node("Gather", [self.constant(table), index], [term]),
                helper.make_node("Add", [before, term], [after]),
            ],
            "add_term",
            [_value_info(before, np.float64), _value_info(index, np.int64)],
            [_value_info(after, np.float64)],
        )
        zeros = self.zeros(indices, table.shape[1])
        return self.add("Scan", zeros, self.add("Transpose", indices), body=body, num_scan_inputs=1)

    def serialized(self, metadata: dict[str, str]) -> bytes:
        """Return the contents of the file."""
        graph = helper.make_graph(self._nodes, "bigtree", list(self._inputs.values()), self._outputs, self._constants)
        model = helper.make_model_gen_version(graph, opset_imports=_OPSETS, producer_name="bigtree")
        helper.set_model_props(model, metadata)
        return model.SerializeToString()

    def _stored(self, value: Any, name: str = "") -> Any:
        """Return a value as the file holds it, which for an array is a tensor, or refuse it if the file is full."""
        self._bytes += _PER_LISTED * len(value) if isinstance(value, list) else getattr(value, "nbytes", 0)
        if self._bytes > _MOST_BYTES:
            raise BigtreeError(
                "The model is too large for an ONNX file, which holds 2 GB; grow fewer or smaller trees."
            )
        return numpy_helper.from_array(value, name) if isinstance(value, np.ndarray) else value


def _value_info(name: str, dtype: type, shape: list[str | int] | None = None, description: str = "") -> ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape, description)
