"""The ONNX export, and the operators that turn the rows' leaves into predictions."""

import json

import numpy as np
import pyarrow as pa

from bigtree.data.columns.types import to_plain
from bigtree.errors import BigtreeError
from bigtree.export.onnx.columns import to_tensor
from bigtree.export.onnx.ensemble import Ensemble
from bigtree.export.onnx.graph import Graph
from bigtree.tree.boosting import LOG, LOGIT, Boosting
from bigtree.tree.literals import to_literals
from bigtree.tree.model import Model
from bigtree.tree.target import Target


def export(model: Model) -> bytes:
    """Return the contents of an ONNX file."""
    outputs = {name + suffix for name in ("prediction", "probabilities") for suffix in model.suffixes}
    inputs = {column.origin.name for column in [*model.tested_features.values()] or model.features[:1]}
    if taken := inputs & {"", *outputs}:
        raise BigtreeError(
            f"An input of ONNX cannot be named {min(taken)!r}; rename that column, in the table and in the model file."
        )
    graph, classes = Graph(inputs | outputs), {}
    by_target = [_boosted(graph, model, model.boosting)] if model.boosting else _averaged(graph, model)
    for (suffix, target), (estimates, numbers) in zip(model.suffixes.items(), by_target, strict=True):
        graph.output(f"prediction{suffix}", *_decoded(graph, target, numbers), ["rows"], str(target.predicted_type))
        if target.classes is not None:
            graph.output(f"probabilities{suffix}", estimates, np.float64, ["rows", target.width])
            classes[f"classes{suffix}"] = json.dumps(to_literals(target.classes))
    return graph.serialized(classes)


def _averaged(graph: Graph, model: Model) -> list[tuple[str, str]]:
    """Return each target's [row, class] estimates and [row] predicted numbers, for a tree or a forest.

    The operator only finds the leaves. It would need a copy of each tree for each class, and its threads add in an
    order that could break a tie otherwise than `predict` does.
    """
    table, trees, results = _leaf_estimates(model), len(model.trees), []
    leaves = graph.cast(Ensemble(model).sums(graph, np.arange(len(table), dtype=float), np.arange(trees)), np.int64)
    for number, target in enumerate(model.targets):
        own = table[:, number, : target.width]
        if model.is_ensemble:
            estimates = graph.add("Div", graph.sum_in_order(own, leaves), float(trees))
            results.append((estimates, _decided(graph, model, estimates)))
        else:
            leaf, predicted = graph.add("Squeeze", leaves, [1]), model.prediction[model.nodes.branches == 0, number]
            results.append((graph.add("Gather", own, leaf), graph.add("Gather", predicted, leaf)))
    return results


def _boosted(graph: Graph, model: Model, boosting: Boosting) -> tuple[str, str]:
    """Return the [row, class] estimates and the [row] predicted numbers of boosted trees."""
    targets = np.arange(len(model.trees)) % len(boosting.base_scores)
    sums = Ensemble(model).sums(graph, _leaf_estimates(model).ravel(), targets)
    estimates = graph.add("Add", sums, boosting.base_scores)
    if boosting.link == LOG:
        estimates = graph.add("Exp", estimates)
    elif boosting.link == LOGIT:
        scores = graph.add("Pad", estimates, [0, 1, 0, 0]) if model.targets[0].width == 2 else estimates
        estimates = graph.add("Softmax", scores)
    return estimates, _decided(graph, model, estimates)


def _leaf_estimates(model: Model) -> np.ndarray:
    """Return the [leaf, target, class] estimates of all trees."""
    return np.concatenate([tree.estimates[tree.nodes.branches == 0] for tree in model.each_tree()])


def _decided(graph: Graph, model: Model, estimates: str) -> str:
    """Return the [row] values, or the numbers of the classes that `Model.decide` chooses."""
    if model.is_regression:
        return graph.add("Squeeze", estimates, [1])
    if model.threshold is not None:
        verdicts = graph.add("Where", graph.add("GreaterOrEqual", estimates, float(model.threshold)), 2.0, -1.0)
        estimates = graph.add("Where", np.arange(model.targets[0].width) == model.positive, verdicts, estimates)
    return graph.add("ArgMax", estimates, axis=1, keepdims=0)


def _decoded(graph: Graph, target: Target, numbers: str) -> tuple[str, type]:
    """Return the values that [row] numbers stand for, as `Target.decode` does, and their type."""
    if target.classes is not None:
        classes = to_tensor(to_plain(target.classes), target.column)
        classes = classes.astype(bool) if target.dtype == pa.bool_() else classes
        return graph.add("Gather", classes, numbers), classes.dtype.type
    if pa.types.is_temporal(target.dtype):
        return graph.cast(graph.add("Round", numbers), np.int64), np.int64
    return numbers, np.float64
