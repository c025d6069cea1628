"""Synthetic tables for the benchmarks. In each, the label is `target`."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count, takewhile

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bigtree.loans import applicants
from tests.experiments import customers

CODE_SIZES = [4, 10, 25, 100, 300, 600, 1500, 3000, 6000, 15_000, 90_000, 150_000]
SELLERS, BRANDS, CLASSES = 20_000, 2000, 300


def scored(random, rows):
    """28 continuous columns, and a score with so much noise that no node becomes pure early."""
    x = random.standard_normal((28, rows), np.float32)
    linear = x[:12].T @ np.linspace(1, 0.2, 12, dtype=np.float32)
    noise = 1.5 * random.standard_normal(rows, np.float32)
    score = linear + x[0] * x[12] + 1.5 * np.sin(2 * x[13]) + abs(x[14]) + noise
    return {f"x{number:02}": x[number] for number in range(28)}, score


def dense(random, rows, edges=(0.8,)):
    columns, score = scored(random, rows)
    return columns | {"target": np.searchsorted(edges, score).astype(np.int8)}


def dense_regression(random, rows):
    columns, score = scored(random, rows)
    return columns | {"target": score.astype(np.float64)}


def loans_narrow(random, rows):
    columns = applicants(random, rows)
    return columns | {name: values.astype(np.float32) for name, values in columns.items() if values.dtype == np.float64}


def needle(random, rows):
    """Positives are rare, and lie in two intervals that are narrower than a bin."""
    amount, latency = random.lognormal(5, 1.5, rows).round(2), random.exponential(200, rows)
    noise = {f"noise{number}": random.standard_normal(rows, np.float32) for number in range(6)}
    positive = (latency < 0.1) | (amount // 1000 == 9)
    return {"amount": amount, "latency": latency, **noise, "target": positive.astype(np.int8)}


def clicks(random, rows):
    """Like a log of advertisements: 12 skewed counts with nulls, 24 text codes with long tails, 9% positives."""
    counts, codes, log_odds = {}, {}, np.full(rows, -3.8)
    for number in range(12):
        level, spread, sign = number % 4, 1 + number % 3, -1 if number % 2 else 1
        values = random.lognormal(level, spread, rows).astype(np.int64)
        present = random.random(rows) >= 0.15 * level
        counts[f"count{number}"] = pa.array(values, mask=~present)
        log_odds += sign * 0.15 * present * (np.log1p(values) - level)
    for number, size in enumerate(2 * CODE_SIZES):
        ranks = zipf(random, size, rows)
        hashes = np.arange(size + 1) * 2654435761 % 2**32
        codes[f"code{number}"] = pa.array(np.char.mod("%08x", hashes)).take(ranks)
        effects = np.random.default_rng(number).uniform(-1, 1, size + 1)  # the same in every file
        log_odds += (0.8 if number % 3 == 1 else 0.1) * effects[ranks]
    clicked = random.random(rows) * (1 + np.exp(-log_odds)) < 1
    return counts | codes | {"target": clicked.astype(np.int8)}


def catalog(random, rows):
    """Products of 300 classes. Half have their seller's usual class, a quarter their brand's, and the rest any."""
    names = pa.array(np.char.mod("n%d", np.arange(SELLERS + 1)))
    sellers, brands = zipf(random, SELLERS, rows), zipf(random, BRANDS, rows)
    by_seller, by_brand = np.random.default_rng(0).integers(0, CLASSES, (2, len(names)))  # the same in every file
    draws = random.random(rows)
    usual = [by_seller[sellers], by_brand[brands]]
    classes = np.select([draws < 0.5, draws < 0.75], usual, default=random.integers(0, CLASSES, rows))
    prices = random.lognormal(3, 1, rows)
    return {"seller": names.take(sellers), "brand": names.take(brands), "price": prices, "target": names.take(classes)}


def sparse(random, rows):
    """500 flags, of which the first is set in a fifth of the rows and the last in 0.4%."""
    flags, log_odds = {}, np.full(rows, -1, np.float32)
    for number in range(500):
        flags[f"flag{number}"] = is_set = (random.random(rows, np.float32) < 2 / (10 + number)).astype(np.int8)
        log_odds += np.float32(1.5 * np.sin(number)) * is_set
    return flags | {"target": (random.random(rows) * (1 + np.exp(-log_odds)) < 1).astype(np.int8)}


def experiment(random, rows):
    """An A/B test. Other columns set the base rate than the effect, which has a step, a slope and a harmed group."""
    columns, treated = customers(random, rows), random.random(rows) < 0.5
    base = 0.05 + 0.1 * columns["x3"] + 0.03 * (columns["age"] > 40)
    effect = 0.04 * (columns["x0"] > 0.7) + 0.02 * columns["x1"] - 0.03 * (columns["x2"] < 0.2) * (columns["age"] > 50)
    return columns | {"treated": treated, "target": random.random(rows) < base + effect * treated}


def zipf(random, values, rows):
    """Whole numbers from 1 to `values`, whose shares follow Zipf's law."""
    return np.power(values, random.random(rows)).astype(np.int64)


GENERATORS = {
    "catalog": catalog,
    "clicks": clicks,
    "dense": dense,
    "dense-multiclass": partial(dense, edges=np.linspace(-3.2, 4.8, 9)),
    "dense-regression": dense_regression,
    "experiment": experiment,
    "loans": applicants,
    "loans-narrow": loans_narrow,
    "needle": needle,
    "sparse": sparse,
}
FILE_ROWS, CSV_PART_ROWS = 1_000_000, 100_000


def generate(workload, rows, seed, part=0):
    return pa.table(GENERATORS[workload](np.random.default_rng([seed, part]), rows))


def write_parquet(workload, rows, folder, seed):
    """Write files as `bigtree.loans` does, but on all cores. numpy and Arrow release the GIL."""

    def write(part, start):
        table = generate(workload, min(rows - start, FILE_ROWS), seed, part)
        pq.write_table(table, folder / f"part-{part:05}.parquet")

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(write, count(), range(0, rows, FILE_ROWS)))


def write_csv(workload, size, folder):
    """Write `table.csv` with at least so many bytes, as DuckDB formats it."""
    with (folder / "table.csv").open("wb") as file:
        for part in takewhile(lambda _: file.tell() < size, count()):
            rows = generate(workload, CSV_PART_ROWS, 0, part)
            duckdb.from_arrow(rows).write_csv(str(folder / "part"), header=not part)
            file.write((folder / "part").read_bytes())
    (folder / "part").unlink()
