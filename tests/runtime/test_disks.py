"""Working files are never put on tmpfs."""

from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from bigtree import BigtreeError
from bigtree.runtime.disks import worker_folder_on_disk


def test_a_workers_files_go_to_the_first_folder_on_a_disk(monkeypatch, tmp_path):
    mounts, fallback = [SimpleNamespace(mountpoint="/", fstype="ext4")], Path("/var/tmp").resolve()
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    assert worker_folder_on_disk("w7", str(tmp_path / "dask")) == tmp_path / "dask"
    mounts.append(SimpleNamespace(mountpoint=str(tmp_path), fstype="tmpfs"))
    assert worker_folder_on_disk("w7", str(tmp_path / "dask")) == fallback
    mounts.append(SimpleNamespace(mountpoint=str(fallback), fstype="tmpfs"))
    with pytest.raises(BigtreeError, match=r"The worker w7 keeps its files in memory .* --local-directory"):
        worker_folder_on_disk("w7", str(tmp_path / "dask"))
