"""Divide each prediction into SHAP values: a contribution of each feature, and a base that all rows share."""

from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa

from bigtree.errors import BigtreeError
from bigtree.predictions.tree_shap import ShapTree, add_shap_values
from bigtree.runtime.stopping import raise_if_stopped
from bigtree.tree.model import Model
from bigtree.tree.nodes import Nodes
from bigtree.tree.predict.descent import Encoded
from bigtree.tree.predict.prediction import Prediction
from bigtree.tree.predict.predictor import Predictor

BYTES_PER_NODE = 20  # of a `ShapTree`

_LEAST_SHARE = 1e-30  # of a branch without training rows, since the kernel divides by shares


class Contributions:
    """A calculator of the SHAP values of a model's prediction, or of its positive class's probability.

    Those of boosted trees add up to the score, such as the log-odds of the positive class.

    Attributes:
        names: The names of the output's columns: one for each feature, and then the base.
        base: The mean prediction of the leaves, by their weight in training.
    """

    def __init__(self, model: Model) -> None:
        if len(model.targets) > 1:
            raise BigtreeError("--contributions is for a model with one target; train one for each.")
        if "base" in (features := [column.name for column in model.features]):
            raise BigtreeError("The column 'base' would take the name contribution_base; rename it, and train again.")
        output = 0 if model.is_regression else model.positive_class("--contributions")
        self.names, self._tested = [f"contribution_{name}" for name in [*features, "base"]], model.overview.tested
        self.base, self._trees, root = 0.0, list[ShapTree](), 0
        if model.boosting:
            factors = _score_factors(model, output)
            self.base = float(factors @ model.boosting.base_scores)
        for number, tree in enumerate(model.each_tree()):
            nodes, shares = tree.nodes, _shares(tree.nodes)
            if model.boosting:
                values = tree.estimates[:, 0, 0] * factors[number % len(factors)]
            else:
                values = tree.estimates[:, 0, output] / len(model.trees)
            self.base += _mean_of_leaves(nodes, shares, values)
            if (depth := nodes.depth) and values.any():
                quadrature = _quadrature((_most_features_on_a_path(nodes) + 1) // 2)
                self._trees.append(ShapTree(root, depth, nodes.branches.astype(np.int32), shares, values, *quadrature))
            root += len(nodes)

    def of(self, encoded: Encoded) -> np.ndarray:
        """Return the [tested column, row] contributions of some rows."""
        contributions = np.zeros(encoded.matrix.shape)
        for tree in self._trees:
            raise_if_stopped()
            add_shap_values(encoded, tree, contributions)
        return contributions

    def arrays(self, contributions: np.ndarray) -> list[pa.Array]:
        """Return the columns of `names`, given the result of `of`. A feature that no node tests contributes 0."""
        rows, tested = contributions.shape[1], dict(zip(self._tested, map(pa.array, contributions), strict=True))
        zeros = pa.array(np.zeros(rows))
        return [*(tested.get(number, zeros) for number in range(len(self.names) - 1)), pa.repeat(self.base, rows)]


class Explainer(Predictor):
    """A `Predictor` whose predictions have their `contributions`."""

    def __init__(self, model: Model, leaves: bool, contributions: Contributions) -> None:
        super().__init__(model, leaves)
        self._contributions, self.is_slow = contributions, True
        self.values_per_row += len(contributions.names)

    def predict_encoded(self, encoded: Encoded) -> Prediction:
        """Return the prediction for some encoded rows, with their contributions."""
        return replace(super().predict_encoded(encoded), contributions=self._contributions.of(encoded))


def _score_factors(model: Model, label: int) -> np.ndarray:
    """Return [score] what each of a boosted model's scores counts for in that of one class, or of the only value."""
    width = model.targets[0].width
    return np.array([2.0 * label - 1]) if width == 2 else np.eye(1, width, label)[0]


def _shares(nodes: Nodes) -> np.ndarray:
    """Return each node's share of its parent's weight. The children of a node without weight have equal shares."""
    weights, equal = nodes.stats.weight, 1 / nodes.branches[nodes.parent].clip(min=1)
    return np.divide(weights, weights[nodes.parent], out=equal, where=weights[nodes.parent] > 0).clip(min=_LEAST_SHARE)


def _mean_of_leaves(nodes: Nodes, shares: np.ndarray, values: np.ndarray) -> float:
    """Return the mean of the leaves' values, each weighted by the product of the shares on its path."""
    covers = shares.copy()
    for level in nodes.levels():
        covers[level] *= covers[nodes.parent[level]]
    return float((covers * values)[nodes.branches == 0].sum())


def _most_features_on_a_path(nodes: Nodes) -> int:
    """Return the most distinct features that the path to a leaf tests."""
    counts, levels = np.zeros(len(nodes), np.int64), list(nodes.levels())
    words, bits = np.divmod(nodes.feature[nodes.parent], 64)
    for word in np.unique(words):  # Each node has a set of the features above it, 64 of them at a time.
        sets = (words == word).astype(np.uint64) << bits.astype(np.uint64)
        for level in levels:
            sets[level] |= sets[nodes.parent[level]]
        counts += np.bitwise_count(sets)
    return int(counts.max())


@cache
def _quadrature(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the points and weights that integrate a polynomial of a degree below 2 × `count` from 0 to 1."""
    points, weights = np.polynomial.legendre.leggauss(count)
    return (points + 1) / 2, weights / 2
