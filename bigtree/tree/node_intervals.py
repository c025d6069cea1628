"""The rate, mean or effect of each node of a tree, with its interval: on the training rows, and on held-out ones."""

from typing import NamedTuple

import numpy as np

from bigtree.tree.criteria import ABSOLUTE, POISSON
from bigtree.tree.evidence import estimated_squares
from bigtree.tree.intervals import Estimate, mean_estimates, rate_estimates
from bigtree.tree.model import SCORE, Model
from bigtree.tree.stats import HELD_OUT, Stats


class NodeIntervals(NamedTuple):
    """The estimates [node, target] that a tree shows. A rate is that of the node's `shown_classes`.

    Attributes:
        held_out, held_out_rows: Those of the held-out rows, and [node] their number, if the tree has any.
    """

    training: Estimate
    held_out: Estimate | None = None
    held_out_rows: np.ndarray | None = None

    @classmethod
    def of(cls, model: Model) -> "NodeIntervals":
        """Return those of a single tree."""
        figures = model.nodes.stats.figures
        if "low" in figures:
            training = Estimate(_values(model.nodes.stats), figures["low"], figures["high"])
        elif model.is_regression:
            training = _means(model)
        else:
            nodes, targets = np.arange(len(model.nodes))[:, None], np.arange(len(model.targets))
            training = ClassRates(model).at(nodes, targets, shown_classes(model))
        if HELD_OUT[0] not in figures:
            return cls(training)
        held_out = Estimate(*(figures[name] for name in HELD_OUT[1:]))
        if not model.is_regression:  # Of two classes, the figures of one tell those of the other.
            value, low, high = np.where([target.width == 2 for target in model.targets], 1 - np.array(held_out), np.nan)
            held_out = Estimate(
                *np.where(figures["held_out_class"] == shown_classes(model), held_out, [value, high, low])
            )
        return cls(training, held_out, figures[HELD_OUT[0]][:, 0].astype(np.int64))

    @property
    def fails(self) -> np.ndarray:
        """[node] Whether its rule does not hold up: the held-out interval lies wholly beside that of training."""
        training, held_out = self.training, self.held_out or self.training
        rounding = 1e-12 * abs(training.value)
        return ((held_out.high < training.low - rounding) | (held_out.low > training.high + rounding)).any(axis=1)


def shown_classes(model: Model) -> np.ndarray:
    """Return [node, target] the class whose rate a tree shows: the positive one, or else the predicted one."""
    return model.prediction if model.positive is None else np.full_like(model.prediction, model.positive)


class ClassRates:
    """The rates of the classes among a tree's training rows, without any class weights."""

    def __init__(self, model: Model) -> None:
        stats, self._weights = model.nodes.stats, model.value_without_class_weights
        if not model.settings.get("weight") or self._weights is stats.counts:
            self._weights = self._squares = stats.class_rows
        else:
            saved = stats.figures.get("squares")
            squares = estimated_squares(model.nodes, model.criterion) if saved is None else saved
            class_weights = np.array(model.targets[0].class_weights or 1)
            self._squares = squares.reshape(stats.value.shape) * stats.weight[:, None, None] / class_weights**2
        self._totals, self._noise = (self._weights.sum(axis=2), self._squares.sum(axis=2)), model.draw_noise

    def at(self, nodes: np.ndarray | int, targets: np.ndarray, classes: np.ndarray) -> Estimate:
        """Return the estimates of some nodes' classes. The indices are broadcast together."""
        own, (weights, squares) = (nodes, targets, classes), (each[nodes, targets] * 1.0 for each in self._totals)
        return rate_estimates(self._weights[own], weights, self._noise * self._squares[own], self._noise * squares)


def with_intervals(model: Model) -> Model:
    """Return a tree that has just been measured as its file keeps it, with what intervals need beside its counts."""
    nodes = model.nodes
    if model.is_regression and model.criterion.code != ABSOLUTE:
        _, low, high = _means(model)
        nodes = nodes.with_figures(low=low, high=high)
    elif not model.is_regression and model.settings.get("weight") and nodes.stats.squares is not None:
        nodes = nodes.with_figures(squares=nodes.stats.squares)
    return model.with_nodes(nodes.as_saved())


def _values(stats: Stats) -> np.ndarray:
    """Return [node, target] the value of each regression node, or NaN if it has no rows."""
    return np.where(stats.rows[:, None] > 0, stats.value[:, :, 0], np.nan)


@np.errstate(all="ignore")
def _means(model: Model) -> Estimate:
    """Return the estimates [node, target] that a tree's statistics give. A file has no squares or skewness."""
    stats, criterion, squares = model.nodes.stats, model.criterion, model.nodes.stats.squares
    if squares is None and (model.settings.get("weight") or criterion.code == POISSON):
        squares = estimated_squares(model.nodes, criterion)
    means, weights = _values(stats), stats.weight[:, None]
    unit, center, variance = (1, means, stats.impurity) if squares is None else squares.transpose(2, 0, 1)
    evidence = weights / unit / model.draw_noise * np.ones_like(means)
    if criterion.code == ABSOLUTE or model.targets[0] is SCORE:  # Neither a median nor a step is a mean.
        evidence *= np.nan
    variance = (variance + (center - means) ** 2) * (stats.impurity > 0)
    return mean_estimates(means, variance / evidence, evidence, stats.figures.get("skewness", np.zeros_like(means)))
