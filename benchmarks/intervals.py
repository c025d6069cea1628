"""How often intervals and quantiles cover what they should."""

import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import bigtree
from benchmarks.harness.contenders import is_installed
from benchmarks.harness.report import at_least, at_most, print_header, print_row
from tests.experiments import CASES, prices

LEVELS = np.array([0.05, 0.95])


def intervals(bench, cases=tuple(CASES), tables=200, rows=20_000):
    """Share of default trees' leaves whose 95% interval covers the truth"""
    print_header("Table", "Leaves of a tree", "New rows, %", "Test fraction, %", "Training rows, %", "Marked, %")
    for name in cases:
        case, rows_of_a_tree, leaves = CASES[name], bench.scaled(rows), []
        population = case.table(0, 500_000)
        for seed in range(1, tables + 1):
            (table, _), (new, _) = case.table(seed, rows_of_a_tree), case.table([seed, 1], rows_of_a_tree // 4)
            tree = bigtree.train(table, "target", test_fraction=0.25, **case.options)
            positive, truth = True if tree.task == "classification" else None, case.true_values(tree, *population)
            tested, on_new = (tree.to_table(positive=positive, data=data).to_pandas() for data in (None, new))
            ends = (on_new, "held_out_"), (tested, "held_out_"), (tested, "")
            found = [covers(nodes[f"{of}low"], nodes[f"{of}high"], truth) for nodes, of in ends]
            leaves.append(np.column_stack([*found, on_new["holds_up"].eq(False)])[tested["leaf"]])
        shares = 100 * np.nanmean(np.concatenate(leaves), axis=0)
        print_row(name, sum(map(len, leaves)) / tables, *shares)
        at_least(f"{name}, per cent covered", shares[0], 93)
        at_most(f"{name}, per cent covered", shares[0], 97)


def covers(low, high, truth):
    """Return 1 where an interval covers the truth, 0 where it does not, and NaN where too few rows gave none."""
    return np.where(low.notna(), (low <= truth) & (truth <= high), np.nan)


def lightgbm_quantiles(train, test):
    from lightgbm import LGBMRegressor

    frame = pa.concat_tables([train, test]).drop_columns("target").to_pandas(strings_to_categorical=True)
    models = (LGBMRegressor(objective="quantile", alpha=level, verbose=-1) for level in LEVELS)
    fitted = (model.fit(frame[: len(train)], train["target"].to_numpy()) for model in models)
    return np.column_stack([model.predict(frame[len(train) :]) for model in fitted])


def bigtree_quantiles(**options):
    return lambda train, test: bigtree.train(train, "target", quantile=LEVELS, **options).predict_quantiles(test)


def quantiles(bench, folds=5):
    """Coverage and pinball loss of the quantiles 0.05 and 0.95, beside LightGBM"""
    tables = {name: pq.read_table(path) for name, path in bench.public_sets(["diamonds", "california_housing"])}
    models = {"tree": bigtree_quantiles(), "forest": bigtree_quantiles(trees=100)}
    models |= {"LightGBM": lightgbm_quantiles} if is_installed("lightgbm") else {}
    print_header("Data", "Model", "Covered, %", "Least and most of a fold", "Pinball loss", "Seconds")
    for data, table in (tables | {"skewed": prices(7, bench.scaled(100_000))}).items():
        fold_of, y, losses = np.random.default_rng(0).integers(0, folds, len(table)), table["target"].to_numpy(), {}
        for name, predict in models.items():
            found, started = np.empty((len(y), 2)), time.perf_counter()
            for fold in range(folds):
                found[fold_of == fold] = predict(table.filter(fold_of != fold), table.filter(fold_of == fold))
            errors, seconds = y[:, None] - found, (time.perf_counter() - started) / folds
            covered = 100.0 * ((errors[:, 0] >= 0) & (errors[:, 1] <= 0))
            by_fold = np.bincount(fold_of, covered) / np.bincount(fold_of)
            losses[name] = (errors * (LEVELS - (errors < 0))).mean()
            print_row(data, name, covered.mean(), f"{by_fold.min():.1f}, {by_fold.max():.1f}", losses[name], seconds)
            if name != "LightGBM":
                at_least(f"{data}, {name}, per cent covered", covered.mean(), 88)
                at_most(f"{data}, {name}, per cent covered", covered.mean(), 92)
        if "LightGBM" in losses:
            at_most(f"{data}, the forest's loss over LightGBM's", losses["forest"] / losses["LightGBM"], 1.1)
