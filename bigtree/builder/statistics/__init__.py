"""The kinds of statistics: what a row adds to the sums, how a split is scored and bounded, and what a leaf predicts.

A kind is a subclass of `base.Statistics`, and each entry of `bigtree.tree.criteria.CRITERIA` names one. The rest of
the builder calls its methods, and does not ask which it has.

    classes          the weight of each class, for Gini, entropy and error
    squared_error    each target's sum, and a sum of squares, as `moments` adds them
    poisson          the same sums, under the Poisson loss
    absolute_error   the same sums, though only medians can score its splits
    uplift           the weight, the sum and the sum of squares of each arm of an experiment

`row_stats` and `scores` have what is the same for all kinds.
"""

from pkgutil import resolve_name

from bigtree.builder.statistics.base import Statistics, Targets
from bigtree.tree.criteria import CRITERIA


def statistics_for(criterion: str, targets: Targets) -> Statistics:
    """Return the statistics by which a criterion, named as in `CRITERIA`, judges some targets."""
    entry = CRITERIA[criterion]
    return resolve_name(f"{__name__}.{entry.statistics}").of(entry, targets)
