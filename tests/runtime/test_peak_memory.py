"""The peak memory of whole commands, at the smallest budget or at the one that their refusal names."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bigtree

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the peak is read from /proc")

SMALLEST = 384  # MiB
WITH_PEAK = """
import sys
from bigtree.cli.main import main
try:
    main()
finally:
    print(open("/proc/self/status").read())
"""


def run(words, budget=SMALLEST):
    """Run a command within a budget, raising that if it says so, and return the budget."""
    command = [sys.executable, "-c", WITH_PEAK, *words.split(), "--memory", f"{budget}MiB"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert int(re.search(r"VmHWM:\s*(\d+)", done.stdout)[1]) <= 1024 * budget, words
    if done.returncode == 2 and (enough := re.search(r"give\s+--memory\s+(\d+)MiB", done.stderr)):
        assert budget < int(enough[1]) < 2 * SMALLEST
        return run(words, int(enough[1]))
    assert done.returncode == 0, done.stderr
    return budget


@pytest.fixture(autouse=True)
def in_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()


def write_long_pages(random):
    """Each of 30 columns has a full dictionary page and a full data page."""
    x = random.random((30, 540_000), np.float32)
    pq.write_table(pa.table({f"x{n}": each for n, each in enumerate(x)} | {"y": x.sum(axis=0)}), "data/0.parquet")


def write_large_footers(random):
    x = random.integers(0, 9, (300, 1200), np.int8)
    table = pa.table({f"x{n}": each for n, each in enumerate(x)} | {"y": x[0] > 4})
    for part in range(3):
        pq.write_table(table, f"data/{part}.parquet", row_group_size=8)


def write_many_classes(random):
    x = random.random(30_000)
    pq.write_table(pa.table({"x": x, "y": (x * 1000).astype(int).astype(str)}), "data/0.parquet")


def write_long_text(random):
    codes, texts = random.integers(0, 2000, 100_000), pa.array([f"{n:01000}" for n in range(2000)])
    pq.write_table(pa.table({"text": texts.take(codes), "y": codes % 4.0}), "data/0.parquet")


@pytest.mark.parametrize(
    ("write", "training", "predicting"),
    [
        (write_long_pages, "--trees 2 --max-depth 3 --min-samples-leaf 9 --max-features 0.5", "--leaf -o out/"),
        (write_large_footers, "--feature x0", "--keep x1 -o out.parquet"),
        (write_many_classes, "--trees 2 --max-depth 3 --min-samples-leaf 9 --max-features 1", "--proba -o out/"),
        (write_long_text, "--task regression", "--rule --keep text -o out.parquet"),
    ],
    ids=["long pages", "large footers", "many classes", "long text"],
)
def test_commands_keep_the_smallest_budget(write, training, predicting):
    write(np.random.default_rng(0))
    assert run(f"train data --target y {training} -o model.json") == SMALLEST
    assert run(f"predict model.json data {predicting}") == SMALLEST
    assert run("evaluate model.json data") == SMALLEST


def test_boosting_keeps_the_budget_that_it_names():
    random = np.random.default_rng(0)
    x, codes = random.random((8, 1_500_000), np.float32), random.integers(0, 3000, 1_500_000)
    table = {f"x{n}": each for n, each in enumerate(x)} | {"code": codes, "y": x.sum(axis=0) + codes % 2}
    pq.write_table(pa.table(table), "data/0.parquet")
    assert run("train data --target y --categorical code --algorithm boosting --trees 3 -o model.json") > SMALLEST


@pytest.mark.parametrize("options", ["--quantile 0.1 --quantile 0.9", "--treatment arm"])
def test_quantiles_and_uplift_keep_the_smallest_budget(options):
    x = np.random.default_rng(0).random((4, 1_500_000), np.float32)
    table = {"a": x[0], "b": x[1], "arm": x[2] < 0.5, "y": x[0] + x[1] * (x[2] < 0.5) + x[3]}
    pq.write_table(pa.table(table), "data/0.parquet")
    assert run(f"train data --target y {options} --test-fraction 0.1 -o model.json") == SMALLEST
    assert run("export model.json --format table --data data -o nodes.csv") == SMALLEST


def test_a_footer_that_cannot_fit_is_refused_with_a_budget_that_does():
    x = np.arange(200.0)
    table = pa.table({f"x{n}": x for n in range(1000)} | {"y": x > 9})
    pq.write_table(table, "data/0.parquet", row_group_size=2)
    assert run("train data --target y --feature x0 -o model.json") > SMALLEST


def test_an_output_that_cannot_fit_is_refused_with_a_budget_that_does():
    x = np.arange(4000)
    bigtree.train({"x": x, "y": x // 2}, "y", task="classification", max_depth=1, prune="none").save("model.json")
    pq.write_table(pa.table({"x": x.repeat(8)}), "data/0.parquet")
    assert run("predict model.json data --proba -o out.parquet") > SMALLEST


@pytest.mark.parametrize(("rows", "columns", "letters"), [(12_000, 300, 7), (15_000, 1, 4000)], ids=["wide", "long"])
def test_csv_keeps_the_smallest_budget(rows, columns, letters):
    with Path("data/0.csv").open("w") as file:
        print("x", "y", *(f"text{place}" for place in range(columns)), sep=",", file=file)
        for row in range(rows):
            print(row % 10, row % 2, *[f"t{row:0{letters}}"] * columns, sep=",", file=file)
    assert run("train data --target y --max-depth 2 -o model.json") == SMALLEST
