"""What is to be learned from what, and the plan that follows once the columns have been surveyed."""

import math
from dataclasses import dataclass
from functools import cached_property

from bigtree.builder.criteria import Rules
from bigtree.builder.level import Attribute, Problem
from bigtree.builder.plan import Plan
from bigtree.builder.subsets import CATEGORICAL, MANY_VALUED, NUMERIC
from bigtree.data.roles import Roles
from bigtree.data.source import Source
from bigtree.data.types import Column
from bigtree.errors import BigtreeError
from bigtree.lists.keys import CategoryCodec, Codec, FloatCodec, RankCodec, TickCodec
from bigtree.lists.labelled import LabelledRows, Labels, read_labels
from bigtree.lists.survey import FEW_CATEGORIES, Choice, choose_codecs
from bigtree.pruning import WHILE_GROWING
from bigtree.runtime.resources import Resources
from bigtree.runtime.workers import Workers
from bigtree.training.settings import Settings, in_rows


@dataclass(frozen=True)
class Survey:
    labels: Labels
    choices: list[Choice]  # [feature]


SURVEY_TYPES = [Survey, Labels, CategoryCodec, FloatCodec, RankCodec, TickCodec]


@dataclass(frozen=True)
class Job:
    source: Source
    roles: Roles
    task: str | None
    settings: Settings

    def __post_init__(self) -> None:
        if not self.source.rows:
            raise BigtreeError("The data has no rows; there is nothing to learn from.")

    def survey(self, resources: Resources, workers: Workers) -> Survey:
        with workers.progress.phase("surveying columns", self.source.rows):
            labels = read_labels(self.source, self.roles.target, self.task, workers)
            data = LabelledRows(self.source, self.roles.target.name, labels)
            return Survey(
                labels, choose_codecs(data, self.roles.features, resources.free // resources.threads, workers)
            )


@dataclass(frozen=True)
class SurveyedJob:
    job: Job
    survey: Survey

    def __post_init__(self) -> None:
        if not self.codecs:
            reasons = "".join(f", {name!r} is {why}" for name, why in list(self.left_out.items())[:3])
            raise BigtreeError(f"No column is left to learn from ({self.data.target!r} is the target{reasons}).")

    @property
    def data(self) -> LabelledRows:
        return LabelledRows(self.job.source, self.job.roles.target.name, self.survey.labels)

    @cached_property
    def codecs(self) -> dict[Column, Codec]:
        pairs = zip(self.job.roles.features, self.survey.choices, strict=True)
        return {column: choice for column, choice in pairs if not isinstance(choice, str)}

    @property
    def left_out(self) -> dict[str, str]:
        pairs = zip(self.job.roles.features, self.survey.choices, strict=True)
        return self.job.roles.left_out | {column.name: choice for column, choice in pairs if isinstance(choice, str)}

    @cached_property
    def problem(self) -> Problem:
        settings, rows, attributes = self.job.settings, self.survey.labels.rows, []
        for column, codec in self.codecs.items():
            kind = MANY_VALUED if codec.largest > FEW_CATEGORIES else CATEGORICAL
            attributes.append(Attribute(kind if column.categorical else NUMERIC, codec.largest))
        return Problem(
            attributes,
            Rules.of(settings.criterion, in_rows(settings.min_samples_leaf, rows)),
            in_rows(settings.min_samples_split, rows),
            settings.max_depth or math.inf,
            WHILE_GROWING[settings.prune](rows, len(attributes)) if settings.prune in WHILE_GROWING else None,
        )

    def plan(self, resources: Resources) -> Plan:
        dictionaries = 2 * sum(codec.nbytes for codec in self.codecs.values())
        resources = resources.holding(dictionaries, "the categories of these columns")
        return Plan.of(resources, self.survey.labels.rows, len(self.survey.labels.classes), self.problem.attributes)
