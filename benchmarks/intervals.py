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


def intervals(bench, tables=200, rows=20_000):
    """Share of default trees' leaves whose 95% interval covers the truth"""
    print_header("Table", "Leaves of a tree", "Held-out rows, %", "Training rows, %", "Marked, %")
    for name, case in CASES.items():
        population, leaves = case.table(0, 1_000_000), []
        for seed in range(1, tables + 1):
            table, _ = case.table(seed, bench.scaled(rows))
            tree = bigtree.train(table, "target", test_fraction=0.25, random_state=seed, **case.options)
            nodes = tree.to_table(positive=True if tree.task == "classification" else None)
            nodes = nodes.append_column("truth", [case.true_values(tree, *population)])
            leaves.append(nodes.filter(nodes["leaf"]))
        found = pa.concat_tables(leaves).to_pandas()
        held_out, training = (
            100 * found["truth"].between(found[f"{of}low"], found[f"{of}high"]).mean() for of in ("held_out_", "")
        )
        print_row(name, len(found) / tables, held_out, training, 100 * found["holds_up"].eq(False).mean())
        at_least(f"{name}, per cent covered", held_out, 93)
        at_most(f"{name}, per cent covered", held_out, 97)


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
