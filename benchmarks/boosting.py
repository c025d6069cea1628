"""The time, the disk traffic and the accuracy of boosting, beside its peers."""

import tempfile
from functools import partial
from importlib.util import find_spec

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import bigtree
from benchmarks.accuracy import FOREST_SETS, print_means
from benchmarks.disk import bring_into_cache
from benchmarks.harness.contenders import BUDGET_MIB, contend, is_installed
from benchmarks.harness.processes import in_turns, python, ratio, seconds, training
from benchmarks.harness.report import at_least, at_most, print_header, print_row
from benchmarks.harness.splits import REGRESSIONS, SYNTHETIC, folds, synthetic_split
from tests.known_truth import CASES, Simulation

ROUNDS, DEPTH, RATE = 200, 6, 0.2
SETTINGS = {"algorithm": "boosting", "trees": ROUNDS, "learning_rate": RATE}
FLAGS = "--algorithm", "boosting", "--trees", ROUNDS, "--learning-rate", RATE, "--max-depth", DEPTH
LARGE = {"dense": (20_000_000, 1_142_857), "clicks": (10_000_000, 888_888)}  # the rows, and those of bigtree's draws
PEERS = "lightgbm", "xgboost-hist", "xgboost-external"
SMALL = {"airline_3m": 1, "adult_train": 3, "diamonds": 3}  # at most so many times as long as LightGBM

boost = partial(bigtree.train, target="target", algorithm="boosting")


def boosting_speed(bench, workloads=tuple(LARGE), peers=PEERS, rounds=1):
    """Time and log loss of boosting on large tables, beside LightGBM and XGBoost"""
    for workload in workloads:
        rows, drawn = LARGE[workload]
        run = partial(contend, train=bench.table(workload, rows), test=bench.test_table(workload), depth=DEPTH)
        run("bigtree", **SETTINGS | {"trees": 1})  # which compiles the kernels
        entries = {name: partial(run, name, **SETTINGS) for name in ["bigtree", *filter(is_installed, peers)]}
        if "lightgbm" in entries:
            entries["lightgbm, on a sample"] = partial(run, "lightgbm", sample=bench.scaled(drawn), **SETTINGS)
        runs = in_turns(entries, rounds)
        print_header(workload, "Seconds", "Times as long", "Peak MiB", "Log loss")
        for name, each in runs.items():
            print_row(name, seconds(each), ratio(each, runs["bigtree"]), each[0].peak_mib, f"{each[0].log_loss:.4f}")
        at_most(f"{workload}, peak MiB", runs["bigtree"][0].peak_mib, BUDGET_MIB)
        if ratios := [ratio(runs[name], runs["bigtree"]) for name in peers if name in runs]:
            at_least(f"{workload}, times as fast as the fastest peer", min(ratios), 5)
        if "lightgbm" in runs:
            above = 100 * (runs["bigtree"][0].log_loss / runs["lightgbm"][0].log_loss - 1)
            at_most(f"{workload}, per cent more loss than LightGBM", above, 0.3)


def boosting_small(bench, rounds=3):
    """Time of boosting on public sets, beside LightGBM at equal settings"""
    print_header("Data", "bigtree, s", "LightGBM, s", "Times as long")
    for name, path in bench.public_sets(SMALL if is_installed("lightgbm") else []):
        table = pq.read_table(path)  # LightGBM takes neither dates nor classes as text.
        columns = [each.cast(pa.int64()) if pa.types.is_temporal(each.type) else each for each in table]
        pq.write_table(pa.table(columns, table.column_names), data := bench.out / "small.parquet")
        run = partial(contend, train=data, test=None, depth=DEPTH, regression=name in REGRESSIONS, **SETTINGS)
        run("bigtree")
        ours, theirs = in_turns({each: partial(run, each) for each in ("bigtree", "lightgbm")}, rounds).values()
        print_row(name, seconds(ours), seconds(theirs), ratio(ours, theirs))
        at_most(f"{name}, times as long as LightGBM", ratio(ours, theirs), SMALL[name])


def boosting_disk(bench, cached_rows=300_000_000, uncached_rows=60_000_000):
    """Memory and disk traffic of boosting on tables beyond memory

    TMPDIR must be on a disk.
    """
    print_header("Rows", "Page cache", "Seconds", "Peak MiB", "Bytes read a row and round", "Files, GB")
    for rows, mode in (uncached_rows, "uncached"), (cached_rows, "cached"):
        bring_into_cache(data := bench.table("loans", rows))
        with tempfile.TemporaryDirectory(dir=bench.out) as folder:
            run = python("-m", "bigtree", *training(bench, data, *FLAGS), mode=mode, TMPDIR=folder)
        read = run.bytes_read / bench.scaled(rows) / ROUNDS
        print_row(bench.scaled(rows), mode, run.seconds, run.peak_mib, read, run.peak_disk / 1e9)
        at_most(f"{mode}, peak MiB", run.peak_mib, BUDGET_MIB)
        if mode == "uncached":
            at_most("Bytes read a row and round", read, 10)


def peer_loss(peer, regression, train, test):
    """Return the held-out log loss or squared error of LightGBM or CatBoost, with its defaults."""
    x = pa.concat_tables([train, test]).drop_columns("target").to_pandas(strings_to_categorical=True)
    x = x.astype(dict.fromkeys(x.select_dtypes(object), float)).set_axis(range(x.shape[1]), axis=1)
    if peer == "lightgbm":
        from lightgbm import LGBMClassifier, LGBMRegressor

        model = (LGBMRegressor if regression else LGBMClassifier)(verbose=-1)
    else:
        from catboost import CatBoostClassifier, CatBoostRegressor

        x[texts] = x[texts := list(x.select_dtypes("category"))].astype(object).fillna("")
        kind = CatBoostRegressor if regression else CatBoostClassifier
        model = kind(cat_features=texts, verbose=False, allow_writing_files=False)
    model.fit(x[: len(train)], train["target"].to_numpy())
    new, y = x[len(train) :], test["target"].to_numpy()
    if regression:
        return np.mean((model.predict(new) - y) ** 2)
    return -np.log((model.predict_proba(new) * (y[:, None] == model.classes_)).sum(axis=1).clip(2.0**-52)).mean()


def boosting_accuracy(bench, sets=FOREST_SETS, peers=("lightgbm", "catboost"), most_folds=5):
    """Held-out loss of default boosting, beside LightGBM and CatBoost"""
    peers, above = [peer for peer in peers if find_spec(peer)], []
    splits = {name: folds(path)[:most_folds] for name, path in bench.public_sets(set(sets) - set(SYNTHETIC))}
    splits |= {name: [synthetic_split(bench, name)] for name in sets if name in SYNTHETIC}

    def measure(regression, train, test):
        model = boost(train, task="regression" if regression else "classification")
        ours = model.evaluate(test)["mse" if regression else "log_loss"]
        return model.rounds, ours, *(peer_loss(peer, regression, train, test) for peer in peers)

    print_header("Data", "Rounds", "bigtree", *peers)
    for name in filter(splits.get, sets):
        rounds, *losses = np.mean([measure(name in REGRESSIONS, *split) for split in splits[name]], axis=0)
        print_row(name, round(rounds), *map("{:.4g}".format, losses))
        above += [100 * (losses[0] / losses[1] - 1)] if "lightgbm" in peers[:1] else []
    if above:
        at_most("Per cent more loss than LightGBM at worst", max(above), 1)
        at_most("Per cent more loss than LightGBM on average", np.mean(above), 0)


def boosting_truth(bench, cases=tuple(CASES), rows=(30_000, 200_000), seeds=3):
    """Scores of default boosting against a known truth, beside the default forest"""

    def measure(case, size, seed):
        simulation = Simulation(CASES[case], size, seed)
        models = simulation.train(algorithm="boosting"), simulation.train(trees=30)
        return [simulation.score(simulation.guesses(model)) for model in models]

    for size in map(bench.scaled, rows):
        name, trials = f"{size:,} rows", [(case, [(case, size, seed) for seed in range(seeds)]) for case in cases]
        ours, forest = print_means([name, "Boosting", "Forest"], trials, measure, partial(map, "{:.1f}".format)).T
        at_least(f"{name}, ahead of the forest on average", (ours - forest).mean(), 0)


def boosting_options(bench):
    """What boosting makes of date parts, and what a monotonic constraint costs"""
    for _, path in bench.public_sets(["airline_3m"]):
        model = boost(path, date_parts="date", validation_filter="date >= '2001-06-01'")
        at_least("airline_3m, the AUC on June, which also chose the rounds", model.summary.validation["auc"], 0.8)
        model = boost(path, date_parts="date", filter="date < '2001-06-01'")
        at_least("airline_3m, the AUC on June", model.evaluate(path, filter="date >= '2001-06-01'")["auc"], 0.8)
    for _, path in bench.public_sets(["california_housing"]):
        free, constrained = (
            np.mean([boost(train, task="regression", **options).evaluate(test)["r2"] for train, test in folds(path)])
            for options in ({}, {"increasing": "median_income"})
        )
        at_most(f"california_housing, what a constraint costs of an R² of {free:.3f}", free - constrained, 0.02)
