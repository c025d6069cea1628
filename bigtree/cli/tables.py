"""The tables of the command line's reports, and the numbers in them."""

import sys
from collections.abc import Iterator
from itertools import accumulate

from bigtree.export.text.terminal import terminal_width, text_width, wrapped
from bigtree.export.wording import number_text, percent_text

TITLES = {
    "log_loss": "log loss",
    "auc": "AUC",
    "pr_auc": "PR-AUC",
    "lift": "lift 10%",
    "lift_1": "lift 1%",
    "mse": "MSE",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R2",
    **dict.fromkeys(["poisson_deviance", "gamma_deviance", "tweedie_deviance"], "deviance"),
    "pinball_loss": "pinball",
    "qini": "Qini",
}


def score_text(name: str, score: float | None) -> str:
    """Return a score as text: a percentage for accuracies, and otherwise a number."""
    return percent(score) if name in ("accuracy", "baseline") else fixed(score)


def fixed(number: float | None) -> str:
    """Return a number with four decimals or, if it is very large or very small, as `number_text` does."""
    if number is None:
        return "-"
    return f"{number:.4f}" if 1e-3 <= abs(number) < 1e3 or not number else number_text(number)


def percent(share: float | None) -> str:
    """Return a share as a percentage, or a dash if there is none."""
    return "-" if share is None else percent_text(share, decimals=2, digits=1)


def table_lines(*rows: list[str]) -> Iterator[str]:
    """Yield rows of cells as aligned lines. The first column is flush left, and the others are flush right.

    On a terminal that is too narrow, the first column is wrapped, and the last ones go on in another table below.
    """
    first, *widths = (max(map(text_width, column)) for column in zip(*rows, strict=True))
    shown = len(widths)
    if columns := terminal_width(sys.stdout):
        first = min(first, max(columns // 3, columns - sum(widths) - 2 * shown))
        shown = max(1, sum(end <= columns - first for end in accumulate(width + 2 for width in widths)))
    for name, *cells in rows:
        *above, last = wrapped(name, first, hanging="    ")
        padded = (" " * (width - text_width(cell)) + cell for cell, width in zip(cells[:shown], widths, strict=False))
        yield from [*above, "  ".join([last + " " * (first - text_width(last)), *padded])]
    if shown < len(widths):
        yield ""
        yield from table_lines(*([name, *cells[shown:]] for name, *cells in rows))
