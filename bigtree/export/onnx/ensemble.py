"""A model's trees as ONNX's `TreeEnsemble` operator, whose nodes have two branches and whose leaves have one number."""

import math
from array import array
from collections import defaultdict

import numpy as np

from bigtree.data.columns.types import Plain
from bigtree.errors import BigtreeError
from bigtree.export.onnx.columns import FIRST_CODE, MISSING_CODE, declare, encode_categories, encode_numbers
from bigtree.export.onnx.graph import Graph
from bigtree.tree.model import Model
from bigtree.tree.nodes import ALL_BRANCHES, Categories, Nodes

_BRANCH_LEQ, _BRANCH_MEMBER = 0, 6


class Ensemble:
    """The splits of a model's trees. A reference to a node is its number, and that to a leaf is -1 - its number.

    Leaves are numbered in order through all the trees.
    """

    def __init__(self, model: Model) -> None:
        self._model, self._roots, self._leaves = model, list[int](), 0
        self._nodes = array("q")  # for each node: feature, mode, whether NaN passes, true branch, false branch
        self._thresholds: list[int | float] = []
        self._members = array("d")  # the codes of each test of categories, followed by NaN
        self._codes = defaultdict[int, dict[Plain, int]](dict)
        for nodes in model.trees:
            self._add_tree(nodes)

    def sums(self, graph: Graph, weights: np.ndarray, targets: np.ndarray) -> str:
        """Return [row, target] sums, given the [leaf] weights, and the [tree] target to which each tree adds."""
        features, modes, nan_passes, true, false = np.frombuffer(self._nodes, np.int64).reshape(-1, 5).T
        matrix, thresholds = self._encode(graph, features)
        members = {"membership_values": np.array(self._members)} if self._members else {}
        return graph.add(
            "TreeEnsemble",
            matrix,
            n_targets=int(targets.max()) + 1,
            tree_roots=self._roots,
            nodes_featureids=np.searchsorted(self._model.overview.tested, features).tolist(),
            nodes_modes=modes.astype(np.uint8),
            nodes_splits=thresholds,
            nodes_missing_value_tracks_true=nan_passes.tolist(),
            nodes_trueleafs=(true < 0).astype(int).tolist(),
            nodes_truenodeids=np.maximum(true, ~true).tolist(),
            nodes_falseleafs=(false < 0).astype(int).tolist(),
            nodes_falsenodeids=np.maximum(false, ~false).tolist(),
            leaf_targetids=np.repeat(targets, self._model.overview.leaves).tolist(),
            leaf_weights=weights,
            **members,
        )

    def _encode(self, graph: Graph, features: np.ndarray) -> tuple[str, np.ndarray]:
        """Return the [row, tested feature] encoded values, and the [node] thresholds that suit them."""
        columns, exact, thresholds = [], np.array(self._thresholds, object), np.zeros(len(features))
        for number, column in self._model.tested_features.items():
            if column.categorical:
                columns.append(encode_categories(graph, column, self._codes[number]))
            else:
                testing = features == number
                values, thresholds[testing] = encode_numbers(graph, column, exact[testing])
                columns.append(values)
        if not columns:  # Only an input can say how many rows there are.
            columns = [graph.zeros(declare(graph, self._model.features[0].origin), 1)]
        return graph.add("Concat", *columns, axis=1), thresholds

    def _add_tree(self, nodes: Nodes) -> None:
        """Add a tree from the bottom up, so that each node can refer to its children."""
        if ALL_BRANCHES in nodes.missing:
            raise BigtreeError(
                "A C4.5 tree blends branches for a missing value, which ONNX's trees cannot; use --format python, or "
                "train with another --algorithm."
            )
        references = (-self._leaves - np.cumsum(nodes.branches == 0)).tolist()
        self._leaves += nodes.leaves
        for node in np.flatnonzero(nodes.branches)[::-1].tolist():
            feature, test, missing = int(nodes.feature[node]), nodes.test[node], int(nodes.missing[node])
            children = [references[child] for child in nodes.children(node)]
            if isinstance(test, Categories):
                references[node] = self._add_categories(feature, test, missing, children)
            else:
                threshold, (low, high) = math.inf if test is None else test, children
                references[node] = self._add_node(feature, _BRANCH_LEQ, low, high, threshold, missing == 0)
        if (root := references[0]) < 0:  # onnxruntime takes the wrong leaf if a root has the same one on both sides.
            root = self._add_node(-1, _BRANCH_LEQ, root, self._add_node(-1, _BRANCH_LEQ, root, root))
        self._roots.append(root)

    def _add_categories(self, feature: int, test: Categories, missing: int, children: list[int]) -> int:
        """Add a split on categories, and return its reference. Many branches are halved until one is left."""
        codes = self._codes[feature]
        listed = [[codes.setdefault(each, FIRST_CODE + len(codes)) for each in some] for some in test.listed]
        listed[missing].append(MISSING_CODE)

        def choice(branches: list[int]) -> int:
            if len(branches) == 1:
                return children[branches[0]]
            first, rest = branches[: len(branches) // 2], branches[len(branches) // 2 :]
            true, false = choice(first), choice(rest)
            self._members.extend([*(code for branch in first for code in listed[branch]), math.nan])
            return self._add_node(feature, _BRANCH_MEMBER, true, false)

        return choice([*(n for n, some in enumerate(listed) if some and n != test.otherwise), test.otherwise])

    def _add_node(
        self, feature: int, mode: int, true: int, false: int, threshold: float = 0, nan_passes: bool = False
    ) -> int:
        self._nodes.extend((feature, mode, nan_passes, true, false))
        self._thresholds.append(threshold)
        return len(self._thresholds) - 1
