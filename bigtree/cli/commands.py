"""The commands. Each imports its heavy libraries itself, so that `--help` is quick."""

import gc
import sys
import warnings
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import bigtree
from bigtree.cli.app import app, exit_if_unmet, load_model, print_lines, print_result, protect, warn_of
from bigtree.cli.parameters import OUTPUT, AsJson, Data, ModelFile, Quiet, Targets, taking
from bigtree.errors import BigtreeError, UnknownValuesWarning
from bigtree.export import FORMAT_HELP, export_chunks, format_named, with_data, write_export
from bigtree.options import checked, flag
from bigtree.params import (
    METHOD,
    BudgetOptions,
    EvaluateOptions,
    ExportOptions,
    FoldOptions,
    InspectOptions,
    PlotOptions,
    PruneOptions,
    RefitOptions,
    TrainOptions,
    ViewOptions,
)

if TYPE_CHECKING:
    from bigtree.tree.model import Model

_BYTES_TO_MEASURE = 300  # a node, for its figures on held-out rows


@app.command()
@taking(TrainOptions)
def train(
    data: Data,
    target: Targets,
    output: Annotated[str | None, OUTPUT] = None,
    report: Annotated[str | None, Option(metavar="FILE", help="Record the run, as JSON.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only print the plan, from a small sample.")] = False,
    quiet: Quiet = False,
    **options: Any,
) -> None:
    """Grow a tree, a forest or boosted trees, and save it as JSON."""
    from bigtree.cli.display import display
    from bigtree.cli.reports import say_saved, summary_lines

    protect([output, report], options)
    if dry_run:
        print_lines([str(bigtree.train(data, target, dry_run=True, **options))])
        return
    if output is None:
        raise BigtreeError("Say where to save the tree, with -o FILE.")
    with display(quiet) as progress:
        tree = bigtree.train(data, target, progress=progress, **options)
        tree.save(output)
        if report is not None:
            tree.save_report(report)
    if not quiet:
        say_saved(output, summary_lines(tree))


@app.command()
@taking(FoldOptions, without=["test_fraction"])
def cv(
    data: Data,
    target: Targets,
    folds: Annotated[int, Option(metavar="N", help="How many are scored.")] = 10,
    as_json: AsJson = False,
    quiet: Quiet = False,
    **options: Any,
) -> None:
    """Measure some options by cross-validation."""
    from bigtree.cli.display import display
    from bigtree.cli.reports import fold_lines

    with display(quiet) as progress:
        scores = bigtree.cv(data, target, folds=folds, progress=progress, **options)
    print_result(scores, as_json, fold_lines(scores))


@app.command()
@taking(PruneOptions, method=METHOD)
def prune(
    model_file: ModelFile,
    output: Annotated[str | None, OUTPUT] = None,
    data: Annotated[
        list[str] | None,
        Option("--data", metavar="DATA", help="Held-out rows; for pessimistic, the training rows. Repeat it for more."),
    ] = None,
    path: Annotated[bool, Option("--path", help="Only print what each --ccp-alpha would leave.")] = False,
    quiet: Quiet = False,
    **options: Any,
) -> None:
    """Make a saved tree smaller."""
    from bigtree.cli.reports import path_lines, pruned_lines, say_saved

    if path == (output is not None):
        raise BigtreeError("Say where to save the tree with -o FILE, or else ask for --path.")
    protect([output], options)
    tree = load_model(model_file, options)
    if output is None:
        print_lines(path_lines(tree))
        return
    pruned = tree.prune(data=data, **options)
    pruned.save(output)
    if not quiet:
        say_saved(output, pruned_lines(tree, pruned))


@app.command()
@taking(RefitOptions)
def refit(
    model_file: ModelFile, data: Data, output: Annotated[str, OUTPUT], quiet: Quiet = False, **options: Any
) -> None:
    """Keep a model's splits, and count its nodes anew."""
    from bigtree.cli.display import display
    from bigtree.cli.reports import refitted_lines, say_saved

    protect([output], options)
    before = load_model(model_file, options)
    with display(quiet) as progress:
        after = before.refit(data, progress=progress, **options)
        after.save(output)
    if not quiet:
        say_saved(output, refitted_lines(before.model, after.model))


@app.command()
@taking(InspectOptions)
def explain(
    model_file: ModelFile,
    data: Data,
    node: Annotated[int, Option(metavar="N", help="Its number, as 'bigtree show' gives it.")] = 0,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Print each column's best split of one node."""
    from bigtree.cli.display import display
    from bigtree.cli.reports import explanation_lines

    with display() as progress:
        splits = load_model(model_file, options).explain(data, node, progress=progress, **options)
    print_result(splits, as_json, explanation_lines(splits))


def _viewed(model_file: str, given: dict[str, Any]) -> "Model":
    """Load a model to show or export. Only reading `--data` has a memory budget."""
    if "data" in given:
        return load_model(model_file, given, _BYTES_TO_MEASURE).model
    from bigtree.storage.location import Location
    from bigtree.tree.file.model_file import load

    return load(Location.of(model_file))


@app.command()
@taking(ViewOptions)
def show(model_file: ModelFile, **options: Any) -> None:
    """Print a tree, or the summary of several, and the importance of its columns."""
    gc.disable()  # Imports and a model make many objects, and no garbage.
    from bigtree.export.text.ensemble_text import ensemble_lines
    from bigtree.export.text.indented import importance_lines, tree_lines
    from bigtree.export.text.terminal import terminal_width

    given = checked(options, ViewOptions)
    needs_tree = next((flag(name) for name in ("max_depth", "data") if name in given), None)
    model = _viewed(model_file, given).chosen(given.get("tree"), needs_tree)
    model, width = with_data(model.deciding(given), given), terminal_width(sys.stdout)
    print_lines(ensemble_lines(model, width) if model.is_ensemble else tree_lines(model, given.get("max_depth"), width))
    if importances := list(importance_lines(model, width)):
        print_lines(["", "Importance:", *importances])


@app.command()
@taking(EvaluateOptions)
def evaluate(
    model_file: ModelFile,
    data: Data,
    require: Annotated[
        list[str] | None,
        Option(metavar="TEST", help='Exit with 3 unless this holds, such as "auc>=0.8". Repeat it for more.'),
    ] = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Measure a model on labelled rows."""
    from bigtree.cli.display import display
    from bigtree.cli.reports import evaluation_lines, leaf_lines, permutation_lines
    from bigtree.evaluation.requirements import Requirement

    tree, given = load_model(model_file, options), checked(options, EvaluateOptions)
    model = tree.model.deciding(given)
    requirements = [Requirement.of(text, model) for text in require or []]
    with (
        display() as progress,
        warnings.catch_warnings(action="ignore", category=UnknownValuesWarning),
    ):
        metrics = tree.evaluate(data, progress=progress, **options)
    lines = chain(evaluation_lines(metrics), permutation_lines(metrics), leaf_lines(model, metrics))
    print_result(metrics, as_json, lines)
    warn_of(metrics["unknown_values"])
    exit_if_unmet(requirements, model, metrics)


@app.command()
@taking(ExportOptions)
def export(
    model_file: ModelFile,
    format: Annotated[str, Option(metavar="NAME", help=FORMAT_HELP)],
    output: Annotated[str | None, OUTPUT] = None,
    **options: Any,
) -> None:
    """Write a model as rules, a table, SQL, Python, ONNX, a flowchart or a page."""
    from bigtree.export.text.terminal import fitted, terminal_width
    from bigtree.storage.location import Location
    from bigtree.storage.output import replacing

    given = checked(options, ExportOptions)
    model = _viewed(model_file, given)
    protect([output], given, model_file)
    if output is not None:
        with replacing(Location.of(output)) as file:
            write_export(model, format, given, file, output)
        return
    if format_named(format).is_binary:
        raise BigtreeError(f"Say where to save the {format}, with -o FILE.")
    chunks = export_chunks(model, format, given)
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    if format_named(format).wraps and (width := terminal_width(sys.stdout)):
        print_lines(fitted("".join(chunks).splitlines(), width))
    else:
        print_lines(chunks, end="")


@app.command()
@taking(PlotOptions)
def plot(
    kind: Annotated[str, Argument(metavar="boundary|importance|pruning|loss|qini")],
    model_file: ModelFile,
    output: Annotated[str, Option("--output", "-o", metavar="FILE", help="A .png, .svg or .pdf file.")],
    data: Annotated[list[str] | None, Argument(metavar="[DATA]...", help="Points, or held-out rows.")] = None,
    x: Annotated[str | None, Option("--x", metavar="COLUMN", help="[default: the most important]")] = None,
    y: Annotated[str | None, Option("--y", metavar="COLUMN", help="[default: the next]")] = None,
    **options: Any,
) -> None:
    """Draw decision regions, importances, error along the pruning path, loss by round, or the Qini curve."""
    tree = load_model(model_file, options)
    protect([output], options, model_file)
    tree.plot(kind, output, data or None, x=x, y=y, **options)


@app.command("compile")
@taking(BudgetOptions)
def compile_kernels(quiet: Quiet = False, **options: Any) -> None:
    """Compile every kernel, for a container image."""
    from bigtree.cli.display import display, say
    from bigtree.runtime.resources import Resources
    from bigtree.training.compiling.precompile import install_kernels

    given = checked(options, BudgetOptions)
    with display(quiet) as progress:
        folders = install_kernels(Resources.local(given.get("memory"), given.get("threads")), progress)
    if not quiet:
        say("\n".join(f"The kernels are in {folder.path}" for folder in folders))
