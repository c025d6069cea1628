"""The cheapest subtree, under any costs of leaves and splits."""

import numpy as np

from bigtree.tree.shape import Shape


def worthwhile_splits(
    nodes: Shape, leaf_cost: np.ndarray, split_cost: np.ndarray | float = 0, margin: np.ndarray | float = 0
) -> np.ndarray:
    """The nodes that are cheaper as a split, with the best subtrees below it, than as a leaf, by over a margin."""
    cost, keeps_split = leaf_cost.astype(np.float64), np.zeros(len(nodes), bool)
    split_cost, to_beat = np.broadcast_to(split_cost, len(nodes)), cost - margin
    for level in reversed(list(nodes.levels())):
        as_split = split_cost[level] + nodes.sum_over_children(cost, level)
        keeps_split[level] = (nodes.branches[level] > 0) & (as_split < to_beat[level])
        cost[level] = np.where(keeps_split[level], as_split, cost[level])
    return keeps_split
