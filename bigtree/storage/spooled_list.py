"""A list that waits in a temporary file, so that a forest of more trees takes no more memory."""

import copy
import pickle
import threading
import weakref
from collections.abc import Callable, Sequence
from io import BytesIO
from tempfile import TemporaryFile
from typing import IO, Any, TypeVar

Item = TypeVar("Item")


class SpooledList(Sequence[Item]):
    """A list whose items are read anew each time that they are asked for.

    The file has no name, so only this object reads what was pickled into it, and it goes when the process does.
    """

    def __init__(self, memory_bytes: float, folder: Callable[[], Any]) -> None:
        """Start an empty list, which moves to a file in `folder()` once it has more than `memory_bytes`."""
        self._memory_bytes, self._folder = memory_bytes, folder
        self._file: IO[bytes] = BytesIO()
        self._starts, self._end, self._lock = list[int](), 0, threading.Lock()
        self._whole: SpooledList | None = None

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

    def append(self, item: Item) -> None:
        """Add an item at the end."""
        with self._lock:
            self._file.seek(self._end)
            pickle.dump(item, self, pickle.HIGHEST_PROTOCOL)
            self._starts.append(self._end)
            self._end = self._file.tell()

    def write(self, data: Any) -> None:
        """Take a part of a pickle, having moved to the disk if it would not fit in memory."""
        if isinstance(held := self._file, BytesIO) and held.tell() + memoryview(data).nbytes > self._memory_bytes:
            self._file = TemporaryFile(dir=self._folder())  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            self._file.write(held.getbuffer())
        self._file.write(data)
