"""The closing summary of a run, and the evaluation of a tree, as lines for people to read."""

from collections.abc import Iterator
from typing import Any

from bigtree.api import Tree
from bigtree.export.text import readable

_NAMES_SHOWN = 10
_LARGEST_MATRIX = 30


def summary_lines(tree: Tree, target: str, output: str) -> Iterator[str]:
    summary = tree.summary
    assert summary is not None
    unlabelled = f" ({summary.unlabelled_rows:,} more have no label and were left out)"
    tested = [readable(name) for name, share in tree.feature_importances.items() if share]
    yield f"Saved {output}"
    yield f"  task         classification of {readable(target)}, {len(tree.classes):,} classes"
    yield f"  rows         {summary.rows:,}{unlabelled if summary.unlabelled_rows else ''}"
    yield f"  columns      {len(tree.features):,} learned from, {len(tested):,} used{_some(tested)}"
    for name, reason in summary.left_out.items():
        yield f"  left out     {readable(name)} ({readable(reason)})"
    yield f"  nodes        {summary.grown_nodes:,} grown, {tree.node_count:,} after pruning, depth {tree.depth}"
    yield f"  time         {summary.seconds:,.1f} s"
    yield f"  peak memory  {summary.peak_memory >> 20:,} MiB of {summary.memory_budget >> 20:,} MiB"
    if summary.peak_memory_by_worker:
        yield f"  on a worker  {max(summary.peak_memory_by_worker.values()) >> 20:,} MiB"


def evaluation_lines(metrics: dict[str, Any]) -> Iterator[str]:
    yield f"rows      {metrics['rows']:,}"
    if metrics["unlabelled_rows"]:
        yield f"          {metrics['unlabelled_rows']:,} more have no label and were left out"
    if metrics["unseen_class_rows"]:
        yield f"          {metrics['unseen_class_rows']:,} are of classes that training never saw, and count as errors"
    yield f"nodes     {metrics['nodes']:,}"
    yield f"accuracy  {metrics['accuracy']:.2%} (majority baseline {metrics['baseline']:.2%})"
    yield f"log loss  {metrics['log_loss']:.4f}"
    if metrics.get("auc") is not None:
        yield f"AUC       {metrics['auc']:.4f}"

    classes = [readable(str(each).lower() if isinstance(each, bool) else str(each)) for each in metrics["classes"]]
    scores = zip(classes, metrics["confusion"], metrics["precision"], metrics["recall"], strict=True)
    yield ""
    yield from _table(
        ["class", "rows", "precision", "recall"],
        *([name, f"{sum(row):,}", _percent(precision), _percent(recall)] for name, row, precision, recall in scores),
    )
    yield ""
    if len(classes) > _LARGEST_MATRIX:
        yield "The confusion matrix is too wide to print; --json has it."
    else:
        rows = ([name, *(f"{n:,}" for n in row)] for name, row in zip(classes, metrics["confusion"], strict=True))
        yield from _table(["actual \\ predicted", *classes], *rows)


def _some(names: list[str]) -> str:
    return ": " * bool(names) + ", ".join(names[:_NAMES_SHOWN] + ["..."] * (len(names) > _NAMES_SHOWN))


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.2%}"


def _table(*rows: list[str]) -> Iterator[str]:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for name, *cells in rows:
        yield "  ".join([name.ljust(first), *map(str.rjust, cells, widths)])
