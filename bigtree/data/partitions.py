"""Hive partitions: a folder named `key=value` gives the files below it a column."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from urllib.parse import unquote

import pyarrow as pa

from bigtree.data.types import family
from bigtree.errors import BigtreeError
from bigtree.storage.location import Location

Keys = tuple[tuple[str, pa.Scalar], ...]

_MISSING = ("__HIVE_DEFAULT_PARTITION__", "")
# With a leading zero, digits are a code. As numbers, 01 and 1 would merge.
_TYPES = {
    r"0|-?[1-9]\d*": pa.int64(),
    r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?": pa.float64(),
    r"(?i)true|false": pa.bool_(),
    r"\d{4}-\d\d-\d\d": pa.date32(),
    r"\d{4}-\d\d-\d\d[ T][\d:.]+": pa.timestamp("us"),
    r"\d{4}-\d\d-\d\d[ T][\d:.]+(Z|[-+][\d:]+)": pa.timestamp("us", "UTC"),
}


def keys_of(files: Sequence[Location], expected: Mapping[str, pa.DataType]) -> list[Keys]:
    """Each key has one type in all files: the expected one, or else the first that tells all its values apart."""
    folders = ([part.partition("=") for part in file.path.split("/")[:-1]] for file in files)
    texts = [{unquote(name): unquote(value) for name, equals, value in parts if name and equals} for parts in folders]
    scalars = {}
    for name in {name for own in texts for name in own}:
        values = list({own.get(name, "") for own in texts}.difference(_MISSING))
        typed = _typed(name, values, expected.get(name))
        scalars[name] = dict(zip(values, typed, strict=True)) | dict.fromkeys(_MISSING, pa.scalar(None, typed.type))
    return [tuple((name, scalars[name][value]) for name, value in own.items()) for own in texts]


def _typed(name: str, values: list[str], expected: pa.DataType | None) -> pa.Array:
    texts = pa.array(values, pa.string())
    if expected and family(expected) == "text":
        return texts
    fitting = [dtype for pattern, dtype in _TYPES.items() if all(re.fullmatch(pattern, value) for value in values)]
    for dtype in [expected, *fitting] if expected else fitting:
        with suppress(pa.ArrowException):
            if len((typed := texts.cast(dtype)).unique()) == len(values) or expected:
                return typed
    if expected:
        raise BigtreeError(
            f"The folders named {name}=... do not all hold {family(expected)}, as {name!r} did in training."
        )
    return texts
