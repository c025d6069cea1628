"""What a task needs to read a piece of a CSV file: a DuckDB database of its own, and a local copy of the piece."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import duckdb

from bigtree.data.csv.pieces import Piece
from bigtree.runtime.resources import Resources, limit_recycling
from bigtree.storage.work_folder import digest

_SETTINGS: dict[str, Any] = {"threads": 1, "autoinstall_known_extensions": False}

Opened = tuple[duckdb.DuckDBPyConnection, Path]


class Readers(Protocol):
    """A supplier of databases and copies.

    Attributes:
        memory_limit: That of each database, in bytes, once it is known.
        keeps_files: Whether what a task saves beside a copy is there for later tasks.
    """

    memory_limit: int | None
    keeps_files: bool

    def open(self, piece: Piece) -> AbstractContextManager[Opened]:
        """Return a context that gives a database and the piece's copy."""


class LocalReaders:
    """The `Readers` of this process's threads. Copies are kept in `folder`, and databases are used again."""

    keeps_files = True

    def __init__(self, folder: Path) -> None:
        self.memory_limit: int | None = None
        self._folder, self._closed = folder, threading.Event()
        self._databases: list[duckdb.DuckDBPyConnection] = []
        self._idle: list[duckdb.DuckDBPyConnection] = []
        self._copied: set[Piece] = set()

    @contextmanager
    def open(self, piece: Piece) -> Iterator[Opened]:
        """Yield a database and the piece's copy."""
        copy = self._folder / f"{digest(piece.origin.identity, piece.start, piece.stop)}.csv"
        if piece not in self._copied:
            piece.decode(copy)
            self._copied.add(piece)
        with self.database() as database:
            yield database, copy

    @contextmanager
    def database(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """Yield a database that no other thread is using."""
        try:
            database = self._idle.pop()
        except IndexError:
            self._databases.append(database := connect(tempfile.mkdtemp(dir=self._folder)))
        try:
            yield _limited(database, self.memory_limit)
        finally:
            self._idle.append(database)

    def interrupt(self) -> None:
        """Interrupt every query from now until `close`. One query may otherwise hold its thread for hours."""

        def keep_interrupting() -> None:
            while not self._closed.wait(0.05):
                for database in self._databases:
                    with suppress(duckdb.ConnectionException):
                        database.interrupt()

        threading.Thread(target=keep_interrupting, daemon=True).start()

    def close_idle(self) -> None:
        """Close the databases that are not in use, which frees their memory."""
        while self._idle:
            self._idle.pop().close()

    def close(self) -> None:
        """Close the databases, which no thread may be using."""
        self._closed.set()
        self.close_idle()


class ClusterReaders:
    """The `Readers` of a cluster's workers. They keep nothing, so any worker can run any task.

    Attributes:
        at_once: How many pieces one worker may have open.
    """

    memory_limit: int | None = None
    keeps_files = False
    at_once = 1

    def __init__(self, resources: Resources) -> None:
        self._resources = resources

    @contextmanager
    def open(self, piece: Piece) -> Iterator[Opened]:
        """Yield a new database and a new copy of the piece, on this worker's own disk."""
        from distributed import get_worker

        limit_recycling(self._resources)
        with (
            _semaphore(self.at_once),
            tempfile.TemporaryDirectory(prefix="bigtree-", dir=get_worker().local_directory) as folder,
            connect(folder) as database,
        ):
            piece.decode(copy := Path(folder, "piece.csv"))
            yield _limited(database, self.memory_limit), copy


def connect(folder: str) -> duckdb.DuckDBPyConnection:
    """Return a new database of one thread, which spills to a folder."""
    database = duckdb.connect(config={**_SETTINGS, "temp_directory": folder})
    return database.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false")


def _limited(database: duckdb.DuckDBPyConnection, memory_limit: int | None) -> duckdb.DuckDBPyConnection:
    return database.execute(f"SET memory_limit = '{memory_limit}B'") if memory_limit else database


@cache
def _semaphore(count: int) -> threading.Semaphore:
    """Return the one semaphore with this count that the threads of a process share."""
    return threading.Semaphore(count)
