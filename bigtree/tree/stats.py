"""The statistics of the training rows in each node."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bigtree.tree.criteria import CRITERIA, TINY

# The figures that a model file may have for each node, in its order. `model.schema.json` describes them.
HELD_OUT = ["held_out_rows", "held_out_value", "held_out_low", "held_out_high"]
FIGURES = ["low", "high", "squares", "arm_rows", "arm_values", "quantiles", "held_out_class", *HELD_OUT]


@dataclass(frozen=True)
class Stats:
    """The statistics of some nodes, as arrays whose first axis is the node.

    A target with fewer classes than another is padded with empty ones.

    Attributes:
        rows: [node] Its number of rows.
        weight: [node] Their total weight.
        impurity: [node, target] Its impurity, which is 0 only if all its rows agree.
        value: [node, target, class] The weight of each class. In regression, [node, target, 1] the predicted value.
        counts: [node, target, class] The rows of each class, if rows differ in weight. If not, it has no classes.
        squares: What the rows give if each weight is squared. Only growth measures it, and only where the other fields
            do not tell it. [node, target, class] Each class's squared weights over the node's weight. In regression,
            [node, target, 3] that of all rows, and the mean and the variance under the squared weights.
        figures: Further [node, number] arrays that only some trees have, by their names in `FIGURES`. Growth adds the
            "skewness" of each target under the squared weights, which is not saved.
    """

    rows: np.ndarray
    weight: np.ndarray
    impurity: np.ndarray
    value: np.ndarray
    counts: np.ndarray
    squares: np.ndarray | None = None
    figures: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of_classes(cls, criterion: str, value: np.ndarray, counts: np.ndarray | None = None) -> "Stats":
        """Return the statistics of nodes with these [node, target, class] weights. Without `counts`, rows weigh 1."""
        weight = value[:, 0].sum(axis=1)
        shares = value / np.maximum(weight, TINY)[:, None, None]
        of_shares = CRITERIA[criterion].impurity
        assert of_shares
        impurity = np.maximum(of_shares(shares), TINY) * (np.count_nonzero(value, axis=2) > 1)
        if counts is None:
            return cls(weight, weight, impurity, value, np.empty((*impurity.shape, 0), np.int64))
        return cls(counts[:, 0].sum(axis=1), weight, impurity, value, counts)

    @classmethod
    def joined(cls, parts: Sequence["Stats"]) -> "Stats":
        """Return the statistics of several sets of nodes, one after another."""
        arrays: Iterable[Any] = map(np.concatenate, zip(*(part.arrays for part in parts), strict=False))
        names = [name for name in parts[0].figures if all(name in part.figures for part in parts)]
        figures = {name: np.concatenate([part.figures[name] for part in parts]) for name in names}
        return replace(cls(*arrays), figures=figures)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, nodes: Any) -> "Stats":
        return self.map(lambda array: array[nodes])

    @property
    def arrays(self) -> list[np.ndarray]:
        """The arrays that it has besides its figures, in the order of its fields."""
        return [array for array in vars(self).values() if isinstance(array, np.ndarray)]

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> "Stats":
        """Return the statistics whose arrays a function makes of these."""
        arrays: Iterable[Any] = map(function, self.arrays)
        return replace(Stats(*arrays), figures={name: function(array) for name, array in self.figures.items()})

    def with_figures(self, **figures: np.ndarray) -> "Stats":
        """Return the statistics with some more figures, which may have any shape after their first axis."""
        flat = {name: array.reshape(len(array), math.prod(array.shape[1:])) for name, array in figures.items()}
        return replace(self, figures=self.figures | flat)

    @property
    def is_weighted(self) -> bool:
        """Whether classes have counts beside their weights."""
        return self.counts.shape[2] > 0

    @property
    def class_rows(self) -> np.ndarray:
        """The rows of each class, as [node, target, class]."""
        return self.counts if self.is_weighted else self.value

    @property
    def loss(self) -> np.ndarray:
        """Each node's weight times its impurity. The gain of a split is how much of this it removes."""
        return self.weight * self.impurity.mean(axis=1)

    @property
    def errors(self) -> np.ndarray:
        """The weight that each node would misclassify as a leaf, over all targets."""
        return (self.value.sum(axis=2) - self.value.max(axis=2)).sum(axis=1)

    @property
    def row_weight(self) -> float:
        """The weight that counts as one row of evidence, judged from the first node.

        It is the mean, unless some class is weighted up: that adds no evidence, so its weight counts for more.
        """
        if not self.is_weighted:
            return float(self.weight[0] / self.rows[0])
        return float((self.value[0] / self.value[0].sum() * self.value[0] / self.counts[0].clip(min=1)).sum())

    @property
    def unit_weight(self) -> float:
        """The weight that C4.5 counts as one row.

        It takes weights as numbers of rows, but scales them up if their mean is below 1.
        """
        return min(1.0, float(self.weight[0] / self.rows[0]))
