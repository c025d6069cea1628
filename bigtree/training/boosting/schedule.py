"""How boosting goes on from round to round: how much evidence a split needs, and when to stop.

The first rounds take only splits that are far beyond chance, and later ones ever weaker splits. Held-out rows then
choose how far to go. Each number of rounds here is for a learning rate of 1, and is divided by the actual one.
"""

import math
from typing import NamedTuple

import numpy as np

MOST_ROUNDS = 2000  # with early stopping, unless `--trees` says otherwise

_COST_ROUNDS = 10  # The cost of a split has fallen to a quarter after so many.
# Early splits are seldom noise, while the loss of a few rows with heavy tails is noisy. So that many rounds are kept,
# unless they raise the held-out loss by more than this share.
_USUAL_ROUNDS, _TOLERANCE = 4.5, 0.005
_PATIENCE, _LEAST_GAIN = 3, 2e-4  # It stops once so many rounds lower the loss by less than this share.
_NEGLIGIBLE = 1e-7  # of the first loss


class Schedule(NamedTuple):
    """The schedule for a learning `rate`."""

    rate: float

    @property
    def usual_rounds(self) -> int:
        """How many rounds to keep if held-out rows do not say otherwise."""
        return min(self._scaled(_USUAL_ROUNDS), MOST_ROUNDS)

    def split_cost(self, rounds_done: int, rows: int) -> float:
        """Return how many times its gain by chance a split costs. It starts at about ln(rows), as in Schwarz's BIC."""
        age = 1 + rounds_done * self.rate / _COST_ROUNDS
        return 0.7 * rows.bit_length() / age / age

    def best_rounds(self, losses: list[float]) -> int:
        """Return how many rounds to keep, given the held-out loss after 0, 1, 2, ... of them."""
        usual = min(self.usual_rounds, len(losses) - 1)
        fewest = usual if min(losses[usual:]) <= min(losses) * (1 + _TOLERANCE) else 1
        return fewest + int(np.argmin(losses[fewest:]))

    def has_settled(self, losses: list[float]) -> bool:
        """Return whether the last rounds have lowered the held-out loss by next to nothing."""
        later = losses[self.usual_rounds :]
        before = later[: -self._scaled(_PATIENCE)]
        return bool(before) and min(later) >= min(before) * (1 - _LEAST_GAIN) - _NEGLIGIBLE * losses[0]

    def _scaled(self, rounds: float) -> int:
        return math.ceil(round(rounds / self.rate, 6))
