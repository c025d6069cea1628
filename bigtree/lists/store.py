"""Immutable arrays that rest in files or in memory until a task needs them."""

import mmap
import shutil
import tempfile
import uuid
from collections.abc import Iterator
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

    def slice(self, start: int, stop: int) -> "InMemory":
        return InMemory(self.array[start:stop])

    def load(self) -> np.ndarray:
        return self.array


class OnDisk(NamedTuple):
    path: str
    dtype: np.dtype
    start: int
    size: int

    def slice(self, start: int, stop: int) -> "OnDisk":
        return OnDisk(self.path, self.dtype, self.start + int(start), int(stop - start))

    def load(self) -> np.ndarray:
        """Mapped pages count as resident until the array is dropped, so files are kept to a block's size."""
        if not self.size:
            return np.empty(0, self.dtype)
        with open(self.path, "rb", buffering=0) as file:  # noqa: PTH123 (half the cost of Path.open)
            # A private mapping is writable, which spares numba a second, read-only version of each kernel.
            pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        return np.frombuffer(pages, self.dtype, self.size, self.start * self.dtype.itemsize)


Stored = InMemory | OnDisk


class Store(NamedTuple):
    """Where arrays are put: in a folder or, without one, in memory."""

    folder: Path | None = None

    def put(self, array: np.ndarray) -> Stored:
        if self.folder is None:
            return InMemory(array)
        path = self.folder / uuid.uuid4().hex
        with path.open("xb") as file:
            file.write(array.data)
        return OnDisk(str(path), array.dtype, 0, len(array))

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
