"""Encode the table as keys, once for any number of trees."""

from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter
from typing import Any

from bigtree.builder.plan import scratch_bytes
from bigtree.builder.workspace import Workspace
from bigtree.data.rows import Rows
from bigtree.errors import TransientError
from bigtree.evaluation.scoring import rows_of
from bigtree.lists.encoding import EncodedTable, encode_table
from bigtree.lists.keys import BeyondExtent
from bigtree.lists.labelled import NodeWeights
from bigtree.lists.subset import Subset
from bigtree.params import Params
from bigtree.runtime.resources import release_memory
from bigtree.runtime.workers import Workers
from bigtree.storage.journal import NO_JOURNAL, Journal, MemoryJournal
from bigtree.storage.store import Store
from bigtree.training.dataset.leaf_finder import leaf_finder
from bigtree.training.dataset.leaks import row_numbers
from bigtree.training.dataset.periods import period_finder
from bigtree.training.dataset.subset_summary import SubsetSummary, summarize
from bigtree.training.dataset.survey import Survey, labelled_rows, survey_columns
from bigtree.training.run.context import Context
from bigtree.training.settings.experiment import experiment_of
from bigtree.training.settings.weights import late_weights, with_class_weights
from bigtree.tree.file.model_file import sha256


@dataclass(frozen=True)
class Dataset:
    """The encoded table.

    Attributes:
        survey: Its targets and features, and how keys turn back into values.
        rows: All its rows, with each column's keys and their leaves in any starting tree. A fold is a subset of these.
        validation: The rows of `--validation` or `--validation-filter`, which are not encoded.
        workspace: The memory plan and the store for these keys. It also keeps the bins and lists that trees share.
        context: The run that it was encoded in.
        row_numbers: The names of the columns that look like row numbers.
    """

    survey: Survey
    rows: Subset
    validation: Rows | None
    workspace: Workspace
    context: Context
    row_numbers: set[str]
    _last_summary: dict[tuple, SubsetSummary] = field(default_factory=dict)

    @property
    def workers(self) -> Workers:
        """Those of the run."""
        return self.context.workers

    def journal(self, name: str, rows: Subset, *identity: Any) -> Journal:
        """Return the journal of what is made from some rows, given its name and all else that decides it."""
        return self.context.journal.within(name, self.survey.identity, *identity, rows.draws)

    def summary_of(self, rows: Subset, params: Params) -> SubsetSummary:
        """Return what a subset holds, with the weights that the params give it."""
        if rows.draws not in self._last_summary:  # The pilot and growth both ask.
            self._last_summary.clear()
            self._last_summary[rows.draws] = summarize(self.survey, rows, self.workers)
        late = late_weights(params, len(self.survey.targets))
        summary = self._last_summary[rows.draws]._replace(weighs_rows="weight" not in late)
        if params["treatment"]:
            return summary._replace(experiment=experiment_of(self.survey.targets, params, summary.rows))
        if class_weight := params["class_weight"]:
            targets = with_class_weights(class_weight, self.survey.targets, summary.class_rows, summary.classes)
            return summary._replace(targets=targets, weighs_classes="class_weight" not in late)
        return summary


def encode(
    survey: Survey,
    params: Params,
    context: Context,
    node_weights: NodeWeights | None = None,
    order: tuple[str, int] | None = None,
) -> Dataset:
    """Read every row into keys.

    With `node_weights`, only the rows that reach some node of a tree are kept. `order` has the column and the number of
    folds that follow time.
    """
    inputs, labels, workers = survey.inputs, survey.labels, context.workers
    plan, store = survey.plan(params, context.resources, context.many_trees), Store()
    if plan.on_disk or context.keeps_lists:
        store = context.disk_store(scratch_bytes(labels.rows, survey.problem(params))[0])
    journal = context.journal if context.keeps_lists else NO_JOURNAL
    journal = journal.within("lists", survey.identity, plan.block_rows, order)
    if start := inputs.start:
        journal = journal.within(sha256(start))
    if context.many_trees:
        journal = MemoryJournal(store, behind=journal)

    rows = replace(labelled_rows(inputs, params, None if node_weights else labels), node_weights=node_weights)
    codecs = {column.name: codec for column, codec in survey.codecs.items()}
    finder = leaf_finder(start) if start else None
    periods = period_finder(rows, *order, workers) if order else None
    workers.everywhere(release_memory)
    try:
        blocks = encode_table(
            rows, labels.classes, codecs, inputs.roles.group, plan.block_rows, store, journal, workers, finder, periods
        )
    except BeyondExtent:  # A footer that proves wrong costs a second survey, from the rows alone.
        if not survey.trusts_footers:
            raise TransientError("The data changed during the run; run again once it is complete.") from None
    else:
        workers.everywhere(release_memory)
        kept = sum(workers.collect(attrgetter("rows"), blocks)) if node_weights else labels.rows
        everything = Subset.whole(EncodedTable(rows, kept, codecs, inputs.roles.group is not None), blocks, workers)
        validation = _validation_rows(survey, everything, context)
        workspace, numbers = Workspace(plan, store, workers, journal), row_numbers(survey.codecs, everything, workers)
        return Dataset(survey, everything, validation, workspace, context, numbers)
    return encode(survey_columns(inputs, params, context, trusts_footers=False), params, context, node_weights, order)


def _validation_rows(survey: Survey, training_rows: Subset, context: Context) -> Rows | None:
    """Return the validation rows, read just as `evaluate` will read them with the finished tree."""
    inputs, source, workers = survey.inputs, survey.inputs.validation, context.workers
    if source is None:
        return None
    if inputs.reopen_validation:
        summary = summarize(survey, training_rows, workers)
        reopened = inputs.validation_for([*(target.column for target in summary.targets), *summary.features])
        source = context.reachable(reopened) if reopened else source
    rows = rows_of(source, inputs.roles.weighting.present(source.types), workers)
    return replace(rows, run=partial(workers.map_large, source.task_bytes(len(survey.codecs))))
