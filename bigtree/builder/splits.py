"""Splits in terms of keys, one for each leaf of a level.

A row goes left if its key is below the `cut` or is listed. A numeric split lists nothing, and a subset has the
cut 0. The cut `BEYOND` parts the rows that have a value from those that lack one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

SPLIT = np.dtype(
    [
        ("score", np.float64),  # minus infinity where the leaf has no split
        ("cut", np.uint64),
        ("first_listed", np.int64),
        ("listed", np.int32),  # how many keys
        ("column", np.int32),
        ("missing_left", np.bool_),
    ],
    align=True,
)
_NO_KEYS = np.empty(0, np.uint32)


class Splits(NamedTuple):
    records: np.ndarray
    listed: np.ndarray = _NO_KEYS  # the keys of all subsets, each subset in order

    @classmethod
    def none(cls, leaves: int, column: int = 0) -> "Splits":
        records = np.zeros(leaves, SPLIT)
        records["score"], records["column"] = -np.inf, column
        return cls(records)

    @classmethod
    def joined(cls, parts: Sequence["Splits"]) -> "Splits":
        records = np.concatenate([part.records for part in parts], dtype=SPLIT)
        starts = np.cumsum([0] + [len(part.listed) for part in parts[:-1]])
        records["first_listed"] += np.repeat(starts, [len(part.records) for part in parts])
        return cls(records, np.concatenate([part.listed for part in parts]))

    @property
    def found(self) -> np.ndarray:
        return self.records["score"] > -np.inf

    def take(self, indices: np.ndarray) -> "Splits":
        records = self.records.take(indices)
        sizes = records["listed"]
        starts = np.cumsum(sizes) - sizes
        places = np.repeat(records["first_listed"] - starts, sizes) + np.arange(sizes.sum())
        records["first_listed"] = starts
        return Splits(records, self.listed[places])


def best_of(candidates: Sequence[tuple[np.ndarray, Splits]], leaves: int) -> Splits:
    """Each leaf's winner among (leaves, their splits). Ties go to the earlier column, then to the lower cut."""
    candidates = [(np.arange(leaves), Splits.none(leaves)), *candidates]
    owners = np.concatenate([owners for owners, _ in candidates])
    splits = Splits.joined([splits for _, splits in candidates])
    scores, top = splits.records["score"], np.full(leaves, -np.inf)
    np.maximum.at(top, owners, scores)
    tied = np.flatnonzero(scores == top[owners])
    rivals = splits.records.take(tied)
    ranked = tied[np.lexsort([rivals["missing_left"], rivals["cut"], rivals["column"], owners[tied]])]
    return splits.take(ranked[np.searchsorted(owners[ranked], np.arange(leaves))])
