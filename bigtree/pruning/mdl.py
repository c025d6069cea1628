"""The default method: keep a split that pays for itself under either of two codes.

The code of errors keeps splits that change the predicted class. The code of probabilities also keeps those that
only change the odds, without which a rare class would be pruned to a single leaf.
"""

import math

import numpy as np

from bigtree.pruning.shortest import errors, worthwhile_splits
from bigtree.tree.model import Model
from bigtree.tree.nodes import Categories, Nodes


def prune(model: Model) -> Nodes:
    nodes = model.nodes
    listed = np.array([sum(map(len, test.listed)) if isinstance(test, Categories) else 0 for test in nodes.test])
    test_in_errors = max(2, math.log2(nodes.rows[0]) / 2 - 4) + np.maximum(listed - 1, 0) / 2
    # Only cuts between rows of different classes can be best, and as with any fitted number, half its digits suffice.
    cuts = np.minimum(nodes.rows, 2 * errors(nodes)).clip(min=1)
    test_in_bits = 1 + math.log2(len(model.features)) + np.maximum(np.log2(cuts) / 2, listed)
    kept = np.zeros(len(nodes), bool)
    for leaf_cost, split_cost in ((1 + errors(nodes), test_in_errors), (1 + _label_bits(nodes), test_in_bits)):
        worthwhile = worthwhile_splits(nodes, leaf_cost, split_cost)
        kept |= worthwhile & nodes.reachable(worthwhile)
    return nodes.pruned(kept)


def _label_bits(nodes: Nodes) -> np.ndarray:
    """The length of each node's labels in the Dirichlet-multinomial code, with a prior of one row in all."""
    prior = 1 / nodes.counts.shape[1]
    nats = _log_gamma(nodes.rows, 1)
    for counts in nodes.counts.T:
        nats -= _log_gamma(counts, prior) - math.lgamma(prior)
    return nats / math.log(2)


def _log_gamma(counts: np.ndarray, shift: float) -> np.ndarray:
    different, places = np.unique(counts, return_inverse=True)
    return np.array([math.lgamma(count + shift) for count in different.tolist()])[places]
