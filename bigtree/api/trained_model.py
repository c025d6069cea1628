"""What `Tree`, `Forest` and `BoostedTrees` have in common."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack, overload

import numpy as np

from bigtree.api.lazy import predict_lazily
from bigtree.api.monitoring import Monitoring
from bigtree.api.predicting import encoded_as_table, is_worth_threads, predictions_for
from bigtree.data.rows import Rows, Weighting
from bigtree.errors import BigtreeError
from bigtree.evaluation.inputs import open_for_model
from bigtree.evaluation.metrics import compute_metrics
from bigtree.export import FORMAT_HELP, export_chunks, format_named, model_to_export
from bigtree.options import checked, spelled_out
from bigtree.params import (
    EvaluateOptions,
    ExportOptions,
    InspectOptions,
    PlotOptions,
    PredictOptions,
    RefitOptions,
    RuntimeOptions,
    ViewOptions,
)
from bigtree.predictions.output_columns import OutputColumns
from bigtree.runtime.progress import SILENT, Progress
from bigtree.storage.location import Location, PathOrUrl, StorageOptions
from bigtree.storage.output import replacing
from bigtree.tree.file import model_file as model_file
from bigtree.tree.model import Model
from bigtree.tree.predict.prediction import Prediction
from bigtree.tree.predict.predictor import Predictor
from bigtree.tree.predict.row_encoder import RowEncoder
from bigtree.tree.predict.row_predictor import RowPredictor
from bigtree.tree.predict.unknown_values import warn_of
from bigtree.version import BUILD

if TYPE_CHECKING:
    import pyarrow as pa

    from bigtree.training.report import Summary


class TrainedModel(Monitoring):
    """A trained model. The examples of its methods go on from that of `Tree`."""

    def __init__(self, model: Model, summary: "Summary | None" = None) -> None:
        self.model, self.summary = model, summary

    def __getstate__(self) -> dict[str, bytes]:
        """Return the model file, which later releases can read. pickle, joblib and skops save nothing else."""
        return {"model_file": model_file.dumps(self.model, ".zst")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Read the model file with all its checks, since the kernels trust the arrays."""
        if "model_file" not in state:
            raise BigtreeError("An earlier bigtree let skops save this model without its types; train it again.")
        self.model, self.summary = model_file.loads(state["model_file"], "in the pickle"), None

    @property
    def task(self) -> str:
        """The kind of model: "classification", "regression" or "uplift"."""
        return self.model.task

    @property
    def targets(self) -> list[str]:
        """The names of the columns that the model predicts."""
        return [target.name for target in self.model.targets]

    @property
    def classes(self) -> Any:
        """The classes as a sorted array, in the order of `predict_proba`'s columns.

        With several targets it is a list of such arrays, and in regression None.
        """
        if self.model.is_regression:
            return None
        return _one_or_all([target.to_numpy(np.arange(target.width)) for target in self.model.targets])

    @property
    def features(self) -> list[str]:
        """The names of the columns that were learned from, whether or not a node tests them."""
        return [column.name for column in self.model.features]

    @property
    def settings(self) -> dict[str, Any]:
        """The algorithm, the criterion, the pruning method, the smoothing, and each option that was not its default."""
        return dict(self.model.settings)

    @property
    def node_count(self) -> int:
        """The number of nodes, leaves included. Those of a tree are numbered breadth-first, from 0 at the root."""
        return self.model.node_count

    @property
    def leaf_count(self) -> int:
        """The number of leaves."""
        return sum(self.model.overview.leaves)

    @property
    def depth(self) -> int:
        """The most splits between a root and a leaf."""
        return max(self.model.overview.depths)

    @property
    def feature_importances(self) -> dict[str, float]:
        """Each feature's share of the impurity that a tree removes, highest first. A forest averages its trees'."""
        return self.model.importances()

    def save(self, path: PathOrUrl, *, storage_options: StorageOptions = None) -> None:
        """Write the model as JSON. The file appears whole or not at all.

        Args:
            path: A path or a URL. If it ends in `.gz` or `.zst`, the file is compressed.
            storage_options: Passed to fsspec, for a URL.

        Example:
            >>> tree.save("tree.json")
        """
        model_file.save(self.model, Location.of(path, storage_options))

    def save_report(self, path: PathOrUrl, *, storage_options: StorageOptions = None) -> None:
        """Write the summary of the training run as JSON, with the hash of the model's text.

        Args:
            path: A path or a URL.
            storage_options: Passed to fsspec, for a URL.

        Example:
            >>> tree.save_report("run.json")
        """
        if self.summary is None:
            raise BigtreeError("A model that was loaded has no report; ask for it when training.")
        fields = {"bigtree": BUILD, "model_sha256": model_file.sha256(self.model), "nodes": self.node_count}
        with replacing(Location.of(path, storage_options)) as file:
            file.write(json.dumps(fields | asdict(self.summary), indent=2).encode() + b"\n")

    @overload
    def apply(self, data: Any, *, lazy: Literal[False] = False, **options: Unpack[RuntimeOptions]) -> np.ndarray: ...

    @overload
    def apply(self, data: Any, *, lazy: bool, **options: Unpack[RuntimeOptions]) -> Any: ...

    @spelled_out
    def apply(self, data: Any, *, lazy: bool = False, **options: Unpack[RuntimeOptions]) -> Any:
        """Return the number of each row's leaf. Where C4.5 sends a row to several, it is the heaviest.

        A forest gives a column for each tree.

        Args:
            data: The rows.
            lazy: For a Dask DataFrame, compute nothing, and return a Dask Series that is aligned with it.

        Example:
            >>> tree.apply({"rain": [1, 12]})
            array([1, 2])
        """
        given = checked(options, RuntimeOptions)
        if lazy:
            return predict_lazily(self.model, data, OutputColumns(leaf=True), given)
        predictor = Predictor(self.model, leaves=True) if self.model.is_ensemble else self._predictor
        return self._gather(predictor, lambda prediction: prediction.leaves, data, given)

    @overload
    def predict(self, data: Any, *, lazy: Literal[False] = False, **options: Unpack[PredictOptions]) -> np.ndarray: ...

    @overload
    def predict(self, data: Any, *, lazy: bool, **options: Unpack[PredictOptions]) -> Any: ...

    @spelled_out
    def predict(self, data: Any, *, lazy: bool = False, **options: Unpack[PredictOptions]) -> Any:
        """Return each row's predicted class or value. With several targets, the array has a column for each.

        Args:
            data: The rows.
            lazy: For a Dask DataFrame, compute nothing, and return a Dask Series that is aligned with it. Several
                targets give a Dask DataFrame.
            {options}

        Warns:
            UnknownValuesWarning: If a tested column has categories or nulls that training never saw.

        Example:
            >>> tree.predict({"rain": [1, 12]})
            array(['yes', 'no'], dtype=object)
            >>> tree.predict({"rain": [1, 12]}, positive="yes", threshold=0.3)
            array(['yes', 'yes'], dtype=object)
        """
        given = checked(options, PredictOptions)
        model = self.model.deciding(given) if given.keys() & {"positive", "threshold"} else self.model
        if lazy:
            return predict_lazily(model, data, OutputColumns(predicted=True), given)
        numbers = self._gather(self._predictor, lambda prediction: prediction.numbers(model), data, given)
        columns = [target.to_numpy(column) for target, column in zip(model.targets, numbers.T, strict=True)]
        alike = len({column.dtype for column in columns}) == 1
        return columns[0] if len(columns) == 1 else np.stack(columns, axis=1, dtype=None if alike else object)

    @spelled_out
    def predict_proba(self, data: Any, *, lazy: bool = False, **options: Unpack[RuntimeOptions]) -> Any:
        """Return each row's probabilities, as an array with a column for each of `classes`.

        A tree's are smoothed, unless it was trained with `smoothing=0`. Several targets give a list of such arrays.

        Args:
            data: The rows.
            lazy: For a Dask DataFrame, compute nothing, and return a Dask DataFrame that is aligned with it.

        Example:
            >>> tree.predict_proba({"rain": [1]}).round(2)
            array([[0.36, 0.64]])
        """
        if self.model.is_regression:
            raise BigtreeError(f"The task is {self.task}, which has no probabilities; use predict.")
        given = checked(options, RuntimeOptions)
        if lazy:
            return predict_lazily(self.model, data, OutputColumns(proba=True), given)
        padded = self._gather(self._predictor, lambda prediction: prediction.estimates(self.model), data, given)
        return _one_or_all([padded[:, number, : target.width] for number, target in enumerate(self.model.targets)])

    @spelled_out
    def predict_quantiles(self, data: Any, *, lazy: bool = False, **options: Unpack[RuntimeOptions]) -> Any:
        """Return the quantiles of a model that was trained with `quantile`: a column for each, in rising order.

        Args:
            data: The rows.
            lazy: For a Dask DataFrame, compute nothing, and return a Dask DataFrame that is aligned with it.

        Example:
            >>> waits = bigtree.train({"day": [1, 2] * 20, "wait": range(40)}, "wait", quantile=[0.1, 0.9])
            >>> waits.predict_quantiles({"day": [1]})
            array([[ 3., 35.]])
        """
        if not self.model.quantile_levels:
            raise BigtreeError("The model has no quantiles; train it with quantile=[0.05, 0.95], or others.")
        given = checked(options, RuntimeOptions)
        if lazy:
            return predict_lazily(self.model, data, OutputColumns(quantiles=True), given)
        numbers = self._gather(self._predictor, lambda prediction: prediction.quantiles(self.model), data, given)
        return self.model.targets[0].to_numpy(numbers.ravel()).reshape(numbers.shape)

    def predict_row(self, row: Mapping[str, Any], *, proba: bool = False) -> Any:
        """Return one row's predicted class or value in microseconds, as a plain Python value.

        It is that of `predict([row])`, with no warning of unknown values. Several targets give a tuple. Several
        threads may call this at once.

        Args:
            row: Each column's value, by its name. A struct is a dict.
            proba: Return the probabilities instead, as a dict by class.

        Example:
            >>> tree.predict_row({"rain": 1})
            'yes'
            >>> round(tree.predict_row({"rain": 1}, proba=True)["yes"], 2)
            0.64
        """
        if proba and self.model.is_regression:
            raise BigtreeError(f"The task is {self.task}, which has no probabilities; leave out proba.")
        encoded = self._row_encoder.encode(row) or encoded_as_table(self.model, self._predictor, row)
        return self._row_predictor.predict(encoded, proba)

    @spelled_out
    def evaluate(
        self, data: Any, *, progress: Progress | None = None, **options: Unpack[EvaluateOptions]
    ) -> dict[str, Any]:
        """Measure the model on labelled rows.

        Args:
            data: The rows, with the target.
            progress: Is told of each phase. By default nothing is shown.
            {options}

        Returns:
            What `bigtree evaluate --json` prints, such as "accuracy" and "log_loss", or "rmse" and "r2". Precision,
            recall and lift are those of the positive class. `random_state` seeds the shuffles of `permutation`.

        Example:
            >>> tree.evaluate({"rain": [1, 3], "play": ["yes", "no"]})["accuracy"]
            0.5
        """
        given = checked(options, EvaluateOptions)
        model = self.model.deciding(given)
        weighting, by_leaf, predictor = Weighting.of(given), given.get("by_leaf", False), self._predictor
        if by_leaf and model.is_ensemble:
            raise BigtreeError("--by-leaf is for a single tree; for a forest, count the leaves of 'predict --leaf'.")
        seed = given.get("random_state", 0) if given.get("permutation") else None
        if model.experiment and (by_leaf or seed is not None):
            raise BigtreeError("A row has no true effect, which --by-leaf and --permutation need; try 'show --data'.")
        needed = [*(label.name for label in model.labels), *predictor.names, *weighting.names]
        with open_for_model(model, data, given, needed) as (source, _):
            if source.condition and not source.rows:
                raise BigtreeError("The data has no rows that --filter keeps; there is nothing to evaluate.")
            if source.files or seed is not None or is_worth_threads(model, source):
                from bigtree.evaluation.scoring import evaluate_source
                from bigtree.runtime.runtime import Runtime

                runtime = Runtime.of(given)
                found = evaluate_source(model, predictor, source, weighting, by_leaf, seed, runtime, progress or SILENT)
            else:
                found = compute_metrics(model, Rows([source], weighting), by_leaf, predictor=predictor)
        warn_of(found["unknown_values"])
        return found

    @spelled_out
    def refit(self, data: Any, *, progress: Progress | None = None, **options: Unpack[RefitOptions]) -> Self:
        """Return a model with the same splits, whose nodes are counted on these rows. This one stays as it is.

        A subtree that no row reaches becomes one leaf, which predicts as its parent does. Each tree of a forest is
        counted on all rows.

        Args:
            data: The rows, with the target.
            progress: Is told of each phase. By default nothing is shown.
            {options}

        Example:
            >>> later = {"rain": [1, 3, 8], "play": ["no", "no", "yes"]}
            >>> tree.refit(later).predict({"rain": [1, 12]})
            array(['no', 'yes'], dtype=object)
        """
        from bigtree.training.refit import refit

        return type(self)(refit(self.model, data, checked(options, RefitOptions), progress or SILENT))

    @spelled_out
    def explain(
        self, data: Any, node: int = 0, *, progress: Progress | None = None, **options: Unpack[InspectOptions]
    ) -> dict[str, Any]:
        """Find each column's best split of the rows that reach a node.

        Args:
            data: Labelled rows with all features, usually those of training.
            node: The node's number.
            progress: Is told of each phase. By default nothing is shown.
            {options}

        Returns:
            What `bigtree explain --json` prints. Its "columns" are in order of gain.

        Example:
            >>> best = tree.explain(days)["columns"][0]
            >>> best["column"], best["gain"]
            ('rain', 0.5)
        """
        from bigtree.training.explain import explain

        if self.model.boosting:
            raise BigtreeError("explain is for a tree of the target, and boosted trees are of scores; train a tree.")
        if self.model.experiment:
            raise BigtreeError("explain is not for uplift; to see another split, train with --ignore COLUMN.")
        given = checked(options, InspectOptions)
        return explain(self.model.chosen(given.pop("tree", None), "explain"), node, data, given, progress or SILENT)

    @overload
    def export(self, format: Literal["png", "onnx"], **options: Unpack[ExportOptions]) -> bytes: ...  # type: ignore[overload-overlap]

    @overload
    def export(self, format: str = "text", **options: Unpack[ExportOptions]) -> str: ...

    @spelled_out
    def export(self, format: str = "text", **options: Unpack[ExportOptions]) -> str | bytes:
        """Return the model as text of some format, which for a table is CSV, or as bytes for a binary format.

        Args:
            format: {formats}
            {options}

        Example:
            >>> print(tree.export("sql", dialect="postgresql"), end="")
            CASE
              WHEN "rain" <= 4 THEN 'yes'
              ELSE 'no'
            END
        """
        chunks = export_chunks(self.model, format, checked(options, ExportOptions))
        return b"".join(chunks) if format_named(format).is_binary else "".join(chunks)

    export.__doc__ = str(export.__doc__).replace("{formats}", FORMAT_HELP)

    @spelled_out
    def to_table(self, **options: Unpack[ViewOptions]) -> "pa.Table":
        """Return an Arrow table with a row for each node: its rule, its counts, its prediction and its interval.

        Args:
            {options}

        Example:
            >>> tree.to_table()["rule"].to_pylist()
            ['always', 'rain <= 4', 'rain > 4']
        """
        from bigtree.export.text.table import node_table

        given = checked(options, ViewOptions)
        return node_table(model_to_export(self.model, "table", given), given.get("max_depth"))

    @spelled_out
    def plot(
        self,
        kind: str,
        path: PathOrUrl | None = None,
        data: Any = None,
        *,
        x: str | None = None,
        y: str | None = None,
        **options: Unpack[PlotOptions],
    ) -> Any:
        """Save a plot or, without a path, return it as a matplotlib figure. This needs the `plot` extra.

        Args:
            kind: "boundary" for the prediction over two columns, "importance" for the features' importances,
                "pruning" for the error along the cost-complexity path, "loss" for boosting's held-out loss, or "qini"
                for an uplift model's curve.
            path: A `.png`, `.svg` or `.pdf` file.
            data: The points of the boundary plot, or held-out rows for the pruning plot or the Qini curve.
            x: The boundary plot's first column. By default it is the most important.
            y: Its second column. By default it is the next.
            {options}

        Example:
            >>> tree.plot("boundary", "regions.png", days)
            >>> tree.plot("importance").axes[0].get_title()
            'What predicts play'
        """
        from bigtree.export.pictures.plots import plot

        return plot(self.model, kind, path, data, x, y, checked(options, PlotOptions))

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.model)

    @cached_property
    def _row_encoder(self) -> RowEncoder:
        return RowEncoder(self._predictor.trees)

    @cached_property
    def _row_predictor(self) -> RowPredictor:
        return RowPredictor(self.model, self._predictor)

    def _gather(
        self, predictor: Predictor, take: Callable[[Prediction], np.ndarray], data: Any, given: Mapping[str, Any]
    ) -> np.ndarray:
        """Apply the model to the data, and join what `take` takes from the prediction of each batch."""
        found = predictions_for(self.model, predictor, data, given)
        return np.concatenate([take(predictor.empty), *map(take, found)])


def _one_or_all(arrays: list[np.ndarray]) -> Any:
    return arrays if len(arrays) > 1 else arrays[0]
