"""The finished trees of a forest or of boosting, which are put aside as they come."""

from bisect import bisect
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from bigtree.lists.bootstrap import Bootstrap
from bigtree.runtime.resources import resident_memory
from bigtree.storage.spooled_list import SpooledList
from bigtree.training.growth import Setup
from bigtree.training.run.context import Context
from bigtree.training.settings.presets import recorded
from bigtree.tree.boosting import Boosting
from bigtree.tree.footprint import TREES_IN_MEMORY, flattening_bytes
from bigtree.tree.model import Model
from bigtree.tree.nodes import Nodes
from bigtree.tree.predict.flat_trees import predictor_bytes
from bigtree.tree.quantiles import Quantiles

_COPIES_OF_CATEGORIES = 3  # in a predictor's encoders, with their codes
_COPIES_ON_A_CLUSTER = 2  # A worker also holds its share of the table's blocks.


class FinishedTree(NamedTuple):
    """A tree, with what `GrownEnsemble` says of it."""

    nodes: Nodes
    grown_nodes: int
    tested: set[int]
    predictor_bytes: int
    flattening_bytes: int
    likely_leaks: dict[str, str]


def finished(nodes: Nodes, grown_nodes: int = 0, likely_leaks: dict[str, str] | None = None) -> FinishedTree:
    """Measure a tree, which had so many nodes before any pruning."""
    tested, sizes = set(nodes.feature[nodes.branches > 0].tolist()), (predictor_bytes(nodes), flattening_bytes(nodes))
    return FinishedTree(nodes.as_saved(), grown_nodes or len(nodes), tested, *sizes, likely_leaks or {})


@dataclass
class GrownEnsemble:
    """Finished trees, which may wait on disk, and what is known of them without reading them again.

    Attributes:
        bootstrap, boosting, quantiles: That of a forest, that of boosted trees, and those of a forest that has any.
        nodes: How many were grown, before any pruning.
        tested: The numbers of the features that any tree tests.
        predictor_bytes: [tree] The memory that applying it takes.
        flattening_bytes: The most that any tree takes besides, while it is put into the predictor.
        likely_leaks: As in `Summary`, of any tree.
    """

    setup: Setup
    context: Context
    trees: SpooledList[Nodes]
    bootstrap: Bootstrap | None = None
    boosting: Boosting | None = None
    quantiles: Quantiles | None = None
    nodes: int = 0
    tested: set[int] = field(default_factory=set)
    predictor_bytes: list[int] = field(default_factory=list)
    flattening_bytes: int = 0
    likely_leaks: dict[str, str] = field(default_factory=dict)

    @classmethod
    def start(cls, setup: Setup, context: Context, bootstrap: Bootstrap | None = None) -> "GrownEnsemble":
        """Return an ensemble that has no trees yet."""
        memory_bytes = context.resources.free * TREES_IN_MEMORY
        return cls(setup, context, SpooledList(memory_bytes, lambda: context.folder.local_scratch.path), bootstrap)

    def add(self, trees: Iterable[FinishedTree]) -> None:
        """Put the next trees aside."""
        for tree in trees:
            self.trees.append(tree.nodes)
            self.nodes += tree.grown_nodes
            self.tested |= tree.tested
            self.predictor_bytes.append(tree.predictor_bytes)
            self.flattening_bytes = max(self.flattening_bytes, tree.flattening_bytes)
            self.likely_leaks = tree.likely_leaks | self.likely_leaks

    def with_trees(self, trees: Iterable[Nodes], quantiles: Quantiles) -> "GrownEnsemble":
        """Return the forest with other trees, which have quantiles."""
        forest = GrownEnsemble.start(self.setup, self.context, self.bootstrap)
        forest.add(map(finished, trees))
        return replace(forest, quantiles=quantiles, nodes=self.nodes, likely_leaks=self.likely_leaks)

    @cached_property
    def model(self) -> Model:
        """The model, once all trees have been added."""
        schema, params = self.setup.schema, self.setup.params
        features = [each if n in self.tested else each.without_categories() for n, each in enumerate(schema.features)]
        settings = recorded(params | {"trees": len(self.trees) // self._per_round})
        model = Model(
            replace(schema, features=features), settings, self.trees, boosting=self.boosting, quantiles=self.quantiles
        )
        return model.with_smoothing(params["smoothing"])

    def scorable(self) -> Model:
        """Return the model with as many of its first rounds as the budget can apply to rows, and at least one."""
        workers, table, free = self.context.workers, self.setup.rows.table, self.context.resources.free
        if workers.share_memory:  # Keys and dictionaries may still be held.
            free = min(free, int(workers.ceiling) - resident_memory())
        categories = sum(each.categories.nbytes for each in self.model.features if each.categories)
        free -= _COPIES_OF_CATEGORIES * categories
        free -= max(table.data.source.task_bytes(len(table.codecs)), self.flattening_bytes)
        free //= 1 if workers.share_memory else _COPIES_ON_A_CLUSTER
        fitting = max(bisect(list(accumulate(self.predictor_bytes)), free) // self._per_round, 1) * self._per_round
        return self.model if fitting == len(self.trees) else replace(self.model, trees=self.trees[:fitting])

    @property
    def _per_round(self) -> int:
        return len(self.boosting.base_scores) if self.boosting else 1
