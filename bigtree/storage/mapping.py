"""Map part of a file into memory, and have the system read what will be used in a few large requests.

Left to page faults, it would read one page at a time, since kernels jump about in an array or go backwards.
"""

import ctypes
import mmap
import sys

import numpy as np

_LINUX_HUGE_PAGES, _LINUX_READ_NOW = 14, 22  # MADV_HUGEPAGE and MADV_POPULATE_READ

# `mmap.madvise` would hold the GIL while it waits for the disk.
_madvise = ctypes.CDLL(None).madvise
_madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


class Mapping:
    """Some bytes of an open file, mapped into memory and not yet read.

    Attributes:
        data: The bytes. Those that have been read count as resident memory until the array is dropped.
    """

    def __init__(self, descriptor: int, offset: int, size: int) -> None:
        self._skip = offset % mmap.PAGESIZE
        # A private mapping is writable, which spares numba a second, read-only version of each kernel.
        pages = mmap.mmap(descriptor, self._skip + size, access=mmap.ACCESS_COPY, offset=offset - self._skip)
        self.data = np.frombuffer(pages, np.uint8, size, self._skip)
        self._start, self._length = self.data.ctypes.data - self._skip, len(pages)

    def read_all(self, is_whole_file: bool) -> None:
        """Read every page. Huge pages are quickest, but would reach into the rest of the file."""
        if is_whole_file and sys.platform == "linux":
            _madvise(self._start, self._length, _LINUX_HUGE_PAGES)
        else:
            _madvise(self._start, self._length, mmap.MADV_SEQUENTIAL)
        if sys.platform != "linux" or _madvise(self._start, self._length, _LINUX_READ_NOW):  # new in Linux 5.14
            self.data[:: mmap.PAGESIZE].max()

    def pages_of(self, places: np.ndarray) -> np.ndarray:
        """Return the numbers of the pages that hold the bytes at some places."""
        return np.flatnonzero(np.bincount((places + self._skip) // mmap.PAGESIZE))

    def read_pages(self, numbers: np.ndarray) -> None:
        """Ask for some pages, all at once, and for no others."""
        _madvise(self._start, self._length, mmap.MADV_RANDOM)
        for offset in (numbers * mmap.PAGESIZE).tolist():
            _madvise(self._start + offset, mmap.PAGESIZE, mmap.MADV_WILLNEED)
