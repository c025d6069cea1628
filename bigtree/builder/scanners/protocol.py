"""What the level loop asks of a scanner."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from bigtree.builder.level import Level, Routed
from bigtree.builder.splits.records import Splits
from bigtree.lists.rounded_keys import RoundedColumns
from bigtree.runtime.workers import Distributed


class Scan(NamedTuple):
    """What a scanner has found in one level. Routing may take either kind of keys in place of the blocks' own.

    Attributes:
        candidates: The best split of each open leaf in each candidate group.
        entry_keys: [entry] In a shard of one block, the key of the column that has the best split of the entry's leaf.
        rounded_keys: For each block, those of some columns.
        route: What returns the children of some leaves, given their splits, if the scanner routes the rows itself.
    """

    candidates: Splits
    entry_keys: np.ndarray | None = None
    rounded_keys: Distributed[RoundedColumns] | None = None
    route: Callable[[np.ndarray, Splits], Routed] | None = None


class Scanner(Protocol):
    """Finds the best splits of a shard's open leaves. It is shown the levels in order."""

    def scan(self, level: Level) -> Scan:
        """Return the best splits of the open leaves."""

    def suits(self, level: Level) -> bool:
        """Return False once the open leaves are better off in shards of their own."""
