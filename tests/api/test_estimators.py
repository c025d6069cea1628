"""The scikit-learn estimators."""

import pickle
import tempfile

import dask.dataframe as dd
import dask.system
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.metrics import f1_score, mean_absolute_error, r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks
from tables import random_table

from bigtree import (
    BoostingClassifier,
    BoostingRegressor,
    ForestClassifier,
    ForestRegressor,
    TreeClassifier,
    TreeRegressor,
)
from bigtree.runtime.resources import Resources

TABLE = random_table(0, rows=400, classes=2)
X, Y = TABLE.drop_columns("y"), TABLE["y"].to_numpy()


@parametrize_with_checks([TreeClassifier(), TreeRegressor()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@parametrize_with_checks([ForestClassifier(trees=4), ForestRegressor(trees=4)])
def test_scikit_learns_own_checks_of_forests(estimator, check):
    if "sample_weight_equivalence" in repr(check):  # No bootstrap passes it, scikit-learn's own included.
        estimator = clone(estimator).set_params(bootstrap=False)
    check(estimator)


@parametrize_with_checks(
    [BoostingClassifier(trees=8, learning_rate=0.5), BoostingRegressor(trees=8, learning_rate=0.5)]
)
def test_scikit_learns_own_checks_of_boosting(estimator, check):
    check(estimator)


def test_a_boosting_estimator_is_the_model_of_train(bench):
    expected = bench.train(TABLE, algorithm="boosting", min_samples_leaf=20, increasing="real")
    estimator = BoostingClassifier(monotonic_cst={"real": 1}, n_jobs=1).fit(X, Y)
    assert np.array_equal(estimator.predict_proba(X), expected.predict_proba(X))
    assert estimator.boosted_trees_.rounds == expected.rounds == estimator.apply(X).shape[1]
    with pytest.raises(ValueError, match="pass it to BoostingRegressor"):
        BoostingClassifier(loss="gamma").fit(X, Y)


def test_a_forest_estimator_is_the_forest_of_train_with_the_same_out_of_bag_score(bench):
    expected, weights = bench.train(TABLE, trees=25), np.arange(400) % 7
    estimator = ForestClassifier(n_estimators=25, oob_score=True).fit(X, Y)
    assert np.array_equal(estimator.predict_proba(X), expected.predict_proba(X))
    assert estimator.oob_score_ == expected.summary.out_of_bag["accuracy"]

    regressor = ForestRegressor(trees=25, oob_score=True).fit(X, Y, weights)
    assert regressor.oob_prediction_[weights == 0] == pytest.approx(regressor.predict(X)[weights == 0])
    assert r2_score(Y, regressor.oob_prediction_, sample_weight=weights) == pytest.approx(
        regressor.forest_.summary.out_of_bag["r2"]
    )
    with pytest.raises(ValueError, match="leave one of them out"):
        ForestClassifier(trees=2, n_estimators=3).fit(X, Y)


def test_every_kind_of_table_gives_the_tree_of_its_parquet_file(bench):
    expected, frame = bench.nodes(bench.train(TABLE)), X.to_pandas()
    with_categories = frame.astype({"word": "category"}).set_index(np.arange(400) * 3)
    for table in (X, frame, with_categories, pl.from_arrow(X), pl.from_arrow(X).cast({"word": pl.Categorical})):
        estimator = TreeClassifier().fit(table, Y)
        assert [node["value"] for node in bench.nodes(estimator.tree_)] == [node["value"] for node in expected]
        assert list(estimator.feature_names_in_) == X.column_names
        assert estimator.score(table, Y) > 0.99


def test_categories_of_numbers_are_not_ordered_unless_they_say_so():
    codes, y = np.arange(40) % 4, np.arange(40) % 2
    assert TreeClassifier().fit(pd.DataFrame({"y": pd.Categorical(codes)}), y).get_n_leaves() == 2
    assert TreeClassifier().fit(pd.DataFrame({"x": pd.cut(codes, 4).as_unordered()}), y).get_n_leaves() == 2
    assert TreeClassifier().fit(pd.DataFrame({"x": pd.cut(codes, 4)}), y).get_n_leaves() == 4
    assert TreeClassifier(categorical="x").fit(pd.DataFrame({"x": pd.cut(codes, 4)}), y).get_n_leaves() == 2
    assert TreeClassifier().fit(codes.astype(str).astype(object)[:, None], y).get_n_leaves() == 2
    for named in ([1], [False, True], "x1"):
        assert TreeClassifier(categorical=named).fit(np.c_[0 * codes, codes], y).get_n_leaves() == 2
    assert TreeClassifier().fit(codes[:, None], y).get_n_leaves() == 4


def test_a_search_over_a_pipeline_survives_a_pickle():
    frame = X.to_pandas()
    scale = make_column_transformer((StandardScaler(), ["real"]), remainder="passthrough").set_output(
        transform="pandas"
    )
    grid = {"treeclassifier__algorithm": ["sliq", "c45"], "treeclassifier__prune": ["none", None]}
    search = GridSearchCV(make_pipeline(scale, TreeClassifier()), grid, cv=2, error_score="raise").fit(frame, Y)
    assert len(set(search.cv_results_["mean_test_score"])) > 1
    assert np.array_equal(pickle.loads(pickle.dumps(search)).predict_proba(frame), search.predict_proba(frame))


def test_stumps_can_be_boosted():
    x = np.random.default_rng(0).normal(size=(300, 2))
    y = x.sum(axis=1) > 0
    assert AdaBoostClassifier(TreeClassifier(max_depth=1), n_estimators=30).fit(x, y).score(x, y) > 0.95


def test_a_small_table_needs_no_disk(monkeypatch):
    monkeypatch.setattr(tempfile, "mkdtemp", pytest.fail)
    assert TreeRegressor(algorithm="cart", prune=None).fit(X, Y).tree_.settings["ccp_alpha"] > 0


def test_a_column_that_is_left_out_is_warned_of():
    with pytest.warns(UserWarning, match="'id' was left out"):
        TreeClassifier(confidence=0.1).fit(X.append_column("id", [np.arange(400).astype(str)]), Y)


def test_a_mistake_is_a_value_error_that_names_it():
    with pytest.raises(ValueError, match=r"^criterion gini is for classification.*TreeClassifier"):
        TreeRegressor(criterion="gini").fit(X, Y)


def test_a_frame_may_come_back_as_an_array_of_floats_or_objects():
    frame = X.to_pandas().assign(day=pd.date_range("2026-01-01", periods=400))
    estimator = TreeClassifier().fit(frame, Y)
    with pytest.warns(UserWarning, match="feature names"):
        assert np.array_equal(estimator.apply(frame.values), estimator.apply(frame))
    records = [dict(reversed(row.items())) for row in frame.to_dict("records")]
    assert np.array_equal(estimator.apply(records), estimator.apply(frame))
    dummies = pd.get_dummies(frame[["word"]])
    estimator = TreeClassifier().fit(dummies, Y)
    assert np.array_equal(estimator.apply(dummies.astype(float)), estimator.apply(dummies))


def test_numbers_beside_text_stay_numbers():
    rows, y = [[number / 2, "a"] for number in range(40)], np.arange(40) > 19
    assert TreeClassifier().fit(rows, y).predict([[0.1, "a"], [17.3, "a"]]).tolist() == [False, True]
    with pytest.raises(ValueError, match=r"'x0' holds numbers as text, such as '0.0'"):
        TreeClassifier().fit(np.array(rows), y)
    with pytest.raises(ValueError, match="'high' in row 40 is text"):
        TreeClassifier().fit([*rows, ["high", "a"]], [*y, True])


def test_the_target_keeps_its_name():
    assert TreeClassifier().fit(X, pd.Series(Y, name="churned")).tree_.targets == ["churned"]
    assert TreeRegressor().fit(X, pl.DataFrame({"a": Y, "weight": Y}), Y + 1).tree_.targets == ["a", "weight"]
    assert TreeClassifier().fit(X, pd.Series(Y)).tree_.targets == ["y"]


def test_a_forest_takes_scikit_learns_meaning_of_none_and_forgets_an_earlier_fit():
    X, y = np.random.default_rng(0).random((60, 9)), np.arange(60) % 2
    forest = ForestClassifier(trees=20, n_jobs=-1, oob_score=True).fit(X, y)
    assert (forest.forest_.settings["max_features"], 0 <= forest.oob_score_ <= 1) == ("sqrt", True)
    forest.set_params(max_features=None, oob_score=False, n_jobs=1).fit(X, y)
    assert (forest.forest_.settings["max_features"], hasattr(forest, "oob_score_")) == (1.0, False)
    with pytest.raises(ValueError, match="'balanced' or a dict"):
        forest.set_params(class_weight="balanced_subsample").fit(X, y)


def test_a_function_as_oob_score_is_given_what_scikit_learn_gives_it():
    forest = ForestClassifier(trees=25, oob_score=f1_score).fit(X, Y + 1)  # Its positive class is the second, not 1.
    true, predicted = Y == 1, forest.oob_decision_function_[:, 1] > 0.5
    assert forest.oob_score_ == pytest.approx(2 * sum(true & predicted) / (sum(true) + sum(predicted)))
    forest = ForestRegressor(trees=25, oob_score=mean_absolute_error).fit(X, Y)
    assert forest.oob_score_ == pytest.approx(abs(forest.oob_prediction_ - Y).mean())


@pytest.mark.parametrize(("jobs", "threads"), [(None, None), (3, 3), (-1, 4), (-2, 3), (-9, 1)])
def test_n_jobs_counts_back_from_the_cores_in_training_and_prediction(monkeypatch, jobs, threads):
    asked, local = [], Resources.local
    monkeypatch.setattr(dask.system, "CPU_COUNT", 4)
    monkeypatch.setattr("bigtree.api.predicting._ROWS_FOR_THREADS", 0)
    monkeypatch.setattr(Resources, "local", lambda *given: asked.append(given[:2]) or local(*given))
    forest = ForestRegressor(trees=2, n_jobs=jobs, memory="1GiB").fit([[1], [2]], [1, 2])
    assert ("1GiB", threads) in asked
    asked.clear()
    forest.predict([[1]])
    assert set(asked) == {("1GiB", threads)}


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (ForestClassifier(oob_score="f1"), "oob_score must be True, False or a function"),
        (ForestClassifier(n_jobs=0), "n_jobs must be a whole number other than 0"),
        (ForestClassifier(n_jobs=1, threads=2), "threads and n_jobs both"),
        (TreeClassifier(subtree_raising=False), "not by none; leave it out, or give prune pessimistic"),
        (TreeClassifier(subtree_raising=False, prune=None), "not by mdl"),
        (TreeClassifier(date_parts=[99]), "date_parts does not fit"),
    ],
)
def test_a_parameter_that_cannot_be_followed_is_refused(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(X, Y)


def test_balanced_classes_count_sample_weights_just_where_scikit_learns_do():
    x, y = np.arange(60)[:, None] % 2, np.repeat([0, 1, 2], [10, 20, 30])
    weights, forest = np.array([1, 9, 2.5])[y], {"n_estimators": 1, "bootstrap": False}
    for ours, theirs in [
        (ForestClassifier(**forest), RandomForestClassifier(**forest)),
        (TreeClassifier(), DecisionTreeClassifier()),
    ]:
        found, expected = (each.set_params(class_weight="balanced").fit(x, y, weights) for each in (ours, theirs))
        assert found.predict_proba(x) == pytest.approx(expected.predict_proba(x))
    without_first = ForestClassifier(**forest, class_weight="balanced").fit(x, y, weights * (y > 0))
    assert without_first.predict_proba([[0]]) == pytest.approx(np.array([[0, 0.5, 0.5]]))


def test_dates_are_replaced_by_their_parts():
    frame = pd.DataFrame({"size": np.arange(800) % 3, "day": pd.date_range("2024-01-01", periods=800)})
    for named in ("day", [1]):
        estimator = TreeClassifier(date_parts=named).fit(frame, frame["day"].dt.day_of_week > 4)
        later = pd.DataFrame({"size": 0, "day": pd.to_datetime(["2031-03-07", "2031-03-08"])})  # Friday, Saturday
        assert estimator.predict(later).tolist() == [False, True]
        assert estimator.feature_importances_.tolist() == [0, 1]


def test_a_sparse_matrix_gives_the_model_of_its_dense_array(bench):
    random = np.random.default_rng(0)
    dense = random.integers(-3, 4, (300, 6)) * (random.random((300, 6)) < [0, 0.1, 0.3, 0.5, 0.9, 2]) / 2
    y, dense[::50, 3] = dense.sum(axis=1), np.nan
    rows, columns = sparse.csr_array(dense), sparse.csc_matrix(dense)
    in_halves = (columns.data.repeat(2) / 2, columns.indices.repeat(2), columns.indptr * 2)
    expected = ForestRegressor(trees=25, max_depth=4, oob_score=True).fit(dense, y)
    for matrix in (rows, sparse.csc_matrix(in_halves, dense.shape)):
        stored, found = matrix.nnz, clone(expected).fit(matrix, y)
        assert bench.document(found.forest_) == bench.document(expected.forest_)
        assert np.array_equal(found.predict(matrix), expected.predict(dense))
        assert (found.oob_score_, matrix.nnz) == (expected.oob_score_, stored)
    shops = [[name] for name in "abcdefgh" * 5]
    assert make_pipeline(OneHotEncoder(), TreeClassifier()).fit(shops, np.ravel(shops)).predict([["c"]]) == ["c"]


def test_a_sparse_matrix_is_never_dense_all_at_once(monkeypatch):
    rows, held = np.arange(70_000), []  # more than one row group
    matrix = sparse.csr_array((np.ones(len(rows)), (rows, rows % 101)))
    decode, before = pa.compute.run_end_decode, pa.total_allocated_bytes()
    monkeypatch.setattr(pa.compute, "run_end_decode", lambda x: held.append(pa.total_allocated_bytes()) or decode(x))
    y = rows % 101 < 90
    assert np.array_equal(TreeClassifier().fit(matrix, y).predict(matrix), y)
    assert max(held) - before < 8 * np.prod(matrix.shape) / 2


def test_a_dask_frame_gives_the_model_of_its_pandas_frame(bench):
    frame = X.to_pandas().drop(columns="flag").assign(y=Y, w=np.arange(400) % 3)
    dd.from_pandas(frame, 7).to_parquet(bench.folder / "lake", write_index=False)
    lake, names = dd.read_parquet(bench.folder / "lake"), ["real", "word"]
    expected = ForestClassifier(trees=25, max_depth=3, oob_score=True).fit(frame[names], frame["y"], frame["w"])
    found = clone(expected).fit(lake[names], lake["y"], lake["w"])
    assert np.array_equal(found.predict_proba(lake[names]), expected.predict_proba(frame[names]))
    assert (found.oob_score_, list(found.feature_names_in_)) == (expected.oob_score_, names)
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        found.fit(lake[names], Y[1:])
    for features, target in [(lake.shuffle("w")[names], Y), (lake[names], lake.shuffle("w")["y"])]:
        with pytest.raises(ValueError, match="persist"):
            found.fit(features, target)
