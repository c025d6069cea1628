"""A tally of weights by key, which stays bounded where the keys are probabilities that nearly all differ."""

from functools import cached_property

import numpy as np

from bigtree.runtime.kernels.jit import loop

_MOST_KEYS = 1 << 17
_KEPT_BITS = 13
_NEGLIGIBLE = 2.0**-53
_FIRST_PLACES = 1 << 6
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


class WeightsByKey:
    """The total weight of the rows for each value of some key, in a hash table.

    Attributes:
        size: How many different keys there are.
    """

    def __init__(self) -> None:
        self._table, self.size = np.zeros((_FIRST_PLACES, 2)), 0

    @property
    def keys(self) -> np.ndarray:
        """The different keys, in order."""
        return self._in_order[0]

    @property
    def weights(self) -> np.ndarray:
        """The weight of each of `keys`."""
        return self._in_order[1]

    def add(self, keys: np.ndarray, weights: np.ndarray) -> None:
        """Add rows with these [row] keys and weights, which are above 0."""
        self._insert(keys, weights)

    def merge(self, other: "WeightsByKey") -> None:
        """Add all of another's weights."""
        self.add(*other._entries())

    @cached_property
    def _in_order(self) -> np.ndarray:
        entries = self._entries()
        return entries.take(entries[0].argsort(), axis=1)

    def _entries(self) -> np.ndarray:
        """Return the keys and the weights, in no order."""
        return self._table[self._table[:, 1] > 0].T

    def _insert(self, keys: np.ndarray, weights: np.ndarray) -> None:
        vars(self).pop("_in_order", None)
        keys, weights = keys + 0.0, weights + 0.0  # These are new arrays of doubles, without -0.0.
        while True:
            done, self.size = _fill(keys, weights, self._table, self.size)
            if done == len(keys):
                return
            keys, weights = keys[done:], weights[done:]
            self._rebuild(2 * len(self._table), *self._entries())

    def _rebuild(self, places: int, keys: np.ndarray, weights: np.ndarray) -> None:
        self._table, self.size = np.zeros((places, 2)), 0
        self._insert(keys, weights)


class WeightsByProbability(WeightsByKey):
    """The total weight of the rows for each probability.

    Once there are too many, all are rounded, and so are those that follow. The keys that result do not depend on how
    the rows were divided.
    """

    _is_rounded = False

    def add(self, keys: np.ndarray, weights: np.ndarray) -> None:
        """Add rows with these [row] probabilities and weights."""
        super().add(_rounded(keys) if self._is_rounded else keys, weights)
        if self.size > _MOST_KEYS:
            self._round()

    def merge(self, other: WeightsByKey) -> None:
        """Add all of another's weights."""
        assert isinstance(other, WeightsByProbability)
        self.round_alike(other)
        super().merge(other)

    def round_alike(self, other: "WeightsByProbability") -> None:
        """Round both tallies if either is rounded, so that equal probabilities have equal keys."""
        if self._is_rounded or other._is_rounded:
            self._round()
            other._round()

    def _round(self) -> None:
        if not self._is_rounded:
            self._is_rounded, (keys, weights) = True, self._entries()
            self._rebuild(len(self._table) // 2, _rounded(keys), weights)


@loop
def _fill(keys: np.ndarray, weights: np.ndarray, table: np.ndarray, size: int) -> tuple[int, int]:
    """Add rows to a table [place, key or weight] until it is 3/4 full. Return how many were added, and its new size.

    A place without weight is free. The hash depends on the number of places, since the keys of a larger table would
    otherwise arrive in an order that crowds them together.
    """
    places, last = np.uint64(len(table)), np.uint64(len(table) - 1)
    for row in range(len(keys)):
        if 4 * size >= 3 * len(table):
            return row, size
        bits = (np.float64(keys[row]).view(np.uint64) + places) * _GOLDEN_RATIO
        place = ((bits ^ bits >> np.uint64(32)) * _GOLDEN_RATIO >> np.uint64(32)) & last
        while table[place, 1] and table[place, 0] != keys[row]:
            place = place + np.uint64(1) & last
        size += table[place, 1] == 0
        table[place, 0], table[place, 1] = keys[row], table[place, 1] + weights[row]
    return len(keys), size


def _rounded(probabilities: np.ndarray) -> np.ndarray:
    """Return probabilities with `_KEPT_BITS` significant bits of their distance from 0 or from 1, whichever is less."""
    distance = np.minimum(probabilities, 1 - probabilities)
    fraction, exponent = np.frexp(distance * (distance >= _NEGLIGIBLE))
    distance = np.ldexp(np.rint(np.ldexp(fraction, _KEPT_BITS)), exponent - _KEPT_BITS)
    return np.where(probabilities > 0.5, 1 - distance, distance)
