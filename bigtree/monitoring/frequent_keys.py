"""Count the commonest of any number of keys in bounded memory, with Misra and Gries's summary."""

from dataclasses import dataclass, field

import numpy as np

_MOST_KEYS = 1 << 17


@dataclass(frozen=True)
class FrequentKeys:
    """Some distinct integers, and how often each has occurred.

    Attributes:
        is_exact: Whether no key was dropped. If any was, each count is low by at most the total over `_MOST_KEYS`.
    """

    keys: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    counts: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    is_exact: bool = True

    @classmethod
    def of(cls, keys: np.ndarray) -> "FrequentKeys":
        """Count the keys of an array."""
        return cls(*np.unique(keys, return_counts=True))

    def __add__(self, other: "FrequentKeys") -> "FrequentKeys":
        keys, positions = np.unique(np.concatenate([self.keys, other.keys]), return_inverse=True)
        counts = np.bincount(positions, np.concatenate([self.counts, other.counts])).astype(np.int64)
        if len(keys) <= _MOST_KEYS:
            return FrequentKeys(keys, counts, self.is_exact and other.is_exact)
        counts -= np.partition(counts, -_MOST_KEYS - 1)[-_MOST_KEYS - 1]
        return FrequentKeys(keys[counts > 0], counts[counts > 0], is_exact=False)

    def commonest(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        """Return at most so many keys and their counts, the commonest first and then the lowest."""
        order = np.argsort(-self.counts, kind="stable")[:most]
        return self.keys[order], self.counts[order]
