"""Model files that earlier versions saved give the answers that those gave. Each folder's `make.py` wrote them."""

import json
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from engines import in_duckdb, in_sqlite

import bigtree

HERE = Path(__file__).parent
ROWS = pq.read_table(HERE / "format1/rows.parquet")
FORMAT1 = [f"format1/{name}" for name in "classes regression weights c45 targets csv".split()]
FORMAT2 = [f"format2/{name}" for name in "smoothed forest regression_forest constraints date_parts poisson csv".split()]


@pytest.fixture(params=FORMAT1 + FORMAT2)
def name(request):
    return request.param


@pytest.fixture
def tree(name):
    assert json.loads((HERE / f"{name}.json").read_text("utf-8"))["version"] == (1 if name in FORMAT1 else 2)
    return bigtree.load(HERE / f"{name}.json")


@pytest.fixture
def answers(name):
    return json.loads((HERE / f"{name}.answers.json").read_text())


@pytest.fixture
def rows(name):
    """The rows as typed values. In the CSV file, text is trimmed, and some words are missing values."""
    if not (missing := {"format1/csv": ("", "NA"), "format2/csv": ("", "NA", "EU")}.get(name)):
        return ROWS
    regions = [(region or "").strip() for region in ROWS["region"].to_pylist()]
    return pa.table({"age": ROWS["age"], "region": [None if region in missing else region for region in regions]})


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


@pytest.mark.parametrize("saved_again", [False, True])
def test_predictions_and_measures(name, tree, answers, saved_again, bench):
    tree = bench.reloaded(tree) if saved_again else tree
    data = HERE / "format1" / ("rows.csv" if name.endswith("csv") else "rows.parquet")
    assert tree.apply(data).tolist() == answers["apply"]
    assert tree.predict(data).tolist() == answers["predict"]
    if tree.task == "classification":
        shares = tree.predict_proba(data)
        assert [array.tolist() for array in (shares if len(tree.targets) > 1 else [shares])] == answers["predict_proba"]
    check_measures(tree.evaluate(data), answers["evaluate"])


@pytest.mark.parametrize("name", FORMAT1)
def test_exports_keep_their_text(name, tree, answers, monkeypatch):
    """Such a file does not say which columns had nulls, or which categories are common. Only intervals are new."""
    root = tree.to_table().to_pylist()[0]
    assert all(root[column] < root[column.replace("low", "high")] for column in root if column.startswith("low"))
    monkeypatch.setattr("bigtree.export.interval_wording.IntervalWording.interval", lambda *_: "")
    monkeypatch.setattr("bigtree.export.text.table._interval_columns", lambda _: [])

    def check(format, pattern=".+", arrange=list):
        """A float32's threshold is shown as the last float32 that goes left, so its last digits may differ."""
        texts = (re.sub(r"(score \S+ -?\d\.\d{5})\d+", r"\1", each) for each in (tree.export(format), answers[format]))
        found, expected = (arrange(re.findall(pattern, text)) for text in texts)
        assert found == expected != [], format

    check("table")
    if name in ("format1/regression", "format1/weights"):  # They now show the RMSE, and the rate of the positive class.
        check("text", "-- (.*?): ")
        return
    for format in ("text", "rules", "dot"):
        check(format)
    check("svg", ">(.*)</text>", sorted)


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
        results = run(rows, tree.export("sql", dialect=dialect, null_if_missing=name == "format1/c45", **options))
        assert results.count(None) == (10 if name == "format1/c45" else 0)  # the rows that C4.5 blends
        assert results == [None if result is None else value for result, value in zip(results, expected, strict=True)]

    if isinstance(tree, bigtree.Tree):
        check(answers["apply"], leaf=True)
    for target, expected in zip(tree.targets, by_target(tree, answers["predict"]), strict=True):
        check(expected, target=target)
    if tree.task == "classification" and len(tree.targets) == 1:
        check([shares[1] for shares in answers["predict_proba"][0]], proba=True, positive=tree.classes[1])
