"""`ForestClassifier` and `ForestRegressor`."""

import warnings
from functools import partial
from typing import Annotated, Any, Unpack, cast

import numpy as np
import pyarrow as pa
from sklearn.metrics import r2_score

from bigtree.api import Forest
from bigtree.data.table_source import TableSource
from bigtree.estimators.base import Classifier, Estimator, EstimatorOptions, Regressor
from bigtree.estimators.inputs import EstimatorError
from bigtree.evaluation.out_of_bag import out_of_bag_means
from bigtree.options import Option, defaults_of, options_of, spelled_out, with_options
from bigtree.params import ForestOptions, Params
from bigtree.tree.evidence import UNEQUAL
from bigtree.tree.predictor import LeftOut

_TREES = 100
_BY_TASK = "auto"
_DRAWN = "'auto', which is the pilot's choice. None is all columns"


class ForestEstimatorOptions(ForestOptions, EstimatorOptions, total=False):
    """The parameters of the forests."""

    n_jobs: Annotated[int | None, Option("scikit-learn's name for `threads`. -1 is every core, as by default.")]
    n_estimators: Annotated[int | None, Option("scikit-learn's name for `trees`.")]
    oob_score: Annotated[bool, Option("Whether to predict each row by the trees that left it out.", default=False)]


_DEFAULTS = defaults_of(ForestEstimatorOptions) | {"prune": "none", "bootstrap": True, "random_state": None}
_DEFAULTS["max_features"] = _BY_TASK
_PARAMETERS = options_of(ForestEstimatorOptions) | {
    name: options_of(ForestEstimatorOptions)[name]._replace(otherwise=text)
    for name, text in {
        "trees": str(_TREES),
        "prune": "none",
        "smoothing": "the pilot's choice, or 0",
        "max_features": _DRAWN,
    }.items()
}


class _ForestEstimator(Estimator):
    """What the classifier and the regressor of a forest share."""

    _defaults = _DEFAULTS
    oob_score: bool

    @partial(spelled_out, defaults=_DEFAULTS)
    def __init__(self, **options: Unpack[ForestEstimatorOptions]) -> None:
        self._set_parameters(options)

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        cls.__doc__ = with_options(cls.__doc__, _PARAMETERS)

    def apply(self, X: Any) -> np.ndarray:
        """Return the number of each row's leaf in each tree, as an array of shape (rows, trees).

        Args:
            X: Rows with the columns that `fit` had, in that order.

        Example:
            >>> bigtree.ForestRegressor(trees=3).fit([[1], [9]], [1.0, 9.0]).apply([[0], [10]]).shape
            (2, 3)
        """
        return self._ask("apply", X)

    @property
    def _trained(self) -> Forest:
        return self.forest_

    def _options(self, class_weight: Any) -> dict[str, Any]:
        options = super()._options(class_weight)
        trees = {options.pop("n_estimators"), options["trees"]} - {None} or {_TREES}
        if len(trees) > 1:
            raise EstimatorError("trees and n_estimators both give the number of trees; leave one of them out.")
        if options.pop("oob_score") and not options["bootstrap"]:
            raise EstimatorError("Without a bootstrap no row is out of bag; leave out oob_score or bootstrap=False.")
        if (jobs := options.pop("n_jobs") or -1) > 0 and options["threads"] is None:
            options["threads"] = jobs
        columns = options["max_features"]
        return options | {
            "trees": trees.pop(),
            "max_features": None if columns == _BY_TASK else 1.0 if columns is None else columns,
        }

    def _keep(self, trained: Forest, table: pa.Table, y: np.ndarray) -> None:
        self.forest_ = trained
        for name in ("oob_score_", "oob_decision_function_", "oob_prediction_"):  # those of an earlier fit
            self.__dict__.pop(name, None)
        if not self.oob_score:
            return
        from bigtree.training.problems import bootstrap_of

        # Training numbers only the rows that have some weight. The others are out of every bag.
        weight = trained.settings.get("weight")
        weights = table[weight].to_numpy() if weight else np.ones(len(table))
        for target in (each for each in trained.model.targets if each.class_weights):
            weights = weights * target.weigh(target.encode(table[target.name].combine_chunks()))
        is_drawn, settings = weights > 0, cast(Any, defaults_of(Params) | trained.settings)
        bootstrap, numbers = bootstrap_of(settings, int(is_drawn.sum())), is_drawn.cumsum() - 1
        if (drawn := weights[is_drawn] / weights.max()).var() > UNEQUAL * drawn.mean() ** 2:
            bootstrap = bootstrap._replace(mean_weight=weights[is_drawn].mean())

        def left_out(batch: slice) -> LeftOut:
            of_drawn = bootstrap.left_out(numbers[batch], weights[batch])
            return lambda tree, part: ~is_drawn[batch][part] | of_drawn(tree, part)

        means = out_of_bag_means(trained.model, TableSource.of(table), left_out)
        if not (is_known := ~np.isnan(means[:, 0, 0])).all():
            warnings.warn(
                f"{(~is_known).sum():,} rows are in every tree's bag; more trees would score them.", stacklevel=3
            )
        self._keep_out_of_bag(means, y.reshape(len(y), -1), is_known)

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
        oob_score_: Their accuracy.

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
        self.oob_score_ = float((predicted == y)[is_known].all(axis=1).mean()) if is_known.any() else np.nan


class ForestRegressor(Regressor, _ForestEstimator):
    """A random forest of exact regression trees, as a scikit-learn estimator.

    Args:
        {options}

    Attributes:
        forest_: The fitted `bigtree.Forest`, to save or export.
        oob_prediction_: With `oob_score`, each training row's prediction out of bag, or NaN.
        oob_score_: Their R².

    Example:
        >>> import bigtree
        >>> len(bigtree.ForestRegressor(trees=20).fit([[1], [2], [8], [9]], [1.0, 2.0, 8.0, 9.0]).forest_.trees)
        20
    """

    def _keep_out_of_bag(self, means: np.ndarray, y: np.ndarray, is_known: np.ndarray) -> None:
        self.oob_prediction_ = means[:, :, 0] if self.n_outputs_ > 1 else means[:, 0, 0]
        self.oob_score_ = float(r2_score(y[is_known], means[is_known, :, 0])) if is_known.sum() > 1 else np.nan
