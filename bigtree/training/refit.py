"""`refit`: keep a model's splits, and count every node anew."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigtree.builder.workspace import Workspace
from bigtree.data.columns.iso_text import may_be_iso_text
from bigtree.data.columns.trained import TrainedColumn
from bigtree.data.columns.types import family, from_plain, is_ordered
from bigtree.data.columns.values import normalized
from bigtree.data.rows import Weighting
from bigtree.data.sources.source import Source
from bigtree.errors import BigtreeError
from bigtree.evaluation.inputs import open_for_model
from bigtree.evaluation.scoring import rows_for
from bigtree.lists.encoding import EncodedTable, encode_table
from bigtree.lists.subset import Subset
from bigtree.params import Params
from bigtree.runtime.progress import Progress
from bigtree.runtime.runtime import Runtime
from bigtree.storage.journal import NO_JOURNAL
from bigtree.storage.spooled_list import SpooledList
from bigtree.training.compiling.precompile import precompile
from bigtree.training.dataset.encode import encode
from bigtree.training.dataset.leaf_finder import leaf_finder
from bigtree.training.dataset.subset_summary import SubsetSummary, summarize
from bigtree.training.dataset.survey import Survey, labelled_rows, survey_columns
from bigtree.training.given_tree.kept_levels import RoutedRows, with_new_stats, without_empty_splits
from bigtree.training.given_tree.merged_columns import check_target, merged_feature, merged_target
from bigtree.training.given_tree.rounding import rounded
from bigtree.training.quantiles.of_nodes import node_quantiles
from bigtree.training.run.context import start_context
from bigtree.training.run.inputs import Inputs, roles_in
from bigtree.training.settings.defaults import for_model
from bigtree.training.uplift.grow import with_effects
from bigtree.tree.encoding import ColumnReader, cleaned, converted_types
from bigtree.tree.footprint import TREES_IN_MEMORY
from bigtree.tree.model import Model
from bigtree.tree.node_intervals import with_intervals
from bigtree.tree.nodes import Nodes
from bigtree.tree.quantiles import Quantiles
from bigtree.tree.stats import Stats
from bigtree.tree.target import Target

_KEPT = ["algorithm", "criterion", "weight", "count", "class_weight"]  # the settings that decide a node's statistics


def refit(model: Model, data: Any, given: Mapping[str, Any], progress: Progress) -> Model:
    """Return the model with the statistics of these rows. `given` are the checked options of `refit`."""
    if model.boosting:
        raise BigtreeError("Each boosted tree corrects those before it, so they cannot be refitted; train again.")
    settings = model.settings | {name: given[name] for name in Weighting._fields if name in given}
    if model.experiment:
        return _with_new_effects(replace(model, settings=settings), data, given)
    params = for_model(replace(model, settings=settings), _KEPT)
    targets, weighting = [target.name for target in model.targets], Weighting.of(params)
    needed = [*targets, *(each.name for each in model.tested_features.values()), *weighting.names]

    with open_for_model(model, data, given, needed, only=False) as (source, folder):
        source.readable(needed)
        for target in model.targets:
            if not may_be_iso_text(dtype := source.types[target.name], target.dtype):
                check_target(target, dtype)
        roles = roles_in(source, model, [each for each in model.features if _is_readable(source, each.name)], weighting)
        inputs = Inputs(_cleaned_for(model, source), roles, model.task, Runtime.of(given), folder, locations=[])
        with start_context(inputs, params, progress, many_trees=True, resumable=False) as context:
            context = context.holding(model)
            survey = survey_columns(inputs, params, context)
            precompile(survey, params, context)
            dataset = encode(survey, params, context)
            summary, workspace = summarize(dataset.survey, dataset.rows, context.workers), dataset.workspace
            del dataset  # Its keys were needed only to describe the columns.

            counter = _NodeCounter(model, survey, summary, params, workspace)
            trees = SpooledList[Nodes](context.resources.free * TREES_IN_MEMORY, lambda: folder.local_scratch.path)
            for number, tree in enumerate(model.each_tree()):
                nodes = rounded(tree.nodes, tree.features, given.get("round"))
                trees.append(
                    counter.counted(
                        replace(tree, settings=tree.settings | weighting._asdict(), trees=[nodes], draw_noise=1)
                    )
                )
                if model.is_ensemble:
                    progress.announce(f"{number + 1:,} of {len(model.trees):,} trees")

    refitted = Model(model.schema, settings, trees if model.is_ensemble else [trees[0]], quantiles=counter.quantiles)
    described = _described_features(refitted, survey, summary)
    return replace(refitted, schema=replace(model.schema, targets=counter.targets, features=described))


def _with_new_effects(model: Model, data: Any, given: Mapping[str, Any]) -> Model:
    """Return an uplift model with its effects estimated on all of these rows."""
    model = replace(model, trees=[rounded(nodes, model.features, given.get("round")) for nodes in model.trees])
    with rows_for(model, data, given, Weighting.of(model.settings).names) as rows:
        return replace(model, trees=list(with_effects(model, rows)))


class _NodeCounter:
    """What counts the nodes of one tree after another on the surveyed rows.

    Attributes:
        targets: The model's targets, with the classes that only these rows have.
        quantiles: Those of the model, with the extremes of these rows.
    """

    def __init__(
        self, model: Model, survey: Survey, summary: SubsetSummary, params: Params, workspace: Workspace
    ) -> None:
        merged = list(map(merged_target, model.targets, summary.targets))
        self.targets, self._places = [target for target, _ in merged], [places for _, places in merged]
        if self.targets[0].width > 2 and (model.settings.get("increasing") or model.settings.get("decreasing")):
            raise BigtreeError(
                f"The target {self.targets[0].name!r} has a new class, and the model's monotonic constraints are for "
                "two; leave its rows out with --filter."
            )
        seen = list(map(_weighted_as, summary.targets, self.targets, self._places))
        self._problem = summary._replace(targets=seen).problem(params)
        self._summary, self._workspace = summary._replace(targets=seen, columns=[]), workspace
        self._rows, self._classes = labelled_rows(survey.inputs, params, survey.labels), survey.labels.classes
        self._has_weights = bool(params["weight"] or params["class_weight"])
        self._is_ensemble, self.quantiles = model.is_ensemble, model.quantiles

    def counted(self, tree: Model) -> Nodes:
        """Read the rows, and return a tree's nodes with their statistics."""
        workspace, workers, old = self._workspace, self._workspace.workers, tree.nodes
        block_rows, store = workspace.plan.block_rows, workspace.store
        blocks = encode_table(
            self._rows, self._classes, {}, None, block_rows, store, NO_JOURNAL, workers, leaf_finder(tree)
        )
        rows = Subset.whole(EncodedTable(self._rows, self._summary.stored_rows, {}, has_groups=False), blocks, workers)
        with workers.progress.phase("counting", self._summary.rows):
            reached, stats = RoutedRows(old, rows, self._summary, self._problem, workspace).measured()
        new = with_new_stats(old, reached, self._with_all_classes(stats), tree.settings["criterion"])
        is_dropped = old.inherits & (old.stats.rows > 0) & (not tree.is_regression)  # by partial pruning
        new = without_empty_splits(replace(new, inherits=new.inherits | is_dropped))
        tree = replace(tree, schema=replace(tree.schema, targets=self.targets), trees=[new])
        tree = replace(tree, trees=[new.as_saved() if self._is_ensemble else with_intervals(tree).nodes])
        if not self.quantiles:
            return tree.nodes
        (found,) = node_quantiles(tree, rows.numbered_rows(1, workers), self._summary.rows)
        self.quantiles = Quantiles(self.quantiles.corrections, *found.extremes)
        return found.corrected(self.quantiles.corrections)

    def _with_all_classes(self, stats: Stats) -> Stats:
        """Return statistics of the classes that the rows have as those of the model's classes."""
        if self.targets[0].classes is None:
            return stats

        def widened(by_class: np.ndarray) -> np.ndarray:
            wide = np.zeros((*by_class.shape[:2], max(target.width for target in self.targets)), by_class.dtype)
            for target, places in enumerate(self._places):
                wide[:, target, places] = by_class[:, target, : len(places)]
            return wide

        counts = widened(stats.counts) if self._has_weights else stats.counts[:, :, :0]
        squares = None if stats.squares is None else widened(stats.squares)
        return replace(stats, value=widened(stats.value), counts=counts, squares=squares)


def _is_readable(source: Source, name: str) -> bool:
    """Return whether the data has a column in a type that a feature may have, if only that of nulls."""
    dtype = None if name in source.conflicts else source.types.get(name)
    return dtype is not None and (pa.types.is_null(dtype) or family(dtype) is not None)


def _cleaned_for(model: Model, source: Source) -> Source:
    """Return the source as `cleaned` does, but one in which a column that no node needs may hold anything."""
    source, needed = cleaned(source, model.columns), {each.origin.name for each in model.tested_features.values()}
    spare = [each for each in model.features if each.name not in needed and converted_types(source, [each])]
    lenient = {each.name: partial(_keeping_nulls, ColumnReader(each), each.dtype) for each in spare}
    return replace(source, cleaners={**source.cleaners, **lenient})


def _keeping_nulls(reader: ColumnReader, dtype: pa.DataType, array: pa.Array) -> pa.Array:
    """Return a column in its trained type. Only its nulls are counted, so any value may stand for the others."""
    try:
        return reader.read_in_trained_type(array)
    except BigtreeError:
        is_text = array.type == pa.string()
        is_present = pc.not_equal(pc.utf8_trim_whitespace(array), "") if is_text else normalized(array).is_valid()
        value = from_plain([0], dtype)[0] if is_ordered(dtype) else pa.scalar(0).cast(dtype)
        return pc.if_else(is_present, value, None)


def _weighted_as(seen: Target, merged: Target, places: np.ndarray) -> Target:
    """Return a target of the rows with the weights that its classes have in the model."""
    return replace(seen, class_weights=merged.class_weights and np.take(merged.class_weights, places).tolist())


def _described_features(model: Model, survey: Survey, summary: SubsetSummary) -> list[TrainedColumn]:
    """Return the model's features as the new rows have them. Only those that are tested have categories."""
    seen, tested, features = {each.name: each for each in summary.features}, model.tested_features, []
    left_out = survey.left_out
    for number, saved in enumerate(model.features):
        nulls = summary.rows if left_out.get(saved.name) == "always missing" else None
        feature = merged_feature(saved, seen.get(saved.name) or replace(saved, nulls=nulls, categories=None))
        features.append(feature if number in tested else feature.without_categories())
    return features
