"""The columns in which predictions are given out, in files and in Dask frames alike."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from bigtree.predictions.contributions import Contributions, Explainer
from bigtree.predictions.leaf_rules import RULE_TYPE, LeafRules
from bigtree.tree.literals import to_texts
from bigtree.tree.model import Model
from bigtree.tree.predict.prediction import Prediction
from bigtree.tree.predict.predictor import Predictor
from bigtree.tree.quantiles import quantile_name
from bigtree.tree.target import Target

RULE = "rule"
_VALUES_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class OutputColumns:
    """A choice among the columns that a model can give.

    Attributes:
        predicted: Whether each target has a column of its predicted class or value.
        quantiles: Whether each of the model's quantiles has a column.
        proba: Whether each class has a column of its probability.
        leaf: Whether a column has the number of each row's leaf. A forest has one for each tree.
        rules: What writes the rule of each row's leaf, if a column has that.
        contributions: What computes SHAP values, if columns have those.
    """

    predicted: bool = False
    quantiles: bool = False
    proba: bool = False
    leaf: bool = False
    rules: LeafRules | None = None
    contributions: Contributions | None = None

    def predictor(self, model: Model) -> Predictor:
        """Return a predictor that finds all that the columns need."""
        return Explainer(model, self.leaf, self.contributions) if self.contributions else Predictor(model, self.leaf)

    def fields(self, model: Model) -> list[tuple[str, pa.DataType]]:
        """Return the name and the type of each column."""
        targets, fields = model.suffixes, []
        if self.predicted:
            fields += [(f"prediction{suffix}", target.predicted_type) for suffix, target in targets.items()]
        if self.quantiles:
            fields += [(quantile_name(level), model.targets[0].predicted_type) for level in model.quantile_levels]
        for suffix, target in targets.items() if self.proba else []:
            fields += [(f"proba{suffix}_{name}", pa.float64()) for name in to_texts(target.classes)]
        if self.leaf:
            names = [f"leaf_{tree}" for tree in range(len(model.trees))] if model.is_ensemble else ["leaf"]
            fields += [(name, pa.int64()) for name in names]
        if self.rules:
            fields.append((RULE, RULE_TYPE))
        if self.contributions:
            fields += [(name, pa.float64()) for name in self.contributions.names]
        return fields

    def rows_at_once(self, model: Model) -> int:
        """Return for how many rows the columns fit in memory."""
        return max(_VALUES_AT_ONCE // (model.overview.roots.value[0].size if self.proba else 1), 1)

    def arrays(self, model: Model, prediction: Prediction) -> list[pa.Array]:
        """Return the columns for some rows. That of the rules has their keys, for `LeafRules.in_runs`."""
        arrays = list(map(Target.decode, model.targets, prediction.numbers(model).T)) if self.predicted else []
        if self.quantiles:
            arrays += map(model.targets[0].decode, prediction.quantiles(model).T)
        if self.proba:
            for target, by_class in zip(model.targets, prediction.estimates(model).transpose(1, 2, 0), strict=True):
                arrays += map(pa.array, by_class[: target.width])
        if self.leaf:
            arrays += map(pa.array, np.atleast_2d(prediction.leaves.T))
        if self.rules:
            arrays.append(self.rules.keys(prediction))
        if self.contributions:
            arrays += self.contributions.arrays(prediction.contributions)
        return arrays
