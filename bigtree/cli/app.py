"""The Typer application, and what its commands share."""

import json
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

import bigtree
from bigtree.errors import TransientError, cause

if TYPE_CHECKING:
    from bigtree.api.loading import AnyModel
    from bigtree.evaluation.requirements import Requirement
    from bigtree.tree.model import Model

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


def load_model(model_file: str, options: dict[str, Any], node_bytes: int = 0) -> "AnyModel":
    """Load one model, as `load_models` does."""
    return load_models([model_file], options, node_bytes)[0]


def load_models(files: list[str], options: dict[str, Any], node_bytes: int = 0) -> "list[AnyModel]":
    """Load models, unless they are too large for the memory budget with `node_bytes` more for each node.

    The `memory` in `options` then counts them.
    """
    from bigtree.api.loading import public_model
    from bigtree.evaluation.loading import load_within
    from bigtree.runtime.runtime import Runtime
    from bigtree.storage.location import Location

    Runtime.of(options)  # refuses bad options before the long work
    models, options["memory"] = load_within(list(map(Location.of, files)), options.get("memory"), node_bytes)
    return list(map(public_model, models))


def exit_if_unmet(requirements: "list[Requirement]", model: "Model", measures: dict[str, Any]) -> None:
    """Name each of the `--require` conditions that fails, and exit if any does."""
    from bigtree.cli.display import say

    if failures := [failure for each in requirements if (failure := each.failure(model, measures))]:
        say("\n".join(f"Failed: {failure}." for failure in failures))
        raise typer.Exit(REQUIREMENT_UNMET)


def warn_of(unknown_values: dict[str, dict[str, float]]) -> None:
    """Print a warning for each tested column that has values which training never saw."""
    from bigtree.cli.display import say
    from bigtree.tree.predict.unknown_values import warning_sentences

    for sentence in warning_sentences(unknown_values):
        say(f"Warning: {sentence}")


def protect(outputs: list[str | None], options: dict[str, Any], *models: str) -> None:
    """Refuse outputs that cannot be written or are a model that is read. `options` then guard the data's files too."""
    from bigtree.storage.output import check_outputs

    check_outputs(outputs, models)
    options["outputs"] = [output for output in outputs if output is not None]


def print_result(result: dict[str, Any], as_json: bool, lines: Iterable[str]) -> None:
    """Print a result as JSON, or else the lines of its report."""
    print_lines([json.dumps(result)] if as_json else lines)


def print_lines(lines: Iterable[str], end: str = "\n") -> None:
    """Write lines to standard output as they are made."""
    try:
        sys.stdout.writelines(line + end for line in lines)
        sys.stdout.flush()
    except BrokenPipeError:
        raise  # as under `head`, which Typer ends quietly
    except OSError as error:
        raise TransientError(f"Cannot write the output ({cause(error)}).") from error
