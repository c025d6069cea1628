"""The subtree with the shortest description, under any code."""

import numpy as np

from bigtree.tree.shape import Shape


def worthwhile_splits(nodes: Shape, leaf_cost: np.ndarray, split_cost: np.ndarray) -> np.ndarray:
    """The nodes that are cheaper as a split, with the best subtrees below it, than as a leaf."""
    cost, keeps_split = leaf_cost.astype(np.float64), np.zeros(len(nodes), bool)
    for level in reversed(list(nodes.levels())):
        as_split = split_cost[level] + nodes.sum_over_children(cost, level)
        keeps_split[level] = (nodes.branches[level] > 0) & (as_split < cost[level])
        cost[level] = np.where(keeps_split[level], as_split, cost[level])
    return keeps_split


def errors(counts: np.ndarray) -> np.ndarray:
    """The training rows that each node would misclassify as a leaf."""
    return counts.sum(axis=1) - counts.max(axis=1)
