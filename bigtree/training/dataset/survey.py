"""The survey: a first look at the targets and the features, and the memory plan that follows."""

from dataclasses import dataclass, replace
from functools import cached_property

from bigtree.builder.plan import Plan
from bigtree.builder.problem import Problem
from bigtree.data.columns.date_parts import DAY, PERIODS
from bigtree.data.columns.trained import TrainedColumn
from bigtree.data.columns.types import Column, tick_size
from bigtree.errors import BigtreeError
from bigtree.lists.keys import CategoryCodec, Codec, FloatCodec, RankCodec, TickCodec
from bigtree.lists.labelled import LabelledRows
from bigtree.lists.subset import text_columns
from bigtree.lists.survey import Choice, choose_codecs, spans_of
from bigtree.lists.target_survey import Labels, read_labels
from bigtree.params import Params
from bigtree.pruning.raising import require_room
from bigtree.runtime.resources import Resources
from bigtree.runtime.workers import Workers
from bigtree.storage.store import Store
from bigtree.training.run.context import Context, sample_of
from bigtree.training.run.inputs import Inputs
from bigtree.training.settings.constraints import with_checked_constraints
from bigtree.training.settings.defaults import for_table, for_task
from bigtree.training.settings.experiment import experiment_of
from bigtree.training.settings.presets import needs_held_out_rows
from bigtree.training.settings.problems import all_keys, make_problem
from bigtree.tree.literals import to_texts
from bigtree.tree.target import Target

_RECORDED = [Labels, CategoryCodec, FloatCodec, RankCodec, TickCodec]  # all that a journal needs to rebuild a survey


@dataclass(frozen=True)
class Survey:
    """What the table holds.

    Attributes:
        inputs: The data, where every worker can read it.
        labels: The classes, and how many rows have a target.
        choices: For each feature of the roles, the codec that turns its values into keys, or why it is left out.
        trusts_footers: Whether the ranges of whole numbers were taken from Parquet's statistics.
    """

    inputs: Inputs
    labels: Labels
    choices: list[Choice]
    trusts_footers: bool = True

    def __post_init__(self) -> None:
        self.inputs.require_in_validation(self.codecs)
        if not self.codecs:
            reasons = "".join(f", {name!r} is {why}" for name, why in list(self.left_out.items())[:3])
            raise BigtreeError(f"No column is left to learn from ({self.targets[0].name!r} is the target{reasons}).")

    @property
    def identity(self) -> tuple:
        """What tells it, in a journal, from other surveys of the same table and roles."""
        return self.trusts_footers, self.inputs.implied_parts

    @cached_property
    def targets(self) -> list[Target]:
        """The targets, with all classes of the table."""
        columns = self.inputs.roles.targets
        pairs = zip(columns, self.labels.classes or [None] * len(columns), strict=True)
        return [Target(column.name, column.dtype, classes, spelling=column.spelling) for column, classes in pairs]

    @cached_property
    def codecs(self) -> dict[TrainedColumn, Codec]:
        """The features that are learned from, each with its codec."""
        pairs = zip(self.inputs.roles.features, self.choices, strict=True)
        return {column: choice for column, choice in pairs if not isinstance(choice, str)}

    @property
    def left_out(self) -> dict[str, str]:
        """The other columns, each with the reason."""
        pairs = zip(self.inputs.roles.features, self.choices, strict=True)
        return self.inputs.roles.left_out | {column.name: why for column, why in pairs if isinstance(why, str)}

    def completed(self, params: Params) -> Params:
        """Return the params with the defaults that depend on the table. What the table cannot meet is refused."""
        if params["treatment"]:
            arms = experiment_of(self.targets, params, self.labels.counted).treatment.classes
            params = params | {"control": to_texts(arms)[0]}
        params = for_table(params, self.targets, self.codecs.values(), self.labels.counted)
        return with_checked_constraints(params, self.targets[0], self.inputs.roles.features)

    def problem(self, params: Params, targets: list[Target] | None = None) -> Problem:
        """Return the problem of all the rows, which is at least as large as that of any subset."""
        codecs = list(self.codecs.values())
        return make_problem(
            params, targets or self.targets, list(self.codecs), codecs, list(map(all_keys, codecs)), self.labels.counted
        )

    def plan(self, params: Params, resources: Resources, many_trees: bool = False) -> Plan:
        """Return the memory plan. With `many_trees`, each is applied to held-out rows."""
        rows, codecs, problem = self.labels.rows, self.codecs.values(), self.problem(params | {"weighted_splits": None})
        # Each category also has its key among those that are known, and as the start of its own bin.
        categories = sum(codec.largest for codec in codecs if isinstance(codec, CategoryCodec))
        dictionaries = 2 * sum(codec.nbytes for codec in codecs) + 16 * categories
        resources = resources.reserving(dictionaries, "the categories of these columns")
        if params["subtree_raising"]:
            require_room(resources.require, rows, len(codecs))
        plan = Plan.of(resources, rows, problem)
        if self.inputs.validation:
            return plan.leaving_room(self.inputs.validation.task_bytes(len(codecs)), resources, problem)
        if many_trees or params["test_fraction"] or needs_held_out_rows(params):
            texts = text_columns({column.name: codec for column, codec in self.codecs.items()})
            return plan.leaving_room(self.inputs.source.task_bytes(len(codecs) - len(texts)), resources, problem)
        return plan


def survey_columns(inputs: Inputs, params: Params, context: Context, trusts_footers: bool = True) -> Survey:
    """Survey the table, or recall the survey of an earlier run from the work folder."""
    validation = inputs.validation and context.reachable(inputs.validation)
    inputs = replace(inputs, source=context.reachable(inputs.source), validation=validation)

    def look(_: Store) -> tuple[Labels, list[Choice]]:
        labels, choices = look_at_columns(inputs, params, context.resources, context.workers, trusts_footers)
        return labels, without_unique_parts(choices, inputs, labelled_rows(inputs, params, labels), context.workers)

    journal = context.journal.within("survey", trusts_footers, inputs.implied_parts)
    labels, choices = journal.recall_or_compute(_RECORDED, Store(), look)
    return Survey(inputs, labels, choices, trusts_footers)


def look_at_columns(
    inputs: Inputs, params: Params, resources: Resources, workers: Workers, trusts_footers: bool = True
) -> tuple[Labels, list[Choice]]:
    """Read the targets and then the features, and return the `labels` and the `choices` of a survey."""
    roles, memory = inputs.roles, resources.free // resources.threads
    with workers.progress.phase("surveying columns", inputs.source.rows):
        labels = read_labels(
            labelled_rows(inputs, params), roles.targets, inputs.task, bool(params["treatment"]), workers
        )
        for_task(params, labels.classes is None, len(roles.targets))  # so that a mistake shows before the long part
        rows = labelled_rows(inputs, params, labels)
        return labels, choose_codecs(rows, roles.features, memory, trusts_footers, workers)


def without_unique_parts(
    choices: list[Choice], inputs: Inputs, rows: LabelledRows, workers: Workers, by_footers: bool = False
) -> list[Choice]:
    """Return the choices with a reason in place of each implied date part that does not recur in the rows' span."""
    features = inputs.roles.features
    parts = {
        place: part
        for place, each in enumerate(features)
        if each.name in inputs.implied_parts and (part := each.date_part)
    }
    dates = list(dict.fromkeys(Column(part.column, part.dtype, False) for part in parts.values()))
    spans, choices = spans_of(rows, dates, by_footers, workers), list(choices)
    for place, part in parts.items():
        days, period = PERIODS[part.part]
        if part.column in spans and spans[part.column] * tick_size(part.dtype) < days * DAY:
            choices[place] = f"part of an absolute date, since the rows span under {period}"
    return choices


def labelled_rows(inputs: Inputs, params: Params, labels: Labels | None = None) -> LabelledRows:
    """Return the rows to learn from. Where `labels` tells that all rows are, they need not be checked again."""
    is_complete = labels is not None and labels.rows == inputs.source.rows
    names = [target.name for target in inputs.roles.targets]
    return LabelledRows(inputs.source, names, inputs.roles.weighting, sample_of(inputs, params), is_complete)
