"""A tree together with the meaning of its columns and classes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bigtree.data.types import Column
from bigtree.tree.nodes import Nodes
from bigtree.tree.target import Target


@dataclass(frozen=True)
class Model:
    targets: list[Target]
    features: list[Column]
    settings: dict[str, Any]
    nodes: Nodes

    @property
    def is_regression(self) -> bool:
        return self.targets[0].classes is None

    @property
    def task(self) -> str:
        return "regression" if self.is_regression else "classification"

    @property
    def tested_features(self) -> dict[int, Column]:
        """The features that some node tests, by their numbers."""
        return {number: self.features[number] for number in np.unique(self.nodes.feature).tolist() if number >= 0}

    @cached_property
    def prediction(self) -> np.ndarray:
        """[node, target] the amount, or the heaviest class; of several, the first."""
        value = self.nodes.stats.value
        return (value[:, :, 0] if self.is_regression else value.argmax(axis=2))[self.nodes.voter]

    def importances(self) -> dict[str, float]:
        """Each feature's share of all the impurity that the tree removes, highest first."""
        nodes, inner = self.nodes, self.nodes.branches > 0
        totals = np.bincount(nodes.feature[inner], nodes.gain[inner], len(self.features))
        shares = totals / (totals.sum() or 1)
        return {self.features[number].name: float(shares[number]) for number in np.argsort(-shares, kind="stable")}
