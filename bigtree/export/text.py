"""A tree as indented text."""

import json
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from bigtree.data.types import Plain
from bigtree.tree.literals import to_text, to_texts
from bigtree.tree.model import Model
from bigtree.tree.nodes import Categories
from bigtree.tree.target import Target

_CATEGORIES_SHOWN, _COUNTS_SHOWN = 12, 6


def tree_lines(model: Model, max_depth: int | None = None) -> Iterator[str]:
    """A line for each node: the condition that leads to it, its prediction, and its number."""
    nodes = model.nodes
    classes = [[] if each.classes is None else list(map(readable, to_texts(each.classes))) for each in model.targets]
    stack = [(0, 0, ", ".join(readable(each.name) for each in model.targets), "")]
    while stack:
        node, depth, heading, indent = stack.pop()
        children = nodes.children(node)
        cut_off = len(children) > 0 and depth == max_depth
        verdict = _amounts(model, node) if model.is_regression else _classes(model, classes, node)
        yield f"{heading}: {verdict} [{node}]{' ...' * cut_off}"
        for branch in reversed(range(0 if cut_off else len(children))):
            twig, trunk = ("`-- ", "    ") if branch == len(children) - 1 else ("|-- ", "|   ")
            stack.append((children[branch], depth + 1, indent + twig + condition(model, node, branch), indent + trunk))


def importance_lines(model: Model) -> Iterator[str]:
    for name, share in model.importances().items():
        if share:
            yield f"{share:7.1%}  {readable(name)}"


def readable(text: str) -> str:
    """Users' text with control characters escaped, so that it cannot break a line or drive a terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def number_text(number: float) -> str:
    """Four significant digits, or all those before the point."""
    return f"{number:,.0f}" if 1000 <= abs(number) < 1e15 else f"{number:.4g}"


def condition(model: Model, node: int, branch: int) -> str:
    column, test = model.features[model.nodes.feature[node]], model.nodes.test[node]
    name, takes_missing = readable(column.name), model.nodes.missing[node] == branch
    if not isinstance(test, Categories):
        rule = None if test is None else f"{'>' if branch else '<='} {to_text(test, column.dtype)}"
    elif len(test.listed[branch]) == 1 and not test.is_subset:
        rule = f"= {_set(test.listed[branch], column.dtype)[1:-1]}"
    elif branch == test.otherwise and not test.listed[branch]:
        others = [value for values in test.listed for value in values]
        rule = f"not in {_set(others, column.dtype)}" if others else None
    else:
        rule = f"in {_set(test.listed[branch], column.dtype)}" if test.listed[branch] else None
    if rule is None:
        return f"{name} is {'missing' if takes_missing else 'not missing'}"
    return f"{name} {rule}{' or missing' * bool(takes_missing)}"


def _amounts(model: Model, node: int) -> str:
    stats, absolute = model.nodes.stats, model.settings["criterion"] == "absolute_error"
    errors = ", ".join(map(number_text, stats.impurity[node]))
    rows = _rows(stats.rows[node]) + f" of weight {number_text(stats.weight[node])}" * bool(
        model.settings.get("weight")
    )
    amounts = map(_amount, model.targets, model.prediction[node], stats.impurity[node] ** (1 if absolute else 0.5))
    return f"{', '.join(amounts)} ({rows}, {'MAE' if absolute else 'MSE'} {errors})"


def _amount(target: Target, amount: float, spread: float) -> str:
    """With enough digits to tell it from its neighbours, however far from 0 they all are."""
    if pa.types.is_temporal(target.dtype):
        return to_text(round(amount), target.dtype)
    return number_text(amount) if spread > abs(amount) / 100 else f"{amount:,.12g}"


def _classes(model: Model, classes: list[list[str]], node: int) -> str:
    stats, labels = model.nodes.stats, model.prediction[node]
    names = ", ".join(own[label] for own, label in zip(classes, labels, strict=True))
    if not stats.rows[node]:
        return f"{names} (no rows)"
    weights = stats.value[node, np.arange(len(labels)), labels]
    shares = ", ".join(f"{weight / stats.weight[node]:.1%}" for weight in weights)
    if not stats.is_weighted:
        return f"{names} ({shares} of {_rows(stats.weight[node])})"
    counts = "; ".join(map(_counts, classes, stats.counts[node]))
    return f"{names} ({shares} by weight; {_rows(stats.rows[node])}: {counts})"


def _counts(classes: list[str], counts: np.ndarray) -> str:
    commonest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    shown = [f"{classes[label]} {counts[label]:,}" for label in sorted(commonest[:_COUNTS_SHOWN])]
    return ", ".join(shown + ["..."] * (len(commonest) > _COUNTS_SHOWN))


def _rows(rows: float) -> str:
    """Shared rows count as fractions."""
    number = f"{rows:,.2f}".rstrip("0").rstrip(".")
    return f"{number} row{'s' * (number != '1')}"


def _set(values: list[Plain], dtype: pa.DataType) -> str:
    shown = [
        readable(json.dumps(value, ensure_ascii=False)) if isinstance(value, str) else to_text(value, dtype)
        for value in values[:_CATEGORIES_SHOWN]
    ]
    more = [f"and {len(values) - len(shown):,} more"] if len(values) > len(shown) else []
    return "{" + ", ".join(shown + more) + "}"
