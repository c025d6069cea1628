"""The text and the colours of a tree's flowchart, for every format that draws one."""

import colorsys
import textwrap
from typing import NamedTuple

import numpy as np

from bigtree.export.interval_wording import IntervalWording
from bigtree.export.paths import Members, allowed_by
from bigtree.export.text.rules import rule_metrics
from bigtree.export.wording import Wording, lift_text, readable, rows_text
from bigtree.tree.criteria import TINY
from bigtree.tree.model import Model
from bigtree.tree.nodes import Categories

# Okabe and Ito's colours, which the colour-blind can tell apart, and three more.
PALETTE = np.array(
    [
        list(bytes.fromhex(colour))
        for colour in "e69f00 56b4e9 009e73 cc79a7 d55e00 0072b2 f0e442 8c6d31 9e9ac8 7f7f7f".split()
    ]
)
_RARE = 0.2  # An overall rate that lies this low between the nodes' lowest and highest is that of a rare event.
_STRONGEST = 0.8  # so that black text stays legible
_LINE_WIDTH, _VALUES_SHOWN = 36, 5
DIGITS = 7  # to which pictures round the floats in conditions


class Box(NamedTuple):
    """One node of a flowchart. Its texts are wrapped into lines.

    Attributes:
        title: A split's question, or a leaf's prediction or rate of the positive class.
        details: Its training rows, and how well it fits them.
        edge: The answer that leads to it.
    """

    title: list[str]
    details: list[str]
    edge: list[str]
    colour: str
    is_leaf: bool


def class_colours(classes: int) -> np.ndarray:
    """Return a [class, 3] colour for each class, from 0 to 255. If the palette has too few, they go round the hues."""
    if classes <= len(PALETTE):
        return PALETTE[:classes]
    lightness = (0.56, 0.66, 0.76)  # to tell neighbouring hues apart
    return 255 * np.array([colorsys.hls_to_rgb(n / classes, lightness[n % 3], 0.7) for n in range(classes)])


def colours(model: Model) -> list[str]:
    """Return each node's colour.

    It deepens with the rate of the positive class or, in regression, with the prediction. Otherwise it is the predicted
    class's, and paler where the node is less pure. An effect is blue if it is positive and orange if not, and deepens
    with its size.
    """
    if model.experiment:
        effects = model.prediction[:, 0]
        hues, depths = PALETTE[np.where(effects > 0, 1, 4)], abs(effects) / (abs(effects).max() or 1)
    elif model.is_regression:
        hues, depths = PALETTE[[1]], _scaled(model.prediction[:, 0])
    elif model.positive is not None:
        weights = model.value_without_class_weights[:, 0]
        rates = _scaled(weights[:, model.positive] / weights.sum(axis=1).clip(min=TINY))
        hues, depths = PALETTE[[4]], np.sqrt(rates) if rates[0] < _RARE else rates  # Low rates would all look white.
    else:
        labels, chance = model.prediction[:, 0], 1 / max(model.targets[0].width, 2)
        purity = model.nodes.probabilities(np.arange(len(labels)))[np.arange(len(labels)), 0, labels]
        hues, depths = class_colours(model.targets[0].width)[labels], ((purity - chance) / (1 - chance)).clip(min=0)
    mixed = 255 - (255 - hues) * (0.08 + (_STRONGEST - 0.08) * depths[:, None])
    return ["#" + bytes(rgb).hex() for rgb in mixed.round().astype(int).tolist()]


def boxes(model: Model) -> list[Box]:
    """Return the box of each node."""
    nodes, words = model.nodes, IntervalWording(model, _VALUES_SHOWN, DIGITS)
    lifts = None if model.positive is None else rule_metrics(model).lift
    edges, drawn = [""] * len(nodes), []
    for node, colour in enumerate(colours(model)):
        prediction, support = words.prediction(node), words.support(node)
        if children := nodes.children(node):
            title, answers = _question(words, node)
            edges[children.start : children.stop] = answers
            details = _wrapped(f"{prediction}: {support}" if lifts is None else support)
        elif lifts is None or not nodes.stats.rows[node]:
            title, details = prediction, _wrapped(support)
        else:
            title = words.rate(node) + words.weighing
            lift = f", lift {text}" if (text := lift_text(lifts[node])) else ""
            details = [rows_text(words.rows(node)) + lift, *_wrapped(f"predicts {prediction}")]
            details += _wrapped(words.clipping(node))
        details += [line for note in words.notes(node) for line in _wrapped(note)]
        drawn.append(Box(_wrapped(title), details, _wrapped(edges[node]), colour, is_leaf=not children))
    return drawn


def _scaled(values: np.ndarray) -> np.ndarray:
    """Return values on a scale from 0 for the lowest to 1 for the highest."""
    return (values - values.min()) / (np.ptp(values) or 1)


def _question(words: Wording, node: int) -> tuple[str, list[str]]:
    """Return the question that a split asks, and the answer on each of its branches."""
    nodes, test = words.model.nodes, words.model.nodes.test[node]
    column = words.model.features[nodes.feature[node]]
    if isinstance(test, Categories) and not test.is_subset:
        name = readable(column.name)
        conditions = [words.branch(node, branch) for branch in range(nodes.branches[node])]
        return name + "?", [condition.removeprefix(name + " ").removeprefix("= ") for condition in conditions]

    question, answers, first = words.branch(node, 0), ["yes", "no"], allowed_by(nodes, node, 0)
    tests_only_presence = isinstance(first, Members) and not first.values
    if first.missing and not tests_only_presence:
        question = question.removesuffix(" or missing")
    if nodes.missing[node] >= 0 and column.nulls != 0 and not question.endswith(" missing"):
        answers[nodes.missing[node]] += ", or missing"
    return question + "?", answers


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(text, _LINE_WIDTH, max_lines=4, placeholder=" ...", break_on_hyphens=False)
