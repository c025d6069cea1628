"""Exact decision trees on Parquet data larger than RAM.

`train` grows a `Tree` or a `Forest`, `load` reads a saved one, and `cv` measures options by cross-validation.
With scikit-learn installed, `TreeClassifier` and `TreeRegressor` are estimators.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bigtree.errors import BigtreeError, TransientError, UnknownValuesWarning

if TYPE_CHECKING:
    from bigtree.api import Forest, Tree, cv, load, train
    from bigtree.estimators import TreeClassifier as TreeClassifier
    from bigtree.estimators import TreeRegressor as TreeRegressor

__version__ = "0.1.0"
__all__ = ["BigtreeError", "Forest", "TransientError", "Tree", "UnknownValuesWarning", "cv", "load", "train"]


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that `bigtree --help` does not wait for numpy and pyarrow."""
    if name in __all__:
        return getattr(import_module("bigtree.api"), name)
    if name in ("TreeClassifier", "TreeRegressor"):  # not in `__all__`, since scikit-learn is an extra
        return getattr(import_module("bigtree.estimators"), name)
    raise AttributeError(f"module 'bigtree' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
