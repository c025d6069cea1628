"""Pictures of what a tree does. Each function saves its figure to an output or, without one, returns it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from bigtree.data.rows import Rows
from bigtree.errors import BigtreeError
from bigtree.evaluation.inputs import open_for_model
from bigtree.evaluation.metrics import Metrics, compute_metrics
from bigtree.evaluation.node_losses import node_losses
from bigtree.evaluation.scoring import rows_for
from bigtree.export.pictures.boundary import boundary
from bigtree.export.pictures.figures import BLUE, ORANGE, new_axes
from bigtree.export.wording import Wording, readable, tick_name
from bigtree.options import choice
from bigtree.pruning.cost_complexity import strengths
from bigtree.storage.location import Location, PathOrUrl
from bigtree.tree.boosting import LOSSES
from bigtree.tree.model import Model

_BARS = 30  # the most that are shown


def plot(
    model: Model, kind: str, path: PathOrUrl | None, data: Any, x: str | None, y: str | None, given: Mapping[str, Any]
) -> Any:
    """Draw the plot that the arguments of `Tree.plot` ask for, or refuse those that it does not take."""
    kind = choice("plot", kind, ["boundary", "importance", "pruning", "loss", "qini"])
    if kind in ("boundary", "pruning") if model.experiment else kind == "qini":
        raise BigtreeError("An uplift model has the plots qini and importance, and only such a model has qini.")
    if model.boosting and (kind == "pruning" or ("tree" in given and kind != "importance")):
        raise BigtreeError("For boosted trees, plot boundary or loss without --tree, or plot importance.")
    model = model.chosen(given.get("tree"), "The pruning plot" if kind == "pruning" else None)
    output = None if path is None else Location.of(path, given.get("storage_options"))
    if kind == "boundary":
        if data is None:
            raise BigtreeError("The boundary plot needs data, for its points and axes; name some after the tree.")
        with open_for_model(model, data, given, [], only=False) as (source, _):
            return boundary(model.deciding(given), source, x, y, output)
    if "positive" in given:
        raise BigtreeError(f"The {kind} plot takes no --positive; leave that out.")
    if x is not None or y is not None or (kind not in ("pruning", "qini") and data is not None):
        unwanted = "--x or --y" if kind in ("pruning", "qini") else "data, --x or --y"
        raise BigtreeError(f"The {kind} plot takes no {unwanted}; leave that out.")
    if kind == "loss":
        return held_out_loss(model, output)
    if kind == "qini":
        if data is None:
            raise BigtreeError("The Qini curve is of rows that the model has not seen; name some after the model.")
        with rows_for(model, data, given) as rows:
            return qini(model, compute_metrics(model, rows), output)
    if data is None:
        return importance(model, output) if kind == "importance" else pruning(model, None, output)
    with rows_for(model, data, given) as rows:
        return pruning(model, rows, output)


def importance(model: Model, output: Location | None = None) -> Any:
    """Draw the importances of the features as bars."""
    shares = [(readable(name)[:50], share) for name, share in model.importances().items() if share][:_BARS][::-1]
    with new_axes(output, height=1.3 + 0.28 * len(shares)) as axes:
        bars = axes.barh(range(len(shares)), [100 * share for _, share in shares], color=BLUE)
        axes.bar_label(bars, fmt="%.1f%%", padding=3)
        axes.set_yticks(range(len(shares)), [name for name, _ in shares])
        axes.margins(x=0.1, y=0.02)
        axes.set(xlabel="share of the impurity removed, %", title=f"What predicts {Wording(model).targets}")
    return None if output else axes.figure


def held_out_loss(model: Model, output: Location | None = None) -> Any:
    """Draw the loss of the held-out rows against the rounds of boosting."""
    if not (model.boosting and (losses := model.boosting.held_out_losses)):
        raise BigtreeError("The loss plot is for boosted trees that were stopped early, or trained with --validation.")
    with new_axes(output) as axes:
        axes.plot(losses, color=ORANGE, label="held out")
        axes.axvline(kept := model.settings["trees"], color="grey", linestyle=":", label=f"{kept:,} rounds were kept")
        axes.set(xlabel="rounds", ylabel=LOSSES[model.boosting.loss].title)
        axes.set_title(f"Loss of {Wording(model).targets} as trees are added")
        axes.legend(frameon=False)
    return None if output else axes.figure


def qini(model: Model, metrics: Metrics, output: Location | None = None) -> Any:
    """Draw the Qini curve in an uplift model's metrics."""
    assert model.experiment
    is_rate = model.experiment.positive is not None
    gains, treated = np.array(metrics["curve"]) * (100 if is_rate else 1), 100 * metrics["treated_share"]
    with new_axes(output) as axes:
        axes.plot(np.linspace(0, 100, len(gains)), gains, color=BLUE, label="highest predicted effects first")
        axes.plot([0, 100], [0, gains[-1]], color="grey", linestyle="--", label="at random")
        axes.axvline(treated, color=ORANGE, linestyle=":", label=f"{treated:.0f}% have a positive effect")
        axes.set(xlabel="rows that are treated, %", ylabel="gain over treating nobody" + ", points" * is_rate)
        axes.set_title(f"Qini curve of the {Wording(model).targets}")
        axes.legend(frameon=False)
    return None if output else axes.figure


def pruning(model: Model, held_out: Rows | None, output: Location | None = None) -> Any:
    """Draw the error against the number of leaves along the cost-complexity path, in training and on held-out rows."""
    nodes, stats, inner = model.nodes, model.nodes.stats, np.flatnonzero(model.nodes.branches)
    alphas = strengths(nodes)[inner]
    order = inner[np.argsort(-alphas, kind="stable")]
    stops = np.append(0, np.flatnonzero(np.diff(np.sort(alphas)[::-1], append=-1)) + 1)  # Equal strengths go together.
    leaves = (1 + np.append(0, (nodes.branches[order] - 1).cumsum()))[stops]
    curves = {"training": (stats.loss if model.is_regression else stats.errors / len(model.targets)) / stats.weight[0]}
    if held_out:
        losses, weight = node_losses(model, held_out)
        curves["held out"] = losses / weight / len(model.targets)
    with new_axes(output) as axes:
        for (name, losses), colour in zip(curves.items(), [BLUE, ORANGE], strict=False):
            saved = np.append(0, nodes.decrease(losses)[order].cumsum())[stops]
            means = (losses[0] - saved).clip(min=0)
            errors = model.criterion.error(means) if model.is_regression else 100 * means
            axes.plot(leaves, errors, color=colour, label=name, marker="o" if len(stops) < 40 else "", markersize=4)
        if held_out:
            best = leaves[errors.round(9).argmin()]
            axes.axvline(best, color="grey", linestyle=":", label=f"lowest at {best:,} leaves")
        axes.set(xscale="log", xlabel="leaves", ylabel=_error_label(model), ylim=(0, None))
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.xaxis.set_minor_formatter("{x:,.0f}" if leaves[-1] < 30 else "")
        axes.set_title(f"Error of {Wording(model).targets} along the pruning path")
        axes.legend(frameon=False)
    return None if output else axes.figure


def _error_label(model: Model) -> str:
    """Return the name of the error that the pruning plot shows, with its unit where it is known."""
    if not model.is_regression:
        return "error, %"
    dtype, name = model.targets[0].dtype, Wording(model).error_name
    return f"{name}, {tick_name(dtype)}" if len(model.targets) == 1 and pa.types.is_temporal(dtype) else name
