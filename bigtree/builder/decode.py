"""Turn a tree over keys into a model's nodes, which test the columns' own values."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np

from bigtree.builder.key_tree import KeyTree
from bigtree.builder.splits.params import SplitParams
from bigtree.builder.splits.records import RIGHT, UNSEEN, Splits
from bigtree.data.columns.types import Plain, to_plain
from bigtree.lists.keys import BEYOND, MISSING, CategoryCodec, Codec, TickCodec
from bigtree.lists.survey import FEW_CATEGORIES
from bigtree.runtime.packing import concatenated_ranges, starts_of
from bigtree.tree.nodes import ALL_BRANCHES, Categories, Nodes
from bigtree.tree.topology import Topology


def decode(tree: KeyTree, codecs: Sequence[Codec], known: Sequence[np.ndarray], params: SplitParams) -> Nodes:
    """Return the nodes of some grown trees. `known[column]` has the keys of the categories that occur in training."""
    records, shape, inner = tree.splits.records, tree.shape, np.flatnonzero(tree.branches)
    feature, missing = np.full(tree.nodes, -1, np.int32), np.zeros(tree.nodes, np.int32)
    test = np.full(tree.nodes, None)
    heaviest = _heaviest_branches(shape)
    feature[inner] = records["column"]
    missing[inner] = np.where(records["missing"] == UNSEEN, heaviest, records["missing"] == RIGHT)
    children: dict[int, np.ndarray] = {}  # of multiway splits, with -1 for an empty branch

    test[inner] = binary_tests(tree.splits, tree.below, codecs, params.c45, params.multiway)
    for column in np.unique(records["column"]) if params.multiway else ():
        if not isinstance(codec := codecs[column], CategoryCodec):
            continue
        of_column = tree.splits.take(splits := np.flatnonzero(records["column"] == column))
        used, values = _category_values(codec, np.append(of_column.listed, known[column][:FEW_CATEGORIES]))
        singletons = np.full(len(values), None)  # [key] A list of its value alone, which all multiway splits share.
        for key in used:
            singletons[key] = [] if key == MISSING else [values[key]]
        runs = np.split(of_column.listed, of_column.records["first_listed"][1:])
        for split, node, keys in zip(splits, inner[splits], runs, strict=False):
            test[node], places, missing[node] = _multiway_test(singletons, keys, known[column], heaviest[split])
            children[node] = np.where(places < 0, -1, shape.first_child[node] + places)
    if params.c45:
        missing[inner] = ALL_BRANCHES
    nodes = Nodes(tree.stats, tree.branches, feature, test, missing, np.zeros(tree.nodes, bool))
    return _with_empty_leaves(nodes, children) if children else nodes


def binary_tests(
    splits: Splits, below: np.ndarray, codecs: Sequence[Codec], c45: bool = False, multiway: bool = False
) -> np.ndarray:
    """Return the test of each cut and, unless splits of categories are `multiway`, of each subset."""
    records, tests = splits.records, np.full(len(splits.records), None)
    for column in np.unique(records["column"]):
        codec, some = codecs[column], np.flatnonzero((records["column"] == column) & (records["cut"] != BEYOND))
        if not isinstance(codec, CategoryCodec):  # C4.5's threshold is a value of the table.
            tests[some] = codec.decode(below[some]) if c45 else codec.halfway(below[some], records["cut"][some])
            if isinstance(codec, TickCodec) and codec.categories is not None:
                some = np.flatnonzero(records["column"] == column)
                tests[some] = _ordered_tests(tests[some], to_plain(codec.categories))
        elif not multiway:
            subsets = splits.take(some)
            tests[some] = _subset_tests(subsets, _category_values(codec, subsets.listed)[1])
    return tests


def decoded_node_count(tree: KeyTree, known: Sequence[np.ndarray], params: SplitParams) -> int:
    """Return at most how many nodes `decode` gives, with the empty leaves that it adds."""
    if not params.multiway:
        return tree.nodes
    records, sizes = tree.splits.records, np.array(list(map(len, known)))
    absent = sizes[records["column"]] - records["listed"]
    return tree.nodes + int(np.where(sizes[records["column"]] <= FEW_CATEGORIES, absent, 1).clip(0).sum())


def _category_values(codec: CategoryCodec, listed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the keys that are listed, and [key] their values. No other is decoded, since Python objects are large."""
    values, is_listed = np.full(codec.largest + 1, None), np.zeros(codec.largest + 1, bool)
    is_listed[listed] = True
    present = np.flatnonzero(is_listed[1:]) + 1
    values[present] = codec.decode(present)
    return np.flatnonzero(is_listed), values


def _subset_tests(splits: Splits, values: np.ndarray) -> np.ndarray:
    """Return the tests of some subsets, given [key] its value. Equal ones are one object, since many repeat."""

    @cache
    def test_of(keys: bytes) -> Categories:
        return Categories([values[np.frombuffer(keys, splits.listed.dtype)].tolist(), []], otherwise=1)

    listed, edges = splits.listed.tobytes(), np.append(0, splits.records["listed"].cumsum()) * splits.listed.itemsize
    tests = (test_of(listed[start:stop]) for start, stop in pairwise(edges.tolist()))
    return np.fromiter(tests, object, len(splits.records))


def _ordered_tests(thresholds: np.ndarray, order: list[Plain]) -> np.ndarray:
    """Return the tests that list the categories up to each of these indices. For None, all values go left."""
    tests = {
        index: Categories([[], []], otherwise=0) if index is None else Categories([order[: index + 1], []], otherwise=1)
        for index in set(thresholds)
    }
    return np.fromiter(map(tests.get, thresholds), object, len(thresholds))


def _heaviest_branches(shape: Topology) -> np.ndarray:
    """Return [inner node] its branch with the most weight; of equals, the last."""
    inner, shares = shape.branches > 0, (shape.stats.weight / shape.stats.weight[shape.parent]).round(12)
    children, firsts = np.arange(shape.roots, len(shape)), shape.first_child[inner] - shape.roots
    is_heaviest = shares[children] == np.maximum.reduceat(shares[children], firsts).repeat(shape.branches[inner])
    return np.maximum.reduceat(children * is_heaviest, firsts) - shape.first_child[inner]


def _multiway_test(
    singletons: np.ndarray, keys: np.ndarray, known: np.ndarray, heaviest: int
) -> tuple[Categories, np.ndarray, int]:
    """Return a multiway test, each branch's place among the grown ones or -1, and the missing values' branch.

    A category that the node has not seen gets an empty branch. If the column has many, all such share one.
    """
    listed_keys = np.union1d(keys, known) if len(known) <= FEW_CATEGORIES else keys
    listed = singletons[listed_keys].tolist()
    places = np.where(np.isin(listed_keys, keys), keys.searchsorted(listed_keys), -1)
    otherwise = default = int(listed_keys.searchsorted(keys[heaviest]))
    if np.count_nonzero(listed_keys) < len(known):
        listed, places, otherwise = [*listed, []], np.append(places, -1), len(listed)
    return Categories(listed, otherwise), places, 0 if keys[0] == MISSING else default


def _with_empty_leaves(nodes: Nodes, children: dict[int, np.ndarray]) -> Nodes:
    """Return the nodes with these children for the multiway splits, where -1 adds an empty leaf."""
    branches = nodes.branches.copy()
    branches[list(children)] = list(map(len, children.values()))
    starts, order = starts_of(branches), concatenated_ranges(nodes.first_child, branches)
    for node, node_children in children.items():
        order[starts[node] :][: len(node_children)] = node_children
    order = np.append(np.arange(nodes.roots), order)
    stats, grown = nodes.stats[order], order >= 0
    stats = stats.map(lambda field: (field.T * grown).T)
    return replace(replace(nodes, branches=branches).take(order, branches > 0), stats=stats, inherits=~grown)
