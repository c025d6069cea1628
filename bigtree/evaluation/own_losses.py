"""The losses by which a regression model is measured because it was trained on them."""

from collections.abc import Callable
from functools import partial

import numpy as np

from bigtree.params import default_of
from bigtree.tree.criteria import CRITERIA, POISSON
from bigtree.tree.model import Model

LOSS_NAMES = ["poisson_deviance", "gamma_deviance", "tweedie_deviance", "pinball_loss", "coverage"]


def own_losses(model: Model) -> dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]]:
    """Return, by name, the functions from true and predicted values to each one's loss, which is NaN if it has none."""
    loss = model.boosting.loss if model.boosting else None
    if loss == "quantile":
        share = model.settings.get("quantile", default_of("quantile"))
        return {"pinball_loss": partial(_pinball, share), "coverage": np.less_equal}
    if loss in ("gamma", "tweedie"):
        power = 2 if loss == "gamma" else model.settings.get("tweedie_power", default_of("tweedie_power"))
        return {f"{loss}_deviance": partial(_deviance, power)}
    return {"poisson_deviance": partial(_deviance, 1)} if model.criterion.code == POISSON else {}


def _pinball(share: float, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return (truth - predicted) * (share - (truth < predicted))


def _deviance(power: float, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Return the Tweedie deviances, of which the power 1 gives Poisson's and 2 gamma's."""
    truth = np.where(truth <= 0 if power == 2 else truth < 0, np.nan, truth)
    if power == 1 and (halves := CRITERIA["poisson"].losses):
        return 2 * halves(truth, predicted)
    if power == 2:
        return 2 * (np.log(predicted / truth) + truth / predicted - 1)
    own = truth ** (2 - power) / (1 - power) / (2 - power)
    return 2 * (own - truth * predicted ** (1 - power) / (1 - power) + predicted ** (2 - power) / (2 - power))
