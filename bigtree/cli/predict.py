"""The command `predict`."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from typer import Option

from bigtree.cli.app import app, load_model, protect, warn_of
from bigtree.cli.parameters import Data, ModelFile, Quiet, taking
from bigtree.errors import BigtreeError
from bigtree.options import checked
from bigtree.params import PredictOptions


@app.command()
@taking(PredictOptions)
def predict(
    model_file: ModelFile,
    data: Data,
    output: Annotated[
        str,
        Option("--output", "-o", metavar="PATH", help="A file, or a folder/ for the workers to write in parallel."),
    ],
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Copy this column to the output. Repeat it for more.")
    ] = None,
    proba: Annotated[bool, Option("--proba", help="Add each class's probability.")] = False,
    leaf: Annotated[bool, Option("--leaf", help="Add the number of the leaf, in each tree.")] = False,
    rule: Annotated[bool, Option("--rule", help="Add the conditions of the leaf.")] = False,
    contributions: Annotated[bool, Option("--contributions", help="Add each column's SHAP value.")] = False,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Allow removing a folder's partitions that this run does not write.")
    ] = False,
    quiet: Quiet = False,
    **options: Any,
) -> None:
    """Write a prediction for every row, in order, as Parquet."""
    from bigtree.cli.display import display
    from bigtree.evaluation.inputs import open_for_model
    from bigtree.predictions.contributions import BYTES_PER_NODE, Contributions
    from bigtree.predictions.leaf_rules import LeafRules
    from bigtree.predictions.output_columns import OutputColumns
    from bigtree.predictions.output_folder import check_folder, is_folder
    from bigtree.predictions.writing import write_file, write_folder
    from bigtree.runtime.runtime import Runtime
    from bigtree.storage.location import Location
    from bigtree.tree.predict.unknown_values import UnknownValues

    location = Location.of(output)
    write: Callable[..., UnknownValues] = write_file
    if is_folder(location):
        partitions = check_folder(location, map(Location.of, [model_file, *data]))
        write = partial(write_folder, protected=set() if overwrite else partitions)
    elif output.lower().endswith((".csv", ".tsv")):
        raise BigtreeError(f"Predictions are written as Parquet, which {output} would hide; end it in .parquet.")
    else:
        protect([output], options, model_file)
    given = checked(options, PredictOptions)
    model = load_model(model_file, given, BYTES_PER_NODE if contributions else 0).model
    model = model.deciding(given)
    columns = OutputColumns(
        predicted=True,
        quantiles=True,
        proba=proba,
        leaf=leaf,
        rules=LeafRules(model) if rule else None,
        contributions=Contributions(model) if contributions else None,
    )
    with (
        display(quiet) as progress,
        open_for_model(model, data, given, model.tested_names, kept=keep or []) as (source, _),
    ):
        unknown = write(model, source, location, keep or [], columns, Runtime.of(given), progress)
    warn_of(unknown.shares)
