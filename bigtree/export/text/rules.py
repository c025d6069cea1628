"""A tree as an IF-THEN rule for each leaf, the best first."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bigtree.export.interval_wording import IntervalWording
from bigtree.export.paths import Paths
from bigtree.export.wording import lift_text, percent_text, rows_text
from bigtree.tree.model import Model
from bigtree.tree.node_intervals import shown_classes
from bigtree.tree.nodes import ALL_BRANCHES


class RuleMetrics(NamedTuple):
    """How good each node's rule is. Class weights are taken out again, so that these describe the rows as they are.

    Attributes:
        support: [node] Its share of all weight.
        confidence: [node] Its share of the positive class, or else of the predicted one, as a mean over the targets.
        lift: [node] That share over the root's. It is NaN for a class without rows. Both are None in regression.
    """

    support: np.ndarray
    confidence: np.ndarray | None = None
    lift: np.ndarray | None = None


def rule_metrics(model: Model) -> RuleMetrics:
    """Return the support, the confidence and the lift of each node."""
    stats = model.nodes.stats
    if model.is_regression:
        return RuleMetrics(stats.weight / stats.weight[0])
    value = model.value_without_class_weights
    labels = shown_classes(model)
    weight, hits = value[:, 0].sum(axis=1), np.take_along_axis(value, labels[:, :, None], axis=2)[:, :, 0]
    confidence, base_rates = _ratio(hits, weight[:, None]), value[0] / weight[0]
    lift = _ratio(confidence, base_rates[np.arange(len(base_rates)), labels])
    return RuleMetrics(weight / weight[0], confidence.mean(axis=1), lift.mean(axis=1))


def class_lifts(node: np.ndarray, root: np.ndarray) -> np.ndarray:
    """Return the lift of every class in a node, from its [target, class] weights and those of the root."""
    return _ratio(_ratio(node, node[0].sum()), root / root[0].sum())


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Return the quotients, with NaN where the whole is 0."""
    return part / np.where(whole, whole, np.nan)


def export(model: Model, max_depth: int | None = None) -> Iterator[str]:
    """Yield the lines of the rules, in order of lift or, in regression, of the predicted value."""
    model = model.cut_at(max_depth)
    nodes, words, paths = model.nodes, IntervalWording(model), Paths(model.nodes)
    support, confidence, lift = rule_metrics(model)
    merit = model.prediction[:, 0] if lift is None else np.nan_to_num(lift, nan=-1).round(9)
    subject = "" if model.positive is None else f" of {words.classes[0][model.positive]}"
    if words.constraints:
        yield f"{words.constraints}\n\n"
    if ALL_BRANCHES in nodes.missing:
        yield "A row that lacks a tested value gets a blend of the rules that it could meet.\n\n"
    best_first = np.lexsort((-support, -merit))
    for rank, node in enumerate(best_first[nodes.branches[best_first] == 0].tolist(), 1):
        if confidence is None or lift is None or not nodes.stats.rows[node]:
            details = f"({words.support(node)})"
        else:
            rows = f"{rows_text(words.rows(node))}: {words.counts(node)}"
            details = f"({rows}), confidence{subject} {percent_text(confidence[node])}"
            details += f", lift {text}" if (text := lift_text(lift[node])) else ""
        details = ", ".join(filter(None, [details, words.interval(node), words.quantiles(node)]))
        outcome = f"{words.targets} = {words.prediction(node)}"
        notes = [words.clipping(node)] if words.clipping(node) not in details else []
        if model.positive is not None and nodes.stats.rows[node]:
            outcome, notes = words.rate(node) + words.weighing, [f"predicts {outcome}", *notes]
        outcome += f" ({', '.join(notes)})" if notes else ""
        yield f"{rank}. IF {words.rule(paths.to(node))} THEN {outcome}\n"
        yield f"   support {percent_text(support[node], digits=1)} {details} [{node}]\n"
        if held_out := words.held_out(node):
            yield f"   {held_out}\n"
