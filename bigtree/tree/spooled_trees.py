"""The finished trees of a forest, which wait in a temporary file so that more trees take no more memory."""

import copy
import pickle
import threading
import weakref
from collections.abc import Sequence
from dataclasses import replace
from tempfile import SpooledTemporaryFile
from typing import Any

from bigtree.tree.nodes import Nodes


class SpooledTrees(Sequence[Nodes]):
    """A list of trees, each of which is read anew when it is asked for.

    The file has no name, so only this object reads what was pickled into it, and it goes when the process does.
    """

    def __init__(self, memory_bytes: int, folder: str) -> None:
        """Start an empty list, which moves to a file in `folder` once it has more than `memory_bytes`."""
        self._file = SpooledTemporaryFile(memory_bytes, dir=folder)  # noqa: SIM115
        self._starts, self._end, self._lock = list[int](), 0, threading.Lock()
        self._whole: SpooledTrees | None = None
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, number: Any) -> Any:
        if isinstance(number, slice):
            some = copy.copy(self)
            some._starts, some._whole = self._starts[number], self  # which keeps the file open
            return some
        with self._lock:
            self._file.seek(self._starts[number])
            return pickle.load(self._file)

    def append(self, nodes: Nodes) -> None:
        """Add a tree at the end."""
        with self._lock:
            self._file.seek(self._end)
            pickle.dump(replace(nodes), self._file, pickle.HIGHEST_PROTOCOL)  # a copy without its cached arrays
            self._starts.append(self._end)
            self._end = self._file.tell()
