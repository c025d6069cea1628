"""Counters of the bytes that a run moves."""

import operator
import threading
from dataclasses import astuple, dataclass, replace

_LOCK = threading.RLock()  # The garbage collector may free a file while this is held.


@dataclass
class Usage:
    """What one process has done for a run, in bytes.

    Attributes:
        read: From working files, whether the disk or the page cache served them.
        written: To working files.
        sent: To other processes.
        on_disk: The size of the working files that exist now.
        peak_disk: The most that this has been.
    """

    read: int = 0
    written: int = 0
    sent: int = 0
    on_disk: int = 0
    peak_disk: int = 0

    def add(self, read: int = 0, written: int = 0, sent: int = 0) -> None:
        """Count some more bytes."""
        with _LOCK:
            self.read, self.written, self.sent = self.read + read, self.written + written, self.sent + sent
            self.on_disk += written
            self.peak_disk = max(self.peak_disk, self.on_disk)

    def free(self, size: int) -> None:
        """Count a file as removed."""
        with _LOCK:
            self.on_disk -= size

    def mark(self) -> "Usage":
        """Return a copy for `since`, and start a new peak."""
        self.peak_disk = self.on_disk
        return replace(self)

    def since(self, mark: "Usage") -> "Usage":
        """Return what was counted after a mark."""
        return Usage(*map(operator.sub, astuple(self), astuple(mark)))


PROCESS_USAGE = Usage()  # of all runs on this process's own threads
