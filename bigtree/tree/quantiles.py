"""What a tree or a forest knows of its quantiles, besides those of each node."""

from typing import NamedTuple


class Quantiles(NamedTuple):
    """The part of a model's quantiles that is not in its trees.

    Attributes:
        corrections: [quantile] By how many of its standard errors each node's was moved, so that new rows are covered.
        lowest, highest: The extremes of the training rows' targets, within which every prediction is kept.
    """

    corrections: list[float]
    lowest: float
    highest: float


def quantile_name(level: float) -> str:
    """Return the name of a quantile's column, such as "quantile_0.05"."""
    return f"quantile_{level}"
