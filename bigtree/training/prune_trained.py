"""Prune a tree that has been trained already, for `bigtree prune` and `Tree.prune`."""

import math
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, cast

from bigtree.data.rows import Weighting
from bigtree.data.sources.source import Source
from bigtree.evaluation.scoring import scoring_rows
from bigtree.params import Params
from bigtree.pruning import METHODS, OWNERS, method_settings, prune_model
from bigtree.pruning.leaf_limit import best_subtree
from bigtree.pruning.raising import require_room
from bigtree.runtime.progress import SILENT
from bigtree.runtime.resources import Resources
from bigtree.runtime.runtime import Runtime
from bigtree.training.settings.conflicts import refuse_conflicts
from bigtree.training.settings.defaults import TASKS, make_params
from bigtree.training.settings.weights import LATE_CLASS_WEIGHTS, late_weights
from bigtree.tree.model import Model


def prune_trained_tree(model: Model, given: dict[str, Any], source: Source | None, runtime: Runtime) -> Model:
    """Return the model pruned by a method, and then down to a number of leaves.

    `given` are the checked options, and `source` has the held-out or training rows, if there are any.
    """
    most_leaves, smoothing = given.get("max_leaf_nodes"), model.settings.get("smoothing")
    model, were_late = model.with_smoothing(None), _has_late_class_weights(model)
    settings = method_settings(given, "none" if most_leaves else "mdl", option="method")
    method = settings["prune"]
    params, task = (
        cast(Params, make_params({}) | settings | {"treatment": model.settings.get("treatment")}),
        TASKS[model.is_regression],
    )
    refuse_conflicts(params, command="prune", task=task, targets=len(model.targets), data=bool(source))
    if settings == {"prune": "mdl"}:  # The tree keeps what the pilot chose.
        settings |= {name: model.settings[name] for name in METHODS[method].options if name in model.settings}
    if method == "pessimistic":
        settings["subtree_raising"] = source is not None
        rows = int(model.nodes.stats.rows[0]) if source else 0
        require_room(Resources.local(runtime.memory, threads=1).require, rows, len(model.tested_features))

    if method != "none":
        earlier = model.settings
        weighting = Weighting.of(earlier).present(source.types if source else ())
        unaffected = {name: value for name, value in earlier.items() if name not in OWNERS}
        model = replace(model, settings=unaffected | settings)
        with scoring_rows(source, weighting, runtime, SILENT) if source else nullcontext() as evidence:
            model = prune_model(model, evidence)
        # A weaker strength brings no node back, so the earlier one still describes the tree.
        for strength in ("ccp_alpha", "mdl_strength"):
            if model.settings.get(strength, math.inf) < earlier.get(strength, 0):
                model = replace(model, settings=model.settings | {strength: earlier[strength]})
    if most_leaves:
        most_leaves = min(most_leaves, model.settings.get("max_leaf_nodes", most_leaves))
        model = replace(model, settings=model.settings | {"max_leaf_nodes": most_leaves})
        model = model.with_nodes(best_subtree(model.nodes, most_leaves))
    if _has_late_class_weights(model) != were_late:
        model = replace(model, settings=model.settings | {LATE_CLASS_WEIGHTS: were_late})
    return model.with_smoothing(smoothing)


def _has_late_class_weights(model: Model) -> bool:
    """Return whether a tree's settings say that it has class weights, and that its splits were chosen without them."""
    return "class_weight" in late_weights(cast(Params, make_params({}) | model.settings), len(model.targets))
