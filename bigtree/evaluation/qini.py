"""The measures of an uplift model, which follow from the rows of each arm in order of their predicted effects.

The *Qini curve* gives, for each share of the rows, what treating that share with the highest predicted effects gains
over treating nobody, for each row of all. It is that share times the difference between its arms' means.
"""

from typing import Any

import numpy as np

from bigtree.errors import BigtreeError
from bigtree.evaluation.labelled_rows import Predicted
from bigtree.tree.model import Model

_BINS = 1 << 14
_SHARES = np.linspace(0, 1, 101)  # at which the curve is given


class QiniTally:
    """The weight and the sum of the targets of each arm, in bins of the predicted effect."""

    def __init__(self, leaf_effects: np.ndarray) -> None:
        """Make bins that tell a tree's leaves apart, and the means of a forest's. One ends at 0."""
        evenly = np.linspace(leaf_effects.min(), leaf_effects.max(), _BINS)
        self._edges = np.unique([0, *evenly, *leaf_effects[:: -(-len(leaf_effects) // _BINS)]])
        self._sums = np.zeros((2, 2 * len(self._edges) + 2))

    def add(self, model: Model, rows: Predicted, predicted: np.ndarray) -> None:
        """Add some rows, given their [row, 1] predicted effects."""
        assert model.experiment
        values, arms = model.experiment.outcomes(rows.truth)
        cells = 2 * self._edges.searchsorted(predicted[:, 0]) + arms
        self._sums += [
            np.bincount(cells, terms, self._sums.shape[1]) for terms in (rows.weights, rows.weights * values)
        ]

    def merged(self, other: "QiniTally") -> "QiniTally":
        """Add another tally to this one, and return this one."""
        self._sums += other._sums
        return self

    def metrics(self, model: Model) -> dict[str, Any]:
        """Return the Qini score, which is the area between the curve and its chord, and the gains."""
        weights, sums = self._sums.reshape(2, -1, 2)[:, ::-1].cumsum(axis=1)  # [bins from the highest on, arm]
        if not weights[-1].all():
            raise BigtreeError("The rows to score, or a fold of them, are all of one arm; an effect needs both.")
        means = sums / np.where(weights, weights, 1)
        shares = np.append(0, weights.sum(axis=1) / weights[-1].sum())
        gains = shares * np.append(0, (means[:, 1] - means[:, 0]) * weights.all(axis=1))
        positive, effect = (self._edges >= 0).sum(), float(gains[-1])
        return {
            "effect": effect,
            "qini": float(np.trapezoid(gains - shares * effect, shares)),
            "baseline_qini": 0.0,
            "gain": float(gains[positive]),
            "baseline_gain": effect,
            "treated_share": float(shares[positive]),
            "curve": np.interp(_SHARES, shares, gains).tolist(),
        }
