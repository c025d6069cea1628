"""Cross-validation with folds that follow time."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from tables import SPILLED, random_table

import bigtree
from bigtree import BigtreeError

OPTIONS = {"max_depth": 3, "prune": "none", "ignore": "when"}
MONTHS = np.random.default_rng(0).permutation(1200) // 300


@pytest.mark.parametrize(
    "when", [MONTHS / 2, np.char.add("2026-0", (MONTHS + 1).astype(str)), np.datetime64("2026-01-01") + MONTHS]
)
def test_each_fold_is_scored_by_the_tree_of_the_earlier_rows(bench, when):
    table = random_table(0, 1200).append_column("when", [when])
    with bench.planning(SPILLED):
        scores = bigtree.cv(bench.write(table, row_group_size=500), "y", order_by="when", folds=3, **OPTIONS)
    assert scores["total_rows"] == 900
    for month, fold in enumerate(scores["folds"], 1):
        expected = bigtree.train(table.filter(month > MONTHS), "y", **OPTIONS).evaluate(table.filter(month == MONTHS))
        assert (fold["rows"], fold["accuracy"], fold["log_loss"]) == pytest.approx(
            (300, expected["accuracy"], expected["log_loss"])
        )


def test_random_folds_flatter_a_model_of_a_pattern_that_moves():
    random, day = np.random.default_rng(0), np.arange(3000) // 100
    x = random.random(3000)
    table = {"day": day, "x": x, "y": (x > 0.5) ^ (random.random(30) < 0.5)[day]}
    at_random, in_order = (bigtree.cv(table, "y", folds=5, prune="none", order_by=each) for each in (None, "day"))
    assert at_random["accuracy"] > 0.9 and in_order["accuracy"] < 0.7


def test_equal_values_stay_together_and_no_fold_is_empty(bench):
    table = random_table(0, 1000).append_column("when", [np.arange(1000).clip(995)])
    options = OPTIONS | {"order_by": "when", "work_dir": bench.folder / "work"}
    data = bench.write(table)
    assert [fold["rows"] for fold in bigtree.cv(data, "y", folds=4, **options)["folds"]] == [1] * 4
    assert [fold["rows"] for fold in bigtree.cv(data, "y", folds=2, **options)["folds"]] == [1, 3]


@pytest.mark.parametrize(
    ("when", "options", "message"),
    [
        (MONTHS, {"folds": 4}, "--folds 4 needs 5 values of 'when', which has 4"),
        (pc.if_else(MONTHS > 0, pa.array(MONTHS), None), {}, "needs 'when' in every row"),
        (np.array(["Jan", "Feb", "Mar", "Apr"])[MONTHS], {}, "needs numbers, dates, or text such as 2026-01"),
        (np.array(["2026-9", "2026-10", "2026-11", "2026-12"])[MONTHS], {}, "text such as 2026-01"),
        (np.array(["2026-01-8", "2026-01-9", "2026-01-10", "2026-01-11"])[MONTHS], {}, "text such as 2026-01"),
        (np.array(["31012026", "01022026", "02022026", "03022026"])[MONTHS], {}, "text such as 2026-01"),
        (pa.array([[month] for month in MONTHS]), {}, "needs numbers, dates"),
        (MONTHS, {"group": "few"}, "--order-by and --group"),
        (MONTHS, {"order_by": "then"}, "no column 'then'"),
    ],
)
def test_refusals(when, options, message):
    table = random_table(0, 1200).append_column("when", [when])
    with pytest.raises(BigtreeError, match=message):
        bigtree.cv(table, "y", **{"order_by": "when", "folds": 2} | options)
