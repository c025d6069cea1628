"""Boost on some rows of a dataset: draw rows, grow some rounds on them, and add those to the scores of all rows."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from bigtree.builder.problem import Limits, Problem
from bigtree.builder.splits.params import SplitParams
from bigtree.builder.splits.records import Splits
from bigtree.builder.statistics.gradients import Gradients
from bigtree.builder.workspace import Workspace
from bigtree.data.rows import Rows
from bigtree.lists.randomness import splitmix64
from bigtree.lists.subset import Subset
from bigtree.params import Params
from bigtree.runtime.progress import SILENT
from bigtree.runtime.workers import INLINE, local_workers
from bigtree.storage.store import Store
from bigtree.training.boosting.booster import Booster
from bigtree.training.boosting.columns import Columns, sampled
from bigtree.training.boosting.rounds import Rounds
from bigtree.training.boosting.sample import draw
from bigtree.training.boosting.schedule import MOST_ROUNDS, Schedule
from bigtree.training.boosting.sizes import Sizes
from bigtree.training.boosting.table import BinnedTable, Binner
from bigtree.training.boosting.units import Units
from bigtree.training.dataset.encode import Dataset
from bigtree.training.dataset.held_out import drawn
from bigtree.training.ensemble import GrownEnsemble, finished
from bigtree.training.growth import Setup
from bigtree.training.settings.presets import recorded
from bigtree.tree.boosting import LOSSES, Boosting
from bigtree.tree.criteria import TINY
from bigtree.tree.model import Model
from bigtree.tree.nodes import Nodes

_FEWEST_ROWS, _HELD_OUT_SHARE, _MOST_HELD_OUT = 200, 0.15, 500_000
_SMALL_TABLE = 100_000  # Up to so many rows, those that were held out would be missed.


def grow_boosted(dataset: Dataset, rows: Subset, params: Params) -> GrownEnsemble:
    """Grow the rounds that `--trees` asks for, or as many as lower the loss of held-out rows."""
    most, stops, fraction = params["trees"] or MOST_ROUNDS, params["early_stopping"], params["validation_fraction"]
    if dataset.validation or not stops:
        return _boost(_Run(dataset, rows, dataset.validation, params), most, stops)
    size = dataset.summary_of(rows, params).rows
    if size < _FEWEST_ROWS and not fraction:
        run = _Run(dataset, rows, None, params)
        return _boost(run, params["trees"] or run.schedule.usual_rounds, stops=False)
    share = fraction or min(_HELD_OUT_SHARE, _MOST_HELD_OUT / size)
    kept, held_out = next(drawn(dataset, rows, share, params, "--validation-fraction"))
    grown = _boost(_Run(dataset, kept, held_out, params), most, stops)
    if size > _SMALL_TABLE or fraction:
        return grown
    assert grown.boosting
    losses, best = grown.boosting.held_out_losses, grown.model.settings["trees"]
    dataset.workers.progress.announce(f"{best:,} rounds are best; now on all rows")
    again = _boost(_Run(dataset, rows, None, params), best, stops=False)
    return replace(again, boosting=again.boosting and again.boosting._replace(held_out_losses=losses))


def _boost(run: "_Run", most: int, stops: bool) -> GrownEnsemble:
    """Grow up to so many rounds. If it `stops` early, it keeps those up to the lowest loss of the held-out rows."""
    grown, loss, scores = GrownEnsemble.start(run.setup, run.context), run.setup.params["loss"] or "", run.scores
    waiting, losses, done = list[Nodes](), list[float](), 0
    with (progress := run.context.workers.progress).phase("boosting", run.setup.summary.stored_rows):
        for rounds in run.grow(most):
            waiting += run.add(rounds)
            done += len(rounds.sizes) // scores
            losses += run.held_out.losses(rounds)[bool(losses) :] if run.held_out else []
            held_out = f", held-out {LOSSES[loss].title} {losses[-1]:.6g}" if losses else ""
            progress.announce(f"round {done:,}{f' of {most:,}' * (not stops)}{held_out}")
            kept = run.schedule.best_rounds(losses) if stops else done
            grown.add(finished(waiting.pop(0)) for _ in range(kept * scores - len(grown.trees)))
            if stops and run.schedule.has_settled(losses):
                break
    return replace(grown, boosting=Boosting(loss, run.binner.units.base_scores, losses))


class _Run:
    """The binned rows of one model, and what grows trees on them."""

    def __init__(self, dataset: Dataset, rows: Subset, held_out: Subset | Rows | None, params: Params) -> None:
        self.setup = setup = Setup.of(dataset, rows, params)
        self.context, self.schedule, workers = dataset.context, Schedule(params["learning_rate"] or 1), dataset.workers
        self._journal = dataset.journal("boosting", rows, recorded(params | {"trees": None}))
        with workers.progress.phase("binning", setup.summary.stored_rows):
            _, weights, targets = sampled(setup, []) if params["quantile"] else [np.empty(0)] * 3
            binner = Binner(Columns.of(setup), Units.of(setup, targets, weights), Store())
            self._problem, self.scores = _binned_problem(setup, binner.columns), len(binner.units.first_scores)
            self._sizes = Sizes.of(setup.summary.stored_rows, self._problem, params, binner, self.context.resources)
            all_rows = dataset.survey.labels.rows + (source.rows if (source := dataset.survey.inputs.validation) else 0)
            if 2 * (table_bytes := all_rows * (binner.row_bytes + 12)) > self._sizes.spare:
                binner = binner._replace(store=self.context.disk_store(table_bytes))
            self.binner, self._table = binner, BinnedTable.of_subset(rows, setup.summary, binner, workers)
            self.held_out = None
            if isinstance(held_out, Subset):
                self.held_out = BinnedTable.of_subset(held_out, setup.summary, binner, workers)
            elif held_out:
                self.held_out = BinnedTable.of_rows(held_out, Model(setup.schema, {}, []), binner, workers)

    def grow(self, most: int) -> Iterator[Rounds]:
        """Yield up to so many rounds, those of a draw at a time. The caller must `add` them before the next come."""
        sizes, schedule, booster = self._sizes, self.schedule, None
        workspace = Workspace(self.setup.workspace.plan, Store(), INLINE)
        draw_seed, tree_seed = splitmix64(self.setup.params["random_state"], np.arange(2))
        with local_workers(sizes.threads, SILENT) if sizes.threads > 1 else nullcontext(INLINE) as threads:
            for first in range(0, most, sizes.rounds):
                numbers, trees = range(first, min(first + sizes.rounds, most)), []
                journal = self._journal.within(first, len(numbers))
                if recalled := journal.recall([Rounds, Splits]):
                    booster = None
                    yield recalled
                    continue
                booster = booster or Booster(
                    self._problem,
                    self.binner.units.objective,
                    draw(self._table, sizes.drawn, splitmix64(draw_seed, first)[0]),
                    sizes,
                    workspace,
                    threads,
                )
                for number in numbers:
                    cost = schedule.split_cost(number, self.setup.summary.rows)
                    trees += booster.grow_round(splitmix64(tree_seed, number)[0], schedule.rate, cost)
                journal.record(rounds := Rounds.joined(trees))
                booster = None if sizes.drawn else booster  # One of all rows has kept its scores up to date.
                yield rounds

    def add(self, rounds: Rounds) -> Iterator[Nodes]:
        """Add some rounds to the scores of all training rows, and return their trees as a model has them."""
        rows, weights = self._table.count_leaves(rounds)
        weights = weights if self.setup.params["weight"] or self.binner.units.class_weights else rows
        return rounds.decoded(self.binner.columns, self.binner.units.score_unit, rows, weights)


def _binned_problem(setup: Setup, columns: Columns) -> Problem:
    """Return the problem of a boosted tree, which takes only splits whose score is above 0."""
    problem, limits = setup.problem, setup.problem.limits
    return Problem(
        columns.attributes(problem.directions),
        problem.criterion,
        SplitParams.of(Gradients.costing(0.0), max_listed=setup.params["max_categories"]),
        Limits(limits.depth, limits.split_rows, limits.leaf_rows, impurity_drop=TINY, columns=limits.columns),
    )
