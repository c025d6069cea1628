"""A tree or a forest as a table with a row for each node."""

import io
from collections.abc import Iterator
from itertools import chain
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from bigtree.export.paths import Paths
from bigtree.export.text.rules import rule_metrics
from bigtree.export.wording import Wording
from bigtree.tree.literals import to_texts
from bigtree.tree.model import SCORE, Model
from bigtree.tree.node_intervals import NodeIntervals
from bigtree.tree.quantiles import quantile_name
from bigtree.tree.stats import HELD_OUT

_CHARACTERS_AT_ONCE = 1 << 22


def export(model: Model, max_depth: int | None = None) -> Iterator[str]:
    """Yield the table as CSV. Text that a spreadsheet would run as a formula gets an apostrophe."""
    for number, part in enumerate(_table_slices(model, max_depth)):
        columns = [
            pc.replace_substring_regex(column, r"^(\s*[-+=@])", r"'\1") if column.type == pa.string() else column
            for column in part
        ]
        file, options = io.BytesIO(), pyarrow.csv.WriteOptions(include_header=not number)
        pyarrow.csv.write_csv(pa.table(columns, part.column_names), file, options)
        yield file.getvalue().decode()


def write_parquet(model: Model, file: IO[bytes], max_depth: int | None = None) -> None:
    """Write the table as Parquet, a row group at a time."""
    parts = _table_slices(model, max_depth)
    first = next(parts)
    with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
        for part in chain([first], parts):
            writer.write_table(part)


def node_table(model: Model, max_depth: int | None = None) -> pa.Table:
    """Return the whole table."""
    return pa.concat_tables(_table_slices(model, max_depth))


def _table_slices(model: Model, max_depth: int | None) -> Iterator[pa.Table]:
    """Yield the table in slices. A forest's has a first column with the number of each node's tree."""
    for number, tree in enumerate(model.each_tree()):
        for part in _tree_slices(tree.cut_at(max_depth)):
            yield part.add_column(0, "tree", pa.array(np.full(len(part), number))) if model.is_ensemble else part


def _tree_slices(model: Model) -> Iterator[pa.Table]:
    """Yield one tree's table some rows at a time, since the rules can be far larger than the tree."""
    nodes, words, paths, plain_columns = model.nodes, Wording(model), Paths(model.nodes), _plain_columns(model)
    conditions, rules, characters = [], [], 0
    for node in range(len(nodes)):
        parent = nodes.parent[node]
        conditions.append(words.branch(parent, node - nodes.first_child[parent]) if node else None)
        rules.append(words.rule(paths.to(node)))
        characters += len(rules[-1]) + len(conditions[-1] or "")
        if characters > _CHARACTERS_AT_ONCE or node == len(nodes) - 1:
            part = plain_columns.slice(node + 1 - len(rules), len(rules))
            position = part.column_names.index("splits_on")
            part = part.add_column(position, "condition", pa.array(conditions, pa.string()))
            yield part.add_column(position + 1, "rule", pa.array(rules))
            conditions, rules, characters = [], [], 0


def _plain_columns(model: Model) -> pa.Table:
    """Return every column but the conditions and the rules."""
    nodes, stats, all_nodes = model.nodes, model.nodes.stats, np.arange(len(model.nodes))
    names = pa.array([*(feature.name for feature in model.features), None])  # A leaf's -1 takes the last.
    columns = [
        ("node", all_nodes),
        ("parent", pa.array(nodes.parent, mask=all_nodes == 0)),
        ("depth", nodes.depths),
        ("leaf", nodes.branches == 0),
        ("splits_on", names.take(nodes.feature % len(names))),
        ("rows", stats.rows),
        ("weight", stats.weight.astype(np.float64)),
        ("impurity", stats.impurity.mean(axis=1)),
    ]
    for name, values in rule_metrics(model)._asdict().items():
        if values is not None:
            columns.append((name, pa.array(values, from_pandas=True)))
    for number, (suffix, target) in enumerate(model.suffixes.items()):
        columns.append((f"prediction{suffix}", target.decode(model.prediction[:, number])))
        if target.classes:
            classes = to_texts(target.classes)
            for prefix, values in (("count", stats.class_rows), ("proba", model.probabilities)):
                columns += [(f"{prefix}{suffix}_{name}", values[:, number, n]) for n, name in enumerate(classes)]
    if model.targets[0] is not SCORE:
        columns += _interval_columns(model)
    for level, values in zip(model.quantile_levels, model.node_quantiles.T, strict=True):
        columns.append((quantile_name(level), model.targets[0].decode(values)))
    if model.experiment:
        columns += zip(("control_rows", "treated_rows"), stats.figures["arm_rows"].astype(np.int64).T, strict=True)
        columns += zip(("control_value", "treated_value"), stats.figures["arm_values"].T, strict=True)
    return pa.table([column for _, column in columns], [name for name, _ in columns])


def _interval_columns(model: Model) -> Iterator[tuple[str, pa.Array]]:
    """Yield the ends of each node's interval and, if the tree has any, its figures on held-out rows."""
    training, held_out, held_out_rows = intervals = NodeIntervals.of(model)

    def by_target(name: str, values: np.ndarray) -> Iterator[tuple[str, pa.Array]]:
        for (suffix, target), own in zip(model.suffixes.items(), values.T, strict=True):
            known = np.nan_to_num(own)
            array = target.decode(known) if model.is_regression else pa.array(known)
            yield name + suffix, pc.if_else(np.isfinite(own), array, None)

    yield from chain(by_target("low", training.low), by_target("high", training.high))
    if held_out and held_out_rows is not None:
        yield HELD_OUT[0], pa.array(held_out_rows)
        yield from chain.from_iterable(map(by_target, HELD_OUT[1:], held_out))
        yield "holds_up", pa.array(~intervals.fails, mask=np.isnan(training.low + held_out.low).any(axis=1))
