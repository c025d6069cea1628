"""The summary of a forest or of boosted trees, as text."""

from collections.abc import Iterator

from bigtree.export.text.terminal import wrapped, wrapped_after
from bigtree.export.wording import Wording, readable
from bigtree.tree.boosting import LOSSES
from bigtree.tree.model import Model

LABEL_WIDTH = 13


def ensemble_lines(model: Model, width: int | None = None) -> Iterator[str]:
    """Yield what `bigtree show` says of a whole ensemble, in lines of at most `width` columns."""
    columns = f"columns      {len(model.features):,} learned from, {len(model.tested_features):,} used"
    settings = ", ".join(f"{name} {readable(str(value))}" for name, value in sorted(model.settings.items()))
    lines = [task_line(model), columns, *size_lines(model), f"settings     {settings}"]
    yield from wrapped_after(LABEL_WIDTH, lines, width)
    yield ""
    yield from wrapped(f"For one tree, add --tree N, from 0 to {len(model.trees) - 1}.", width)


def task_line(model: Model) -> str:
    """Return the line that says what a model predicts."""
    if model.experiment:
        return f"task         uplift: the {Wording(model).targets}"
    widths = " and ".join(f"{target.width:,}" for target in model.targets)
    classes = "" if model.is_regression else f", {widths} classes"
    return f"task         {model.task} of {', '.join(readable(target.name) for target in model.targets)}{classes}"


def size_lines(model: Model) -> Iterator[str]:
    """Yield the lines that give an ensemble's rounds, trees, nodes and depth."""
    if model.boosting:
        rounds, losses, title = (
            model.settings["trees"],
            model.boosting.held_out_losses,
            LOSSES[model.boosting.loss].title,
        )
        held_out = (
            f", with a held-out {title} of {losses[rounds]:.4g} (baseline {losses[0]:.4g})" if losses[rounds:] else ""
        )
        yield f"rounds       {rounds:,}{held_out}"
    yield f"trees        {len(model.trees):,}"
    yield f"nodes        {model.node_count:,} in all, {_span(model.overview.nodes)} in a tree"
    yield f"depth        {_span(model.overview.depths)}"


def _span(numbers: list[int]) -> str:
    return f"{min(numbers):,} to {max(numbers):,}" if min(numbers) < max(numbers) else f"{numbers[0]:,}"
