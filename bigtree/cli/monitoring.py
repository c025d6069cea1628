"""The commands `drift` and `compare`."""

import json
import sys
from typing import Annotated, Any

import typer
from typer import Argument, Option

from bigtree.cli.app import REQUIREMENT_UNMET, app, load_model, print_lines
from bigtree.cli.parameters import AsJson, Data, ModelFile, taking
from bigtree.params import PredictOptions, RuntimeOptions


@app.command()
@taking(RuntimeOptions)
def drift(
    model_file: ModelFile,
    data: Data,
    require: Annotated[
        list[str] | None,
        Option(metavar="TEST", help='Exit with 3 unless this holds, such as "psi<0.1". Repeat it for more.'),
    ] = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Measure how far rows have moved from training's, without labels."""
    from bigtree.cli.display import display, say
    from bigtree.cli.monitoring_reports import drift_lines
    from bigtree.evaluation.requirements import Requirement
    from bigtree.monitoring.drift import MEASURES, measures

    requirements = [Requirement.among(text, MEASURES, "drift", "psi<0.1") for text in require or []]
    tree = load_model(model_file, options)
    with display(quiet=not sys.stderr.isatty()) as progress:
        found = tree.drift(data, progress=progress, **options)
    print_lines([json.dumps(found)] if as_json else drift_lines(found))
    if failures := [failure for each in requirements if (failure := each.failure(tree.model, measures(found)))]:
        say("\n".join(f"Failed: {failure}." for failure in failures))
        raise typer.Exit(REQUIREMENT_UNMET)


@app.command()
@taking(PredictOptions)
def compare(
    old_file: Annotated[str, Argument(metavar="OLD", help="The model in use.")],
    new_file: Annotated[str, Argument(metavar="NEW", help="The model that may replace it.")],
    data: Data,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Find the rows whose prediction differs between two models."""
    from bigtree.api.loading import tree_or_forest
    from bigtree.cli.display import display
    from bigtree.cli.monitoring_reports import comparison_lines
    from bigtree.evaluation.scoring import load_all_within
    from bigtree.runtime.runtime import Runtime
    from bigtree.storage.location import Location

    models, options["threads"] = load_all_within([Location.of(old_file), Location.of(new_file)], Runtime.of(options))
    old, new = map(tree_or_forest, models)
    with display(quiet=not sys.stderr.isatty()) as progress:
        found = old.compare(new, data, progress=progress, **options)
    print_lines([json.dumps(found)] if as_json else comparison_lines(found))
