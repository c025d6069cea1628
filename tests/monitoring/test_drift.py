"""Drift from the rows of training."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from tables import random_table

import bigtree
from bigtree import BigtreeError


def labelled(table):
    """The table with a noisy label that depends on `real` and `word`."""
    signal = table["real"].fill_null(0).to_numpy() + pc.is_in(table["word"], pa.array(["w0", "w1"])).to_numpy()
    return table.drop_columns("y").append_column("y", [signal > np.random.default_rng(0).normal(size=len(table))])


ALL = labelled(random_table(0, rows=8000))
TRAINING, FRESH = ALL[:4000], ALL[4000:]
MODELS = {
    "pruned": {"max_depth": 4},
    "small leaves": {"prune": "none"},
    "shared rows": {"algorithm": "c45", "prune": "none"},
    "forest": {"trees": 3},
}
CHANGES = {
    "shifted": ("real", lambda values: pc.add(values, 1.0)),
    "recoded": ("word", pc.utf8_upper),
    "emptied": ("real", lambda values: pa.nulls(len(values), values.type)),
}


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return bigtree.train(TRAINING, "y", **MODELS[request.param])


@pytest.mark.parametrize("rows", [1, 30, 200, 4000])
def test_a_fresh_sample_is_quiet(model, rows):
    drift = model.drift(FRESH[:rows].drop_columns("y"))
    assert drift["rows"] == rows and drift["psi"] < 0.1
    assert drift["drifted"] == drift["splits"] == []


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_column_is_named(model, change):
    name, changed = CHANGES[change]
    drift = model.drift(FRESH.set_column(FRESH.column_names.index(name), name, changed(FRESH[name])))
    assert drift["drifted"] == [name]
    if (model.settings["algorithm"], change) != ("c45", "emptied"):  # C4.5 shares nulls just as training's rows went.
        assert drift["splits"][0]["column"] == name and drift["psi"] > 0.1
    column, present = drift["columns"][name], 1 - FRESH[name].null_count / len(FRESH)
    assert column["nulls"] == pytest.approx(1 if change == "emptied" else 1 - present)
    assert column["unseen_categories"] == pytest.approx(present * (change == "recoded"))
    assert column["training_nulls"] == pytest.approx(TRAINING[name].null_count / len(TRAINING), rel=0.05)


@pytest.mark.parametrize("options", [{}, {"algorithm": "c45"}, {"class_weight": "balanced"}])
def test_the_training_rows_have_not_moved_at_all(options):
    tree = bigtree.train(TRAINING, "y", max_depth=5, prune="none", **options)
    assert tree.node_count > 10 and tree.drift(TRAINING)["psi"] == pytest.approx(0, abs=1e-9)


def test_shared_rows_with_weights_are_refused():
    tree = bigtree.train(TRAINING, "y", algorithm="c45", prune="none", max_depth=5, class_weight="balanced")
    with pytest.raises(BigtreeError, match="shared weighted rows"):
        tree.drift(FRESH)


def test_the_psi_of_large_leaves_is_the_usual_one_and_the_sum_of_the_splits():
    x = np.arange(4000) % 4
    tree = bigtree.train({"x": x, "y": x}, "y")
    drift, shares = tree.drift({"x": np.repeat([0, 1, 2, 3], [400, 800, 1800, 1000])}), np.array([0.1, 0.2, 0.45, 0.25])
    assert drift["psi"] == pytest.approx(((shares - 0.25) * np.log(shares / 0.25)).sum())
    assert drift["leaf_groups"] == 4 and drift["psi"] == pytest.approx(sum(each["psi"] for each in drift["splits"]))


def test_rare_categories_are_expected_to_be_unseen():
    codes = np.random.default_rng(0).zipf(1.3, 4000) % 100_000
    table = pa.table({"code": codes.astype(str), "y": codes == 1})
    drift = bigtree.train(table[:2000], "y").drift(table[2000:])
    assert drift["columns"]["code"]["unseen_categories"] > 0.1 and drift["drifted"] == []


def test_one_leaf_and_no_rows():
    tree = bigtree.train({"x": [1, 1], "y": [0, 1]}, "y")
    assert tree.drift(FRESH) == {"rows": 4000, "psi": 0, "leaf_groups": 1, "drifted": [], "splits": [], "columns": {}}
    with pytest.raises(BigtreeError, match="no rows"):
        tree.drift(FRESH[:0])
