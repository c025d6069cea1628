"""What a caller asks of data, and says about it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import pyarrow as pa

from bigtree.errors import BigtreeError
from bigtree.storage.location import StorageOptions

# Among numbers, dates and booleans these mean missing. Among text they may be categories.
MISSING_WORDS = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "\\N")
_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class Reading:
    filter: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    date_format: str | None = None
    storage_options: StorageOptions = None
    memory: int | str | None = None

    # Files without types of their own are read with these in mind.
    named: tuple[str, ...] = ()  # columns that must be there
    only_named: bool = False  # whether no other is used
    forgiven: tuple[str, ...] = ()  # columns that may stay text, although they mostly hold something else
    expected: Mapping[str, pa.DataType] = field(default_factory=dict)  # by a model
    words: Mapping[str, list[str]] = field(default_factory=dict)  # the `MISSING_WORDS` that were categories

    @classmethod
    def of(cls, given: Mapping[str, Any], **needs: Any) -> "Reading":
        own = {each.name: given[each.name] for each in fields(cls) if given.get(each.name) is not None}
        if "delimiter" in own:
            own["delimiter"] = _DELIMITERS.get(own["delimiter"], own["delimiter"])
        try:
            "text".encode(own.get("encoding", "utf-8"))
        except LookupError:
            raise BigtreeError(f"--encoding {own['encoding']} is unknown; write it like utf-16 or cp1252.") from None
        return cls(**own, **needs)


def missing_words_in(values: pa.Array) -> list[str]:
    return [word for word in MISSING_WORDS if values.type == pa.string() and values.index(word).as_py() >= 0]
