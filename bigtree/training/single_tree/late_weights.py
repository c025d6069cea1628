"""Weights that are applied to a finished tree. They then change what its leaves predict, and none of its splits."""

from dataclasses import replace
from functools import partial

import numpy as np

from bigtree.builder.key_tree import KeyTree
from bigtree.lists.subset import SubsetBlock
from bigtree.storage.store import Store
from bigtree.training.given_tree.kept_levels import RoutedRows
from bigtree.training.growth import Setup
from bigtree.tree.criteria import TINY
from bigtree.tree.model import Model
from bigtree.tree.stats import Stats


def with_row_weights(tree: KeyTree, setup: Setup) -> KeyTree:
    """Return a tree that has grown without its rows' weights, with its nodes measured with them."""
    summary, workspace = setup.summary._replace(weighs_rows=True), setup.workspace
    blocks = workspace.workers.derive(partial(_with_leaves, tree, summary.columns, workspace.store), setup.rows.blocks)
    weighted = summary.problem(setup.params | {"weighted_splits": None})
    routed = RoutedRows(tree.shape, replace(setup.rows, blocks=blocks), summary, weighted, workspace)
    return tree._replace(stats=routed.measured()[1])


def with_weighted_classes(model: Model) -> Model:
    """Return a tree of one target that has grown without its class weights, with them in its nodes."""
    nodes, weights = model.nodes, np.array(model.targets[0].class_weights)
    counts = nodes.stats.class_rows.astype(np.int64)
    stats = Stats.of_classes(model.settings["criterion"], nodes.stats.value * weights, counts)
    if nodes.stats.squares is not None:
        growth = (stats.weight / nodes.stats.weight.clip(min=TINY)).clip(min=TINY)[:, None, None]
        stats = replace(stats, squares=nodes.stats.squares * weights**2 / growth)
    return replace(model, trees=[replace(nodes, stats=stats)])


def _with_leaves(tree: KeyTree, columns: list[int], store: Store, subset_block: SubsetBlock) -> SubsetBlock:
    leaves = tree.leaves_of([subset_block.block.keys[column] for column in columns])
    return subset_block._replace(block=subset_block.block._replace(leaves=store.put(leaves.astype(np.uint32))))
