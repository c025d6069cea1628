"""A tree in forms other than its own file. Each format is a function from a model and its own options to text."""

import inspect
from collections.abc import Callable
from importlib import import_module
from typing import Any

from bigtree.errors import BigtreeError
from bigtree.options import choice, flag
from bigtree.tree.model import Model

FORMATS = ["text", "rules", "table", "sql", "python", "dot", "svg", "html"]  # modules that have an `export`


def export(model: Model, format: str, options: dict[str, Any]) -> str:
    write: Callable[..., str] = import_module(f"bigtree.export.{choice('format', format, FORMATS)}").export
    given = {name: value for name, value in options.items() if value is not None and value is not False}
    if others := given.keys() - inspect.signature(write).parameters.keys():
        raise BigtreeError(f"{flag(min(others))} does not apply to the format {format}; leave it out.")
    return write(model, **given)
