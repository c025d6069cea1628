"""What is to be grown: the columns, how splits are judged and chosen, and when a leaf stays one."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bigtree.builder import c45
from bigtree.builder.attribute import NUMERIC, Attribute
from bigtree.builder.level import Leaves
from bigtree.builder.splits.params import SplitParams
from bigtree.builder.statistics.base import Statistics
from bigtree.builder.sums.layout import SumsLayout
from bigtree.builder.sums.totals import make_totals
from bigtree.lists.class_list import COPY_BITS
from bigtree.lists.keys import Codec
from bigtree.pruning.mdl import MdlPruner
from bigtree.pruning.pruner import Pruner
from bigtree.tree.criteria import CRITERIA
from bigtree.tree.evidence import evidence_unit

# In memory, histograms are quicker than lists for columns of so few bins, if there are so many such columns.
_FEW_BINS, _FEWEST_WITHOUT_LISTS = 8, 3


class Limits(NamedTuple):
    """When a leaf is not split, and what its split may use.

    Attributes:
        depth: The greatest depth.
        split_rows: The fewest rows of a leaf that is split.
        leaf_rows, leaf_weight: The fewest rows and the least weight of a child.
        weighted_drop: The least drop in impurity, times the leaf's weight, as `min_impurity_decrease` sets it.
        impurity_drop: The least drop in impurity, as `min_gain` sets it.
        top_share: A leaf whose commonest class has this share is not split.
        patience: A leaf below so many idle splits in a row is not split, unless this is 0.
        leaves: The most leaves of a tree that is grown best-first.
        columns: How many columns are drawn for each leaf to choose from.
        row_gain: Under squared error, the most that a leaf's most extreme row may gain by itself, in variances. Each
            side must be heavy enough for that, so that no split wins by peeling off an outlier.
    """

    depth: float = math.inf
    split_rows: int = 2
    leaf_rows: int = 1
    leaf_weight: float = 0
    weighted_drop: float = 0
    impurity_drop: float = 0
    top_share: float = 1
    patience: int = 0
    leaves: int | None = None
    columns: int | None = None
    row_gain: float = math.inf


@dataclass(frozen=True)
class Problem:
    """All that decides which tree grows from some rows.

    Attributes:
        attributes: The feature columns.
        criterion: Its name in `CRITERIA`.
        choice: How the winner among the columns' best splits is chosen, as a name in `choice.CHOICES`.
        unit_weight: The weight that C4.5 counts as one row.
        pruner: Prunes subtrees as they are finished, and closes leaves that it would prune anyway.
        mdl: With a patience, this says which splits are idle: they do not pay by themselves.
        random_codecs: The columns' codecs, if each column offers one random split and not its best.
        is_forest: Whether several trees may grow from one shard, whose class list then repeats rows.
        weighs_evidence: Whether growth allows for outliers, rare classes and unequal weights, as `evidence.py` does.
        draw_noise: By how much a bootstrap's copies multiply the variance of a leaf's sums.
    """

    attributes: list[Attribute]
    criterion: str
    split_params: SplitParams
    limits: Limits = field(default_factory=Limits)
    choice: str = "gain"
    unit_weight: float = 1
    pruner: Pruner = field(default_factory=Pruner)
    mdl: MdlPruner | None = None
    random_codecs: list[Codec] | None = None
    is_forest: bool = False
    weighs_evidence: bool = False
    draw_noise: float = 1

    @property
    def statistics(self) -> Statistics:
        """The kind of statistics."""
        return self.split_params.statistics

    @property
    def layout(self) -> SumsLayout:
        """The layout of the sums."""
        return self.split_params.layout

    @cached_property
    def directions(self) -> np.ndarray:
        """Each column's direction."""
        return np.array([attribute.direction for attribute in self.attributes])

    @cached_property
    def has_list(self) -> np.ndarray:
        """[column] Whether it gets a sorted list in a shard in memory."""
        is_numeric = np.array([attribute.kind == NUMERIC for attribute in self.attributes])
        has_few_values = is_numeric & [attribute.bins <= _FEW_BINS for attribute in self.attributes]
        return is_numeric & ~has_few_values if has_few_values.sum() >= _FEWEST_WITHOUT_LISTS else is_numeric

    @property
    def candidate_groups(self) -> int:
        """How many candidates a leaf has: one for each column, or one for all."""
        return len(self.attributes) if self.split_params.by_column else 1

    @property
    def draws_first(self) -> bool:
        """Whether each leaf's columns are drawn before the scan. If not, any draw comes after it."""
        return self.limits.columns is not None and not self.split_params.by_column

    @property
    def scanned_share(self) -> float:
        """The share of the columns that a leaf mostly scans."""
        return (self.limits.columns or 0) / len(self.attributes) if self.draws_first else 1

    @property
    def scans_ranks(self) -> bool:
        """Whether a shard in memory is scanned by its ranks, and not by dividing sorted lists."""
        return self.draws_first and not self.random_codecs

    @property
    def copy_bits(self) -> int:
        """The bits of an entry that count its row's copies. Without them, each copy has an entry."""
        return COPY_BITS if self.is_forest and not (self.layout.row_stats or self.random_codecs) else 0

    @property
    def charges_for_cuts(self) -> bool:
        """Whether C4.5's deduction for many cuts applies."""
        return self.split_params.c45 and self.choice == "ratio"

    @property
    def has_bounds(self) -> bool:
        """Whether bounds may rule cuts out. They may not in C4.5, which needs to count all cuts."""
        return self.split_params.has_bounds and not self.split_params.c45

    def may_split(self, leaves: Leaves, depth: int) -> np.ndarray:
        """Return [leaf] whether the limits allow a split of it, and one could be worth keeping."""
        stats, limits = leaves.stats, self.limits
        allowed = (stats.rows >= max(limits.split_rows, 2 * limits.leaf_rows)) & stats.impurity.any(axis=1)
        allowed &= (leaves.sizes > 1) & (stats.weight >= 2 * limits.leaf_weight) & (depth < limits.depth)
        if limits.patience:
            allowed &= leaves.idle_splits < limits.patience
        if limits.top_share < 1:
            allowed &= stats.value.max(axis=2).min(axis=1) / stats.weight < limits.top_share
        allowed[allowed] = ~self.pruner.hopeless(stats[allowed])
        return allowed

    def totals(self, leaves: Leaves, some: np.ndarray) -> np.ndarray:
        """Return the totals of some of the leaves, as `sums.totals` describes them."""
        ample_weight, least, unit = c45.ample_weight(self.unit_weight), self.limits.leaf_weight, 0
        if self.weighs_evidence:
            stats = leaves.stats[some]
            unit = evidence_unit(stats, CRITERIA[self.criterion]) * self.draw_noise
            if self.limits.row_gain < math.inf:
                one_row = np.minimum(unit * leaves.reach[some] ** 2 / stats.impurity.mean(axis=1), stats.weight)
                least = np.maximum(least, one_row / self.limits.row_gain)
        sums, scales = leaves.sums[some], leaves.scales.take(some)
        return make_totals(sums, scales, self.limits.leaf_rows, least, ample_weight, leaves.bounds[some], unit)

    def branches(self, records: np.ndarray) -> np.ndarray:
        """Return [split] how many children it makes."""
        return np.maximum(records["listed"] * self.split_params.multiway, 2)
