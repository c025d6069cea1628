"""What a model predicts for some rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from bigtree.tree.model import Model
from bigtree.tree.predict.unknown_values import UnknownValues, warn_of


@dataclass(frozen=True)
class TreePrediction:
    """The leaves that some rows reach.

    In a C4.5 tree, a row that lacks a tested value goes down several branches. Such a row is called blended.

    Attributes:
        leaves: [row] Its leaf. A blended row has the one that gets most of its weight.
        blended: The numbers of the blended rows, in order.
        blends: [blended row, target, class] Its probabilities, which are the weighted mean of its leaves'.
        unknown: The values among these rows that training never saw. A slice of a prediction has none.
        has_new_null: [row] Whether it lacks a tested value that training always had. It is empty if no row does.
        contributions: [tested column, row] Its SHAP values. There are no columns unless they were asked for.
    """

    leaves: np.ndarray
    blended: np.ndarray
    blends: np.ndarray
    unknown: UnknownValues = field(default_factory=UnknownValues)
    has_new_null: np.ndarray = field(default_factory=lambda: np.empty(0, bool))
    contributions: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))

    def __len__(self) -> int:
        return len(self.leaves)

    def __getitem__(self, rows: slice) -> "TreePrediction":
        start, stop, _ = rows.indices(len(self))
        within = slice(*np.searchsorted(self.blended, [start, stop]))
        return TreePrediction(
            self.leaves[rows],
            self.blended[within] - start,
            self.blends[within],
            has_new_null=self.has_new_null[rows],
            contributions=self.contributions[:, rows],
        )

    def numbers(self, model: Model) -> np.ndarray:
        """Return the predicted values, or the numbers of the predicted classes, as [row, target]."""
        numbers = model.prediction.take(self.leaves, axis=0)
        numbers[self.blended] = model.decide(self.blends)
        return numbers

    def estimates(self, model: Model) -> np.ndarray:
        """Return the [row, target, class] probabilities or, in regression, the [row, target, 1] values."""
        estimates = model.estimates.take(self.leaves, axis=0)
        estimates[self.blended] = self.blends
        return estimates

    def quantiles(self, model: Model) -> np.ndarray:
        """Return the [row, quantile] quantiles."""
        return model.node_quantiles.take(self.leaves, axis=0)

    def probability(self, model: Model, target: int, labels: np.ndarray) -> np.ndarray:
        """Return each row's probability of one class of a target. `labels` has that class for each row."""
        _, targets, classes = model.probabilities.shape
        probability = model.probabilities.take((self.leaves * targets + target) * classes + labels)
        probability[self.blended] = self.blends[np.arange(len(self.blends)), target, labels[self.blended]]
        return probability


@dataclass(frozen=True)
class EnsemblePrediction:
    """What a forest or boosted trees predict for some rows. Its methods are those of `TreePrediction`.

    Attributes:
        means: [row, target, class] The probabilities or, in regression, [row, target, 1] the values. A forest's
            quantiles follow its value.
        leaves: [row, tree] Its leaf in each tree. It has no trees unless they were asked for.
        unknown: The values among these rows that training never saw. A slice of a prediction has none.
        contributions: [tested column, row] Its SHAP values. There are no columns unless they were asked for.
    """

    means: np.ndarray
    leaves: np.ndarray
    unknown: UnknownValues = field(default_factory=UnknownValues)
    contributions: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))

    def __len__(self) -> int:
        return len(self.means)

    def __getitem__(self, rows: slice) -> "EnsemblePrediction":
        return EnsemblePrediction(self.means[rows], self.leaves[rows], contributions=self.contributions[:, rows])

    def numbers(self, model: Model) -> np.ndarray:
        """Return the predicted values, or the numbers of the predicted classes, as [row, target]."""
        return self.means[:, :, 0] if model.is_regression else model.decide(self.means)

    def estimates(self, model: Model) -> np.ndarray:
        """Return the [row, target, class] probabilities or, in regression, the [row, target, 1] values."""
        return self.means[:, :, :1] if model.is_regression else self.means

    def quantiles(self, model: Model) -> np.ndarray:
        """Return the [row, quantile] quantiles. That of boosted trees is their value."""
        return model.within_extremes(self.means[:, 0, self.means.shape[2] - len(model.quantile_levels) :])

    def probability(self, _: Model, target: int, labels: np.ndarray) -> np.ndarray:
        """Return each row's probability of one class of a target. `labels` has that class for each row."""
        return self.means[np.arange(len(self)), target, labels]


Prediction = TreePrediction | EnsemblePrediction


def with_warning(predictions: Iterable[Prediction]) -> Iterator[Prediction]:
    """Yield some predictions, and then warn of the values among all their rows that training never saw."""
    unknown = UnknownValues()
    for prediction in predictions:
        unknown += prediction.unknown
        yield prediction
    warn_of(unknown.shares)
