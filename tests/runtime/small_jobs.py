"""Jobs that together call every compiled function, and that are small enough for plain Python.

If `test_jit_off.py` names a function that no job reaches, add a job here. A new criterion gets its jobs by itself.
"""

from functools import partial

import numpy as np
import pyarrow as pa
from tables import (
    CRITERIA,
    PICKED,
    PLANS,
    STREAMED,
    Forcing,
    codes_table,
    flags_table,
    random_table,
    table_for,
    with_outcomes,
)

ROWS = 150
CLASSES, TWO_CLASSES = random_table(0, ROWS, classes=3), random_table(1, ROWS, classes=2)
VALUES = with_outcomes(CLASSES, 1, regression=True, targets=1, weights=None)
WEIGHTED = with_outcomes(CLASSES, 1, regression=False, targets=2, weights="real")
EXPERIMENT = with_outcomes(CLASSES, 1, True, 1, "real").append_column("arm", [np.arange(ROWS) % 2])
BOOSTING = {"algorithm": "boosting", "trees": 3, "learning_rate": 1}
RANKED = Forcing({}, "scan ranks")
# The other plans take no way that these and the jobs below do not.
SOME_PLANS = [
    "streamed",
    "plain SLIQ",
    "refined and sorted",
    "class list on disk",
    "finished in memory",
    "few nodes",
    "rounded, refined and merged",
]


def fit(table, plan, bench, **options):
    """Return the model file of a shallow tree or forest."""
    return bench.document(bench.fit(table, plan, **{"max_depth": 3, "threads": 1} | options))


def job(table, plan=None, **options):
    """Return a job, which is a function from a `Bench` to something that JSON can hold."""
    return partial(fit, table, plan, **options)


def apply(bench, **options):
    """Return all kinds of answers for some rows, of which some lack values."""
    model = bench.train(TWO_CLASSES, max_depth=3, threads=1, **options)
    answers = model.predict_proba(TWO_CLASSES).tolist(), model.apply(TWO_CLASSES).tolist(), model.evaluate(TWO_CLASSES)
    one_by_one = [model.predict_row(row, proba=True) for row in TWO_CLASSES[:20].to_pylist()]
    return [*answers, one_by_one, model.predict_contributions(TWO_CLASSES[:20]).to_pydict()]


def prune(bench):
    """Return the model file of the best subtree of five leaves."""
    return bench.document(bench.train(CLASSES, max_depth=4, threads=1).prune(max_leaf_nodes=5))


def many_categories(classes, categories):
    """Return a table of one column, each of whose categories has two of the classes."""
    random = np.random.default_rng(0)
    codes = random.integers(0, categories, 400)
    return pa.table({"x": codes.astype(str), "y": (codes + random.integers(0, 2, 400)) % classes})


JOBS = {
    **{
        f"{criterion}, {weights} weights, {plan}": job(
            table_for(criterion, 1, ROWS, weights), PLANS[plan], criterion=criterion
        )
        for criterion in CRITERIA
        for weights, plan in [(None, "in memory"), ("real", "streamed")]
    },
    **{f"classes, {name}": job(CLASSES, PLANS[name], max_depth=6) for name in SOME_PLANS},
    "few histograms": job(CLASSES, Forcing(STREAMED | {"max_slots": 4}, "count in groups"), max_depth=6),
    **{f"values, {name}": job(VALUES, PLANS[name], max_depth=6) for name in ("spilled", "finished in memory")},
    "two targets": job(WEIGHTED, PLANS["spilled"]),
    "forest": job(CLASSES, RANKED, trees=2, max_features=3),
    "forest of values": job(VALUES, RANKED, trees=2, max_features=3),
    "streamed forest": job(WEIGHTED, PLANS["streamed"], trees=2, max_features=3),
    "random splits": job(CLASSES, splitter="random"),
    "C4.5": job(CLASSES, algorithm="c45", prune=None),
    "streamed C4.5": job(CLASSES, PLANS["streamed"], algorithm="c45"),
    "monotone": job(VALUES, increasing="real"),
    "tallies": job(codes_table(0, 1200, 2), Forcing(PICKED, "tally"), max_depth=5),
    "tallies in memory": job(codes_table(0, 1200, 2)),
    "flags": job(flags_table(0, ROWS, 2), Forcing(PICKED, "count jointly")),
    "subsets": job(many_categories(3, 14), algorithm="cart"),
    "subsets by median": job(many_categories(3, 14), criterion="absolute_error", task="regression", max_depth=1),
    "clustered subsets": job(many_categories(20, 40), criterion="entropy", max_depth=1),
    "short subsets": job(many_categories(3, 14), max_categories=2),
    "few short subsets": job(CLASSES, max_categories=2),
    "pilot": job(codes_table(0, 600, 2), prune=None),
    "standouts": job(codes_table(0, 600, 2), prune=None, criterion="entropy", min_samples_leaf=1),
    **{
        f"{criterion}, many categories": job(
            codes_table(0, 600, 3), prune=None, task="regression", criterion=criterion, min_samples_leaf=1
        )
        for criterion in ("squared_error", "poisson")
    },
    "counts": job(with_outcomes(CLASSES, 1, False, 1, "whole"), weight=None, count="w", trees=2, test_fraction=0.2),
    "weights in the leaves alone": job(with_outcomes(CLASSES, 1, False, 1, "real"), weighted_splits=False, prune="mdl"),
    "pessimistic": job(CLASSES, prune="pessimistic", subtree_raising=False),
    "apply a tree": apply,
    "apply C4.5": partial(apply, algorithm="c45"),
    "apply a forest": partial(apply, trees=2, min_samples_leaf=1, max_features=2),
    "prune": prune,
    "quantiles": job(VALUES, quantile=[0.1, 0.9], test_fraction=0.2),
    "uplift": job(EXPERIMENT, PLANS["streamed"], treatment="arm", min_samples_leaf=4),
    "uplift by code": job(
        codes_table(0, 600, 2).append_column("arm", [np.arange(600) % 2]), treatment="arm", task="regression"
    ),
    "boosting": job(CLASSES, **BOOSTING, validation_fraction=0.2, early_stopping=True, max_samples=100),
    "boosting on codes": job(codes_table(0, 600, 2), **BOOSTING),
    "boosting of values": job(VALUES, **BOOSTING, increasing="real"),
    "apply boosted trees": partial(apply, **BOOSTING),
}
