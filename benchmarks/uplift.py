"""What uplift trees find, and their time and memory."""

import sys
import time
from functools import partial
from importlib.util import find_spec
from statistics import median

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import bigtree
from benchmarks.harness.processes import bigtree as command
from benchmarks.harness.processes import in_turns, last_report, training
from benchmarks.harness.report import at_least, at_most, print_header, print_row
from tests.experiments import SEGMENTS, ab_test, overlap

FOUND = 0.6  # overlap

train = partial(bigtree.train, target="target", treatment="treated")


def uplift_truth(bench, seeds=20, rows=500_000):
    """How often a tree finds an effect of 2 points in a fifth of the rows, and has one leaf for an equal effect"""
    print_header("Segment", "Found, %", "Median overlap, %", "One leaf, %", "Called not random, %")
    for segment in [*SEGMENTS, None]:
        results = []
        for seed in range(100, 100 + seeds):
            table, effects = ab_test(seed, bench.scaled(rows), segment)
            tree = train(table)
            results.append([overlap(tree.predict(table), effects), tree.leaf_count == 1, bool(tree.summary.not_random)])
        overlaps, one_leaf, not_random = 100 * np.transpose(results)
        found = [100 * np.mean(overlaps >= 100 * FOUND), np.median(overlaps)] if segment else [None, None]
        print_row(segment or "none", *found, one_leaf.mean(), not_random.mean())
        if segment:
            at_least(f"{segment}, per cent found", found[0], 90)
    at_least("per cent with one leaf", one_leaf.mean(), 95)


def as_matrix(table):
    """Return the features as numbers. Categories become their codes, which is quicker for causalml than a flag each."""
    features = table.drop_columns(["treated", "target"])
    return np.column_stack(
        [pc.rank(each, tiebreaker="dense") if each.type == pa.string() else each for each in features]
    ).astype(np.float32)


def causalml(name, data, **options):
    """Train one of causalml's trees from Parquet, and return the function that gives its effects."""
    from causalml.inference import tree

    table = pq.read_table(data)
    x, treated, y = as_matrix(table), table["treated"].to_numpy() * 1, table["target"].to_numpy() * 1
    if name == "CausalTreeRegressor":
        (model := tree.CausalTreeRegressor(random_state=0, **options)).fit(x, treatment=treated, y=y)
        return lambda rows: model.predict(as_matrix(rows))
    (model := tree.UpliftTreeClassifier("0", random_state=0, **options)).fit(x, treatment=treated.astype(str), y=y)
    return lambda rows: np.diff(model.predict(as_matrix(rows)))[:, 0]


def timed(fit):
    started = time.perf_counter()
    return fit(), time.perf_counter() - started


def uplift_speed(bench, rounds=3):
    """Time and Qini score of a tree on a million rows, beside causalml"""
    if not find_spec("causalml"):
        sys.exit("This benchmark needs causalml; install it with pip.")
    from causalml.metrics import qini_score

    data, test = bench.table("experiment", 1_000_000), pq.read_table(bench.table("experiment", 2_000_000, seed=1))
    entries = {
        "bigtree": lambda: train(data).predict,
        "UpliftTreeClassifier": partial(causalml, "UpliftTreeClassifier", data),
        "UpliftTreeClassifier, depth 6": partial(causalml, "UpliftTreeClassifier", data, max_depth=6),
        "CausalTreeRegressor, depth 3": partial(causalml, "CausalTreeRegressor", data, max_depth=3),
        "CausalTreeRegressor": partial(causalml, "CausalTreeRegressor", data),
    }
    train(data)  # which compiles the kernels
    runs = in_turns({name: partial(timed, fit) for name, fit in entries.items()}, rounds)
    frame = (
        test.select(["target", "treated"])
        .to_pandas()
        .astype(int)
        .assign(**{name: runs[name][0][0](test) for name in runs})
    )
    scores, seconds = qini_score(frame, "target", "treated"), {name: median(s for _, s in runs[name]) for name in runs}
    print_header("Tree", "Seconds", "Times as long", "causalml's Qini score")
    for name in runs:
        print_row(name, seconds[name], seconds[name] / seconds["bigtree"], scores[name])
    ours = seconds.pop("bigtree")
    at_least("times as fast as the fastest", min(seconds.values()) / ours, 10)
    at_least("Qini score over the best", scores["bigtree"] / max(scores[name] for name in seconds), 1)


def uplift_memory(bench, rows=100_000_000, budget=1024):
    """Time and memory of the whole command for an uplift tree on a large table"""
    arguments = partial(training, bench, budget=budget)
    command(*arguments(bench.table("experiment", 2_000_000), "--treatment", "treated"))  # which compiles the kernels
    run = command(*arguments(bench.table("experiment", rows), "--treatment", "treated"))
    print_header("Rows", "Seconds", "Peak MiB", "Peak disk, MiB", "Nodes")
    report = last_report(bench)
    print_row(report["rows"], run.seconds, run.peak_mib, report["peak_disk"] >> 20, report["nodes"])
    at_most("peak MiB", run.peak_mib, budget)
