"""Check that the own disks of a cluster's workers have room for their shares of the working files."""

import shutil
import socket
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from bigtree.errors import TransientError
from bigtree.runtime.disks import worker_folder_on_disk
from bigtree.runtime.workers import Workers


class _Disk(NamedTuple):
    """What a worker tells of itself and its local directory.

    Attributes:
        device: Is the same for workers that share a disk.
        free: The bytes that are free there.
    """

    worker: str
    threads: int
    folder: Path
    device: tuple[str, int]
    free: int


def require_room_on_workers(needed: int, workers: Workers) -> None:
    """Refuse a worker whose disk has no room for its share of `needed` bytes, which goes with its threads."""
    disks, threads = workers.everywhere(_own_disk).values(), Counter[tuple[str, int]]()
    for disk in disks:
        threads[disk.device] += disk.threads
    for disk in disks:
        if (share := needed * threads[disk.device] // threads.total()) > disk.free:
            raise TransientError(
                f"The worker {disk.worker} needs at least {share >> 20:,} MiB in {disk.folder}, which has "
                f"{disk.free >> 20:,} MiB; make room, add workers, or start it with another --local-directory."
            )


def _own_disk(dask_worker: Any) -> _Disk:
    name, address = dask_worker.name, dask_worker.address
    folder = worker_folder_on_disk(name, dask_worker.local_directory)
    return _Disk(
        worker=address if name == address else f"{name} ({address})",
        threads=dask_worker.state.nthreads,
        folder=folder,
        device=(socket.gethostname(), folder.stat().st_dev),
        free=shutil.disk_usage(folder).free,
    )
