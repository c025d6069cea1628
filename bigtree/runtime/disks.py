"""Find a folder for working files that is really on a disk. On tmpfs they would take memory outside the budget."""

import tempfile
from pathlib import Path

import psutil

from bigtree.errors import BigtreeError


def temporary_folder_on_disk(settings: str = "TMPDIR, or --work-dir,") -> Path:
    """Return a temporary folder that is not in memory. If there is none, the error names the `settings` to change."""
    if folder := _on_disk(tempfile.gettempdir()):
        return folder
    raise BigtreeError(f"The temporary folder is in memory (tmpfs); set {settings} to a folder on a disk.")


def worker_folder_on_disk(name: str, local_directory: str) -> Path:
    """Return a Dask worker's local directory, or a temporary folder if that is in memory."""
    if folder := _on_disk(local_directory):
        return folder
    raise BigtreeError(
        f"The worker {name} keeps its files in memory (tmpfs), in {local_directory}; "
        "start it with a --local-directory on a disk."
    )


def _on_disk(preferred: str) -> Path | None:
    """Return the preferred folder, or else /var/tmp, unless both are in memory."""
    kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    for folder in (Path(preferred).resolve(), Path("/var/tmp").resolve()):
        if next((kinds[path] for path in (folder, *folder.parents) if path in kinds), None) not in ("tmpfs", "ramfs"):
            return folder
    return None
