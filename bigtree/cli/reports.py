"""The reports of the command line, as lines for people to read."""

import sys
from collections.abc import Iterable, Iterator
from statistics import stdev
from typing import Any

from bigtree.api import Tree
from bigtree.api.loading import AnyModel
from bigtree.cli.display import say
from bigtree.cli.tables import TITLES, fixed, percent, score_text, table_lines
from bigtree.errors import without_secrets
from bigtree.evaluation.metrics import BASELINES, Metrics
from bigtree.evaluation.own_losses import own_losses
from bigtree.export.text.ensemble_text import LABEL_WIDTH, size_lines, task_line
from bigtree.export.text.terminal import terminal_width, wrapped, wrapped_after
from bigtree.export.wording import Wording, error_text, number_text, readable
from bigtree.options import flag
from bigtree.tree.criteria import CRITERIA
from bigtree.tree.literals import literal_text
from bigtree.tree.model import Model
from bigtree.tree.predict.unknown_values import warning_sentences

_NAMES_SHOWN = 10
_BRANCHES_SHOWN = 30
_LARGEST_MATRIX = 30  # the most classes for which the confusion matrix is printed
_GAINS = ("accuracy", "r2")  # The other scores of permutation are losses.


def say_saved(output: str, lines: Iterable[str]) -> None:
    """Write to standard error the name of a saved model and, indented, some lines about it."""
    fitted = wrapped_after(2 + LABEL_WIDTH, (f"  {line}" for line in lines), terminal_width(sys.stderr))
    say("\n".join([f"Saved {without_secrets(output)}", *fitted]))


def summary_lines(tree: AnyModel) -> Iterator[str]:
    """Yield the report of `bigtree train`."""
    summary = tree.summary
    assert summary is not None
    tested = [readable(name) for name, share in tree.feature_importances.items() if share]
    yield task_line(tree.model)
    for name in map(readable, summary.numbers_as_classes):
        yield f"{'':13}the numbers of {name} were taken for classes; for counts or amounts, give --task regression"
    yield f"rows         {summary.rows:,}"
    for rows, why in (
        (summary.held_out_rows, "were held out"),
        (summary.unlabelled_rows, f"have no label{' or no arm' * bool(summary.arm_rows)} and were left out"),
        (summary.weightless_rows, "have no weight and were left out"),
    ):
        if rows:
            yield f"             {rows:,} more {why}"
    if summary.arm_rows:
        (control, control_rows), (treated, treated_rows) = ((readable(arm), n) for arm, n in summary.arm_rows.items())
        yield f"arms         {treated_rows:,} treated ({treated}), {control_rows:,} control ({control})"
        if tree.depth:
            yield f"{'':13}two thirds of the rows chose a tree's splits, and the others gave its effects"
    if summary.not_random:
        yield f"not random   the arms differ in their columns, so effects may be false: {summary.not_random}"
    yield f"columns      {len(tree.features):,} learned from, {len(tested):,} used{_first_names(tested)}"
    for name, reason in summary.left_out.items():
        yield f"left out     {readable(name)} ({readable(reason)})"
    for name, reason in summary.likely_leaks.items():
        yield f"likely leak  {readable(name)} ({readable(reason)})"
    for name, values in summary.absent_categories.items():
        yield f"no rows      have {readable(name)} {readable(', '.join(values))}, which --start-from lists"
    if summary.long_lists:
        name, listed = max(summary.long_lists.items(), key=lambda column: column[1])
        yield f"long rules   a split lists {listed:,} categories of {readable(name)}; try --max-categories 5"
    if summary.likely_counts:
        column = readable(summary.likely_counts)
        yield f"weights      look like counts; if each row stands for so many, give --count {column} in their place"
    if summary.chosen:
        sample = f", on {summary.pilot_rows:,} rows" * bool(summary.pilot_rows)
        yield f"pilot        chose {' '.join(map(_as_flag, summary.chosen.items()))}{sample}"
    if not isinstance(tree, Tree):
        yield from size_lines(tree.model)
        if summary.scored_trees is not None and summary.scored_trees < len(tree.trees):
            yield f"scored       by only {summary.scored_trees:,} of the trees; a larger --memory would hold them all"
    else:
        yield f"nodes        {summary.grown_nodes:,} grown, {tree.node_count:,} after pruning, depth {tree.depth}"
        yield from _alpha_lines(tree)
    # A boosted model is judged by the loss that it lowers.
    own = list(own_losses(tree.model)) if tree.model.boosting or tree.model.quantiles else []
    shown_metrics = own if own and tree.model.boosting else ["accuracy", "auc", "rmse", "r2", "qini", "gain", *own]
    for name, scores in (
        ("out of bag", summary.out_of_bag),
        ("validation", summary.validation),
        ("test", summary.test),
    ):
        if scores:
            shown = [
                f"{TITLES.get(metric, metric)} {_with_baseline(metric, scores)}"
                for metric in shown_metrics
                if scores.get(metric) is not None
            ]
            yield f"{name:13}{', '.join(shown)}, on {scores['rows']:,} rows"
            yield from (f"{'':13}{sentence}" for sentence in warning_sentences(scores["unknown_values"]))
    yield f"time         {summary.seconds:,.1f} s"
    yield f"peak memory  {summary.peak_memory >> 20:,} MiB of {summary.memory_budget >> 20:,} MiB"
    if summary.peak_memory_by_worker:
        yield f"on a worker  {max(summary.peak_memory_by_worker.values()) >> 20:,} MiB"


def _as_flag(setting: tuple[str, Any]) -> str:
    """Return a setting as the command line would give it."""
    name, value = setting
    return flag(name if value else f"no_{name}") if isinstance(value, bool) else f"{flag(name)} {value}"


def pruned_lines(before: AnyModel, tree: Tree) -> Iterator[str]:
    """Yield the report of `bigtree prune`, which compares the tree with the one before."""
    yield f"nodes        {before.node_count:,} before, {tree.node_count:,} now, {tree.leaf_count:,} of them leaves"
    yield from _alpha_lines(tree)
    if tree.settings.get("subtree_raising") is False:
        yield "raising      no subtree was raised; that needs the training rows, in --data"


def refitted_lines(before: Model, after: Model) -> Iterator[str]:
    """Yield the report of `bigtree refit`: what it has changed besides the counts."""
    yield f"rows         {after.overview.roots.rows[0]:,}"
    if lost := before.node_count - after.node_count:
        lacking = "events" if after.settings["criterion"] == "poisson" else "rows"
        yield f"nodes        {after.node_count:,}; {lost:,} more were in subtrees without {lacking}"
    else:
        yield f"nodes        {after.node_count:,}"
    if empty := sum(int((nodes.stats.rows == 0).sum()) for nodes in after.trees):
        yield f"empty leaves {empty:,}, which predict as their parents do"
    if after.is_regression and (others := sum(int(nodes.inherits.sum()) for nodes in after.trees) - empty):
        yield f"no events    in {others:,} leaves, which predict as their parents do"
    for old, new in zip(before.targets, after.targets, strict=True):
        if new.width > old.width:
            yield f"new classes  {new.width - old.width:,} in {readable(new.name)}"


def path_lines(tree: AnyModel) -> Iterator[str]:
    """Yield the cost-complexity path as a table."""
    points = zip(*(array.tolist() for array in tree.pruning_path()), strict=True)
    rows = ([f"{alpha:.10g}", f"{leaves:,}", f"{impurity:.6g}"] for alpha, impurity, leaves in points)
    return table_lines(["ccp_alpha", "leaves", "impurity"], *rows)


def fold_lines(scores: Metrics) -> Iterator[str]:
    """Yield the scores of cross-validation as a table: each fold's, their mean and deviation, and the baselines."""
    folds, names = scores["folds"], [name for name in BASELINES if scores.get(name) is not None]

    def cells(metrics: Metrics) -> list[str]:
        sizes = [number_text(metrics[size]) for size in ("rows", "nodes")]
        return sizes + [score_text(name, metrics.get(name)) for name in names]

    known = {name: [fold[name] for fold in folds if fold[name] is not None] for name in ["rows", "nodes", *names]}
    yield from table_lines(
        ["fold", "rows", "nodes", *(TITLES.get(name, name) for name in names)],
        *([str(number), *cells(fold)] for number, fold in enumerate(folds, 1)),
        ["mean", *cells(scores)],
        ["std", *cells({name: stdev(values) for name, values in known.items() if len(values) > 1})],
        ["baseline", "", "", *(score_text(name, scores[BASELINES[name]]) for name in names)],
    )


def explanation_lines(explanation: dict[str, Any]) -> Iterator[str]:
    """Yield the report of `bigtree explain`: a node, and each column's best split of it."""
    measure, impurity = CRITERIA[explanation["criterion"]].measure, fixed(explanation["impurity"])
    heading = f"Node {explanation['node']}: {_rows_and_weight(explanation)}, {measure} {impurity}"
    yield from wrapped(heading, terminal_width(sys.stdout))
    yield ""
    rows = [["column", "impurity", "gain", "gain ratio"]]
    for column in explanation["columns"]:
        name = readable(column["column"]) + (" (chosen)" if column["column"] == explanation["chosen"] else "")
        rows.append([name, *(fixed(column[key]) for key in ("impurity", "gain", "gain_ratio"))])
        for branch in column["branches"][:_BRANCHES_SHOWN]:
            rows.append([f"  {branch['condition']}: {_rows_and_weight(branch)}", fixed(branch["impurity"]), "", ""])
        if more := len(column["branches"][_BRANCHES_SHOWN:]):
            rows.append([f"  and {more:,} more branches", "", "", ""])
    yield from map(str.rstrip, table_lines(*rows))


def evaluation_lines(metrics: Metrics) -> Iterator[str]:
    """Yield the report of `bigtree evaluate`."""
    yield f"rows      {metrics['rows']:,}"
    if metrics["unlabelled_rows"]:
        lacking = "no label or no arm" if "qini" in metrics else "no label"
        yield from _field("", f"{metrics['unlabelled_rows']:,} more have {lacking} and were left out")
    if "trees" in metrics:
        yield f"trees     {metrics['trees']:,}"
    yield f"nodes     {metrics['nodes']:,}"
    yield from _score_lines(metrics)
    for name, target_metrics in metrics.get("targets", {}).items():
        yield from ["", *_field("target", readable(name)), *_score_lines(target_metrics)]


def permutation_lines(metrics: Metrics) -> Iterator[str]:
    """Yield a table of how much shuffling each column makes the scores worse, if the metrics say."""
    if by_column := metrics.get("permutation"):
        names = list(next(iter(by_column.values())))
        yield ""
        yield from table_lines(
            ["if shuffled", *(f"{TITLES.get(name, name)} {'falls' if name in _GAINS else 'rises'}" for name in names)],
            *([readable(column), *map(score_text, names, scores.values())] for column, scores in by_column.items()),
        )


def leaf_lines(model: Model, metrics: Metrics) -> Iterator[str]:
    """Yield a table of the leaves, if the metrics have them. Those whose share has changed the most come first."""
    if "leaves" not in metrics:
        return
    words = Wording(model)
    title = words.error_name or "error"

    def error(loss: float | None) -> str:
        if loss is None or not model.is_regression:
            return percent(loss)
        size = model.criterion.error(loss)
        return error_text(model.targets[0], size) if len(model.targets) == 1 else number_text(size)

    def cells(leaf: Metrics, prefix: str) -> list[str]:
        return [f"{leaf[prefix + 'rows']:,}", percent(leaf[prefix + "share"]), error(leaf[prefix + "error"])]

    yield ""
    yield from table_lines(
        ["leaf", "prediction", "rows", "share", title, "training rows", "share", title],
        *(
            [str(leaf["leaf"]), words.prediction(leaf["leaf"]), *cells(leaf, ""), *cells(leaf, "training_")]
            for leaf in sorted(metrics["leaves"], key=lambda leaf: -abs(leaf["share"] - leaf["training_share"]))
        ),
    )


def _score_lines(metrics: Metrics) -> Iterator[str]:
    """Yield the scores of one target, or the means of several."""
    if "positive" in metrics:
        yield from _field("positive", _class_name(metrics["positive"]))
    for name in BASELINES:
        if metrics.get(name) is not None:
            yield from _field(TITLES.get(name, name), _with_baseline(name, metrics))
    if "treated_share" in metrics:
        share = percent(metrics["treated_share"])
        yield from _field("", f"per row, if the {share} with a positive effect are treated; the baseline treats all")
    if metrics.get("unseen_class_rows"):
        yield from _field("", f"{metrics['unseen_class_rows']:,} rows of classes unseen in training count as errors")
    if "classes" in metrics:
        yield from _class_lines(metrics)


def _class_lines(metrics: Metrics) -> Iterator[str]:
    """Yield each class's precision and recall, and the confusion matrix."""
    classes = list(map(_class_name, metrics["classes"]))
    scores = zip(classes, metrics["confusion"], metrics["precision"], metrics["recall"], strict=True)
    yield ""
    yield from table_lines(
        ["class", "rows", "precision", "recall"],
        *(
            [name, number_text(sum(row)), percent(precision), percent(recall)]
            for name, row, precision, recall in scores
        ),
    )
    yield ""
    if len(classes) > _LARGEST_MATRIX:
        yield from wrapped("The confusion matrix is too wide to print; --json has it.", terminal_width(sys.stdout))
    else:
        rows = ([name, *map(number_text, row)] for name, row in zip(classes, metrics["confusion"], strict=True))
        yield from table_lines(["actual \\ predicted", *classes], *rows)


def _field(label: str, text: str) -> list[str]:
    """Return a label and a text of `bigtree evaluate`, in lines that fit standard output."""
    return wrapped(text, terminal_width(sys.stdout), f"{label:10}", " " * 10)


def _with_baseline(name: str, metrics: Metrics) -> str:
    """Return a text such as "0.8120 (baseline 0.5000)"."""
    kind = "majority baseline" if name == "accuracy" else "baseline"
    return f"{score_text(name, metrics[name])} ({kind} {score_text(name, metrics[BASELINES[name]])})"


def _class_name(literal: Any) -> str:
    return readable(literal_text(literal))


def _alpha_lines(tree: Tree) -> list[str]:
    return [f"ccp_alpha    {tree.settings['ccp_alpha']:.6g}"] if "ccp_alpha" in tree.settings else []


def _rows_and_weight(rows: dict[str, Any]) -> str:
    weight = f" of weight {number_text(rows['weight'])}" if rows["weight"] != rows["rows"] else ""
    return f"{rows['rows']:,} row{'s' * (rows['rows'] != 1)}{weight}"


def _first_names(names: list[str]) -> str:
    """Return a colon and the first few names, or nothing if there are none."""
    shown = [*names[:_NAMES_SHOWN], "..."] if len(names) > _NAMES_SHOWN else names
    return f": {', '.join(shown)}" if names else ""
