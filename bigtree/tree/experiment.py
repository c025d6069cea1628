"""What an uplift model knows of the experiment that it was trained on."""

from typing import NamedTuple

import numpy as np

from bigtree.errors import BigtreeError
from bigtree.tree.literals import to_texts
from bigtree.tree.target import Target


class Experiment(NamedTuple):
    """A target, and a column that says in which of two arms each row was.

    Attributes:
        treatment: That column. Its classes are the control and the treatment, in this order.
        positive: The number of the target's class whose rate is compared, or None for an amount.
        rows: Those of training. A tree's nodes count only the ones that estimated its effects.
    """

    target: Target
    treatment: Target
    positive: int | None
    rows: int

    def outcomes(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's amount, or 1 for the positive class, and its arm, given its two encoded labels."""
        values, arms = labels.T
        if (arms < 0).any():
            control, treated = to_texts(self.treatment.classes)
            raise BigtreeError(
                f"Column {self.treatment.name!r} has an arm other than {control} and {treated}, which the model "
                "compares; keep those two with --filter."
            )
        return values if self.positive is None else (values == self.positive).astype(float), arms.astype(np.intp)
