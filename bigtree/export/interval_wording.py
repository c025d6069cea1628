"""The intervals of a tree's nodes, their held-out figures and their quantiles, in words."""

from functools import cached_property

import numpy as np

from bigtree.export.wording import Wording, decimals_for, effect_text, percent_text, rows_text, value_text
from bigtree.tree.criteria import ABSOLUTE
from bigtree.tree.intervals import Estimate
from bigtree.tree.node_intervals import NodeIntervals

FAILS = "does not hold up"


class IntervalWording(Wording):
    """A `Wording` that also says how sure each node is. A text is empty where the tree has no such figure."""

    @cached_property
    def intervals(self) -> NodeIntervals:
        """Those of the tree."""
        return NodeIntervals.of(self.model)

    @cached_property
    def fails(self) -> np.ndarray:
        """[node] Whether its rule does not hold up."""
        return self.intervals.fails

    def interval(self, node: int) -> str:
        """Return a text such as "95% interval 39.7% to 45.3%"."""
        ranges = self.ranges(self.intervals.training.at(node))
        return ranges and f"95% interval {ranges}"

    def held_out(self, node: int) -> str:
        """Return a text such as "held out 41.0% (36.0% to 46.1%) on 400 rows", which ends in any mark."""
        _, held_out, rows = self.intervals
        if held_out is None or rows is None:
            return ""
        if not np.isfinite((own := held_out.at(node)).value).all():
            return f"held out {rows_text(rows[node])}"
        values = ", ".join(map(self.figure, range(len(own.value)), own.value, own.high - own.low))
        ranges = (ranges := self.ranges(own)) and f" ({ranges})"
        what = "held out, as a mean," if self.model.criterion.code == ABSOLUTE else "held out"
        return f"{what} {values}{ranges} on {rows_text(rows[node])}" + f": {FAILS}" * bool(self.fails[node])

    def quantiles(self, node: int) -> str:
        """Return a text such as "quantiles 0.05: 410, 0.95: 1,270"."""
        if not self.model.quantiles:
            return ""
        pairs = zip(self.model.quantile_levels, values := self.model.node_quantiles[node], strict=True)
        spread = np.ptp(values) or self.spreads(node)[0]
        return "quantiles " + ", ".join(f"{level}: {self.figure(0, value, spread)}" for level, value in pairs)

    def notes(self, node: int) -> list[str]:
        """Return those of the three texts above that a node has."""
        return list(filter(None, [self.interval(node), self.quantiles(node), self.held_out(node)]))

    def ranges(self, estimate: Estimate) -> str:
        """Return the intervals of one node's targets."""
        if not np.isfinite(widths := estimate.high - estimate.low).all():
            return ""
        ends = [[self.figure(n, end[n], width) for end in estimate[1:]] for n, width in enumerate(widths)]
        return ", ".join(f"{low.removesuffix(' points')} to {high}" for low, high in ends)

    def figure(self, target: int, value: float, width: float) -> str:
        """Return a rate, a mean or an effect, with the digits that an interval of this width calls for."""
        model, width = self.model, float(np.nan_to_num(width))
        if model.experiment:
            return effect_text(model.experiment, value, width)
        if model.is_regression:
            return value_text(model.targets[target], value, width)
        return percent_text(value, decimals=max(1, decimals_for(100 * width) - 1))
