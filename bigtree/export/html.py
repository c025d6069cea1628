"""A tree as one HTML page that needs no network. The nodes are data in it, and only those in view become elements.

Every figure that the page shows is worded here, so that it is rounded just once, and as in the other formats.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from html import escape
from importlib.resources import files
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from bigtree.errors import BigtreeError
from bigtree.export.dialects import DIALECTS, Dialect
from bigtree.export.flowchart import DIGITS, colours
from bigtree.export.paths import Paths
from bigtree.export.rules import rule_metrics
from bigtree.export.wording import Wording, percent_text, readable, rows_text, share_of_class
from bigtree.options import choice
from bigtree.tree.model import Model
from bigtree.tree.nodes import ALL_BRANCHES, Categories

_VALUES_SHOWN, _CLASSES_SHOWN = 8, 12


def export(model: Model, dialect: str = "duckdb", max_depth: int | None = None) -> Iterator[str]:
    """Yield the page in pieces. `dialect` is that of the SQL that it shows for each node."""
    model, engine = model.cut_at(max_depth), DIALECTS[choice("dialect", dialect, DIALECTS)]
    nodes, words = model.nodes, Wording(model)
    data = {
        "about": f"{model.task} · {len(nodes):,} nodes · {nodes.leaves:,} leaves · depth {nodes.depth}",
        "constraints": words.constraints,
        "dialect": dialect,
        "blends": bool(ALL_BRANCHES in nodes.missing),
        "measure": "value" if model.is_regression else "share" if model.positive is None else "rate",
        "baselines": _baselines(words),
        "features": [readable(feature.name) for feature in model.features],
        "importances": [
            [readable(name), share, f"{share:.1%}"] for name, share in model.importances().items() if share
        ],
        "nodes": [],
    }
    to_title, to_style, to_data, to_script, rest = _read("page.html").split("@@")
    yield to_title + escape(words.targets) + to_style + _read("page.css") + to_data + _json(data).removesuffix("]}")
    for node, record in enumerate(_records(model, engine)):
        yield ("," if node else "") + _json(record)
    yield "]}" + to_script + _read("page.js") + rest


def _read(name: str) -> str:
    return files("bigtree.export").joinpath(name).read_text("utf-8")


def _json(data: Any) -> str:
    """Return JSON that cannot end the script element around it."""
    return json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")


def _records(model: Model, dialect: Dialect) -> Iterator[list]:
    """Yield what the page knows of each node, in the order of `FIELDS` in `page.js`."""
    nodes, paths, brief, whole = model.nodes, Paths(model.nodes), Wording(model, _VALUES_SHOWN, DIGITS), Wording(model)
    unclear, lifts = dialect.names.unclear(model), _lifts(model)
    for node, colour in enumerate(colours(model)):
        parent, label, condition = int(nodes.parent[node]), "all rows", ""
        sql: str | None = ""
        if node:
            # A node holds only its path's condition on the column that was tested last. The page gathers the others.
            column, allowed = model.features[nodes.feature[parent]], paths.to(node)[nodes.feature[parent]]
            label = brief.branch(parent, node - nodes.first_child[parent])
            condition, sql = whole.condition(column, allowed), None
            with suppress(BigtreeError):  # The page says that there is no SQL, and is still of use.
                sql = None if column.origin.name in unclear else dialect.condition(column, allowed)
        split = [parent, int(nodes.feature[node]), _listed(whole, node), label, condition, sql]
        outcome = [whole.prediction(node), whole.support(node), colour, _classes(whole, node)]
        lift = f"{lifts[node]:.2f}" if np.isfinite(lifts[node]) else ""
        yield [*split, *outcome, round(whole.rows(node), 2), *_measure(whole, node), lift, _judged_class(model, node)]


def _lifts(model: Model) -> np.ndarray:
    """Return each node's lift, or NaN. In regression it is its value over the root's, if values are amounts."""
    if (lift := rule_metrics(model).lift) is not None:
        return lift
    values = model.prediction[:, 0]
    are_amounts = values.min() >= 0 and values[0] > 0 and not pa.types.is_temporal(model.targets[0].dtype)
    return values / values[0] if are_amounts else np.full(len(values), np.nan)


def _judged_class(model: Model, node: int) -> int:
    """Return the class by which a node is judged: the positive one, or else its own. In regression it is 0."""
    if model.is_regression:
        return 0
    return int(model.prediction[node, 0]) if model.positive is None else model.positive


def _baselines(words: Wording) -> list[str]:
    """Return, for each result of `_judged_class`, its share of all rows. In regression it is the root's value."""
    if words.model.is_regression:
        return [words.prediction(0)]
    shares = zip(words.classes[0], words.shares(0)[0], strict=False)
    return [f"{share_of_class(share, name)}{words.weighing}" for name, share in shares]


def _measure(words: Wording, node: int) -> tuple[float, str]:
    """Return the first target's number by which leaves are sorted, and its text.

    It is the predicted value, the rate of the positive class, or else the share of the predicted class.
    """
    model = words.model
    if model.is_regression:
        return float(model.prediction[node, 0]), words.prediction(node)
    if not model.nodes.stats.rows[node]:
        return -1, ""
    share = float(words.shares(node)[0, _judged_class(model, node)])
    return share, percent_text(share) if model.positive is None else words.rate(node)


def _listed(words: Wording, node: int) -> list[str]:
    """Return the categories that a node's split lists, for the search."""
    nodes = words.model.nodes
    if not isinstance(test := nodes.test[node], Categories):
        return []
    return words.categories(words.model.features[nodes.feature[node]], chain(*test.listed))


def _classes(words: Wording, node: int) -> list[list]:
    """Return the name, the share, and the rows and share in words, of each target's commonest classes in a node."""
    model, classes = words.model, list[list]()
    if model.is_regression:
        return classes
    by_target = zip(model.targets, words.classes, words.shares(node), model.nodes.stats.class_rows[node], strict=True)
    for target, names, shares, rows in by_target:
        prefix = f"{readable(target.name)}: " if len(model.targets) > 1 else ""
        for label in (-shares).argsort(kind="stable")[: min(_CLASSES_SHOWN, np.count_nonzero(shares))]:
            figures = f"{rows_text(rows[label]).split()[0]} · {percent_text(shares[label])}{words.weighing}"
            classes.append([prefix + names[label], round(shares[label], 3), figures])
    return classes
