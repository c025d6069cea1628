"""The exports of a whole forest, or of boosted trees, give what `predict` does."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
import sqlglot
from awkward import awkward_table, repeated
from engines import in_duckdb, in_sqlite, postgresql, python_module, spark
from forests import document_of, forest_of, loaded
from tables import random_table

import bigtree
from bigtree import BigtreeError
from bigtree.export.sql import ensemble


@pytest.fixture(scope="module")
def engines():
    """The engines that can run here, by the names of their dialects."""
    with postgresql() as in_postgresql:
        yield {"duckdb": in_duckdb, "sqlite": in_sqlite, "postgresql": in_postgresql}


@pytest.fixture(scope="module")
def small():
    return forest_of(random_table(0, rows=200, classes=2), max_depth=3)


@pytest.mark.parametrize("classes", [2, 3])
def test_sql_and_python_agree_with_predict_also_in_ties(engines, classes):
    table, rows = awkward_table(1, 120), awkward_table(99, 300, unseen=True)
    table = table.filter(np.isin(table["y"], table["y"].unique()[:classes]))
    forest = forest_of(table, 6, categorical="code", min_samples_leaf=1, max_depth=6)
    probabilities, positive = forest.predict_proba(rows), forest.classes[1]
    assert (np.diff(np.sort(probabilities)[:, -2:]) == 0).any()
    for options in ({}, {"positive": positive, "threshold": np.sort(probabilities[:, 1])[150]}):
        expected, functions = forest.predict(rows, **options).tolist(), python_module(forest, **options)
        assert list(map(functions["predict"], rows.to_pylist())) == expected
        for dialect, run in engines.items():
            assert run(rows, forest.export("sql", dialect=dialect, **options)) == expected, dialect
    for dialect, run in engines.items():
        sql = forest.export("sql", dialect=dialect, proba=True, positive=positive)
        assert run(rows, sql) == probabilities[:, 1].tolist(), dialect
    assert [list(functions["predict_proba"](row).values()) for row in rows.to_pylist()] == probabilities.tolist()
    assert list(map(functions["apply"], rows.to_pylist())) == forest.apply(rows).tolist()


def test_regression_of_numbers_and_of_times(engines):
    table, ticks = random_table(0, rows=200), np.random.default_rng(0).integers(0, 80_000, 200)
    times = {"day": pa.date32(), "clock": pa.time32("s"), "wait": pa.duration("ms"), "at": pa.timestamp("ns", "UTC")}
    labelled = table
    for name, dtype in times.items():
        labelled = labelled.append_column(name, pa.array(ticks.astype(f"i{dtype.byte_width}")).view(dtype))
    forest = forest_of(labelled, 3, ["y", *times], task="regression", max_depth=3)
    means = next(forest._predictor.predict(table.to_batches()[0])).numbers(forest.model)
    for dialect, run in engines.items():
        assert run(table, forest.export("sql", dialect=dialect, target="y")) == means[:, 0].tolist(), dialect
    columns = [target.decode(column) for target, column in zip(forest.model.targets, means.T, strict=True)]
    columns[-1] = columns[-1].cast(pa.timestamp("us", "UTC"), safe=False)
    expected = list(zip(*(column.to_pylist() for column in columns), strict=True))
    assert list(map(python_module(forest)["predict"], table.to_pylist())) == expected
    with pytest.raises(BigtreeError, match=r"times of 'day'.*--format python"):
        forest.export("sql", target="day")


def test_a_forests_sum_is_exact_until_it_is_too_long_to_nest(engines):
    table = pa.table({"x": [0.0, 1.0, 2.0], "y": [0.1, 0.7, 1.3]})
    document = document_of(forest_of(table, 1, max_depth=1))
    exact, longer = (loaded(document | {"trees": document["trees"] * n}) for n in (ensemble._LONGEST_SUM, 1100))
    assert in_sqlite(table, exact.export("sql", dialect="sqlite")) == exact.predict(table).tolist()
    for dialect, run in engines.items():
        results = run(table, longer.export("sql", dialect=dialect))
        np.testing.assert_allclose(results, longer.predict(table), 1e-12, err_msg=dialect)


def test_spark_adds_the_trees_in_order_without_nesting():
    table = pa.table({"x": [0.0, 1.0, 2.0], "y": [0.1, 0.7, 1e9]})
    document = document_of(forest_of(table, 3, max_depth=1))
    forest = loaded(document | {"trees": document["trees"] * 20})
    parsed = sqlglot.parse_one(forest.export("sql", dialect="spark"), "spark")
    assert max(part.depth for part in parsed.walk()) < 20  # A depth of 600 overflows Spark's stack.
    assert in_duckdb(table, parsed.sql("duckdb")) == forest.predict(table).tolist()


def test_other_dialects_parse_and_too_many_tests_are_refused(small, monkeypatch):
    for dialect in ("spark", "trino", "snowflake", "bigquery"):
        assert isinstance(sqlglot.parse_one(small.export("sql", dialect=dialect), dialect), sqlglot.exp.Case)
    monkeypatch.setattr(ensemble, "_MOST_TESTS", 10)
    with pytest.raises(BigtreeError, match=r"too many tests for duckdb.*--format python"):
        small.export("sql")


def boosted_trees(table, trees=6, **options):
    boosted = bigtree.train(repeated(table), "y", algorithm="boosting", trees=trees, max_depth=3, **options)
    assert boosted.model.node_count > 2 * len(boosted.trees)
    return boosted


def with_base_scores(boosted, scores):
    document = document_of(boosted)
    return loaded(document | {"boosting": document["boosting"] | {"base_scores": scores}})


def assert_classes_agree(boosted, rows, engines):
    """Compare the classes, with and without a threshold, and the probabilities of the first and the last one."""
    probabilities = boosted.predict_proba(rows)
    for options in ({}, {"positive": boosted.classes[0], "threshold": 0.3}):
        expected, functions = boosted.predict(rows, **options).tolist(), python_module(boosted, **options)
        assert list(map(functions["predict"], rows.to_pylist())) == expected
        for dialect, run in engines.items():
            assert run(rows, boosted.export("sql", dialect=dialect, **options)) == expected, dialect
    for number in (0, -1):
        for dialect, run in engines.items():
            results = run(rows, boosted.export("sql", dialect=dialect, proba=True, positive=boosted.classes[number]))
            np.testing.assert_allclose(results, probabilities[:, number], 1e-12, 1e-300, err_msg=dialect)
    results = [list(functions["predict_proba"](row).values()) for row in rows.to_pylist()]
    np.testing.assert_allclose(results, probabilities, 1e-12)
    assert list(map(functions["apply"], rows.to_pylist())) == boosted.apply(rows).tolist()


@pytest.mark.parametrize("classes", [2, 3])
def test_boosted_classes(engines, classes):
    table, rows = awkward_table(1, 120), awkward_table(99, 200, unseen=True)
    boosted = boosted_trees(table.filter(np.isin(table["y"], table["y"].unique()[:classes])), categorical="code")
    assert len(set(boosted.predict(rows))) == classes
    assert_classes_agree(boosted, rows, engines)


@pytest.mark.parametrize("scores", [[2000], [-2000], [2000, 2000, -2000], [-2000, -2000, -2000]])
def test_scores_whose_exponential_is_out_of_range(engines, scores):
    table = random_table(0, rows=100, classes=max(2, len(scores)))
    assert_classes_agree(with_base_scores(boosted_trees(table), scores), table, engines)


@pytest.mark.parametrize("loss", ["squared", "poisson", "gamma", "tweedie", "quantile"])
def test_boosted_values(engines, loss):
    table = random_table(0, rows=200)
    table = table.drop_columns("y").append_column("y", [np.exp(table["real"].fill_null(0).to_numpy())])
    boosted = boosted_trees(table, 20, loss=loss)
    for model in (boosted, with_base_scores(boosted, [-2000])):
        expected = pytest.approx(model.predict(table).tolist(), rel=1e-12, abs=1e-300)
        assert list(map(python_module(model)["predict"], table.to_pylist())) == expected
        for dialect, run in engines.items():
            assert run(table, model.export("sql", dialect=dialect)) == expected, dialect


@pytest.mark.parametrize("classes", [2, 4])
def test_a_class_takes_each_boosted_tree_once_where_arrays_compare(classes):
    boosted = boosted_trees(random_table(0, rows=100, classes=classes))
    splits = sum(tree.export("sql").count("WHEN") for tree in boosted.trees)
    for dialect in ("duckdb", "postgres", "spark", "trino"):
        assert boosted.export("sql", dialect=dialect).count("WHEN") == splits + (classes == 2)
    for dialect in ("spark", "trino", "snowflake", "bigquery"):
        parsed = sqlglot.parse_one(boosted.export("sql", dialect=dialect, positive=1, threshold=0.5), dialect)
        assert len(list(parsed.find_all(sqlglot.exp.Exp))) == classes - 1


def test_boosted_classes_on_spark():
    table = random_table(0, rows=100, classes=3)
    with spark() as in_spark:
        assert_classes_agree(boosted_trees(table), table, {"spark": in_spark})


def test_the_table_has_every_tree_and_other_formats_have_one(small):
    table = small.to_table(max_depth=2)
    for number, tree in enumerate(small.trees):
        assert table.filter(table["tree"].to_numpy() == number).drop_columns("tree") == tree.to_table(max_depth=2)
        assert small.export("rules", tree=number) == tree.export("rules")
    assert small.to_table(tree=1) == small.trees[1].to_table()
    assert pyarrow.csv.read_csv(io.BytesIO(small.export("table", max_depth=2).encode()))["tree"] == table["tree"]
