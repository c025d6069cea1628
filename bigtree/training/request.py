"""From the options of a call to a job, and the place where it runs. Mistakes are found before any row is read."""

from collections.abc import Iterable, Mapping
from typing import Any

from bigtree.data.roles import assign_roles
from bigtree.data.tables import as_locations, open_data
from bigtree.options import Names, Options, checked, choice
from bigtree.runtime.options import Runtime
from bigtree.storage.location import Location
from bigtree.training.job import Job
from bigtree.training.session import Place
from bigtree.training.settings import TASKS, Settings


def job_for(data: Any, target: Names, options: Mapping[str, Any]) -> tuple[Job, Place]:
    given = checked(options, Options.__annotations__)
    settings, task = Settings.of(given), choice("task", given["task"], TASKS) if "task" in given else None
    if task:
        settings.for_task(task == "regression", len(_names(target)))
    place, storage = place_for(data, given), given.get("storage_options")
    source, validation = (
        open_data(data, storage),
        open_data(given["validation"], storage) if "validation" in given else None,
    )
    feature, ignore, categorical = (_names(given.get(role)) for role in ("feature", "ignore", "categorical"))
    roles = assign_roles(source, _names(target), feature, ignore, categorical, settings.weight, settings.group)
    return Job(source, roles, task, settings, validation), place


def place_for(data: Any, given: Mapping[str, Any]) -> Place:
    folder, storage = given.get("work_dir"), given.get("storage_options")
    return Place(
        Runtime.of(given), None if folder is None else Location.of(folder, storage), as_locations(data, storage) or []
    )


def _names(names: Names) -> list[str]:
    if names is None:
        return []
    return list(map(str, names if isinstance(names, Iterable) and not isinstance(names, str) else [names]))
