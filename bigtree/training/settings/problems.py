"""From params, which speak of shares and names, to the problem that the builder solves."""

import math
from dataclasses import replace

import numpy as np

from bigtree.builder import c45
from bigtree.builder.attribute import CATEGORICAL, MANY_VALUED, NUMERIC, Attribute
from bigtree.builder.problem import Limits, Problem
from bigtree.builder.splits.params import SplitParams
from bigtree.builder.statistics import statistics_for
from bigtree.builder.statistics.base import Targets
from bigtree.data.columns.trained import TrainedColumn
from bigtree.lists.bootstrap import Bootstrap
from bigtree.lists.keys import CategoryCodec, Codec
from bigtree.lists.survey import FEW_CATEGORIES
from bigtree.params import Params
from bigtree.pruning import cost_complexity, mdl
from bigtree.pruning.pruner import Pruner
from bigtree.training.settings.presets import is_forest, preset_of, weighs_evidence
from bigtree.training.settings.weights import late_weights
from bigtree.tree.criteria import CRITERIA, SQUARED
from bigtree.tree.monotone import directions_of
from bigtree.tree.stats import Stats
from bigtree.tree.target import Target

_CROWDED = 0.3  # categories for each row
_MOST_CHANCE = 0.9  # of being drawn, that class weights give a row. A rare class is then still scored out of bag.
_MANY_ROWS, _WEAKEST = 500_000, 1e-6


def make_problem(
    params: Params,
    targets: list[Target],
    features: list[TrainedColumn],
    codecs: list[Codec],
    known: list[np.ndarray],
    rows: int,
) -> Problem:
    """Return all of the problem that does not depend on the root's statistics.

    `known` has, for each column, the keys of its categories among these rows.
    """
    preset, criterion, attributes = preset_of(params), params["criterion"], []
    for codec, keys, direction in zip(codecs, known, directions_of(params, targets[0], features), strict=True):
        kind = MANY_VALUED if preset.pools and len(keys) > FEW_CATEGORIES else CATEGORICAL
        attributes.append(
            Attribute(kind if len(keys) else NUMERIC, codec.largest, len(keys) >= _CROWDED * rows, direction)
        )

    classes = 0 if targets[0].classes is None else max(target.width for target in targets)
    weighted = preset.c45 or any(map(params.get, {"weight", "class_weight"} - late_weights(params, len(targets))))
    statistics = statistics_for(criterion, Targets(rows, len(targets), classes, weighted, bool(params["count"])))
    columns = drawn_columns(params["max_features"], len(codecs))
    choice = "first" if preset.first_column else "ratio" if CRITERIA[criterion].by_ratio else "gain"
    by_column = choice != "gain" or preset.c45 or (columns is not None and statistics.has_medians)
    split_params = SplitParams.of(statistics, preset.multiway, preset.c45, by_column, params["max_categories"])
    limits = Limits(
        depth=params["max_depth"] or math.inf,
        split_rows=in_rows(params["min_samples_split"], rows),
        leaf_rows=1 if preset.c45 else in_rows(params["min_samples_leaf"], rows),
        impurity_drop=params["min_gain"],
        top_share=params["leaf_purity"],
        patience=params["patience"],
        leaves=params["max_leaf_nodes"],
        columns=columns,
        row_gain=row_gain(params),
    )
    random_codecs = codecs if params["splitter"] == "random" else None
    return Problem(
        attributes,
        criterion,
        split_params,
        limits,
        choice,
        mdl=mdl.make_pruner(len(codecs), CRITERIA[criterion], mdl.Pruning.of(params)),
        random_codecs=random_codecs,
        is_forest=is_forest(params),
        weighs_evidence=weighs_evidence(params),
    )


def with_root_limits(problem: Problem, params: Params, root: Stats) -> Problem:
    """Return the problem with what depends on the root: the limits that are shares of its weight, and the pruner."""
    weight, unit_weight = float(root.weight[0]), root.unit_weight
    leaf_weight = params["min_weight_fraction_leaf"] * weight
    if problem.split_params.c45:  # C4.5 counts rows by weight.
        min_rows = in_rows(params["min_samples_leaf"], int(root.rows[0]))
        leaf_weight = max(leaf_weight, c45.min_leaf_weight(min_rows, unit_weight))
    limits = problem.limits._replace(leaf_weight=leaf_weight, weighted_drop=params["min_impurity_decrease"] * weight)
    return replace(problem, limits=limits, unit_weight=unit_weight, pruner=_pruner(problem, params, root))


def row_gain(params: Params) -> float:
    """Return `Limits.row_gain`. Under MDL, no row may pay for a split by itself."""
    return mdl.USUAL_COST if params["prune"] == "mdl" and CRITERIA[params["criterion"]].code == SQUARED else math.inf


def bootstrap_of(params: Params, rows: int, stored_rows: int | None = None) -> Bootstrap:
    """Return how the trees of a forest draw from so many rows. With `--count` fewer `stored_rows` stand for them."""
    rate = None if params["bootstrap"] is False else min(in_rows(params["max_samples"] or 1.0, rows), rows) / rows
    stored_rows, most_chance = stored_rows or rows, 1.0 if params["weight"] or params["count"] else _MOST_CHANCE
    expected_rows = min(math.ceil(rows * (rate or 1)), stored_rows)
    return Bootstrap(params["random_state"], stored_rows, rate, expected_rows, most_chance=most_chance)


def prunes_while_growing(params: Params) -> bool:
    """Return whether the builder prunes each subtree as it is finished.

    Limits on the whole tree forbid that, and so does a forest, whose trees grow side by side from different roots.
    """
    return params["prune"] in ("mdl", "cost-complexity") and not (
        params["max_leaf_nodes"] or params["early_stopping"] or params["trees"]
    )


def weakest_alpha(root: Stats) -> float:
    """Return the least strength of cost-complexity that is tried. On a large table, a larger tree would not fit."""
    return _WEAKEST * float(root.impurity[0].mean()) if root.rows[0] > _MANY_ROWS else 0.0


def all_keys(codec: Codec) -> np.ndarray:
    """Return the keys of all of a column's categories. A numeric column has none."""
    return np.arange(1, codec.largest + 1 if isinstance(codec, CategoryCodec) else 1)


def in_rows(count_or_share: float, rows: int) -> int:
    """Return a number of rows that was given as such, or as a share of `rows`."""
    return count_or_share if isinstance(count_or_share, int) else math.ceil(count_or_share * rows)


def _pruner(problem: Problem, params: Params, root: Stats) -> Pruner:
    if not prunes_while_growing(params):
        return Pruner()
    if params["prune"] == "mdl":
        assert problem.mdl
        return problem.mdl
    return cost_complexity.make_pruner(
        root, weakest_alpha(root) if params["ccp_alpha"] is None else params["ccp_alpha"]
    )


def drawn_columns(max_features: float | str | None, columns: int) -> int | None:
    """Return how many columns each node may choose from, or None for all."""
    if max_features is None:
        return None
    if isinstance(max_features, str):
        drawn = int(math.sqrt(columns) if max_features == "sqrt" else math.log2(columns))
    else:
        drawn = max_features if isinstance(max_features, int) else int(max_features * columns)
    return None if max(drawn, 1) >= columns else max(drawn, 1)
