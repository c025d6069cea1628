"""Commands and their options. Each imports its heavy libraries itself, so that `--help` is quick."""

import json
import os
import signal
import sys
from collections.abc import Iterable
from typing import Annotated, Any

import typer
from typer import Argument, Option

import bigtree
from bigtree.errors import BigtreeError, TransientError, cause
from bigtree.lean import skip_unneeded

MISTAKE, WORTH_RETRYING = 2, 75  # exit codes; the second is EX_TEMPFAIL

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)


def _count_or_share(text: str) -> int | float:
    return int(text) if str(text).lstrip("+-").isdigit() else float(text)


def _columns(help_text: str) -> Any:
    return Option(metavar="COLUMN", help=f"{help_text} Repeat it for more.")


def _rows(help_text: str) -> Any:
    return Option(metavar="N", parser=_count_or_share, help=f"{help_text}, or a fraction of all rows.")


Data = Annotated[list[str], Argument(metavar="DATA...", help="Parquet files, folders, globs or URLs.")]
ModelFile = Annotated[str, Argument(metavar="MODEL", help="A file that 'bigtree train' wrote.")]
_OUTPUT = Option("--output", "-o", metavar="FILE", help="Where to write the result.")
Memory = Annotated[
    str | None, Option(metavar="SIZE", help="Peak memory, such as 1GiB.  [default: half of what there is]")
]
Threads = Annotated[int | None, Option(metavar="N", help="[default: one for each core]")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")]
UnusedWorkDir = Annotated[str | None, Option(hidden=True)]  # so that a job can give all commands the same options
Quiet = Annotated[bool, Option("--quiet", "-q", help="Print no progress and no summary.")]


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
def train(
    data: Data,
    target: Annotated[list[str], Option(metavar="COLUMN", help="The column to predict.")],
    output: Annotated[str | None, _OUTPUT] = None,
    feature: Annotated[list[str] | None, _columns("Learn from this column, and not from all.")] = None,
    ignore: Annotated[list[str] | None, _columns("Leave this column out.")] = None,
    categorical: Annotated[list[str] | None, _columns("Treat these numbers as categories.")] = None,
    task: Annotated[str | None, Option(metavar="NAME", help="classification.  [default: inferred]")] = None,
    algorithm: Annotated[str, Option(metavar="NAME", help="A preset of criterion and pruning.")] = "sliq",
    criterion: Annotated[str | None, Option(metavar="NAME", help="gini or entropy.  [default: gini]")] = None,
    prune: Annotated[
        str | None, Option(metavar="NAME", help="mdl, mdl-full, mdl-partial, mdl-hybrid or none.  [default: mdl]")
    ] = None,
    max_depth: Annotated[int | None, Option(metavar="N", help="Most splits from the root to a leaf.")] = None,
    min_samples_split: Annotated[float, _rows("Fewest rows in a node that is split")] = 2,
    min_samples_leaf: Annotated[float, _rows("Fewest rows in a leaf")] = 1,
    memory: Memory = None,
    threads: Threads = None,
    scheduler: Scheduler = None,
    work_dir: Annotated[
        str | None,
        Option(metavar="DIR", help="Keep lists here, to reuse and to resume.  [default: a temporary folder]"),
    ] = None,
    report: Annotated[str | None, Option(metavar="FILE", help="Record the run, as JSON.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only print the plan, from a small sample.")] = False,
    quiet: Quiet = False,
) -> None:
    """Grow and prune a tree, and save it as JSON."""
    options = {name: value for name, value in locals().items() if name not in ("output", "report", "quiet")}
    from bigtree.cli.display import display, say
    from bigtree.cli.reports import summary_lines
    from bigtree.data.files import find_files
    from bigtree.storage.location import Location
    from bigtree.storage.output import check_output

    outputs = [Location.of(each) for each in (output, report) if each is not None]
    inputs = find_files(map(Location.of, data))
    for each in outputs:
        check_output(each, inputs)
    if len({each.identity for each in outputs}) < len(outputs):
        raise BigtreeError(f"--report and --output both name {outputs[0]}; choose another path for one.")
    if dry_run:
        _print([str(bigtree.train(**options))])
        return
    if output is None:
        raise BigtreeError("Say where to save the tree, with -o FILE.")
    with display(quiet) as progress:
        tree = bigtree.train(**options, progress=progress)
        tree.save(output)
        if report is not None:
            tree.save_report(report)
    if not quiet:
        say("\n".join(summary_lines(tree, target[0], str(outputs[0]))))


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
def evaluate(
    model_file: ModelFile,
    data: Data,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    memory: Memory = None,
    threads: Threads = None,
    scheduler: Scheduler = None,
    work_dir: UnusedWorkDir = None,
) -> None:
    """Measure a tree on labelled rows."""
    from bigtree.cli.display import display
    from bigtree.cli.reports import evaluation_lines
    from bigtree.data.source import Source
    from bigtree.runtime.options import Runtime
    from bigtree.scoring import evaluate_files, load_within
    from bigtree.storage.location import Location

    runtime = Runtime(memory, threads, scheduler)
    model = load_within(Location.of(model_file), runtime)
    with display(quiet=not sys.stderr.isatty()) as progress:
        metrics = evaluate_files(model, Source.open(map(Location.of, data)), runtime, progress)
    _print([json.dumps(metrics)] if as_json else evaluation_lines(metrics))


@app.command()
def predict(
    model_file: ModelFile,
    data: Data,
    output: Annotated[str, _OUTPUT],
    keep: Annotated[list[str] | None, _columns("Copy this column to the output.")] = None,
    proba: Annotated[bool, Option("--proba", help="Add each class's probability.")] = False,
    leaf: Annotated[bool, Option("--leaf", help="Add the number of the leaf.")] = False,
    memory: Memory = None,
    threads: Threads = None,
    scheduler: Scheduler = None,
    work_dir: UnusedWorkDir = None,
    quiet: Quiet = False,
) -> None:
    """Write a prediction for every row, in order, as Parquet."""
    from bigtree.cli.display import display
    from bigtree.data.source import Source
    from bigtree.runtime.options import Runtime
    from bigtree.scoring import load_within, write_predictions
    from bigtree.storage.location import Location
    from bigtree.storage.output import check_output

    runtime, target = Runtime(memory, threads, scheduler), Location.of(output)
    model = load_within(Location.of(model_file), runtime)
    check_output(target, [Location.of(model_file)])
    with display(quiet) as progress:
        source = Source.open(map(Location.of, data))
        write_predictions(model, source, target, keep or [], proba, leaf, runtime, progress)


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
