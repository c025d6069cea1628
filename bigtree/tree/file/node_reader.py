"""Reading the `nodes` of the model file into arrays, and checking that they make a tree.

`read_batch` parses some of them, and `read_tree` joins the batches and gives them their meaning. Both raise ValueError
for damage. Prediction runs without bounds checks, so everything that it indexes by is checked here.
"""

import re
import struct
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import chain
from operator import iadd
from types import NoneType
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType

from bigtree.data.columns.types import Column
from bigtree.tree.file.columns import expect
from bigtree.tree.literals import own_type, plain_values, threshold_from_literal
from bigtree.tree.model import Schema
from bigtree.tree.nodes import ALL_BRANCHES, Categories, Nodes
from bigtree.tree.stats import FIGURES, HELD_OUT, Stats

_WEIGHT_TOLERANCE = 0.05  # Weights are summed in fixed point, which a few very heavy rows among billions make coarse.
_WRONG_NUMBERS = "a node has a wrong list of numbers"

_Index = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
_Numbers = tuple[int | float | tuple[int | float, ...], ...]  # Python has small integers ready made.


class _Split(msgspec.Struct, gc=False):
    feature: _Index
    missing: _Index | Literal["all"]
    threshold: int | float | str | UnsetType | None = UNSET
    categories: list[list[int | float | str | bool]] | None = None
    otherwise: _Index | None = None


_WithFigures: Any = msgspec.defstruct(
    "Figures", [(name, tuple[float | None, ...], ()) for name in FIGURES], kw_only=True, gc=False
)


class _Node(_WithFigures):
    rows: Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
    weight: float
    impurity: float
    value: _Numbers
    impurities: tuple[float, ...] = ()
    counts: _Numbers = ()
    inherits: bool = False
    split: _Split | None = None
    children: tuple[_Index, ...] = ()


_decode = msgspec.json.Decoder(list[_Node]).decode


class Batch(NamedTuple):
    """Some consecutive nodes of a tree, as the file has them.

    Attributes:
        nodes: Their arrays. The tests still hold literals, and in regression `value` is [node, 1, target].
        widths: The lengths of the lists in each one's `value`.
        children: The children of all of them, in order.
        lists: The lists of categories that their splits have.
    """

    nodes: Nodes
    widths: tuple[int, ...]
    children: np.ndarray
    lists: list[list]


class SharedValues:
    """One object for each category of a model, which all the lists that have it share."""

    def __init__(self) -> None:
        self._by_type: dict[type, dict] = defaultdict(dict)  # 1, 1.0 and True are equal, but differ as literals.

    def share(self, values: list) -> int:
        """Put the shared objects into a list in place of its own, and return how many of its values were new."""
        if len(types := set(map(type, values))) != 1:
            return len(values)
        known = self._by_type[types.pop()]
        before = len(known)
        values[:] = map(known.setdefault, values, values)
        return len(known) - before

    def count_unknown(self, values: list) -> int:
        """Return how many of a list's values are new, without keeping them."""
        return sum(value not in self._by_type[type(value)] for value in values)


def read_batch(text: bytes, first: int) -> Batch:
    """Return the nodes in a JSON array. `first` numbers them in messages. Bad syntax is msgspec's `DecodeError`."""
    try:
        records = _decode(text)
    except msgspec.ValidationError as error:
        raise ValueError(re.sub(r"\$\[(\d+)]", lambda at: f"nodes[{first + int(at[1])}]", str(error))) from error
    splits, children = [record.split for record in records], [record.children for record in records]
    size, branches = len(records), _array(list(map(len, children)), "i")
    inner, present = branches > 0, list(filter(None, splits))
    for node in np.flatnonzero(inner != _array(splits, "?"))[:1]:
        raise ValueError(f"node {first + node} has wrong children")
    feature, missing, test = np.full(size, -1, np.int32), np.zeros(size, np.int32), np.empty(size, object)
    feature[inner] = _array([split.feature for split in present], "i")
    missing[inner] = _array([ALL_BRANCHES if split.missing == "all" else split.missing for split in present], "i")
    tests = [split.threshold if split.categories is None else (split.categories, split.otherwise) for split in present]
    test[inner] = np.fromiter(tests, object, len(tests))
    stats, widths = _read_stats(records)
    return Batch(
        Nodes(stats, branches, feature, test, missing, _array([record.inherits for record in records], "?")),
        widths,
        _array(_concatenated(filter(None, children)), "i"),
        [some for split in present if split.categories for some in split.categories],
    )


def read_tree(batches: list[Batch], schema: Schema, quantiles: int, shared: SharedValues) -> Nodes:
    """Return the tree that some batches make, with so many quantiles. They leave the list, to free their memory."""
    targets, regression = len(schema.targets), schema.targets[0].classes is None
    widths = (targets,) if regression else tuple(target.width for target in schema.targets)
    expect(batches, "nodes are missing or left over")
    kinds = {(each.widths, each.nodes.stats.impurity.shape[1], each.nodes.stats.is_weighted) for each in batches}
    expect(kinds == {(widths, targets, batches[0].nodes.stats.is_weighted)}, _WRONG_NUMBERS)
    nodes, children = (
        Nodes.joined([each.nodes for each in batches]),
        np.concatenate([each.children for each in batches]),
    )
    batches.clear()
    _check_shape(replace(nodes), children)  # Each check is of a copy, which takes the arrays that it caches with it.
    stats = nodes.stats
    if stats.weight.dtype == stats.rows.dtype and np.array_equal(stats.weight, stats.rows):
        stats = replace(stats, weight=stats.rows)
    if regression:
        value = stats.value.astype(np.float64, copy=False).reshape(-1, targets, 1)
        stats = replace(stats, value=value, counts=np.empty((len(stats), targets, 0), np.int64))
    nodes = replace(nodes, stats=stats)
    _read_tests(nodes, schema.features, shared)
    _check_sums(replace(nodes), regression)
    _check_figures(stats, schema, quantiles)
    return nodes


def check_binary(nodes: Nodes) -> None:
    """Check that a tree of a forest sends each row down one of two branches."""
    for node in np.flatnonzero(((nodes.branches != 0) & (nodes.branches != 2)) | (nodes.missing == ALL_BRANCHES))[:1]:
        raise ValueError(f"a forest's splits must send each row down one of two branches, and node {node} does not")


def _read_stats(records: list[_Node]) -> tuple[Stats, tuple[int, ...]]:
    """Return the statistics of some nodes, and the lengths of the lists in each one's `value`."""
    rows = _array([record.rows for record in records], "q")
    weight = _whole_as_int(_array([record.weight for record in records], "d"))
    value, widths = _padded([record.value for record in records])
    if records[0].impurities:
        impurity = _table([record.impurities for record in records])
    else:
        impurity = _array([record.impurity for record in records], "d")[:, None]
    if records[0].counts:
        counts, count_widths = _padded([record.counts for record in records])
        expect(count_widths == widths, _WRONG_NUMBERS)
    else:
        counts = np.empty((len(records), len(widths), 0), np.int64)
    stats = Stats(rows, weight, impurity, value, counts)
    for name in filter(partial(getattr, records[0]), FIGURES):
        lists = [getattr(record, name) for record in records]
        expect(len(set(map(len, lists))) == 1, _WRONG_NUMBERS)
        stats = stats.with_figures(**{name: np.array(_concatenated(lists), float).reshape(len(lists), -1)})
    return stats, widths


def _padded(lists: list[_Numbers]) -> tuple[np.ndarray, tuple[int, ...]]:
    """Return each node's list of numbers, or its several lists, as [node, list, number], and their lengths."""
    if len(lists[0]) < 2 or not isinstance(lists[0][0], tuple):
        return _whole_as_int(_table(lists))[:, None], (len(lists[0]),)
    expect(len(set(map(len, lists))) == 1, _WRONG_NUMBERS)
    tables = list(map(_table, zip(*lists, strict=True)))
    widths = tuple(table.shape[1] for table in tables)
    padded = [np.pad(table, [(0, 0), (0, max(widths) - table.shape[1])]) for table in tables]
    return _whole_as_int(np.stack(padded, axis=1)), widths


def _table(lists: Sequence[Any]) -> np.ndarray:
    """Return lists of numbers, which must all have one length, as the rows of an array of doubles."""
    try:
        expect(len(set(map(len, lists))) == 1, _WRONG_NUMBERS)
        return _array(_concatenated(lists), "d").reshape(len(lists), len(lists[0]))
    except (TypeError, struct.error) as error:
        raise ValueError(_WRONG_NUMBERS) from error


def _concatenated(lists: Iterable[Sequence]) -> list:
    """Return the items of all the lists. This is quicker than `itertools.chain`."""
    return reduce(iadd, lists, [])


def _array(values: list, code: str) -> np.ndarray:
    """Return values as an array of the type with this code. `struct` converts them twice as fast as NumPy does."""
    return np.frombuffer(struct.Struct(f"{len(values)}{code}").pack(*values), code)


def _whole_as_int(numbers: np.ndarray) -> np.ndarray:
    """Return doubles as integers if all of them are counts, and no sum of them can overflow."""
    are_counts = (np.trunc(numbers) == numbers) & (numbers < 2**53) & ~np.signbit(numbers)
    return numbers.astype(np.int64) if are_counts.all() and numbers.sum() < 2**62 else numbers


def _check_shape(nodes: Nodes, children: np.ndarray) -> None:
    """Check that the children, which the file lists, are those of one tree that is numbered breadth-first."""
    expect(nodes.roots == 1, "nodes are missing or left over")
    numbers, parents = np.arange(1, len(nodes)), nodes.parent[1:]
    for node in parents[(children != numbers) | (parents >= numbers)][:1]:
        raise ValueError(f"node {node} has wrong children")
    for index in nodes.missing[(nodes.missing >= nodes.branches) & (nodes.branches > 0)][:1]:
        raise ValueError(f"the index {index} points at nothing")


def _read_tests(nodes: Nodes, features: Sequence[Column], shared: SharedValues) -> None:
    """Turn the literals in the nodes' tests into values of their features."""
    for number, testing in nodes.by_feature():
        expect(number < len(features), f"the index {number} points at nothing")
        if (feature := features[number]).categorical:
            for node in testing.tolist():
                try:
                    nodes.test[node] = _read_categories(nodes.test[node], feature, nodes.branches[node], shared)
                except ValueError as error:
                    raise ValueError(f"node {node}, on {feature.name!r}: {error}") from error
        else:
            expect((nodes.branches[testing] == 2).all(), "a threshold does not have two children")
            literals = nodes.test[testing].tolist()
            if not set(map(type, literals)) <= {own_type(feature.dtype), NoneType}:
                nodes.test[testing] = np.fromiter((_read_threshold(each, feature) for each in literals), object)


def _read_threshold(test: Any, feature: Column) -> Any:
    expect(not isinstance(test, UnsetType | tuple), "'threshold' is missing")
    try:
        return None if test is None else threshold_from_literal(test, feature.dtype)
    except ValueError as error:
        raise ValueError(f"a threshold of {feature.name!r}: {error}") from error


def _read_categories(test: Any, feature: Column, branches: int, shared: SharedValues) -> Categories:
    expect(isinstance(test, tuple), "'categories' is missing")
    listed, otherwise = test
    expect(len(listed) == branches, "a split's categories do not match its children")
    expect(otherwise is not None, "'otherwise' is missing")
    expect(otherwise < branches, f"the index {otherwise} points at nothing")
    by_branch = [plain_values(literals, feature.dtype) for literals in listed]
    if sum(map(bool, by_branch)) > 1:
        counts = Counter(chain.from_iterable(map(set, by_branch)))
        expect(len(counts) == counts.total(), f"{max(counts, key=counts.__getitem__)!r} is listed for two branches")
    for values in by_branch if own_type(feature.dtype) is None else ():  # These were made anew.
        shared.share(values)
    return Categories(by_branch, otherwise)


def _check_sums(nodes: Nodes, regression: bool) -> None:
    """Check that the statistics are possible, and that those of each node's children add up to its own."""
    stats, blends = nodes.stats, nodes.missing == ALL_BRANCHES
    expect(not (regression and blends.any()), "a regression tree blends branches")
    expect(all(np.isfinite(field).all() for field in stats.arrays), "a number is too large")
    expect(stats.impurity.min() >= 0, "an impurity is negative")
    expect(not nodes.decrease(stats.rows)[~blends].any(), "its rows do not add up")
    add_up = (abs(nodes.decrease(stats.weight)) <= _WEIGHT_TOLERANCE * stats.weight).all() and stats.weight.min() >= 0
    expect(
        add_up and stats.weight[nodes.predicting_node].all() and stats.rows[nodes.predicting_node].all(),
        "its weights do not add up",
    )
    if not regression:
        whole = np.allclose(stats.value.sum(axis=2), stats.weight[:, None], rtol=1e-9, atol=0)
        expect(whole and stats.value.min() >= 0, "its classes do not add up")


def _check_figures(stats: Stats, schema: Schema, quantiles: int) -> None:
    """Check that each figure has as many numbers as it should, and comes with those that it needs."""
    found, targets = {name: array.shape[1] for name, array in stats.figures.items()}, len(schema.targets)
    has_classes = schema.targets[0].classes is not None
    wanted = {"squares": stats.value[0].size} if has_classes else dict.fromkeys(["low", "high"], targets)
    wanted = wanted if schema.experiment or wanted.keys() & found else {}
    if HELD_OUT[0] in found:
        wanted |= dict.fromkeys(HELD_OUT + ["held_out_class"] * has_classes, targets) | {HELD_OUT[0]: 1}
    wanted |= {"arm_rows": 2, "arm_values": 2} if schema.experiment else {}
    expect(found == wanted | ({"quantiles": quantiles} if quantiles else {}), _WRONG_NUMBERS)
    may_be_unknown = {"low", "high", *HELD_OUT[1:]}
    expect(all(np.isfinite(stats.figures[name]).all() for name in found.keys() - may_be_unknown), _WRONG_NUMBERS)
