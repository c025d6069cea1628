"""Grow a single tree on some rows of a dataset, within the limits on the tree as a whole."""

import math
from dataclasses import replace

from bigtree.builder.key_tree import RECORDED
from bigtree.data.rows import Rows
from bigtree.lists.subset import Subset
from bigtree.params import Params
from bigtree.pruning import METHODS, TRAINING
from bigtree.pruning.held_out import stop_early
from bigtree.pruning.leaf_limit import best_first
from bigtree.runtime.resources import release_memory
from bigtree.storage.journal import Journal
from bigtree.training.dataset.encode import Dataset
from bigtree.training.given_tree.grow_on import grow_on
from bigtree.training.growth import GrownTree, Setup
from bigtree.training.settings.presets import preset_of, recorded
from bigtree.training.single_tree.late_weights import with_row_weights
from bigtree.tree.model import Model

_FIRST_DEPTH = 8  # to which a tree grows before early stopping first judges it


def grow_tree(
    dataset: Dataset, rows: Subset, params: Params, held_out: Rows | None = None, is_last: bool = False
) -> GrownTree:
    """Grow a tree on `rows`. The one that `is_last` of its dataset may free the keys as it goes.

    Early stopping judges only a grown split, on the `held_out` rows. So the tree grows to some depth, and again to
    twice that until those rows stop it.
    """
    depth = _FIRST_DEPTH
    while params["early_stopping"] and not params["max_leaf_nodes"] and depth < (params["max_depth"] or math.inf):
        model, nodes = _grow(dataset, rows, params | {"max_depth": depth}, held_out, is_last=False)
        if model.nodes.depth < depth:
            return GrownTree(replace(model, settings=recorded(params)), nodes)
        del model
        depth, is_last = 2 * depth, False
    return _grow(dataset, rows, params, held_out, is_last)


def within_limits(model: Model, params: Params, held_out: Rows | None) -> Model:
    """Return the part of a tree that best-first growth and early stopping reach."""
    if params["max_leaf_nodes"]:
        model = model.with_nodes(best_first(model.nodes, params["max_leaf_nodes"]))
    if params["early_stopping"] and held_out:
        model = model.with_nodes(stop_early(model, held_out))
    return model


def _grow(dataset: Dataset, rows: Subset, params: Params, held_out: Rows | None, is_last: bool) -> GrownTree:
    """Grow a tree once, from its root or from the leaves of a starting tree."""
    setup, journal = Setup.of(dataset, rows, params), dataset.journal("tree", rows, recorded(params))
    for name, copies in setup.summary.copied_nulls().items() if preset_of(params).c45 else ():
        dataset.workers.progress.announce(f"C4.5 may be slow: a split on {name!r} makes {copies:,} copies of its nulls")
    if start := dataset.survey.inputs.start:
        model, nodes = grow_on(start, setup, journal)
    else:
        model, nodes = grow_or_recall(setup, journal, is_last)
    return GrownTree(within_limits(model.with_nodes(model.nodes), params, held_out), nodes)


def grow_or_recall(setup: Setup, journal: Journal, is_last: bool) -> GrownTree:
    """Grow a tree from its root. It is kept in the journal, so that failing to save it loses nothing."""
    if (tree := journal.recall(RECORDED)) is None:
        weighs_last = not setup.summary.weighs_rows
        reads_again = weighs_last or setup.problem.split_params.c45 or METHODS[setup.params["prune"]].rows == TRAINING
        with journal.until_done("growth") as unfinished:
            tree = setup.grow(unfinished, frees_keys=is_last and not reads_again)
            tree = with_row_weights(tree, setup) if weighs_last else tree
            journal.record(tree)
        release_memory()
    model = setup.model(tree)
    return GrownTree(model, tree.pruned_nodes + len(model.nodes))
