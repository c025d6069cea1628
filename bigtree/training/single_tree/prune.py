"""Prune a grown tree, with a strength that cross-validation may have chosen."""

from bigtree.data.rows import Rows
from bigtree.lists.draws import max_folds
from bigtree.lists.subset import Subset
from bigtree.params import Params
from bigtree.pruning import METHODS, TRAINING, cost_complexity, prune_model
from bigtree.pruning.kept_splits import kept_splits, without_kept_splits
from bigtree.runtime.resources import release_memory
from bigtree.runtime.workers import Workers
from bigtree.training.dataset.encode import Dataset
from bigtree.training.dataset.held_out import drawn
from bigtree.training.settings.presets import chooses_alpha, preset_of
from bigtree.training.settings.problems import prunes_while_growing, weakest_alpha
from bigtree.training.settings.weights import late_weights
from bigtree.training.single_tree.grow import grow_tree
from bigtree.training.single_tree.late_weights import with_weighted_classes
from bigtree.tree.model import Model
from bigtree.tree.node_intervals import with_intervals

_FOLDS = 10
_ENOUGH_HELD_OUT = 100_000  # rows, after which no more folds are grown unless the user asked for them


def choose_strength(dataset: Dataset, rows: Subset, params: Params, held_out: Rows | None) -> Params:
    """Return the params with a `ccp_alpha` from cross-validation, if one is needed and held-out rows are not to tell.

    This comes before the tree grows, so that the builder can prune as it goes.
    """
    if not chooses_alpha(params) or (held_out and not params["prune_folds"]):
        return params
    workers, curves, rows_seen, weakest = dataset.workers, [], 0, 0.0
    if (folds := params["prune_folds"] or min(_FOLDS, max_folds(rows, workers))) < 2:
        return params | {"ccp_alpha": 0.0}
    for number, (others, fold) in enumerate(drawn(dataset, rows, folds, params, "--prune-folds"), 1):
        workers.progress.announce(f"choosing the strength of pruning, fold {number}")
        model = grow_tree(dataset, others, params, held_out).model
        curves.append(cost_complexity.curve(model, fold.rows(workers)))
        rows_seen += model.nodes.stats.rows[0] / (folds - 1)
        weakest = weakest_alpha(model.nodes.stats)
        del model  # before the next one grows
        release_memory()
        if rows_seen >= _ENOUGH_HELD_OUT and not params["prune_folds"]:
            break
    return params | {"ccp_alpha": cost_complexity.best_alpha(curves, weakest)}


def prune_tree(model: Model, rows: Subset, params: Params, held_out: Rows | None, workers: Workers) -> Model:
    """Return the finished model of a tree that was grown on `rows`: pruned, with its class weights and smoothing."""
    # Multiway splits gain their empty leaves only after the builder has pruned them.
    is_pruned = prunes_while_growing(params) and not chooses_alpha(params) and not preset_of(params).multiway
    is_pruned = is_pruned and not kept_splits(model.nodes).any()  # The builder saw only the subtrees below those.
    with workers.progress.phase("pruning", 0 if is_pruned else int(model.nodes.stats.rows[0])):
        if not is_pruned:
            evidence = rows.rows(workers) if METHODS[params["prune"]].rows == TRAINING else held_out
            model = prune_model(model, evidence, weakest_alpha(model.nodes.stats))
    model = model.with_nodes(without_kept_splits(model.nodes))
    if "class_weight" in late_weights(params, len(model.targets)):
        model = with_weighted_classes(model)
    return with_intervals(model).with_smoothing(params["smoothing"])
