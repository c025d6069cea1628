"""The Python interface. The builder and Dask are imported where they are used, since predicting needs neither."""

import json
from collections.abc import Callable
from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from bigtree.data.rows import Rows
from bigtree.data.tables import open_data
from bigtree.errors import BigtreeError, suggestion
from bigtree.export.text import tree_lines
from bigtree.options import Names, Options, PruningOptions, RuntimeOptions, checked
from bigtree.runtime.progress import Progress
from bigtree.storage.location import Location, PathOrUrl, StorageOptions
from bigtree.storage.output import check_output, replacing
from bigtree.tree import json_file
from bigtree.tree.metrics import Measures, measures
from bigtree.tree.model import Model
from bigtree.tree.predictor import Prediction, Predictor
from bigtree.version import BUILD

if TYPE_CHECKING:
    from bigtree.pruning.cost_complexity import Path
    from bigtree.training.summary import Summary


class _PruneOptions(PruningOptions, RuntimeOptions):
    pass


class Tree:
    """A trained tree. Its methods take Parquet paths, an Arrow table, a data frame or a dict of columns."""

    def __init__(self, model: Model, summary: "Summary | None" = None) -> None:
        self.model = model  # its arrays, which may change between releases
        self.summary = summary  # None unless the tree comes straight from training

    def __repr__(self) -> str:
        return f"<bigtree.Tree for {', '.join(map(repr, self.targets))}: {self.node_count:,} nodes, depth {self.depth}>"

    def __reduce__(self) -> tuple:
        """A pickle holds the model file, so that later releases can read it."""
        return _from_json, (json_file.dumps(self.model),)

    @property
    def task(self) -> str:
        return self.model.task

    @property
    def targets(self) -> list[str]:
        return [target.name for target in self.model.targets]

    @property
    def classes(self) -> Any:
        """In sorted order, which is that of the columns of `predict_proba`. With several targets, a list of such."""
        if self.model.is_regression:
            return None
        return _one_or_all([target.to_numpy(np.arange(target.width)) for target in self.model.targets])

    @property
    def features(self) -> list[str]:
        return [column.name for column in self.model.features]

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.model.settings)

    @property
    def node_count(self) -> int:
        return len(self.model.nodes)

    @property
    def leaf_count(self) -> int:
        return self.model.nodes.leaves

    @property
    def depth(self) -> int:
        return self.model.nodes.depth

    @property
    def feature_importances(self) -> dict[str, float]:
        """Each feature's share of the impurity that the tree removes, highest first."""
        return self.model.importances()

    def save(self, path: PathOrUrl, *, storage_options: StorageOptions = None) -> None:
        """Write the model as JSON. The file appears whole or not at all."""
        json_file.save(self.model, Location.of(path, storage_options))

    def save_report(self, path: PathOrUrl, *, storage_options: StorageOptions = None) -> None:
        """Write the summary of the training run as JSON, with the hash of the model file."""
        if self.summary is None:
            raise BigtreeError("A tree that was loaded has no report; ask for it when training.")
        fields = {"bigtree": BUILD, "model_sha256": json_file.sha256(self.model), "nodes": self.node_count}
        with replacing(Location.of(path, storage_options)) as file:
            file.write(json.dumps(fields | asdict(self.summary), indent=2).encode() + b"\n")

    def apply(self, data: Any, *, storage_options: StorageOptions = None) -> np.ndarray:
        """The number of each row's leaf."""
        return self._gather(lambda prediction: prediction.leaves, data, storage_options)

    def predict(self, data: Any, *, storage_options: StorageOptions = None) -> np.ndarray:
        """With several targets, a column for each."""
        numbers = self._gather(lambda prediction: prediction.numbers(self.model), data, storage_options)
        columns = [target.to_numpy(own) for target, own in zip(self.model.targets, numbers.T, strict=True)]
        alike = len({column.dtype for column in columns}) == 1
        return columns[0] if len(columns) == 1 else np.stack(columns, axis=1, dtype=None if alike else object)

    def predict_proba(self, data: Any, *, storage_options: StorageOptions = None) -> Any:
        """For each row, the classes' shares of the weight in its leaf. With several targets, a list of such."""
        if self.model.is_regression:
            raise BigtreeError("A regression tree has no probabilities; use predict.")
        shares = self._gather(lambda prediction: prediction.probabilities(self.model), data, storage_options)
        return _one_or_all([shares[:, number, : target.width] for number, target in enumerate(self.model.targets)])

    def evaluate(self, data: Any, *, weight: str | None = None, **options: Unpack[RuntimeOptions]) -> Measures:
        """Accuracy or R² and other measures, as `bigtree evaluate --json` prints them. The options apply to files."""
        given, needed = checked(options, RuntimeOptions.__annotations__), [*self.targets, *self._predictor.names]
        source = open_data(data, given.get("storage_options"), [*needed, weight] if weight else needed)
        if not source.files:
            return measures(self.model, Rows([source], weight))
        from bigtree.runtime.options import Runtime
        from bigtree.scoring import evaluate_files

        return evaluate_files(self.model, source, weight, Runtime.of(given), Progress())

    def prune(self, method: str | None = None, *, data: Any = None, **options: Unpack[_PruneOptions]) -> "Tree":
        """A smaller tree. The keywords are the options of `bigtree prune`."""
        from bigtree.repruning import reprune
        from bigtree.runtime.options import Runtime

        given = checked({"method": method, **options}, ["method", *_PruneOptions.__annotations__])
        source = None if data is None else open_data(data, given.get("storage_options"))
        return Tree(reprune(self.model, given, source, Runtime.of(given)))

    def pruning_path(self) -> "Path":
        """The `ccp_alphas` at which cost-complexity prunes, and the `impurities` and `leaves` that are left."""
        from bigtree.pruning.cost_complexity import path

        return path(self.model.nodes)

    def explain(
        self,
        data: Any,
        node: int = 0,
        *,
        work_dir: PathOrUrl | None = None,
        progress: Progress | None = None,
        **options: Unpack[RuntimeOptions],
    ) -> dict[str, Any]:
        """Each column's best split of the rows that reach a node, as `bigtree explain --json` prints it."""
        from bigtree.training.explain import explain
        from bigtree.training.request import place_for

        given = checked({"work_dir": work_dir, **options}, ["work_dir", *RuntimeOptions.__annotations__])
        source = open_data(data, given.get("storage_options"))
        return explain(self.model, node, source, place_for(data, given), progress or Progress())

    def export(self, format: str = "text", *, max_depth: int | None = None) -> str:
        """The tree as text, down to `max_depth`."""
        if format != "text":
            raise BigtreeError(f"The format {format!r} is not supported; {suggestion(format, ['text'])}")
        return "".join(line + "\n" for line in tree_lines(self.model, max_depth))

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.model)

    def _gather(self, take: Callable[[Prediction], np.ndarray], data: Any, options: StorageOptions) -> np.ndarray:
        predictions = self._predictor.predict_all(open_data(data, options, self._predictor.names))
        return np.concatenate([take(self._predictor.nothing), *map(take, predictions)])


def load(path: PathOrUrl, *, storage_options: StorageOptions = None) -> Tree:
    """Read a model file. It is only data: loading it runs no code."""
    return Tree(json_file.load(Location.of(path, storage_options)))


def train(
    data: Any,
    target: Names,
    *,
    report: PathOrUrl | None = None,
    dry_run: bool = False,
    progress: Progress | None = None,
    **options: Unpack[Options],
) -> Any:
    """Grow and prune a `Tree` on Parquet files, folders, globs or URLs, or on a table in memory.

    The keywords are the options of `bigtree train`. With `dry_run`, the result is an estimate that can be printed.
    """
    from bigtree.training.estimate import estimate
    from bigtree.training.request import job_for
    from bigtree.training.run import train_model

    (job, place), progress, storage = (
        job_for(data, target, options),
        progress or Progress(),
        options.get("storage_options"),
    )
    if report is not None:
        check_output(Location.of(report, storage), job.source.locations + (job.validation or job.source).locations)
    if dry_run:
        with place.runtime.start(progress, job.source.is_remote) as (_, resources):
            return estimate(job, resources)

    tree = Tree(*train_model(job, place, progress))
    if report is not None:
        tree.save_report(report, storage_options=storage)
    return tree


def cv(
    data: Any, target: Names, *, folds: int = 10, progress: Progress | None = None, **options: Unpack[Options]
) -> Measures:
    """Train on all folds but one and measure on that one, for each fold. The result is that of `bigtree cv --json`."""
    from bigtree.training.request import job_for
    from bigtree.training.run import cross_validate

    folds = checked({"folds": folds}, ["folds"]).get("folds", 10)
    return cross_validate(*job_for(data, target, options), folds, progress or Progress())


def _from_json(text: bytes) -> Tree:
    return Tree(json_file.loads(text, "in the pickle"))


def _one_or_all(arrays: list[np.ndarray]) -> Any:
    return arrays if len(arrays) > 1 else arrays[0]
