"""The methods that explain predictions and watch a model in production."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Unpack

import pyarrow as pa

from bigtree.api.predicting import predictions_for
from bigtree.data.rows import Rows, Weighting
from bigtree.data.sources.source import Source
from bigtree.errors import BigtreeError
from bigtree.evaluation.inputs import open_for_model
from bigtree.options import checked, spelled_out
from bigtree.params import CompareOptions, RuntimeOptions
from bigtree.predictions.contributions import Contributions
from bigtree.predictions.leaf_rules import RULE_TYPE, LeafRules
from bigtree.predictions.output_columns import OutputColumns
from bigtree.runtime.progress import SILENT, Progress
from bigtree.tree.model import Model
from bigtree.tree.predict.predictor import Predictor


class Monitoring:
    """The part of a trained model that explains predictions, and compares rows with those of training."""

    model: Model

    @spelled_out
    def predict_rule(self, data: Any, **options: Unpack[RuntimeOptions]) -> pa.ChunkedArray:
        """Return the conditions of each row's leaf, as dictionary-encoded text. A forest has no rules.

        Args:
            data: The rows.

        Example:
            >>> tree.predict_rule({"rain": [1, 12]}).to_pylist()
            ['rain <= 4', 'rain > 4']
        """
        rules = LeafRules(self.model)
        found = predictions_for(self.model, Predictor(self.model), data, checked(options, RuntimeOptions))
        return pa.chunked_array([run for each in found for run in rules.in_runs(rules.keys(each))], RULE_TYPE)

    @spelled_out
    def predict_contributions(self, data: Any, *, positive: Any = None, **options: Unpack[RuntimeOptions]) -> pa.Table:
        """Return each row's SHAP values, which sum to its predicted value or to the positive class's probability.

        Args:
            data: The rows.
            positive: The class whose probability is explained. It can be left out for true, 1 or yes.

        Returns:
            An Arrow table with `contribution_<column>` for each of `features`, and then `contribution_base`.

        Example:
            >>> shap_values = tree.predict_contributions({"rain": [1]}).to_pylist()[0]
            >>> {name: round(value, 2) for name, value in shap_values.items()}
            {'contribution_rain': 0.14, 'contribution_base': 0.5}
        """
        model = self.model.with_positive(positive, None)
        columns = OutputColumns(contributions=Contributions(model))
        schema = pa.schema(columns.fields(model))
        found = predictions_for(model, columns.predictor(model), data, checked(options, RuntimeOptions))
        return pa.Table.from_batches(
            [pa.record_batch(columns.arrays(model, each), schema=schema) for each in found], schema
        )

    @spelled_out
    def drift(
        self, data: Any, *, progress: Progress | None = None, **options: Unpack[RuntimeOptions]
    ) -> dict[str, Any]:
        """Measure how far some rows have moved from those of training. They need no labels.

        Args:
            data: The rows.
            progress: Is told of each phase. By default nothing is shown.

        Returns:
            What `bigtree drift --json` prints, such as "psi" and the names of the "drifted" columns.

        Example:
            >>> tree.drift({"rain": [1, 2, 8, 9]})["drifted"]
            []
            >>> tree.drift({"rain": [None] * 1000})["drifted"]
            ['rain']
        """
        from bigtree.monitoring.drift import measure_drift

        given, predictor = checked(options, RuntimeOptions), Predictor(self.model)
        with (
            open_for_model(self.model, data, given, predictor.names) as (source, _),
            _rows(source, given, progress or SILENT, "counting") as rows,
        ):
            return measure_drift(self.model, predictor, rows)

    @spelled_out
    def compare(
        self, new: "Monitoring", data: Any, *, progress: Progress | None = None, **options: Unpack[CompareOptions]
    ) -> dict[str, Any]:
        """Find the rows whose prediction would change if another model replaced this one.

        Args:
            new: A tree or a forest for the same target. It may test other columns.
            data: The rows. If they have labels, both models are scored too, and `weight` and `count` apply to that.
            progress: Is told of each phase. By default nothing is shown.
            {options}

        Returns:
            What `bigtree compare --json` prints, such as the share of rows that "changed".

        Example:
            >>> comparison = tree.compare(tree.prune(ccp_alpha=0.6), days)
            >>> comparison["changed"], comparison["old"]["accuracy"], comparison["new"]["accuracy"]
            (0.5, 1.0, 0.5)
        """
        from bigtree.monitoring.comparison import (
            compare_models,
            shared_positive,
            with_columns_of_both,
            with_distinct_parts,
        )

        if not isinstance(new, Monitoring):
            raise BigtreeError(f"compare needs a trained model, not a {type(new).__name__}; use bigtree.load.")
        given, models = checked(options, CompareOptions), [self.model, with_distinct_parts(new.model, self.model)]
        both = with_columns_of_both(*models)
        positive = given.get("positive", shared_positive(*models))
        models = [model.with_positive(positive, given.get("threshold")) for model in models]
        predictors = list(map(Predictor, models))
        needed = [name for predictor in predictors for name in predictor.names]
        needed += Weighting.of(given).names
        with (
            open_for_model(both, data, given, needed, only=False) as (source, _),
            _rows(source, given, progress or SILENT, "comparing") as rows,
        ):
            has_labels = all(source.optional(target.name) for target in both.labels)
            return compare_models(models[0], models[1], predictors, rows, has_labels)


@contextmanager
def _rows(source: Source, given: Mapping[str, Any], progress: Progress, phase: str) -> Iterator[Rows]:
    """Start workers and a phase, and yield the rows of a source, which must have some."""
    from bigtree.evaluation.scoring import scoring_rows
    from bigtree.runtime.runtime import Runtime

    if not source.rows:
        raise BigtreeError(f"The data has no rows{' that --filter keeps' * bool(source.condition)}; give some.")
    with (
        scoring_rows(source, Weighting.of(given), Runtime.of(given), progress) as rows,
        progress.phase(phase, source.rows),
    ):
        yield rows
