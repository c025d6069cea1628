"""Which values of a column a branch allows, and which a whole path does."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from bigtree.data.types import Plain
from bigtree.tree.nodes import Categories, Nodes


@dataclass(frozen=True)
class Range:
    """low < value <= high, where None is no limit."""

    low: Any
    high: Any
    missing: bool


@dataclass(frozen=True)
class Members:
    values: tuple[Plain, ...]
    negated: bool
    missing: bool
    own: tuple[Plain, ...] = ()  # of a multiway branch that also takes all that training never saw


Allowed = Range | Members
Path = dict[int, Allowed]  # for each feature that it tests, in the order in which it first does


def allowed_by(nodes: Nodes, node: int, branch: int) -> Allowed:
    test, missing = nodes.test[node], bool(nodes.missing[node] == branch)
    if test is None:
        return Members((), negated=not branch, missing=missing)
    if not isinstance(test, Categories):
        return Range(test, None, missing) if branch else Range(None, test, missing)
    if branch != test.otherwise:
        return Members(tuple(test.listed[branch]), False, missing)
    others = tuple(value for other, values in enumerate(test.listed) if other != branch for value in values)
    return Members(others, True, missing, tuple(test.listed[branch]))


def paths(nodes: Nodes) -> Iterator[tuple[int, Path]]:
    """Each node in order, with the merged conditions that lead to it."""
    waiting: dict[int, Path] = {0: {}}
    for node in range(len(nodes)):
        path, feature = waiting.pop(node), int(nodes.feature[node])
        yield node, path
        for branch, child in enumerate(nodes.children(node)):
            allowed = allowed_by(nodes, node, branch)
            waiting[child] = path | {feature: _both(path[feature], allowed) if feature in path else allowed}


def _both(first: Allowed, second: Allowed) -> Allowed:
    missing = first.missing and second.missing
    if isinstance(first, Range) and isinstance(second, Range):
        lows, highs = (
            [each for each in pair if each is not None] for pair in ((first.low, second.low), (first.high, second.high))
        )
        return Range(max(lows, default=None), min(highs, default=None), missing)
    if isinstance(first, Range) or isinstance(second, Range):  # The other then allows all values, or none.
        limited, other = (first, second) if isinstance(first, Range) else (second, first)
        return replace(limited if isinstance(other, Members) and other.negated else other, missing=missing)
    if first.negated and second.negated:
        return Members(tuple(sorted({*first.values, *second.values})), True, missing)
    listed, other = (second, first) if first.negated else (first, second)
    others = set(other.values)
    return Members(tuple(value for value in listed.values if (value in others) != other.negated), False, missing)
