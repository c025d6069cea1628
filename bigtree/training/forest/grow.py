"""Grow and prune the trees of a forest on some rows of a dataset, and put each aside."""

import time
from dataclasses import replace
from datetime import timedelta
from functools import partial

from bigtree.builder.key_tree import KeyTree
from bigtree.lists.subset import Subset
from bigtree.params import Params
from bigtree.pruning import prune_model
from bigtree.runtime.packing import drained
from bigtree.runtime.progress import Progress
from bigtree.runtime.resources import release_memory
from bigtree.training.dataset.encode import Dataset
from bigtree.training.dataset.leaks import likely_leaks
from bigtree.training.ensemble import FinishedTree, GrownEnsemble, finished
from bigtree.training.forest.tree_groups import GroupGrower, Table
from bigtree.training.growth import Setup
from bigtree.training.settings.presets import recorded
from bigtree.training.single_tree.grow import within_limits


def grow_forest(dataset: Dataset, rows: Subset, params: Params, setup: Setup | None = None) -> GrownEnsemble:
    """Grow and prune each tree of a forest on `rows`. A tree does not depend on how many there are."""
    setup, context, total = setup or Setup.of(dataset, rows, params), dataset.context, params["trees"] or 0
    journal = dataset.journal("forest", rows, recorded(params | {"trees": None}))
    shard, counts = setup.root_shard()
    table, workspace = Table(shard, rows.first_rows(dataset.workers)), replace(setup.workspace, journal=journal)
    grower = GroupGrower(setup.problem, params, table, counts, workspace)
    finish = partial(_finished, setup, dataset.row_numbers)
    trees = (forest := GrownEnsemble.start(setup, context, grower.bootstrap)).trees

    forest.add(map(finish, grower.recalled(range(total))))
    clock = _Clock(dataset.workers.progress, len(trees), total)
    while len(trees) < total:
        forest.add(drained(grower.grow(range(len(trees), total), finish)))
        clock.announce(len(trees))

    del shard, table, grower
    release_memory()
    return forest


def _finished(setup: Setup, row_numbers: set[str], tree: KeyTree) -> FinishedTree:
    """Decode, prune and measure one tree."""
    model = prune_model(within_limits(setup.model(tree), setup.params, None), None)
    return finished(model.nodes, tree.nodes, likely_leaks(model, row_numbers))


class _Clock:
    """Announces how many trees are done, and how long the others will take."""

    def __init__(self, progress: Progress, recalled: int, total: int) -> None:
        self._progress, self._recalled, self._total, self._started = progress, recalled, total, time.perf_counter()
        if recalled:
            progress.announce(f"{recalled:,} of {total:,} trees are from the work folder")

    def announce(self, done: int) -> None:
        seconds_left = (time.perf_counter() - self._started) / (done - self._recalled) * (self._total - done)
        time_left = f", {timedelta(seconds=round(seconds_left))} left" if done < self._total else ""
        self._progress.announce(f"{done:,} of {self._total:,} trees{time_left}")
