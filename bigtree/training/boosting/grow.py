"""Boost on some rows of a dataset: draw rows, grow some rounds on them, and add those to the scores of all rows."""

from collections import deque
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from itertools import islice

import numpy as np

from bigtree.builder.problem import Limits, Problem
from bigtree.builder.splits.params import SplitParams
from bigtree.builder.splits.records import Splits
from bigtree.builder.statistics.gradients import Gradients
from bigtree.builder.workspace import Workspace
from bigtree.data.rows import Rows
from bigtree.lists.draws import max_folds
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

_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.15, 500_000
_SMALL_TABLE = 100_000  # Up to so many rows, those that were held out would be missed.
_FOLDS, _TINY_TABLE, _FEWEST_VALIDATED = 5, 5000, 20  # Between these sizes, it takes all rows to judge the rounds.


def grow_boosted(dataset: Dataset, rows: Subset, params: Params) -> GrownEnsemble:
    """Grow the rounds that `--trees` asks for, or as many as lower the loss of held-out rows."""
    most, stops, fraction = params["trees"] or MOST_ROUNDS, params["early_stopping"], params["validation_fraction"]
    schedule, summary = Schedule(params["learning_rate"] or 1), dataset.summary_of(rows, params)
    if dataset.validation or not stops:
        return _boost(_Run(dataset, rows, dataset.validation, params), most, stops)
    if not fraction and (summary.rows < _FEWEST_VALIDATED or max_folds(rows, dataset.workers) < _FOLDS):
        return _boost(_Run(dataset, rows, None, params), min(most, schedule.usual_rounds), stops=False)

    share = fraction or min(_HELD_OUT_SHARE, _MOST_HELD_OUT / summary.stored_rows)
    folds = _FOLDS if summary.rows < _TINY_TABLE and not fraction else 1
    pairs = islice(drawn(dataset, rows, folds if folds > 1 else share, params, "--validation-fraction"), folds)
    stopped = (_boost(_Run(dataset, kept, held_out, params), most, stops) for kept, held_out in pairs)
    if fraction or summary.rows > _SMALL_TABLE:
        return next(stopped)
    curves = [each.boosting.held_out_losses for each in stopped if each.boosting]
    losses = [sum(curve[: n + 1][-1] for curve in curves) / folds for n in range(max(map(len, curves)))]
    rounds = schedule.best_rounds(losses)
    dataset.workers.progress.announce(f"{rounds:,} rounds are best; now on all rows")
    grown = _boost(_Run(dataset, rows, None, params), rounds, stops=False)
    return replace(grown, boosting=grown.boosting and grown.boosting._replace(held_out_losses=losses))


def _boost(run: "_Run", most: int, stops: bool) -> GrownEnsemble:
    """Grow up to so many rounds. If it `stops` early, it keeps those that the held-out rows choose."""
    grown, loss = GrownEnsemble.start(run.setup, run.context), run.setup.params["loss"] or ""
    waiting, losses, done = deque[Nodes](), list[float](), 0

    def keep(rounds: int) -> None:
        grown.add(finished(waiting.popleft()) for _ in range(rounds * run.per_round - len(grown.trees)))

    with (progress := run.context.workers.progress).phase("boosting", run.setup.summary.stored_rows):
        for rounds in run.grow(most):
            waiting += run.add(rounds)
            done += len(rounds.sizes) // run.per_round
            losses += run.held_out.losses(rounds)[bool(losses) :] if run.held_out else []
            held_out = f", held-out {LOSSES[loss].title} {losses[-1]:.6g}" if losses else ""
            progress.announce(f"round {done:,}{f' of {most:,}' * (not stops)}{held_out}")
            keep(int(np.argmin(losses)) if stops else done)
            if stops and run.schedule.has_settled(losses):
                break
        keep(run.schedule.best_rounds(losses) if stops else done)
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
            self.per_round, resources = len(binner.units.first_scores), self.context.resources
            self._sizes = Sizes.of(setup.summary.stored_rows, binner.columns.sizes, self.per_round, params, resources)
            self._problem = _binned_problem(setup, binner.columns, self._sizes.depth)
            all_rows = dataset.survey.labels.rows + (source.rows if (source := dataset.survey.inputs.validation) else 0)
            if 2 * (table_bytes := all_rows * self._sizes.row_bytes) > self._sizes.spare:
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
                    trees += booster.grow_round(number, splitmix64(tree_seed, number)[0], schedule.rate, cost)
                journal.record(rounds := Rounds.joined(trees))
                booster = None if sizes.drawn else booster  # One of all rows has kept its scores up to date.
                yield rounds

    def add(self, rounds: Rounds) -> Iterator[Nodes]:
        """Add some rounds to the scores of all training rows, and return their trees as a model has them."""
        rows, weights = self._table.count_leaves(rounds)
        weights = weights if self.setup.params["weight"] or self.binner.units.class_weights else rows
        return rounds.decoded(self.binner.columns, self.binner.units.score_unit, rows, weights)


def _binned_problem(setup: Setup, columns: Columns, depth: int) -> Problem:
    """Return the problem of a boosted tree, which takes only splits whose score is above 0."""
    problem, limits = setup.problem, setup.problem.limits
    return Problem(
        columns.attributes(problem.directions),
        problem.criterion,
        SplitParams.of(Gradients.costing(0.0), max_listed=setup.params["max_categories"]),
        Limits(depth, limits.split_rows, limits.leaf_rows, impurity_drop=TINY, columns=limits.columns),
    )
