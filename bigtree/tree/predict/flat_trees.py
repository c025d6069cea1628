"""A model's trees in the compact form that the kernels of `descent.py` read."""

import math
from array import array
from collections import defaultdict
from threading import Lock

import numpy as np
import pyarrow as pa

from bigtree.data.columns.trained import TrainedColumn
from bigtree.data.columns.types import Plain, from_plain
from bigtree.errors import BigtreeError
from bigtree.runtime.packing import starts_of
from bigtree.tree.encoding import EXACT_BELOW, CategoryEncoder, NumberEncoder
from bigtree.tree.model import Model
from bigtree.tree.nodes import Categories, Nodes
from bigtree.tree.predict.descent import CATEGORICAL, KIND_BITS, LEAF, NODE_RECORD

Encoder = CategoryEncoder | NumberEncoder

_MOST_NODES = 2**32
_MOST_TRANSLATIONS = 8  # Single rows come in ever new types, each of which may need a copy of the records.
_PER_LISTED = 5  # bytes: a code, and the room into which their array grows
_PER_LARGE_THRESHOLD = 250  # bytes: an entry of a dict, its two integers, and their translation
_translating = Lock()  # so that threads do not each make a copy of the records


class FlatTrees:
    """The splits of all of a model's trees and, for an ensemble, what its leaves predict. It holds no `Nodes`.

    Attributes:
        columns: The tested columns, in the order of the encoded matrix.
        roots: [tree] The index of its first record.
        listed: The tests of categories, as `Encoded` describes them.
        values: [leaf, target × class] A forest's probabilities or values, or [leaf, 1] what a boosted tree adds to
            its score. Any quantiles follow the value. A single tree has none here.
        categories: The encoder of each categorical column, by its index in `columns`.
    """

    def __init__(self, model: Model) -> None:
        overview = model.overview
        if model.node_count >= _MOST_NODES:
            raise BigtreeError(f"A forest of {model.node_count:,} nodes is too large to apply; grow fewer trees.")
        self.columns, self.roots = list(model.tested_features.values()), starts_of(np.array(overview.nodes))
        width = 1 if model.boosting else overview.roots.value[0].size + len(model.quantile_levels)
        self.values = np.empty((sum(overview.leaves) * model.is_ensemble, width))
        self._records = np.zeros(model.node_count, NODE_RECORD)
        self._large_thresholds: dict[int, int] = {}  # those that a double cannot hold, by their records
        listed, codes = array("i"), defaultdict[int, dict[Plain, int]](dict)
        first_leaves = starts_of(np.array(overview.leaves)).tolist()
        for tree, root, first_leaf in zip(model.each_tree(), self.roots.tolist(), first_leaves, strict=True):
            self._add_tree(tree.nodes, root, first_leaf, overview.tested, listed, codes)
            if model.is_ensemble:
                leaves = tree.estimates.reshape(len(tree.nodes), -1)
                leaves = np.hstack([leaves, tree.nodes.stats.figures["quantiles"]]) if model.quantiles else leaves
                leaves = leaves[tree.nodes.branches == 0]
                self.values[first_leaf : first_leaf + len(leaves)] = leaves
        self.listed = np.frombuffer(listed, np.int32)
        self.categories = {index: _encoder_of(self.columns[index], list(codes[index])) for index in sorted(codes)}
        self._by_types: dict[tuple, tuple[list[Encoder], np.ndarray]] = {}

    def for_types(self, types: tuple[pa.DataType, ...]) -> tuple[list[Encoder], np.ndarray]:
        """Return an encoder for each column, given the types in the data, and the records that suit those encoders."""
        if found := self._by_types.get(types):  # A fork while another thread holds the lock would leave it held.
            return found
        with _translating:
            if len(self._by_types) > _MOST_TRANSLATIONS:
                self._by_types.clear()
            self._by_types[types] = self._by_types.get(types) or self._translated(types)
            return self._by_types[types]

    def _add_tree(
        self, nodes: Nodes, root: int, first_leaf: int, tested: list[int], listed: array, codes: dict[int, dict]
    ) -> None:
        """Fill in a tree's records. Its categories go into `listed`, and new ones into their column's `codes`."""
        records, inner = self._records[root : root + len(nodes)], nodes.branches > 0
        records["first_child"] = np.where(inner, root + nodes.first_child, first_leaf + np.cumsum(~inner) - 1)
        records["test"] = LEAF
        for feature, testing in nodes.by_feature():
            index, tests = int(np.searchsorted(tested, feature)), nodes.test[testing].tolist()
            if self.columns[index].categorical:
                records["test"][testing] = index << KIND_BITS | CATEGORICAL
                records["threshold"][testing] = [
                    _append_test(listed, test, missing, codes[index])
                    for test, missing in zip(tests, nodes.missing[testing].tolist(), strict=True)
                ]
                continue
            thresholds = np.array([math.inf if test is None else test for test in tests], np.float64)
            records["test"][testing] = index << KIND_BITS | nodes.missing[testing] + 1
            records["threshold"][testing] = thresholds
            if not pa.types.is_floating(self.columns[index].dtype):
                large = np.flatnonzero((abs(thresholds) >= EXACT_BELOW) & np.isfinite(thresholds)).tolist()
                self._large_thresholds.update((root + int(testing[at]), tests[at]) for at in large)

    def _translated(self, types: tuple[pa.DataType, ...]) -> tuple[list[Encoder], np.ndarray]:
        """Return what `for_types` does. The records are copied only if some threshold must change."""
        encoders, records = list[Encoder](), self._records
        with_large = set((records["test"][list(self._large_thresholds)] >> KIND_BITS).tolist())
        for index, (column, dtype) in enumerate(zip(self.columns, types, strict=True)):
            if column.categorical:
                encoders.append(self.categories[index])
            elif index not in with_large and _have_same_thresholds(column.dtype, dtype):
                encoders.append(NumberEncoder(column, [], dtype))
            else:
                testing = np.flatnonzero(records["test"] >> KIND_BITS == index)
                thresholds = records["threshold"][testing]
                exact = thresholds
                if index in with_large:
                    exact = np.array(list(map(self._large_thresholds.get, testing.tolist(), exact.tolist())), object)
                distinct, positions = np.unique(exact, return_inverse=True)
                encoders.append(encoder := NumberEncoder(column, distinct.tolist(), dtype))
                if not np.array_equal(encoder.thresholds[positions], thresholds):
                    records = records.copy() if records is self._records else records
                    records["threshold"][testing] = encoder.thresholds[positions]
        return encoders, records


def predictor_bytes(nodes: Nodes) -> int:
    """Return the most bytes that one tree adds to a forest's predictor, for data in the types of training."""
    tests = nodes.test[nodes.branches > 0].tolist()
    listed = sum(4 + len(test.listed[0]) for test in tests if type(test) is Categories)
    large = sum(abs(test) >= EXACT_BELOW for test in tests if type(test) is int)
    width = nodes.stats.value[0].size + len(nodes.stats.figures.get("quantiles", [()])[0])
    records, values = len(nodes) * NODE_RECORD.itemsize * (2 if large else 1), nodes.leaves * width
    return records + 8 * values + _PER_LISTED * listed + _PER_LARGE_THRESHOLD * large


def _have_same_thresholds(trained: pa.DataType, dtype: pa.DataType) -> bool:
    """Return whether thresholds that doubles can hold mean the same in both types."""
    return trained == dtype or any(
        kind(trained) and kind(dtype) for kind in (pa.types.is_floating, pa.types.is_integer)
    )


def _append_test(listed: array, test: Categories, missing: int, codes: dict[Plain, int]) -> int:
    """Append a test of categories to `listed`, and return where it starts. A new category gets the next code."""
    start, by_branch = len(listed), [[codes.setdefault(each, len(codes)) for each in some] for some in test.listed]
    listed.extend([missing, test.otherwise, sum(map(len, by_branch)), not test.is_subset])
    if test.is_subset:
        listed.extend(sorted(by_branch[0]))
    else:
        pairs = sorted((code, branch) for branch, some in enumerate(by_branch) for code in some)
        listed.extend([code for code, _ in pairs] + [branch for _, branch in pairs])
    return start


def _encoder_of(column: TrainedColumn, listed: list[Plain]) -> CategoryEncoder:
    """Return the encoder of a column. Categories that training saw, but that no node lists, get the last codes."""
    values = from_plain(listed, column.dtype)
    return CategoryEncoder(
        values if column.categories is None else pa.concat_arrays([values, column.categories]).unique()
    )
