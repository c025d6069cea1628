"""The memory and threads that a run may use."""

import math
import resource
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
from dask.system import CPU_COUNT
from dask.utils import parse_bytes

from bigtree.errors import BigtreeError

MIB = 1 << 20
SMALLEST_BUDGET = 384 * MIB
_LIBRARIES = 300 * MIB  # Python, Arrow, Dask and numba, after compiling every kernel
_PER_THREAD = 40 * MIB
_CONTAINER_LIMITS = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"]


@dataclass(frozen=True)
class Resources:
    memory: int
    threads: int

    @classmethod
    def of(cls, memory: int | str | None, threads: int | None) -> "Resources":
        budget = max(_available_memory() // 2, SMALLEST_BUDGET) if memory is None else _parse_memory(memory)
        if budget < SMALLEST_BUDGET:
            raise BigtreeError(f"--memory {memory} is too little; the smallest budget is {SMALLEST_BUDGET // MIB}MiB.")
        if threads is not None and not (isinstance(threads, int) and threads >= 1):
            raise BigtreeError(f"--threads must be a whole number of at least 1, not {threads!r}.")
        return cls(budget, min(threads or CPU_COUNT, (budget - _LIBRARIES) // _PER_THREAD))

    @property
    def free(self) -> int:
        """What the libraries leave of the budget."""
        return self.memory - _LIBRARIES

    def require(self, free: float, purpose: str) -> None:
        if free > self.free:
            enough = math.ceil((free + _LIBRARIES) / MIB)
            raise BigtreeError(f"The memory budget is too small for {purpose}; give --memory {enough}MiB or more.")


def recycle_buffers(size: int) -> None:
    """Have the C library keep freed buffers up to this size for reuse, which saves a page fault for every 4 KiB.

    glibc does so for all sizes up to the largest block that it has ever given back to the system.
    """
    np.empty(size, np.uint8)


def peak_memory() -> int:
    """The most resident memory that this process has had, in bytes."""
    if sys.platform == "linux":  # There, `ru_maxrss` also counts the process that started this one.
        return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _parse_memory(memory: int | str) -> int:
    try:
        return parse_bytes(memory)
    except (ValueError, AttributeError, OverflowError):
        raise BigtreeError(f"--memory {memory} is not a size; write it like 512MiB or 4GiB.") from None


def _available_memory() -> int:
    limits = [psutil.virtual_memory().total]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # no container, or one without a limit
            limits.append(int(Path(path).read_text()))
    return min(limits)
