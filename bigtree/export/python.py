"""A tree as a Python module that imports only the standard library."""

import math
from datetime import UTC
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from bigtree.data.types import Column, tick_size
from bigtree.tree.model import Model
from bigtree.tree.nodes import ALL_BRANCHES, Categories
from bigtree.tree.target import Target

_HEAD = '''"""A decision tree. Each function takes a row, as a mapping from names to values.

None and NaN are missing.
"""

import datetime
from decimal import Decimal

inf = float("inf")


def _same(value):
    return value


def _decimal(value):
    return Decimal(str(value))


def _nanoseconds(value):
    """Since 1970, or since midnight."""
    finer = getattr(value, "nanosecond", getattr(value, "nanoseconds", 0))
    if isinstance(value, datetime.datetime):
        offset = value.utcoffset() or datetime.timedelta()
        value = datetime.datetime.combine(value.date(), value.time()) - datetime.datetime(1970, 1, 1) - offset
    elif isinstance(value, datetime.date):
        value -= datetime.date(1970, 1, 1)
    elif isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    return ((value.days * 86400 + value.seconds) * 10**6 + value.microseconds) * 1000 + finer


def _reached(row):
    """Leaves, with their shares of the row. There are several only where a missing value takes every branch."""
    waiting = [(0, 1.0)]
    while waiting:
        node, share = waiting.pop()
        if node not in SPLITS:
            yield node, share
            continue
        name, convert, test, otherwise, if_missing = SPLITS[node]
        value = row[name]
        if value is None or type(value).__name__ == "NAType" or value != value:
            waiting += [(child, share * own) for child, own in reversed(if_missing)]
        elif isinstance(test, dict):
            waiting.append((test.get(convert(value), otherwise), share))
        else:
            waiting.append((otherwise - (convert(value) <= test), share))


def apply(row):
    """The number of the row's leaf; of several, the heaviest."""
    return max(_reached(row), key=lambda pair: pair[1])[0]
'''

_AMOUNTS = """

def predict(row):
    return LEAVES[apply(row)]
"""

_CLASSES = '''

def _probabilities(row):
    sums = [dict.fromkeys(classes, 0.0) for classes in CLASSES]
    for leaf, share in _reached(row):
        for own, probabilities in zip(sums, LEAVES[leaf]):
            for label, probability in zip(own, probabilities):
                own[label] += share * probability
    return sums


def _decide(probabilities):
    if THRESHOLD is not None and probabilities.pop(POSITIVE) >= THRESHOLD:
        return POSITIVE
    return max(probabilities, key=probabilities.get, default=POSITIVE)


def predict_proba(row):
    """{class: probability}, or a tuple of such for several targets."""
    found = _probabilities(row)
    return found[0] if len(found) == 1 else tuple(found)


def predict(row):
    found = [_decide(own) for own in _probabilities(row)]
    return found[0] if len(found) == 1 else tuple(found)
'''


def export(model: Model) -> str:
    nodes, leaves = model.nodes, np.flatnonzero(model.nodes.branches == 0)
    if model.is_regression:
        own = [
            _values(target, numbers) for target, numbers in zip(model.targets, model.prediction[leaves].T, strict=True)
        ]
        results, head = own[0] if len(own) == 1 else list(zip(*own, strict=True)), _AMOUNTS
    else:
        classes = [_values(target, np.arange(target.width)) for target in model.targets]
        positive = None if model.positive is None else classes[0][model.positive]
        results = nodes.probabilities(leaves).tolist()
        head = f"{_CLASSES}\n\nCLASSES = {classes!r}\nPOSITIVE, THRESHOLD = {positive!r}, {model.threshold!r}"
    lines = [
        _HEAD + head,
        "",
        "# node: (column, conversion, threshold or {category: child}, other child, children if missing)",
    ]
    lines += [
        "SPLITS = {",
        *(f"    {node}: {_split(model, node)}," for node in np.flatnonzero(nodes.branches).tolist()),
        "}",
    ]
    lines += ["LEAVES = {", *(f"    {node}: {own!r}," for node, own in zip(leaves.tolist(), results, strict=True)), "}"]
    return "\n".join(lines) + "\n"


def _values(target: Target, numbers: np.ndarray) -> list[Any]:
    """As objects whose `repr` the module can read. Python's times end at the microsecond."""
    array = target.decode(numbers)
    if not pa.types.is_temporal(array.type) or pa.types.is_date(array.type):
        return array.to_pylist()
    kind = (
        pa.timestamp
        if pa.types.is_timestamp(array.type)
        else pa.time64
        if pa.types.is_time(array.type)
        else pa.duration
    )
    values = array.cast(kind("us"), safe=False).to_pylist()
    return [each.replace(tzinfo=UTC) for each in values] if getattr(array.type, "tz", None) else values


def _split(model: Model, node: int) -> str:
    nodes, children = model.nodes, model.nodes.children(node)
    column, test = model.features[nodes.feature[node]], nodes.test[node]
    shared = nodes.missing[node] == ALL_BRANCHES
    missing = (
        [(child, float(nodes.share[child])) for child in children] if shared else [(children[nodes.missing[node]], 1.0)]
    )
    if isinstance(test, Categories):
        pairs, otherwise = zip(children, test.listed, strict=True), children[test.otherwise]
        ways = {_comparable(value, column): child for child, own in pairs for value in own}
    else:
        ways, otherwise = ({}, children[0]) if test is None else (_comparable(test, column), children[1])
    return f"({column.name!r}, {_conversion(column.dtype)}, {ways!r}, {otherwise}, {missing!r})"


def _conversion(dtype: pa.DataType) -> str:
    """A float32 must become a double before it meets a threshold."""
    if pa.types.is_temporal(dtype):
        return "_nanoseconds"
    return "_decimal" if pa.types.is_decimal(dtype) else "float" if pa.types.is_floating(dtype) else "_same"


def _comparable(value: Any, column: Column) -> Any:
    if pa.types.is_temporal(column.dtype):
        return math.floor(value * tick_size(column.dtype) * 10**9)
    return Decimal(f"{value}e{-column.dtype.scale}") if pa.types.is_decimal(column.dtype) else value
