"""The exports that people read: text, rules and the table of nodes."""

import csv
import io
import re
import tracemalloc

import numpy as np
import pyarrow.parquet as pq
import pytest
from tables import random_table, rows_of_nodes

from bigtree.export import export_chunks, paths
from bigtree.export.text import table as table_export


def test_text_shows_users_words_as_text(bench):
    text = bench.train({"a\nb": ['x"\x1b[2J', "z", "z"], "y": ["no\r", "yes", "yes"]}).export()
    assert text.splitlines()[1] == '|-- a\\nb = "x\\"\\u001b[2J": no\\r (100.0% of 1 row) [1]'


def test_rules_merge_their_conditions_and_put_the_best_first(bench):
    x = np.arange(100)
    table = {
        "x": x,
        "kind": np.where(x % 2, "odd", "even"),
        "y": np.where((x >= 20) & (x < 40) & (x % 2 == 1), "rare", "usual"),
    }
    assert bench.train(table, class_weight="balanced").export("rules").splitlines()[:2] == [
        '1. IF 20 < x <= 39 AND kind != "even" THEN y = rare',
        "   support 10.0% (10 rows: rare 10), confidence 100.0%, lift 10.00, 95% interval 72.2% to 100.0% [6]",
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

    records = tree.to_table().to_pylist()
    for node, covered in list(zip(records, rows_of_nodes(bench.nodes(tree), tree.apply(table)), strict=True))[1::3]:
        conditions = node["rule"].split(" AND ")
        assert [
            number for number, row in enumerate(rows) if all(holds(condition, row) for condition in conditions)
        ] == covered.tolist()
        assert (node["rows"], node["count_0"]) == (len(covered), sum(rows[number]["y"] == 0 for number in covered))


def test_rules_follow_a_threshold_for_the_implied_class(bench):
    tree = bench.train({"x": [1] * 10, "y": ["no"] * 6 + ["yes"] * 4})
    assert ["y = yes" in tree.export("rules", threshold=threshold) for threshold in (None, 0.3)] == [False, True]
    assert tree.to_table()["confidence"].to_pylist() == [0.6]


@pytest.mark.parametrize("format", ["text", "rules", "table", "html"])
def test_text_that_outgrows_the_model_is_made_in_chunks(bench, monkeypatch, format):
    random = np.random.default_rng(0)
    codes = np.char.add("x" * 3000, random.integers(0, 30, 1500).astype(str))
    tree = bench.train({"code": codes, "x": random.random(1500), "y": random.integers(0, 2, 1500)})
    whole = tree.export(format)
    monkeypatch.setattr(paths, "_PATHS_KEPT", 8)
    monkeypatch.setattr(table_export, "_CHARACTERS_AT_ONCE", 20_000)
    tracemalloc.start()
    try:
        written = 0
        for chunk in export_chunks(tree.model, format, {}):
            assert whole.startswith(chunk, written)
            written += len(chunk)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert written == len(whole) > 3 * peak


def test_the_table_is_the_same_in_many_row_groups(bench, monkeypatch):
    tree, file = bench.train(random_table(1, rows=300)), io.BytesIO()
    whole = tree.to_table()
    monkeypatch.setattr(table_export, "_CHARACTERS_AT_ONCE", 1000)
    table_export.write_parquet(tree.model, file)
    assert pq.read_metadata(file).num_row_groups > 5
    assert pq.read_table(file) == whole == tree.to_table()


def test_csv_keeps_formulas_as_text(bench):
    tree = bench.train({"=cmd()": [1, 2], "y": ["@a", "-b\n"]})
    rows = list(csv.DictReader(io.StringIO(tree.export("table"))))
    assert [(row["splits_on"], row["prediction"]) for row in rows] == [("'=cmd()", "'-b\n"), ("", "'@a"), ("", "'-b\n")]
    assert rows[1]["rule"] == "'=cmd() <= 1"
    assert tree.to_table()["prediction"].to_pylist() == ["-b\n", "@a", "-b\n"]


@pytest.mark.parametrize(("positive", "other"), [("bad", "good"), (0, 1), (False, True)])
def test_the_table_judges_nodes_by_the_positive_class_of_training(bench, positive, other):
    x = np.arange(100)
    rows = {"x": x, "y": np.where((x >= 80) | (x % 8 == 0), positive, other)}
    tree = bench.reloaded(bench.train(rows, positive=positive, max_depth=1))
    assert tree.to_table()["confidence"].to_pylist() == pytest.approx([0.3, 0.125, 1])
    assert tree.export("table") == tree.export("table", positive=positive)
