"""Boosted trees: against brute force, under any way of working, and as users train, stop and resume them."""

import json
from functools import partial
from importlib.resources import files

import jsonschema
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from boosting_reference import boosted
from known_truth import CASES, Simulation
from sklearn import metrics
from tables import codes_table, random_table, with_outcomes

import bigtree
from bigtree import BigtreeError
from bigtree.runtime.progress import Progress
from bigtree.training.boosting.booster import Booster
from bigtree.training.boosting.sizes import Sizes
from bigtree.tree.file import model_file

train = partial(bigtree.train, target="y", algorithm="boosting")
QUICK = {"learning_rate": 0.5, "max_depth": 3}
LOSSES = ["squared", "poisson", "gamma", "tweedie", "quantile"]


def amounts(table, weights=None, classes=0):
    """A random table with a target above 0 that follows four columns, or with so many ranges of that as classes."""
    real, word, tied, few = (table[name].to_pandas() for name in ("real", "word", "tied", "few"))
    noise = np.random.default_rng(0).normal(0, 0.4, len(table))
    y = np.exp((np.sin(2 * real.fillna(1)) + word.isin(["w1", "w3"]) * (1 + (tied > 1)) - few.isna()) / 2 + noise)
    y = np.searchsorted(np.quantile(y, np.arange(1, classes) / classes), y) if classes else y.to_numpy()
    return with_outcomes(table, 0, False, 1, weights).set_column(table.column_names.index("y"), "y", [y])


def text_of(model):
    return model_file.dumps(model.model)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("loss", "classes"), [("log", 2), ("log", 3), *((loss, 0) for loss in LOSSES)])
def test_it_equals_brute_force_on_columns_of_few_values(loss, classes, seed):
    table = random_table(seed, 400, categories=4).drop_columns("wide")
    table = table.set_column(1, "real", pc.round(table["real"]))
    # Weights break the ties among splits that equal gradients make.
    weights = "real" if seed or loss in ("log", "quantile") else None
    table = amounts(table, weights, classes)
    options = {"weight": weights and "w", "quantile": 0.7 if loss == "quantile" else None}
    model = train(table, loss=loss, trees=5, learning_rate=0.7, max_depth=3, min_samples_leaf=8, **options)
    expected = boosted(table, loss, rounds=5, rate=0.7, depth=3, least=8, share=0.7)
    found = model.predict_proba(table).T[-len(expected) :] if loss == "log" else model.predict(table)[None]
    assert found == pytest.approx(expected, rel=1e-4)
    assert model.depth > 1


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (random_table(0, 3000, classes=3), {"max_samples": 1000, "test_fraction": 0.1}),
        (codes_table(0, 70_000, classes=2), {"trees": 22, "max_features": 2}),
        (amounts(random_table(1, 3000), weights="real"), {"weight": "w", "quantile": 0.9, "max_samples": 0.5}),
    ],
)
def test_the_bytes_do_not_depend_on_files_threads_blocks_or_groups(bench, monkeypatch, table, options):
    expected = text_of(train(table, threads=1, **QUICK, **options))
    for number, start in enumerate(range(0, len(table), size := len(table) // 3 + 7)):
        bench.write(table[start : start + size], f"parts/{number}.parquet", row_group_size=size // 2)
    others = {"threads": 2, "trees_at_once": 2, "spare": 0}
    monkeypatch.setattr(Sizes, "of", lambda *arguments, of=Sizes.of: of(*arguments)._replace(**others))
    monkeypatch.setattr("bigtree.training.boosting.table._BLOCK_ROWS", len(table) // 11)
    plan = {"on_disk": True, "block_rows": len(table) // 7}
    assert text_of(bench.train(bench.folder / "parts", plan, algorithm="boosting", **QUICK, **options)) == expected


@pytest.mark.parametrize("table", [random_table(2, 3000, classes=3), codes_table(1, 6000, classes=2)])
@pytest.mark.parametrize("max_samples", [None, 0.4])
def test_nodes_count_all_rows_that_predict_sends_there(table, max_samples):
    table = with_outcomes(table, 0, False, 1, "whole") if "flag" in table.column_names else table
    weights = table["w"].to_numpy() if "w" in table.column_names else np.ones(len(table))
    options = {"weight": "w"} if "w" in table.column_names else {}
    model = train(
        table, trees=25, learning_rate=1, max_depth=12, min_samples_leaf=1, max_samples=max_samples, **options
    )
    for nodes, leaves in zip(model.model.trees, model.apply(table).T, strict=True):
        is_leaf = nodes.branches == 0
        assert np.array_equal(nodes.stats.rows[is_leaf], np.bincount(leaves, minlength=len(nodes))[is_leaf])
        assert nodes.stats.weight[is_leaf] == pytest.approx(np.bincount(leaves, weights, len(nodes))[is_leaf], 1e-5)


@pytest.mark.parametrize("loss", ["log", *LOSSES])
def test_the_held_out_losses_are_scikit_learns_on_validation_data_of_other_types(loss):
    seen, new = (random_table(seed, 1500, classes=3, categories=5 + seed).combine_chunks() for seed in (0, 1))
    seen, new = (seen, new) if loss == "log" else (amounts(seen), amounts(new))
    new = new.set_column(0, "few", new["few"].cast(pa.float32()))
    model = train(seen, loss=loss, validation=new, trees=22, **QUICK)
    y, found = new["y"].to_numpy(), model.predict_proba(new) if loss == "log" else model.predict(new)
    named = {"log": metrics.log_loss, "squared": metrics.mean_squared_error, "quantile": metrics.mean_pinball_loss}
    deviance = partial(metrics.mean_tweedie_deviance, power={"poisson": 1, "gamma": 2}.get(loss, 1.5))
    assert len(model.held_out_losses) == 23
    assert model.held_out_losses[-1] == pytest.approx(named.get(loss, deviance)(y, found), rel=1e-5)
    name = {"log": "log_loss", "squared": "mse", "quantile": "pinball_loss"}.get(loss, f"{loss}_deviance")
    assert model.summary.validation[name] == pytest.approx(model.held_out_losses[-1], rel=1e-5)
    assert model.summary.validation.get("coverage") == ((y <= found).mean() if loss == "quantile" else None)


@pytest.mark.parametrize(("noise", "share_left"), [(0, 0.05), (1, 0.5)])
def test_two_columns_that_tell_only_together_are_found(noise, share_left):
    """Beside a column that keeps winning the root, they are found late, and only in part."""
    a, b, z = np.tile([0, 0, 1, 1], 1500), np.tile([0, 1], 3000), np.random.default_rng(0).normal(size=(2, 6000))
    table = {"z": z[0], "a": a, "b": b, "y": (mean := 2.5 * (a != b) + noise * z[0]) + noise * z[1]}
    assert np.mean((train(table, task="regression").predict(table) - mean) ** 2) < share_left * 1.25**2


@pytest.mark.parametrize(("rows", "columns"), [(60, 10), (300, 10), (6000, 100)])
def test_noise_is_predicted_about_as_well_as_by_a_constant(rows, columns):
    x = np.random.default_rng(0).random((1 + columns, rows + 5000))
    table = pa.table({f"x{n}": each for n, each in enumerate(x[1:])} | {"y": x[0] < 0.5})
    found = train(table[:rows], learning_rate=0.3).evaluate(table[rows:])
    assert found["log_loss"] < found["baseline_log_loss"] * (1.01 + 3 / rows)


def test_huge_counts_and_tiny_draws_are_learned_from():
    table = {"x": np.arange(20) // 2, "y": np.arange(20) % 2 > 0, "n": np.tile([9, 1], 10) * 10**12}
    table["n"][10:] = table["n"][10:][::-1].copy()
    model = train(table, count="n", **QUICK)
    assert model.held_out_losses[0] == pytest.approx(np.log(2), rel=1e-4)
    assert model.predict_proba({"x": [0, 9]})[:, 1] == pytest.approx([0.1, 0.9], abs=0.01)
    assert train({"x": np.arange(900), "y": ["a"] * 900}, max_samples=1, trees=1).node_count == 1


def test_a_wide_table_gets_shallower_trees_and_the_dry_run_says_so():
    x = np.random.default_rng(0).random((500, 400), np.float32)
    table = {f"x{n}": each for n, each in enumerate(x)} | {"y": x[0]}
    assert "trees of depth 6 are boosted on 400 rows at a time" in str(train(table, memory="1GiB", dry_run=True))
    assert train(table, memory="1GiB", trees=1, min_samples_leaf=1).depth <= 6


def test_it_stops_at_the_lowest_loss_and_a_small_table_is_grown_again_on_all_rows():
    table, lines, progress = random_table(0, 6000, classes=2), [], Progress()
    progress.announce = lines.append
    model = train(table, progress=progress, **QUICK)
    assert model.rounds == 9 + np.argmin(model.held_out_losses[9:]) < len(model.held_out_losses) - 6
    assert lines[0] == f"round 20, held-out log loss {model.held_out_losses[20]:.6g}"
    assert np.array_equal(model.predict_proba(table), train(table, trees=model.rounds, **QUICK).predict_proba(table))
    assert train(table, early_stopping=False, **QUICK).rounds == 100
    assert train(table, validation_fraction=0.2, **QUICK).summary.rows == 4800
    assert model.plot("loss").axes[0].lines[0].get_ydata().tolist() == model.held_out_losses


def test_a_work_folder_resumes_and_adds_rounds(bench, monkeypatch):
    data, grown = bench.write(random_table(0, 2000, classes=2)), []
    run = partial(train, data, max_samples=900, **QUICK)
    expected = text_of(run(trees=50))

    def counting(booster, *arguments, grow_round=Booster.grow_round):
        grown.append(booster)
        if len(grown) == 30:
            raise KeyboardInterrupt
        return grow_round(booster, *arguments)

    monkeypatch.setattr(Booster, "grow_round", counting)
    with pytest.raises(KeyboardInterrupt):
        run(trees=40, work_dir=bench.folder / "work")
    assert run(trees=40, work_dir=bench.folder / "work").rounds == 40
    assert text_of(run(trees=50, work_dir=bench.folder / "work")) == expected
    assert len(grown) == 30 + 20 + 10


def test_counts_stand_for_repeated_rows():
    table = amounts(random_table(0, 300, categories=4).drop_columns("wide"), weights="whole")
    repeated = table.take(np.arange(300).repeat(table["w"].to_numpy())).drop_columns("w")
    model, expected = (
        train(data, trees=8, **QUICK, **more) for data, more in [(table, {"count": "w"}), (repeated, {})]
    )
    assert model.predict(table) == pytest.approx(expected.predict(table), rel=1e-5)
    assert model.model.trees[3].stats.rows.tolist() == expected.model.trees[3].stats.rows.tolist()


@pytest.mark.parametrize("loss", ["log", "squared", "quantile"])
def test_a_constraint_holds_whatever_the_other_columns(loss):
    table = random_table(3, 3000, classes=2) if loss == "log" else amounts(random_table(3, 3000, classes=3))
    grid = table[:60].take(np.arange(60).repeat(50)).set_column(1, "real", [np.tile(np.linspace(-3, 3, 50), 60)])
    for options, is_monotone in ({}, False), ({"increasing": "real"}, True):
        model = train(table, loss=loss, trees=20, learning_rate=0.5, **options)
        steps = np.diff((model.predict_proba(grid)[:, 1] if loss == "log" else model.predict(grid)).reshape(60, 50))
        assert (steps.min() >= 0) == is_monotone
        assert steps.max() > 0


@pytest.mark.parametrize(("classes", "positive"), [(2, 1), (2, 0), (3, 2), (0, None)])
def test_contributions_add_up_to_the_score(classes, positive):
    table = random_table(0, 600, classes or 3)
    model = train(table := table if classes else amounts(table), loss="log" if classes else "gamma", trees=6, **QUICK)

    def total(label):
        found = model.predict_contributions(table, positive=label)
        return np.sum([found[name] for name in found.column_names if name.startswith("contribution_")], axis=0)

    if not classes:
        assert total(None) == pytest.approx(np.log(model.predict(table)))
    else:
        shares = model.predict_proba(table).T
        other = 1 - positive if classes == 2 else 0
        assert total(positive) - (classes > 2) * total(other) == pytest.approx(np.log(shares[positive] / shares[other]))


def test_the_file_is_format_3_and_damage_is_refused(bench):
    table = random_table(0, 600, classes=3)
    model = train(table, class_weight="balanced", **QUICK)
    document = bench.document(model)
    jsonschema.validate(document, json.loads((files("bigtree.tree") / "model.schema.json").read_text()))
    assert document["version"] == 3
    assert len(document["trees"]) == 3 * model.rounds
    assert text_of(bench.reloaded(model)) == text_of(model)
    for change, message in [
        ({"trees": document["trees"][1:]}, "lacks a tree"),
        ({"boosting": document["boosting"] | {"base_scores": [0]}}, "scores are wrong"),
        ({"boosting": document["boosting"] | {"loss": "gamma"}}, "for another task"),
    ]:
        (path := bench.folder / "damaged.json").write_text(json.dumps(document | change))
        with pytest.raises(BigtreeError, match=message):
            bigtree.load(path)


def test_it_is_evaluated_monitored_and_compared_as_a_forest_is():
    table, new = random_table(0, 4000, classes=2)[:2000], random_table(0, 4000, classes=2)[2000:]
    model, tree = train(table, class_weight={1: 3}, **QUICK), bigtree.train(table, "y")
    found = model.evaluate(new, permutation=True)
    assert found["log_loss"] == pytest.approx(metrics.log_loss(new["y"], model.predict_proba(new)))
    assert found["baseline_log_loss"] == pytest.approx(tree.evaluate(new)["baseline_log_loss"])
    assert model.drift(new)["drifted"] == []
    assert model.drift(new.set_column(1, "real", pc.add(new["real"], 1)))["drifted"][0] == "real"
    assert tree.compare(model, new)["rows"] == 2000
    assert bigtree.cv(table, "y", algorithm="boosting", folds=2, **QUICK)["auc"] > 0.55
    assert model.trees[0].export().startswith("score: ") and "RMSE" not in model.trees[0].export()
    for refused in (model.refit, model.explain):
        with pytest.raises(BigtreeError, match=r"[Bb]oosted tree"):
            refused(new)


@pytest.mark.parametrize(("case", "least"), [("rare", 60), ("skewed-weights", 75), ("revenue", 60), ("by-shop", 50)])
def test_the_defaults_come_near_a_known_truth(case, least):
    simulation = Simulation(CASES[case], 30_000, seed=0, new_rows=20_000)
    assert simulation.score(simulation.guesses(simulation.train(algorithm="boosting"))) > least


@pytest.mark.parametrize("y", [np.full(300, 2.5), np.full(300, "a"), np.arange(300) % 2 * 1e100 + 0.5])
def test_constant_and_huge_targets_are_learned(y):
    table = {"x": np.arange(300) % 2, "y": y}
    found = train(table, learning_rate=1).predict(table)
    assert found == pytest.approx(y, abs=1e-5 * y.max()) if y.dtype.kind == "f" else (found == y).all()


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([0.0, 1.5], {"loss": "gamma"}, "needs targets above 0, and one is 0"),
        ([-1.0, 1.5], {"tweedie_power": 1.2}, "needs targets of at least 0, and one is -1"),
        (["a", "b"], {"loss": "squared"}, "regression needs numbers"),
        ([0.5, 1.5], {"loss": "huber"}, "--loss huber is not supported"),
        ([0.5, 1.5], {"loss": "squared", "criterion": "poisson"}, "--criterion poisson is not that"),
        ([0.5, 1.5], {"max_depth": 15, "memory": "384MiB"}, "too small for boosting .* give --memory"),
        ([0.5, 1.5], {"loss": "log", "validation": {"x": [0.0], "y": [2.5]}}, "No held-out row has a target"),
    ],
)
def test_a_mistake_is_named(y, options, message):
    with pytest.raises(BigtreeError, match=message):
        train({"x": np.random.default_rng(0).random(40_000), "y": y * 20_000}, trees=1, **options)
