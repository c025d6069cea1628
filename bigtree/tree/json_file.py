"""The model file: strict JSON with one node to a line. `model.schema.json` describes it."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from bigtree.data.types import Column, family, from_plain, is_ordered, parse_type
from bigtree.errors import BigtreeError, cause
from bigtree.storage.location import Location
from bigtree.storage.output import replacing
from bigtree.tree.literals import from_literal, to_literal, to_literals
from bigtree.tree.model import Model
from bigtree.tree.nodes import Categories, Nodes, Test

VERSION = 1

Json = dict[str, Any]
_dumps = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def save(model: Model, path: Location) -> None:
    with replacing(path) as file:
        file.writelines(text.encode() for text in _texts(model))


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
    target, nodes = model.target, model.nodes
    classes = to_literals(model.classes)
    features = (
        _dumps({"name": each.name, "type": str(each.dtype), "kind": "categorical" if each.categorical else "numeric"})
        for each in model.features
    )
    yield f'{{"format": "bigtree", "version": {VERSION}, "task": "classification",\n'
    yield f'"targets": {_dumps([{"name": target.name, "type": str(target.dtype), "classes": classes}])},\n'
    yield '"features": [\n' + ",\n".join(features) + "\n],\n"
    yield f'"settings": {_dumps(model.settings)},\n"nodes": [\n'
    for node in range(len(nodes)):
        yield _dumps(_node_json(model, node)) + (",\n" if node + 1 < len(nodes) else "\n]}\n")


def _node_json(model: Model, node: int) -> Json:
    nodes = model.nodes
    counts = nodes.counts[node].tolist()
    fields: Json = {"rows": sum(counts), "weight": sum(counts), "impurity": nodes.impurity[node], "value": counts}
    if nodes.inherits[node]:
        fields["inherits"] = True
    if nodes.branches[node]:
        feature = int(nodes.feature[node])
        test = _test_json(nodes.test[node], model.features[feature])
        fields["split"] = {"feature": feature, **test, "missing": int(nodes.missing[node])}
        fields["children"] = list(nodes.children(node))
    return fields


def _test_json(test: Test, feature: Column) -> Json:
    if isinstance(test, Categories):
        listed = [[to_literal(value, feature.dtype) for value in values] for values in test.listed]
        return {"categories": listed, "otherwise": test.otherwise}
    return {"threshold": None if test is None else to_literal(test, feature.dtype)}


def _model(document: Json) -> Model:
    _expect(document["version"] == VERSION and document["task"] == "classification", "its version or task is unknown")
    (target_json,) = document["targets"]
    target = _column(target_json | {"kind": "categorical"})
    classes = from_plain([from_literal(literal, target.dtype) for literal in target_json["classes"]], target.dtype)
    features = [_column(each) for each in document["features"]]
    _expect(len({each.name for each in features}) == len(features), "two features have one name")
    return Model(
        target, classes, features, dict(document["settings"]), _nodes(document["nodes"], features, len(classes))
    )


def _column(fields: Json) -> Column:
    column = Column(fields["name"], parse_type(fields["type"]), fields["kind"] == "categorical")
    can_be_tested = family(column.dtype) if column.categorical else is_ordered(column.dtype)
    _expect(isinstance(column.name, str) and bool(can_be_tested), f"column {column.name!r} has an impossible type")
    return column


def _nodes(records: list[Json], features: list[Column], classes: int) -> Nodes:
    """Prediction runs without bounds checks, so everything that it indexes by is checked here."""
    size, counts = len(records), np.array([record["value"] for record in records])
    _expect(counts.shape == (size, classes) and counts.dtype.kind == "i", "its class counts do not match its classes")
    nodes = Nodes(
        counts,
        impurity=np.array([float(record["impurity"]) for record in records]),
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
            nodes.missing[node] = _index(split["missing"], len(children))
            nodes.test[node] = _test(split, features[split["feature"]], len(children))
    below = np.zeros_like(counts)
    np.add.at(below, nodes.parent[1:], counts[1:])
    add_up = (below == counts)[nodes.branches > 0].all() and [record["rows"] for record in records] == list(nodes.rows)
    _expect(add_up and counts.min() >= 0 and nodes.rows[nodes.voter].all(), "its row counts do not add up")
    return nodes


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
