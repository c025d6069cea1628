"""What the estimators of forests and of boosting share."""

from typing import Annotated, Any, TypedDict

import numpy as np

from bigtree.estimators.base import Estimator
from bigtree.estimators.inputs import EstimatorError
from bigtree.options import Option, Values

_JOBS = Values("a whole number other than 0", lambda jobs: jobs != 0)


class ScikitLearnNames(TypedDict, total=False):
    """Other names for two of the options."""

    n_jobs: Annotated[int | None, Option("scikit-learn's name for `threads`. -1 is every core, and -2 all but one.")]
    n_estimators: Annotated[int | None, Option("scikit-learn's name for `trees`.")]


class EnsembleEstimator(Estimator):
    """An estimator of several trees."""

    n_jobs: int | None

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
    def _budget(self) -> dict[str, Any]:
        if self.n_jobs is None:
            return super()._budget
        from dask.system import CPU_COUNT

        jobs = _JOBS.check("n_jobs", self.n_jobs)
        threads = jobs if jobs > 0 else max(CPU_COUNT + 1 + jobs, 1)
        if self.threads not in (None, threads):
            raise EstimatorError("threads and n_jobs both give the number of threads; leave one of them out.")
        return super()._budget | {"threads": threads}

    def _options(self, class_weight: Any) -> dict[str, Any]:
        options = super()._options(class_weight)
        trees = {options.pop("n_estimators"), options["trees"]} - {None}
        if len(trees) > 1:
            raise EstimatorError("trees and n_estimators both give the number of trees; leave one of them out.")
        del options["n_jobs"]
        return options | {"trees": next(iter(trees), None)}
