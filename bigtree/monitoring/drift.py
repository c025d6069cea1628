"""Measure how far some rows have moved from those of training, without their labels."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bigtree.data.columns.trained import TrainedColumn
from bigtree.data.rows import Rows
from bigtree.errors import BigtreeError
from bigtree.export.wording import Wording
from bigtree.monitoring.row_counts import RowCounts, count_rows
from bigtree.monitoring.stability import expected_rows, leaf_psi, share_psi, split_psi
from bigtree.tree.model import Model
from bigtree.tree.predict.predictor import Predictor

Drift = dict[str, Any]

MEASURES = ["psi", "rows", "drifted", "nulls", "unseen_categories"]

_SPLITS_LISTED = 10
_CATEGORIES_SHOWN = 8
_DRIFTED_PSI = 0.02  # A column is named from this PSI on.
_SHARE_OF_WORST = 0.1  # One column's drift sends other rows to the splits below, and so moves those a little too.


def measure_drift(model: Model, predictor: Predictor, rows: Rows) -> Drift:
    """Return what `bigtree drift --json` prints. A forest's PSIs are the means of its trees'."""
    if _has_shared_rows(model) and model.nodes.stats.is_weighted:
        raise BigtreeError(
            "This C4.5 tree shared weighted rows, so its leaves' rows are unknown; use evaluate --by-leaf."
        )
    counts, trees = count_rows(model, predictor, rows), len(model.trees)
    tests = model.node_count - sum(model.overview.leaves) + 2 * len(model.overview.tested)
    by_tree, by_feature, splits = [], np.zeros(len(model.features)), list[dict[str, Any]]()
    # A batch has only some weekdays, days and months, which is no drift.
    is_calendar = np.array([bool(each.date_part and each.date_part.part != "time_of_day") for each in model.features])
    for number, (tree, reached) in enumerate(_trees_with_rows(model, counts)):
        nodes, inner = tree.nodes, tree.nodes.branches > 0
        # A bootstrap doubles the variance of a share, so its rows are worth half as many.
        has_bootstrap = model.is_ensemble and not model.boosting and model.settings.get("bootstrap", True)
        training = _training_rows(tree) / (2 if has_bootstrap else 1)
        is_given = inner & is_calendar[nodes.feature]
        expected = expected_rows(nodes, reached, training, is_given)
        pooled, groups = leaf_psi(nodes, reached, expected)
        parts = split_psi(nodes, reached, training, expected, tests) * ~is_given / trees
        by_tree.append((max(pooled / trees, float(parts.sum())), groups))  # Pooling can hide the deep splits.
        by_feature += np.bincount(nodes.feature[inner], parts[inner], len(by_feature))
        for node in np.argsort(-parts, kind="stable")[: min(_SPLITS_LISTED, np.count_nonzero(parts))].tolist():
            place = {"tree": number, "node": node} if model.is_ensemble else {"node": node}
            splits.append(place | _moved_split(tree, node, reached, training) | {"psi": float(parts[node])})
    columns = {
        column.name: _column_drift(model, column, counts, index, float(by_feature[number]), tests)
        for index, (number, column) in enumerate(model.tested_features.items())
    }
    worst_first = sorted(columns, key=lambda name: -columns[name]["psi"])
    least_psi = max(_DRIFTED_PSI, _SHARE_OF_WORST * by_feature.max(initial=0))
    return {
        "rows": counts.rows,
        "psi": sum(psi for psi, _ in by_tree),
        "leaf_groups": min(groups for _, groups in by_tree),
        "drifted": [name for name in worst_first if columns[name]["psi"] >= least_psi],
        "splits": sorted(splits, key=lambda split: -split["psi"])[:_SPLITS_LISTED],
        "columns": {name: columns[name] for name in worst_first},
    }


def measures(drift: Drift) -> dict[str, float]:
    """Return the `MEASURES` that `--require` can test: `drifted` as a count, and each share of the worst column."""
    shares = {
        kind: max((column[kind] for column in drift["columns"].values()), default=0.0)
        for kind in ("nulls", "unseen_categories")
    }
    return {"psi": drift["psi"], "rows": drift["rows"], "drifted": len(drift["drifted"])} | shares


def _has_shared_rows(model: Model) -> bool:
    """Return whether C4.5 sent any training row to several leaves, in each of which it then counts as a whole row."""
    return not model.is_ensemble and model.nodes.stats.rows[model.nodes.branches == 0].sum() > model.nodes.stats.rows[0]


def _training_rows(tree: Model) -> np.ndarray:
    """Return the [node] rows of training. Those that C4.5 shared count as fractions."""
    return tree.nodes.stats.weight if _has_shared_rows(tree) else tree.nodes.stats.rows


def _trees_with_rows(model: Model, counts: RowCounts) -> Iterator[tuple[Model, np.ndarray]]:
    """Yield each tree, with the [node] rows that reach its nodes."""
    by_tree = np.split(counts.leaves, np.cumsum(model.overview.nodes)[:-1])
    for tree, leaves in zip(model.each_tree(), by_tree, strict=True):
        yield tree, tree.nodes.add_up(leaves.astype(np.float64))


def _moved_split(tree: Model, node: int, reached: np.ndarray, training: np.ndarray) -> dict[str, Any]:
    """Describe a split by the branch whose share of the node's rows grew the most."""
    nodes, children = tree.nodes, list(tree.nodes.children(node))
    shares, training_shares = (rows[children] / rows[children].sum() for rows in (reached, training))
    branch = int((shares - training_shares).argmax())
    return {
        "column": tree.features[nodes.feature[node]].name,
        "condition": Wording(tree, _CATEGORIES_SHOWN).branch(node, branch),
        "rows": round(reached[node]),
        "share": float(shares[branch]),
        "training_share": float(training_shares[branch]),
    }


def _column_drift(
    model: Model, column: TrainedColumn, counts: RowCounts, index: int, of_splits: float, tests: int
) -> dict[str, Any]:
    """Return a column's shares, and the largest PSI among those of its splits, its nulls and its unseen categories."""
    rows, nulls, unseen = counts.rows, int(counts.nulls[index]), int(counts.unseen[index])
    training_rows, training_nulls, indices = float(model.overview.roots.rows.mean()), None, [of_splits]
    training_rows = model.experiment.rows if model.experiment else training_rows
    # Trees that drew only some of the rows do not tell how many there were.
    if column.nulls is not None and not (column.nulls and model.settings.get("max_samples")):
        training_nulls = min(1.0, column.nulls / training_rows)
        indices.append(share_psi(nulls, rows, training_nulls * training_rows, training_rows, tests))
    # Fresh rows are unseen about as often as training rows were alone in their category (Good and Turing).
    if (
        column.categories is not None
        and not column.date_part
        and unseen / rows > len(column.categories) / training_rows
    ):
        indices.append(share_psi(unseen, rows, len(column.categories), training_rows, tests))
    return {
        "psi": max(indices),
        "nulls": nulls / rows,
        "training_nulls": training_nulls,
        "unseen_categories": unseen / rows,
    }
