"""Immutable arrays that rest in files or in memory until a task needs them."""

import mmap
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from bigtree.errors import BigtreeError, cause


class InMemory(NamedTuple):
    array: np.ndarray

    @property
    def size(self) -> int:
        return len(self.array)

    @property
    def dtype(self) -> np.dtype:
        return self.array.dtype

    def slice(self, start: int, stop: int) -> "InMemory":
        return InMemory(self.array[start:stop])

    def load(self) -> np.ndarray:
        return self.array

    def read_into(self, out: np.ndarray) -> None:
        out[:] = self.array


class OnDisk(NamedTuple):
    path: str
    dtype: np.dtype
    offset: int  # in bytes
    size: int

    def slice(self, start: int, stop: int) -> "OnDisk":
        return OnDisk(self.path, self.dtype, self.offset + int(start) * self.dtype.itemsize, int(stop - start))

    def load(self) -> np.ndarray:
        """Mapped pages count as resident until the array is dropped, so arrays are kept to a block's size."""
        if not self.size:
            return np.empty(0, self.dtype)
        with open(self.path, "rb", buffering=0) as file:  # noqa: PTH123 (half the cost of Path.open)
            # A private mapping is writable, which spares numba a second, read-only version of each kernel.
            skip = self.offset % mmap.ALLOCATIONGRANULARITY
            length = skip + self.size * self.dtype.itemsize
            pages = mmap.mmap(file.fileno(), length, access=mmap.ACCESS_COPY, offset=self.offset - skip)
        return np.frombuffer(pages, self.dtype, self.size, skip)

    def read_into(self, out: np.ndarray) -> None:
        with open(self.path, "rb", buffering=0) as file:  # noqa: PTH123
            if os.preadv(file.fileno(), [out.data], self.offset) != out.nbytes:
                raise OSError(f"{self.path} has been cut short")


Stored = InMemory | OnDisk


def concatenate(pieces: Sequence[Stored]) -> np.ndarray:
    whole, start = np.empty(sum(piece.size for piece in pieces), pieces[0].dtype), 0
    for piece in pieces:
        piece.read_into(whole[start : start + piece.size])
        start += piece.size
    return whole


class Store(NamedTuple):
    """Where arrays are put: in a folder or, without one, in memory."""

    folder: Path | None = None

    def put(self, array: np.ndarray) -> Stored:
        return self.put_all([array])[0]

    def put_all(self, arrays: Iterable[np.ndarray]) -> list[Stored]:
        """Flat arrays, which share a file."""
        if self.folder is None:
            return [InMemory(array) for array in arrays]
        path, stored = str(self.folder / uuid.uuid4().hex), list[Stored]()
        with Path(path).open("xb") as file:
            for array in arrays:
                file.write(bytes(-file.tell() % 8))
                stored.append(OnDisk(path, array.dtype, file.tell(), len(array)))
                file.write(array.view(np.uint8).data)
        return stored

    def section(self) -> "Store":
        """A store inside this one, for arrays that are cleared together."""
        return Store(self.folder and Path(tempfile.mkdtemp(dir=self.folder)))

    def clear(self) -> None:
        if self.folder:
            shutil.rmtree(self.folder)


@contextmanager
def work_folder(parent: Path | None) -> Iterator[Store]:
    """A private folder that is removed afterwards, whatever happens."""
    parent = parent or _temporary_folder_on_disk()
    try:
        parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="bigtree-", dir=parent) as folder:
            yield Store(Path(folder))
    except OSError as error:
        raise BigtreeError(
            f"Cannot keep working files in {parent} ({cause(error)}); make room, or choose another --work-dir."
        ) from error


def _temporary_folder_on_disk() -> Path:
    """Files on tmpfs are memory that the budget knows nothing of."""
    folder = Path(tempfile.gettempdir()).resolve()
    kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    kind = next((kinds[path] for path in (folder, *folder.parents) if path in kinds), None)
    return Path("/var/tmp") if kind in ("tmpfs", "ramfs") else folder
