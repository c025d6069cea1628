"""A tree, a forest or boosted trees, together with the meaning of its columns and classes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from bigtree.data.columns.trained import TrainedColumn
from bigtree.data.reading import CsvFormat
from bigtree.errors import BigtreeError, suggestion
from bigtree.tree.boosting import LOSSES, Boosting
from bigtree.tree.criteria import CRITERIA, Criterion
from bigtree.tree.experiment import Experiment
from bigtree.tree.literals import to_texts
from bigtree.tree.monotone import clipped_values, directions_of, node_directions
from bigtree.tree.nodes import Nodes
from bigtree.tree.overview import Overview
from bigtree.tree.quantiles import Quantiles
from bigtree.tree.smoothing import smoothed_probabilities
from bigtree.tree.target import Target

SCORE = Target("score", pa.float64())  # what a boosted tree predicts


@dataclass(frozen=True)
class Schema:
    """The columns of a model as training saw them, by which every later table is read.

    Attributes:
        csv: The options with which the training files were read, if they were CSV.
        experiment: That of an uplift model. Its only target is then the effect, a number with the name of the true one.
    """

    targets: list[Target]
    features: list[TrainedColumn]
    csv: CsvFormat = field(default_factory=CsvFormat)
    experiment: Experiment | None = None

    @classmethod
    def of(
        cls, labels: list[Target], features: list[TrainedColumn], csv: CsvFormat, experiment: Experiment | None
    ) -> "Schema":
        """Return the schema of a model that learns from these labels."""
        return cls([Target(labels[0].name, pa.float64())] if experiment else labels, features, csv, experiment)


@dataclass(frozen=True)
class Model:
    """A schema, the trees that were grown over it, and the settings that they were grown with.

    Attributes:
        trees: The nodes of each tree. A forest's may be read from disk at each access, so take one at a time.
        positive: The number of the class of interest. Like `threshold`, it is not in the model file.
        threshold: The probability from which that class is predicted.
        boosting: What boosted trees have besides. Other models have None.
        quantiles: The same for a tree or a forest whose nodes have quantiles.
        draw_noise: By how much a bootstrap's copies multiply the variance of a node, in a tree from a forest.
    """

    schema: Schema
    settings: dict[str, Any]
    trees: Sequence[Nodes]
    positive: int | None = None
    threshold: float | None = None
    boosting: Boosting | None = None
    quantiles: Quantiles | None = None
    draw_noise: float = 1

    @property
    def targets(self) -> list[Target]:
        """The columns that are predicted."""
        return self.schema.targets

    @property
    def experiment(self) -> Experiment | None:
        """That of an uplift model."""
        return self.schema.experiment

    @property
    def labels(self) -> list[Target]:
        """The columns that a row needs to be measured on: the targets, or an experiment's target and treatment."""
        return [self.experiment.target, self.experiment.treatment] if self.experiment else self.targets

    @property
    def features(self) -> list[TrainedColumn]:
        """The columns that were learned from."""
        return self.schema.features

    @property
    def nodes(self) -> Nodes:
        """The nodes of the model's only tree."""
        if len(self.trees) != 1:
            raise BigtreeError("That is for one tree, and this model has several; choose one with --tree N.")
        return self.trees[0]

    @property
    def is_ensemble(self) -> bool:
        """Whether the model is a forest or boosted trees, even if it has only one tree."""
        return "trees" in self.settings

    @cached_property
    def overview(self) -> Overview:
        """The size of the trees, the features that they test, and their roots."""
        overview = Overview.of(self.trees, len(self.features), by_total_gain=bool(self.boosting))
        if self.boosting:
            return replace(overview, roots=self.boosting.root_stats(overview.roots[:1], self.targets[0]))
        return overview

    @property
    def node_count(self) -> int:
        """The number of nodes in all trees."""
        return sum(self.overview.nodes)

    @property
    def is_regression(self) -> bool:
        """Whether the targets are numbers to estimate, and not classes."""
        return self.targets[0].classes is None

    @property
    def criterion(self) -> Criterion:
        """The criterion by which the splits were chosen or, for boosted trees, the one that is nearest their loss."""
        return CRITERIA[LOSSES[self.boosting.loss].criterion if self.boosting else self.settings["criterion"]]

    @property
    def task(self) -> str:
        """The name of the task: "regression", "classification" or "uplift"."""
        return "uplift" if self.experiment else "regression" if self.is_regression else "classification"

    @property
    def quantile_levels(self) -> list[float]:
        """The quantiles that it predicts, as shares in rising order."""
        return self.settings.get("quantile", [])

    @cached_property
    def node_quantiles(self) -> np.ndarray:
        """The quantiles that each node predicts as a leaf, as [node, quantile]."""
        return self.within_extremes(self.nodes.stats.figures.get("quantiles", np.empty((len(self.nodes), 0))))

    def within_extremes(self, quantiles: np.ndarray) -> np.ndarray:
        """Return some predicted quantiles, clipped to the extremes of the training rows."""
        return quantiles.clip(self.quantiles.lowest, self.quantiles.highest) if self.quantiles else quantiles

    @property
    def tested_features(self) -> dict[int, TrainedColumn]:
        """The features that some node tests, by their numbers."""
        return {number: self.features[number] for number in self.overview.tested}

    @property
    def tested_names(self) -> list[str]:
        """The names of those features, which are the columns that predicting needs."""
        return [column.name for column in self.tested_features.values()]

    @property
    def suffixes(self) -> dict[str, Target]:
        """The targets, each under the suffix of its columns in an output. A single target's suffix is empty."""
        return {f"_{target.name}" if len(self.targets) > 1 else "": target for target in self.targets}

    @cached_property
    def prediction(self) -> np.ndarray:
        """The value, or the number of the class, that each node predicts as a leaf, as [node, target]."""
        if self.is_regression:
            values = self._unclipped()[:, :, 0]
            return self._clipped(values[:, 0])[:, None] if self.is_monotone else values
        if self.threshold is None and not self.settings.get("smoothing") and not self.is_monotone:
            return self.nodes.stats.value.argmax(axis=2)[self.nodes.predicting_node]
        return self.decide(self.probabilities)

    @cached_property
    def probabilities(self) -> np.ndarray:
        """The probabilities that each node predicts as a leaf, as [node, target, class]."""
        probabilities = self._unclipped()
        if self.is_monotone:  # Both classes follow from one number, so that rounding keeps both in order.
            second = self._clipped(probabilities[:, 0, 1])
            return np.column_stack([1 - second, second])[:, None]
        return probabilities

    @cached_property
    def is_clipped(self) -> np.ndarray:
        """For each node, whether a monotonic constraint changes what it predicts."""
        if not self.is_monotone:
            return np.zeros(len(self.nodes), bool)
        return self.estimates[:, 0, -1] != self._unclipped()[:, 0, -1]

    def _clipped(self, values: np.ndarray) -> np.ndarray:
        return clipped_values(self.nodes, node_directions(self.nodes, self.directions), values)

    def _unclipped(self) -> np.ndarray:
        """Return the `estimates` as they are before any monotonic constraint."""
        if self.is_regression:
            return self.nodes.stats.value[self.nodes.predicting_node]
        if strength := self.settings.get("smoothing"):
            return smoothed_probabilities(self.nodes, strength)[self.nodes.predicting_node]
        return self.nodes.probabilities(np.arange(len(self.nodes)))

    @cached_property
    def directions(self) -> np.ndarray:
        """Each feature's direction, as `monotone.py` defines it."""
        return np.array(directions_of(self.settings, self.targets[0], self.features))

    @property
    def is_monotone(self) -> bool:
        """Whether some feature has a monotonic constraint."""
        return bool(self.directions.any())

    @property
    def estimates(self) -> np.ndarray:
        """What a forest averages: each node's `probabilities` or, in regression, its [node, target, 1] values."""
        return self.prediction[:, :, None] if self.is_regression else self.probabilities

    @property
    def columns(self) -> list[TrainedColumn]:
        """The labels and the features, as training saw them."""
        return [*(target.column for target in self.labels), *self.features]

    def tree(self, number: int) -> "Model":
        """Return one of an ensemble's trees as a model of its own. A boosted one is a regression tree of `SCORE`."""
        if not self.is_ensemble:
            raise BigtreeError("--tree is for a forest or boosted trees, and this model is one tree; leave it out.")
        if not 0 <= number < len(self.trees):
            raise BigtreeError(f"The model has no tree {number}; its trees are numbered 0 to {len(self.trees) - 1}.")
        trees = [replace(self.trees[number])]  # The copy keeps its own caches.
        if self.boosting:  # Its values are within their monotonic bounds already.
            return Model(replace(self.schema, targets=[SCORE]), {"criterion": "squared_error"}, trees)
        settings = {key: value for key, value in self.settings.items() if key != "trees"}
        return replace(self, settings=settings, trees=trees, draw_noise=1 + settings.get("bootstrap", True))

    def each_tree(self) -> Iterator["Model"]:
        """Yield each of an ensemble's trees as a model of its own, or else this one."""
        yield from map(self.tree, range(len(self.trees))) if self.is_ensemble else [self]

    def in_groups(self, nodes: int, trees: int = 100) -> Iterator["Model"]:
        """Yield models of consecutive trees, each with at most so many nodes and trees, or with one tree."""
        ends, first = np.cumsum([0, *self.overview.nodes]), 0
        while first < len(self.trees):
            stop = int(np.clip(ends.searchsorted(ends[first] + nodes, "right") - 1, first + 1, first + trees))
            yield replace(self, trees=[self.trees[number] for number in range(first, stop)])
            first = stop

    def chosen(self, tree: int | None, needed_by: str | None = None) -> "Model":
        """Return the tree that `--tree` chooses, or else the model. `needed_by` names what takes only one tree."""
        if tree is None and self.is_ensemble and needed_by:
            raise BigtreeError(f"{needed_by} is for one tree; choose one of the model's with --tree N.")
        return self if tree is None else self.tree(tree)

    def for_tasks(self) -> "Model":
        """Return what a task needs beside a `Predictor`: a tree as it is, or an ensemble without its trees."""
        return replace(self, trees=()) if self.is_ensemble else self

    def with_smoothing(self, strength: float | None) -> "Model":
        """Return the model with this strength of smoothing, or with none.

        Pruning judges a tree without it, so that smoothing has no effect on the splits.
        """
        others = {name: value for name, value in self.settings.items() if name != "smoothing"}
        return replace(self, settings=others if strength is None else others | {"smoothing": strength})

    def with_nodes(self, nodes: Nodes) -> "Model":
        """Return the model with other nodes, and without the categories of columns that are no longer tested."""
        tested = set(np.unique(nodes.feature).tolist())
        features = [feature if n in tested else feature.without_categories() for n, feature in enumerate(self.features)]
        return replace(self, schema=replace(self.schema, features=features), trees=[nodes])

    @property
    def value_without_class_weights(self) -> np.ndarray:
        """The [node, target, class] weights of the classes, with the class weights taken out again."""
        stats, weights = self.nodes.stats, self.targets[0].class_weights
        if weights is None:
            return stats.value
        return stats.value / weights if len(self.targets) == 1 else stats.counts

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the [row, target] classes to predict for [row, target, class] probabilities.

        With a threshold, the positive class is predicted just where it reaches that. Otherwise the likeliest class
        is, or the first of several.
        """
        if self.threshold is not None:
            probabilities = probabilities.copy()
            probabilities[..., self.positive] = np.where(probabilities[..., self.positive] >= self.threshold, 2, -1)
        return probabilities.argmax(axis=2)

    def with_positive(self, positive: Any, threshold: float | None) -> "Model":
        """Return the model with a positive class, and a threshold on that class's probability.

        `positive` is a class, or its text. It may be None if training named one, or the classes are a no and a yes.
        """
        if self.is_regression or len(self.targets) > 1:
            if positive is not None or threshold is not None:
                kind = "that predicts classes, not effects" if self.experiment else "with one target of classes"
                raise BigtreeError(f"--positive and --threshold are for a tree {kind}; leave them out.")
            return self
        if positive is None and self.settings.get("positive") in to_texts(self.targets[0].classes):
            positive = self.settings["positive"]
        if positive is None:
            number = self.targets[0].evident_positive
        else:
            number = self.targets[0].class_number(str(positive), "--positive")
        model = replace(self, positive=number, threshold=threshold)
        if threshold is not None:
            model.positive_class("--threshold")
        return model

    def deciding(self, options: Mapping[str, Any]) -> "Model":
        """Return the model with the `positive` and the `threshold` among some checked options."""
        return self.with_positive(options.get("positive"), options.get("threshold"))

    def positive_class(self, needed_by: str) -> int:
        """Return the number of the positive class, or raise an error that names the option that needs one."""
        if self.is_regression or len(self.targets) > 1:
            raise BigtreeError(f"{needed_by} is for a tree with one target of classes; leave it out.")
        if self.positive is None:
            raise BigtreeError(
                f"{needed_by} needs --positive CLASS; {suggestion('', to_texts(self.targets[0].classes))}"
            )
        return self.positive

    def cut_at(self, depth: int | None) -> "Model":
        """Return the model without the nodes below a depth. The others keep their breadth-first numbers."""
        if depth is None:
            return self
        return self.with_nodes(self.nodes.pruned((self.nodes.branches > 0) & (self.nodes.depths < depth)))

    def importances(self) -> dict[str, float]:
        """Return each feature's share of the impurity that the trees remove, highest first."""
        shares = self.overview.importances
        return {self.features[number].name: float(shares[number]) for number in np.argsort(-shares, kind="stable")}
