"""One page that needs no network. The tree is data in it, and only the rows in view become elements."""

import json
from html import escape
from importlib.resources import files

from bigtree.errors import BigtreeError
from bigtree.export.chart import colours
from bigtree.export.dialects import DIALECTS, Dialect
from bigtree.export.paths import Allowed, paths
from bigtree.export.words import Words, readable
from bigtree.options import choice
from bigtree.tree.model import Model
from bigtree.tree.nodes import ALL_BRANCHES

_VALUES_SHOWN, _CLASSES_SHOWN = 8, 12


def export(model: Model, dialect: str = "duckdb", max_depth: int | None = None) -> str:
    model, own = model.cut_at(max_depth), DIALECTS[choice("dialect", dialect, DIALECTS)]
    nodes, brief, whole, records = model.nodes, Words(model, _VALUES_SHOWN), Words(model), []
    for (node, path), colour in zip(paths(nodes), colours(model), strict=True):
        parent = int(nodes.parent[node])
        feature = int(nodes.feature[parent])
        # A node holds only its path's condition on the column that was tested last. The page gathers the others.
        merged = (
            [whole.condition(model.features[feature], path[feature]), _sql(model, own, feature, path[feature])]
            if node
            else ["", ""]
        )
        label = brief.branch(parent, node - nodes.first_child[parent]) if node else "all rows"
        said = [label, whole.prediction(node), whole.support(node), colour]
        records.append([parent, int(nodes.feature[node]), *said, *merged, _classes(whole, node)])
    data = {
        "about": f"{model.task} · {len(nodes):,} nodes · {nodes.leaves:,} leaves · depth {nodes.depth}",
        "dialect": dialect,
        "blends": bool(ALL_BRANCHES in nodes.missing),
        "weighted": nodes.stats.is_weighted,
        "features": [readable(each.name) for each in model.features],
        "importances": [[readable(name), share] for name, share in model.importances().items() if share],
        "nodes": records,
    }
    text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    before, middle, after = files("bigtree.export").joinpath("page.html").read_text("utf-8").split("@@")
    return before + escape(whole.targets) + middle + text + after


def _sql(model: Model, dialect: Dialect, feature: int, allowed: Allowed) -> str | None:
    try:
        return dialect.condition(model.features[feature], allowed)
    except BigtreeError:  # The page says so, and is still of use.
        return None


def _classes(words: Words, node: int) -> list[list]:
    """The name, the rows and the share of the weight of each target's commonest classes."""
    model, stats, found = words.model, words.model.nodes.stats, []
    for target, names, value, rows in zip(
        model.targets, words.classes, stats.value[node], stats.class_rows[node], strict=True
    ):
        prefix = f"{readable(target.name)}: " * (len(model.targets) > 1)
        for label in (-value).argsort(kind="stable")[: _CLASSES_SHOWN if names else 0]:
            if value[label]:
                share = value[label] / stats.weight[node]
                found.append([prefix + names[label], round(rows[label].item(), 2), round(share, 4)])
    return found
