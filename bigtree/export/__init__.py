"""Exports of a model: text, rules, tables, code and pictures.

Each format is a module and an entry in `FORMATS`. The module's `export` takes a model, and the format's options as
keywords. It returns the result or, where that can be far larger than the model, yields it in chunks. The modules are
imported only when they are used, so that `bigtree --help` is quick.
"""

import inspect
from collections.abc import Iterable
from importlib import import_module
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from bigtree.errors import BigtreeError
from bigtree.options import choice, flag, options_of
from bigtree.params import DecisionOptions, RuntimeOptions

if TYPE_CHECKING:
    from bigtree.tree.model import Model

_DECISION = options_of(DecisionOptions).keys()
_READING = options_of(RuntimeOptions).keys() - {"memory", "outputs"}
_OF_THE_MODEL = {*_DECISION, *options_of(RuntimeOptions), "tree", "data"}  # Other options are the format's own.


class Format(NamedTuple):
    """What an export is, and what it takes.

    Attributes:
        module: Its module, within this package.
        takes_ensembles: Whether it can be of a whole forest or of boosted trees, and not only of one tree.
        is_binary: Whether it is bytes, and not text.
        is_code: Whether it predicts, and shows no figures.
        wraps: Whether its lines may be wrapped to fit a terminal.
        infers_positive: Whether a class such as true or yes is the positive one, where none has been named.
        has_parquet: Whether its module also has `write_parquet`, for a file whose name asks for that.
    """

    module: str
    takes_ensembles: bool = False
    is_binary: bool = False
    is_code: bool = False
    wraps: bool = False
    infers_positive: bool = True
    has_parquet: bool = False


FORMATS = {
    "text": Format("text.indented", wraps=True),
    "rules": Format("text.rules", wraps=True),
    "table": Format("text.table", takes_ensembles=True, infers_positive=False, has_parquet=True),
    "sql": Format("sql.expression", takes_ensembles=True, is_code=True),
    "python": Format("python", takes_ensembles=True, is_code=True),
    "onnx": Format("onnx.outputs", takes_ensembles=True, is_binary=True, is_code=True),
    "dot": Format("pictures.dot"),
    "svg": Format("pictures.svg"),
    "png": Format("pictures.png", is_binary=True),
    "html": Format("page.html"),
}
FORMAT_HELP = (
    f"One of {', '.join(FORMATS)}. "
    "A whole forest and boosted trees have only "
    f"{', '.join(name for name, format in FORMATS.items() if format.takes_ensembles)}."
)


def format_named(name: str) -> Format:
    """Return the format of a name that a user gave."""
    return FORMATS[choice("format", name, FORMATS)]


def export_chunks(model: "Model", name: str, options: dict[str, Any]) -> Iterable[Any]:
    """Return an export in chunks of text or bytes, which are made as they are read. Refusals come before the first."""
    made = _call("export", model, name, options)
    return [made] if isinstance(made, str | bytes) else made


def write_export(model: "Model", name: str, options: dict[str, Any], file: IO[bytes], file_name: str) -> None:
    """Write an export to a file, as Parquet if the format has that and the file's name ends so."""
    format = format_named(name)
    if format.has_parquet and file_name.lower().endswith((".parquet", ".pq")):
        _call("write_parquet", model, name, options, file)
    else:
        chunks = export_chunks(model, name, options)
        file.writelines(chunks if format.is_binary else map(str.encode, chunks))


def model_to_export(model: "Model", name: str, options: dict[str, Any]) -> "Model":
    """Return the model, or the chosen one of its trees, with its positive class and any figures on `data`."""
    format = format_named(name)
    if format.is_code and "data" in options:
        raise BigtreeError(f"--data does not apply to the format {name}; leave it out.")
    model = model.chosen(options.get("tree"), None if format.takes_ensembles else f"The format {name}")
    is_named = "positive" in model.settings or options.keys() & _DECISION
    return with_data(model.deciding(options) if is_named or format.infers_positive else model, options)


def with_data(model: "Model", options: dict[str, Any]) -> "Model":
    """Return the model with each node's figures on the `data` among some options, if there is any."""
    if "data" not in options:
        for name in options.keys() & _READING:
            raise BigtreeError(f"{flag(name)} is for reading --data; add that, or leave it out.")
        return model
    from bigtree.evaluation.node_estimates import with_held_out
    from bigtree.evaluation.scoring import rows_for
    from bigtree.tree.model import SCORE

    if model.boosting or model.targets[0] is SCORE:
        raise BigtreeError("--data is for the nodes of a tree or a forest; to measure boosted trees, use evaluate.")
    with rows_for(model, options["data"], options) as rows:
        return with_held_out(model, rows)


def _call(function: str, model: "Model", name: str, options: dict[str, Any], *arguments: Any) -> Any:
    """Call a function of a format's module with the options, or refuse one that it does not take."""
    write = getattr(import_module(f"bigtree.export.{format_named(name).module}"), function)
    model = model_to_export(model, name, options)
    given = {key: value for key, value in options.items() if value is not False and key not in _OF_THE_MODEL}
    if others := given.keys() - inspect.signature(write).parameters.keys():
        raise BigtreeError(f"{flag(min(others))} does not apply to the format {name}; leave it out.")
    return write(model, *arguments, **given)
