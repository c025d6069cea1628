"""A tree together with the meaning of its columns and classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from bigtree.data.types import Column
from bigtree.tree.nodes import Nodes


@dataclass(frozen=True)
class Model:
    target: Column
    classes: pa.Array
    features: list[Column]
    settings: dict[str, Any]
    nodes: Nodes

    @property
    def tested_features(self) -> dict[int, Column]:
        """The features that some node tests, by their numbers."""
        return {number: self.features[number] for number in np.unique(self.nodes.feature).tolist() if number >= 0}

    def importances(self) -> dict[str, float]:
        """Each feature's share of all the impurity that the tree removes, highest first."""
        nodes = self.nodes
        loss, inner = nodes.rows * nodes.impurity, nodes.branches > 0
        gains = (loss - nodes.sum_over_children(loss, slice(0, len(nodes)))).clip(min=0)
        totals = np.bincount(nodes.feature[inner], gains[inner], len(self.features))
        shares = totals / (totals.sum() or 1)
        return {self.features[number].name: float(shares[number]) for number in np.argsort(-shares, kind="stable")}
