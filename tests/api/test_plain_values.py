"""A trained model is a plain value: a copy of it, or another process or thread, predicts as it does."""

import json
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from io import BytesIO

import joblib
import numpy as np
import pytest
import skops.io
from tables import random_table

import bigtree
from bigtree import BigtreeError
from bigtree.storage.compression import zstd
from bigtree.storage.spooled_list import SpooledList

TABLE = random_table(0, rows=300, classes=3)
X, Y = TABLE.drop_columns("y"), TABLE["y"].to_numpy()


@pytest.fixture(scope="module")
def models():
    """One of each kind. The forests' trees wait in files, as those of a large one do."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("bigtree.training.ensemble.TREES_IN_MEMORY", 0)
        forest = {"trees": 8, "min_samples_leaf": 2, "max_features": 3}
        return [
            bigtree.train(TABLE, "y", prune="none"),
            bigtree.train(TABLE, "y", **forest),
            bigtree.TreeClassifier().fit(X, Y.astype(str)),
            bigtree.TreeRegressor().fit(X, Y),
            bigtree.ForestClassifier(**forest).fit(X, Y),
            bigtree.ForestRegressor(**forest).fit(X, Y),
        ]


def answers(models):
    return [[each.predict(X).tolist(), each.apply(X).tolist()] for each in models]


def through_joblib(model):
    joblib.dump(model, file := BytesIO())
    return joblib.load(BytesIO(file.getvalue()))


def through_skops(model):
    """This is also MLflow's default format. The docs list the types that it must be told to trust."""
    trained = getattr(model, "tree_", getattr(model, "forest_", model))
    return skops.io.loads(skops.io.dumps(model), trusted=[type(model), type(trained)])


@pytest.mark.parametrize("restored", [lambda model: pickle.loads(pickle.dumps(model)), through_joblib, through_skops])
def test_a_restored_model_predicts_the_same(models, restored):
    expected = answers(models)  # A model that has predicted holds more.
    assert answers(map(restored, models)) == expected


def test_a_forests_trees_can_be_pickled(models):
    assert answers(pickle.loads(pickle.dumps(models[1].trees))) == answers(models[1].trees)


def test_a_spawned_process_predicts_the_same(models):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(answers, models).result(300) == answers(models)


def assert_in_forks(holds):
    """Assert that a function returns true in several forked processes that call it at the same time."""
    context = multiprocessing.get_context("fork")
    together = context.Barrier(3)

    def check():
        together.wait(60)
        assert holds()

    children = [context.Process(target=check, daemon=True) for _ in range(together.parties)]
    for child in children:
        child.start()
    assert [child.join(60) or child.exitcode for child in children] == [0] * len(children)


def test_forked_processes_and_threads_predict_the_same(models):
    expected = answers(models)
    assert_in_forks(lambda: answers(models) == expected)  # `apply` reads a forest's trees at each call.
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(answers, [models] * 3)) == [expected] * 3


def test_forked_processes_do_not_move_each_other_in_a_spooled_file(tmp_path):
    spooled = SpooledList(50_000, lambda: tmp_path)
    for number in range(20):
        spooled.append(np.full(3000, number))
    assert_in_forks(lambda: all((spooled[number % 20] == number % 20).all() for number in range(3000)))


@pytest.mark.parametrize("kind", [0, 1])
def test_a_damaged_state_is_refused_before_any_kernel_sees_it(models, kind):
    model, empty = models[kind], type(models[kind]).__new__(type(models[kind]))
    document = json.loads(zstd.decompress(file := model.__getstate__()["model_file"]))
    document.get("trees", [document])[0]["nodes"][0]["children"][1] = 10**6
    for damaged in (file[:-9], file[:99] + bytes([file[99] ^ 1]) + file[100:], json.dumps(document).encode()):
        with pytest.raises(BigtreeError, match="damaged"):
            empty.__setstate__({"model_file": damaged})
    with pytest.raises(BigtreeError, match="train it again"):
        empty.__setstate__(vars(model))  # what skops used to save


@pytest.mark.parametrize(("kind", "module"), [(0, b"tree"), (1, b"forest")])
def test_a_pickle_of_an_earlier_release_opens(models, kind, module, bench):
    file = bench.saved(models[kind]).read_bytes()
    earlier = b"cbigtree.api.%b\n_from_json\n%bR." % (module, pickle.dumps((file,), 3)[2:-1])
    assert answers([pickle.loads(earlier)]) == answers([models[kind]])
