"""The losses by which a regression model is measured because it was trained on them."""

from collections.abc import Callable
from functools import partial

import numpy as np

from bigtree.params import default_of
from bigtree.tree.criteria import CRITERIA, POISSON
from bigtree.tree.model import Model

LOSS_NAMES = ["poisson_deviance", "gamma_deviance", "tweedie_deviance", "pinball_loss", "coverage"]


def own_losses(model: Model) -> dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]]:
    """Return, by name, the functions from true and predicted values to each one's loss, which is NaN if it has none.

    A model with quantiles is measured on those, [row, quantile], and not on its values.
    """
    if levels := model.quantile_levels:
        return {"pinball_loss": partial(_pinball, np.array(levels)), "coverage": _is_covered}
    loss = model.boosting.loss if model.boosting else None
    if loss in ("gamma", "tweedie"):
        power = 2 if loss == "gamma" else model.settings.get("tweedie_power", default_of("tweedie_power"))
        return {f"{loss}_deviance": partial(_deviance, power)}
    return {"poisson_deviance": partial(_deviance, 1)} if model.criterion.code == POISSON else {}


def _pinball(levels: np.ndarray, truth: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    errors = truth[:, None] - quantiles
    return (errors * (levels - (errors < 0))).mean(axis=1)


def _is_covered(truth: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Return which values are from the first quantile up to the last or, if there is only one, up to that."""
    return (truth <= quantiles[:, -1]) & (quantiles.shape[1] == 1 or truth >= quantiles[:, 0])


def _deviance(power: float, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Return the Tweedie deviances, of which the power 1 gives Poisson's and 2 gamma's."""
    truth = np.where(truth <= 0 if power == 2 else truth < 0, np.nan, truth)
    if power == 1 and (halves := CRITERIA["poisson"].losses):
        return 2 * halves(truth, predicted)
    if power == 2:
        return 2 * (np.log(predicted / truth) + truth / predicted - 1)
    own = truth ** (2 - power) / (1 - power) / (2 - power)
    return 2 * (own - truth * predicted ** (1 - power) / (1 - power) + predicted ** (2 - power) / (2 - power))
