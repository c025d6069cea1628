"""The rate, mean or effect of each node of a tree, with its interval: on the training rows, and on held-out ones."""

from typing import NamedTuple

import numpy as np

from bigtree.tree.criteria import ABSOLUTE, POISSON
from bigtree.tree.evidence import estimated_squares
from bigtree.tree.intervals import Estimate, mean_estimates, rate_estimates
from bigtree.tree.model import SCORE, Model
from bigtree.tree.stats import HELD_OUT


class NodeIntervals(NamedTuple):
    """The estimates [node, target] that a tree shows. A rate is that of the positive class, or else the predicted one.

    Attributes:
        held_out, held_out_rows: Those of the held-out rows, and [node] their number, if the tree has any.
    """

    training: Estimate
    held_out: Estimate | None = None
    held_out_rows: np.ndarray | None = None

    @classmethod
    def of(cls, model: Model) -> "NodeIntervals":
        """Return those of a single tree."""
        stats = model.nodes.stats
        figures, labels = stats.figures, 0 if model.is_regression else model.prediction
        shown = np.arange(len(stats))[:, None], np.arange(len(model.targets)), labels
        shown = shown if model.positive is None else (*shown[:2], model.positive)
        training = training_estimates(model)
        if HELD_OUT[0] not in figures:
            return cls(training.at(shown))
        held_out = Estimate(*(figures[name].reshape(stats.value.shape) for name in HELD_OUT[1:]))
        return cls(training.at(shown), held_out.at(shown), figures[HELD_OUT[0]][:, 0].astype(np.int64))

    @property
    def fails(self) -> np.ndarray:
        """[node] Whether its rule does not hold up: the held-out interval lies wholly beside that of training."""
        training, held_out = self.training, self.held_out or self.training
        rounding = 1e-12 * abs(training.value)
        return ((held_out.high < training.low - rounding) | (held_out.low > training.high + rounding)).any(axis=1)


def training_estimates(model: Model) -> Estimate:
    """Return the estimates [node, target, class] of a tree's training rows."""
    stats, found = model.nodes.stats, _measured(model)
    if "low" not in stats.figures:
        return found
    return Estimate(found.value, *(stats.figures[end].reshape(stats.value.shape) for end in ("low", "high")))


def with_intervals(model: Model) -> Model:
    """Return a tree that has just been measured as its file keeps it, with the intervals that counts do not tell."""
    nodes = model.nodes
    has_weights = model.settings.get("weight") and nodes.stats.squares is not None  # Subtree raising loses them.
    if model.criterion.code != ABSOLUTE and (model.is_regression or has_weights):
        _, low, high = _measured(model)
        nodes = nodes.with_figures(low=low, high=high)
    return model.with_nodes(nodes.as_saved())


@np.errstate(all="ignore")
def _measured(model: Model) -> Estimate:
    """Return the estimates [node, target, class] that the statistics give. A file has no squares or skewness."""
    nodes, stats, criterion = model.nodes, model.nodes.stats, model.criterion
    is_weighted, squares = bool(model.settings.get("weight")), stats.squares
    if squares is None and (is_weighted or criterion.code == POISSON):
        squares = estimated_squares(nodes, criterion)
    if not model.is_regression:
        value = model.value_without_class_weights
        if squares is None or not is_weighted or value is stats.counts:
            rows = stats.class_rows.astype(float)
            return rate_estimates(rows, rows * model.draw_noise)
        scale, class_weights = stats.weight[:, None, None], np.array(model.targets[0].class_weights or 1)
        return rate_estimates(value / scale, squares / scale / class_weights**2 * model.draw_noise)

    means, weights = np.where(stats.rows[:, None] > 0, stats.value[:, :, 0], np.nan), stats.weight[:, None]
    unit, center, variance = (1, means, stats.impurity) if squares is None else squares.transpose(2, 0, 1)
    evidence = weights / unit / model.draw_noise * np.ones_like(means)
    if criterion.code == ABSOLUTE or model.targets[0] is SCORE:  # Neither a median nor a step is a mean.
        evidence *= np.nan
    variance = (variance + (center - means) ** 2) * (stats.impurity > 0)
    found = mean_estimates(means, variance / evidence, evidence, stats.figures.get("skewness", np.zeros_like(means)))
    return found.at(np.s_[:, :, None])
