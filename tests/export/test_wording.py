"""How nodes are put in words: rates, categories, missing values, errors, and lines that fit a terminal."""

import re
import warnings
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from engines import in_duckdb
from rich.cells import cell_len
from tables import codes_table

from bigtree.export.text.indented import importance_lines, tree_lines
from bigtree.export.wording import percent_text
from bigtree.training.dataset import subset_summary

RARE = {"x": [0] * 900 + [1] * 100, "y": [False] * 897 + [True] * 23 + [False] * 80}


@pytest.mark.parametrize("class_weight", [None, {True: 2}])
def test_a_positive_class_is_shown_by_its_rate_among_the_rows(bench, class_weight):
    tree = bench.train(RARE, class_weight=class_weight)
    assert tree.export().splitlines() == [
        "y: false (2.3% true; 1,000 rows: false 977, true 23) [0]",
        "|-- x <= 0: false (0.33% true; 900 rows: false 897, true 3) [1]",
        "`-- x > 0: false (20.0% true; 100 rows: false 80, true 20) [2]",
    ]
    assert "x > 0: false (80.0% false; 100 rows" in tree.export(positive=False)
    assert tree.export("rules", positive=True).splitlines()[:2] == [
        "1. IF x > 0 THEN 20.0% true (predicts y = false)",
        "   support 10.0% (100 rows: false 80, true 20), confidence of true 20.0%, lift 8.70, "
        "95% interval 13.3% to 28.9% [2]",
    ]


def test_a_share_says_when_it_is_by_weight(bench):
    tree = bench.train({"x": [0, 0], "w": [1, 3], "y": [0, 1]}, weight="w")
    assert tree.export() == "y: 1 (75.0% class 1 by weight; 2 rows: 0 1, 1 1) [0]\n"
    tree = bench.train({"x": [0, 0], "y": ["a", "b"]}, class_weight={"b": 3})
    assert tree.export() == "y: b (75.0% by weight; 2 rows: a 1, b 1) [0]\n"


def test_a_class_without_rows_has_no_lift(bench):
    x = np.arange(100)
    tree = bench.train({"x": x, "y": x > 50}).refit({"x": x, "y": x < 0})
    with warnings.catch_warnings(action="error"):
        for format in ("rules", "dot"):
            assert "lift" not in tree.export(format)
        assert "NaN" not in tree.export("html").partition('id="data"')[2].partition("</script>")[0]
        assert tree.to_table(positive=True)["lift"].null_count == 3


@pytest.mark.parametrize("weight", [1e18, 1e100])
def test_huge_weights_give_the_rates_of_the_rows(bench, weight):
    tree = bench.reloaded(bench.train(RARE | {"w": [weight] * 1000}, weight="w"))
    assert tree.export("rules").splitlines()[:2] == [
        "1. IF x > 0 THEN 20.0% true by weight (predicts y = false)",
        "   support 10.0% (100 rows: false 80, true 20), confidence of true 20.0%, lift 8.70, "
        "95% interval 13.3% to 28.9% [2]",
    ]


def test_whole_weights_that_add_up_past_64_bits_survive_the_model_file(bench):
    rows = np.arange(2100)
    table = {"x": rows // 1050, "y": rows.astype(str), "w": np.full(2100, 2.0**52)}
    rules = bench.reloaded(bench.train(table, weight="w")).export("rules", positive="0")
    assert "support 50.0%" in rules
    assert "0.095%, lift 2.00" in rules


def test_a_value_has_the_digits_that_tell_it_from_its_neighbours(bench):
    for values, texts in [
        ([1e9 + 0.1, 1e9 + 0.3], ["1,000,000,000.1", "1,000,000,000.3"]),
        ([1 / 3, 2 / 3], ["0.3333", "0.6667"]),
    ]:
        assert re.findall(r": (\S+) \(1 row", bench.train({"x": [0, 1], "y": values}).export()) == texts


def test_small_shares_keep_two_digits_and_only_all_is_100_percent():
    shares = [0.9994, 0.9996, 0.999999, 1 - 1e-16]
    assert list(map(percent_text, shares)) == ["99.9%", "99.96%", "99.9999%", "100.0%"]
    shares = [0, 0.0000123, 0.00099999, 0.0058, 0.009999, 0.25, 1]
    assert list(map(percent_text, shares)) == ["0.0%", "0.0012%", "0.10%", "0.58%", "1.0%", "25.0%", "100.0%"]


def test_the_commonest_categories_come_first(bench):
    codes = np.repeat(np.arange(30), np.arange(30) + 10)
    tree = bench.train({"code": codes, "y": (codes % 2).astype(str)}, categorical="code")
    assert "code in {28, 26, 24, 22, 20, 18, 16, 14, 12, 10, 8, 6, and 3 more}:" in tree.export()
    assert "code in {28, 26, 24, 22, 20, and 10" in tree.export("dot")
    assert "10, 8, 6, 4, 2, 0} THEN" in tree.export("rules")


@pytest.mark.parametrize("test_fraction", [None, 0.25])
def test_the_rows_of_categories_are_counted_a_few_columns_at_a_time(bench, monkeypatch, test_fraction):
    monkeypatch.setattr(subset_summary, "_KEYS_AT_ONCE", 100)
    table = codes_table(0, 2000, classes=3)
    tree = bench.train(table, test_fraction=test_fraction, max_depth=6)
    for column in tree.model.features[:2]:
        counted = Counter(dict(zip(column.categories.to_pylist(), column.category_rows.tolist(), strict=True)))
        assert counted <= Counter(table[column.name].drop_null().to_pylist())
        assert counted.total() + column.nulls == tree.summary.rows == (1500 if test_fraction else 2000)


def test_missing_values_are_named_only_where_training_had_some_but_sql_routes_all(bench):
    tree = bench.train({"whole": [0, 0, 0, 0, 1, 1], "holed": [0, 0, None, 1, 1, 1], "y": list("aaabcc")})
    for format in ("text", "rules"):
        assert re.search(r"holed \S+ 0 or missing", tree.export(format))
        assert not re.search(r"whole \S+ 0 or missing", tree.export(format))
    assert tree.export("dot").count("or missing") == 1
    later = pa.table({"whole": pa.array([None], pa.int64()), "holed": [1]})
    assert in_duckdb(later, tree.export("sql", leaf=True)) == tree.apply(later).tolist()


@pytest.mark.parametrize(
    ("values", "criterion", "error"),
    [
        (pa.array([0.0, 6.0]), "squared_error", "RMSE 3"),
        (pa.array([0.0, 6.0]), "absolute_error", "MAE 3"),
        (pa.array([0, 6], pa.date32()), "squared_error", "RMSE 3 days"),
        (pa.array([0, 10_800_000], pa.timestamp("ms")), "squared_error", "RMSE 1.5 h"),
    ],
)
def test_errors_are_in_the_targets_units(bench, values, criterion, error):
    tree = bench.train({"x": [0, 0], "y": values}, task="regression", criterion=criterion)
    assert tree.export().endswith(f"(2 rows, {error}) [0]\n")


@pytest.mark.parametrize("width", [40, 80, 120])
def test_lines_fit_the_terminal_and_keep_every_node(bench, width):
    x = np.arange(120)
    words = np.char.add("日本の長い名前 and more ", (x % 30).astype(str))
    labels = np.where(x < 60, x % 2, x % 30 < 15) > 0
    model = bench.train({"x" * 50: x.clip(max=60), "word": np.where(x < 60, "", words), "y": labels}).model
    assert model.nodes.depth > 30
    lines, whole = list(tree_lines(model, width=width)), list(tree_lines(model))
    assert max(map(cell_len, whole)) > width >= max(map(cell_len, [*lines, *importance_lines(model, width)]))
    for figure in (r"\[\d+\]", r"[\d.]+%"):
        assert re.findall(figure, "\n".join(lines)) == re.findall(figure, "\n".join(whole))
    assert any(line.startswith(f"depth {model.nodes.depth} ") for line in lines)
    assert list(tree_lines(model, 1, 1000)) == list(tree_lines(model, 1))


def test_a_clipped_leaf_and_the_constraints_are_stated(bench):
    rows = [(0, 0, "good")] * 7 + [(0, 1, "bad")] + [(1, 0, "bad")] * 5 + [(1, 0, "good")] * 3
    table = dict(zip(["amount", "flag", "y"], zip(*rows, strict=True), strict=True))
    tree = bench.train(table, positive="bad", increasing="amount", smoothing=0)
    assert tree.predict_proba({"amount": [0], "flag": [1]})[0, 0] == (1 / 8 + 5 / 8) / 2
    for format in ("text", "rules", "svg", "html"):
        assert tree.export(format).count("clipped to 37.5% bad") == 1, format
    for format in ("text", "rules", "html"):
        assert "The probability of bad never falls as amount rises." in tree.export(format)

    values = table | {"y": [8.0 * (label == "good") for label in table["y"]]}
    text = bench.train(values, task="regression", decreasing="amount").export("text")
    assert "5 (clipped from 0; 1 row" in text
    assert text.endswith("The prediction never rises as amount rises.\n")


def test_a_poisson_node_shows_the_deviance_that_evaluate_gives(bench):
    counts = {"x": [1, 1, 1, 1], "z": [1, 2, 3, 4], "y": [0, 1, 0, 1]}
    tree = bench.train(counts, criterion="poisson")
    assert tree.evaluate(counts)["baseline_poisson_deviance"] == pytest.approx(np.log(2))
    assert "4 rows, deviance 0.6931" in tree.export("text")
