"""Writing the `nodes` of the model file.

There may be millions, so the work is done a field at a time, and msgspec makes the text.
"""

import math
from collections.abc import Iterator
from itertools import repeat
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import UNSET

from bigtree.tree.literals import to_literal
from bigtree.tree.model import Model
from bigtree.tree.nodes import ALL_BRANCHES, Categories, Nodes, Test
from bigtree.tree.stats import FIGURES, Stats

_NODES_AT_ONCE = 2048
_NUMBERS_AT_ONCE = 1 << 16
# Between these, Python prints a double without an exponent, as msgspec does. Elsewhere their spellings differ.
_LEAST_PLAIN, _LEAST_WITH_EXPONENT = 1e-4, 1e16

# The fields are in the order of the file, and those that are UNSET are left out.
_STATS = ["rows", "weight", "impurity", "impurities", "value", "counts", *FIGURES]
_Node = msgspec.defstruct("Node", [*_STATS, "inherits", "split", "children"], gc=False)
_Cut = msgspec.defstruct("Cut", ["feature", "threshold", "missing"], gc=False)
_Subset = msgspec.defstruct("Subset", ["feature", "categories", "otherwise", "missing"], gc=False)


def node_lines(model: Model, nodes: Nodes) -> Iterator[bytes]:
    """Yield the JSON array of the nodes of one of a model's trees in chunks, with a line for each node."""
    size = min(_NODES_AT_ONCE, math.ceil(_NUMBERS_AT_ONCE / nodes.stats.value[0].size))
    first_child = nodes.roots
    for first in range(0, len(nodes), size):
        part = slice(first, first + size)
        records = map(_Node, *_stats_fields(model, nodes.stats[part]), *_split_fields(model, nodes, part, first_child))
        text = msgspec.json.format(msgspec.json.encode(list(records)), indent=0)
        yield b",\n" if first else b"[\n"
        yield text[1:-1].replace(b', {"rows"', b',\n{"rows"')  # In a string, the first quote would be escaped.
        first_child += int(nodes.branches[part].sum())
    yield b"\n]"


def _stats_fields(model: Model, stats: Stats) -> tuple:
    """Return the nodes' `_STATS`."""
    targets = len(model.targets)
    return (
        stats.rows.astype(np.int64).tolist(),
        _weights(stats.weight).tolist(),
        _doubles(sum(stats.impurity.T, np.zeros(len(stats))) / targets).tolist(),  # NumPy's own sum has no set order.
        _rows(_doubles(stats.impurity)) if targets > 1 else repeat(UNSET),
        _rows(_doubles(stats.value[:, :, 0])) if model.is_regression else _by_class(model, stats.value),
        _by_class(model, stats.counts) if stats.is_weighted else repeat(UNSET),
        *(_figures(name, stats.figures[name]) if name in stats.figures else repeat(UNSET) for name in FIGURES),
    )


def _figures(name: str, numbers: np.ndarray) -> Iterator[tuple]:
    """Yield each node's list of one of its figures, in which a number that is not known is null."""
    if name.endswith(("rows", "class")):
        return _rows(numbers.astype(np.int64))
    return _rows(np.where(is_known := np.isfinite(numbers), _doubles(np.where(is_known, numbers, 0)), np.array(None)))


def _split_fields(model: Model, nodes: Nodes, part: slice, first_child: int) -> list[list]:
    """Return the `inherits`, `split` and `children` of a slice of the nodes, whose children start at `first_child`."""
    branches = nodes.branches[part]
    inner, fields = branches > 0, np.full((3, len(branches)), UNSET)
    features, tests = nodes.feature[part][inner].tolist(), nodes.test[part][inner].tolist()
    missing = nodes.missing[part][inner].astype(object)
    missing[nodes.missing[part][inner] == ALL_BRANCHES] = "all"
    splits = [
        _Cut(feature, test, branch)  # The usual threshold is its own literal.
        if type(test) is float and _LEAST_PLAIN <= abs(test) < _LEAST_WITH_EXPONENT
        else _split(model, feature, test, branch)
        for feature, test, branch in zip(features, tests, missing.tolist(), strict=True)
    ]
    fields[0, nodes.inherits[part] & ~inner] = True
    fields[1, inner] = np.fromiter(splits, object, len(splits))
    fields[2, inner] = _children(branches[inner], first_child)
    return fields.tolist()


def _split(model: Model, feature: int, test: Test, missing: int | str) -> msgspec.Struct:
    dtype = model.features[feature].dtype
    if isinstance(test, Categories):
        return _Subset(feature, [_literals(values, dtype) for values in test.listed], int(test.otherwise), missing)
    return _Cut(feature, None if test is None else _literal(test, dtype), missing)


def _children(branches: np.ndarray, first_child: int) -> np.ndarray:
    """Return a tuple of the children of each of some splits, given their numbers of branches."""
    children, firsts = np.empty(len(branches), object), first_child + np.cumsum(branches) - branches
    for count in np.unique(branches):
        alike = branches == count
        children[alike] = np.fromiter(_rows(firsts[alike, None] + np.arange(count)), object)
    return children


def _literals(values: list, dtype: pa.DataType) -> list:
    return values if pa.types.is_string(dtype) else [_literal(value, dtype) for value in values]


def _literal(value: Any, dtype: pa.DataType) -> Any:
    """Return a value of a column as what msgspec writes as its literal."""
    literal = to_literal(value, dtype)
    return _printed(literal) if isinstance(literal, float) else literal


def _by_class(model: Model, padded: np.ndarray) -> Iterator[tuple]:
    """Yield each node of a [node, target, class] array without the padding. A single target has no list of its own."""
    lists = [_rows(_weights(padded[:, number, : target.width])) for number, target in enumerate(model.targets)]
    return zip(*lists, strict=True) if len(lists) > 1 else lists[0]


def _rows(table: np.ndarray) -> Iterator[tuple]:
    """Yield the rows of a table as tuples. Lists would keep the garbage collector busy."""
    return zip(*table.T.tolist(), strict=True)


def _weights(numbers: np.ndarray) -> np.ndarray:
    """Return an array in which whole numbers are integers, so that such a weight is written as a count is."""
    whole = (np.trunc(numbers) == numbers) & (numbers < 2**53)
    counts = np.where(whole, numbers, 0).astype(np.int64)
    return counts if whole.all() else np.where(whole, counts.astype(object), _doubles(numbers))


def _doubles(numbers: np.ndarray) -> np.ndarray:
    """Return an array of what msgspec writes as Python prints these numbers."""
    objects, size = numbers.astype(object), abs(numbers)
    plain = (size == 0) | ((size >= _LEAST_PLAIN) & (size < _LEAST_WITH_EXPONENT))
    objects[~plain] = np.fromiter(map(_printed, objects[~plain]), object)
    return objects


def _printed(number: float) -> msgspec.Raw:
    return msgspec.Raw(str(number).encode())
