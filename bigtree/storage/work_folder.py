"""The folder in which a run works. Several runs may share one that the user names:

    _bigtree/
        leases/RUN         says that the run is alive, and which table it uses
        scratch/RUN/       what only that run needs
        tables/TABLE/      the journal of one state of one input: its keys and lists, and the trees under way

Nothing outside `_bigtree`, and nothing inside it with a name of another form, is ever removed.
"""

import json
import os
import re
import shutil
import socket
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from bigtree.errors import BigtreeError, TransientError, cause
from bigtree.storage.location import Location, temporary_folder_on_disk
from bigtree.storage.output import replacing

_ADVICE = "choose another --work-dir"
_RENEW_SECONDS, _LEASE_SECONDS, _KEEP_SECONDS = 60, 15 * 60, 7 * 24 * 3600
_OURS = re.compile(r"[0-9a-f]{32}(-[0-9a-f]{32})?")


@dataclass(frozen=True)
class WorkFolder:
    location: Location  # as the user knows it
    scratch: Location
    table: Location | None = None  # None if nothing is kept
    lease: Location | None = None

    @property
    def alone(self) -> bool:
        """Whether no other run is using the folder now."""
        return not self.lease or _ours(self.lease.parent) == [self.lease.name]

    @property
    def used_bytes(self) -> int:
        return sum(folder.fs.du(folder.path) for folder in (self.scratch, self.table) if folder)

    def fresh_folder(self, step: Location) -> Location:
        """This run's own folder for a kept step. Those of runs that have ended are removed."""
        assert self.lease
        for run in _ours(step):
            if run == self.lease.name or not step.fs.exists((self.lease.parent / run).path):
                (step / run).remove()
        return (step / self.lease.name).make_folder()

    def require_room(self, needed: int) -> None:
        if not self.scratch.is_local:
            return
        free = shutil.disk_usage(self.scratch.path).free
        if needed > free and needed > (room := free + self.used_bytes):
            raise TransientError(
                f"The run needs at least {needed >> 20:,} MiB in {self.location}, which has {room >> 20:,} MiB; "
                f"make room, or {_ADVICE}."
            )


@contextmanager
def temporary_work_folder() -> Iterator[WorkFolder]:
    """A private folder that is removed afterwards, whatever happens."""
    parent = Location.of(temporary_folder_on_disk())
    with parent.explained("work in", "set TMPDIR or --work-dir"):
        folder = tempfile.TemporaryDirectory(prefix="bigtree-", dir=parent.path)
    with folder, _failures_explained(parent):
        yield WorkFolder(parent, Location.of(folder.name))


@contextmanager
def shared_work_folder(parent: Location, source: str, state: str, private: bool) -> Iterator[WorkFolder]:
    """`source` and `state` are digests: of which data is read, and of what that data now is."""
    top, run, table = parent / "_bigtree", uuid.uuid4().hex, f"{source}-{state}"
    lease, scratch, ended = top / "leases" / run, top / "scratch" / run, threading.Event()

    def renew() -> None:
        process = {"host": _host(), "pid": os.getpid(), "started": psutil.Process().create_time()}
        _write_json(lease, process | {"table": table, "time": time.time()})
        _write_json(top / "tables" / table / "used", {"time": time.time()})

    def keep_renewing() -> None:
        while not ended.wait(_RENEW_SECONDS):
            with suppress(BigtreeError, OSError):
                renew()

    heartbeat = threading.Thread(target=keep_renewing, daemon=True)
    heartbeat.start()
    try:
        with parent.explained("work in", _ADVICE):
            if parent.make_folder().is_local:
                Path(top.path).mkdir(0o700 if private else 0o777, exist_ok=True)
            renew()
            _tidy(top, run, source, table)
            scratch.make_folder()
        with _failures_explained(parent):
            yield WorkFolder(parent, scratch, top / "tables" / table, lease)
    finally:
        ended.set()
        heartbeat.join()
        with suppress(OSError):  # The next run removes what is left.
            scratch.remove()
            lease.remove()


def _tidy(top: Location, run: str, source: str, table: str) -> None:
    """Remove what dead runs left, and outdated tables."""
    scratches, tables, in_use = _ours(top / "scratch"), _ours(top / "tables"), set()
    for other in {*scratches, *_ours(top / "leases")} - {run}:  # A run takes its lease before it makes anything.
        if _is_alive(lease := _read_json(top / "leases" / other)):
            in_use.add(lease["table"])
        else:
            (top / "scratch" / other).remove()
            (top / "leases" / other).remove()
    for other in set(tables) - in_use - {table}:
        last_used = _read_json(top / "tables" / other / "used").get("time", 0)
        if other.startswith(source) or last_used < time.time() - _KEEP_SECONDS:
            (top / "tables" / other).remove()


def _is_alive(lease: dict) -> bool:
    if lease.get("host") != _host():
        return lease.get("time", 0) > time.time() - _LEASE_SECONDS
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(lease["pid"])
        return abs(process.create_time() - lease["started"]) < 2 and process.status() != psutil.STATUS_ZOMBIE
    return False


def _host() -> str:
    """Containers may share a host name and still not see each other's processes."""
    return f"{socket.gethostname()} {os.path.realpath('/proc/self/ns/pid').rpartition('/')[2]}"


def _ours(folder: Location) -> list[str]:
    return list(filter(_OURS.fullmatch, folder.names()))


def _write_json(file: Location, fields: dict) -> None:
    file.parent.make_folder()
    with replacing(file, durable=False) as stream:
        stream.write(json.dumps(fields).encode())


def _read_json(file: Location) -> dict:
    with suppress(FileNotFoundError, ValueError, TypeError):
        return dict(json.loads(file.fs.cat_file(file.path)))
    return {}


@contextmanager
def _failures_explained(folder: Location) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TransientError(
            f"Cannot keep working files in {folder} ({cause(error)}); run again once that is mended, or {_ADVICE}."
        ) from error
