"""A tree as indented text."""

from collections.abc import Iterator
from typing import NamedTuple

from bigtree.export.interval_wording import IntervalWording
from bigtree.export.text.terminal import text_width, wrapped
from bigtree.export.wording import Wording, percent_text, readable
from bigtree.tree.model import Model
from bigtree.tree.stats import HELD_OUT

VALUES_SHOWN = 12
_FEWER_VALUES = (8, 5, 3, 2)  # which are tried in turn where a condition is too wide for the terminal


class _Guides(NamedTuple):
    """The marks that join a node's line to its parent's.

    Attributes:
        branch: What comes before a child's condition.
        last_branch: The same for the last child.
        trunk: What passes the descendants of a child on the way to the next child.
    """

    branch: str
    last_branch: str
    trunk: str


_WIDE, _NARROW = _Guides("|-- ", "`-- ", "|   "), _Guides("|-", "`-", "| ")


def export(model: Model, max_depth: int | None = None) -> Iterator[str]:
    """Yield the lines of the tree, each with its newline."""
    return (line + "\n" for line in tree_lines(model, max_depth))


def tree_lines(model: Model, max_depth: int | None = None, width: int | None = None) -> Iterator[str]:
    """Yield a line for each node: the condition that leads to it, its prediction, its rows, and its number.

    With a `width`, no line is wider. A node then may leave out its counts, list fewer categories, or take more lines.
    """
    nodes, words = model.nodes, IntervalWording(model, VALUES_SHOWN)
    wordings = [words, *(Wording(model, values) for values in _FEWER_VALUES)]
    deepest = nodes.depth if max_depth is None else min(nodes.depth, max_depth)
    guides = _NARROW if width and deepest * len(_WIDE.trunk) > width / 3 else _WIDE
    has_intervals = model.experiment or HELD_OUT[0] in nodes.stats.figures  # Otherwise they would crowd the lines.
    stack = [(0, 0, "", "")]  # a node, its depth, the indent of its line, and that of the lines below
    while stack:
        node, depth, indent, below = stack.pop()
        children = range(0) if depth == max_depth else nodes.children(node)
        cut_off = children != nodes.children(node)
        counted = not model.is_regression and (nodes.stats.impurity[node].any() or nodes.stats.is_weighted)
        counts = f": {words.counts(node)}" if counted and nodes.stats.rows[node] else ""
        notes = words.notes(node) if has_intervals else filter(None, [words.quantiles(node)])
        start = f"{words.prediction(node)} ({words.support(node)}"
        end = f"{''.join(f'; {note}' for note in notes)}) [{node}]{' ...' * cut_off}"
        hanging = below + (guides.trunk if children else " " * len(guides.trunk))
        if width:
            indent, hanging = _shortened(indent, hanging, depth, width // 2)
        line = f"{indent}{_heading(words, node)}: {start}{counts}{end}"
        if width is None or text_width(line) <= width:
            yield line
        else:
            yield from _fitted((_heading(each, node) for each in wordings), start + end, indent, hanging, width)
        for child in reversed(children):
            is_last = child == children[-1]
            branch, trunk = (guides.last_branch, " " * len(guides.trunk)) if is_last else (guides.branch, guides.trunk)
            stack.append((child, depth + 1, below + branch, below + trunk))
    if words.constraints:
        yield from ["", *wrapped(words.constraints, width)]


def importance_lines(model: Model, width: int | None = None) -> Iterator[str]:
    """Yield a line for each feature that has some importance, the highest first."""
    for name, share in model.importances().items():
        if share:
            yield from wrapped(readable(name), width, f"{percent_text(share, digits=1):>7}  ", " " * 9)


def _heading(words: Wording, node: int) -> str:
    """Return the condition that leads to a node or, for the root, the names of the targets."""
    nodes = words.model.nodes
    return words.branch(nodes.parent[node], node - nodes.first_child[nodes.parent[node]]) if node else words.targets


def _shortened(indent: str, hanging: str, depth: int, most: int) -> tuple[str, str]:
    """Return the indents of a node's first line and of its others. Its depth replaces the start of long ones."""
    if (excess := len(indent) - most) <= 0:
        return indent, hanging
    label = f"depth {depth} "
    return label + indent[excess + len(label) :], " " * len(label) + hanging[excess + len(label) :]


def _fitted(headings: Iterator[str], outcome: str, indent: str, hanging: str, width: int) -> list[str]:
    """Return a node's lines, with the first of its ever shorter `headings` that fits on one, or else with the last."""
    for heading in headings:
        if text_width(f"{indent}{heading}:") <= width:
            break
    lines = wrapped(f"{heading}:", width, indent, hanging)
    if text_width(last := f"{lines[-1]} {outcome}") <= width:
        return [*lines[:-1], last]
    return lines + wrapped(outcome, width, hanging, hanging)
