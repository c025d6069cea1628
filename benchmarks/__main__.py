"""Measure bigtree's speed, memory and accuracy. The exit code is 1 if a target is missed."""

import argparse
import inspect
import signal
import sys
import tempfile
import warnings
from pathlib import Path

from benchmarks import (
    accuracy,
    boosting,
    cluster,
    commands,
    contributions,
    cores,
    disk,
    failures,
    forests,
    intervals,
    memory,
    model_files,
    serving,
    speed,
    uplift,
)
from benchmarks.harness import report
from benchmarks.harness.bench import ROOT, Bench

# A benchmark is a function of a `Bench`. Its name, docstring and keywords make its command.
BENCHMARKS = [
    *(speed.binned, speed.exact, speed.tasks, forests.forest_speed, forests.large_forest),
    *(commands.defaults, commands.startup, commands.reuse, commands.many_rows, commands.predict, commands.csv),
    *(model_files.model_files, contributions.contributions, memory.memory, memory.billion, disk.disk, cores.cores),
    *(cluster.network, cluster.scaling, failures.failures, failures.resume),
    *(accuracy.truth, accuracy.patience, accuracy.presets, accuracy.fixed_rows, accuracy.log_loss),
    *(accuracy.forest_accuracy, boosting.boosting_speed, boosting.boosting_small, boosting.boosting_disk),
    *(boosting.boosting_accuracy, boosting.boosting_truth, boosting.boosting_options),
    *(intervals.intervals, intervals.quantiles, uplift.uplift_truth, uplift.uplift_speed, uplift.uplift_memory),
    serving.serving,
]


def add_option(parser, name, default):
    """A flag for False, one or more values for a tuple, and otherwise one. A tuple of names lists the choices."""
    flag = "--" + name.replace("_", "-")
    if default is False:
        parser.add_argument(flag, action="store_true")
    elif isinstance(default, tuple):
        kind, listed = type(default[0]), " ".join(map(str, default)).replace("%", "%%")
        choices = default if kind is str else None
        parser.add_argument(flag, nargs="+", type=kind, choices=choices, default=default, metavar="X", help=listed)
    else:
        parser.add_argument(flag, type=type(default), default=default, help=f"default: {default!r}")


def make_parser():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    names = parser.add_subparsers(metavar="NAME", required=True)
    for benchmark in BENCHMARKS:
        text = inspect.getdoc(benchmark)
        summary = text.splitlines()[0].replace("%", "%%")
        command = names.add_parser(benchmark.__name__.replace("_", "-"), help=summary, description=text)
        command.set_defaults(benchmark=benchmark)
        for keyword in list(inspect.signature(benchmark).parameters.values())[1:]:
            add_option(command, keyword.name, keyword.default)
        shared = command.add_argument_group("options of every benchmark")
        shared.add_argument("--scale", type=float, default=1, help="multiply the size of generated tables and models")
        shared.add_argument("--data", type=Path, help="keep the generated tables here, for the next run")
        shared.add_argument("--public", type=Path, default=ROOT / "tests/public_data", help="the public sets' folder")
    return parser


def main():
    options = vars(make_parser().parse_args())
    benchmark, scale, data, public = map(options.pop, ("benchmark", "scale", "data", "public"))
    warnings.simplefilter("ignore", UserWarning)  # Test rows have rare classes and unknown categories.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that `timeout` leaves no files
    with tempfile.TemporaryDirectory(prefix="bigtree-benchmark-", ignore_cleanup_errors=True) as folder:
        benchmark(Bench(Path(folder), Path(data or folder).resolve(), public.resolve(), scale), **options)
    sys.exit(not report.print_targets())


if __name__ == "__main__":
    main()
