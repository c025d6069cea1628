"""A model as one SQL expression."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from bigtree.errors import BigtreeError
from bigtree.export.sql import trino_limits
from bigtree.export.sql.date_parts import has_named_zone
from bigtree.export.sql.dialects import DIALECTS, Dialect
from bigtree.export.sql.ensemble import ensemble_sql
from bigtree.export.sql.tree import TreeCase, literals
from bigtree.options import choice
from bigtree.tree.model import Model
from bigtree.tree.nodes import ALL_BRANCHES


def export(
    model: Model,
    dialect: str = "duckdb",
    proba: bool = False,
    leaf: bool = False,
    target: str | None = None,
    quantile: float | None = None,
    null_if_missing: bool = False,
) -> str:
    """Return the SQL expression.

    Args:
        proba: Give the probability of the positive class, and not the prediction.
        leaf: Give the number of the leaf, and not the prediction.
        target: Which of several targets to predict.
        quantile: Give this one of the model's quantiles, and not the mean.
        null_if_missing: Give NULL for a row that a C4.5 tree would send down several branches.
    """
    engine = DIALECTS[choice("dialect", dialect, DIALECTS)]
    if not model.is_ensemble and ALL_BRANCHES in model.nodes.missing and not null_if_missing:
        raise BigtreeError(
            "This C4.5 tree blends branches where a value is missing, which its SQL cannot; pass --null-if-missing "
            "to get NULL for those rows, or use --format python."
        )
    if causes := list(engine.names.unclear(model).values()):
        raise BigtreeError(f"The {dialect} engine {causes[0]}; rename it in the table and in the model file.")
    if proba and leaf:
        raise BigtreeError("One expression gives either --proba or --leaf; export twice for both.")
    if quantile is not None:
        _check_quantile(model, quantile, proba or leaf)
    model, named_parts = _with_parts_as_columns(model, engine)
    if model.is_ensemble:
        if leaf:
            raise BigtreeError("One expression gives the leaf of one tree; choose it with --tree N.")
        text = ensemble_sql(model, dialect, _target_number(model, target), proba) + "\n"
        way_out = "use 'bigtree predict', or train fewer or smaller trees"
    else:
        case = TreeCase(model, engine, _results(model, engine, proba, leaf, target, quantile))
        if engine.name == "trino":
            trino_limits.check_size(model, case.otherwise)
        text, way_out = case.text() + "\n", "make the tree smaller with 'bigtree prune --max-leaf-nodes'"
    if named_parts:
        text = f"(SELECT {text}FROM (SELECT {named_parts}))\n"
    if len(text.encode()) > engine.longest:
        raise BigtreeError(
            f"The SQL takes {len(text.encode()):,} bytes, and {dialect} allows a query about {engine.longest:,}; "
            f"{way_out}."
        )
    return text


def _with_parts_as_columns(model: Model, dialect: Dialect) -> tuple[Model, str]:
    """Return the model with plain columns for the date parts that are too long to repeat, and the SQL that names them.

    Those are the parts that list a zone's changes, in SQLite.
    """
    features, selected = list(model.features), []
    for number, feature in model.tested_features.items():
        if dialect.name == "sqlite" and has_named_zone(feature.date_part):
            features[number] = replace(feature, date_part=None)
            selected.append(f"{dialect.value(feature)} AS {dialect.value(features[number])}")
    return replace(model, schema=replace(model.schema, features=features)) if selected else model, ",\n".join(selected)


def _results(
    model: Model, dialect: Dialect, proba: bool, leaf: bool, name: str | None, quantile: float | None
) -> list[str]:
    """Return the SQL of what the expression gives at each node of a single tree."""
    if leaf:
        return list(map(str, np.arange(len(model.nodes))))
    number = _target_number(model, name)
    if proba:
        return literals(pa.array(model.probabilities[:, number, model.positive_class("--proba")]), dialect)
    values = model.node_quantiles[:, model.quantile_levels.index(quantile)] if quantile else model.prediction[:, number]
    return literals(model.targets[number].decode(values), dialect)


def _check_quantile(model: Model, quantile: float, gives_other: bool) -> None:
    """Refuse a quantile that the SQL cannot give. That of boosted trees is their prediction."""
    if quantile not in model.quantile_levels:
        known = ", ".join(map(str, model.quantile_levels)) or "none"
        raise BigtreeError(f"The model's quantiles are {known}; train it with --quantile {quantile}.")
    if gives_other:
        raise BigtreeError("One expression gives either --quantile or --leaf or --proba; export twice for both.")
    if model.is_ensemble and model.quantiles:
        raise BigtreeError("SQL gives the quantiles of a tree, and not of a forest; use 'bigtree predict'.")


def _target_number(model: Model, name: str | None) -> int:
    names = [target.name for target in model.targets]
    if name is None and len(names) > 1:
        raise BigtreeError(f"One expression gives one target; say which with --target, such as {names[0]!r}.")
    return 0 if name is None else names.index(choice("target", name, names))
