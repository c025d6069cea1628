"""A dry run: what training would do and need, judged from the footers and a small sample."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bigtree.builder.attribute import NUMERIC
from bigtree.builder.plan import scratch_bytes
from bigtree.data.sources.source import Source
from bigtree.export.wording import readable
from bigtree.lists.keys import CategoryCodec
from bigtree.options import Names, names_in
from bigtree.params import Params
from bigtree.runtime.progress import Progress
from bigtree.runtime.resources import Resources
from bigtree.runtime.workers import INLINE
from bigtree.training.boosting.columns import most_categories
from bigtree.training.boosting.sizes import Sizes
from bigtree.training.dataset.survey import Survey, labelled_rows, look_at_columns, without_unique_parts
from bigtree.training.forest.tree_groups import GroupSizes
from bigtree.training.run.context import sample_of
from bigtree.training.run.inputs import Inputs, open_inputs
from bigtree.training.settings.defaults import make_params
from bigtree.training.settings.presets import is_boosting
from bigtree.training.settings.problems import bootstrap_of
from bigtree.tree.boosting import score_count
from bigtree.tree.literals import to_texts
from bigtree.tree.target import Target

_SAMPLED_GROUPS, _SAMPLED_VALUES, _SAMPLED_ROWS = 32, 20_000_000, 200_000
_CLASSES_SHOWN = 12
_NODE_BYTES = 64  # in a finished tree, without the numbers for each class


@dataclass(frozen=True)
class Estimate:
    """What a run would do and need, as `train(..., dry_run=True)` returns it. Printing it gives a summary.

    Attributes:
        files: The number of files.
        rows: The rows of the data.
        sampled_rows: The rows that were read for this estimate.
        target: The names of the targets.
        class_shares: The classes of the first target with their shares in the sample, the commonest first.
        roles: How each column would be used, or why it would be left out, judged from the sample.
        memory: The memory budget, in bytes.
        threads: The number of threads.
        class_list_fits: Whether the class list of all rows would stay in memory.
        least_disk: The fewest bytes that the working files would take.
        most_disk: The most bytes that they would take.
        trees: Those of a forest, or None.
        most_nodes: The most nodes that one of them could have.
        nodes_that_fit: The most nodes of one tree that the budget holds.
        rows_per_tree, depth: In boosting, the rows that a tree would grow on, and its greatest depth.
        trees_per_pass: How many of them would share the passes over the table, or None if it stays in memory.
    """

    files: int
    rows: int
    sampled_rows: int
    target: str
    class_shares: dict[str, float]
    roles: dict[str, str]
    memory: int
    threads: int
    class_list_fits: bool
    least_disk: int
    most_disk: int
    trees: int | None = None
    most_nodes: int | None = None
    nodes_that_fit: int | None = None
    trees_per_pass: int | None = None
    rows_per_tree: int | None = None
    depth: int | None = None

    def __str__(self) -> str:
        shares = [f"{readable(name)} {share:.1%}" for name, share in list(self.class_shares.items())[:_CLASSES_SHOWN]]
        if len(self.class_shares) > _CLASSES_SHOWN:
            shares.append("...")
        width = max(len(readable(name)) for name in self.roles)
        files = f"{self.files:,} file{'s' * (self.files > 1)}" if self.files else "memory"
        task = f"{len(self.class_shares):,} classes: {', '.join(shares)}" if shares else "regression"
        return "\n".join(
            [
                f"rows     {self.rows:,} in {files}; {self.sampled_rows:,} were sampled",
                f"target   {readable(self.target)}, {task}",
                f"memory   {self.memory >> 20:,} MiB for {self.threads} threads; {self._in_memory()}",
                f"disk     {self.least_disk >> 20:,} to {(self.most_disk >> 20) + 1:,} MiB of working files",
                *self._forest_lines(),
                "columns",
                *(f"  {readable(name):{width}}  {readable(role)}" for name, role in self.roles.items()),
            ]
        )

    def _in_memory(self) -> str:
        if self.rows_per_tree:
            return f"trees of depth {self.depth} are boosted on {self.rows_per_tree:,} rows at a time"
        return f"the class list {'fits' if self.class_list_fits else 'stays on disk until the rows are partitioned'}"

    def _forest_lines(self) -> list[str]:
        way = f"{self.trees_per_pass} at a time from disk" if self.trees_per_pass else "in memory"
        if not (self.trees and self.most_nodes and self.nodes_that_fit):
            return []
        lines = [f"forest   {self.trees:,} trees of up to {self.most_nodes:,} nodes, which grow {way}"]
        if self.most_nodes > self.nodes_that_fit:
            lines.append(f"         the budget holds {self.nodes_that_fit:,}, so the run may stop; raise --memory")
        return lines


def estimate(data: Any, target: Names, given: Mapping[str, Any], progress: Progress) -> Estimate:
    """Return the estimate for a run of `train` with these checked options."""
    params = make_params(given)
    with (
        open_inputs(data, target, given, params, progress) as inputs,
        inputs.runtime.start(progress, inputs.source.is_remote, footers=inputs.source.large_footers) as (_, resources),
    ):
        return _estimate(inputs, params, resources)


def _estimate(inputs: Inputs, params: Params, resources: Resources) -> Estimate:
    """Survey a sample, and plan as if all rows were like it."""
    source = inputs.source
    rows = min(_SAMPLED_ROWS, _SAMPLED_VALUES // (len(inputs.roles.features) + 1))
    sample = source.sample(_SAMPLED_GROUPS, rows // max(1, min(len(source.row_groups), _SAMPLED_GROUPS)) or 1)
    labels, choices = look_at_columns(replace(inputs, source=sample), params | {"sample": None}, resources, INLINE)
    choices = without_unique_parts(choices, inputs, labelled_rows(inputs, params), INLINE, by_footers=True)
    labelled = (sample_of(inputs, params) or source).rows * labels.rows // sample.rows or 1
    survey = Survey(inputs, labels._replace(rows=labelled, counted=labelled * labels.counted // labels.rows), choices)
    params = survey.completed(params)
    roles = {
        column.name: f"categorical, {codec.largest:,} values" if column.categorical else f"numeric, {column.dtype}"
        for column, codec in survey.codecs.items()
    }
    roles |= dict.fromkeys(names_in(params["treatment"]), "the treatment")
    problem, plan = survey.problem(params), survey.plan(params, resources)
    least_disk, most_disk = scratch_bytes(labelled, problem)
    found = Estimate(
        files=len(source.files),
        rows=source.rows,
        sampled_rows=sample.rows,
        target=", ".join(target.name for target in survey.targets[: -1 if params["treatment"] else None]),
        class_shares=_class_shares(sample, survey.targets[0]),
        roles=roles | {name: f"left out ({reason})" for name, reason in survey.left_out.items()},
        memory=resources.memory,
        threads=resources.threads,
        class_list_fits=labelled <= plan.class_list_rows,
        least_disk=least_disk,
        most_disk=most_disk,
    )
    if is_boosting(params):
        categories = [each.largest_key * (each.kind != NUMERIC) for each in problem.attributes]
        bins = np.minimum([each.bins for each in problem.attributes], most_categories(categories) + 2)
        boosting = Sizes.of(labelled, bins, score_count(survey.targets[0]), params, resources)
        found = replace(found, most_disk=least_disk + 2 * labelled * boosting.row_bytes)
        return replace(found, rows_per_tree=boosting.drawn or labelled, depth=boosting.depth)
    if not (trees := params["trees"]):
        return found
    tree_rows = bootstrap_of(params, survey.labels.counted, labelled).expected_rows
    sizes = GroupSizes.of(problem, plan, labelled, tree_rows)
    per_pass = None if sizes.in_task else min(sizes.streamed, trees)
    # The finished trees wait on disk, and each tree of a pass may come to have a copy of its rows.
    copies = scratch_bytes(tree_rows * (per_pass or 0), problem)[0]
    most_disk += 2 * copies + trees * sizes.most_nodes * (_NODE_BYTES + 16 * problem.layout.stats)
    found = replace(found, most_disk=most_disk, trees=trees, trees_per_pass=per_pass)
    return replace(found, most_nodes=sizes.most_nodes, nodes_that_fit=plan.max_nodes)


def _class_shares(sample: Source, target: Target) -> dict[str, float]:
    """Return each class's share of some rows, the commonest first."""
    if not (classes := target.classes):
        return {}
    keys = (CategoryCodec(classes).encode(batch[target.name]) for batch in sample.batches([target.name]))
    counts, names = (
        np.sum([np.bincount(each, minlength=len(classes) + 1)[1:] for each in keys], axis=0),
        to_texts(classes),
    )
    return {names[label]: float(counts[label] / counts.sum()) for label in np.argsort(-counts, kind="stable")}
