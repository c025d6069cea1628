"""How a run tells its caller where it is."""

from collections.abc import Iterator
from contextlib import contextmanager


class Progress:
    """Says nothing. The command line's displays override it."""

    @contextmanager
    def phase(self, name: str, rows: int) -> Iterator[None]:
        """A stretch of work over so many rows."""
        yield

    def announce(self, text: str) -> None:
        """What the following phases are for."""

    def tasks_done(self, done: int, total: int) -> None:
        """How far the current batch of tasks has come."""


SILENT = Progress()
