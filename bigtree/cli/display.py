"""Progress on standard error: a live line on a terminal, and plain lines in a log."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import rich.console
import rich.progress

from bigtree.runtime.progress import Progress


@contextmanager
def display(quiet: bool | None = None) -> Iterator[Progress]:
    """Yield the progress display that suits standard error, or a silent one if `quiet`.

    A command without `--quiet` shows its progress only on a terminal.
    """
    if quiet or (quiet is None and not sys.stderr.isatty()):
        yield Progress()
    elif not sys.stderr.isatty():
        yield _Log()
    else:
        columns: list[str | rich.progress.ProgressColumn] = [
            "{task.description}",
            rich.progress.BarColumn(),
            "{task.fields[speed]}",
        ]
        console = rich.console.Console(stderr=True)
        with rich.progress.Progress(
            rich.progress.SpinnerColumn(), *columns, rich.progress.TimeElapsedColumn(), console=console, transient=True
        ) as bar:
            yield _Terminal(bar)


def say(text: str) -> None:
    """Write a line to standard error."""
    with suppress(OSError):  # A log that has gone away must not cost the run.
        os.write(sys.stderr.fileno(), f"{text}\n".encode(errors="backslashreplace"))


class _Log(Progress):
    """Progress as plain lines, each with the seconds since the start."""

    def __init__(self) -> None:
        self._started = time.perf_counter()

    @contextmanager
    def phase(self, name: str, rows: int) -> Iterator[None]:
        """Write a line with the phase's speed when it ends or, if it has no rows, a line when it starts."""
        started = time.perf_counter()
        if not rows:  # There will be no speed to tell.
            self.announce(name)
        yield
        elapsed = time.perf_counter() - self._started
        if rows:
            say(f"[{elapsed:7.1f} s] {name}: {rows:,} rows, {_speed(rows, started)}")

    def announce(self, text: str) -> None:
        """Write a line."""
        say(f"[{time.perf_counter() - self._started:7.1f} s] {text}")


class _Terminal(Progress):
    """Progress as one live line, with a bar for the tasks of the current phase."""

    def __init__(self, bar: rich.progress.Progress) -> None:
        self._bar, self._line = bar, bar.add_task("starting", total=None, speed="")
        self._heading = ""

    def announce(self, text: str) -> None:
        """Show a text, and put it before the names of the phases that follow."""
        self._heading = f"{text}: "
        self._bar.update(self._line, description=text)

    @contextmanager
    def phase(self, name: str, rows: int) -> Iterator[None]:
        """Show the phase's name while it runs, and its speed once it has ended."""
        started = time.perf_counter()
        self._bar.update(self._line, description=self._heading + name, completed=0)
        yield
        self._bar.update(self._line, speed=_speed(rows, started))

    def tasks_done(self, done: int, total: int) -> None:
        """Move the bar."""
        self._bar.update(self._line, completed=done, total=total * 1.001)  # A bar that fills up stops its clock.


def _speed(rows: int, started: float) -> str:
    return f"{rows / (time.perf_counter() - started):,.0f} rows/s"
