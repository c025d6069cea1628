"""The same rows and settings give the same bytes, however the work is done."""

import math

import numpy as np
import pyarrow as pa
import pytest
from tables import PLANS, SPILLED, STREAMED, random_table, table_for

from bigtree.builder.histograms import counter
from bigtree.builder.statistics import statistics_for
from bigtree.builder.statistics.base import Targets
from bigtree.tree.criteria import CRITERIA

pytestmark = pytest.mark.usefixtures("quick_pilot")

CASES = [
    {"seed": 0, "classes": 2, "categories": 6},
    {"seed": 1, "classes": 4, "categories": 20},
    {"seed": 2, "classes": 2, "categories": 150},
    {"seed": 3, "classes": 3, "categories": 300},
]


OPTIONS = [{}, {"criterion": "entropy", "min_samples_leaf": 3}]


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("case", CASES)
def test_every_plan_and_thread_count_gives_the_same_bytes(bench, case, options):
    path = bench.write(random_table(rows=2000, **case))
    models = {
        name: bench.saved(bench.train(path, plan, threads=1 + number % 2, **options)).read_bytes()
        for number, (name, plan) in enumerate(PLANS.items())
        if number == 0 or (number // 2 + case["seed"]) % 2 == OPTIONS.index(options)  # Each case meets each plan once.
    }
    assert [name for name, model in models.items() if model != models["in memory"]] == []


@pytest.mark.parametrize("case", CASES)
def test_files_and_row_order_do_not_matter(bench, case):
    table = random_table(rows=2000, **case)
    shuffled = table.take(np.random.default_rng(0).permutation(len(table)))
    for number, (start, stop) in enumerate([(0, 1), (1, 700), (700, 700), (700, 2000)]):
        bench.write(shuffled[start:stop], f"parts/{number}.parquet", row_group_size=300)
    whole = bench.saved(bench.train(table, prune="mdl", threads=1)).read_bytes()
    assert bench.saved(bench.train(bench.folder / "parts", SPILLED, prune="mdl", threads=2)).read_bytes() == whole


@pytest.mark.parametrize("order", ["y", "real"])
@pytest.mark.parametrize("plan", ["streamed", "rounded", "finished in memory"])
def test_rows_that_are_sorted_by_the_target_or_a_column_give_the_same_bytes(bench, order, plan):
    table = random_table(4, 3000)
    assert bench.document(bench.train(table.sort_by(order), PLANS[plan])) == bench.document(bench.train(table))


@pytest.mark.parametrize("plan", ["streamed", "refined and merged"])
@pytest.mark.parametrize(("criterion", "options"), [("gini", {}), ("squared_error", {}), ("gini", {"max_features": 3})])
def test_threads_that_share_out_the_leaves_of_a_histogram_give_the_same_bytes(
    bench, monkeypatch, criterion, options, plan
):
    table, options = table_for(criterion, 3, 3000, None), options | {"criterion": criterion, "max_depth": 7}
    expected, shared, complete = bench.document(bench.fit(table, **options)), [], counter.complete
    monkeypatch.setattr(counter, "_MANY_CELLS", 0)
    monkeypatch.setattr(counter, "complete", lambda *given: shared.append(given[-1].threads) or complete(*given))
    assert bench.document(bench.fit(table, PLANS[plan], threads=3, **options)) == expected
    assert 3 in shared


@pytest.mark.parametrize("class_list_rows", [0, 6000])
@pytest.mark.parametrize("segment_rows", [3, 40])
def test_a_bin_larger_than_a_segment_is_swept_across_segments(bench, segment_rows, class_list_rows):
    random = np.random.default_rng(5)
    x = np.where(random.random(6000) < 0.1, np.nan, random.integers(0, 1500, 6000) ** 2.0)
    path = bench.write({"x": x, "z": random.integers(0, 3, 6000), "y": random.integers(0, 2, 6000)})
    plan = SPILLED | {"segment_rows": segment_rows, "block_rows": 2000, "on_disk": False, "bounds": False}
    plan |= {"class_list_rows": class_list_rows}
    assert bench.document(bench.train(path, plan, max_depth=5)) == bench.document(bench.train(path, max_depth=5))


REPRODUCED = [
    ("squared_error", None, 1, 40, {"prune": "mdl", "mdl_strength": 0.5, "min_samples_leaf": 2}),
    ("squared_error", "real", 2, 20, {"min_samples_leaf": 4}),
    ("absolute_error", "real", 2, 40, {"min_samples_leaf": 10, "prune": "mdl", "mdl_strength": 0.1}),
    ("gini", "real", 1, 150, {"prune": "mdl", "class_weight": "balanced", "mdl_strength": 0.3, "min_samples_leaf": 2}),
    ("entropy", None, 2, 6, {"prune": "mdl", "min_samples_leaf": 1}),
    ("error", "whole", 1, 6, {"max_depth": 6}),
    ("gain_ratio", "real", 1, 40, {"algorithm": "c45", "prune": None, "max_depth": 8}),
    ("entropy", None, 1, 40, {"algorithm": "id3", "prune": "mdl", "mdl_error_cost": 0.5}),
    ("squared_error", None, 1, 6, {"splitter": "random", "max_features": 3, "min_samples_leaf": 3, "random_state": 3}),
    ("gini", None, 1, 6, {"max_leaf_nodes": 70, "max_features": "sqrt"}),
    ("squared_error", "real", 1, 6, {"prune": None, "ccp_alpha": 0.002}),
]


@pytest.mark.parametrize("seed", range(len(REPRODUCED)))
def test_plans_threads_and_row_order_give_the_same_bytes(bench, seed):
    criterion, weights, targets, categories, options = REPRODUCED[seed]
    table, models = table_for(criterion, seed, 1500, weights, targets, categories), {}
    for number, (name, plan) in enumerate(PLANS.items()):
        if number == 0 or (number + seed) % 2:
            table = table.take(np.random.default_rng(number).permutation(len(table)))
            tree = bench.fit(table, plan, criterion=criterion, threads=1 + number // 2 % 2, **options)
            models[name] = bench.saved(tree).read_bytes()
    assert [name for name, model in models.items() if model != models["in memory"]] == []
    assert bench.saved(bench.reloaded(tree)).read_bytes() == models["in memory"]
    assert tree.node_count > 6


@pytest.mark.parametrize(
    ("criterion", "weights", "targets"),
    [("squared_error", None, 1), ("squared_error", "real", 2), ("gini", "real", 1), ("entropy", "real", 2)],
)
def test_bounds_lose_no_cut_where_bins_hold_many_values(bench, criterion, weights, targets):
    table = table_for(criterion, 2, 60_000, weights, targets)
    options = {"criterion": criterion, "max_depth": 7}
    assert bench.document(bench.fit(table, STREAMED, **options)) == bench.document(bench.fit(table, **options))


def test_row_statistics_are_carried_across_the_segments_of_one_bin(bench):
    table = table_for("squared_error", 5, 3000, "real").select(["real", "tied", "y", "w"])
    plan = SPILLED | {"segment_rows": 5, "on_disk": False, "bounds": False}
    expected = bench.document(bench.fit(table, max_depth=3))
    for class_list_rows in (0, 3000):
        assert bench.document(bench.fit(table, plan | {"class_list_rows": class_list_rows}, max_depth=3)) == expected


def test_impurities_have_the_logarithms_of_the_c_library_on_every_processor():
    shares = np.random.default_rng(0).random(50_000)
    entropies = CRITERIA["entropy"].impurity(np.column_stack([shares, 1 - shares, 0 * shares]))
    assert entropies.tolist() == [-(p * math.log2(p) + (1 - p) * math.log2(1 - p)) for p in shares.tolist()]
    losses = statistics_for("poisson", Targets(rows=2)).impurity(shares, 0, 1)
    assert losses.tolist() == [-mean * math.log(mean) for mean in shares.tolist()]


def test_tied_medians_of_a_large_leaf_do_not_depend_on_the_order_of_the_rows(bench):
    random = np.random.default_rng(0)
    table = pa.table({"x": random.random(100_000), "y": random.choice([0.1, 0.3, 0.7], 100_000)})
    orders = (table.take(random.permutation(len(table))) for _ in range(3))
    assert (
        len(
            {
                str(bench.nodes(bench.fit(shuffled, criterion="mae", max_depth=1, min_samples_leaf=100)))
                for shuffled in orders
            }
        )
        == 1
    )
