"""Every export sends a row where `predict` does, and keeps users' text as text."""

import csv
import io
import re
import subprocess
import xml.etree.ElementTree as ET
from decimal import Decimal

import duckdb
import numpy as np
import pyarrow as pa
import pytest
import sqlglot
from conftest import program
from engines import in_duckdb, in_sqlite, postgresql
from sklearn import metrics
from tables import random_table, rows_of_nodes, with_outcomes

from bigtree import BigtreeError

NASTY = ["it's", 'a "b"', "back\\slash\\", "two\nlines", "</script><b>", "=1+1", "%s ${x} `t` &lt;", "été 日本"]
PARSED_ONLY = ["spark", "trino", "snowflake", "bigquery"]


@pytest.fixture(scope="module")
def engines():
    with postgresql() as in_postgresql:
        yield {"duckdb": in_duckdb, "sqlite": in_sqlite, "postgresql": in_postgresql}


def awkward_table(seed, rows, unseen=False):
    """Neighbouring values of every type, so that thresholds fall on values; with nulls and NaN."""
    random, steps = np.random.default_rng(seed), np.arange(6)
    doubles = [
        0.0,
        1e-7,
        0.1,
        np.nextafter(0.1, 1),
        1 / 3,
        np.nextafter(1 / 3, 1),
        -1.7e308,
        1.7e308,
        np.inf,
        -np.inf,
        5e-324,
    ]
    moments = 1767225599_999_997 + steps
    values = {
        "whole": pa.array([20240101, 20240102, 2**53, 2**53 + 1, -5, -4]),
        "double": pa.array([*doubles, np.nan]),
        "single": pa.array([0.1, np.nextafter(np.float32(0.1), 1), 0.2, 0.3, 2.5, np.nan], pa.float32()),
        "price": pa.array([Decimal(int(each) + 1997) / 100 for each in steps], pa.decimal128(9, 2)),
        "day": pa.array(20451 + steps, pa.int32()).cast(pa.date32()),
        "local": pa.array(moments, pa.timestamp("us")),
        "instant": pa.array(moments, pa.timestamp("us", "UTC")),
        "clock": pa.array(43199_999_997 + steps, pa.time64("us")),
        "wait": pa.array(999_997 + steps, pa.duration("us")),
        "flag": pa.array([True, False]),
        "code": pa.array([0.1, 2.5, -3, np.nan] + [7] * unseen, pa.float32()),
        "".join(NASTY[:6]): pa.array(NASTY + ["new"] * unseen),
    }
    holes = [0.15 * (unseen or random.random() < 0.5) for _ in values]
    places = [
        pa.array(random.integers(0, len(own), rows), mask=random.random(rows) < share)
        for own, share in zip(values.values(), holes, strict=True)
    ]
    labels = pa.array(NASTY).take(random.integers(0, 3, rows) + seed % 6)
    return pa.table([*map(pa.Array.take, values.values(), places), labels], [*values, "y"])


def module(tree, **options):
    exec(tree.export("python", **options), names := {})
    return names


KINDS = [
    {},
    {"criterion": "entropy"},
    {"algorithm": "id3"},
    {"algorithm": "cls"},
    {"prune": "mdl-partial"},
    {"splitter": "random"},
]


@pytest.mark.parametrize("seed", range(len(KINDS)))
def test_sql_and_python_agree_with_predict(bench, engines, seed):
    tree, rows = (
        bench.train(awkward_table(seed, 400), categorical="code", **KINDS[seed]),
        awkward_table(99, 600, unseen=True),
    )
    positive, functions = tree.classes[1], module(tree)
    expected = {
        "leaf": tree.apply(rows).tolist(),
        "proba": tree.predict_proba(rows)[:, 1].tolist(),
        None: tree.predict(rows).tolist(),
    }
    assert len(set(expected["leaf"])) > 5
    for dialect, run in engines.items():
        for flag, values in expected.items():
            found = run(rows, tree.export("sql", dialect=dialect, positive=positive, **{flag: True} if flag else {}))
            assert (list(map(float, found)) if flag else found) == values, (dialect, flag)
    rows = rows.to_pylist()
    assert [functions["apply"](row) for row in rows] == expected["leaf"]
    assert [functions["predict"](row) for row in rows] == expected[None]
    assert [functions["predict_proba"](row)[positive] for row in rows] == expected["proba"]


def test_c45_is_blended_by_python_and_refused_or_null_in_sql(bench, engines):
    tree, rows = bench.train(random_table(1, rows=500), algorithm="c45"), random_table(2, rows=500, categories=8)
    functions = module(tree)
    assert [functions["apply"](row) for row in rows.to_pylist()] == tree.apply(rows).tolist()
    assert [list(functions["predict_proba"](row).values()) for row in rows.to_pylist()] == tree.predict_proba(
        rows
    ).tolist()
    with pytest.raises(BigtreeError, match="--null-if-missing"):
        tree.export("sql")
    complete = np.all([each.is_valid() for each in rows], axis=0)
    for dialect, run in engines.items():
        found = run(rows, tree.export("sql", dialect=dialect, null_if_missing=True))
        assert None in found
        assert all(
            own == label or (own is None and not whole)
            for own, label, whole in zip(found, tree.predict(rows), complete, strict=True)
        )


def test_amounts_and_several_targets(bench, engines):
    table = with_outcomes(random_table(1, rows=300), 2, True, 2, None)
    tree = bench.fit(table)
    predicted, predict = tree.predict(table), module(tree)["predict"]
    assert np.array_equal([predict(row) for row in table.to_pylist()], predicted)
    for dialect, run in engines.items():
        assert list(map(float, run(table, tree.export("sql", dialect=dialect, target="z")))) == predicted[:, 1].tolist()
    with pytest.raises(BigtreeError, match="--target"):
        tree.export("sql")


@pytest.mark.parametrize("zone", [None, "UTC"])
def test_timestamps_a_nanosecond_apart_separate(bench, zone):
    table = pa.table({"t": pa.array(1767225599_999_999_998 + np.arange(4), pa.timestamp("ns", zone)), "y": range(4)})
    tree = bench.train(table)
    assert (
        in_duckdb(table, tree.export("sql")) == in_sqlite(table, tree.export("sql", dialect="sqlite")) == [0, 1, 2, 3]
    )
    assert list(map(module(tree)["predict"], table.to_pylist())) == [0, 1, 2, 3]


def test_1500_levels_export_in_every_format(bench, engines):
    table = pa.table({"row": range(1501), "y": np.arange(1501) % 2})
    tree = bench.train(table)
    for dialect, run in engines.items():
        assert run(table, tree.export("sql", dialect=dialect)) == table["y"].to_pylist()
    assert module(tree)["predict"]({"row": 1499}) == 1
    assert all(len(tree.export(each)) > 50_000 for each in ("text", "rules", "table", "dot", "svg", "html"))


@pytest.mark.parametrize("dialect", PARSED_ONLY)
def test_other_dialects_parse_with_their_texts_intact(bench, dialect):
    tree = bench.train(awkward_table(2, 400), ignore="wait", algorithm="id3")
    parsed = sqlglot.parse_one(f"SELECT {tree.export('sql', dialect=dialect)} FROM t", read=dialect)
    assert {each.name for each in parsed.find_all(sqlglot.exp.Column)} == set(tree.features)
    texts = {each.this.replace("\\u0024", "$") for each in parsed.find_all(sqlglot.exp.Literal) if each.is_string}
    assert texts >= set(NASTY)


def test_sql_that_is_too_long_for_the_engine_says_so(bench):
    tree = bench.train({"x" * 500: range(3000), "y": np.arange(3000) / 2})
    with pytest.raises(BigtreeError, match=r"bigquery allows .*--max-leaf-nodes"):
        tree.export("sql", dialect="bigquery")


def test_rules_merge_their_conditions_and_put_the_best_first(bench):
    x = np.arange(100)
    table = {
        "x": x,
        "kind": np.where(x % 2, "odd", "even"),
        "y": np.where((x >= 20) & (x < 40) & (x % 2 == 1), "rare", "usual"),
    }
    assert bench.train(table, class_weight="balanced").export("rules").splitlines()[:2] == [
        '1. IF (20 < x <= 39 or missing) AND (kind != "even" or missing) THEN y = rare',
        "   support 10.0% (10 rows: rare 10), confidence 100.0%, lift 10.00 [6]",
    ]


@pytest.mark.parametrize("algorithm", ["sliq", "id3"])
def test_each_rule_read_as_python_covers_just_the_rows_of_its_node(bench, algorithm):
    table = random_table(3, rows=400).drop_columns("tied")
    tree, rows = bench.train(table, algorithm=algorithm), table.to_pylist()

    def holds(condition, row):
        condition = condition.strip("()").removesuffix(" or unseen").replace(" = ", " == ")
        if row[re.search("few|real|word|wide|flag", condition)[0]] is None:
            return condition.endswith((" or missing", " is missing"))
        condition = condition.removesuffix(" or missing").replace("missing", "None")
        return eval(condition, {"true": True, "false": False}, row)

    found = tree.to_table().to_pylist()
    for node, own in list(zip(found, rows_of_nodes(bench.nodes(tree), tree.apply(table)), strict=True))[1::3]:
        conditions = node["rule"].split(" AND ")
        assert [
            number for number, row in enumerate(rows) if all(holds(each, row) for each in conditions)
        ] == own.tolist()
        assert (node["rows"], node["count_0"]) == (len(own), sum(rows[number]["y"] == 0 for number in own))


def test_csv_keeps_formulas_as_text(bench):
    tree = bench.train({"=cmd()": [1, 2], "y": ["@a", "-b\n"]})
    rows = list(csv.DictReader(io.StringIO(tree.export("table"))))
    assert [(row["splits_on"], row["prediction"]) for row in rows] == [("'=cmd()", "'-b\n"), ("", "'@a"), ("", "'-b\n")]
    assert rows[1]["rule"] == "'=cmd() <= 1"
    assert tree.to_table()["prediction"].to_pylist() == ["-b\n", "@a", "-b\n"]


@pytest.mark.parametrize("format", ["svg", "dot"])
def test_flowcharts_have_their_shapes_and_keep_text_as_text(bench, format):
    tree = bench.train({NASTY[1] + NASTY[4]: NASTY, "y": NASTY[::-1]}, algorithm="id3")
    text = tree.export(format)
    if format == "dot":
        text = subprocess.run([program("dot"), "-Tsvg"], input=text, capture_output=True, text=True, check=True).stdout
    root = ET.fromstring(text)
    words = {each.text for each in root.iterfind(".//{*}text")}
    assert words >= {'a "b"</script><b>?', "two\\nlines", *NASTY} - {"two\nlines"}
    assert len({each.get("fill") for each in root.iterfind(".//{*}ellipse")}) == 8


def test_a_threshold_and_the_measures_of_rare_events(bench):
    random = np.random.default_rng(0)
    x = random.random((2, 8000))
    table = pa.table({"x": x[0], "y": np.where(x[1] < x[0] ** 6 / 2, "fraud", "ok")})
    train, test = table[:4000], table[4000:]
    tree, truth = bench.train(train, max_depth=4, min_samples_leaf=50), test["y"].to_numpy() == "fraud"
    scores, options = tree.predict_proba(test)[:, 0], {"positive": "fraud", "threshold": 0.1}
    expected = np.where(scores >= 0.1, "fraud", "ok").tolist()
    assert tree.predict(test, **options).tolist() == in_duckdb(test, tree.export("sql", **options)) == expected
    assert list(map(module(tree, **options)["predict"], test.to_pylist())) == expected != tree.predict(test).tolist()

    found = tree.evaluate(test, **options)
    assert found["pr_auc"] == pytest.approx(metrics.average_precision_score(truth, scores))
    assert found["recall"][0] == pytest.approx(metrics.recall_score(truth, scores >= 0.1))
    shares = np.array([truth[scores == each].mean() for each in scores])[np.argsort(-scores)]
    assert [found["lift"], found["lift_1"]] == pytest.approx(
        [shares[:400].mean() / truth.mean(), shares[:40].mean() / truth.mean()]
    )
    with pytest.raises(BigtreeError, match="--threshold needs --positive"):
        tree.predict(test, threshold=0.1)


@pytest.mark.parametrize("regression", [False, True])
def test_each_leaf_is_compared_with_its_training(bench, regression):
    train, test = (with_outcomes(random_table(seed, rows=500, classes=3), 1, regression, 1, None) for seed in (1, 2))
    tree = bench.fit(train, max_depth=3, class_weight=None if regression else "balanced")
    found = tree.evaluate(test, by_leaf=True)["leaves"]
    assert len(found) == tree.leaf_count
    for prefix, table in (("", test), ("training_", train)):
        leaves, misses = tree.apply(table), tree.predict(table) - table["y"].to_numpy()
        for own in found:
            errors = (misses**2 if regression else misses != 0)[leaves == own["leaf"]]
            expected = [len(errors), len(errors) / 500, errors.mean() if len(errors) else None]
            assert [own[prefix + key] for key in ("rows", "share", "error")] == pytest.approx(expected)


def test_rules_follow_a_threshold_for_the_implied_class(bench):
    tree = bench.train({"x": [1] * 10, "y": ["no"] * 6 + ["yes"] * 4})
    assert ["y = yes" in tree.export("rules", threshold=each) for each in (None, 0.3)] == [False, True]
    assert tree.to_table()["confidence"].to_pylist() == [0.6]


def test_times_a_nanosecond_apart_separate_in_duckdb(bench):
    path = bench.write({"x": pa.array([1001, 1002], pa.time64("ns")), "y": [0, 1]})
    assert duckdb.execute(f"SELECT {bench.train(path).export('sql')} FROM '{path}'").fetchall() == [(0,), (1,)]
