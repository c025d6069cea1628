"""How many threads a run could keep busy, estimated from processor time on any machine."""

import time
from collections import Counter
from functools import partial
from unittest import mock

import pyarrow as pa

import bigtree
from benchmarks.harness.processes import DEFAULTS_ROWS
from benchmarks.harness.report import at_least, print_header, print_row
from bigtree.cli.main import run
from bigtree.runtime.workers import _Threads

OUTSIDE = "outside tasks"
LARGE_ROWS = 60_000_000


class CriticalPath:
    """A stand-in for the threads, which runs each round of tasks in turn and notes how long all threads would take."""

    def __init__(self, threads):
        self.threads, self.by_step, self.in_tasks, self.is_in_task = threads, Counter(), 0.0, False

    def map(self, function, items):
        if self.is_in_task:
            return list(map(function, items))
        items, busy, results = list(items), [0.0] * self.threads, []
        self.is_in_task = True
        for item in items:
            before = time.process_time()
            results.append(function(item))
            busy[busy.index(min(busy))] += time.process_time() - before
        self.is_in_task = False
        self.by_step[step_name(function)] += max(busy)
        self.in_tasks += sum(busy)
        return results


def step_name(function):
    while isinstance(function, partial):
        function = function.func
    return function.__qualname__.partition(".<locals>")[0]


def cores(bench, threads=32, memory="16GiB"):
    """The most that many threads could gain over one

    The bound leaves out the memory's speed and the interpreter's lock, so a real machine gains less.
    """

    def measure(title, job):
        result = job()  # It compiles and loads the kernels.
        path, before = CriticalPath(threads), time.process_time()
        with mock.patch.object(_Threads, "map", path.map):
            job()
        total = time.process_time() - before
        path.by_step[OUTSIDE] = total - path.in_tasks
        longest = ", ".join(f"{step} {taken:.2f}" for step, taken in path.by_step.most_common(3))
        print_row(title, total, path.by_step.total(), bound := total / path.by_step.total(), longest)
        at_least(f"{title}, bound", bound, 20 * threads / 32)
        return result

    def train(title, data, **options):
        return measure(title, partial(bigtree.train, data, "target", threads=threads, memory=memory, **options))

    def command(*arguments):
        try:
            run([*map(str, arguments), "--threads", str(threads), "--memory", memory, "--quiet"])
        except SystemExit as stop:
            if stop.code:
                raise

    def apply(title, model, data):
        model.save(file := bench.out / "model.json")
        measure(f"{title}, evaluate", partial(model.evaluate, data, threads=threads, memory=memory))
        for name, output in ("a folder", f"{bench.out}/scores/"), ("one file", bench.out / "scores.parquet"):
            measure(f"{title}, predict to {name}", partial(command, "predict", file, data, "-o", output, "--proba"))

    pa.set_cpu_count(1)  # Otherwise Arrow's own threads would count as one task's.
    print_header("Work", "Processor seconds", "Critical path", "Bound", "Longest steps")
    for name, rows in DEFAULTS_ROWS.items():
        train(f"{name}, depth 12", bench.table(name, rows), max_depth=12, prune="none")
        train(f"{name}, defaults", bench.table(name, rows))
    train("dense, a forest of 20", bench.table("dense", 2_000_000), trees=20)
    large = bench.table("loans", LARGE_ROWS)
    train("loans, large, depth 12", large, max_depth=12, prune="none")
    apply("loans, large", train("loans, large, defaults", large), large)
