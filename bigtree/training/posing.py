"""From settings, which speak of shares and names, to the problem that the builder solves."""

import math
from dataclasses import replace

import numpy as np

from bigtree.builder.attribute import CATEGORICAL, MANY_VALUED, NUMERIC, Attribute
from bigtree.builder.criteria import Rules
from bigtree.builder.problem import Limits, Problem
from bigtree.builder.sums import Layout
from bigtree.lists.keys import CategoryCodec, Codec
from bigtree.lists.survey import FEW_CATEGORIES
from bigtree.pruning import cost_complexity, mdl
from bigtree.pruning.pruner import Pruner
from bigtree.training.settings import Settings
from bigtree.tree.criteria import CRITERIA
from bigtree.tree.stats import Stats
from bigtree.tree.target import Target

_CROWDED = 0.3  # categories for each row
_MANY_ROWS, _WEAKEST = 500_000, 1e-6


def all_keys(codec: Codec) -> np.ndarray:
    """Those of a column's categories."""
    return np.arange(1, codec.largest + 1 if isinstance(codec, CategoryCodec) else 1)


def pose(settings: Settings, targets: list[Target], codecs: list[Codec], known: list[np.ndarray], rows: int) -> Problem:
    """All that does not depend on the root's statistics. `known[column]` are the categories among these rows."""
    preset, attributes = settings.preset, []
    for codec, keys in zip(codecs, known, strict=True):
        kind = MANY_VALUED if preset.pools and len(keys) > FEW_CATEGORIES else CATEGORICAL
        attributes.append(Attribute(kind if len(keys) else NUMERIC, codec.largest, len(keys) >= _CROWDED * rows))

    classes = None if targets[0].classes is None else [target.width for target in targets]
    layout = Layout.of(classes, len(targets), bool(settings.weight or settings.class_weight or preset.fractional))
    columns = _columns(settings.max_features, len(codecs))
    choice = "first" if preset.first_column else "ratio" if CRITERIA[settings.criterion].by_ratio else "gain"
    min_rows = 1 if preset.fractional else in_rows(settings.min_samples_leaf, rows)
    by_column = choice != "gain" or preset.fractional or columns is not None
    rules = Rules.of(layout, settings.criterion, rows, min_rows, preset.multiway, preset.fractional, by_column)
    limits = Limits(
        depth=settings.max_depth or math.inf,
        split_rows=in_rows(settings.min_samples_split, rows),
        impurity_drop=settings.min_gain,
        purity=settings.leaf_purity,
        leaves=settings.max_leaf_nodes,
        columns=columns,
    )
    drawn_from = codecs if settings.splitter == "random" else None
    return Problem(attributes, settings.criterion, rules, limits, choice, drawn_from=drawn_from)


def rooted(problem: Problem, settings: Settings, root: Stats) -> Problem:
    weight, unit_weight = float(root.weight[0]), root.unit_weight
    leaf_weight = settings.min_weight_fraction_leaf * weight
    if problem.rules.fractional:  # C4.5 counts rows by weight, and forgives its rounding.
        leaf_weight = max(leaf_weight, (in_rows(settings.min_samples_leaf, int(root.rows[0])) - 5e-7) * unit_weight)
    limits = problem.limits._replace(leaf_weight=leaf_weight, gain=settings.min_impurity_decrease * weight)
    return replace(problem, limits=limits, unit_weight=unit_weight, pruner=_pruner(problem, settings, root))


def weakest_alpha(root: Stats) -> float:
    """Weaker strengths are not tried on a large table, since their trees would not fit in memory."""
    return _WEAKEST * float(root.impurity[0].mean()) if root.rows[0] > _MANY_ROWS else 0.0


def in_rows(count_or_share: int | float, rows: int) -> int:
    return count_or_share if isinstance(count_or_share, int) else math.ceil(count_or_share * rows)


def _pruner(problem: Problem, settings: Settings, root: Stats) -> Pruner:
    layout = problem.layout
    if settings.max_leaf_nodes or settings.early_stopping:  # They look at the tree before any pruning.
        return Pruner()
    if settings.prune == "mdl":
        plain = layout.targets == 1 and not layout.weighted
        return mdl.codes(root, len(problem.attributes), CRITERIA[settings.criterion], plain)
    if settings.prune == "cost-complexity":
        return cost_complexity.priced(root, weakest_alpha(root) if settings.ccp_alpha is None else settings.ccp_alpha)
    return Pruner()


def _columns(max_features: int | float | str | None, columns: int) -> int | None:
    if isinstance(max_features, str):
        max_features = int(math.sqrt(columns) if max_features == "sqrt" else math.log2(columns))
    elif isinstance(max_features, float):
        max_features = int(max_features * columns)
    return None if max_features is None or max(max_features, 1) >= columns else max(max_features, 1)
