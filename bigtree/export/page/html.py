"""A tree as one HTML page that needs no network. The nodes are data in it, and only those in view become elements.

Every figure that the page shows is worded here, so that it is rounded just once, and as in the other formats.
"""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from html import escape
from importlib.resources import files
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from bigtree.errors import BigtreeError
from bigtree.export.interval_wording import IntervalWording
from bigtree.export.paths import Paths
from bigtree.export.pictures.flowchart import DIGITS, colours
from bigtree.export.sql.dialects import DIALECTS, Dialect
from bigtree.export.text.rules import class_lifts
from bigtree.export.wording import Wording, class_text, lift_text, percent_text, readable, rows_text
from bigtree.options import choice
from bigtree.tree.intervals import Estimate
from bigtree.tree.model import Model
from bigtree.tree.node_intervals import ClassRates
from bigtree.tree.nodes import ALL_BRANCHES, Categories

_VALUES_SHOWN = 8


def export(model: Model, dialect: str = "duckdb", max_depth: int | None = None) -> Iterator[str]:
    """Yield the page in chunks. `dialect` is that of the SQL that it shows for each node."""
    model, engine = model.cut_at(max_depth), DIALECTS[choice("dialect", dialect, DIALECTS)]
    nodes, words = model.nodes, Wording(model)
    data = {
        "about": f"{model.task} · {len(nodes):,} nodes · {nodes.leaves:,} leaves · depth {nodes.depth}",
        "constraints": words.constraints,
        "dialect": dialect,
        "blends": bool(ALL_BRANCHES in nodes.missing),
        "targets": [readable(target.name) for target in model.targets],
        "classes": words.classes,
        "classTexts": list(map(class_text, words.classes[0])),
        "positive": model.positive,
        "weighing": words.weighing,
        "value": "effect" if model.experiment else "value" if model.is_regression else "rate" + words.weighing,
        "features": [readable(feature.name) for feature in model.features],
        "importances": [
            [readable(name), share, percent_text(share, digits=1)]
            for name, share in model.importances().items()
            if share
        ],
        "nodes": [],
    }
    to_title, to_style, to_data, to_script, rest = _read("page.html").split("@@")
    yield to_title + escape(words.targets) + to_style + _read("page.css") + to_data + _json(data).removesuffix("]}")
    for node, record in enumerate(_records(model, engine)):
        yield ("," if node else "") + _json(record)
    yield "]}" + to_script + _read("page.js") + rest


def _read(name: str) -> str:
    return files("bigtree.export.page").joinpath(name).read_text("utf-8")


def _json(data: Any) -> str:
    """Return JSON that cannot end the script element around it."""
    return json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")


def _records(model: Model, dialect: Dialect) -> Iterator[list]:
    """Yield what the page knows of each node, in the order of `FIELDS` in `page.js`."""
    nodes, paths, brief, whole = (
        model.nodes,
        Paths(model.nodes),
        Wording(model, _VALUES_SHOWN, DIGITS),
        IntervalWording(model),
    )
    unclear, all_figures = dialect.names.unclear(model), _values(whole) if model.is_regression else _classes(whole)
    for node, (colour, figures) in enumerate(zip(colours(model), all_figures, strict=True)):
        parent, label, condition = int(nodes.parent[node]), "all rows", ""
        sql: str | None = ""
        if node:
            # A node holds only its path's condition on the column that was tested last. The page gathers the others.
            column, allowed = model.features[nodes.feature[parent]], paths.to(node)[nodes.feature[parent]]
            label = brief.branch(parent, node - nodes.first_child[parent])
            condition, sql = whole.condition(column, allowed, bracketed=True), None
            with suppress(BigtreeError):  # The page says that there is no SQL, and is still of use.
                sql = None if column.origin.name in unclear else dialect.condition(column, allowed)
        split = [parent, int(nodes.feature[node]), _listed(whole, node), label, condition, sql]
        predicted = 0 if model.is_regression else int(model.prediction[node, 0])
        outcome = [whole.prediction(node), predicted, whole.support(node), colour, figures]
        outcome += [whole.notes(node), bool(whole.fails[node])]
        yield [*split, *outcome, round(whole.rows(node), 2), percent_text(whole.rows(node) / whole.rows(0), digits=1)]


def _listed(words: Wording, node: int) -> list[str]:
    """Return the categories that a node's split lists, for the search."""
    nodes = words.model.nodes
    if not isinstance(test := nodes.test[node], Categories):
        return []
    return words.categories(words.model.features[nodes.feature[node]], chain(*test.listed))


def _values(words: IntervalWording) -> Iterator[list[list]]:
    """Yield the `FIGURES` of each regression node. Its lift is its value over the root's, if values are amounts."""
    model, values = words.model, words.model.prediction[:, 0].tolist()
    are_amounts = min(values) >= 0 and values[0] > 0 and not pa.types.is_temporal(model.targets[0].dtype)
    for node, value in enumerate(values):
        lift = lift_text(value / values[0]) if are_amounts else ""
        yield [[0, 0, value, words.prediction(node), lift, *_low_end(words, words.intervals.training.at((node, 0)))]]


def _classes(words: IntervalWording) -> Iterator[list[list]]:
    """Yield, for each node, the `FIGURES` of the classes that it has: each target's commonest first."""
    weights, rates = words.model.value_without_class_weights, ClassRates(words.model)
    for node, rows in enumerate(words.model.nodes.stats.class_rows):
        shares, lifts, figures = words.shares(node), class_lifts(weights[node], weights[0]), []
        estimates = rates.at(node, *np.indices(shares.shape))
        for at in sorted(zip(*shares.nonzero(), strict=True), key=lambda at: (at[0], -shares[at])):
            texts, low_end = (
                [percent_text(shares[at]), lift_text(lifts[at])],
                _low_end(words, estimates.at(at)),
            )
            figures.append([*map(int, at), shares[at], *texts, *low_end, rows_text(rows[at]).split()[0]])
        yield figures


def _low_end(words: IntervalWording, estimate: Estimate) -> tuple[float | None, str]:
    """Return the low end of one interval, by which leaves can be ranked, and its text."""
    low, width = float(estimate.low), float(estimate.high - estimate.low)
    return (low, words.figure(0, low, width)) if math.isfinite(width) else (None, "")
