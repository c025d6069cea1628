"""The summary of a training run: what it did, beyond what the model holds."""

import time
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from bigtree.data.columns.types import is_ordered
from bigtree.data.rows import Rows
from bigtree.evaluation.metrics import Metrics, compute_metrics
from bigtree.evaluation.out_of_bag import OutOfBag
from bigtree.export.text.indented import VALUES_SHOWN
from bigtree.lists.subset import ROW_NUMBER
from bigtree.runtime.resources import peak_memory, release_memory
from bigtree.training.dataset.encode import Dataset
from bigtree.training.dataset.leaks import likely_leaks
from bigtree.training.ensemble import GrownEnsemble
from bigtree.training.growth import GrownTree
from bigtree.training.run.instruments import Stopwatch
from bigtree.tree.literals import to_texts
from bigtree.tree.model import Model
from bigtree.tree.nodes import Categories
from bigtree.tree.predict.predictor import Predictor

_OUT_OF_BAG_ROWS = 250_000  # More would change an accuracy by under 0.1 point, and take long.


@dataclass(frozen=True)
class Summary:
    """The summary of a training run, which `Tree.summary` holds and `--report` saves.

    Attributes:
        files: The data's files.
        rows: The rows that the tree was grown on, or that a forest's trees drew from.
        held_out_rows: The rows that were drawn to score, stop or prune by.
        unlabelled_rows: The rows that were left out because a target is missing.
        weightless_rows: The rows that were left out because their weight or count is 0.
        left_out: The columns that were not learned from, each with the reason.
        likely_leaks: The tested columns that may not hold on new rows, each with the reason.
        grown_nodes: The nodes before any pruning.
        test: The measures on the rows of `test_fraction`, as `Tree.evaluate` gives them.
        validation: The measures on the rows of `validation` or `validation_filter`.
        seconds: The time of the run.
        seconds_by_phase: The time of each phase or level.
        memory_budget: The budget, in bytes.
        peak_memory: The most bytes that this process has held since it started.
        peak_memory_by_worker: The same for each worker of a cluster.
        peak_disk: The most bytes that the working files took, on all disks together.
        bytes_read: From working files, whether the disk or the page cache served them.
        bytes_written: To working files.
        bytes_sent: Among the driver and the workers of a cluster.
        out_of_bag: A forest's measures on up to 250,000 training rows, each predicted by the trees that left it out.
        scored_trees: How many of an ensemble's trees the measures are of: all, unless the budget could not hold them.
        mean_weight: That of a row, with its class's, if a forest's trees drew their rows by weight.
        absent_categories: For each column, the categories that the splits of `start_from` list and no row has.
        chosen: The settings that the pilot has chosen, by their names as options.
        pilot_rows: How many rows it chose them on.
        likely_counts: The column of `weight`, if its whole numbers look like counts.
        numbers_as_classes: The targets whose three or more numbers were taken for classes, since no `task` was given.
        long_lists: The columns of which a tree's split lists many categories, each with the most that one does.
        arm_rows: With `treatment`, the rows of the control and of the treatment, by their names.
        not_random: The split that tells those arms apart, if there is one. They were then not assigned at random.
    """

    files: list[str]
    rows: int
    held_out_rows: int
    unlabelled_rows: int
    weightless_rows: int
    left_out: dict[str, str]
    likely_leaks: dict[str, str]
    grown_nodes: int
    test: Metrics | None
    validation: Metrics | None
    seconds: float
    seconds_by_phase: dict[str, float]
    memory_budget: int
    peak_memory: int
    peak_memory_by_worker: dict[str, int]
    peak_disk: int
    bytes_read: int
    bytes_written: int
    bytes_sent: int
    out_of_bag: Metrics | None = None
    scored_trees: int | None = None
    mean_weight: float | None = None
    absent_categories: dict[str, list[str]] = field(default_factory=dict)
    chosen: dict[str, Any] = field(default_factory=dict)
    pilot_rows: int = 0
    likely_counts: str | None = None
    numbers_as_classes: list[str] = field(default_factory=list)
    long_lists: dict[str, int] = field(default_factory=dict)
    arm_rows: dict[str, int] = field(default_factory=dict)
    not_random: str | None = None


def summarize_run(
    grown: GrownTree | GrownEnsemble,
    dataset: Dataset,
    test_rows: Rows | None,
    stopwatch: Stopwatch,
    of_experiment: dict[str, Any],
) -> Summary:
    """Score the finished model on the held-out rows, and sum the run up."""
    if isinstance(grown, GrownEnsemble):
        rows, findings = grown.setup.summary.rows, _of_ensemble(grown, dataset, test_rows)
    else:
        rows, findings = int(grown.model.nodes.stats.rows[0]), _of_tree(grown.model, dataset, test_rows)
    findings |= of_experiment
    rows = findings.pop("rows", rows)
    survey, inputs, context, workers = dataset.survey, dataset.survey.inputs, dataset.context, dataset.workers
    used = {feature.name for feature in grown.model.features}
    unused = {column.name: "of no use among the training rows" for column in survey.codecs if column.name not in used}
    numbers = [target.name for target in grown.model.targets if is_ordered(target.dtype) and target.width > 2]
    usage, (weight, count) = workers.usage(), inputs.roles.weighting
    # The work folder may also hold copies of the input, and files of earlier runs.
    in_folder, stored = context.disk.peak_so_far(), sum(each.peak_disk for each in usage)
    return Summary(
        files=[str(file.location) for file in inputs.source.files],
        rows=rows,
        held_out_rows=survey.labels.counted - rows,
        unlabelled_rows=survey.labels.unlabelled,
        weightless_rows=survey.labels.weightless,
        left_out=survey.left_out | unused,
        grown_nodes=grown.nodes,
        peak_disk=max(in_folder, stored) if workers.share_memory else in_folder + stored,
        bytes_read=sum(each.read for each in usage),
        bytes_written=sum(each.written for each in usage),
        bytes_sent=sum(each.sent for each in usage),
        seconds=time.perf_counter() - stopwatch.started,
        seconds_by_phase=stopwatch.seconds,
        memory_budget=context.resources.memory,
        peak_memory=peak_memory(),
        peak_memory_by_worker=workers.everywhere(peak_memory) if inputs.runtime.on_cluster else {},
        likely_counts=weight if survey.labels.has_whole_weights and not count else None,
        numbers_as_classes=[] if inputs.task else numbers,
        **findings,
    )


def _of_tree(model: Model, dataset: Dataset, test_rows: Rows | None) -> dict[str, Any]:
    """Return the fields of the summary that a tree fills in its own way."""
    return {
        "test": compute_metrics(model, test_rows) if test_rows else None,
        "validation": compute_metrics(model, dataset.validation) if dataset.validation else None,
        "likely_leaks": likely_leaks(model, dataset.row_numbers),
        "absent_categories": _absent_categories(model) if dataset.survey.inputs.start else {},
        "long_lists": _long_lists(model),
    }


def _of_ensemble(grown: GrownEnsemble, dataset: Dataset, test_rows: Rows | None) -> dict[str, Any]:
    """Return those that an ensemble does. A forest is also scored out of bag."""
    scored, bootstrap, workers = grown.scorable(), grown.bootstrap, dataset.workers
    out_of_bag, test, validation = None, None, None
    has_bag = (
        bootstrap and bootstrap.rate and not dataset.rows.table.has_counts
    )  # Rows with many copies are in every bag.
    if has_bag or test_rows or dataset.validation:
        with workers.progress.phase("scoring", grown.setup.summary.stored_rows):
            score = partial(compute_metrics, scored, predictor=Predictor(scored))
            release_memory()
            test, validation = (score(held) if held else None for held in (test_rows, dataset.validation))
            if bootstrap and has_bag:
                sample = grown.setup.rows.numbered_rows(-(-bootstrap.rows // _OUT_OF_BAG_ROWS), workers)
                out_of_bag = score(sample, out_of_bag=OutOfBag(ROW_NUMBER, bootstrap.left_out))
                # Every row has had a part in the quantiles of every tree.
                out_of_bag = {
                    name: each for name, each in out_of_bag.items() if not name.endswith(("pinball_loss", "coverage"))
                } or None
    return {
        "test": test,
        "validation": validation,
        "likely_leaks": likely_leaks(grown.model, dataset.row_numbers) if grown.boosting else grown.likely_leaks,
        "out_of_bag": out_of_bag,
        "scored_trees": len(scored.trees),
        "mean_weight": bootstrap.mean_weight if bootstrap and bootstrap.rate else None,
    }


def _absent_categories(model: Model) -> dict[str, list[str]]:
    """Return the tested columns' categories that have no training rows, such as misspelt ones."""
    return {
        column.name: to_texts(column.categories.filter(column.category_rows == 0))
        for column in model.tested_features.values()
        if column.categories is not None and column.category_rows is not None and not column.category_rows.all()
    }


def _long_lists(model: Model) -> dict[str, int]:
    """Return the columns whose lists of categories are too long to show, if `max_categories` could shorten them."""
    if model.settings.get("max_categories") or model.settings["criterion"] == "absolute_error":
        return {}
    longest = {}
    for number, splits in model.nodes.by_feature():
        if (column := model.features[number]).categorical:
            subsets = (test for test in model.nodes.test[splits] if isinstance(test, Categories) and test.is_subset)
            longest[column.name] = max((len(test.listed[0]) for test in subsets), default=0)
    return {name: listed for name, listed in longest.items() if listed > VALUES_SHOWN}
