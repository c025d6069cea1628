"""`ForestClassifier` and `ForestRegressor`."""

import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any, Unpack, cast

import numpy as np
import pyarrow as pa
from sklearn.metrics import r2_score

from bigtree.api import Forest
from bigtree.estimators.base import Classifier, EstimatorOptions, Regressor, parameters_of
from bigtree.estimators.ensembles import EnsembleEstimator, ScikitLearnNames
from bigtree.estimators.inputs import EstimatorError
from bigtree.evaluation.inputs import open_for_model
from bigtree.evaluation.out_of_bag import out_of_bag_means
from bigtree.options import SWITCH, Option, defaults_of, spelled_out
from bigtree.params import ForestOptions, Params
from bigtree.tree.predict.predictor import LeftOut

_TREES = 100
_OUT_OF_BAG = SWITCH._replace(description="True, False or a function of the true and the predicted values")
_BY_TASK = "auto"
_DRAWN = "'auto', which is the pilot's choice. None is all columns"


class ForestEstimatorOptions(ForestOptions, EstimatorOptions, ScikitLearnNames, total=False):
    """The parameters of the forests."""

    oob_score: Annotated[
        bool | Callable[..., float],
        Option("Whether to score each row by the trees that left it out, or the metric to do it by.", default=False),
    ]


_DEFAULTS = defaults_of(ForestEstimatorOptions) | {"prune": "none", "bootstrap": True, "random_state": None}
_DEFAULTS["max_features"] = _BY_TASK


class _ForestEstimator(EnsembleEstimator):
    """What the classifier and the regressor of a forest share."""

    _defaults = _DEFAULTS
    _parameters = parameters_of(
        ForestEstimatorOptions,
        trees=str(_TREES),
        prune="none",
        smoothing="the pilot's choice, or 0",
        max_features=_DRAWN,
    )
    oob_score: bool | Callable[..., float]

    @partial(spelled_out, defaults=_DEFAULTS)
    def __init__(self, **options: Unpack[ForestEstimatorOptions]) -> None:
        self._set_parameters(options)

    @property
    def _trained(self) -> Forest:
        return self.forest_

    def _options(self, class_weight: Any) -> dict[str, Any]:
        options = super()._options(class_weight)
        if not callable(oob_score := options.pop("oob_score") or False):
            _OUT_OF_BAG.check("oob_score", oob_score)
        if oob_score and options["bootstrap"] not in (True, None):
            raise EstimatorError("Without a bootstrap no row is out of bag; leave out oob_score or bootstrap=False.")
        columns = options["max_features"]
        return options | {
            "trees": _TREES if options["trees"] is None else options["trees"],
            "max_features": None if columns == _BY_TASK else 1.0 if columns is None else columns,
        }

    def _keep(self, trained: Forest, table: Any, outcomes: Mapping[str, np.ndarray], y: np.ndarray) -> None:
        self.forest_ = trained
        for name in ("oob_score_", "oob_decision_function_", "oob_prediction_"):  # those of an earlier fit
            self.__dict__.pop(name, None)
        if not self.oob_score:
            return
        from bigtree.training.settings.problems import bootstrap_of

        assert trained.summary
        # Training numbers only the rows that have some weight. The others are out of every bag.
        model, settings = trained.model, cast(Any, defaults_of(Params) | trained.settings)
        weights = outcomes.get(settings["weight"], np.ones(len(y)))
        for target in (each for each in model.targets if each.class_weights):
            weights = weights * target.weigh(target.encode(pa.array(outcomes[target.name])))
        is_drawn = weights > 0
        bootstrap = bootstrap_of(settings, int(is_drawn.sum()))._replace(mean_weight=trained.summary.mean_weight)
        numbers = is_drawn.cumsum() - 1

        def left_out(batch: slice) -> LeftOut:
            of_drawn = bootstrap.left_out(numbers[batch], weights[batch])
            return lambda tree, part: ~is_drawn[batch][part] | of_drawn(tree, part)

        with open_for_model(model, table, {}, model.tested_names) as (rows, _):
            means = out_of_bag_means(model, rows, left_out)
        if not (is_known := ~np.isnan(means[:, 0, 0])).all():
            warnings.warn(
                f"{(~is_known).sum():,} rows are in every tree's bag; more trees would score them.", stacklevel=3
            )
        self._keep_out_of_bag(means, y.reshape(len(y), -1), is_known)

    def _keep_score(self, usual: Callable[..., float], true: np.ndarray, predicted: np.ndarray) -> None:
        """Set `oob_score_` from some [row, target] values, by the `usual` metric unless `oob_score` is another."""
        metric = self.oob_score if callable(self.oob_score) else usual
        arrays = (true, predicted) if self.n_outputs_ > 1 else (true[:, 0], predicted[:, 0])
        self.oob_score_ = metric(*arrays) if len(true) > 1 else np.nan

    def _keep_out_of_bag(self, means: np.ndarray, y: np.ndarray, is_known: np.ndarray) -> None:
        """Set the attributes that follow from the out-of-bag `means` [row, target, class]."""
        raise NotImplementedError


class ForestClassifier(Classifier, _ForestEstimator):
    """A random forest of exact trees for classes, as a scikit-learn estimator.

    Args:
        {options}

    Attributes:
        forest_: The fitted `bigtree.Forest`, to save or export.
        classes_: The classes, sorted. With several targets, a list of such arrays.
        oob_decision_function_: With `oob_score`, each training row's probabilities out of bag, or NaN.
        oob_score_: Their accuracy, or the metric that `oob_score` is.

    Example:
        >>> import bigtree
        >>> forest = bigtree.ForestClassifier(trees=20).fit([[1], [2], [8], [9]], ["low", "low", "high", "high"])
        >>> forest.predict([[0], [10]]).tolist()
        ['low', 'high']
    """

    def _keep_out_of_bag(self, means: np.ndarray, y: np.ndarray, is_known: np.ndarray) -> None:
        by_target = [means[:, number, : target.width] for number, target in enumerate(self.forest_.model.targets)]
        self.oob_decision_function_ = self._padded(by_target if self.n_outputs_ > 1 else by_target[0])
        predicted = self._likeliest(self.oob_decision_function_).reshape(y.shape)
        # As in scikit-learn, the metric is given the classes' positions in `classes_`.
        classes = self.classes_ if self.n_outputs_ > 1 else [self.classes_]
        positions = (np.column_stack(list(map(np.searchsorted, classes, each[is_known].T))) for each in (y, predicted))
        self._keep_score(_accuracy, *positions)

    def _class_weights(self, option: Any, labels: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        """As in scikit-learn, a forest balances the classes' sums of `sample_weight`."""
        if option != "balanced" or weights is None:
            return super()._class_weights(option, labels, weights)
        numbers = np.unique(labels, return_inverse=True)[1]
        sums = np.bincount(numbers, weights)
        return (sums[sums > 0].mean() / np.where(sums > 0, sums, np.inf))[numbers]


class ForestRegressor(Regressor, _ForestEstimator):
    """A random forest of exact regression trees, as a scikit-learn estimator.

    Args:
        {options}

    Attributes:
        forest_: The fitted `bigtree.Forest`, to save or export.
        oob_prediction_: With `oob_score`, each training row's prediction out of bag, or NaN.
        oob_score_: Their R², or the metric that `oob_score` is.

    Example:
        >>> import bigtree
        >>> len(bigtree.ForestRegressor(trees=20).fit([[1], [2], [8], [9]], [1.0, 2.0, 8.0, 9.0]).forest_.trees)
        20
    """

    def _keep_out_of_bag(self, means: np.ndarray, y: np.ndarray, is_known: np.ndarray) -> None:
        self.oob_prediction_ = means[:, :, 0] if self.n_outputs_ > 1 else means[:, 0, 0]
        self._keep_score(r2_score, y[is_known], means[is_known, :, 0])


def _accuracy(true: np.ndarray, predicted: np.ndarray) -> float:
    """Return the share of rows with all targets right. scikit-learn's refuses several targets of over two classes."""
    return float((true == predicted).reshape(len(true), -1).all(axis=1).mean())
