"""A model as a Python module that imports only the standard library."""

import math
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from bigtree.data.columns.date_parts import DatePart, fixed_offset
from bigtree.data.columns.trained import TRIMMED, TrainedColumn
from bigtree.data.columns.types import Column, family, tick_size
from bigtree.tree.boosting import IDENTITY, LOG, LOGIT
from bigtree.tree.model import Model
from bigtree.tree.nodes import ALL_BRANCHES, Categories
from bigtree.tree.target import Target

_CONVERSIONS = {
    "text": "_text",
    "numbers": "_number",
    "booleans": "_boolean",
    "timestamps with a time zone": "_instant",
    "dates or local timestamps": "_local",
    "times of day": "_time",
    "durations": "_duration",
}

_COMMON_CODE = '''"""A model of decision trees. Each function takes a row, as a mapping from names to values.

None and NaN are missing. A value of another kind than in training, such as text for a number, is a TypeError.
"""

import datetime
import math
import uuid
import zoneinfo
from decimal import Decimal

inf = float("inf")


def _is_numpy(value, kinds):
    return getattr(value, "shape", None) == () and value.dtype.kind in kinds


def _is_float(value):
    return isinstance(value, float) or _is_numpy(value, "f")


def _nanoseconds(span, value):
    finer = getattr(value, "nanosecond", getattr(value, "nanoseconds", 0))  # pandas has these
    return ((span.days * 86400 + span.seconds) * 10**6 + span.microseconds) * 1000 + finer


# Each of these returns a value in the form that the splits use, or None if it is of another kind.


def _text(value):
    return value.decode() if isinstance(value, bytes) else value if isinstance(value, str) else None


def _trimmed(value):
    return _text(value) and _text(value).strip(" \\t")


def _uuid(value):
    if isinstance(value, bytes) and len(value) == 16:
        value = uuid.UUID(bytes=value)
    return str(value) if isinstance(value, uuid.UUID) else _text(value)


def _number(value):
    if _is_numpy(value, "biu"):
        return int(value)
    return value if isinstance(value, (int, Decimal)) or _is_float(value) else None


def _boolean(value):
    return bool(value) if _number(value) in (0, 1) and not isinstance(value, Decimal) else None


def _instant(value):
    if isinstance(value, datetime.datetime) and value.utcoffset() is not None:
        return _local(value.replace(tzinfo=None)) - _duration(value.utcoffset())


def _local(value):
    if isinstance(value, datetime.datetime):
        span = datetime.datetime.combine(value.date(), value.time()) - datetime.datetime(1970, 1, 1)
        return _nanoseconds(span, value) if value.utcoffset() is None else None
    if isinstance(value, datetime.date):
        return _duration(value - datetime.date(1970, 1, 1))


def _time(value):
    if isinstance(value, datetime.time) and value.tzinfo is None:
        return _duration(datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min)


def _duration(value):
    return _nanoseconds(value, value) if isinstance(value, datetime.timedelta) else None


def _is_missing(value):
    return value is None or type(value).__name__ == "NAType" or value != value


def _look_up(row, name, path):
    """Return a column's value. The field of a struct is under its full name, or in the mappings along its path."""
    if not path or name in row:
        return row[name]
    for key in path:
        row = None if _is_missing(row) else row[key]
    return row


def _read(row):
    """Return the row's values for the columns that the splits test, with None for a missing one."""
    values = {}
    for name, (column, convert, kind, path, missing_values, date_part) in COLUMNS.items():
        try:
            value = _look_up(row, column, path)
        except LookupError:  # It is an error only once a split needs it.
            continue
        missing = _is_missing(value)
        values[name] = None if missing else convert(value)
        if values[name] is None and not missing:
            raise TypeError(f"Column {column!r} is {value!r} in the row, but held {kind} in training; convert it.")
        if _child(values[name], dict.fromkeys(missing_values, True), False):
            values[name] = None
        if date_part and values[name] is not None:
            values[name] = date_part(values[name])
    return values


def _passes(value, threshold):
    """Return whether the value is at most the threshold. A fraction meets it in the value's own precision."""
    if isinstance(value, Decimal) and isinstance(threshold, float) and not threshold.is_integer():
        threshold = Decimal(repr(threshold))
    elif _is_float(value) and isinstance(threshold, Decimal) and threshold != int(threshold):
        threshold = float(type(value)(threshold))
    return (float(value) if _is_float(value) else value) <= threshold


def _child(value, children, otherwise):
    """Return the child of the value's category. A float matches a category that rounds to it."""
    if _is_float(value):
        return next((child for category, child in children.items() if type(value)(category) == value), otherwise)
    return children.get(value, otherwise)


def _reached(values, splits):
    """Yield leaves, with their shares of the row. There are several only where a missing value takes every branch."""
    waiting = [(0, 1.0)]
    while waiting:
        node, share = waiting.pop()
        if node not in splits:
            yield node, share
            continue
        name, test, otherwise, if_missing = splits[node]
        if values[name] is None:
            waiting += [(child, share * own) for child, own in reversed(if_missing)]
        elif isinstance(test, dict):
            waiting.append((_child(values[name], test, otherwise), share))
        else:
            waiting.append((otherwise - _passes(values[name], test), share))
'''

_DATE_PART_CODE = '''

def _local_timestamp(value):
    return _local(value) if isinstance(value, datetime.datetime) else None


def _date_part(part, zone):
    """Return a function from nanoseconds since the epoch to a part. The zone is a name, or seconds ahead of UTC."""
    rules = zoneinfo.ZoneInfo(zone) if isinstance(zone, str) else datetime.timezone(datetime.timedelta(0, zone))
    epoch = datetime.datetime(1970, 1, 1, tzinfo=datetime.timezone.utc)

    def compute(nanoseconds):
        local = (epoch + datetime.timedelta(seconds=nanoseconds // 10**9)).astimezone(rules)
        if part == "time_of_day":
            return _time(local.time())
        return local.isoweekday() if part == "weekday" else getattr(local, part)

    return compute
'''

_TREE_CODE = '''

def _results(row):
    return [(LEAVES[leaf], share) for leaf, share in _reached(_read(row), SPLITS)]


def apply(row):
    """The number of the row's leaf; of several, the heaviest."""
    return max(_reached(_read(row), SPLITS), key=lambda pair: pair[1])[0]
'''

_FOREST_CODE = """

def _results(row):
    return [(leaves[leaf], 1.0) for leaves, leaf in zip(LEAVES, apply(row))]
"""

_BOOSTING_CODE = '''

def _results(row):
    """Return the only result. The trees take turns in adding to the scores."""
    scores = list(BASE_SCORES)
    for tree, leaf in enumerate(apply(row)):
        scores[tree % len(scores)] += LEAVES[tree][leaf][0]
    return [([_link(scores)], 1.0)]
'''

_LINK_CODE = {
    IDENTITY: """

def _link(scores):
    return scores[0]
""",
    LOG: """

def _link(scores):
    try:
        return math.exp(scores[0])
    except OverflowError:
        return inf
""",
    LOGIT: """

def _link(scores):
    scores = [0.0, *scores] if len(CLASSES[0]) == 2 else scores
    highest = max(scores)
    powers = [math.exp(score - highest) for score in scores]
    total = sum(powers)
    return [power / total for power in powers]
""",
}

_ENSEMBLE_CODE = '''

def apply(row):
    """The number of the row's leaf in each tree."""
    values = _read(row)
    return [next(_reached(values, splits))[0] for splits in SPLITS]
'''

_REGRESSION_CODE = """

def predict(row):
    return LEAVES[apply(row)]
"""

_QUANTILES_CODE = '''

def predict_quantiles(row):
    """{share: quantile}, in rising order."""
    return dict(zip(LEVELS, QUANTILES[apply(row)]))
'''

_ENSEMBLE_REGRESSION_CODE = '''

def _value(mean, zero, tick):
    """Return a mean as its target's value. A time is a whole number of ticks, of so many nanoseconds, from `zero`."""
    if zero is None:
        return mean
    span = datetime.timedelta(microseconds=int(Decimal(round(mean) * tick) / 1000))
    return (datetime.datetime.min + span).time() if isinstance(zero, datetime.time) else zero + span


def predict(row):
    sums = [0.0] * len(UNITS)
    for values, _ in _results(row):
        sums = [total + value for total, value in zip(sums, values)]
    found = [_value(total / AVERAGED, *unit) for total, unit in zip(sums, UNITS)]
    return found[0] if len(found) == 1 else tuple(found)
'''

_CLASSIFICATION_CODE = '''

def _probabilities(row):
    sums = [dict.fromkeys(classes, 0.0) for classes in CLASSES]
    for result, share in _results(row):
        for own, probabilities in zip(sums, result):
            for label, probability in zip(own, probabilities):
                own[label] += share * probability
    return [{label: total / AVERAGED for label, total in own.items()} for own in sums]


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


def export(model: Model) -> Iterator[str]:
    """Yield the source of the module: the fixed code above, and then the model as tables."""
    yield _COMMON_CODE + _DATE_PART_CODE * any(column.date_part for column in model.tested_features.values())
    if boosting := model.boosting:
        yield _ENSEMBLE_CODE + _BOOSTING_CODE + _LINK_CODE[boosting.link] + _prediction_code(model)
        yield f"\nBASE_SCORES = {list(map(float, boosting.base_scores))!r}"
    else:
        yield (_ENSEMBLE_CODE + _FOREST_CODE if model.is_ensemble else _TREE_CODE) + _prediction_code(model)
    yield f"\n\nAVERAGED = {1 if boosting else len(model.trees)}  # what the sum of the results is divided by\n"
    yield "# feature: (column, conversion, what it held in training, path in a struct, missing values, date part)\n"
    yield "COLUMNS = {\n"
    yield from (
        f"    {column.name!r}: {_conversion(column.origin, column.date_part)},\n"
        for column in model.tested_features.values()
    )
    yield "}\n# node: (feature, threshold or {category: child}, other child, children if missing)\n"
    if not model.is_ensemble:
        yield f"SPLITS = {_splits(model)}\nLEAVES = {_leaves(model, decoded=True)}\n"
        if model.quantiles:
            yield f"LEVELS = {model.quantile_levels!r}\nQUANTILES = {_quantiles(model)}\n"
        return
    yield "SPLITS, LEAVES = [], []\n"
    for tree in model.each_tree():
        yield f"SPLITS.append({_splits(tree)})\nLEAVES.append({_leaves(tree, decoded=False)})\n"


def _prediction_code(model: Model) -> str:
    """Return the module's `predict`, with what it needs to know of the targets."""
    if not model.is_regression:
        classes = [target.to_python(np.arange(target.width)) for target in model.targets]
        positive = None if model.positive is None else classes[0][model.positive]
        constants = f"CLASSES = {classes!r}\nPOSITIVE, THRESHOLD = {positive!r}, {model.threshold!r}"
        return f"{_CLASSIFICATION_CODE}\n\n{constants}"
    if not model.is_ensemble:
        return _REGRESSION_CODE + _QUANTILES_CODE * bool(model.quantiles)
    units = [
        (target.to_python(np.zeros(1))[0], _comparable(1, target.column))
        if pa.types.is_temporal(target.dtype)
        else (None, None)
        for target in model.targets
    ]
    return f"{_ENSEMBLE_REGRESSION_CODE}\n\nUNITS = {units!r}"


def _splits(tree: Model) -> str:
    """Return the table of one tree's splits."""
    inner = np.flatnonzero(tree.nodes.branches).tolist()
    return "{\n" + "".join(f"    {node}: {_split(tree, node)},\n" for node in inner) + "}"


def _leaves(tree: Model, decoded: bool) -> str:
    """Return the table of what one tree's leaves predict. Values that are not `decoded` are numbers to add up."""
    leaves = np.flatnonzero(tree.nodes.branches == 0)
    if tree.is_regression and decoded:
        by_target = list(map(Target.to_python, tree.targets, tree.prediction[leaves].T))
        results = by_target[0] if len(by_target) == 1 else list(zip(*by_target, strict=True))
    else:
        results = (tree.prediction if tree.is_regression else tree.probabilities)[leaves].tolist()
    return _by_leaf(leaves, results)


def _quantiles(tree: Model) -> str:
    """Return the table of the quantiles of a single tree's leaves."""
    leaves = np.flatnonzero(tree.nodes.branches == 0)
    return _by_leaf(leaves, zip(*map(tree.targets[0].to_python, tree.node_quantiles[leaves].T), strict=True))


def _by_leaf(leaves: np.ndarray, results: Iterable[Any]) -> str:
    lines = (f"    {node}: {each!r},\n" for node, each in zip(leaves.tolist(), results, strict=True))
    return "{\n" + "".join(lines) + "}"


def _split(model: Model, node: int) -> str:
    """Return a node's entry in the module's `SPLITS`."""
    nodes, children = model.nodes, model.nodes.children(node)
    column, test = model.features[nodes.feature[node]], nodes.test[node]
    if nodes.missing[node] == ALL_BRANCHES:
        missing = [(child, float(nodes.share[child])) for child in children]
    else:
        missing = [(children[nodes.missing[node]], 1.0)]
    if isinstance(test, Categories):
        pairs, otherwise = zip(children, test.listed, strict=True), children[test.otherwise]
        written = {key: child for child, values in pairs for value in values for key in _meanings(value, column)}
    else:
        written, otherwise = ({}, children[0]) if test is None else (_comparable(test, column), children[1])
    return f"({column.name!r}, {written!r}, {otherwise}, {missing!r})"


def _conversion(column: TrainedColumn, part: DatePart | None) -> str:
    """Return the entry in the module's `COLUMNS` for a column, or for a part of it."""
    kind = str(family(column.dtype))
    convert = "_uuid" if column.is_uuid else "_trimmed" if column.spelling.spaces == TRIMMED else _CONVERSIONS[kind]
    compute = None
    if part and part.part == "time_of_day" and not part.zone:  # A date has none.
        kind, convert = "local timestamps", "_local_timestamp"
    if part:
        offset = fixed_offset(part.zone or "UTC")
        compute = f"_date_part({part.part!r}, {part.zone if offset is None else offset!r})"
    missing = [key for value in column.spelling.always_missing for key in _meanings(value, column)]
    return f"({column.name!r}, {convert}, {kind!r}, {column.path!r}, {missing!r}, {compute})"


def _meanings(category: Any, column: Column) -> list[Any]:
    """Return the values that match a category. A float also stands for the decimal that it prints as."""
    if pa.types.is_floating(column.dtype):
        return [category, Decimal(pa.scalar(category, column.dtype).cast(pa.string()).as_py())]
    return [_comparable(category, column)]


def _comparable(value: Any, column: Column) -> Any:
    """Return a plain value in the form that the module's conversions give: nanoseconds for a time, or a Decimal."""
    if pa.types.is_temporal(column.dtype):
        return math.floor(value * tick_size(column.dtype) * 10**9)
    return Decimal(f"{value}e{-column.dtype.scale}") if pa.types.is_decimal(column.dtype) else value
