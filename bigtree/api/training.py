"""`train` and `cv`."""

from typing import TYPE_CHECKING, Any, Literal, Unpack, overload

from bigtree.api.loading import AnyModel, public_model
from bigtree.options import Names, checked, spelled_out
from bigtree.params import FOLDS, FoldOptions, TrainOptions
from bigtree.runtime.progress import SILENT, Progress
from bigtree.storage.location import PathOrUrl
from bigtree.storage.output import check_outputs

if TYPE_CHECKING:
    from bigtree.training.dry_run import Estimate


@overload
def train(
    data: Any,
    target: Names,
    *,
    report: PathOrUrl | None = None,
    dry_run: Literal[False] = False,
    progress: Progress | None = None,
    **options: Unpack[TrainOptions],
) -> AnyModel: ...


@overload
def train(data: Any, target: Names, *, dry_run: Literal[True], **options: Unpack[TrainOptions]) -> "Estimate": ...


@spelled_out
def train(
    data: Any,
    target: Names,
    *,
    report: PathOrUrl | None = None,
    dry_run: bool = False,
    progress: Progress | None = None,
    **options: Unpack[TrainOptions],
) -> "AnyModel | Estimate":
    """Grow an exact decision tree and prune it, or a random forest with `trees`, or use `algorithm="boosting"`.

    Args:
        data: A file, a folder, a glob or a URL, or a list of them. Or a pandas, Polars or Dask frame, an Arrow
            table, dataset or stream, a Delta or Iceberg table, a dict of columns or a list of records.
        target: The column to predict, or a list of several.
        report: Where to save the summary of the run, as JSON.
        dry_run: Only estimate what training would do and need, from a small sample.
        progress: Is told of each phase. By default nothing is shown.
        {options}

    Returns:
        The `Tree`, `Forest` or `BoostedTrees`. With `dry_run`, an `Estimate` that can be printed.

    Raises:
        BigtreeError: For a mistake in the options or the data.
        TransientError: If a disk, a network or a cluster failed, so that the call is worth repeating.

    Example:
        >>> import bigtree
        >>> days = {"rain": [0, 1, 2, 7, 8, 9], "play": ["yes", "yes", "yes", "no", "no", "no"]}
        >>> bigtree.train(days, target="play", max_depth=3)
        <bigtree.Tree for 'play': 3 nodes, depth 1>
    """
    from bigtree.training.dry_run import estimate
    from bigtree.training.pipeline import train_model

    given = _checked(options, TrainOptions)
    if report is not None:
        check_outputs([report], storage_options=given.get("storage_options"))
        given["outputs"] = [*given.get("outputs", ()), report]
    if dry_run:
        return estimate(data, target, given, progress or SILENT)
    trained = public_model(*train_model(data, target, given, progress or SILENT))
    if report is not None:
        trained.save_report(report, storage_options=given.get("storage_options"))
    return trained


@spelled_out
def cv(
    data: Any, target: Names, *, folds: int = 10, progress: Progress | None = None, **options: Unpack[FoldOptions]
) -> dict[str, Any]:
    """Measure some options by cross-validation: for each fold, train on the others and score on it.

    Args:
        data: Whatever `train` takes.
        target: The column to predict, or a list of several.
        folds: How many there are. Without `order_by`, each has the same share of every class.
        progress: Is told of each phase. By default nothing is shown.
        {options}

    Returns:
        What `bigtree cv --json` prints: the mean of each score, and each fold's own under "folds".

    Example:
        >>> import bigtree
        >>> numbers = {"x": [*range(20), *range(50, 70)], "is_high": [False] * 20 + [True] * 20}
        >>> bigtree.cv(numbers, "is_high", folds=4)["accuracy"]
        1.0
    """
    from bigtree.training.pipeline import cross_validate

    folds = FOLDS.check("folds", folds)
    return cross_validate(data, target, _checked(options, FoldOptions), folds, progress or SILENT)


def _checked(options: TrainOptions, group: type) -> dict[str, Any]:
    """Return the options that were given, with the model of a `Tree` to start from."""
    given = checked(options, group)
    if isinstance(start := given.get("start_from"), AnyModel):
        given["start_from"] = start.model
    return given
