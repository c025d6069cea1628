"""Commands and their options. Each imports its heavy libraries itself, so that `--help` is quick."""

import json
import os
import signal
import sys
from collections.abc import Iterable
from typing import Annotated, Any

import typer
from typer import Option

import bigtree
from bigtree.cli.parameters import (
    METHODS,
    OUTPUT,
    AsJson,
    Data,
    ModelFile,
    Quiet,
    Targets,
    UnusedWorkDir,
    WorkDir,
    columns,
    growth,
    holding_out,
    roles,
    runtime,
    strengths,
    taking,
)
from bigtree.errors import BigtreeError, TransientError, cause, without_secrets
from bigtree.lean import skip_unneeded

MISTAKE, WORTH_RETRYING = 2, 75  # exit codes; the second is EX_TEMPFAIL

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"bigtree {bigtree.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Exact decision trees on Parquet data larger than RAM."""


@app.command()
@taking(roles, growth, strengths, holding_out, runtime)
def train(
    data: Data,
    target: Targets,
    output: Annotated[str | None, OUTPUT] = None,
    test_fraction: Annotated[float | None, Option(metavar="X", help="Hold out this share, and score on it.")] = None,
    work_dir: WorkDir = None,
    report: Annotated[str | None, Option(metavar="FILE", help="Record the run, as JSON.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only print the plan, from a small sample.")] = False,
    quiet: Quiet = False,
    **options: Any,
) -> None:
    """Grow and prune a tree, and save it as JSON."""
    from bigtree.cli.display import display, say
    from bigtree.cli.reports import summary_lines

    options |= {"test_fraction": test_fraction, "work_dir": work_dir}
    _check_outputs([output, report], data + (options["validation"] or []))
    if dry_run:
        _print([str(bigtree.train(data, target, dry_run=True, **options))])
        return
    if output is None:
        raise BigtreeError("Say where to save the tree, with -o FILE.")
    with display(quiet) as progress:
        tree = bigtree.train(data, target, progress=progress, **options)
        tree.save(output)
        if report is not None:
            tree.save_report(report)
    if not quiet:
        say("\n".join(summary_lines(tree, without_secrets(output))))


@app.command()
@taking(roles, growth, strengths, holding_out, runtime)
def cv(
    data: Data,
    target: Targets,
    folds: Annotated[int, Option(metavar="N", help="Each has the same share of every class.")] = 10,
    as_json: AsJson = False,
    work_dir: WorkDir = None,
    quiet: Quiet = False,
    **options: Any,
) -> None:
    """Measure some settings by cross-validation."""
    from bigtree.cli.display import display
    from bigtree.cli.reports import fold_lines

    with display(quiet) as progress:
        scores = bigtree.cv(data, target, folds=folds, work_dir=work_dir, progress=progress, **options)
    _print([json.dumps(scores)] if as_json else fold_lines(scores))


@app.command()
@taking(strengths, runtime)
def prune(
    model_file: ModelFile,
    output: Annotated[str | None, OUTPUT] = None,
    method: Annotated[str | None, Option(metavar="NAME", help=f"{METHODS}  [default: mdl]")] = None,
    max_leaf_nodes: Annotated[int | None, Option(metavar="N", help="Keep the best subtree of so many leaves.")] = None,
    data: Annotated[
        list[str] | None,
        Option("--data", metavar="DATA", help="Held-out rows; for pessimistic, the training rows. Repeat it for more."),
    ] = None,
    path: Annotated[bool, Option("--path", help="Only print what each --ccp-alpha would leave.")] = False,
    work_dir: UnusedWorkDir = None,
    quiet: Quiet = False,
    **options: Any,
) -> None:
    """Make a saved tree smaller."""
    from bigtree.cli.display import say
    from bigtree.cli.reports import path_lines, pruned_lines

    if path == (output is not None):
        raise BigtreeError("Say where to save the tree with -o FILE, or else ask for --path.")
    _check_outputs([output], data or [])
    tree = _load(model_file, options)
    if output is None:
        _print(path_lines(tree))
        return
    pruned = tree.prune(method, data=data, max_leaf_nodes=max_leaf_nodes, **options)
    pruned.save(output)
    if not quiet:
        say("\n".join(pruned_lines(tree, pruned, without_secrets(output))))


@app.command()
@taking(runtime)
def explain(
    model_file: ModelFile,
    data: Data,
    node: Annotated[int, Option(metavar="N", help="Its number, as 'bigtree show' gives it.")] = 0,
    as_json: AsJson = False,
    work_dir: WorkDir = None,
    **options: Any,
) -> None:
    """Print each column's best split of one node."""
    from bigtree.cli.display import display
    from bigtree.cli.reports import explanation_lines

    with display(quiet=not sys.stderr.isatty()) as progress:
        found = _load(model_file, options).explain(data, node, work_dir=work_dir, progress=progress, **options)
    _print([json.dumps(found)] if as_json else explanation_lines(found))


@app.command()
def show(
    model_file: ModelFile,
    max_depth: Annotated[int | None, Option(metavar="N", min=0, help="Show no deeper than this.")] = None,
) -> None:
    """Print a tree and the importance of its columns."""
    from bigtree.export.text import importance_lines, tree_lines
    from bigtree.storage.location import Location
    from bigtree.tree.json_file import load

    model = load(Location.of(model_file))
    _print(tree_lines(model, max_depth))
    if importances := list(importance_lines(model)):
        _print(["", "Importance:", *importances])


@app.command()
@taking(runtime)
def evaluate(
    model_file: ModelFile,
    data: Data,
    weight: Annotated[str | None, Option(metavar="COLUMN", help="How much each row counts.")] = None,
    as_json: AsJson = False,
    work_dir: UnusedWorkDir = None,
    **options: Any,
) -> None:
    """Measure a tree on labelled rows."""
    from bigtree.cli.display import display
    from bigtree.cli.reports import evaluation_lines
    from bigtree.data.tables import open_data
    from bigtree.runtime.options import Runtime
    from bigtree.scoring import evaluate_files

    model = _load(model_file, options).model
    with display(quiet=not sys.stderr.isatty()) as progress:
        metrics = evaluate_files(model, open_data(data, None), weight, Runtime.of(options), progress)
    _print([json.dumps(metrics)] if as_json else evaluation_lines(metrics))


@app.command()
@taking(runtime)
def predict(
    model_file: ModelFile,
    data: Data,
    output: Annotated[str, OUTPUT],
    keep: Annotated[list[str] | None, columns("Copy this column to the output.")] = None,
    proba: Annotated[bool, Option("--proba", help="Add each class's probability.")] = False,
    leaf: Annotated[bool, Option("--leaf", help="Add the number of the leaf.")] = False,
    work_dir: UnusedWorkDir = None,
    quiet: Quiet = False,
    **options: Any,
) -> None:
    """Write a prediction for every row, in order, as Parquet."""
    from bigtree.cli.display import display
    from bigtree.data.tables import open_data
    from bigtree.runtime.options import Runtime
    from bigtree.scoring import write_predictions
    from bigtree.storage.location import Location
    from bigtree.storage.output import check_output

    model, target = _load(model_file, options).model, Location.of(output)
    with display(quiet) as progress:
        source = open_data(data, None)
        check_output(target, [Location.of(model_file), *source.locations])
        write_predictions(model, source, target, keep or [], proba, leaf, Runtime.of(options), progress)


def _load(model_file: str, options: dict[str, Any]) -> "bigtree.Tree":
    from bigtree.runtime.options import Runtime
    from bigtree.scoring import load_within
    from bigtree.storage.location import Location

    return bigtree.Tree(load_within(Location.of(model_file), Runtime.of(options)))


def _check_outputs(names: list[str | None], data: list[str]) -> None:
    from bigtree.data.files import find_files
    from bigtree.storage.location import Location
    from bigtree.storage.output import check_output

    outputs = [Location.of(each) for each in names if each is not None]
    inputs = find_files(map(Location.of, data)) if data else []
    for each in outputs:
        check_output(each, inputs)
    if len({each.identity for each in outputs}) < len(outputs):
        raise BigtreeError(f"--report and --output both name {outputs[0]}; choose another path for one.")


def _print(lines: Iterable[str]) -> None:
    try:
        sys.stdout.writelines(line + "\n" for line in lines)
        sys.stdout.flush()
    except BrokenPipeError:
        raise  # as under `head`, which Typer ends quietly
    except OSError as error:
        raise TransientError(f"Cannot write the output ({cause(error)}).") from error


def _stop(signal_number: int, _frame: object) -> None:
    """Unwind, so that working files are removed. A second signal must not interrupt that."""
    for each in _STOP_SIGNALS:
        signal.signal(each, signal.SIG_IGN)
    if any("://" in word or word.startswith("--scheduler") for word in sys.argv):  # A server may never answer.
        signal.signal(signal.SIGALRM, lambda *_: os._exit(128 + signal_number))
        signal.alarm(_SECONDS_TO_TIDY)
    raise SystemExit(128 + signal_number)


_SECONDS_TO_TIDY = 8
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def main() -> None:
    skip_unneeded()
    for each in _STOP_SIGNALS:
        if signal.getsignal(each) != signal.SIG_IGN:  # as under nohup
            signal.signal(each, _stop)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="bigtree")
    except BigtreeError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(WORTH_RETRYING if isinstance(error, TransientError) else MISTAKE)
