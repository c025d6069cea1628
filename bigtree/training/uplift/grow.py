"""Grow uplift trees honestly (Athey and Imbens, 2016): some rows choose the splits, and others estimate the effects."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bigtree.data.rows import Rows
from bigtree.errors import BigtreeError
from bigtree.evaluation.node_estimates import node_estimates
from bigtree.lists.subset import Subset
from bigtree.params import Params
from bigtree.pruning import prune_model
from bigtree.pruning.effects import with_spread_of_effects
from bigtree.pruning.leaf_limit import best_subtree
from bigtree.training.dataset.encode import Dataset
from bigtree.training.dataset.held_out import drawn
from bigtree.training.ensemble import GrownEnsemble, finished
from bigtree.training.forest.grow import grow_forest
from bigtree.training.growth import GrownTree, Setup
from bigtree.training.pilot.run import Pilot
from bigtree.training.settings.presets import recorded
from bigtree.training.single_tree.grow import grow_or_recall
from bigtree.tree.model import Model
from bigtree.tree.nodes import Nodes
from bigtree.tree.stats import Stats

_PARTS = 3  # One estimates. Finding a split takes more rows than telling the effects of its sides does.
_ROWS_OF_AN_ARM = 50  # that the smallest leaf has of the smaller arm, by default and on average
_FEWEST_ROWS = 2  # of an arm, that give an interval


def grow_uplift(
    dataset: Dataset, rows: Subset, params: Params, given: Mapping[str, Any]
) -> tuple[GrownTree | GrownEnsemble, Pilot]:
    """Grow and prune a tree or a forest on `rows`. The trees of a forest take turns with the parts."""
    whole, chosen = dataset.summary_of(rows, params), {}
    if whole.class_rows[1].min() < _PARTS * _FEWEST_ROWS:
        raise _too_few_rows(params["treatment"])
    if "min_samples_leaf" not in given:
        leaf_rows = math.ceil(_ROWS_OF_AN_ARM / (whole.class_rows[1].min() / whole.rows).round(3).clip(min=1e-3))
        chosen["min_samples_leaf"] = max(leaf_rows, params["min_samples_leaf"])
    dataset, params = (pilot := Pilot(chosen, 0)).applied(dataset, params)
    setup, parts = Setup.of(dataset, rows, params), drawn(dataset, rows, _PARTS, params, "--treatment")

    if not (trees := params["trees"]):
        growing, estimating = next(parts)
        part = _setup_of_part(dataset, setup, growing, params | {"max_leaf_nodes": None})
        model, grown_nodes = grow_or_recall(
            part, dataset.journal("tree", growing, recorded(part.params)), is_last=False
        )
        nodes = with_spread_of_effects(prune_model(model, None).nodes)
        model = replace(
            model, settings=recorded(params), trees=[best_subtree(nodes, params["max_leaf_nodes"] or len(nodes))]
        )
        estimating = estimating if len(model.nodes) > 1 else rows  # Without splits, no row has chosen one.
        with dataset.workers.progress.phase("estimating effects", whole.rows // _PARTS):
            (nodes,) = with_effects(model, estimating.rows(dataset.workers))
        return GrownTree(model.with_nodes(nodes), grown_nodes), pilot

    forest = GrownEnsemble.start(setup, dataset.context)
    for number, (growing, estimating) in zip(range(trees), parts, strict=False):
        own: Params = {"trees": len(range(number, trees, _PARTS)), "random_state": params["random_state"] + number}
        some = grow_forest(dataset, growing, params | own, _setup_of_part(dataset, setup, growing, params | own))
        with dataset.workers.progress.phase("estimating effects", whole.rows // _PARTS):
            forest.add(map(finished, with_effects(some.model, estimating.rows(dataset.workers))))
        forest.likely_leaks |= some.likely_leaks
    return forest, pilot


def with_effects(model: Model, rows: Rows) -> Iterator[Nodes]:
    """Yield each tree with the effects on some rows. A split goes if it leaves a side too few rows of an arm."""
    assert model.experiment
    for tree, found in node_estimates(model, rows):
        nodes, (effects, low, high), arm_rows = tree.nodes, found.effects, found.rows.astype(np.int64)
        if (lacking := arm_rows.min(axis=1) < _FEWEST_ROWS)[0]:
            raise _too_few_rows(model.experiment.treatment.name)
        impurity, counts = np.zeros((len(nodes), 1)), np.empty((len(nodes), 1, 0), np.int64)
        stats = Stats(arm_rows.sum(axis=1), found.weights.sum(axis=1), impurity, effects[:, None, None], counts)
        stats = stats.with_figures(low=low, high=high, arm_rows=arm_rows, arm_values=found.estimates.value)
        keeps_split = (nodes.branches > 0) & (np.bincount(nodes.parent, lacking, len(nodes)) == 0)
        yield with_spread_of_effects(replace(nodes, stats=stats).pruned(keeps_split))


def _setup_of_part(dataset: Dataset, whole: Setup, part: Subset, params: Params) -> Setup:
    """Return the set-up for a part of the rows, with the columns and categories of all of them."""
    counted = dataset.summary_of(part, params)
    return Setup.of(dataset, part, params, whole.summary._replace(rows=counted.rows, stored_rows=counted.stored_rows))


def _too_few_rows(treatment: str | None) -> BigtreeError:
    return BigtreeError(f"An arm in {treatment!r} has too few rows to estimate an effect from; give more rows.")
