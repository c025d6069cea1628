"""The state of growth between two levels."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bigtree.builder.sums.scales import FixedPointScales
from bigtree.lists.shard import Shard
from bigtree.tree.stats import Stats


@dataclass(frozen=True)
class Leaves:
    """All that growth knows of some leaves. It depends only on their rows and their ancestors.

    Attributes:
        stats: What the model will say of each leaf.
        sums: [leaf, statistic] The integers from which splits are scored.
        scales: The fixed-point scale of each leaf's sums.
        sizes: [leaf] Its rows in the class list. With `--count` they stand for more, which its statistics have.
        reach: [leaf] In regression, how far its most extreme value lies from its mean.
        seeds: [leaf] For its random draws, derived from the path to it.
        priority: [leaf] The lowest gain on that path, which says when best-first growth gets there.
        bounds: [leaf, 2] Those of the monotonic constraints.
        idle_splits: [leaf] With a patience, how many splits in a row above it do not pay by themselves.
    """

    stats: Stats
    sums: np.ndarray
    scales: FixedPointScales
    sizes: np.ndarray
    reach: np.ndarray
    seeds: np.ndarray
    priority: np.ndarray
    bounds: np.ndarray
    idle_splits: np.ndarray

    def __len__(self) -> int:
        return len(self.stats)

    def __getitem__(self, leaves: np.ndarray) -> "Leaves":
        return Leaves(
            self.stats[leaves],
            self.sums[leaves],
            self.scales.take(leaves),
            self.sizes[leaves],
            self.reach[leaves],
            self.seeds[leaves],
            self.priority[leaves],
            self.bounds[leaves],
            self.idle_splits[leaves],
        )


class Measured(NamedTuple):
    """What measuring finds of some leaves, as `Leaves` describes it."""

    stats: Stats
    sums: np.ndarray
    scales: FixedPointScales
    sizes: np.ndarray
    reach: np.ndarray


class Routed(NamedTuple):
    """The rows of a level's split leaves, after they were sent to the children.

    Attributes:
        shard: Its leaves are the children, and then one for the missing rows of each split that shares them.
        counts: [leaf, label] The rows.
        below: [split] The highest key on the left of its cut.
        measured: The children, if routing has measured them too.
    """

    shard: Shard
    counts: np.ndarray
    below: np.ndarray
    measured: Measured | None = None


class Roots(NamedTuple):
    """The leaves from which a shard grows.

    Attributes:
        depth: Their depth in the whole tree.
        top_priorities: With a limit on leaves, the highest priorities of the splits so far, in rising order.
    """

    leaves: Leaves
    depth: int
    top_priorities: np.ndarray


@dataclass(frozen=True)
class Level:
    """The leaves of one depth in one shard. Siblings are neighbours, in the order of their parents.

    Attributes:
        shard: The rows, with a class list that names these leaves.
        top_priorities: As in `Roots`.
        open: [slot] The leaves that may be split. A leaf's place in this array is its slot.
        parents: [leaf] Its parent among the leaves of the level before. It is empty in a shard's first level.
        in_pairs: Whether each parent's rows went to two children, and none was copied.
        nodes: How many nodes have grown in this shard so far.
        drawn: [slot, place] The columns to scan, in rising order, if they were drawn.
    """

    shard: Shard
    leaves: Leaves
    depth: int
    top_priorities: np.ndarray
    open: np.ndarray
    parents: np.ndarray
    in_pairs: bool
    nodes: int
    drawn: np.ndarray | None = None

    @classmethod
    def first(cls, shard: Shard, roots: Roots, may_split: np.ndarray) -> "Level":
        """Return the first level of a shard, given [leaf] whether it is open."""
        return cls(shard, *roots, np.flatnonzero(may_split), np.arange(0), in_pairs=False, nodes=shard.leaves)

    def closed(self) -> "Level":
        """Return the level with no leaf open."""
        return replace(self, open=self.open[:0])

    def only(self, slots: np.ndarray) -> "Level":
        """Return the level with only some slots open."""
        return replace(self, open=self.open[slots], drawn=None if self.drawn is None else self.drawn[slots])

    def drawing(self, column: int) -> "Level":
        """Return the level with only the leaves open that scan a column."""
        return self if self.drawn is None else self.only(np.flatnonzero((self.drawn == column).any(axis=1)))

    def slots_by_column(self, columns: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the slots that drew each column, side by side, and where each column's start and the last's end."""
        assert self.drawn is not None
        drawn = self.drawn.ravel().astype(np.min_scalar_type(columns))  # Narrow integers are sorted by radix.
        offsets = np.append(0, np.bincount(drawn, minlength=columns).cumsum())
        return drawn.argsort(kind="stable") // self.drawn.shape[1], offsets

    def roots(self, leaves: np.ndarray) -> Roots:
        """Return some of the leaves as the roots of a new shard."""
        return Roots(self.leaves[leaves], self.depth, self.top_priorities)

    @property
    def leaf_to_slot(self) -> np.ndarray:
        """[leaf] Its slot. Closed leaves share one more slot, and so do closed rows, in a last element."""
        slots = np.full(len(self.leaves) + 1, len(self.open), np.uint32)
        slots[self.open] = np.arange(len(self.open))
        return slots

    @property
    def sizes(self) -> np.ndarray:
        """[leaf] Its rows in the class list."""
        return self.leaves.sizes

    @property
    def open_rows(self) -> int:
        """The number of rows in open leaves."""
        return int(self.sizes[self.open].sum())
