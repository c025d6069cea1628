"""onnxruntime gives what `predict` does."""

import json
import sys
from datetime import date
from decimal import Decimal

import numpy as np
import onnx
import onnxruntime
import pyarrow as pa
import pytest
from awkward import awkward_table, repeated
from forests import document_of, forest_of, loaded
from tables import random_table, with_outcomes

import bigtree
from bigtree import BigtreeError
from bigtree.cli import commands
from bigtree.data.columns.date_parts import offset_changes
from bigtree.export.onnx import graph

MISSING_TEXT, MISSING_INTEGER = "bigtree:missing", -(2**63)


def tensor(column):
    """Return a column as the docs say to pass it."""
    array = column.combine_chunks()
    if array.type == pa.string():
        array = array.fill_null(MISSING_TEXT)
    elif pa.types.is_decimal(array.type):
        ticks = [None if each is None else int(each.scaleb(array.type.scale)) for each in array.to_pylist()]
        array = pa.array(ticks, pa.int64())
    elif pa.types.is_temporal(array.type):
        array = array.view(pa.int32() if array.type.bit_width == 32 else pa.int64())
    if pa.types.is_integer(array.type) or array.type == pa.bool_():
        array = array.cast(pa.int64()).fill_null(MISSING_INTEGER)
    return array.to_numpy(zero_copy_only=False)[:, None]


def run(trained, rows, **options):
    """Return the outputs of a model's export by their names, as lists."""
    exported = trained.export("onnx", **options)
    onnx.checker.check_model(exported, full_check=True)
    session = onnxruntime.InferenceSession(exported)
    results = session.run(None, {each.name: tensor(rows[each.name]) for each in session.get_inputs()})
    return {each.name: result.tolist() for each, result in zip(session.get_outputs(), results, strict=True)}


def assert_agrees(trained, rows, **options):
    expected = {"prediction": trained.predict(rows, **options).tolist()}
    if not trained.model.is_regression:
        expected["probabilities"] = trained.predict_proba(rows).tolist()
    assert run(trained, rows, **options) == expected


def with_noise(table):
    """Return the table with a target that gives each leaf a value of its own."""
    return table.drop_columns("y").append_column("y", [np.random.default_rng(0).random(len(table))])


@pytest.mark.parametrize(
    ("seed", "options"),
    list(enumerate([{}, {"algorithm": "id3"}, {"algorithm": "cls"}, {"smoothing": 3}, {"splitter": "random"}])),
)
def test_a_tree_agrees_with_predict(bench, seed, options):
    table, rows = awkward_table(seed, 400), awkward_table(99, 600, unseen=True)
    tree = bench.train(table, categorical="code", **options)
    assert len(set(tree.apply(rows))) > 5
    assert_agrees(tree, rows)
    assert_agrees(tree, rows, positive=tree.classes[1], threshold=0.25)


@pytest.mark.parametrize("categorical", [False, True])
def test_every_row_reaches_its_leaf_in_a_column_of_each_type(bench, categorical):
    table, rows = with_noise(awkward_table(1, 200)), awkward_table(99, 200, unseen=True)
    for name in table.column_names[:-1]:
        tree = bench.train(table.select([name, "y"]), categorical=name if categorical else None)
        assert len(set(tree.apply(rows))) > 1
        assert_agrees(tree, rows)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_forest_agrees_with_predict_also_in_ties(classes):
    table, rows = awkward_table(1, 120), awkward_table(99, 300, unseen=True)
    table = table.filter(np.isin(table["y"], table["y"].unique()[:classes]))
    forest = forest_of(table, 6, categorical="code", min_samples_leaf=1, max_depth=6)
    probabilities = forest.predict_proba(rows)
    assert (np.diff(np.sort(probabilities)[:, -2:]) == 0).any()
    assert_agrees(forest, rows)
    assert_agrees(forest, rows, positive=forest.classes[1], threshold=np.sort(probabilities[:, 1])[150])
    assert run(forest, rows, tree=2) == run(forest.trees[2], rows)


def test_many_trees_are_added_in_order_for_any_number_of_rows():
    table = with_noise(random_table(0, rows=200))
    document = document_of(forest_of(table, 3, min_samples_leaf=1, max_depth=4))
    forest = loaded(document | {"trees": document["trees"] * 100})
    for rows in (0, 1, 200):
        assert_agrees(forest, table[:rows])


@pytest.mark.parametrize("classes", [2, 3])
def test_boosted_classes(classes):
    table, rows = awkward_table(1, 300), awkward_table(99, 300, unseen=True)
    table = table.filter(np.isin(table["y"], table["y"].unique()[:classes]))
    boosted = bigtree.train(repeated(table), "y", algorithm="boosting", trees=10, categorical="code")
    probabilities = boosted.predict_proba(rows)
    for options in ({}, {"positive": boosted.classes[1], "threshold": probabilities[:, 1].mean()}):
        outputs = run(boosted, rows, **options)
        assert outputs["prediction"] == boosted.predict(rows, **options).tolist()
        assert len(set(outputs["prediction"])) == classes
        np.testing.assert_allclose(outputs["probabilities"], probabilities, rtol=1e-12)


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_boosted_values(loss):
    table, rows = with_noise(awkward_table(1, 300)), awkward_table(99, 300, unseen=True)
    boosted = bigtree.train(repeated(table), "y", algorithm="boosting", trees=10, loss=loss)
    assert len(set(boosted.predict(rows))) > 50
    np.testing.assert_allclose(run(boosted, rows)["prediction"], boosted.predict(rows), rtol=1e-12)
    assert run(boosted, rows, tree=3)["prediction"] == boosted.trees[3].predict(rows).tolist()


def test_trees_that_are_one_leaf(bench):
    table = pa.table({"x": ["a", "a", "a", "b"], "y": [0.0, 1.0, 2.0, 7.0]})
    forest = forest_of(table, 12, min_samples_leaf=1)
    assert {tree.model.nodes.leaves for tree in forest.trees} == {1, 2}
    assert_agrees(forest, table)
    assert_agrees(bench.train(table[:3]), table)


@pytest.mark.parametrize("algorithm", ["sliq", "id3"])
def test_large_sets_of_categories(bench, algorithm):
    random = np.random.default_rng(0)
    codes, effects = random.integers(0, 600, (2, 12_000)), random.normal(size=(2, 600))
    texts = pa.array(codes[0].astype(str), mask=codes[0] % 50 == 0)
    table = pa.table({"text": texts, "number": codes[1], "y": effects[0, codes[0]] > effects[1, codes[1]]})
    known = table.filter((codes < 550).all(axis=0))
    tree = bench.train(known, categorical="number", algorithm=algorithm, max_depth=8)
    tests = [test for test in tree.model.nodes.test if hasattr(test, "listed")]
    assert max(sum(map(len, test.listed)) for test in tests) > 100
    assert_agrees(tree, table)


def test_1100_levels(bench):
    table = pa.table({"row": range(1101), "y": np.arange(1101) % 2})
    assert_agrees(bench.train(table), table)


def test_splits_that_only_ask_whether_a_value_is_missing(bench):
    for values in (["a", None, "b"], [1.0, None, -np.inf], [2**62, None, 2**63 - 1], [True, None, False]):
        rows = pa.table({"x": values, "y": [0, 1, 0]})
        assert run(bench.train(rows[:2]), rows)["prediction"][:2] == [0, 1]
        assert_agrees(bench.train(rows[:2]), rows)


def test_the_ends_of_the_integers_and_both_zeros(bench):
    table = pa.table({"x": [-(2**63) + 1, -(2**63) + 2, -1, 0, 2**63 - 2, 2**63 - 1, None], "y": range(7)})
    assert run(bench.train(table), table)["prediction"] == list(range(7))
    tree = bench.train({"x": [0.0, 1.0, 1.0], "y": [0, 1, 1]}, categorical="x")
    assert run(tree, pa.table({"x": [-0.0, 0.0, 1.0]}))["prediction"] == [0, 0, 1]


@pytest.mark.parametrize("trees", [None, 3])
@pytest.mark.parametrize("regression", [False, True])
def test_several_targets(bench, regression, trees):
    table = with_outcomes(random_table(1, rows=300, classes=2), 2, regression, 2, None)
    trained = bench.fit(table, trees=trees, max_depth=4)
    expected = dict(zip(["prediction_y", "prediction_z"], trained.predict(table).T, strict=True))
    if not regression:
        expected |= zip(["probabilities_y", "probabilities_z"], trained.predict_proba(table), strict=True)
    assert run(trained, table) == {name: values.tolist() for name, values in expected.items()}


@pytest.mark.parametrize("trees", [None, 3])
def test_predictions_of_times_are_ticks(bench, trees):
    table, ticks = random_table(0, rows=200).drop_columns("y"), np.random.default_rng(0).integers(-9, 9, 200)
    trained = bench.train(table.append_column("y", [ticks.astype("M8[ms]")]), task="regression", trees=trees)
    assert run(trained, table)["prediction"] == trained.predict(table).astype(np.int64).tolist()


def test_classes_keep_their_types_and_are_listed(bench):
    cases = [([False, True],) * 2, ([0.5, 2.5],) * 2, ([Decimal("0.01"), Decimal("2.50")], [1, 250])]
    for labels, expected in cases:
        table = pa.table({"x": [0, 1], "y": labels})
        tree = bench.train(table, task="classification")
        assert repr(run(tree, table)["prediction"]) == repr(expected)
    metadata = onnxruntime.InferenceSession(tree.export("onnx")).get_modelmeta().custom_metadata_map
    assert json.loads(metadata["classes"]) == ["0.01", "2.50"]


def test_values_that_stood_for_missing_in_training(bench):
    random = np.random.default_rng(0)
    cells = {"job": ["a", "b", "", "unknown", None], "size": [-999, -1000, 1], "real": [-999.0, 0.5, -1e4]}
    cells["day"] = [date(1900, 1, 1), date(1800, 1, 1), date(2026, 1, 1)]
    rows = pa.table({name: pa.array(some).take(random.integers(0, len(some), 300)) for name, some in cells.items()})
    rows.append_column("y", [random.random(300)]).to_pandas().to_csv(path := bench.folder / "a.csv", index=False)
    for options in ({}, {"date_parts": "day"}):
        tree = bench.train(path, null=["-999", "unknown", "1900-01-01"], **options)
        assert all(column.origin.spelling.missing for column in tree.model.features)
        assert_agrees(tree, rows)


@pytest.mark.parametrize(("unit", "zone"), [("ns", None), ("us", "-03:30"), ("ms", "Europe/Berlin")])
def test_date_parts(bench, unit, zone):
    random, per_second = np.random.default_rng(0), {"ms": 10**3, "us": 10**6, "ns": 10**9}[unit]
    span = 9 * 10**9 if unit == "ns" else 5 * 10**10  # in seconds, before and after 1970
    changes = [at for day in (20_000, 400_000) for at, _ in offset_changes("Europe/Berlin", range(day, day + 365))[1]]
    seconds = np.append(random.integers(-span // 1800, span // 1800, 500) * 1800, [at for at in changes if at < span])
    ticks = np.concatenate([seconds * per_second, seconds * per_second - 1]).tolist()
    table = with_noise(pa.table({"at": pa.array([*ticks, None], pa.timestamp(unit, zone)), "y": range(len(ticks) + 1)}))
    for part in ("time_of_day", "weekday", "day", "month"):
        assert_agrees(bench.train(table, date_parts="at", feature=f"at.{part}"), table)


def test_a_column_may_have_the_name_of_a_value_within_the_graph(bench):
    table = pa.table({"v0": [0, 0, 1, 1], "v1": [0, 1, 0, 1], "y": range(4)})
    assert_agrees(bench.train(table), table)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"x": [1, 1, 2, 2]}, {"algorithm": "c45"}, "blends branches.*--format python"),
        (
            {"x": pa.array([1, 1, 2**64 - 1, 2**64 - 1], pa.uint64())},
            {"categorical": "x", "algorithm": "id3"},
            "64-bit",
        ),
        ({"x": [Decimal(10**30 + each) for each in (0, 0, 1, 1)]}, {}, "'x' has values that do not fit.*doubles"),
        ({"x": [MISSING_INTEGER] * 2 + [MISSING_INTEGER + 1] * 2}, {}, "tests 'x' for -9223372036854775808"),
        ({"x": [MISSING_TEXT] * 2 + ["a"] * 2}, {"algorithm": "id3"}, "tests 'x' for 'bigtree:missing'"),
        ({"prediction": [1, 1, 2, 2]}, {}, "cannot be named 'prediction'; rename"),
    ],
)
def test_what_onnx_cannot_hold_is_refused(bench, columns, options, message):
    tree = bench.train(columns | {"y": [0, 0, 1, 1]}, **options)
    with pytest.raises(BigtreeError, match=message):
        tree.export("onnx")


def test_trimmed_text_is_refused_with_a_way_out(bench):
    (path := bench.folder / "a.csv").write_text("x,y\n a,0\nb ,1\n")
    with pytest.raises(BigtreeError, match=r"text of 'x'.*remove that column's \"spaces\""):
        (tree := bench.train(path)).export("onnx")
    document = document_of(tree)
    del document["features"][0]["spaces"]
    assert run(loaded(document), pa.table({"x": ["a", "b"]}))["prediction"] == [0, 1]


def test_the_command_writes_a_file_or_says_why_not(bench, monkeypatch):
    tree, path = bench.train({"x": [1, 2], "y": [0, 1]}), bench.folder / "tree.onnx"
    commands.export(model := str(bench.saved(tree)), "onnx", str(path))
    assert path.read_bytes() == tree.export("onnx")
    monkeypatch.setattr(graph, "_MOST_BYTES", 50)
    with pytest.raises(BigtreeError, match="too large for an ONNX file"):
        commands.export(model, "onnx", str(path))
    for name in [name for name in sys.modules if name.startswith("bigtree.export.onnx.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(BigtreeError, match="install bigtree's onnx extra"):
        commands.export(model, "onnx", str(path))
