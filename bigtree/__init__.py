"""Exact decision trees on Parquet data larger than RAM.

`train` grows a `Tree`, a `Forest` or `BoostedTrees`, `load` reads a saved one, and `cv` measures options by
cross-validation. With scikit-learn installed, each has two estimators, such as `TreeClassifier` and `TreeRegressor`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bigtree.errors import BigtreeError, TransientError, UnknownValuesWarning

if TYPE_CHECKING:
    from bigtree.api import BoostedTrees, Forest, Tree, cv, load, train
    from bigtree.estimators import BoostingClassifier as BoostingClassifier
    from bigtree.estimators import BoostingRegressor as BoostingRegressor
    from bigtree.estimators import ForestClassifier as ForestClassifier
    from bigtree.estimators import ForestRegressor as ForestRegressor
    from bigtree.estimators import TreeClassifier as TreeClassifier
    from bigtree.estimators import TreeRegressor as TreeRegressor

__version__ = "0.1.0"
__all__ = [
    "BigtreeError",
    "BoostedTrees",
    "Forest",
    "TransientError",
    "Tree",
    "UnknownValuesWarning",
    "cv",
    "load",
    "train",
]
# These are not in `__all__`, since scikit-learn is an extra.
_ESTIMATORS = [kind + task for kind in ("Tree", "Forest", "Boosting") for task in ("Classifier", "Regressor")]


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that `bigtree --help` does not wait for numpy and pyarrow."""
    if name in __all__:
        return getattr(import_module("bigtree.api"), name)
    if name in _ESTIMATORS:
        return getattr(import_module("bigtree.estimators"), name)
    raise AttributeError(f"module 'bigtree' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
