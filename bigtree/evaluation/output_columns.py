"""The columns in which predictions are given out, in files and in Dask frames alike."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from bigtree.tree.literals import to_texts
from bigtree.tree.model import Model
from bigtree.tree.prediction import Prediction
from bigtree.tree.target import Target


@dataclass(frozen=True)
class OutputColumns:
    """A choice among the columns that a model can give.

    Attributes:
        predicted: Whether each target has a column of its predicted class or value.
        proba: Whether each class has a column of its probability.
        leaf: Whether a column has the number of each row's leaf. A forest has one for each tree.
    """

    predicted: bool = False
    proba: bool = False
    leaf: bool = False

    def fields(self, model: Model) -> list[tuple[str, pa.DataType]]:
        """Return the name and the type of each column."""
        targets, fields = model.suffixes, []
        if self.predicted:
            fields += [(f"prediction{suffix}", target.predicted_type) for suffix, target in targets.items()]
        for suffix, target in targets.items() if self.proba else []:
            fields += [(f"proba{suffix}_{name}", pa.float64()) for name in to_texts(target.classes)]
        if self.leaf:
            names = [f"leaf_{tree}" for tree in range(len(model.trees))] if model.is_forest else ["leaf"]
            fields += [(name, pa.int64()) for name in names]
        return fields

    def arrays(self, model: Model, prediction: Prediction) -> list[pa.Array]:
        """Return the columns for some rows."""
        arrays = list(map(Target.decode, model.targets, prediction.numbers(model).T)) if self.predicted else []
        if self.proba:
            for target, by_class in zip(model.targets, prediction.probabilities(model).transpose(1, 2, 0), strict=True):
                arrays += map(pa.array, by_class[: target.width])
        if self.leaf:
            arrays += map(pa.array, np.atleast_2d(prediction.leaves.T))
        return arrays
