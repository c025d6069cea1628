"""Class probabilities that are smoothed towards each node's parent."""

import numpy as np

from bigtree.tree.topology import Topology

_LEAST_PROBABILITY = float(np.finfo(np.float64).eps)  # A long path would otherwise shrink one to 0.
_TIE = 1e-9  # Weights that differ by less than this share are equal but for rounding.


def smoothed_probabilities(nodes: Topology, strength: float) -> np.ndarray:
    """Return the probabilities that each node would predict as a leaf, as [node, target, class].

    A node's rows are joined by `strength` rows of the mean weight, which have its parent's probabilities.
    """
    value, weight = nodes.stats.value, nodes.stats.weight[:, None, None]
    prior_weight = strength * weight[0] / nodes.stats.rows[0]
    probabilities = np.empty(value.shape)
    probabilities[0] = value[0] / weight[0]
    for level in list(nodes.levels())[1:]:
        prior = probabilities.take(nodes.parent[level], axis=0)
        probabilities[level] = (value[level] + prior_weight * prior) / (weight[level] + prior_weight)

    # Children have had the full prior of their parents, even where a parent's own is now capped.
    changed = np.flatnonzero((probabilities.argmax(axis=2) != value.argmax(axis=2)).any(axis=1))
    changed = changed[changed > 0]
    prior = probabilities[nodes.parent[changed]]
    kept = _capped_prior_weight(value[changed], prior, prior_weight, probabilities[changed])
    probabilities[changed] = (value[changed] + kept * prior) / (weight[changed] + kept)
    np.maximum(probabilities, _LEAST_PROBABILITY * (value[0] > 0), out=probabilities)
    return probabilities


def _capped_prior_weight(value: np.ndarray, prior: np.ndarray, full: np.ndarray, smoothed: np.ndarray) -> np.ndarray:
    """Return the prior's weight for each node and target: `full`, unless that would change the predicted class.

    Then it is half of the weight at which another class would tie. The prior does decide between tied classes.
    """
    is_commonest = value >= value.max(axis=2, keepdims=True) * (1 - _TIE)
    changed = ~np.take_along_axis(is_commonest, smoothed.argmax(axis=2, keepdims=True), axis=2)[:, :, 0]
    kept = np.broadcast_to(full, (*value.shape[:2], 1)).copy()
    value, prior, is_commonest = value[changed], prior[changed], is_commonest[changed]
    lead = value.max(axis=1, keepdims=True) - value
    prior_lead = prior - np.where(is_commonest, prior, 0).max(axis=1, keepdims=True)
    tying_weight = np.divide(lead, prior_lead, out=np.full(lead.shape, np.inf), where=prior_lead > 0)
    kept[changed] = np.minimum(tying_weight.min(axis=1, keepdims=True), full[0]) / 2
    return kept
