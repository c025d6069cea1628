"""`BoostingClassifier` and `BoostingRegressor`."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, Unpack

import numpy as np
from sklearn.utils import Tags

from bigtree.api import BoostedTrees
from bigtree.estimators.base import Classifier, ColumnParameters, Regressor, parameters_of
from bigtree.estimators.ensembles import EnsembleEstimator, ScikitLearnNames
from bigtree.options import FRACTION, Option, defaults_of, options_of, spelled_out
from bigtree.params import BoostingOptions, BudgetOptions, Params

_OF_TRAIN = options_of(Params)


class BoostingParameters(BoostingOptions, ColumnParameters, BudgetOptions, ScikitLearnNames, total=False):
    """The parameters of the boosting estimators."""

    quantile: Annotated[
        float | None, Option("The one that the quantile loss predicts.", "P", FRACTION, otherwise="0.5")
    ]
    trees: Annotated[int | None, _OF_TRAIN["trees"]._replace(help="The rounds.", otherwise="as many as pay")]
    early_stopping: Annotated[
        bool | None, Option("Whether held-out rows choose the rounds.", otherwise="without `trees`")
    ]
    validation_fraction: Annotated[float | None, _OF_TRAIN["validation_fraction"]]
    max_depth: Annotated[int | None, _OF_TRAIN["max_depth"]]
    min_samples_split: Annotated[float, _OF_TRAIN["min_samples_split"]]
    min_samples_leaf: Annotated[float, _OF_TRAIN["min_samples_leaf"]]
    max_features: Annotated[float | str | None, _OF_TRAIN["max_features"]]
    max_categories: Annotated[int | None, _OF_TRAIN["max_categories"]]
    max_samples: Annotated[float | None, _OF_TRAIN["max_samples"]]
    class_weight: Annotated[Any, _OF_TRAIN["class_weight"]]
    random_state: Annotated[int | None, _OF_TRAIN["random_state"]]


_DEFAULTS = defaults_of(BoostingParameters) | {"min_samples_leaf": 20, "random_state": None}


class _BoostingEstimator(EnsembleEstimator):
    """What the classifier and the regressor of boosting share."""

    _defaults = _DEFAULTS
    _parameters = parameters_of(
        BoostingParameters, min_samples_leaf="20, as in scikit-learn", max_depth="8", validation_fraction="0.15"
    )

    @partial(spelled_out, defaults=_DEFAULTS)
    def __init__(self, **options: Unpack[BoostingParameters]) -> None:
        self._set_parameters(options)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags

    @property
    def _trained(self) -> BoostedTrees:
        return self.boosted_trees_

    def _options(self, class_weight: Any) -> dict[str, Any]:
        return super()._options(class_weight) | {"algorithm": "boosting"}

    def _keep(self, trained: BoostedTrees, table: Any, outcomes: Mapping[str, np.ndarray], y: np.ndarray) -> None:
        self.boosted_trees_ = trained


class BoostingClassifier(Classifier, _BoostingEstimator):
    """Gradient-boosted trees for classes, as a scikit-learn estimator.

    Args:
        {options}

    Attributes:
        boosted_trees_: The fitted `bigtree.BoostedTrees`, to save or export.
        classes_: The classes, sorted.

    Example:
        >>> import bigtree
        >>> boosted = bigtree.BoostingClassifier().fit([[1], [9]] * 30, ["low", "high"] * 30)
        >>> boosted.predict([[0], [10]]).tolist()
        ['low', 'high']
    """


class BoostingRegressor(Regressor, _BoostingEstimator):
    """Gradient-boosted regression trees, as a scikit-learn estimator.

    Args:
        {options}

    Attributes:
        boosted_trees_: The fitted `bigtree.BoostedTrees`, to save or export.

    Example:
        >>> import bigtree
        >>> bigtree.BoostingRegressor().fit([[1], [9]] * 30, [1.0, 9.0] * 30).predict([[0], [10]]).round(1)
        array([1., 9.])
    """
