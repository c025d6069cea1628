"""Time bigtree beside its peers. Without a workload, check every speed target.

    python scripts/benchmark.py
    python scripts/benchmark.py tasks
    python scripts/benchmark.py dense --rows 5000000 --peer lightgbm --peer xgboost-hist

Each run is a fresh process. Contenders take turns, so that a noisy machine treats them alike.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from contenders import CONTENDERS
from dask.utils import parse_bytes
from workloads import GENERATORS, prepare

TARGETS = [  # workload, rows, and how many times as fast as each peer
    ("dense", 10_000_000, {"lightgbm": 1.5}),
    ("loans", 10_000_000, {"lightgbm": 1.0}),
    ("dense", 2_000_000, {"sklearn": 25.0}),
]
OTHER_TASKS = {"dense-regression": 2.0, "dense-multiclass": 2.0}  # at most so many times as long as dense


def run(name, folders, options):
    command = [sys.executable, Path(__file__).with_name("contenders.py"), name, *folders]
    return json.loads(subprocess.check_output([*command, str(options.depth), options.memory]).splitlines()[-1])


def compare(workload, rows, targets, data, options):
    """Print a table, and return whether every target is met."""
    folders = prepare(workload, rows, data)
    run("bigtree", folders, options)  # compiles the kernels, and brings the files into the page cache
    rounds = [{name: run(name, folders, options) for name in ["bigtree", *targets]} for _ in range(options.rounds)]

    print(f"\n{workload}, {rows:,} rows, depth {options.depth or 'unlimited'}, median of {options.rounds}")
    print(f"{'':14}{'seconds':>9}{'peak MiB':>10}{'test error':>12}{'ratio':>8}")
    all_met = True
    for name in rounds[0]:
        seconds, peak = median(each[name]["seconds"] for each in rounds), max(each[name]["peak_mib"] for each in rounds)
        ratio = median(each[name]["seconds"] / each["bigtree"]["seconds"] for each in rounds)
        if name == "bigtree":
            goal, met = f"within {options.memory}", peak << 20 <= parse_bytes(options.memory)
        else:
            goal, met = targets[name] and f"ratio {targets[name]}", ratio >= targets[name]
        verdict = f"  {goal}: {'met' if met else 'MISSED'}" if goal else ""
        print(f"{name:14}{seconds:9.2f}{peak:10,}{rounds[0][name]['error']:12.2%}{ratio:8.2f}{verdict}", flush=True)
        all_met &= met
    return all_met


def compare_tasks(data, options):
    """Print the time of each other task over that of two classes, and return whether every target is met."""
    folders = {workload: prepare(workload, 10_000_000, data) for workload in ["dense", *OTHER_TASKS]}
    rounds = [{name: run("bigtree", own, options) for name, own in folders.items()} for _ in range(options.rounds + 1)][
        1:
    ]
    print(f"\n{'':18}{'seconds':>9}{'peak MiB':>10}{'test error':>12}{'/ dense':>9}")
    ratios = {name: median(each[name]["seconds"] / each["dense"]["seconds"] for each in rounds) for name in folders}
    for name, ratio in ratios.items():
        seconds, peak = median(each[name]["seconds"] for each in rounds), max(each[name]["peak_mib"] for each in rounds)
        print(f"{name:18}{seconds:9.2f}{peak:10,}{rounds[0][name]['error']:12.2%}{ratio:9.2f}")
    return all(ratios[name] <= most for name, most in OTHER_TASKS.items())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workload", nargs="?", choices=[*GENERATORS, "tasks"])
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--peer", action="append", default=[], choices=list(CONTENDERS)[1:])
    parser.add_argument("--depth", type=int, default=12, help="0 for no limit; bigtree then also prunes")
    parser.add_argument("--memory", default="1GiB")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--data", type=Path, help="keep the generated tables here, for the next run")
    options = parser.parse_args()
    cases = {None: TARGETS, "tasks": []}.get(options.workload, [(options.workload, options.rows, {})])
    with tempfile.TemporaryDirectory(prefix="bigtree-benchmark-") as temporary:
        data, extra = options.data or Path(temporary), dict.fromkeys(options.peer, 0)
        met = [compare(workload, rows, extra | targets, data, options) for workload, rows, targets in cases]
        met += [compare_tasks(data, options)] if options.workload in (None, "tasks") else []
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
