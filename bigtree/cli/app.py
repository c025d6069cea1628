"""The Typer application, and what its commands share."""

import sys
from collections.abc import Iterable
from typing import Annotated, Any

import typer
from typer import Option

import bigtree
from bigtree.errors import TransientError, cause

REQUIREMENT_UNMET = 3  # the exit code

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


def load_model(model_file: str, options: dict[str, Any]) -> "bigtree.Tree | bigtree.Forest":
    """Load a model, unless it is too large for the memory budget. `options` then have the threads that fit too."""
    from bigtree.api.loading import tree_or_forest
    from bigtree.evaluation.scoring import load_within
    from bigtree.runtime.runtime import Runtime
    from bigtree.storage.location import Location

    model, threads = load_within(Location.of(model_file), Runtime.of(options))
    if threads is not None:
        options["threads"] = threads
    return tree_or_forest(model)


def warn_of(unknown_values: dict[str, dict[str, float]]) -> None:
    """Print a warning for each tested column that has values which training never saw."""
    from bigtree.cli.display import say
    from bigtree.tree.unknown_values import warning_sentences

    for sentence in warning_sentences(unknown_values):
        say(f"Warning: {sentence}")


def protect(outputs: list[str | None], options: dict[str, Any], *models: str) -> None:
    """Refuse outputs that cannot be written or are a model that is read. `options` then guard the data's files too."""
    from bigtree.storage.output import check_outputs

    check_outputs(outputs, models)
    options["outputs"] = [output for output in outputs if output is not None]


def print_lines(lines: Iterable[str], end: str = "\n") -> None:
    """Write lines to standard output as they are made."""
    try:
        sys.stdout.writelines(line + end for line in lines)
        sys.stdout.flush()
    except BrokenPipeError:
        raise  # as under `head`, which Typer ends quietly
    except OSError as error:
        raise TransientError(f"Cannot write the output ({cause(error)}).") from error
