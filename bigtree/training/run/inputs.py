"""Open the data, and give each column its role."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from bigtree.data.columns.date_parts import PART_TYPES, part_name
from bigtree.data.columns.trained import KEPT, TrainedColumn
from bigtree.data.columns.types import is_ordered
from bigtree.data.csv.findings import Findings
from bigtree.data.opening import as_locations, folder_for, open_data, parse_filter
from bigtree.data.reading import Reading
from bigtree.data.roles import Roles, assign_roles, date_parts_of, declared_categorical, with_orders
from bigtree.data.rows import Weighting
from bigtree.data.sources.lazy_workers import LazyWorkers
from bigtree.data.sources.selection import split_by
from bigtree.data.sources.source import Source
from bigtree.errors import BigtreeError
from bigtree.options import Names, choice, names_in
from bigtree.params import Params
from bigtree.runtime.progress import Progress
from bigtree.runtime.runtime import Runtime
from bigtree.storage.location import Location
from bigtree.storage.work_folder import WorkFolder
from bigtree.training.settings.defaults import TASKS, for_task
from bigtree.tree.encoding import cleaned, converted_types
from bigtree.tree.model import Model


@dataclass(frozen=True)
class Inputs:
    """The opened data of a run, and where the run takes place. No row has been read yet.

    Attributes:
        task: The task that the user named, or None if the target is to tell.
        locations: The data as the user named it, by which a work folder knows it again.
        reopen_validation: Opens `--validation` data anew, expecting these columns. Only CSV has it.
        implied_parts: The date parts that the user has not named, and that are left out if they do not recur.
        start: The tree of `--start-from`, with its tests in the types of the data.
    """

    source: Source
    roles: Roles
    task: str | None
    runtime: Runtime
    folder: WorkFolder
    locations: list[Location]
    validation: Source | None = None
    reopen_validation: Callable[[list[TrainedColumn]], Source] | None = None
    implied_parts: tuple[str, ...] = ()
    start: Model | None = None

    def __post_init__(self) -> None:
        if not self.source.rows:
            kept = " that --filter keeps" * bool(self.source.condition)
            raise BigtreeError(f"The data has no rows{kept}; there is nothing to learn from.")
        self.require_in_validation(self.roles.targets)

    def require_in_validation(self, columns: Iterable[TrainedColumn]) -> None:
        """Refuse validation data that lacks one of these columns."""
        for column in (each.origin for each in columns):
            if self.validation and column.name not in self.validation.types:
                raise BigtreeError(f"The --validation data has no column {column.name!r}; add it, or --ignore it.")

    def validation_for(self, columns: list[TrainedColumn]) -> Source | None:
        """Return the validation CSV anew if training has categories, such as NA, that change how it is read."""
        if self.reopen_validation and any(
            column.spelling.words or column.spelling.spaces == KEPT for column in columns
        ):
            return self.reopen_validation(columns)
        return None


@contextmanager
def open_inputs(
    data: Any, target: Names, given: Mapping[str, Any], params: Params, progress: Progress, listed: Names = ()
) -> Iterator[Inputs]:
    """Open the data that checked options describe. Mistakes in them are found before any row is read.

    The columns whose categories a starting tree has `listed` are categorical, and keep any order that they have.
    """
    targets, task = names_in(target), choice("task", given["task"], TASKS) if "task" in given else None
    if not task and (params["criterion"] == "poisson" or params["quantile"]):
        task = "regression"  # A few different counts would be taken for classes.
    if treatment := names_in(params["treatment"]):
        if treatment[0] in (*targets, *names_in(given.get("feature")), *names_in(given.get("ignore"))):
            raise BigtreeError(
                f"Column {treatment[0]!r} is the treatment; take it out of --target, --feature and --ignore."
            )
        targets, task = targets + treatment, task or (None if params["positive"] is None else "classification")
    if not task and params["loss"]:
        task = TASKS[params["loss"] != "log"]
    if task:
        for_task(params, task == "regression", len(targets))
    runtime, held_out = Runtime.of(given), parse_filter(given.get("validation_filter"), "--validation-filter")
    feature, ignore, unordered = (names_in(given.get(role)) for role in ("feature", "ignore", "categorical"))
    categorical = [*unordered, *names_in(listed)]
    weighting, group = Weighting.of(params), names_in(params["group"])
    dates, order = names_in(given.get("date_parts")), names_in(given.get("order_by"))
    if both := [name for name in dates if name in targets]:
        raise BigtreeError(f"Column {both[0]!r} is the target; take it out of --date-parts.")
    computed = {part_name(name, part) for name in dates for part in PART_TYPES}
    stored = [name for name in feature if name not in computed]
    reading = Reading.of(
        given,
        named=(
            *targets,
            *stored,
            *dates,
            *weighting.names,
            *group,
            *order,
            *(held_out.names if held_out and feature else ()),
        ),
        only_named=bool(feature),
        ignored=tuple(name for name in ignore if name not in dates + order),
        spelled=(*categorical, *group, *(targets if task == "classification" else treatment)),
        categorical=tuple(categorical),
    ).using(held_out.names if held_out else ())

    with folder_for(given) as folder:
        workers = LazyWorkers(given, folder, progress)
        read = partial(open_data, folder=folder, workers=workers)
        source, validation, reopen = read(data, reading), None, None
        source.readable(order)
        categorical += declared_categorical(source)
        implied = tuple(sorted(computed - set(feature)))
        if dates:  # Parts can only be features.
            source.readable([*targets, *weighting.names, *group, *(held_out.names if held_out else ())])
            source = source.with_date_parts(date_parts_of(source, dates))
            feature += _implied_parts(source, feature, ignore) if feature else []
        roles = assign_roles(source, targets, feature, ignore, categorical, weighting, params["group"], reading.csv)
        _check_targets(roles, task, params)
        roles = with_orders(roles, source, params, unordered, partial(workers.scan, "reading categories"))
        if not all(file.origin for file in source.files):  # The numbers of --null are missing beside the CSV too.
            source = cleaned(source, (column for column in roles.targets + roles.features if is_ordered(column.dtype)))
        if held_out:
            source, validation = split_by(source, held_out, partial(workers.scan, "holding rows out"))
            if not source.rows or not validation.rows:
                which = "every" if validation.rows else "no"
                raise BigtreeError(f"--validation-filter holds out {which} row; change it.")
        elif "validation" in given:
            opener = partial(_open_validation, partial(read, given["validation"]), given, roles)
            validation = opener(roles.targets + roles.features)
            reopen = opener if Findings.of(validation) else None
        locations = as_locations(data, reading.storage_options) or []
        yield Inputs(source, roles, task, runtime, folder, locations, validation, reopen, implied)


def roles_in(source: Source, model: Model, features: list[TrainedColumn], weighting: Weighting) -> Roles:
    """Return the roles of a model's targets and of some of its features, in the types that `cleaned` gives them."""
    targets, names = [each.name for each in model.targets], [each.name for each in features]
    categorical = [each.name for each in features if each.categorical]
    source = replace(source, types=source.types | converted_types(source, model.columns))
    return assign_roles(source, targets, names, [], categorical, weighting, None, model.schema.csv)


def _implied_parts(source: Source, feature: list[str], ignore: list[str]) -> list[str]:
    """Return the date parts to learn from beside `--feature`: those of each column of which it names no part."""
    chosen = {part.column for name, part in source.date_parts.items() if name in feature}
    return [name for name, part in source.date_parts.items() if part.column not in chosen and name not in ignore]


def _check_targets(roles: Roles, task: str | None, params: Params) -> None:
    """Refuse what is wrong for a target of text or booleans, which can only be classes."""
    targets = roles.targets[:-1] if params["treatment"] else roles.targets
    if classes := [target for target in targets if not is_ordered(target.dtype)]:
        if task == "regression":
            raise BigtreeError(f"The target {classes[0].name!r} is {classes[0].dtype}, and regression needs numbers.")
        for_task(params, regression=False, targets=len(roles.targets))


def _open_validation(
    read: Callable[[Reading], Source], given: Mapping[str, Any], roles: Roles, columns: list[TrainedColumn]
) -> Source:
    reading = Reading.of(given, csv=roles.csv, named=tuple(column.name for column in roles.targets), only_named=True)
    if not (source := read(reading.expecting(columns).using(roles.weighting.names))).rows:
        raise BigtreeError(f"The --validation data has no rows{' that --filter keeps' * bool(reading.filter)}.")
    return source
