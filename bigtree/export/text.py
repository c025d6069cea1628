"""A tree as indented text."""

import json
from collections.abc import Iterator

import pyarrow as pa

from bigtree.data.types import Plain
from bigtree.tree.literals import to_text, to_texts
from bigtree.tree.model import Model
from bigtree.tree.nodes import Categories

_CATEGORIES_SHOWN = 12


def tree_lines(model: Model, max_depth: int | None = None) -> Iterator[str]:
    """A line for each node: the condition that leads to it, its prediction, and its number."""
    nodes, classes = model.nodes, list(map(readable, to_texts(model.classes)))
    stack = [(0, 0, readable(model.target.name), "")]
    while stack:
        node, depth, heading, indent = stack.pop()
        label, rows, children = nodes.prediction[node], nodes.rows[node], nodes.children(node)
        cut_off = len(children) > 0 and depth == max_depth
        share = f"{nodes.counts[node, label] / rows:.1%} of {rows:,} row{'s' * int(rows != 1)}"
        yield f"{heading}: {classes[label]} ({share}) [{node}]{' ...' * cut_off}"
        for branch in reversed(range(0 if cut_off else len(children))):
            twig, trunk = ("`-- ", "    ") if branch == len(children) - 1 else ("|-- ", "|   ")
            stack.append((children[branch], depth + 1, indent + twig + _condition(model, node, branch), indent + trunk))


def importance_lines(model: Model) -> Iterator[str]:
    for name, share in model.importances().items():
        if share:
            yield f"{share:7.1%}  {readable(name)}"


def readable(text: str) -> str:
    """Users' text with control characters escaped, so that it cannot break a line or drive a terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def _condition(model: Model, node: int, branch: int) -> str:
    column, test = model.features[model.nodes.feature[node]], model.nodes.test[node]
    name, takes_missing = readable(column.name), model.nodes.missing[node] == branch
    if isinstance(test, Categories):
        others = [value for other, values in enumerate(test.listed) if other != branch for value in values]
        values, operator = (others, "not in") if branch == test.otherwise else (test.listed[branch], "in")
        rule = f"{operator} {_set(values, column.dtype)}" if values else None
    else:
        rule = None if test is None else f"{'>' if branch else '<='} {to_text(test, column.dtype)}"
    if rule is None:
        return f"{name} is {'missing' if takes_missing else 'not missing'}"
    return f"{name} {rule}{' or missing' * bool(takes_missing)}"


def _set(values: list[Plain], dtype: pa.DataType) -> str:
    shown = [
        readable(json.dumps(value, ensure_ascii=False)) if isinstance(value, str) else to_text(value, dtype)
        for value in values[:_CATEGORIES_SHOWN]
    ]
    more = [f"and {len(values) - len(shown):,} more"] if len(values) > len(shown) else []
    return "{" + ", ".join(shown + more) + "}"
