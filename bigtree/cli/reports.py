"""The reports of the command line, as lines for people to read."""

from collections.abc import Iterator
from statistics import stdev
from typing import Any

from bigtree.api import Forest, Tree
from bigtree.evaluation.metrics import SCORES, Metrics
from bigtree.export.forest_text import size_lines, task_line
from bigtree.export.wording import Wording, number_text, readable
from bigtree.tree.criteria import CRITERIA
from bigtree.tree.model import Model
from bigtree.tree.unknown_values import warning_sentences

_NAMES_SHOWN = 10
_BRANCHES_SHOWN = 30
_LARGEST_MATRIX = 30  # the most classes for which the confusion matrix is printed
_GAINS = ("accuracy", "r2")  # The other scores of permutation are losses.
_TITLES = {
    "log_loss": "log loss",
    "auc": "AUC",
    "pr_auc": "PR-AUC",
    "lift": "lift 10%",
    "lift_1": "lift 1%",
    "mse": "MSE",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R2",
}


def summary_lines(tree: Tree | Forest, output: str) -> Iterator[str]:
    """Yield the report of `bigtree train` on a model that was saved as `output`."""
    summary = tree.summary
    assert summary is not None
    tested = [readable(name) for name, share in tree.feature_importances.items() if share]
    yield f"Saved {output}"
    yield f"  {task_line(tree.model)}"
    yield f"  rows         {summary.rows:,}"
    for rows, why in (
        (summary.held_out_rows, "were held out"),
        (summary.unlabelled_rows, "have no label and were left out"),
        (summary.weightless_rows, "have no weight and were left out"),
    ):
        if rows:
            yield f"               {rows:,} more {why}"
    yield f"  columns      {len(tree.features):,} learned from, {len(tested):,} used{_first_names(tested)}"
    for name, reason in summary.left_out.items():
        yield f"  left out     {readable(name)} ({readable(reason)})"
    for name, reason in summary.likely_leaks.items():
        yield f"  likely leak  {readable(name)} ({reason})"
    if isinstance(tree, Forest):
        yield from (f"  {line}" for line in size_lines(tree.model))
        if summary.scored_trees is not None and summary.scored_trees < len(tree.trees):
            yield f"  scored       only the first {summary.scored_trees:,} trees; a larger --memory would hold them all"
    else:
        yield f"  nodes        {summary.grown_nodes:,} grown, {tree.node_count:,} after pruning, depth {tree.depth}"
        yield from _alpha_lines(tree)
    for name, scores in (
        ("out of bag", summary.out_of_bag),
        ("validation", summary.validation),
        ("test", summary.test),
    ):
        if scores:
            shown = [
                f"{_TITLES.get(metric, metric)} {_score(metric, scores[metric])}"
                for metric in ("accuracy", "auc", "mse", "r2")
                if scores.get(metric) is not None
            ]
            yield f"  {name:13}{', '.join(shown)}, on {scores['rows']:,} rows"
            yield from (f"  {'':13}{sentence}" for sentence in warning_sentences(scores["unknown_values"]))
    yield f"  time         {summary.seconds:,.1f} s"
    yield f"  peak memory  {summary.peak_memory >> 20:,} MiB of {summary.memory_budget >> 20:,} MiB"
    if summary.peak_memory_by_worker:
        yield f"  on a worker  {max(summary.peak_memory_by_worker.values()) >> 20:,} MiB"


def pruned_lines(before: Tree | Forest, tree: Tree, output: str) -> Iterator[str]:
    """Yield the report of `bigtree prune`, which compares the tree with the one before."""
    yield f"Saved {output}"
    yield f"  nodes        {before.node_count:,} before, {tree.node_count:,} now, {tree.leaf_count:,} of them leaves"
    yield from _alpha_lines(tree)
    if tree.settings.get("subtree_raising") is False:
        yield "  raising      no subtree was raised; that needs the training rows, in --data"


def path_lines(tree: Tree | Forest) -> Iterator[str]:
    """Yield the cost-complexity path as a table."""
    steps = zip(*(array.tolist() for array in tree.pruning_path()), strict=True)
    rows = ([f"{alpha:.10g}", f"{leaves:,}", f"{impurity:.6g}"] for alpha, impurity, leaves in steps)
    return _table(["ccp_alpha", "leaves", "impurity"], *rows)


def fold_lines(scores: Metrics) -> Iterator[str]:
    """Yield the scores of cross-validation as a table: each fold's, their mean, and their standard deviation."""
    folds, names = scores["folds"], [name for name in SCORES if scores.get(name) is not None]

    def cells(metrics: Metrics) -> list[str]:
        sizes = [number_text(metrics[size]) for size in ("rows", "nodes")]
        return sizes + [_score(name, metrics.get(name)) for name in names]

    known = {name: [fold[name] for fold in folds if fold[name] is not None] for name in ["rows", "nodes", *names]}
    return _table(
        ["fold", "rows", "nodes", *(_TITLES.get(name, name) for name in names)],
        *([str(number), *cells(fold)] for number, fold in enumerate(folds, 1)),
        ["mean", *cells(scores)],
        ["std", *cells({name: stdev(values) for name, values in known.items() if len(values) > 1})],
    )


def explanation_lines(explanation: dict[str, Any]) -> Iterator[str]:
    """Yield the report of `bigtree explain`: a node, and each column's best split of it."""
    measure, impurity = CRITERIA[explanation["criterion"]].measure, _fixed(explanation["impurity"])
    yield f"Node {explanation['node']}: {_rows_and_weight(explanation)}, {measure} {impurity}"
    yield ""
    rows = [["column", "impurity", "gain", "gain ratio"]]
    for column in explanation["columns"]:
        name = readable(column["column"]) + (" (chosen)" if column["column"] == explanation["chosen"] else "")
        rows.append([name, *(_fixed(column[key]) for key in ("impurity", "gain", "gain_ratio"))])
        for branch in column["branches"][:_BRANCHES_SHOWN]:
            rows.append([f"  {branch['condition']}: {_rows_and_weight(branch)}", _fixed(branch["impurity"]), "", ""])
        if more := len(column["branches"][_BRANCHES_SHOWN:]):
            rows.append([f"  and {more:,} more branches", "", "", ""])
    yield from map(str.rstrip, _table(*rows))


def evaluation_lines(metrics: Metrics) -> Iterator[str]:
    """Yield the report of `bigtree evaluate`."""
    yield f"rows      {metrics['rows']:,}"
    if metrics["unlabelled_rows"]:
        yield f"          {metrics['unlabelled_rows']:,} more have no label and were left out"
    if "trees" in metrics:
        yield f"trees     {metrics['trees']:,}"
    yield f"nodes     {metrics['nodes']:,}"
    yield from _score_lines(metrics)
    for name, target_metrics in metrics.get("targets", {}).items():
        yield from ["", f"target    {readable(name)}", *_score_lines(target_metrics)]


def permutation_lines(metrics: Metrics) -> Iterator[str]:
    """Yield a table of how much shuffling each column makes the scores worse, if the metrics say."""
    if by_column := metrics.get("permutation"):
        names = list(next(iter(by_column.values())))
        yield ""
        yield from _table(
            ["if shuffled", *(f"{_TITLES.get(name, name)} {'falls' if name in _GAINS else 'rises'}" for name in names)],
            *([readable(column), *map(_score, names, scores.values())] for column, scores in by_column.items()),
        )


def leaf_lines(model: Model, metrics: Metrics) -> Iterator[str]:
    """Yield a table of the leaves, if the metrics have them. Those whose share has changed the most come first."""
    if "leaves" not in metrics:
        return
    words, error = Wording(model), _fixed if model.is_regression else _percent

    def cells(leaf: Metrics, prefix: str) -> list[str]:
        return [f"{leaf[prefix + 'rows']:,}", _percent(leaf[prefix + "share"]), error(leaf[prefix + "error"])]

    yield ""
    yield from _table(
        ["leaf", "prediction", "rows", "share", "error", "training rows", "share", "error"],
        *(
            [str(leaf["leaf"]), words.prediction(leaf["leaf"]), *cells(leaf, ""), *cells(leaf, "training_")]
            for leaf in sorted(metrics["leaves"], key=lambda leaf: -abs(leaf["share"] - leaf["training_share"]))
        ),
    )


def _score_lines(metrics: Metrics) -> Iterator[str]:
    """Yield the scores of one target, or the means of several."""
    if "positive" in metrics:
        yield f"positive  {_class_name(metrics['positive'])}"
    for name in SCORES:
        if name != "baseline" and metrics.get(name) is not None:
            baseline = f" (majority baseline {metrics['baseline']:.2%})" if name == "accuracy" else ""
            yield f"{_TITLES.get(name, name):10}{_score(name, metrics[name])}{baseline}"
    if metrics.get("unseen_class_rows"):
        yield f"          {metrics['unseen_class_rows']:,} rows of classes unseen in training count as errors"
    if "classes" in metrics:
        yield from _class_lines(metrics)


def _class_lines(metrics: Metrics) -> Iterator[str]:
    """Yield each class's precision and recall, and the confusion matrix."""
    classes = list(map(_class_name, metrics["classes"]))
    scores = zip(classes, metrics["confusion"], metrics["precision"], metrics["recall"], strict=True)
    yield ""
    yield from _table(
        ["class", "rows", "precision", "recall"],
        *(
            [name, number_text(sum(row)), _percent(precision), _percent(recall)]
            for name, row, precision, recall in scores
        ),
    )
    yield ""
    if len(classes) > _LARGEST_MATRIX:
        yield "The confusion matrix is too wide to print; --json has it."
    else:
        rows = ([name, *map(number_text, row)] for name, row in zip(classes, metrics["confusion"], strict=True))
        yield from _table(["actual \\ predicted", *classes], *rows)


def _class_name(literal: Any) -> str:
    return readable(str(literal).lower() if isinstance(literal, bool) else str(literal))


def _alpha_lines(tree: Tree) -> list[str]:
    return [f"  ccp_alpha    {tree.settings['ccp_alpha']:.6g}"] if "ccp_alpha" in tree.settings else []


def _score(name: str, score: float | None) -> str:
    """Return a score as text: a percentage for accuracies, and otherwise a number."""
    return _percent(score) if name in ("accuracy", "baseline") else _fixed(score)


def _fixed(number: float | None) -> str:
    """Return a number with four decimals or, if it is very large or very small, as `number_text` does."""
    if number is None:
        return "-"
    return f"{number:.4f}" if 1e-3 <= abs(number) < 1e3 or not number else number_text(number)


def _rows_and_weight(rows: dict[str, Any]) -> str:
    weight = f" of weight {number_text(rows['weight'])}" if rows["weight"] != rows["rows"] else ""
    return f"{rows['rows']:,} row{'s' * (rows['rows'] != 1)}{weight}"


def _first_names(names: list[str]) -> str:
    """Return a colon and the first few names, or nothing if there are none."""
    shown = [*names[:_NAMES_SHOWN], "..."] if len(names) > _NAMES_SHOWN else names
    return f": {', '.join(shown)}" if names else ""


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.2%}"


def _table(*rows: list[str]) -> Iterator[str]:
    """Yield rows of cells as aligned lines. The first column is flush left, and the others are flush right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for name, *cells in rows:
        yield "  ".join([name.ljust(first), *map(str.rjust, cells, widths)])
