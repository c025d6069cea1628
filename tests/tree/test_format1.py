"""Model files of format 1, saved by bigtree 0.1.0, give the answers that it gave. `format1/make.py` wrote them."""

import json
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from engines import in_duckdb, in_sqlite

import bigtree

FOLDER = Path(__file__).with_name("format1")
ROWS = pq.read_table(FOLDER / "rows.parquet")


@pytest.fixture(params=["classes", "regression", "weights", "c45", "targets", "csv"])
def name(request):
    return request.param


@pytest.fixture(params=["as saved", "saved again"])
def tree(request, name, bench):
    assert json.loads((FOLDER / f"{name}.json").read_text("utf-8"))["version"] == 1
    tree = bigtree.load(FOLDER / f"{name}.json")
    return tree if request.param == "as saved" else bench.reloaded(tree)


@pytest.fixture
def answers(name):
    return json.loads((FOLDER / f"{name}.answers.json").read_text())


@pytest.fixture
def rows(name):
    """The rows as typed values. In the CSV file, text is trimmed, and empty cells and NA are missing."""
    if name != "csv":
        return ROWS
    regions = [(region or "").strip() for region in ROWS["region"].to_pylist()]
    return pa.table({"age": ROWS["age"], "region": [None if region in ("", "NA") else region for region in regions]})


def by_target(tree, values):
    """Turn a value or a tuple for each row into a list for each target."""
    return [list(values)] if len(tree.targets) == 1 else list(map(list, zip(*values, strict=True)))


def check_measures(measured, expected):
    """Check that all the expected measures are there, with their values. Later releases may add others."""
    for key, value in expected.items():
        if isinstance(value, dict):
            check_measures(measured[key], value)
        else:
            assert measured[key] == (pytest.approx(value) if isinstance(value, float) else value), key


def test_predictions_and_measures(name, tree, answers):
    data = FOLDER / ("rows.csv" if name == "csv" else "rows.parquet")
    assert tree.apply(data).tolist() == answers["apply"]
    assert tree.predict(data).tolist() == answers["predict"]
    if tree.task == "classification":
        shares = tree.predict_proba(data)
        assert [array.tolist() for array in (shares if name == "targets" else [shares])] == answers["predict_proba"]
    check_measures(tree.evaluate(data), answers["evaluate"])


def test_exports_keep_their_text(name, tree, answers):
    """Such a file does not say which columns had nulls, or which categories are common."""
    assert tree.export("table") == answers["table"]
    if name in ("regression", "weights"):  # They now show the RMSE, and the rate of the positive class.
        assert re.findall("-- (.*?): ", tree.export()) == re.findall("-- (.*?): ", answers["text"])
        return
    for format in ("text", "rules", "dot"):
        assert tree.export(format) == answers[format], format
    assert sorted(re.findall(">(.*)</text>", tree.export("svg"))) == sorted(re.findall(">(.*)</text>", answers["svg"]))


def test_exported_python(tree, answers, rows):
    exec(tree.export("python"), module := {})
    rows = rows.to_pylist()
    assert list(map(module["apply"], rows)) == answers["apply"]
    assert by_target(tree, map(module["predict"], rows)) == by_target(tree, answers["predict"])
    if tree.task == "classification":
        shares = by_target(tree, map(module["predict_proba"], rows))
        assert [[list(by_class.values()) for by_class in by_row] for by_row in shares] == answers["predict_proba"]


@pytest.mark.parametrize(("dialect", "run"), [("duckdb", in_duckdb), ("sqlite", in_sqlite)])
def test_exported_sql(name, tree, answers, rows, dialect, run):
    def check(expected, **options):
        results = run(rows, tree.export("sql", dialect=dialect, null_if_missing=name == "c45", **options))
        assert results.count(None) == (10 if name == "c45" else 0)  # the rows that C4.5 blends
        assert results == [None if result is None else value for result, value in zip(results, expected, strict=True)]

    check(answers["apply"], leaf=True)
    for target, expected in zip(tree.targets, by_target(tree, answers["predict"]), strict=True):
        check(expected, target=target)
    if tree.task == "classification" and name != "targets":
        check([shares[1] for shares in answers["predict_proba"][0]], proba=True, positive=tree.classes[1])
