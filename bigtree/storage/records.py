"""The file format of the journal's records: a zip of JSON and plain arrays, with checksums and no pickle.

The first array of the zip is the JSON text. In it, numbers, strings and None stand for themselves, and every other
value is an object with one key, which gives its kind:

    {"list": [item, ...]}                       a list or a plain tuple
    {"dict": [[name, item], ...]}
    {"array": n}, {"arrow": n}                  a NumPy or Arrow array, which is the nth of the zip's other arrays
    {"integers": [...]}                         a NumPy array of Python integers
    {"file": [path, dtype, offset, size]}       a stored array in a file of its own, as in `InFile`
    {"TypeName": [field, ...]}                  a dataclass or a named tuple
"""

import dataclasses
import io
import json
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from bigtree.storage.location import Location
from bigtree.storage.store import InFile, WorkingFile


def files_in(value: Any) -> list[str]:
    """Return the paths of all stored arrays within a value, each once."""
    encoder = _Encoder("")
    encoder.encode(value)
    return list(encoder.files)


def to_bytes(value: Any, base: Location) -> bytes:
    """Return the record of a value. It names files relative to `base`, so that the folder can be moved."""
    encoder, out = _Encoder(base.path + "/"), io.BytesIO()
    text = json.dumps(encoder.encode(value))
    np.savez(out, np.frombuffer(text.encode(), np.uint8), *encoder.arrays)  # None of them holds objects.
    return out.getvalue()


def from_bytes(data: bytes, base: Location, types: Iterable[type]) -> Any:
    """Return the value in a record. Of dataclasses and named tuples, only these `types` are rebuilt.

    A damaged record may raise any exception.
    """
    known = {record_type.__name__: record_type for record_type in types}
    with np.load(io.BytesIO(data), allow_pickle=False) as archive:
        text, *arrays = (archive[f"arr_{number}"] for number in range(len(archive.files)))

    def decode(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        ((kind, content),) = value.items()
        match kind:
            case "list":
                return [decode(item) for item in content]
            case "dict":
                return {name: decode(item) for name, item in content}
            case "array":  # Saving loses a structured type's flag for alignment, so it is set again.
                array = arrays[content]
                fields = [(name, array.dtype[name]) for name in array.dtype.names or ()]
                return array.astype(np.dtype(fields, align=True)) if fields else array
            case "integers":
                return np.array(content, object)
            case "arrow":
                return pa.ipc.open_stream(arrays[content].tobytes()).read_next_batch()[0]
            case "file" if ".." not in content[0]:  # No path may lead out of the folder.
                path, dtype, offset, size = content
                return InFile(WorkingFile((base / path).path, lasting=True), np.dtype(dtype), offset, size)
        return known[kind](*map(decode, content))

    return decode(json.loads(text.tobytes()))


class _Encoder:
    """A converter of values to JSON, which collects the arrays and files that it meets."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self.arrays: list[np.ndarray] = []
        self.files: dict[str, None] = {}

    def encode(self, value: Any) -> Any:
        """Return the JSON form of a value."""
        if isinstance(value, InFile):
            self.files[value.file.path] = None
            path = value.file.path.removeprefix(self._prefix)
            return {"file": [path, value.dtype.str, value.offset, value.size]}
        if isinstance(value, np.ndarray):
            return {"integers": value.tolist()} if value.dtype == object else {"array": self._add(value)}
        if isinstance(value, pa.Array):
            batch, sink = pa.record_batch({"values": value}), pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, batch.schema) as stream:
                stream.write_batch(batch)
            return {"arrow": self._add(np.frombuffer(sink.getvalue(), np.uint8))}
        if dataclasses.is_dataclass(value):
            return {type(value).__name__: [self.encode(getattr(value, f.name)) for f in dataclasses.fields(value)]}
        if isinstance(value, list | tuple):
            return {type(value).__name__ if hasattr(value, "_fields") else "list": list(map(self.encode, value))}
        if isinstance(value, dict):
            return {"dict": [[name, self.encode(item)] for name, item in value.items()]}
        return value.item() if isinstance(value, np.generic) else value

    def _add(self, array: np.ndarray) -> int:
        """Collect an array, and return its number."""
        self.arrays.append(array)
        return len(self.arrays) - 1
