"""Check that whole commands stay within --memory 512MiB, and that they survive being killed.

python scripts/scale.py rows      loans at 300 million rows beside 10 million; needs 40 GB of disk
python scripts/scale.py default   dense at 10 million rows with default settings beside depth 12
python scripts/scale.py shapes    tables of awkward shapes: train, predict and evaluate
python scripts/scale.py kills     a run that is killed at 20 random moments beside one that is not
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
from shapes import SHAPES
from workloads import prepare

BUDGET_MIB = 512


def command(*arguments):
    return [sys.executable, "-m", "bigtree", *map(str, arguments), "--memory", f"{BUDGET_MIB}MiB"]


def measure(*arguments):
    """Seconds and peak resident MiB of one command."""
    started = time.perf_counter()
    process = subprocess.Popen(command(*arguments), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"bigtree {arguments[0]} failed")
    return time.perf_counter() - started, usage.ru_maxrss >> 10


def train(name, data, out, *options):
    outputs = "-o", out / "tree.json", "--report", out / "run.json"
    seconds, peak = measure("train", data, "--target", "target", "--task", "classification", *outputs, *options)
    report = json.loads((out / "run.json").read_text())
    details = f"{report['peak_disk'] / 1e9:.1f} GB of working files, {report['nodes']:,} nodes"
    print(f"{name}: {seconds:.1f} s, {verdict(peak, BUDGET_MIB, 'MiB')}, {details}", flush=True)
    return seconds


def verdict(value, limit, unit):
    return f"{value:.3g} {unit} ({'within' if value <= limit else 'OVER'} {limit})"


def elsewhere(function, *arguments):
    """A child's peak memory starts from its parent's, so this process must stay small."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def rows(data, out):
    sizes = 10_000_000, 300_000_000
    folders = [elsewhere(prepare, "loans", size, data)[0] for size in sizes]
    pairs = zip(sizes, folders, strict=True)
    small, large = (train(f"{size:,} rows", folder, out, "--max-depth", 12) / size for size, folder in pairs)
    print("time for each row:", verdict(large / small, 3, "times"))


def default(data, out):
    folder = elsewhere(prepare, "dense", 10_000_000, data)[0]
    limited = train("depth 12", folder, out, "--max-depth", 12)
    print("time:", verdict(train("default settings", folder, out) / limited, 3, "times"))


def shapes(data, out):
    for name, write in SHAPES.items():
        if not (folder := data / write.__name__).exists():
            folder.mkdir()
            elsewhere(write, folder, np.random.default_rng(0))
        train(name, folder, out, "--max-depth", 12)
        for action, *options in (["predict", "-o", out / "predictions.parquet", "--keep", "target"], ["evaluate"]):
            seconds, peak = measure(action, out / "tree.json", folder, *options)
            print(f"  {action}: {seconds:.1f} s, {verdict(peak, BUDGET_MIB, 'MiB')}", flush=True)


def kills(data, out):
    """Each attempt lives a little longer, so that the kills spread from the first step to the last."""
    folder, moments = elsewhere(prepare, "dense", 2_000_000, data)[0], random.Random(0)
    seconds = train("left alone", folder, out, "--quiet")
    again = command("train", folder, "--target", "target", "-o", out / "resumed.json", "--quiet")
    killed, runs, lives, same = 0, 0, 0, True
    while killed < 20 or lives:
        lives += 1
        with suppress(subprocess.TimeoutExpired):
            patience = moments.uniform(0.05, 0.3 + 0.03 * lives) * seconds
            subprocess.run([*again, "--work-dir", out / f"work-{runs}"], check=True, timeout=patience)
            same &= (out / "resumed.json").read_bytes() == (out / "tree.json").read_bytes()
            runs, lives = runs + 1, 0
        killed += lives > 0
    print(f"{killed} kills over {runs} finished runs: {'the same bytes' if same else 'DIFFERENT BYTES'}")


def main():
    checks = {check.__name__: check for check in (rows, default, shapes, kills)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("check", choices=checks)
    parser.add_argument("--data", type=Path, help="keep the generated tables here, for the next run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="bigtree-scale-") as temporary:
        checks[options.check](options.data or Path(temporary), Path(temporary))


if __name__ == "__main__":
    main()
