"""What the estimators share."""

import warnings
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, NamedTuple, Self, TypedDict

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from bigtree.api import train
from bigtree.api.lazy import is_dask_frame, refuse_shuffled
from bigtree.data.sources.tables import as_table, is_records
from bigtree.errors import suggestion
from bigtree.estimators.inputs import (
    EstimatorError,
    are_numbers,
    column_of,
    in_memory,
    names_of,
    row_weights,
    sklearn_errors,
    sparse_columns,
    with_columns,
)
from bigtree.options import Option, checked, options_of, with_options
from bigtree.params import BudgetOptions, GrowthOptions, PruningOptions, TreeOptions
from bigtree.pruning import OWNERS, implied_method


class ColumnParameters(TypedDict, total=False):
    """The parameters that refer to columns."""

    categorical: Annotated[Any, Option("Further columns to treat as categories: names, numbers or a mask.")]
    date_parts: Annotated[
        Any, Option("Columns to replace by their time of day, weekday, day and month: names, numbers or a mask.")
    ]
    monotonic_cst: Annotated[
        Any, Option("1, -1 or 0 for each column, or a dict by name: the prediction only rises with it, or only falls.")
    ]


class EstimatorOptions(TreeOptions, GrowthOptions, PruningOptions, BudgetOptions, ColumnParameters, total=False):
    """The parameters of the estimators of trees and forests."""


def parameters_of(group: type, **defaults: str) -> dict[str, Option]:
    """Return a group's options as an estimator documents them, with words for the defaults that are its own."""
    options = options_of(group)
    return options | {name: options[name]._replace(otherwise=words) for name, words in defaults.items()}


class _Targets(NamedTuple):
    """`y` and its weights, as `train` takes them."""

    columns: list[np.ndarray]
    row_weights: np.ndarray | None
    class_weight: Any


class Estimator(MultiOutputMixin, BaseEstimator):
    """What all estimators share. They turn their input into a table, and call `train`."""

    class_weight: Any
    memory: int | str | None
    threads: int | None
    _defaults: ClassVar[dict[str, Any]]
    _parameters: ClassVar[dict[str, Option]] = {}

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        cls.__doc__ = with_options(cls.__doc__, cls._parameters)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # An earlier release's pickle lacks the parameters that came later.
        super().__setstate__(self._defaults | state)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees, and return the estimator.

        Args:
            X: An array, a sparse matrix, a list of rows or records, or a pandas, Polars, Arrow or Dask table. Text,
                categories and missing values are taken as they are.
            y: The target of each row, or a column for each of several targets.
            sample_weight: How much each row counts.

        Example:
            >>> bigtree.TreeRegressor().fit([[1], [2], [9]], [1.0, 1.0, 4.0]).get_n_leaves()
            2
        """
        with sklearn_errors(self):
            y, sample_weight = in_memory(y), in_memory(sample_weight)
        given_names = names_of(y)
        multi_output = self.__sklearn_tags__().target_tags.multi_output
        y = validate_data(self, y=y, multi_output=multi_output, y_numeric=isinstance(self, RegressorMixin))
        table, features = self._table(X, reset=True), self._names
        y = y.toarray() if sparse.issparse(y) else y
        self.n_outputs_, spare = y.size // len(y), "_" * max(map(len, features))
        columns, weights, class_weight = self._targets(y.reshape(len(y), -1), row_weights(sample_weight, len(y)))
        names = [name + spare * (name in features) for name in given_names or _numbered("y", self.n_outputs_)]
        taken = [*features, *names]
        weight = None if weights is None else "weight" + "_" * max(map(len, taken)) * ("weight" in taken)
        outcomes = dict(zip(names, columns, strict=True))
        if weight and weights is not None:
            outcomes[weight] = weights
        with sklearn_errors(self):
            trained = train(with_columns(table, outcomes), names, weight=weight, **self._options(class_weight))
        self._keep(trained, table, outcomes, y)
        unused = {weight, *self._columns_in("date_parts")}
        for name, reason in trained.summary.left_out.items() if trained.summary else ():
            if name not in unused:
                warnings.warn(f"The column {name!r} was left out ({reason}).", stacklevel=2)
        return self

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the impurity that a tree removes, in the order of `X`."""
        check_is_fitted(self)
        shares, by_column = self._trained.feature_importances, dict.fromkeys(self._names, 0.0)
        for feature in self._trained.model.features:  # A struct's fields and a date's parts count for it.
            by_column[feature.path[0] if feature.path else feature.origin.name] += shares[feature.name]
        return np.array(list(by_column.values()))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _set_parameters(self, options: Mapping[str, Any]) -> None:
        for name in options.keys() - self._defaults.keys():
            raise TypeError(f"{type(self).__name__} has no parameter {name!r}; {suggestion(name, self._defaults)}")
        self.__dict__.update(self._defaults | dict(options))

    @property
    def _trained(self) -> Any:
        """The `Tree`, the `Forest` or the `BoostedTrees`."""
        raise NotImplementedError

    def _keep(self, trained: Any, table: Any, outcomes: Mapping[str, np.ndarray], y: np.ndarray) -> None:
        """Set the fitted attributes, given what `train` has made of a table and its columns of targets and weights."""
        raise NotImplementedError

    def _targets(self, y: np.ndarray, weights: np.ndarray | None) -> _Targets:
        raise NotImplementedError

    def _options(self, class_weight: Any) -> dict[str, Any]:
        """Return the parameters as the options of `train`."""
        options = self.get_params() | {"task": "regression" if isinstance(self, RegressorMixin) else "classification"}
        if isinstance(seed := options["random_state"], np.random.RandomState):
            options["random_state"] = seed.randint(2**31)
        if options.get("prune") == "none" and implied_method(
            checked({name: options[name] for name in OWNERS}, PruningOptions)
        ):
            del options["prune"]
        constraints = self._constraints(options.pop("monotonic_cst"))
        named = {name: self._columns_in(name) for name in ("categorical", "date_parts")}
        return options | constraints | named | self._budget | {"class_weight": class_weight}

    @property
    def _budget(self) -> dict[str, Any]:
        """The options that limit both training and prediction."""
        return {"memory": self.memory, "threads": self.threads}

    def _constraints(self, directions: Any) -> dict[str, Any]:
        """Return `monotonic_cst` as the options of `train`."""
        if directions is None:
            return {}
        if not isinstance(directions, Mapping):
            if len(directions) != len(self._names):
                raise EstimatorError(f"monotonic_cst has {len(directions)} items for {len(self._names)} columns.")
            directions = dict(zip(self._names, directions, strict=True))
        if set(directions.values()) - {-1, 0, 1}:
            raise EstimatorError("monotonic_cst may hold only -1, 0 and 1.")
        return {
            option: [name for name, direction in directions.items() if direction == sign]
            for option, sign in (("increasing", 1), ("decreasing", -1))
        }

    def _columns_in(self, parameter: str) -> list[str]:
        """Return the columns that a parameter gives by names, numbers or a mask."""
        given, names = getattr(self, parameter), np.array(self._names)
        named = np.atleast_1d([] if given is None else given)
        try:
            return list(names[named] if named.dtype.kind in "biu" else named)
        except IndexError as error:
            raise EstimatorError(f"{parameter} does not fit the {len(names)} columns ({error}).") from error

    @property
    def _names(self) -> list[str]:
        return list(getattr(self, "feature_names_in_", [f"x{number}" for number in range(self.n_features_in_)]))

    def _table(self, X: Any, reset: bool) -> Any:
        """Return `X` as an Arrow table or a Dask frame. Columns are matched by position, as in all of scikit-learn."""
        if sparse.issparse(X):
            X = validate_data(self, X, reset=reset, accept_sparse="csc", ensure_all_finite=False)
            return pa.table(list(sparse_columns(X)), self._names)
        if is_dask_frame(X) and X.ndim == 2:
            if not len(X.columns):
                raise EstimatorError("The Dask frame has no columns; it needs some.")
            with sklearn_errors(self):
                refuse_shuffled(X)
            validate_data(self, X._meta, reset=reset, skip_check_array=True)
            return X.rename(columns=dict(zip(X.columns, self._names, strict=True))).reset_index(drop=True)
        if not hasattr(X, "columns") and not is_records(X):
            return self._table_of_array(X, reset)
        with sklearn_errors(self):
            table = as_table(X, index=False)
        if is_records(X):  # Their keys have no order.
            known = list(getattr(self, "feature_names_in_", []))
            X = table = table.select(known) if not reset and {*known} == {*table.column_names} else table
        if not table.num_rows or not table.num_columns:
            raise EstimatorError(f"The table has {table.num_rows} rows and {table.num_columns} columns; it needs both.")
        # Older releases of scikit-learn find no names in a Polars frame.
        validate_data(self, X if hasattr(X, "iloc") else table, reset=reset, skip_check_array=True)
        return table.rename_columns(self._names)

    def _table_of_array(self, X: Any, reset: bool) -> pa.Table:
        kind = np.asarray(X).dtype.kind
        if kind == "U" and isinstance(X, list | tuple):  # numpy would make text of the numbers beside text.
            X = np.array(X, object)
        X = validate_data(self, X, reset=reset, ensure_all_finite=False, dtype=None if kind in "OU" else "numeric")
        with sklearn_errors(self):
            table = pa.table(list(map(column_of, self._names, np.asfortranarray(X).T)), self._names)
        for name in table.column_names if reset and X.dtype.kind == "U" else ():
            if name not in self._columns_in("categorical") and are_numbers(table[name]):
                raise EstimatorError(
                    f"The column {name!r} holds numbers as text, such as {table[name][0].as_py()!r}; make the array "
                    "with dtype=object, or name the column in categorical."
                )
        return table

    def _ask(self, method: str, X: Any) -> Any:
        """Return what a method of the trained model gives for these rows."""
        check_is_fitted(self)
        with sklearn_errors(self):
            return getattr(self._trained, method)(self._table(X, reset=False), **self._budget)


class Classifier(ClassifierMixin, Estimator):
    """What the estimators for classes share."""

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's likeliest class. With several targets, the array has a column for each.

        Args:
            X: Rows with the columns that `fit` had, in that order.

        Example:
            >>> model.predict([[0], [10]]).tolist()
            ['low', 'high']
        """
        return self._likeliest(self.predict_proba(X))

    def predict_proba(self, X: Any) -> Any:
        """Return each row's probabilities, with a column for each of `classes_`. Several targets give a list of such.

        Args:
            X: Rows with the columns that `fit` had, in that order.

        Example:
            >>> model.predict_proba([[0]])
            array([[0., 1.]])
        """
        return self._padded(self._ask("predict_proba", X))

    def predict_log_proba(self, X: Any) -> Any:
        """Return the natural logarithms of `predict_proba`.

        Args:
            X: Rows with the columns that `fit` had, in that order.

        Example:
            >>> model.predict_log_proba([[0]])
            array([[-inf,   0.]])
        """
        shares = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return list(map(np.log, shares)) if self.n_outputs_ > 1 else np.log(shares)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.target_tags.multi_output
        return tags

    def _constraints(self, directions: Any) -> dict[str, Any]:
        """As in scikit-learn, they are on the probability of the second class."""
        options = super()._constraints(directions)
        return options | {"positive": self.classes_[-1]} if any(options.values()) and self.n_outputs_ == 1 else options

    def _likeliest(self, probabilities: Any) -> np.ndarray:
        if self.n_outputs_ == 1:
            return self.classes_[probabilities.argmax(axis=1)]
        pairs = zip(self.classes_, probabilities, strict=True)
        return np.column_stack([classes[of_target.argmax(axis=1)] for classes, of_target in pairs])

    def _padded(self, probabilities: Any) -> Any:
        if self.n_outputs_ == 1:
            return _for_all_classes(probabilities, self._trained.classes, self.classes_)
        return list(map(_for_all_classes, probabilities, self._trained.classes, self.classes_))

    def _targets(self, y: np.ndarray, weights: np.ndarray | None) -> _Targets:
        check_classification_targets(y if self.n_outputs_ > 1 else y[:, 0])
        classes, numbers = zip(*(np.unique(labels, return_inverse=True) for labels in y.T), strict=True)
        self.classes_: Any = list(classes) if self.n_outputs_ > 1 else classes[0]
        self.n_classes_ = list(map(len, classes)) if self.n_outputs_ > 1 else len(classes[0])
        columns = [_storable(known)[of_rows] for known, of_rows in zip(classes, numbers, strict=True)]
        if self.class_weight is None:
            return _Targets(columns, weights, None)
        if isinstance(self.class_weight, str) and self.class_weight != "balanced":
            raise EstimatorError(f"class_weight must be 'balanced' or a dict, not {self.class_weight!r}.")
        if not (kept := compute_sample_weight(self.class_weight, y) > 0).all():  # A class of no weight is left out.
            weights = kept * (1.0 if weights is None else weights)
        options = self.class_weight if isinstance(self.class_weight, list) else [self.class_weight] * self.n_outputs_
        by_class, rows = [], np.arange(len(y)) if weights is None else np.flatnonzero(weights)
        for option, labels, column in zip(options, y.T, columns, strict=True):
            present, first = np.unique(column[rows], return_index=True)
            by_row = self._class_weights(option, labels, weights)
            by_class.append(dict(zip(present, by_row[rows[first]], strict=True)))
        return _Targets(columns, weights, by_class if self.n_outputs_ > 1 else by_class[0])

    def _class_weights(self, option: Any, labels: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        """Return the weight of each row's class. As in scikit-learn, a tree balances the classes' numbers of rows."""
        return compute_sample_weight(option, labels)


class Regressor(RegressorMixin, Estimator):
    """What the estimators for regression share."""

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's predicted value. With several targets, the array has a column for each.

        Args:
            X: Rows with the columns that `fit` had, in that order.

        Example:
            >>> bigtree.TreeRegressor(max_depth=1).fit([[1], [2], [9]], [1.0, 2.0, 9.0]).predict([[0]])
            array([1.5])
        """
        return self._ask("predict", X)

    def _targets(self, y: np.ndarray, weights: np.ndarray | None) -> _Targets:
        return _Targets(list(np.asfortranarray(y, np.float64).T), weights, self.class_weight)


def _for_all_classes(probabilities: np.ndarray, known: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return probabilities with a column for each of `classes`. The tree knows only those that had some weight."""
    padded = np.zeros((len(probabilities), len(classes)))
    padded[:, np.searchsorted(_storable(classes), known)] = probabilities
    return padded


def _storable(classes: np.ndarray) -> np.ndarray:
    """Return an array of objects in the one type that they all have."""
    return np.array(classes.tolist()) if classes.dtype == object else classes


def _numbered(name: str, count: int) -> list[str]:
    return [f"{name}{number}" for number in range(count)] if count > 1 else [name]
