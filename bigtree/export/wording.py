"""Conditions, values and counts in words, for every format that people read."""

import json
import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, cached_property, lru_cache

import numpy as np
import pyarrow as pa

from bigtree.data.columns.date_parts import VALUE_NAMES
from bigtree.data.columns.trained import TrainedColumn
from bigtree.data.columns.types import Plain, to_plain
from bigtree.export.paths import Allowed, Interval, Path, allowed_by
from bigtree.tree.experiment import Experiment
from bigtree.tree.literals import to_text, to_texts
from bigtree.tree.model import SCORE, Model
from bigtree.tree.target import Target

_COUNTS_SHOWN = 6
_ROUNDING_ERROR = 1e-12  # of a share
_FEWEST_DIGITS, _MOST_DIGITS = 4, 12  # significant ones, of a predicted value
_SECONDS = {"days": 86_400, "h": 3600, "min": 60, "s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}


def readable(text: str) -> str:
    """Return a user's text with control characters escaped, so that it cannot break a line or drive a terminal."""
    return (
        text
        if text.isprintable()
        else "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
    )


def number_text(number: float, digits: int = _FEWEST_DIGITS) -> str:
    """Return a number with so many significant digits, or with all those before the point."""
    return f"{number:,.0f}" if 10 ** (digits - 1) <= abs(number) < 1e15 else f"{number:,.{digits}g}"


def percent_text(share: float, decimals: int = 1, digits: int = 2) -> str:
    """Return a share as a percentage. It gains decimals to keep so many significant digits, or to stay below 100%."""
    if share >= _ROUNDING_ERROR:
        decimals = max(decimals, digits - 1 - int(f"{100 * share:.{digits - 1}e}".partition("e")[2]))
    while 1 - share >= _ROUNDING_ERROR and f"{share:.{decimals}%}".startswith("100"):
        decimals += 1
    return f"{share:.{decimals}%}"


def decimals_for(width: float) -> int:
    """Return how many decimals show two digits of an interval's width, or else 2."""
    return min(max(1 - Decimal(width).adjusted(), 0), _MOST_DIGITS) if 0 < width < math.inf else 2


def effect_text(experiment: Experiment, effect: float, width: float) -> str:
    """Return an effect with its sign, and with the digits of its interval's width. That on a rate is in points."""
    if experiment.positive is not None:
        return f"{100 * effect:+.{max(decimals_for(100 * width), 1)}f} points"
    if pa.types.is_temporal(experiment.target.dtype):
        return "+-"[int(effect < 0)] + error_text(experiment.target, abs(effect))
    return f"{effect:+.3g}" if 0 < width < 1e-6 else f"{effect:+,.{decimals_for(width)}f}"


def lift_text(lift: float) -> str:
    """Return a lift, or nothing if there is none."""
    return "" if not math.isfinite(lift) else f"{lift:.2f}" if lift < 1000 else number_text(lift)


def class_text(name: str) -> str:
    """Return a class's name as it reads after a number, such as "true" or "class 1"."""
    return f"class {name}" if re.match(r"[-+.]?\d", name) else name


def share_of_class(share: float, name: str) -> str:
    """Return a text such as "3.1% true"."""
    return f"{percent_text(share)} {class_text(name)}"


def error_text(target: Target, error: float) -> str:
    """Return an error in the target's units. That of dates and times has the largest unit of time that suits it."""
    if not pa.types.is_temporal(target.dtype) or not error:
        return number_text(error)
    seconds = error * _SECONDS[tick_name(target.dtype)]
    unit = next((unit for unit, size in _SECONDS.items() if seconds >= size), "ns")
    return f"{number_text(seconds / _SECONDS[unit])} {unit}"


def tick_name(dtype: pa.DataType) -> str:
    """Return the unit in which a type of dates or times counts."""
    return {pa.date32(): "days", pa.date64(): "ms"}.get(dtype) or dtype.unit


def value_names(column: TrainedColumn) -> dict[Plain, str]:
    """Return the names of a column's values if they are weekdays or months, and otherwise none."""
    return dict(enumerate(VALUE_NAMES.get(column.date_part.part, []), 1)) if column.date_part else {}


def rows_text(rows: float) -> str:
    """Return a text such as "1,200 rows". Rows that C4.5 divides among branches count as fractions."""
    number = f"{rows:,.2f}".rstrip("0").rstrip(".")
    return f"{number} row{'s' * (number != '1')}"


@dataclass(frozen=True)
class Wording:
    """A writer of the texts that describe a model's nodes.

    Attributes:
        most_values: How many categories a condition lists. If it is set, branches do not mention unseen categories.
        digits: The significant digits to which floats in conditions are rounded, if they are.
        every_missing: Whether a condition says "or missing" even of a column that had no missing values.
    """

    model: Model
    most_values: int | None = None
    digits: int | None = None
    every_missing: bool = False

    @cached_property
    def classes(self) -> list[list[str]]:
        """For each target, the names of its classes."""
        return [
            [] if target.classes is None else list(map(readable, to_texts(target.classes)))
            for target in self.model.targets
        ]

    @property
    def targets(self) -> str:
        """The names of the targets, joined by commas, or words such as "effect of B on converted"."""
        names = ", ".join(readable(target.name) for target in self.model.targets)
        if not (experiment := self.model.experiment):
            return names
        treatment = f"{experiment.treatment.name} {to_texts(experiment.treatment.classes)[1]}"
        is_plain = experiment.positive in (None, experiment.target.evident_positive)
        label = "" if is_plain else f" {to_texts(experiment.target.classes)[experiment.positive or 0]}"
        return readable(f"effect of {treatment} on {names}{label}")

    @property
    def error_name(self) -> str:
        """The name of a regression tree's error, which is in the target's units."""
        return self.model.criterion.error_name

    @property
    def weighing(self) -> str:
        """The words " by weight" if the shares of classes are not those of the rows, and otherwise nothing."""
        model = self.model
        return " by weight" * bool(
            model.nodes.stats.is_weighted if model.positive is None else model.settings.get("weight")
        )

    def branch(self, node: int, branch: int) -> str:
        """Return the condition of one branch of a node."""
        nodes = self.model.nodes
        return self.condition(self.model.features[nodes.feature[node]], allowed_by(nodes, node, branch))

    def rule(self, path: Path) -> str:
        """Return all the conditions of a path, joined by AND."""
        parts = [
            self.condition(self.model.features[feature], allowed, bracketed=len(path) > 1)
            for feature, allowed in path.items()
        ]
        return " AND ".join(parts) or "always"

    def condition(self, column: TrainedColumn, allowed: Allowed, bracketed: bool = False) -> str:
        """Return a condition on a column. If `bracketed`, one that has an "or" is put in brackets."""
        says_missing = allowed.missing and (self.every_missing or column.nulls != 0)
        name, extras = readable(column.name), ["missing"] if says_missing else []
        if isinstance(allowed, Interval):
            text = self._between(name, allowed, column.dtype)
        elif allowed.seen:
            text = f"{name} {self._among(allowed.seen, False, column)}"
            extras += [] if self.most_values else ["unseen"]
        elif allowed.values:
            text = f"{name} {self._among(allowed.values, allowed.negated, column)}"
        elif allowed.negated:
            return f"{name} is anything" if allowed.missing else f"{name} is not missing"
        else:
            return f"{name} is missing" if allowed.missing else f"{name} is impossible"
        text = " or ".join([text, *extras])
        return f"({text})" if bracketed and extras else text

    def prediction(self, node: int) -> str:
        """Return what a node predicts, for all targets."""
        model, predicted = self.model, self.model.prediction[node]
        if model.experiment:
            return effect_text(model.experiment, predicted[0], self._width(node))
        if not model.is_regression:
            return ", ".join(names[label] for names, label in zip(self.classes, predicted, strict=True))
        return ", ".join(map(value_text, model.targets, predicted, self.spreads(node)))

    def rows(self, node: int) -> float:
        """Return a node's number of training rows. Those that C4.5 divides count as fractions, unless weighted."""
        stats = self.model.nodes.stats
        return (stats.rows if self.model.is_regression or stats.is_weighted else stats.weight)[node].item()

    def shares(self, node: int) -> np.ndarray:
        """Return the [target, class] shares of a node's weight. With a positive class, class weights are taken out."""
        weights = self._class_weights[node]
        return weights / (weights[0].sum() or 1)

    def rate(self, node: int) -> str:
        """Return the positive class's share of a node, such as "3.1% true"."""
        positive = self.model.positive_class("A rate")
        return share_of_class(self.shares(node)[0, positive], self.classes[0][positive])

    def clipping(self, node: int) -> str:
        """Return a text such as "clipped to 45.5% bad" if a constraint changes a node's prediction, or else none."""
        model = self.model
        if not model.is_clipped[node]:
            return ""
        if model.is_regression:
            mean = model.nodes.stats.value[model.nodes.predicting_node[node], 0, 0]
            return f"clipped from {value_text(model.targets[0], mean, self.spreads(node)[0])}"
        label = 1 if model.positive is None else model.positive
        return f"clipped to {share_of_class(model.probabilities[node, 0, label], self.classes[0][label])}"

    @property
    def constraints(self) -> str:
        """A sentence that states the model's monotonic constraints, or nothing."""
        model, label = self.model, 1 if self.model.positive is None else self.model.positive
        if not model.is_monotone:
            return ""
        subject = (
            "The prediction" if model.is_regression else f"The probability of {class_text(self.classes[0][label])}"
        )
        clauses = []
        for verb, direction in (("falls", 1), ("rises", -1)):
            numbers = np.flatnonzero(model.directions == (direction if label else -direction))
            if names := [readable(model.features[number].name) for number in numbers]:
                clauses.append(f"never {verb} as {' or '.join(names)} rises")
        return f"{subject} {', and '.join(clauses)}."

    def support(self, node: int) -> str:
        """Return a node's training rows, with the positive class's rate or how well it fits, and any clipping."""
        return "; ".join(filter(None, [self.clipping(node), self._support(node)]))

    def _support(self, node: int) -> str:
        model, stats, rows = self.model, self.model.nodes.stats, rows_text(self.rows(node))
        if not stats.rows[node]:
            return "no rows"
        if model.experiment:
            (control, treated), (control_rows, treated_rows) = self._arm_values(node), stats.figures["arm_rows"][node]
            return f"treated {treated} in {rows_text(treated_rows)}, control {control} in {rows_text(control_rows)}"
        if model.is_regression:
            if model.targets[0] is SCORE:  # Its impurity is no error.
                return rows
            weight = f" of weight {number_text(stats.weight[node])}" if model.settings.get("weight") else ""
            return f"{rows}{weight}, {self.error_name} {', '.join(map(error_text, model.targets, self._errors(node)))}"
        if model.positive is not None:
            return f"{self.rate(node)}{self.weighing}; {rows}"
        shares = ", ".join(map(percent_text, self.shares(node)[np.arange(len(model.targets)), model.prediction[node]]))
        return f"{shares}{self.weighing}; {rows}" if self.weighing else f"{shares} of {rows}"

    def counts(self, node: int) -> str:
        """Return the rows, not the weights, of a node's commonest classes."""
        stats, texts = self.model.nodes.stats, []
        for classes, counts in zip(self.classes, stats.class_rows[node], strict=True):
            commonest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
            shown = [
                f"{classes[label]} {rows_text(counts[label]).split()[0]}" for label in sorted(commonest[:_COUNTS_SHOWN])
            ]
            if len(commonest) > _COUNTS_SHOWN:
                shown.append("...")
            texts.append(", ".join(shown))
        return "; ".join(texts)

    def categories(self, column: TrainedColumn, values: Iterable[Plain], most: int | None = None) -> list[str]:
        """Return the texts of some categories, or of the first `most`: the commonest first, if the model knows.

        Weekdays and months are in the calendar's order.
        """
        if names := value_names(column):
            return [names.get(value, str(value)) for value in sorted(values)[:most]]
        rows = self._category_rows(column.name)
        commonest = sorted(values, key=lambda value: -rows.get(value, 0))
        return [self._value(value, column.dtype) for value in commonest[:most]]

    @cached_property
    def _category_rows(self) -> Callable[[str], dict[Plain, int]]:
        """A function from a column's name to the training rows of its categories, which works each out once."""
        columns = {column.name: column for column in self.model.features}
        return cache(lambda name: _rows_by_category(columns[name]))

    @cached_property
    def _class_weights(self) -> np.ndarray:
        return self.model.nodes.stats.value if self.model.positive is None else self.model.value_without_class_weights

    def _width(self, node: int) -> float:
        """Return that of the interval of a node's effect."""
        figures = self.model.nodes.stats.figures
        return float(np.nan_to_num(figures["high"][node, 0] - figures["low"][node, 0]))

    def _arm_values(self, node: int) -> list[str]:
        """Return the rates or the means of a node's two arms."""
        experiment, values = self.model.experiment, self.model.nodes.stats.figures["arm_values"][node]
        assert experiment
        if experiment.positive is None:
            return [value_text(experiment.target, value, self._width(node)) for value in values]
        return [percent_text(value, max(decimals_for(100 * self._width(node)), 1)) for value in values]

    def _errors(self, node: int) -> np.ndarray:
        """Return a regression node's [target] errors, in the targets' units."""
        return self.model.criterion.error(self.model.nodes.stats.impurity[node])

    def spreads(self, node: int) -> np.ndarray:
        """Return a regression node's [target] errors, with its parent's where its own rows all agree."""
        errors = self._errors(node)
        return errors if errors.all() else np.where(errors, errors, self._errors(self.model.nodes.parent[node]))

    def _between(self, name: str, interval: Interval, dtype: pa.DataType) -> str:
        """Return a text such as "1 < x <= 2"."""
        if interval.low is None:
            return f"{name} <= {self._value(interval.high, dtype)}"
        if interval.high is None:
            return f"{name} > {self._value(interval.low, dtype)}"
        return f"{self._value(interval.low, dtype)} < {name} <= {self._value(interval.high, dtype)}"

    def _among(self, values: tuple[Plain, ...], negated: bool, column: TrainedColumn) -> str:
        """Return the end of a condition on categories, such as "= 1" or "not in {1, 2}"."""
        if len(values) == 1 and negated and isinstance(values[0], bool):
            values, negated = (not values[0],), False
        shown = self.categories(column, values, self.most_values)
        if len(values) == 1:
            return f"{'!=' if negated else '='} {shown[0]}"
        more = [f"and {len(values) - len(shown):,} more"] if len(values) > len(shown) else []
        return f"{'not in' if negated else 'in'} {{{', '.join(shown + more)}}}"

    def _value(self, value: Plain, dtype: pa.DataType) -> str:
        if isinstance(value, str):
            return _quoted(value)
        return f"{value:.{self.digits}g}" if self.digits and isinstance(value, float) else _with_unit(value, dtype)


def _rows_by_category(column: TrainedColumn) -> dict[Plain, int]:
    if column.categories is None or column.category_rows is None:
        return {}
    return dict(zip(to_plain(column.categories), column.category_rows.tolist(), strict=True))


@lru_cache(maxsize=1 << 14)  # Rules repeat the same categories many times.
def _quoted(text: str) -> str:
    return readable(json.dumps(text, ensure_ascii=False))


def _with_unit(value: Plain, dtype: pa.DataType) -> str:
    return to_text(value, dtype) + (f" {dtype.unit}" if pa.types.is_duration(dtype) else "")


def value_text(target: Target, value: float, spread: float) -> str:
    """Return a predicted value, down to the second digit of its spread, however far from 0 it is."""
    if pa.types.is_temporal(target.dtype):
        return _with_unit(round(value), target.dtype)
    digits = 2 + Decimal(value).adjusted() - Decimal(spread).adjusted() if spread else _MOST_DIGITS
    return number_text(value, min(max(digits, _FEWEST_DIGITS), _MOST_DIGITS))
