"""Time one and two single-threaded Dask workers on `dense`, and measure what limits larger clusters.

    python scripts/cluster.py

Workers are real processes on the loopback. Times are taken with the work folder on the local disk. Bytes are counted
on the loopback in one more run, with the work folder on a local S3 server, so that all that workers exchange is seen.
"""

import argparse
import os
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import fsspec
import psutil
from workloads import prepare

import bigtree
from bigtree.runtime.progress import Progress

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from servers import DaskCluster, s3_options, s3_server


class Meter(Progress):
    """For each phase: seconds, the processor time of the driver and the scheduler, and bytes on the loopback."""

    def __init__(self, cluster):
        self.phases, self._serial = {}, [psutil.Process(), psutil.Process(cluster.scheduler.pid)]

    def _read(self):
        busy = sum(sum(process.cpu_times()[:2]) for process in self._serial)
        return time.perf_counter(), busy, psutil.net_io_counters(pernic=True)["lo"].bytes_sent

    @contextmanager
    def phase(self, name, rows):
        before = self._read()
        yield
        self.phases[name] = [after - start for after, start in zip(self._read(), before, strict=True)]


def train(cluster, data, work_dir, **options):
    meter = Meter(cluster)
    tree = bigtree.train(
        data, "target", max_depth=12, prune="none", client=cluster.client, work_dir=work_dir, progress=meter, **options
    )
    return tree.summary.seconds, meter.phases, max(tree.summary.peak_memory_by_worker.values()) >> 20


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--data", type=Path, help="keep the generated table here, for the next run")
    options = parser.parse_args()
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    with tempfile.TemporaryDirectory(prefix="bigtree-cluster-") as temporary, DaskCluster(Path(temporary)) as cluster:
        data, ratios = prepare("dense", options.rows, options.data or Path(temporary))[0], []
        for _ in range(options.rounds):
            seconds = []
            for workers in (1, 2):
                cluster.scale(workers)
                for rows in (prepare("dense", 500_000, Path(temporary))[0], data):  # The first warms new workers up.
                    with tempfile.TemporaryDirectory(dir=temporary) as work:
                        total, phases, peak = train(cluster, rows, work, memory="1GiB")
                seconds.append(total)
                print(f"{workers} workers: {total:.1f} s, at most {peak} MiB each", flush=True)
            ratios.append(seconds[0] / seconds[1])
        print(f"two workers are {median(ratios):.2f} times as fast as one; the target is 1.6")

        with s3_server() as port:
            fsspec.filesystem("s3", **s3_options(port)).mkdir(bucket := uuid.uuid4().hex)
            moved = train(cluster, data, f"s3://{bucket}", memory="1GiB", storage_options=s3_options(port))[1]
        print("| Phase | Seconds | Serial seconds | MB moved |\n|---|--:|--:|--:|")
        for name, (seconds, serial, _) in phases.items():
            print(f"| {name} | {seconds:.2f} | {serial:.2f} | {moved[name][2] / 1e6:,.0f} |")


if __name__ == "__main__":
    main()
