"""The Python interface."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bigtree.data.roles import assign_roles
from bigtree.data.source import Source
from bigtree.data.tables import as_locations, table_batches
from bigtree.errors import BigtreeError, suggestion
from bigtree.export.text import tree_lines
from bigtree.runtime.progress import Progress
from bigtree.storage.location import Location, PathOrUrl, StorageOptions
from bigtree.storage.output import check_output, replacing
from bigtree.tree import json_file
from bigtree.tree.metrics import measures, tally
from bigtree.tree.model import Model
from bigtree.tree.predictor import Predictor
from bigtree.version import BUILD

if TYPE_CHECKING:
    from bigtree.training.summary import Summary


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

    def save(self, path: PathOrUrl, *, storage_options: StorageOptions = None) -> None:
        """Write the model as JSON. The file appears whole or not at all."""
        json_file.save(self._model, Location.of(path, storage_options))

    def save_report(self, path: PathOrUrl, *, storage_options: StorageOptions = None) -> None:
        """Write the summary of the training run as JSON, with the hash of the model file."""
        if self.summary is None:
            raise BigtreeError("A tree that was loaded has no report; ask for it when training.")
        fields = {"bigtree": BUILD, "model_sha256": json_file.sha256(self._model), "nodes": self.node_count}
        with replacing(Location.of(path, storage_options)) as file:
            file.write(json.dumps(fields | asdict(self.summary), indent=2).encode() + b"\n")

    def apply(self, data: Any, *, storage_options: StorageOptions = None) -> np.ndarray:
        """The number of each row's leaf."""
        names, locations = self._predictor.names, as_locations(data, storage_options)
        batches = table_batches(data, names) if locations is None else Source.open(locations).batches(names)
        return np.concatenate([np.empty(0, np.int64), *map(self._predictor.leaves, batches)])

    def predict(self, data: Any, *, storage_options: StorageOptions = None) -> np.ndarray:
        return self.classes[self._model.nodes.prediction[self.apply(data, storage_options=storage_options)]]

    def predict_proba(self, data: Any, *, storage_options: StorageOptions = None) -> np.ndarray:
        """For each row, the classes' shares among the training rows of its leaf."""
        return self._model.nodes.probabilities(self.apply(data, storage_options=storage_options))

    def evaluate(
        self,
        data: Any,
        *,
        memory: int | str | None = None,
        threads: int | None = None,
        scheduler: str | None = None,
        client: Any = None,
        storage_options: StorageOptions = None,
    ) -> dict[str, Any]:
        """Accuracy and other measures, as `bigtree evaluate --json` prints them. The keywords apply to files."""
        if (locations := as_locations(data, storage_options)) is None:
            names = list(dict.fromkeys([self._model.target.name, *self._predictor.names]))
            return measures(self._model, [tally(self._model, self._predictor, table_batches(data, names))])
        from bigtree.runtime.options import Runtime
        from bigtree.scoring import evaluate_files

        runtime = Runtime(memory, threads, scheduler, client)
        return evaluate_files(self._model, Source.open(locations), runtime, Progress())

    def export(self, format: str = "text", *, max_depth: int | None = None) -> str:
        """The tree as text, down to `max_depth`."""
        if format != "text":
            raise BigtreeError(f"The format {format!r} is not supported; {suggestion(format, ['text'])}")
        return "".join(line + "\n" for line in tree_lines(self._model, max_depth))

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self._model)


def load(path: PathOrUrl, *, storage_options: StorageOptions = None) -> Tree:
    """Read a model file. It is only data: loading it runs no code."""
    return Tree(json_file.load(Location.of(path, storage_options)))


def train(
    data: PathOrUrl | Sequence[PathOrUrl],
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
    scheduler: str | None = None,
    client: Any = None,
    work_dir: PathOrUrl | None = None,
    storage_options: StorageOptions = None,
    report: PathOrUrl | None = None,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> Any:
    """Grow and prune a `Tree` on Parquet files, folders, globs or URLs.

    The keywords are the options of `bigtree train`. With `dry_run`, the result is an estimate that can be printed.
    """
    # Imported here, so that a service that only predicts loads neither the builder nor Dask.
    from bigtree.runtime.options import Runtime
    from bigtree.training.estimate import estimate
    from bigtree.training.job import Job
    from bigtree.training.run import train_model
    from bigtree.training.settings import TASKS, Settings, choice

    settings = Settings.of(algorithm, criterion, prune, max_depth, min_samples_split, min_samples_leaf)
    task = None if task is None else choice("task", task, TASKS)
    runtime, progress = Runtime(memory, threads, scheduler, client), progress or Progress()
    if len(targets := _names(target)) != 1:
        raise BigtreeError(f"A tree predicts one column, not {len(targets)}; give --target once.")
    if (locations := as_locations(data, storage_options)) is None:
        raise BigtreeError(f"Training reads Parquet files, not a {type(data).__name__}; save it and pass the path.")
    folder, report_file = (None if each is None else Location.of(each, storage_options) for each in (work_dir, report))
    source = Source.open(locations)
    if report_file:
        check_output(report_file, source.locations)
    roles = assign_roles(source, targets[0], _names(feature), _names(ignore), _names(categorical))
    job = Job(source, roles, task, settings)
    if dry_run:
        with runtime.start(progress, source.is_remote) as (_, resources):
            return estimate(job, resources)

    tree = Tree(*train_model(job, locations, runtime, folder, progress))
    if report is not None:
        tree.save_report(report, storage_options=storage_options)
    return tree


def _names(names: str | Sequence[str] | None) -> list[str]:
    if names is None:
        return []
    return list(map(str, names if isinstance(names, Iterable) and not isinstance(names, str) else [names]))
