"""The set-up for growing trees on some rows of a dataset, which single trees, forests and starting trees share."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bigtree.builder import c45
from bigtree.builder.build import build
from bigtree.builder.children import measure_roots
from bigtree.builder.decode import decode, decoded_node_count
from bigtree.builder.key_tree import KeyTree
from bigtree.builder.problem import Problem
from bigtree.builder.workspace import Workspace
from bigtree.lists.randomness import splitmix64
from bigtree.lists.shard import Shard
from bigtree.lists.subset import Subset
from bigtree.params import Params
from bigtree.storage.journal import NO_JOURNAL, Journal
from bigtree.training.dataset.encode import Dataset
from bigtree.training.dataset.root import root_shard
from bigtree.training.dataset.subset_summary import SubsetSummary
from bigtree.training.settings.presets import recorded
from bigtree.training.settings.problems import with_root_limits
from bigtree.tree.model import Model, Schema
from bigtree.tree.nodes import Nodes
from bigtree.tree.quantiles import Quantiles
from bigtree.tree.stats import Stats


class GrownTree(NamedTuple):
    """A tree, and how many `nodes` were grown for it, with those that have been pruned since."""

    model: Model
    nodes: int

    def with_trees(self, trees: Iterable[Nodes], quantiles: Quantiles) -> "GrownTree":
        """Return the tree with other nodes, which have quantiles."""
        return self._replace(model=replace(self.model, trees=list(trees), quantiles=quantiles))


@dataclass(frozen=True)
class Setup:
    """What stands between some rows and the builder: it makes their root shard, and a model of what grows from that.

    Attributes:
        summary: The classes and columns that the rows have.
        problem: How splits are chosen, and when growth ends. It lacks the limits that are shares of the root.
        workspace: That of the dataset, with the bins and lists of the summary's columns.
        schema: The targets and features of a model, before those that it does not test lose their categories.
    """

    rows: Subset
    params: Params
    summary: SubsetSummary
    problem: Problem
    workspace: Workspace
    schema: Schema

    @classmethod
    def of(cls, dataset: Dataset, rows: Subset, params: Params, summary: SubsetSummary | None = None) -> "Setup":
        """Return the set-up that the params ask for. A `summary` gives other columns or weights than the rows' own."""
        summary = summary or dataset.summary_of(rows, params)
        workspace = replace(dataset.workspace, lists=dataset.workspace.lists.within(summary.columns))
        schema = Schema.of(summary.targets, summary.features, dataset.survey.inputs.roles.csv, summary.experiment)
        return cls(rows, params, summary, summary.problem(params), workspace, schema)

    def root_shard(self) -> tuple[Shard, np.ndarray]:
        """Return the shard of the rows, and how many [1, label] it has."""
        return root_shard(self.rows, self.summary, self.problem.layout, self.workspace.store, self.workspace.workers)

    def grow(self, journal: Journal = NO_JOURNAL, root: Stats | None = None, frees_keys: bool = False) -> KeyTree:
        """Grow one tree, as `grow_from_root` does. If it `frees_keys`, the rows cannot be read again."""
        shard, counts = self.root_shard()
        if frees_keys:
            self.rows.blocks.clear()
        tree = grow_from_root(self.problem, self.params, shard, counts, replace(self.workspace, journal=journal), root)
        if not self.problem.split_params.c45:
            return tree
        (shard, _), workers = self.root_shard(), self.workspace.workers
        thresholds = c45.threshold_keys(tree.splits.records, tree.below, self.summary.codecs, shard, workers)
        return tree._replace(below=thresholds)

    def decoded_nodes(self, tree: KeyTree) -> int:
        """Return at most how many nodes `decode` gives."""
        return decoded_node_count(tree, self.summary.known, self.problem.split_params)

    def decode(self, tree: KeyTree) -> Nodes:
        """Return the nodes of what the builder has grown, with tests of the columns' own values."""
        return decode(tree, self.summary.codecs, self.summary.known, self.problem.split_params)

    def model(self, tree: KeyTree) -> Model:
        """Return the model of one tree that the builder has grown."""
        self.workspace.plan.check_nodes(self.decoded_nodes(tree))
        nodes = self.decode(tree)
        if not (self.params["weight"] or any(self.summary.class_weights)):  # C4.5's shared rows count by their shares.
            nodes = replace(nodes, stats=replace(nodes.stats, counts=nodes.stats.counts[:, :, :0].copy()))
        return Model(self.schema, recorded(self.params | {"trees": None}), [nodes])


def grow_from_root(
    problem: Problem, params: Params, shard: Shard, counts: np.ndarray, workspace: Workspace, root: Stats | None = None
) -> KeyTree:
    """Grow one tree from a shard that has `counts` [1, label] rows. Limits are shares of `root`, or else of its own."""
    roots = measure_roots(problem, shard, counts, splitmix64(params["random_state"], 0), workspace.workers)
    return build(with_root_limits(problem, params, root or roots.leaves.stats), shard, roots, workspace)
