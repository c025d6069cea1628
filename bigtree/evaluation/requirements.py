"""Conditions on a tree's metrics, such as `auc>=0.8`, which `--require` checks."""

import re
from typing import NamedTuple

from bigtree.data.filters.conditions import OPERATORS
from bigtree.errors import BigtreeError, suggestion
from bigtree.evaluation.metrics import Metrics, metric_names
from bigtree.tree.model import Model


class Requirement(NamedTuple):
    """A comparison of one metric with a limit.

    Attributes:
        text: The condition as the user wrote it.
        name: The name of the metric.
    """

    text: str
    name: str
    operator: str
    limit: float

    @classmethod
    def of(cls, text: str, model: Model) -> "Requirement":
        """Parse a condition, and check that the model has its metric."""
        hint = "" if model.is_regression or model.positive is not None else "some measures need --positive; "
        return cls.among(text, metric_names(model), "this tree", "auc>=0.8", hint)

    @classmethod
    def among(cls, text: str, known: list[str], owner: str, example: str, hint: str = "") -> "Requirement":
        """Parse a condition on one of the `known` metrics. The other arguments are words for the errors."""
        if not (match := re.fullmatch(r"\s*(\w+)\s*([<>]=?)\s*(-?\d*\.?\d+(?:[eE][-+]?\d+)?)(%?)\s*", text)):
            raise BigtreeError(f'--require {text!r} is not a condition; write it like "{example}", in quotes.')
        if (name := match[1].lower()) not in known:
            raise BigtreeError(
                f"--require names {name!r}, which {owner} has no measure of; {hint}{suggestion(name, known)}"
            )
        return cls(text.strip(), name, match[2], float(match[3]) / (100 if match[4] else 1))

    def failure(self, model: Model, metrics: Metrics) -> str | None:
        """Return a message if the metrics do not meet the condition, and otherwise None."""
        value = metrics[self.name]
        value = value[model.positive_class("--require")] if isinstance(value, list) else value
        if value is not None and OPERATORS[self.operator](value, self.limit):
            return None
        shown = "undefined on these rows" if value is None else f"{value:.6g}"
        return f"{self.text} is not met: {self.name} is {shown}"
