"""The comparison of two models."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from tables import random_table, with_outcomes

import bigtree
from bigtree import BigtreeError
from bigtree.monitoring import frequent_keys

TABLE = random_table(0, rows=600, classes=3)


@pytest.fixture(scope="module")
def old():
    """A tree that lacks the first class, and most columns."""
    return bigtree.train(TABLE.filter(pc.field("y") > 0), "y", feature=["real", "few"], prune="none", max_depth=3)


@pytest.fixture(scope="module")
def new():
    return bigtree.train(TABLE, "y", ignore="few", prune="none", max_depth=4)


def test_changes_moves_and_scores(old, new):
    found, changed = old.compare(new, TABLE), old.predict(TABLE) != new.predict(TABLE)
    assert (found["changed"], found["changed_rows"]) == (changed.mean(), changed.sum())
    assert (found["old"], found["new"]) == (old.evaluate(TABLE), new.evaluate(TABLE))
    moves = Counter(zip(old.apply(TABLE)[changed], new.apply(TABLE)[changed], strict=True))
    commonest = sorted(moves.items(), key=lambda move: (-move[1], move[0]))[:20]
    assert [((move["old"]["leaf"], move["new"]["leaf"]), move["rows"]) for move in found["moves"]] == commonest
    assert found["moves"][0]["new"]["rule"] == new.to_table()["rule"][commonest[0][0][1]].as_py()
    without_labels = {key: value for key, value in found.items() if key not in ("old", "new")}
    unlabelled = TABLE.drop_columns("y")
    assert old.compare(new, unlabelled) == without_labels
    assert old.compare(new, unlabelled.append_column("y", pa.nulls(600, pa.int64()))) == without_labels
    assert new.compare(new, TABLE)["changed"] == 0


def test_moves_are_counted_exactly_when_they_do_not_all_fit(old, new, monkeypatch):
    expected = old.compare(new, TABLE)["moves"]
    monkeypatch.setattr(frequent_keys, "_MOST_KEYS", 8)
    found = old.compare(new, TABLE)["moves"]
    assert 0 < len(found) <= 8 < len(expected) and found == expected[: len(found)]


def test_forests_and_regression(old):
    forest = bigtree.train(TABLE, "y", trees=2, max_depth=3)
    found = old.compare(forest, TABLE)
    assert found["changed"] == (old.predict(TABLE) != forest.predict(TABLE)).mean() and "moves" not in found
    amounts = with_outcomes(TABLE, 1, regression=True, targets=1, weights=None)
    first, second = (bigtree.train(amounts, "y", prune="none", max_depth=depth) for depth in (2, 3))
    change = np.abs(first.predict(TABLE) - second.predict(TABLE)).mean()
    assert first.compare(second, amounts)["mean_absolute_change"] == pytest.approx(change)
    with pytest.raises(BigtreeError, match="predict the same"):
        old.compare(first, TABLE)
    with pytest.raises(BigtreeError, match="needs a trained model"):
        old.compare("new.json", TABLE)


def test_the_scores_take_a_weight_and_the_positive_class_of_either_model(new):
    table = TABLE.append_column("w", pa.array(np.arange(len(TABLE)) % 5 + 0.5))
    remembering = bigtree.train(TABLE, "y", positive=2, max_depth=2, prune="none")
    found = new.compare(remembering, table, weight="w", threshold=0.3)
    assert found["old"] == new.evaluate(table, weight="w", positive=2, threshold=0.3)
    assert found["changed"] == new.compare(remembering, table, threshold=0.3)["changed"]


@pytest.mark.parametrize("targets", [["at"], ["at", "y"]])
def test_times_in_two_units_are_compared_in_the_old_one(targets):
    random = np.random.default_rng(0)
    ticks = 1_700_000_000 * 10**6 + random.integers(0, 10**12, 60)

    def table(unit, later=0):
        return {
            "x": np.arange(60) // 7,
            "y": np.arange(60.0),
            "at": (ticks + later).view("M8[us]").astype(f"M8[{unit}]"),
        }

    micro, nano, later = (
        bigtree.train(rows, targets, feature="x", task="regression", prune="none")
        for rows in (table("us"), table("ns"), table("ns", later=5000))
    )
    for old, new in ((micro, nano), (nano, micro)):
        found = old.compare(new, table("us"))
        assert (found["changed"], found["mean_absolute_change"]) == (0, 0)
        for score in ("mse", "rmse", "mae", "baseline_rmse", "r2"):
            assert found["new"][score] == pytest.approx(found["old"][score])
    found = micro.compare(later, table("us"))
    assert (found["changed"], found["mean_absolute_change"]) == (1, pytest.approx(5000 / len(targets), abs=1))
    numbers = bigtree.train(table("us") | {"at": ticks}, targets, task="regression", prune="none")
    with pytest.raises(BigtreeError, match="'at' as dates or local timestamps, and the new one as numbers"):
        micro.compare(numbers, table("us"))


def test_csv_is_read_in_the_wider_type_of_both_models(tmp_path):
    wide = bigtree.train({"x": [1.0, 1.00000001], "y": [0, 1]}, "y", prune="none")
    narrow = bigtree.train({"x": np.float32([1, 2]), "y": [0, 1]}, "y", prune="none")
    (path := tmp_path / "rows.csv").write_text("x,y\n1.0,0\n1.00000001,1\n")
    assert wide.compare(narrow, path)["changed_rows"] == narrow.compare(wide, path)["changed_rows"] == 1
