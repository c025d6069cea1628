"""A forest's defaults, its out-of-bag score, its work folder and what it refuses."""

import numpy as np
import pyarrow as pa
import pytest
import reference
from tables import SPILLED, random_table, with_outcomes

import bigtree
from bigtree import BigtreeError
from bigtree.data import rows
from bigtree.evaluation import scoring
from bigtree.lists import subset
from bigtree.runtime.progress import Progress
from bigtree.training import ensemble, report
from bigtree.training.forest import tree_groups
from bigtree.training.pilot import run
from bigtree.training.settings import defaults

pytestmark = pytest.mark.usefixtures("quick_pilot")

TABLE = random_table(0, rows=1500, classes=2)


class Announcements(Progress):
    """A progress display that keeps what is announced."""

    def __init__(self):
        self.lines = []

    def announce(self, text):
        self.lines.append(text)


def out_of_bag_means(forest, table, predict):
    """Return the rows that some tree left out, and the mean of what those trees predict for them."""
    is_out = np.ones((len(forest.trees), len(table)), bool)
    for number, row in enumerate(is_out):
        row[reference.bootstrap(reference.random_bits(0, number), len(table))] = False
    totals, known = sum(out * predict(tree) for out, tree in zip(is_out, forest.trees, strict=True)), is_out.any(axis=0)
    return known, totals[known] / is_out.sum(axis=0)[known]


@pytest.mark.parametrize("plan", [{}, SPILLED])
def test_the_out_of_bag_score_is_that_of_the_trees_that_left_each_row_out(bench, plan):
    table = with_outcomes(TABLE, 1, True, 1, None)
    forest = bench.train(bench.write(table, row_group_size=400), plan, trees=4, max_depth=5)
    known, means = out_of_bag_means(forest, table, lambda tree: tree.predict(table))
    assert forest.summary.out_of_bag["rows"] == known.sum() < len(table)
    assert forest.summary.out_of_bag["mse"] == pytest.approx(np.mean((means - table["y"].to_numpy()[known]) ** 2))


def test_unlabelled_and_held_out_rows_do_not_shift_the_bags(bench):
    labels = TABLE["y"].to_numpy()
    with_gaps = TABLE.set_column(6, "y", pa.array(labels, mask=np.arange(1500) % 5 == 0))
    forest, expected = (bench.train(table, trees=8) for table in (with_gaps, with_gaps.filter(np.arange(1500) % 5 > 0)))
    assert bench.document(forest) == bench.document(expected)
    assert forest.summary.out_of_bag["confusion"] == expected.summary.out_of_bag["confusion"]

    # A tree that had drawn a row would nearly always be right about it.
    summary = bench.train(
        TABLE, SPILLED | {"bundle_rows": 9000, "memory_rows": 9000}, trees=8, test_fraction=0.3
    ).summary
    assert summary.out_of_bag["accuracy"] == pytest.approx(summary.test["accuracy"], abs=0.08)


def test_a_large_table_is_scored_out_of_bag_on_the_same_sample_however_it_is_divided(bench, monkeypatch):
    monkeypatch.setattr(report, "_OUT_OF_BAG_ROWS", 500)
    whole = bench.train(TABLE, trees=20, max_depth=3).summary.out_of_bag
    divided = bench.train(bench.write(TABLE, row_group_size=130), {"block_rows": 64}, trees=20, max_depth=3)
    assert whole["rows"] == 500
    assert divided.summary.out_of_bag["confusion"] == whole["confusion"]


def test_threads_that_share_one_row_group_score_each_row_once(bench, monkeypatch):
    alone = bench.train(path := bench.write(TABLE), trees=5, max_depth=3, threads=1)
    for module in (rows, scoring, subset):
        monkeypatch.setattr(module, "STRIPE_ROWS", 64)
    shares, share = [], rows._Share
    monkeypatch.setattr(rows, "_Share", lambda *arguments: shares.append(arguments) or share(*arguments))
    shared = bench.train(path, trees=5, max_depth=3, threads=3)
    assert shared.summary.out_of_bag["confusion"] == alone.summary.out_of_bag["confusion"]
    assert shared.evaluate(path, threads=3)["confusion"] == alone.evaluate(path, threads=1)["confusion"]
    assert len(shares) == 6


def test_more_trees_are_added_to_those_of_a_work_folder(bench, monkeypatch):
    data, progress, grown, grow_group = bench.write(TABLE), Announcements(), [], tree_groups._grow_group
    whole = bench.document(bench.train(data, trees=7))
    assert bench.document(bench.train(data, trees=4, work_dir=bench.folder / "work"))["trees"] == whole["trees"][:4]
    monkeypatch.setattr(tree_groups, "_grow_group", lambda *given: grown.extend(given[-1]) or grow_group(*given))
    assert bench.document(bench.train(data, trees=7, work_dir=bench.folder / "work", progress=progress)) == whole
    assert sorted(grown) == [4, 5, 6]
    assert progress.lines == ["4 of 7 trees are from the work folder", "7 of 7 trees"]


def test_a_run_that_fails_resumes_from_its_finished_trees(bench):
    class Failing(Announcements):
        def announce(self, text):
            super().announce(text)
            raise KeyboardInterrupt

    data, failing, resumed = bench.write(TABLE), Failing(), Announcements()
    options = {"trees": 4, "max_depth": 3, "work_dir": bench.folder / "work"}
    with pytest.raises(KeyboardInterrupt):
        bench.train(data, SPILLED | {"trees_at_once": 2}, progress=failing, **options)
    assert failing.lines[0].startswith("2 of 4 trees, 0:00:")
    forest = bench.train(data, SPILLED, progress=resumed, **options)
    assert resumed.lines[0] == "2 of 4 trees are from the work folder"
    assert bench.document(forest) == bench.document(bench.train(data, trees=4, max_depth=3))


def test_a_forest_beyond_the_budget_is_saved_whole_and_scored_by_its_first_trees(bench, monkeypatch):
    expected, first = bench.train(TABLE, trees=6), bench.train(TABLE, trees=2)
    monkeypatch.setattr(ensemble, "TREES_IN_MEMORY", 1e-6)
    monkeypatch.setattr(ensemble, "predictor_bytes", lambda nodes: 300 << 20)
    forest = bench.train(TABLE, trees=6, memory="1GiB")
    assert bench.document(forest) == bench.document(expected)
    assert forest.summary.scored_trees == 2
    assert forest.summary.out_of_bag["confusion"] == first.summary.out_of_bag["confusion"]
    with pytest.raises(BigtreeError, match="can score only 2 of these trees"):
        bigtree.cv(TABLE, "y", folds=2, trees=3, memory="1GiB")


def test_the_defaults_bound_a_tree_whatever_the_budget(monkeypatch):
    monkeypatch.setattr(defaults, "_MOST_LEAVES", 100)
    monkeypatch.setattr(run, "_FEWEST_ROWS", 10_000)
    forest = bigtree.train(TABLE, "y", trees=2)
    assert forest.settings.items() >= {"min_samples_leaf": 15, "max_features": "sqrt", "prune": "none"}.items()
    assert all(50 < tree.leaf_count <= 100 for tree in forest.trees)
    assert bigtree.train(TABLE, "y", trees=2, max_samples=0.2).settings["min_samples_leaf"] == 3


def test_the_default_trees_of_many_classes_have_fewer_leaves(monkeypatch):
    monkeypatch.setattr(defaults, "_MOST_NUMBERS", 400)
    forest = bigtree.train({"x": np.arange(1000), "y": (np.arange(1000) % 40).astype(str)}, "y", trees=1)
    assert forest.settings["min_samples_leaf"] == 100


def test_cross_validation_and_a_dry_run_take_forests():
    numbers = {"x": [*range(30), *range(50, 80)], "noise": [0, 1, 2] * 20, "y": [False] * 30 + [True] * 30}
    assert bigtree.cv(numbers, "y", folds=3, trees=15)["accuracy"] > 0.95
    estimate = bigtree.train(numbers, "y", trees=15, dry_run=True)
    assert "15 trees of up to 127 nodes, which grow in memory" in str(estimate)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_samples": 0.5}, "are for a forest"),
        ({"bootstrap": False}, "are for a forest"),
        ({"trees": 2, "bootstrap": False, "max_samples": 9}, "draws none"),
        ({"trees": 2, "algorithm": "c45"}, "choose sliq or cart"),
        ({"trees": 2, "early_stopping": True}, "--early-stopping would judge each tree"),
        ({"trees": 2, "prune": "cost-complexity"}, "or --ccp-alpha"),
        ({"trees": 2, "prune": "reduced-error"}, "Pruning by reduced-error"),
        ({"trees": 0}, "at least 1"),
    ],
)
def test_what_makes_no_sense_for_a_forest_is_refused(options, message):
    with pytest.raises(BigtreeError, match=message):
        bigtree.train(TABLE, "y", **options)
