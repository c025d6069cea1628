"""What boosted trees have besides their nodes: a loss, and the scores to which their leaves are added.

A row has one score or, among three or more classes, one for each class. The trees take turns: with k scores, tree t
adds to score t % k, so a round has k trees. The loss's link turns the scores into a value or into probabilities.
"""

from typing import NamedTuple

import numpy as np

from bigtree.tree.stats import Stats
from bigtree.tree.target import Target

# The links. Kernels of `bigtree.runtime.kernels.jit` have these compiled in.
IDENTITY, LOG, LOGIT = range(3)


class Loss(NamedTuple):
    """A loss that boosting can lower.

    Attributes:
        link: `IDENTITY`, `LOG`, or `LOGIT` for classes.
        criterion: The one in `CRITERIA` by which its predictions are measured.
        title: What reports call its mean.
    """

    link: int
    criterion: str
    title: str


LOSSES = {
    "log": Loss(LOGIT, "entropy", "log loss"),
    "squared": Loss(IDENTITY, "squared_error", "squared error"),
    "poisson": Loss(LOG, "poisson", "Poisson deviance"),
    "gamma": Loss(LOG, "squared_error", "gamma deviance"),
    "tweedie": Loss(LOG, "squared_error", "Tweedie deviance"),
    "quantile": Loss(IDENTITY, "absolute_error", "pinball loss"),
}


def score_count(target: Target) -> int:
    """Return how many scores a row has. Of two classes, the only one is the log-odds of the second."""
    return 1 if target.width == 2 else target.width


class Boosting(NamedTuple):
    """The part of a boosted model that is not in its trees.

    Attributes:
        loss: Its name in `LOSSES`.
        base_scores: [score] Those of every row before the first tree.
        held_out_losses: The mean loss of the held-out rows after 0, 1, 2, ... rounds, if any rows were held out.
    """

    loss: str
    base_scores: list[float]
    held_out_losses: list[float]

    @property
    def link(self) -> int:
        """That of the loss."""
        return LOSSES[self.loss].link

    def estimates(self, scores: np.ndarray, target: Target) -> np.ndarray:
        """Return the [row, class] probabilities, or the [row, 1] values, that [row, score] scores stand for."""
        if self.link != LOGIT:
            return np.exp(scores) if self.link == LOG else scores
        if target.width == 2:
            scores = np.column_stack([np.zeros(len(scores)), scores])
        powers = np.exp(scores - scores.max(axis=1, keepdims=True))
        return powers / powers.sum(axis=1, keepdims=True)

    def root_stats(self, tree_root: Stats, target: Target) -> Stats:
        """Return the statistics of the training rows as a single tree's root has them, given any boosted tree's."""
        value = self.estimates(np.array([self.base_scores]), target)[None]
        if target.classes is None:
            return Stats(tree_root.rows, tree_root.weight, tree_root.impurity, value, tree_root.counts)
        unweighted = value / (target.class_weights or 1)
        counts = tree_root.rows[0] * unweighted / unweighted.sum()
        return Stats(tree_root.rows, tree_root.weight, tree_root.impurity, value * tree_root.weight[0], counts)
