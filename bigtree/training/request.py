"""From the options of a call to a job. Mistakes in them are found before any row is read."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from bigtree.data.conditions import Others
from bigtree.data.opening import as_locations, folder_for, open_data, parse_filter
from bigtree.data.reading import Reading
from bigtree.data.roles import assign_roles
from bigtree.data.selection import where
from bigtree.errors import BigtreeError
from bigtree.options import Names, Options, checked, choice
from bigtree.runtime.options import Runtime
from bigtree.runtime.progress import Progress
from bigtree.training.job import Job
from bigtree.training.session import Place
from bigtree.training.settings import TASKS, Settings


@contextmanager
def requested(data: Any, target: Names, options: Mapping[str, Any], progress: Progress) -> Iterator[tuple[Job, Place]]:
    given, targets = checked(options, Options.__annotations__), _names(target)
    settings, task = Settings.of(given), choice("task", given["task"], TASKS) if "task" in given else None
    if task:
        settings.for_task(task == "regression", len(targets))
    runtime, held_out = Runtime.of(given), parse_filter(given.get("validation_filter"), "--validation-filter")
    feature, ignore, categorical = (_names(given.get(role)) for role in ("feature", "ignore", "categorical"))
    named = (*targets, *feature, *_names(settings.weight), *_names(settings.group))
    named += tuple(held_out.names if held_out and feature else ())
    forgiven = (*ignore, *categorical, *_names(settings.group), *(targets if task == "classification" else ()))
    reading = Reading.of(given, named=named, only_named=bool(feature), forgiven=forgiven)

    with folder_for(given) as folder:
        place = Place(runtime, folder, as_locations(data, reading.storage_options) or [])
        source, validation = open_data(data, reading, folder, runtime.connect, progress), None
        roles = assign_roles(source, targets, feature, ignore, categorical, settings.weight, settings.group)
        if held_out:
            source, validation = where(source, Others(held_out)), where(source, held_out)
            if not source.rows or not validation.rows:
                raise BigtreeError(
                    f"--validation-filter holds out {'every' if validation.rows else 'no'} row; change it."
                )
        elif "validation" in given:
            expected = {each.name: each.dtype for each in roles.targets + roles.features}
            reading = Reading.of(given, named=tuple(targets), only_named=True, expected=expected)
            validation = open_data(given["validation"], reading, folder, runtime.connect, progress)
            if not validation.rows:
                raise BigtreeError(f"The --validation data has no rows{' that --filter keeps' * bool(reading.filter)}.")
        yield Job(source, roles, task, settings, validation), place


def _names(names: Names) -> list[str]:
    if names is None:
        return []
    return list(map(str, names if isinstance(names, Iterable) and not isinstance(names, str) else [names]))
