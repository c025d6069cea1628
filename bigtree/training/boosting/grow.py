"""Boost on some rows of a dataset: draw rows, grow some rounds on them, and add those to the scores of all rows."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from bigtree.builder.problem import Limits, Problem
from bigtree.builder.splits.params import SplitParams
from bigtree.builder.splits.records import Splits
from bigtree.builder.statistics.gradients import GRADIENTS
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
from bigtree.training.boosting.sizes import Sizes
from bigtree.training.boosting.table import BinnedTable, Binner
from bigtree.training.boosting.units import Units
from bigtree.training.dataset.encode import Dataset
from bigtree.training.dataset.held_out import drawn
from bigtree.training.ensemble import GrownEnsemble, finished
from bigtree.training.growth import Setup
from bigtree.training.settings.presets import recorded
from bigtree.tree.boosting import LOSSES, Boosting
from bigtree.tree.model import Model
from bigtree.tree.nodes import Nodes

_MOST_ROUNDS, _USUAL_ROUNDS = 2000, 100  # with early stopping, and for a table too small for it
_PATIENCE, _LEAST_GAIN = 30, 2e-4  # It stops once so many rounds lower the loss by less than this share.
_NEGLIGIBLE = 1e-7  # of the first loss
_FEWEST_ROWS, _HELD_OUT_SHARE, _MOST_HELD_OUT = 200, 0.15, 500_000
_SMALL_TABLE = 100_000  # Up to so many rows, those that were held out would be missed.
_DRAWS, _TREES = 1, 2  # set these seeds apart


def grow_boosted(dataset: Dataset, rows: Subset, params: Params) -> GrownEnsemble:
    """Grow the rounds that `--trees` asks for, or as many as lower the loss of held-out rows."""
    size, most = dataset.summary_of(rows, params).rows, params["trees"] or _MOST_ROUNDS
    stops = params["early_stopping"]
    if dataset.validation or not stops:
        return _boost(dataset, rows, dataset.validation, params, most, stops)
    if size < _FEWEST_ROWS and not params["validation_fraction"]:
        return _boost(dataset, rows, None, params, params["trees"] or _USUAL_ROUNDS, stops=False)
    fraction = params["validation_fraction"] or min(_HELD_OUT_SHARE, _MOST_HELD_OUT / size)
    grown = _boost(dataset, *next(drawn(dataset, rows, fraction, params, "--validation-fraction")), params, most, stops)
    if size > _SMALL_TABLE or params["validation_fraction"]:
        return grown
    assert grown.boosting
    losses, rounds = grown.boosting.held_out_losses, grown.model.settings["trees"]
    dataset.workers.progress.announce(f"{rounds:,} rounds are best; growing them again, on all rows")
    grown = _boost(dataset, rows, None, params, rounds, stops=False)
    assert grown.boosting
    return replace(grown, boosting=grown.boosting._replace(held_out_losses=losses))


def _boost(
    dataset: Dataset, rows: Subset, held_out: Subset | Rows | None, params: Params, most: int, stops: bool
) -> GrownEnsemble:
    """Grow up to so many rounds. If it `stops` early, it keeps those up to the lowest loss of the held-out rows."""
    run = _Run(dataset, rows, held_out, params)
    grown, scores = GrownEnsemble.start(run.setup, dataset.context), len(run.binner.units.first_scores)
    waiting, losses, done = list[Nodes](), list[float](), 0
    for rounds in run.grow(most):
        waiting += run.add(rounds)
        done += len(rounds.sizes) // scores
        losses += run.held_out.losses(rounds)[bool(losses) :] if run.held_out else []
        loss = f", held-out {LOSSES[params['loss'] or ''].title} {losses[-1]:.6g}" if losses else ""
        dataset.workers.progress.announce(f"round {done:,}{f' of {most:,}' * (not stops)}{loss}")
        kept = max(int(np.argmin(losses)), 1) if stops else done
        grown.add(finished(waiting.pop(0)) for _ in range(kept * scores - len(grown.trees)))
        if stops and _has_settled(losses):
            break
    return replace(grown, boosting=Boosting(params["loss"] or "", run.binner.units.base_scores, losses))


def _has_settled(losses: list[float]) -> bool:
    """Return whether the last rounds have lowered the held-out loss by next to nothing."""
    before = min(losses[:-_PATIENCE], default=np.inf)
    return min(losses) >= before * (1 - _LEAST_GAIN) - _NEGLIGIBLE * losses[0]


class _Run:
    """The binned rows of one model, and what grows trees on them."""

    def __init__(self, dataset: Dataset, rows: Subset, held_out: Subset | Rows | None, params: Params) -> None:
        self.setup = setup = Setup.of(dataset, rows, params)
        self._journal = dataset.journal("boosting", rows, recorded(params | {"trees": None}))
        summary, workers, resources = setup.summary, dataset.workers, dataset.context.resources
        with workers.progress.phase("binning", summary.stored_rows):
            _, weights, targets = sampled(setup, []) if params["quantile"] else [np.empty(0)] * 3
            binner = Binner(Columns.of(setup), Units.of(setup, targets, weights), Store())
            limits = setup.problem.limits
            self._problem = Problem(
                binner.columns.attributes(setup.problem.directions),
                setup.problem.criterion,
                SplitParams.of(GRADIENTS, max_listed=params["max_categories"]),
                Limits(limits.depth, limits.split_rows, limits.leaf_rows, columns=limits.columns),
            )
            self._sizes = Sizes.of(summary.stored_rows, self._problem, params, binner, resources)
            table_bytes = dataset.survey.labels.rows * (binner.row_bytes + 12)
            if 2 * table_bytes > self._sizes.spare or isinstance(held_out, Rows):
                binner = binner._replace(store=dataset.context.disk_store(table_bytes))
            labels = np.full(len(summary.class_rows[0]), -1)
            labels[summary.classes[0]] = np.arange(len(summary.classes[0]))
            labels = labels[: 0 if setup.schema.targets[0].classes is None else None]
            self.binner, self._table = binner, BinnedTable.of_subset(rows, labels, binner, workers)
            self.held_out = None
            if isinstance(held_out, Subset):
                self.held_out = BinnedTable.of_subset(held_out, labels, binner, workers)
            elif held_out:
                self.held_out = BinnedTable.of_rows(held_out, Model(setup.schema, {}, []), binner, workers)

    def grow(self, most: int) -> Iterator[Rounds]:
        """Yield up to so many rounds, some at a time, grown or from the journal. The caller must `add` each lot."""
        params, sizes, booster = self.setup.params, self._sizes, None
        workspace, rate = Workspace(self.setup.workspace.plan, Store(), INLINE), params["learning_rate"] or 0
        draw_seed, tree_seed = splitmix64(params["random_state"], np.array([_DRAWS, _TREES]))
        with local_workers(sizes.threads, SILENT) if sizes.threads > 1 else nullcontext(INLINE) as threads:
            for first in range(0, most, sizes.rounds):
                numbers = np.arange(first, min(first + sizes.rounds, most))
                journal = self._journal.within(first, len(numbers))
                if recalled := journal.recall([Rounds, Splits]):
                    booster = None
                    yield recalled
                    continue
                if booster is None:
                    sample = draw(self._table, sizes.drawn, splitmix64(draw_seed, first)[0])
                    booster = Booster(self._problem, self.binner.units.objective, sample, sizes, workspace, threads)
                    del sample
                trees = [tree for seed in splitmix64(tree_seed, numbers) for tree in booster.grow_round(seed, rate)]
                journal.record(rounds := Rounds.joined(trees))
                booster = None if sizes.drawn else booster
                yield rounds

    def add(self, rounds: Rounds) -> Iterator[Nodes]:
        """Add some rounds to the scores of all training rows, and return their trees as a model has them."""
        rows, weights = self._table.count_leaves(rounds)
        weights = weights if self.setup.params["weight"] or self.binner.units.class_weights else rows
        return rounds.decoded(self.binner.columns, self.binner.units.score_unit, rows, weights)
