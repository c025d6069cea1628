"""The model file: strict JSON with one node to a line. `model.schema.json` describes it."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from bigtree.data.types import Column, family, from_plain, is_ordered, parse_type
from bigtree.errors import BigtreeError, cause
from bigtree.storage.location import Location
from bigtree.storage.output import replacing
from bigtree.tree.criteria import CRITERIA
from bigtree.tree.literals import from_literal, to_literal, to_literals
from bigtree.tree.model import Model
from bigtree.tree.nodes import ALL_BRANCHES, Categories, Nodes, Test
from bigtree.tree.stats import Stats
from bigtree.tree.target import Target

VERSION = 1
_NODES_AT_ONCE = 1024
_SLACK = 0.05  # Weights are summed in fixed point, which a few very heavy rows among billions make coarse.

Json = dict[str, Any]
_dumps = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def save(model: Model, path: Location) -> None:
    with replacing(path) as file:
        file.writelines(text.encode() for text in _texts(model))


def dumps(model: Model) -> bytes:
    return "".join(_texts(model)).encode()


def sha256(model: Model) -> str:
    """Of the file that `save` writes."""
    digest = hashlib.sha256()
    for text in _texts(model):
        digest.update(text.encode())
    return digest.hexdigest()


def load(path: Location) -> Model:
    with path.explained("read the model", "check the path"), path.fs.open(path.path) as file:
        if file.read(4) == b"PAR1":
            raise BigtreeError(f"{path} is a Parquet file, not a model; name the model's JSON file first.")
        file.seek(0)
        text = file.read()
    return loads(text, str(path))


def loads(text: bytes, path: str) -> Model:
    try:
        document = json.loads(text, parse_constant=lambda name: _expect(False, f"{name} is not JSON"))
        if not isinstance(document, dict) or document.get("format") != "bigtree":
            raise BigtreeError(f"{path} is not a bigtree model; name a file that 'bigtree train' wrote.")
        if document["version"] > VERSION:
            raise BigtreeError(f"{path} has model format {document['version']}, which is newer; upgrade bigtree.")
        return _model(document)
    except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError) as error:
        detail = f"{error} is missing" if isinstance(error, KeyError) else cause(error)
        raise BigtreeError(f"The model {path} is damaged ({detail}); restore it or train it again.") from error


def _texts(model: Model) -> Iterator[str]:
    features = (_dumps(_feature_json(each, model.words.get(each.name))) for each in model.features)
    yield f'{{"format": "bigtree", "version": {VERSION}, "task": "{model.task}",\n'
    yield f'"targets": {_dumps(list(map(_target_json, model.targets)))},\n'
    yield '"features": [\n' + ",\n".join(features) + "\n],\n"
    yield f'"settings": {_dumps(model.settings)},\n"nodes": [\n'
    for first in range(0, len(model.nodes), _NODES_AT_ONCE):
        yield ",\n" * bool(first) + ",\n".join(_node_texts(model, slice(first, first + _NODES_AT_ONCE)))
    yield "\n]}\n"


def _feature_json(column: Column, words: list[str] | None) -> Json:
    kind = "categorical" if column.categorical else "numeric"
    return {"name": column.name, "type": str(column.dtype), "kind": kind, **({"words": words} if words else {})}


def _target_json(target: Target) -> Json:
    classes = {} if target.classes is None else {"classes": to_literals(target.classes)}
    weights = {} if target.class_weights is None else {"class_weights": target.class_weights}
    return {"name": target.name, "type": str(target.dtype), **classes, **weights}


def _node_texts(model: Model, some: slice) -> Iterator[str]:
    """A field at a time, since there may be millions of nodes. Python prints lists of finite numbers as JSON does."""
    nodes, stats = model.nodes, model.nodes.stats[some]
    impurities = stats.impurity.tolist()
    fields: dict[str, Iterable] = {"rows": stats.rows.astype(np.int64).tolist(), "weight": _plain(stats.weight)}
    fields["impurity"] = (sum(each) / len(each) for each in impurities)
    if len(model.targets) > 1:
        fields["impurities"] = impurities
    fields["value"] = stats.value[:, :, 0].tolist() if model.is_regression else _by_class(model, stats.value)
    if stats.is_weighted:
        fields["counts"] = _by_class(model, stats.counts)
    template = "{{" + ", ".join(f'"{name}": {{}}' for name in fields) + "{}}}"
    shape = (nodes.inherits, nodes.branches, nodes.first_child, nodes.feature, nodes.missing, nodes.test)
    return map(template.format, *fields.values(), map(partial(_rest, model), *(each[some].tolist() for each in shape)))


def _rest(model: Model, inherits: bool, branches: int, first_child: int, feature: int, missing: int, test: Test) -> str:
    if not branches:
        return ', "inherits": true' * inherits
    dtype, way = model.features[feature].dtype, '"all"' if missing == ALL_BRANCHES else missing
    if isinstance(test, Categories):
        listed = [[to_literal(value, dtype) for value in values] for values in test.listed]
        text = f'"categories": {_dumps(listed)}, "otherwise": {test.otherwise}'
    else:
        literal = None if test is None else to_literal(test, dtype)
        text = f'"threshold": {literal if isinstance(literal, int | float) else _dumps(literal)}'
    children = list(range(first_child, first_child + branches))
    return f', "split": {{"feature": {feature}, {text}, "missing": {way}}}, "children": {children}'


def _by_class(model: Model, padded: np.ndarray) -> list:
    lists = [_plain(padded[:, number, : each.width]) for number, each in enumerate(model.targets)]
    return list(map(list, zip(*lists, strict=True))) if len(lists) > 1 else lists[0]


def _plain(numbers: np.ndarray) -> list:
    """A whole weight is written as a count is."""
    whole = (numbers % 1 == 0) & (numbers < 2**53)
    counts = np.where(whole, numbers, 0).astype(np.int64)
    return (counts if whole.all() else np.where(whole, counts.astype(object), numbers)).tolist()


def _model(document: Json) -> Model:
    task, settings = document["task"], dict(document["settings"])
    _expect(document["version"] == VERSION and task in ("classification", "regression"), "its kind is unknown")
    _expect(settings["criterion"] in CRITERIA, "its criterion is unknown")
    _expect(bool(CRITERIA[settings["criterion"]].power) == (task == "regression"), "its criterion is for another task")
    targets = [_target(each, task == "regression") for each in document["targets"]]
    features = [_column(each) for each in document["features"]]
    _expect(len({each.name for each in features}) == len(features), "two features have one name")
    nodes = _nodes(document["nodes"], features, _stats(document["nodes"], targets))
    _check_sums(nodes, task == "regression")
    words = {each["name"]: list(map(str, each["words"])) for each in document["features"] if "words" in each}
    return Model(targets, features, settings, nodes, words)


def _target(fields: Json, regression: bool) -> Target:
    column = _column(fields | {"kind": "numeric" if regression else "categorical"})
    if regression:
        return Target(column.name, column.dtype)
    classes = from_plain([from_literal(literal, column.dtype) for literal in fields["classes"]], column.dtype)
    weights = list(map(float, fields["class_weights"])) if "class_weights" in fields else None
    _expect(weights is None or len(weights) == len(classes), "its class weights do not match its classes")
    return Target(column.name, column.dtype, classes, weights)


def _column(fields: Json) -> Column:
    column = Column(fields["name"], parse_type(fields["type"]), fields["kind"] == "categorical")
    can_be_tested = family(column.dtype) if column.categorical else is_ordered(column.dtype)
    _expect(isinstance(column.name, str) and bool(can_be_tested), f"column {column.name!r} has an impossible type")
    return column


def _stats(records: list[Json], targets: list[Target]) -> Stats:
    def numbers(values: list, *shape: int) -> np.ndarray:
        array = np.array(values)
        _expect(
            array.shape == (len(records), *shape) and array.dtype.kind in "if", "a node has a wrong list of numbers"
        )
        return array

    def by_class(key: str) -> np.ndarray:
        lists = [record[key] if len(targets) > 1 else [record[key]] for record in records]
        own = [numbers([each[number] for each in lists], target.width) for number, target in enumerate(targets)]
        width = max(target.width for target in targets)
        return np.stack([np.pad(each, [(0, 0), (0, width - each.shape[1])]) for each in own], axis=1)

    rows, weight = (numbers([record[key] for record in records]) for key in ("rows", "weight"))
    impurities = [record["impurities"] if len(targets) > 1 else [record["impurity"]] for record in records]
    if targets[0].classes is None:
        value = numbers([record["value"] for record in records], len(targets)).astype(np.float64)[:, :, None]
    else:
        value = by_class("value")
    counts = by_class("counts") if "counts" in records[0] else np.empty((len(records), len(targets), 0), np.int64)
    return Stats(rows, weight, numbers(impurities, len(targets)).astype(np.float64), value, counts)


def _nodes(records: list[Json], features: list[Column], stats: Stats) -> Nodes:
    """Prediction runs without bounds checks, so everything that it indexes by is checked here."""
    size = len(records)
    nodes = Nodes(
        stats,
        branches=np.array([len(record.get("children", ())) for record in records]),
        feature=np.full(size, -1),
        test=np.full(size, None),
        missing=np.zeros(size, np.int64),
        inherits=np.array([record.get("inherits") is True for record in records]),
    )
    _expect(1 + nodes.branches.sum() == size, "nodes are missing or left over")
    for node, record in enumerate(records):
        if "split" in record or "children" in record:
            split, children = record["split"], nodes.children(node)
            _expect(record["children"] == list(children) and children[0] > node, f"node {node} has wrong children")
            nodes.feature[node] = _index(split["feature"], len(features))
            nodes.missing[node] = ALL_BRANCHES if split["missing"] == "all" else _index(split["missing"], len(children))
            nodes.test[node] = _test(split, features[split["feature"]], len(children))
    return nodes


def _check_sums(nodes: Nodes, regression: bool) -> None:
    stats, shared = nodes.stats, nodes.missing == ALL_BRANCHES
    _expect(not (regression and shared.any()), "a regression tree blends branches")
    _expect(all(np.isfinite(each).all() for each in vars(stats).values()), "a number is too large")
    _expect(stats.impurity.min() >= 0, "an impurity is negative")
    _expect(stats.rows.dtype.kind == "i" and not nodes.drop(stats.rows)[~shared].any(), "its rows do not add up")
    add_up = (abs(nodes.drop(stats.weight)) <= _SLACK * stats.weight).all() and stats.weight.min() >= 0
    _expect(add_up and stats.weight[nodes.voter].all() and stats.rows[nodes.voter].all(), "its weights do not add up")
    if not regression:
        whole = np.allclose(stats.value.sum(axis=2), stats.weight[:, None], rtol=1e-9, atol=0)
        _expect(whole and stats.value.min() >= 0, "its classes do not add up")


def _test(split: Json, feature: Column, branches: int) -> Test:
    if feature.categorical:
        listed = [[from_literal(literal, feature.dtype) for literal in each] for each in split["categories"]]
        _expect(len(listed) == branches, "a split's categories do not match its children")
        return Categories(listed, _index(split["otherwise"], branches))
    _expect(branches == 2, "a threshold does not have two children")
    return None if split["threshold"] is None else from_literal(split["threshold"], feature.dtype)  # type: ignore[return-value]


def _index(number: Any, limit: int) -> int:
    _expect(type(number) is int and 0 <= number < limit, f"the index {number!r} points at nothing")
    return number


def _expect(holds: bool | np.bool_, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)
