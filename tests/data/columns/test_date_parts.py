"""`--date-parts`, against the parts that Python's own `datetime` gives."""

import json
from datetime import UTC, datetime, timedelta, timezone
from functools import cache
from zoneinfo import ZoneInfo

import dask.dataframe as dd
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
import sqlglot
from engines import in_duckdb, in_sqlite, postgresql, python_module, spark

import bigtree
from bigtree import BigtreeError

PARTS = ["at.time_of_day", "at.weekday", "at.day", "at.month"]
ZONES = {
    None: UTC,
    "-03:30": timezone(-timedelta(hours=3.5)),
    "America/New_York": ZoneInfo("America/New_York"),
    "CET": ZoneInfo("CET"),
}
CHANGES = ["2024-03-10T07", "2024-11-03T06", "2024-03-31T01", "2024-10-27T01", "2050-03-13T07", "1969-12-31T23"]


@cache
def table_in(zone):
    """Return rows around changes of daylight saving and all over a year, with a class for each mix of parts."""
    random, changes = np.random.default_rng(0), np.array(CHANGES, "M8[s]").astype(np.int64)
    seconds = np.append(changes[:, None] + np.arange(-12, 13) * 1800, changes[0] + random.integers(0, 365 * 86400, 150))
    micros = np.append(seconds * 10**6, seconds * 10**6 - 1)
    local = [datetime.fromtimestamp(each // 10**6, ZONES[zone]) for each in micros.tolist()]
    y = [f"{each.hour in (2, 3, 23)}{each.isoweekday() > 5}{each.day > 10}{each.month in (3, 7)}" for each in local]
    return pa.table({"at": pa.array([*micros.tolist(), None], pa.timestamp("us", zone)), "y": [*y, "unknown"]})


def train(data, **options):
    return bigtree.train(data, "y", **{"date_parts": "at", "prune": "none", "min_samples_leaf": 1, **options})


def stored_as(table, dtype):
    return table.set_column(0, "at", table["at"].cast(dtype, safe=False))


@pytest.fixture(scope="module")
def engines():
    with postgresql() as in_postgresql:
        yield {"duckdb": in_duckdb, "sqlite": in_sqlite, "postgresql": in_postgresql}


@pytest.mark.parametrize("zone", ZONES)
def test_the_tree_is_that_of_parts_computed_beforehand_and_every_export_agrees(bench, engines, zone):
    table = table_in(zone)
    local = [at and (at.astimezone(ZONES[zone]) if zone else at) for at in table["at"].to_pylist()]
    parts = [
        pa.array([at and at.hour * 3600 + at.minute * 60 + at.second for at in local], pa.time32("s")),
        *([at and part(at) for at in local] for part in (datetime.isoweekday, lambda at: at.day, lambda at: at.month)),
    ]
    by_hand = pa.table([*parts, table["y"]], [*PARTS, "y"])
    expected = train(by_hand, date_parts=None, categorical=["at.weekday", "at.month"])
    tree = bench.reloaded(train(bench.write(table, row_group_size=100)))
    assert bench.nodes(tree) == bench.nodes(expected)
    assert all(tree.feature_importances[name] for name in PARTS)

    leaves = expected.apply(by_hand).tolist()
    later = stored_as(table, pa.timestamp("ns", zone and "Asia/Tokyo"))
    assert tree.apply(table.select(["at"])).tolist() == tree.apply(later).tolist() == leaves
    assert (
        list(map(python_module(tree)["apply"], stored_as(later, pa.timestamp("us", later["at"].type.tz)).to_pylist()))
        == leaves
    )
    for dialect, run in engines.items():
        sql = tree.export("sql", dialect=dialect, leaf=True)
        assert run(stored_as(table, pa.timestamp("us", zone and "UTC")), sql) == leaves, dialect
    assert in_sqlite(table, tree.export("sql", dialect="sqlite", leaf=True)) == leaves
    nanos = pa.compute.add(later["at"], pa.scalar(999, pa.duration("ns")))
    assert in_duckdb(later.set_column(0, "at", nanos), tree.export("sql", leaf=True)) == leaves


def test_spark_agrees_whatever_the_zone_of_its_session():
    """In New York, some of the local times do not exist, and others occur twice."""
    dates = stored_as(table_in(None), pa.date32())
    with spark() as in_spark:
        for table in [*map(table_in, ZONES), dates]:
            tree = train(table)
            for session_zone in ("America/New_York", "Asia/Kathmandu"):
                results = in_spark(table, tree.export("sql", dialect="spark", leaf=True), session_zone)
                assert results == tree.apply(table).tolist(), (table["at"].type, session_zone)


@pytest.mark.parametrize("zone", ZONES)
def test_the_parts_parse_in_the_dialects_that_are_not_run(zone):
    tree = train(table_in(zone))
    for dialect in ("spark", "trino", "snowflake", "bigquery"):
        parsed = sqlglot.parse_one(sql := tree.export("sql", dialect=dialect), dialect)
        assert {column.name.lower() for column in parsed.find_all(sqlglot.exp.Column)} == {"at"}
        assert {None: "", "-03:30": "-12600"}.get(zone, f"'{zone}'") in sql


def test_trino_takes_fewer_tests_of_date_parts():
    """It compiles about 400 tests of the time of day in a named zone, and twice as many of a plain column."""
    table = {"at": pa.array(range(0, 80_000, 160), pa.timestamp("s", "CET")), "y": np.arange(500) / 2}
    assert train(table, date_parts=None).export("sql", dialect="trino").count("WHEN") == 499
    with pytest.raises(BigtreeError, match="--max-leaf-nodes"):
        train(table, feature="at.time_of_day").export("sql", dialect="trino")


def test_dates_in_a_struct_read_as_names_and_have_no_time_of_day(bench, engines):
    days = np.arange("2023-01-01", "2025-01-01", dtype="M8[D]")
    y = [day.isoweekday() > 5 and day.month in (7, 12) for day in days.tolist()]
    table = pa.table({"trip": pa.StructArray.from_arrays([pa.array(days)], ["on"]), "y": y})
    tree = train(table, date_parts="trip.on")
    assert tree.features == ["trip.on.weekday", "trip.on.day", "trip.on.month"]
    assert "trip.on.month in {July, December} AND trip.on.weekday in {Saturday, Sunday} THEN" in tree.export("rules")
    assert in_duckdb(table, tree.export("sql")) == list(map(python_module(tree)["predict"], table.to_pylist())) == y
    flat = train(table := table.flatten(), date_parts="trip.on")
    for dialect, run in engines.items():
        assert run(table, flat.export("sql", dialect=dialect)) == y


def test_csv_and_frames_give_the_same_tree(bench):
    table, path = table_in("America/New_York"), bench.folder / "rows.csv"
    tree, lazy = train(table, max_depth=4), dd.from_pandas(table.to_pandas(), 2)
    for data in (table.to_pandas(), lazy):
        assert bench.document(train(data, max_depth=4)) == bench.document(tree)
    pyarrow.csv.write_csv(table, path)
    assert tree.apply(path).tolist() == tree.apply(lazy, lazy=True).compute().tolist() == tree.apply(table).tolist()
    assert bench.nodes(train(path, max_depth=4)) == bench.nodes(
        train(stored_as(table, pa.timestamp("us", "UTC")), max_depth=4)
    )


def test_csv_dates_are_read_later_as_in_training(bench, engines):
    (path := bench.folder / "rows.csv").write_text("at,y\n13/01/2024,a\n15/01/2024,b\n01/01/1900,c\n")
    tree = bench.reloaded(train(path, null="01/01/1900", feature="at.weekday"))
    path.write_text("at\n06/01/2024\n01/01/2024\n01/01/1900\n")
    assert (tree.features, tree.predict(path).tolist()) == (["at.weekday"], ["a", "b", "c"])
    typed = pa.table({"at": np.array(["2024-01-06", "2024-01-01", "1900-01-01"], "M8[us]")})
    assert tree.predict(typed).tolist() == list(map(python_module(tree)["predict"], typed.to_pylist())) == list("abc")
    for dialect, run in engines.items():
        assert run(stored_as(typed, pa.date32()), tree.export("sql", dialect=dialect)) == list("abc")


def test_forests_folds_validation_explain_and_the_dry_run(bench):
    table = table_in("CET")
    forest = train(table, trees=2, max_depth=3, validation=table.slice(0, 100))
    assert forest.summary.validation["accuracy"] == forest.evaluate(table.slice(0, 100))["accuracy"]
    sql = forest.export("sql", dialect="sqlite", proba=True, positive=forest.classes[0])
    assert in_sqlite(table, sql) == forest.predict_proba(table)[:, 0].tolist()
    assert bigtree.cv(table, "y", folds=2, date_parts="at", prune="none")["accuracy"] > 0.5
    assert list(train(table, dry_run=True).roles) == [*PARTS, "at"]

    tree = train(table, max_depth=2, validation_filter="at >= '2050-01-01 00:00:00+00:00'")
    assert tree.summary.validation["rows"] == 50
    explained = tree.explain(table, filter="at < '2050-01-01 00:00:00+00:00' OR at IS NULL")
    assert explained["columns"][0]["column"] == explained["chosen"]
    assert "{March, July}" in json.dumps(explained)
    labels = tree.plot("boundary", data=table, x="at.weekday", y="at.time_of_day").axes[0].get_xticklabels()
    assert labels[0].get_text() == "Monday"


def test_a_work_folder_tells_runs_with_parts_from_those_without(bench):
    path = bench.write(table_in("CET"))
    for options in ({"date_parts": None}, {}, {"ignore": "at.month"}, {}):
        kept = train(path, max_depth=3, work_dir=bench.folder / "work", **options)
        assert bench.document(kept) == bench.document(train(path, max_depth=3, **options))


def test_which_columns_are_learned_from():
    table = table_in(None).append_column("x", pa.array(np.arange(601) % 2))
    assert train(table, max_depth=1).features == train(table, max_depth=1, feature="x").features == ["x", *PARTS]
    assert train(table, max_depth=1, feature="at", ignore="at.month").features == ["at", *PARTS[:3]]
    assert train(table, max_depth=1, date_parts=None).summary.likely_leaks["at"].endswith("try --date-parts")
    assert train(table, max_depth=4).summary.likely_leaks == {}


@pytest.mark.parametrize(("days", "kept"), [(0.9, 0), (6, 1), (8, 2), (364, 2), (366, 4)])
def test_parts_that_do_not_recur_in_the_training_rows_are_left_out(days, kept):
    seconds = np.append(np.linspace(0, days * 86_400, 99), 10**9).astype(np.int64)
    table = {"at": pa.array(seconds, pa.timestamp("s")), "x": np.arange(100) % 2, "y": np.arange(100) % 3}
    options = {"max_depth": 2, "validation_filter": "at > '2000-01-01'"}
    tree = train(table, **options)
    assert tree.features == ["x", *PARTS[:kept]]
    assert all("absolute date" in tree.summary.left_out[part] for part in PARTS[kept:])
    assert all("absolute date" in train(table, dry_run=True, **options).roles[part] for part in PARTS[kept:])
    assert train(table, feature=["x", "at.month"], **options).features == ["x", "at.month"]


def test_what_cannot_work_is_refused(bench):
    table = table_in("CET")
    two_classes = pa.table({"at": table["at"], "y": np.arange(len(table)) % 2})
    two_zones = [bench.write(table), bench.write(table_in("-03:30"))]
    for data, options, message in [
        (table, {"date_parts": "y"}, "'y' is the target"),
        (table, {"date_parts": "att"}, "did you mean 'at'"),
        ({"at": [1, 2], "y": [0, 1]}, {}, "needs dates or timestamps, and 'at' is int64"),
        (two_classes, {"increasing": "at"}, "--increasing cannot hold for 'at'"),
        (two_classes, {"decreasing": "at", "feature": "at"}, "--decreasing cannot hold for 'at'"),
        (table, {"weight": "at.day"}, "no column 'at.day'"),
        (table, {"validation": table.select(["y"])}, "no column 'at';"),
        (table.append_column("at.day", table["y"]), {}, "'at.day' has the name of a date part"),
        (stored_as(table, pa.timestamp("us", "Mars/Olympus")), {}, "'Mars/Olympus' is unknown"),
        (two_zones, {}, "needs one time zone"),
    ]:
        with pytest.raises(BigtreeError, match=message):
            train(data, **options)
    tree = train(table, max_depth=2)
    with pytest.raises(BigtreeError, match=r"'at' is timestamp.*but held timestamps with a time zone"):
        tree.predict(table_in(None))
    with pytest.raises(BigtreeError, match="no column 'at'"):
        tree.predict({"x": [1]})


def test_refit_and_growing_on_compute_the_parts(bench):
    table = table_in("America/New_York")
    tree, later = train(table), stored_as(table, pa.timestamp("ns", "UTC"))
    assert bench.nodes(tree.refit(later)) == bench.nodes(tree)
    assert bench.document(tree.refit(table))["features"] == bench.document(tree)["features"]
    assert bench.nodes(train(table, start_from=train(table, max_depth=3))) == bench.nodes(tree)

    forced = train(table, start_from={"column": "at.weekday", "categories": ["Saturday", 7]}, max_depth=1)
    assert set(forced.predict_rule(table).to_pylist()) >= {"at.weekday in {Saturday, Sunday}"}
    with pytest.raises(BigtreeError, match=r"0 in --start-from is not a value of 'at\.weekday'"):
        train(table, start_from={"column": "at.weekday", "categories": [0, 6]})
    with pytest.raises(BigtreeError, match="give --date-parts 'at'"):
        train(table, start_from=tree, date_parts=None)
    with pytest.raises(BigtreeError, match="by the clock of America/New_York"):
        train(later, start_from=tree)


def test_monitoring_computes_the_parts():
    table = table_in("America/New_York")
    tree, absolute = train(table), train(table, date_parts=None, max_depth=2)
    nights = pa.table({"at": pa.array(range(0, 2000 * 86400, 86400), pa.timestamp("s", "UTC"))})
    assert tree.drift(table)["drifted"] == []
    assert tree.drift(nights)["drifted"][0] == "at.time_of_day"

    label = tree.classes[0]
    contributions = tree.predict_contributions(table, positive=label)
    assert contributions.column_names == [f"contribution_{name}" for name in [*PARTS, "base"]]
    assert np.sum(contributions.columns, axis=0) == pytest.approx(tree.predict_proba(table)[:, 0])

    changed = (tree.predict(table) != absolute.predict(table)).sum()
    assert tree.compare(absolute, table)["changed_rows"] == absolute.compare(tree, table)["changed_rows"] == changed


def test_one_day_is_no_drift_and_hides_none():
    def rows(seed, days, size, shift=0):
        random = np.random.default_rng(seed)
        day, x = random.choice(days, size), random.random(size)
        y = random.random(size) < 0.1 + 0.4 * (day % 7 < 2) + 0.2 * (day > 60) + 0.2 * x
        return pa.table({"at": pa.array(day.astype(np.int32), pa.date32()), "x": x + shift, "y": y})

    tree = train(rows(0, range(120), 20_000), max_depth=5, min_samples_leaf=50)
    for day in (3, 70, 200):
        quiet = tree.drift(rows(1, [day], 2000))
        assert (quiet["drifted"], quiet["psi"] < 0.03) == ([], True)
        assert tree.drift(rows(1, [day], 2000, shift=0.3))["drifted"] == ["x"]


def test_two_models_that_read_different_clocks_are_compared_each_by_its_own():
    table = table_in("America/New_York")
    old, new = train(table), train(stored_as(table, pa.timestamp("us", "CET")), max_depth=4)
    comparison = old.compare(new, table)
    assert comparison["changed_rows"] == (old.predict(table) != new.predict(table)).sum()
    assert comparison["old"]["accuracy"] == old.evaluate(table)["accuracy"]
    assert comparison["new"]["accuracy"] == new.evaluate(table)["accuracy"]
