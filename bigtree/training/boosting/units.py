"""The units in which boosting sees targets, scores and weights, so that single precision holds them all."""

import math
from typing import NamedTuple

import numpy as np

from bigtree.builder.children import measure_roots
from bigtree.builder.sums.scales import scale_below_one
from bigtree.errors import BigtreeError
from bigtree.params import Params
from bigtree.training.boosting.losses import Objective
from bigtree.training.growth import Setup
from bigtree.training.settings.presets import quantile_levels
from bigtree.tree.boosting import IDENTITY, LOG, LOGIT, LOSSES
from bigtree.tree.criteria import logarithms

_LARGEST = 1e15  # of a target or a weight in these units, which only held-out rows can reach
_NEXT_TO_NOTHING = 1e-10  # is predicted for targets that are all 0, which have no logarithm
_WEIGHT_BITS = 24


def objective_of(params: Params) -> Objective:
    """Return the loss that the params name."""
    power = {"poisson": 1.0, "gamma": 2.0}.get(params["loss"] or "", params["tweedie_power"] or 0.0)
    return Objective(
        LOSSES[params["loss"] or ""].link, power, quantile_levels(params)[0] if params["quantile"] else 0.0
    )


def whole_weights(weights: np.ndarray) -> np.ndarray:
    """Return weights of about 1 as integers above 0, whose sums do not depend on their order."""
    return np.ceil(weights.astype(np.float64) * 2**_WEIGHT_BITS).clip(1, 2**62).astype(np.int64)


def weighted_quantile(values: np.ndarray, weights: np.ndarray, share: float) -> float:
    """Return the lowest of some values that has, with those below it, this share of their weight."""
    order = values.argsort()
    below = whole_weights(weights)[order].cumsum()
    return float(values[order[below.searchsorted(share * below[-1])]])


class Units(NamedTuple):
    """How the table's own numbers are converted. A target y becomes (y - center) / scale, and a class stays as it is.

    Attributes:
        mean_weight: That of a stored row, with its count and its class's weight.
        first_scores: [score] Those of every row before the first tree, in these units.
    """

    objective: Objective
    center: float
    scale: float
    mean_weight: float
    class_weights: list[float] | None
    first_scores: list[float]

    @classmethod
    def of(cls, setup: Setup, targets: np.ndarray, weights: np.ndarray) -> "Units":
        """Measure the training rows. A sample's `targets` and `weights` give a quantile to start from."""
        objective, target, workers = objective_of(setup.params), setup.schema.targets[0], setup.workspace.workers
        root = measure_roots(setup.problem, *setup.root_shard(), np.zeros(1, np.uint64), workers).leaves
        value, mean_weight = root.stats.value[0, 0], float(root.stats.weight[0]) / setup.summary.stored_rows
        if objective.link == LOGIT:
            logs = logarithms(value / value.sum())
            scores = np.diff(logs) if target.width == 2 else logs
            return cls(objective, 0.0, 1.0, mean_weight, target.class_weights, scores.tolist())
        mean = float(value[0])
        if objective.link == LOG:  # A mean below 0 is refused with the targets.
            return cls(objective, 0.0, abs(mean) or _NEXT_TO_NOTHING, mean_weight, None, [0.0])
        center = weighted_quantile(targets, weights / mean_weight, objective.quantile) if objective.quantile else mean
        scale = float(1 / scale_below_one(np.sqrt(root.stats.impurity[0, 0])))
        return cls(objective, center, scale, mean_weight, None, [0.0])

    def targets(self, values: np.ndarray) -> np.ndarray:
        """Return some rows' targets in these units. Those that the loss cannot take are refused."""
        link, power, _ = self.objective
        if link == LOG and ((lowest := values.min()) < 0 or (lowest == 0 and power == 2)):
            raise BigtreeError(
                f"This --loss needs targets {'above' if power == 2 else 'of at least'} 0, and one is {lowest:g}; "
                "choose another, or leave such rows out with --filter."
            )
        return ((values - self.center) / self.scale).clip(-_LARGEST, _LARGEST).astype(np.float32)

    def weights(self, weights: np.ndarray | None, labels: np.ndarray) -> np.ndarray | None:
        """Return some rows' weights times their classes' in these units, or None if neither kind is given."""
        if self.class_weights:
            weights = np.take(self.class_weights, labels.astype(np.intp)) * (1 if weights is None else weights)
        return None if weights is None else (weights / self.mean_weight).clip(max=_LARGEST).astype(np.float32)

    def own_weights(self, whole: np.ndarray) -> np.ndarray:
        """Return sums of `whole_weights` in the table's own unit."""
        return whole * math.ldexp(self.mean_weight, -_WEIGHT_BITS)

    @property
    def score_unit(self) -> float:
        """What a score of 1 is in the model."""
        return self.scale if self.objective.link == IDENTITY else 1.0

    @property
    def base_scores(self) -> list[float]:
        """The model's scores before the first tree."""
        if self.objective.link == LOG:
            return logarithms(np.array([self.scale])).tolist()
        return [self.center + score for score in self.first_scores]

    @property
    def loss_unit(self) -> float:
        """What a loss of 1 is in the table's own unit."""
        link, power, quantile = self.objective
        return self.scale ** (2 - power if link == LOG else 1 if quantile else 2)
