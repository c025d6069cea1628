"""Training from beginning to end: one tree, a forest, boosted trees, or a score by cross-validation."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from bigtree.errors import BigtreeError
from bigtree.evaluation.metrics import Metrics, compute_metrics, mean_scores
from bigtree.evaluation.node_estimates import with_held_out
from bigtree.lists.subset import Subset
from bigtree.options import Names
from bigtree.params import Params
from bigtree.runtime.progress import Progress
from bigtree.training.boosting.grow import grow_boosted
from bigtree.training.compiling.precompile import precompile
from bigtree.training.dataset.encode import Dataset, encode
from bigtree.training.dataset.held_out import drawn, hold_out_test, hold_out_validation
from bigtree.training.dataset.periods import later_folds
from bigtree.training.dataset.survey import survey_columns
from bigtree.training.ensemble import GrownEnsemble
from bigtree.training.forest.grow import grow_forest
from bigtree.training.given_tree.starting_tree import categorical_in, read_start, with_start
from bigtree.training.growth import GrownTree
from bigtree.training.pilot.run import Pilot, run_pilot
from bigtree.training.quantiles.calibration import with_quantiles
from bigtree.training.report import Summary, summarize_run
from bigtree.training.run.context import Context, start_context
from bigtree.training.run.inputs import Inputs, open_inputs
from bigtree.training.run.instruments import Stopwatch
from bigtree.training.settings.defaults import make_params
from bigtree.training.settings.presets import chooses_alpha, is_boosting
from bigtree.training.single_tree.grow import grow_tree
from bigtree.training.single_tree.prune import choose_strength, prune_tree
from bigtree.training.uplift.assignment import check_assignment
from bigtree.training.uplift.grow import grow_uplift
from bigtree.tree.model import Model


def train_model(data: Any, target: Names, given: Mapping[str, Any], progress: Progress) -> tuple[Model, Summary]:
    """Open, survey, encode, learn and report. `given` are the checked options of `train`."""
    params, stopwatch = make_params(given), Stopwatch(progress)
    with _opened(data, target, given, params, stopwatch, has_folds=False) as (inputs, context):
        survey = survey_columns(inputs, params, context)
        params = survey.completed(params)
        precompile(survey, params, context)
        dataset = encode(survey, params, context)
        rows, test_rows = hold_out_test(dataset, params)
        of_experiment = check_assignment(dataset, rows, params) if params["treatment"] else {}
        grown, pilot = learn(dataset, rows, params, given, is_last=not params["quantile"])
        if test_rows and isinstance(grown, GrownTree):
            measured = with_held_out(grown.model.with_positive(None, None), test_rows)
            grown = grown._replace(model=replace(grown.model, trees=measured.trees))
        summary = summarize_run(grown, dataset, test_rows, stopwatch, of_experiment)
        return grown.model, replace(summary, chosen=pilot.chosen, pilot_rows=pilot.rows)


def learn(
    dataset: Dataset, rows: Subset, params: Params, given: Mapping[str, Any], is_last: bool = False
) -> tuple[GrownTree | GrownEnsemble, Pilot]:
    """Hold some of the `rows` out, run the pilot, grow and prune. The model that `is_last` may free the keys."""
    if is_boosting(params):
        return grow_boosted(dataset, rows, params), Pilot({}, 0)
    if params["treatment"]:
        return grow_uplift(dataset, rows, params, given)
    rows, held_out = hold_out_validation(dataset, rows, params)
    pilot = run_pilot(dataset, rows, params, given)
    dataset, params = pilot.applied(dataset, params)
    params = choose_strength(dataset, rows, params, held_out)

    def grow(rows: Subset, params: Params) -> GrownTree | GrownEnsemble:
        if params["trees"]:
            return grow_forest(dataset, rows, params)
        model, grown_nodes = grow_tree(dataset, rows, params, held_out, is_last)
        return GrownTree(prune_tree(model, rows, params, held_out, dataset.workers), grown_nodes)

    grown = grow(rows, params)
    return with_quantiles(grown, dataset, rows, params, grow) if params["quantile"] else grown, pilot


def cross_validate(data: Any, target: Names, given: Mapping[str, Any], folds: int, progress: Progress) -> Metrics:
    """Encode the table once, and for each fold learn from the others, or from the earlier rows, and measure on it."""
    params, by_fold = make_params(given, command="cv"), []
    with _opened(data, target, given, params, progress, has_folds=True) as (inputs, context):
        survey = survey_columns(inputs, params, context)
        params = survey.completed(params)
        precompile(survey, params, context)
        order = (given["order_by"], folds) if "order_by" in given else None
        dataset = encode(survey, params, context, order=order)
        pairs = (
            later_folds(dataset.rows, *order, context.workers)
            if order
            else drawn(dataset, dataset.rows, folds, params, "--folds")
        )
        for number, (others, fold) in enumerate(pairs, 1):
            progress.announce(f"fold {number} of {folds}")
            by_fold.append(_scores(learn(dataset, others, params, given)[0], fold, context))

    sizes = {name: float(np.mean([result[name] for result in by_fold])) for name in ("rows", "nodes")}
    return sizes | mean_scores(by_fold) | {"total_rows": sum(result["rows"] for result in by_fold), "folds": by_fold}


@contextmanager
def _opened(
    data: Any, target: Names, given: Mapping[str, Any], params: Params, progress: Progress, has_folds: bool
) -> Iterator[tuple[Inputs, Context]]:
    """Open the data and any starting tree, and start the workers."""
    start = read_start(given)
    # Each depth of a starting tree has trees of its own to grow.
    many_trees = any(
        [
            has_folds,
            start,
            params["trees"],
            params["early_stopping"],
            chooses_alpha(params),
            params["quantile"],
            params["treatment"],
        ]
    )
    with open_inputs(data, target, given, params, progress, categorical_in(start)) as inputs:
        inputs = with_start(inputs, start, params) if start else inputs
        with start_context(inputs, params, progress, many_trees) as context:
            yield inputs, context.holding(inputs.start) if inputs.start else context


def _scores(grown: GrownTree | GrownEnsemble, fold: Subset, context: Context) -> Metrics:
    """Return the size of a model, and its scores on the fold that it has not seen."""
    if isinstance(grown, GrownEnsemble) and (fitting := len(grown.scorable().trees)) < len(grown.trees):
        raise BigtreeError(f"The memory budget can score only {fitting:,} of these trees; raise --memory.")
    scores = compute_metrics(grown.model, fold.rows(context.workers))
    return {"rows": scores["rows"], "nodes": scores["nodes"], **mean_scores([scores])}
