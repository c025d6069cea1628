"""`predict_row` gives what `predict` does, and reads the usual values without making a table of them."""

import pickle
import uuid
import warnings
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from awkward import awkward_table, repeated
from engines import python_module
from tables import random_table, with_outcomes

import bigtree
from bigtree import BigtreeError

NOON, PARIS = datetime(2026, 1, 1, 12), ZoneInfo("Europe/Paris")
FOREST = {"trees": 5, "min_samples_leaf": 1, "max_features": 3, "max_depth": 6, "smoothing": 0}


@pytest.fixture
def no_tables(monkeypatch):
    """Fail if `predict_row` takes the slow way."""
    monkeypatch.setattr("bigtree.api.trained_model.encoded_as_table", lambda _, __, row: pytest.fail(repr(row)))


def assert_agrees(model, table, rows=None):
    rows = table.to_pylist() if rows is None else rows
    assert [model.predict_row(row) for row in rows] == model.predict(table).tolist()
    if model.task == "classification":
        found = [model.predict_row(row, proba=True) for row in rows]
        assert list(found[0]) == model.classes.tolist()
        assert [list(each.values()) for each in found] == model.predict_proba(table).tolist()


@pytest.mark.parametrize(
    ("seed", "options"),
    list(enumerate([{}, {"algorithm": "id3"}, {"algorithm": "cls"}, {"splitter": "random"}, {"algorithm": "c45"}])),
)
def test_a_tree_agrees_with_predict(bench, no_tables, seed, options):
    tree = bench.train(awkward_table(seed, 400), categorical="code", **options)
    assert tree.leaf_count > 5
    assert_agrees(tree, awkward_table(99, 600, unseen=True))


def test_a_forest_agrees_with_predict(no_tables):
    forest = bigtree.train(awkward_table(1, 200), "y", categorical="code", **FOREST)
    assert_agrees(forest, awkward_table(99, 600, unseen=True))


@pytest.mark.parametrize(("loss", "values"), [("log", 2), ("log", 3), ("squared", 9), ("poisson", 9)])
def test_boosted_trees_agree_with_predict(no_tables, loss, values):
    table = awkward_table(1, 200).drop_columns("y").append_column("y", [np.arange(200) % values])
    options = {"task": "classification" if loss == "log" else "regression", "max_depth": 4, "min_samples_leaf": 1}
    boosted = bigtree.train(
        repeated(table), "y", algorithm="boosting", loss=loss, trees=8, categorical="code", **options
    )
    assert boosted.depth == 4
    assert_agrees(boosted, awkward_table(99, 300, unseen=True))


@pytest.mark.parametrize("options", [{"prune": "none"}, FOREST])
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_several_targets_give_the_plain_values_of_the_exported_module(task, options):
    table = with_outcomes(random_table(1, 200, classes=2), 1, task == "regression", targets=2, weights=None)
    moments = pa.array(np.arange(200) % 4 * 10**12 + 1500, pa.timestamp("ns", "UTC"))
    options = options | {"smoothing": None}
    model = bigtree.train(table.append_column("at", moments), ["y", "z", "at"], task=task, **options)
    module = python_module(model)
    for row in random_table(2, 50, categories=8).to_pylist():
        assert repr(model.predict_row(row)) == repr(module["predict"](row))
        if task == "classification":
            assert repr(model.predict_row(row, proba=True)) == repr(module["predict_proba"](row))


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except BigtreeError as error:
        return str(error)


def assert_same_outcomes(model, rows):
    found = [outcome(model.predict_row, row) for row in rows]
    expected = [outcome(lambda row: model.predict([row]).item(), row) for row in rows]
    assert list(zip(rows, found, strict=True)) == list(zip(rows, expected, strict=True))


def leaf_for_each(values, **options):
    """Return a tree that tells some values of `x` apart, and a null from them all."""
    values = pa.concat_arrays([values, pa.nulls(1, values.type)])
    return bigtree.train({"x": values, "y": range(len(values))}, "y", task="classification", prune="none", **options)


FRACTIONS = [-1.0, 0.0, 0.1, 0.15, 0.2, 1.0, 2.0**24, 2.0**53]
NUMBERS = [
    *(*FRACTIONS, -0.0, 0.1 + 1e-16, 0.5, 0.11, 1e300, -np.inf, 0, 1, 2, 2**24 + 1, 2**53 + 1, 2**53 + 2, 2**62, True),
    *(np.float32(0.1), np.float32(2**24), np.float64(0.15), np.float16(1), np.int8(-1), np.uint64(2**63), np.True_),
    *map(Decimal, "0.1 0.100000000000000000001 0.149 1 9007199254740993 NaN 1e-999".split()),
]
MOMENTS = [
    *(NOON, NOON.date(), datetime(2026, 1, 1), NOON + timedelta(microseconds=1), date(2026, 1, 2), datetime.min),
    *(NOON.replace(tzinfo=zone) for zone in (UTC, PARIS, timezone(-timedelta(hours=5)))),
    *(datetime(2026, 10, 25, 2, 30, tzinfo=PARIS, fold=fold) for fold in (0, 1)),
    *(pd.Timestamp(NOON), pd.Timestamp(NOON, tz="Asia/Tokyo"), np.datetime64(NOON), datetime(1969, 12, 31, 23, 59)),
    *(
        "2026-01-01",
        "2026-01-01T12:00:00",
        "2026-01-01 12:00:00.000001",
        "2026-01-01T12:00:00.000000001",
        " 2026-01-02",
    ),
    *("2026-01-01T12:00:00Z", "2026-01-01T13:00:00+01:00", "20260101", "2026-02-30", "2026-01-01T24:00:00"),
]
TEXTS = ["a", " a", "b", "new", np.str_("b"), b"a"]
CLOCKS = [time(0), time(12), time(12, 0, 0, 1), "12:00:00", timedelta(0), timedelta(hours=12, microseconds=1)]
OF_ANY_KIND = [None, np.nan, np.float32("nan"), pd.NA, pd.NaT, "", "1", 1, 0.5, NOON, timedelta(1), [1], object()]
DAYS = [datetime(2026, 1, 1), NOON, datetime(2026, 1, 2), datetime(2026, 10, 25, 0, 30), datetime(2026, 10, 25, 1, 30)]
COLUMNS = [
    (pa.array([-1, 0, 1, 2, 2**24 + 1]), NUMBERS),
    (pa.array([0, 1, 2**53, 2**53 + 1, 2**53 + 2]), NUMBERS),
    *((pa.array(FRACTIONS, dtype), NUMBERS) for dtype in (pa.float32(), pa.float64())),
    (pa.array(map(Decimal, "0 0.1 0.11 0.15 1 9007199254740992 9007199254740993".split())), NUMBERS),
    (pa.array([False, True]), NUMBERS),
    (pa.array(["a", "b", "1"]), TEXTS),
    (pa.array([date(2025, 12, 31), date(2026, 1, 1), date(2026, 1, 2)]), MOMENTS),
    *((pa.array(DAYS, dtype), MOMENTS) for dtype in (pa.timestamp("s"), pa.timestamp("ns"), pa.timestamp("us", "UTC"))),
    (pa.array([time(0), time(12), time(12, 0, 1)], pa.time32("s")), CLOCKS),
    (pa.array([timedelta(0), timedelta(hours=12), timedelta(hours=12, seconds=1)], pa.duration("s")), CLOCKS),
]


@pytest.mark.parametrize("options", [{}, {"categorical": "x", "algorithm": "id3"}])
@pytest.mark.parametrize(("trained", "given"), COLUMNS, ids=[str(trained.type) for trained, _ in COLUMNS])
def test_a_value_of_any_class_gives_the_answer_or_the_error_of_predict(trained, given, options):
    assert_same_outcomes(leaf_for_each(trained, **options), [{"x": value} for value in given + OF_ANY_KIND])


def test_padded_text_and_values_that_stand_for_missing(tmp_path, no_tables):
    lines = ["word,whole,real,day", " a,1,0.5,2026-01-01", "b ,2,1.5,2026-01-02", "?,-999,-999,1900-01-01"]
    (path := tmp_path / "rows.csv").write_text("".join(f"{line},{y}\n" for line, y in zip(lines, "yabc", strict=True)))
    given = {
        "word": ["a", "\ta ", "b", "?", " ?", "", "c"],
        "whole": [1, 2, -998, -999, -999.0, -999.5, np.int16(-999), Decimal(-999)],
        "real": [0.5, 2, -998.0, -999, -999.0],
        "day": [date(2026, 1, 1), date(1900, 1, 1), datetime(1900, 1, 1), datetime(1900, 1, 1, 1), "1900-01-01"],
    }
    for name, values in given.items():
        tree = bigtree.train(path, "y", feature=name, null=["?", "-999", "1900-01-01"], prune="none")
        assert {tree.predict_row({name: value}) for value in values} >= {"a", "c"}
        assert_same_outcomes(tree, [{name: value} for value in values])


@pytest.mark.parametrize("dtype", [pa.date32(), pa.timestamp("ns"), pa.timestamp("us", "Europe/Paris")], ids=str)
def test_date_parts(dtype, request):
    random = np.random.default_rng(0)
    moments = pa.array(random.integers(-(10**9), 4 * 10**9, 600), pa.timestamp("s"), mask=random.random(600) < 0.1)
    table = pa.table({"x": moments.cast(dtype), "y": random.integers(0, 3, 600)})
    tree = bigtree.train(table[:300], "y", date_parts="x", prune="none")
    assert {"x.weekday", "x.day", "x.month"} <= {*tree.model.tested_names}
    assert_same_outcomes(tree, [{"x": value} for value in MOMENTS + OF_ANY_KIND])
    request.getfixturevalue("no_tables")
    assert_agrees(tree, table)
    assert_agrees(tree, table, [{"x": value and value.isoformat()} for value in table["x"].to_pylist()])


def test_fields_of_structs_and_uuids(request):
    keys = [uuid.UUID(int=number) for number in range(3)]
    users = [{"home": {"floor": n % 4}} for n in range(12)]
    table = pa.table({"user": users, "key": pa.array([key.bytes for key in keys] * 4, pa.uuid()), "y": range(12)})
    tree = bigtree.train(table, "y", task="classification", prune="none")
    assert_agrees(tree, table)
    wrong = [{}, {"home": 3}, {"home": {"flor": 1}}, {"home": {"floor": "1"}}, "home", np.nan]
    assert_same_outcomes(tree, [{"user": each, "key": keys[1].bytes} for each in wrong])
    request.getfixturevalue("no_tables")
    usual = [{"user": each} for each in (None, {"home": None}, {"home": {"floor": 2}})] + [{"user.home.floor": 3}]
    assert_same_outcomes(tree, [row | {"key": str(keys[1])} for row in usual])


@pytest.fixture(scope="module")
def forest():
    return bigtree.train(random_table(0, 300, classes=3), "y", **FOREST)


def test_a_row_of_a_pandas_frame(forest, no_tables):
    table = random_table(1, 50)
    for frame in (table.to_pandas(), table.to_pandas().convert_dtypes()):
        assert_agrees(forest, table, [row for _, row in frame.iterrows()])


def test_mistakes_are_named(forest):
    row = random_table(1, 3).to_pylist()[0]
    with pytest.raises(BigtreeError, match="no column 'real'; did you mean 'Real'"):
        forest.predict_row({name.replace("real", "Real"): value for name, value in row.items()})
    with pytest.raises(BigtreeError, match="A row is a dict of each column's value, not a list"):
        forest.predict_row([row])
    with pytest.raises(BigtreeError, match="no probabilities"):
        bigtree.train({"x": [1, 2], "y": [0.5, 1.5]}, "y").predict_row({"x": 1}, proba=True)


def test_a_single_leaf_needs_no_columns():
    assert bigtree.train({"x": [1, 1], "y": [0.5, 1.5]}, "y").predict_row({}) == 1.0


def test_unknown_values_give_no_warning():
    tree = bigtree.train({"x": ["a", "b"], "y": [0, 1]}, "y", prune="none")
    with warnings.catch_warnings(action="error"):
        assert {tree.predict_row({"x": value}) for value in ("new", b"new", None)} <= {0, 1}


def test_threads_share_a_model_from_its_first_row_on(forest):
    table, fresh = random_table(1, 2000), pickle.loads(pickle.dumps(forest))
    rows = table.to_pylist()
    for number, row in enumerate(rows[::40]):  # These take the slow way, in several types.
        row["few"] = row["few"] and Decimal(f"{row['few']}.{'0' * (number % 20)}")
        row["word"] = row["word"] and row["word"].encode()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fresh.predict_row, rows)) == forest.predict(table).tolist()
    assert len(fresh._predictor.trees._by_types) < 10  # Each may hold a copy of the trees.
