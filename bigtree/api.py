"""The Python interface."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bigtree.data.roles import assign_roles
from bigtree.data.source import Source
from bigtree.data.tables import as_locations, batches_of
from bigtree.errors import BigtreeError, suggestion
from bigtree.export.text import tree_lines
from bigtree.progress import Progress
from bigtree.tree import json_file
from bigtree.tree.metrics import evaluate
from bigtree.tree.model import Model
from bigtree.tree.predictor import Predictor

if TYPE_CHECKING:
    from bigtree.training import Summary

Location = str | os.PathLike[str]


class Tree:
    """A trained tree. Its methods take Parquet paths, an Arrow table, a data frame or a dict of columns."""

    def __init__(self, model: Model, summary: "Summary | None" = None) -> None:
        self._model = model
        self.summary = summary  # None for a tree that was loaded

    def __repr__(self) -> str:
        return f"<bigtree.Tree for {self._model.target.name!r}: {self.node_count:,} nodes, depth {self.depth}>"

    @property
    def classes(self) -> np.ndarray:
        """In sorted order, which is that of the columns of `predict_proba`."""
        return self._model.classes.to_numpy(zero_copy_only=False)

    @property
    def features(self) -> list[str]:
        return [column.name for column in self._model.features]

    @property
    def node_count(self) -> int:
        return len(self._model.nodes)

    @property
    def depth(self) -> int:
        return self._model.nodes.depth

    @property
    def feature_importances(self) -> dict[str, float]:
        """Each feature's share of the impurity that the tree removes, highest first."""
        return self._model.importances()

    def save(self, path: Location) -> None:
        """Write the model as JSON. The file appears whole or not at all."""
        json_file.save(self._model, Path(path).expanduser())

    def apply(self, data: Any) -> np.ndarray:
        """The number of each row's leaf."""
        batches = batches_of(data, self._predictor.names)
        return np.concatenate([np.empty(0, np.int64), *map(self._predictor.leaves, batches)])

    def predict(self, data: Any) -> np.ndarray:
        return self.classes[self._model.nodes.prediction[self.apply(data)]]

    def predict_proba(self, data: Any) -> np.ndarray:
        """For each row, the classes' shares among the training rows of its leaf."""
        return self._model.nodes.probabilities(self.apply(data))

    def evaluate(self, data: Any) -> dict[str, Any]:
        """Accuracy and other measures, as `bigtree evaluate --json` prints them."""
        names = list(dict.fromkeys([self._model.target.name, *self._predictor.names]))
        return evaluate(self._model, self._predictor, batches_of(data, names))

    def export(self, format: str = "text", *, max_depth: int | None = None) -> str:
        """The tree as text, down to `max_depth`."""
        if format != "text":
            raise BigtreeError(f"The format {format!r} is not supported; {suggestion(format, ['text'])}")
        return "".join(line + "\n" for line in tree_lines(self._model, max_depth))

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self._model)


def load(path: Location) -> Tree:
    """Read a model file. It is only data: loading it runs no code."""
    return Tree(json_file.load(Path(path).expanduser()))


def train(
    data: Location | Sequence[Location],
    target: str,
    *,
    feature: str | Sequence[str] | None = None,
    ignore: str | Sequence[str] | None = None,
    categorical: str | Sequence[str] | None = None,
    task: str | None = None,
    algorithm: str = "sliq",
    criterion: str | None = None,
    prune: str | None = None,
    max_depth: int | None = None,
    min_samples_split: int | float = 2,
    min_samples_leaf: int | float = 1,
    memory: int | str | None = None,
    threads: int | None = None,
    work_dir: Location | None = None,
    progress: Progress | None = None,
) -> Tree:
    """Grow and prune a tree on Parquet files, folders or globs. The keywords are the options of `bigtree train`."""
    # Imported here, so that a service that only predicts loads neither the builder nor Dask.
    from bigtree.resources import Resources
    from bigtree.settings import TASKS, Settings, choice
    from bigtree.training import train_model

    settings = Settings.of(algorithm, criterion, prune, max_depth, min_samples_split, min_samples_leaf)
    task = None if task is None else choice("task", task, TASKS)
    resources = Resources.of(memory, threads)
    if len(targets := _names(target)) != 1:
        raise BigtreeError(f"A tree predicts one column, not {len(targets)}; give --target once.")
    if (locations := as_locations(data)) is None:
        raise BigtreeError(f"Training reads Parquet files, not a {type(data).__name__}; save it and pass the path.")
    source = Source.open(locations)
    roles = assign_roles(source, targets[0], _names(feature), _names(ignore), _names(categorical))
    folder = None if work_dir is None else Path(work_dir).expanduser()
    return Tree(*train_model(source, roles, task, settings, resources, folder, progress or Progress()))


def _names(names: str | Sequence[str] | None) -> list[str]:
    return [] if names is None else [names] if isinstance(names, str) else list(names)
