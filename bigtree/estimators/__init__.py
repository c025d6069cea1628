"""scikit-learn estimators."""

try:
    from bigtree.estimators.boosting import BoostingClassifier, BoostingRegressor
    from bigtree.estimators.forests import ForestClassifier, ForestRegressor
    from bigtree.estimators.inputs import EstimatorError
    from bigtree.estimators.trees import TreeClassifier, TreeRegressor
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("The estimators need scikit-learn; install bigtree's sklearn extra.") from error

__all__ = [
    "BoostingClassifier",
    "BoostingRegressor",
    "EstimatorError",
    "ForestClassifier",
    "ForestRegressor",
    "TreeClassifier",
    "TreeRegressor",
]
