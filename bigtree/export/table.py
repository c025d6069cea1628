"""A row for each node."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bigtree.export.paths import paths
from bigtree.export.rules import strength
from bigtree.export.words import Words
from bigtree.tree.literals import to_texts
from bigtree.tree.model import Model


def export(model: Model, max_depth: int | None = None) -> str:
    """As CSV. Text that a spreadsheet would run as a formula gets an apostrophe."""
    table, file = node_table(model.cut_at(max_depth)), io.BytesIO()
    columns = [
        pc.replace_substring_regex(each, r"^(\s*[-+=@])", r"'\1") if each.type == pa.string() else each
        for each in table
    ]
    pyarrow.csv.write_csv(pa.table(columns, table.column_names), file)
    return file.getvalue().decode()


def node_table(model: Model) -> pa.Table:
    nodes, stats, words, everyone = model.nodes, model.nodes.stats, Words(model), np.arange(len(model.nodes))
    branches = (everyone - nodes.first_child[nodes.parent]).tolist()
    columns = [
        ("node", everyone),
        ("parent", pa.array(nodes.parent, mask=everyone == 0)),
        ("depth", nodes.depths),
        ("leaf", nodes.branches == 0),
        ("condition", pa.array([None, *map(words.branch, nodes.parent[1:], branches[1:])], pa.string())),
        ("rule", [words.rule(path) for _, path in paths(nodes)]),
        (
            "splits_on",
            pa.array([*(each.name for each in model.features), None]).take(nodes.feature % (len(model.features) + 1)),
        ),
        ("rows", stats.rows),
        ("weight", stats.weight.astype(np.float64)),
        ("impurity", stats.impurity.mean(axis=1)),
        *(
            (name, pa.array(own, from_pandas=True))
            for name, own in strength(model)._asdict().items()
            if own is not None
        ),
    ]
    probabilities = nodes.probabilities(everyone)
    for number, (suffix, target) in enumerate(model.suffixes.items()):
        columns.append((f"prediction{suffix}", target.decode(model.prediction[:, number])))
        counts, shares = stats.class_rows[:, number], probabilities[:, number]
        for prefix, own in (("count", counts), ("proba", shares)) if target.classes else ():
            columns += [
                (f"{prefix}{suffix}_{name}", each) for name, each in zip(to_texts(target.classes), own.T, strict=False)
            ]
    return pa.table([column for _, column in columns], [name for name, _ in columns])
