"""Sums in two limbs, for the means and variances that a model keeps. They are finer than those of the search."""

from typing import NamedTuple

import numpy as np

from bigtree.builder.sums.layout import SumsLayout
from bigtree.builder.sums.scales import SUM_BITS, Extent, scale_below_one
from bigtree.runtime.kernels.jit import inlined


class LimbScales(NamedTuple):
    """The fixed point of sums in two limbs, which is each leaf's own.

    Attributes:
        origins: As in `Extent`.
        value: [leaf, target] What brings the values below 1.
        weight: [leaf] What brings the weights below 1.
        limb: [leaf] Each sum has a whole and a fractional limb, both in units of 1 / this.
    """

    origins: np.ndarray
    value: np.ndarray
    weight: np.ndarray
    limb: np.ndarray

    @classmethod
    def of(cls, layout: SumsLayout, extent: Extent) -> "LimbScales":
        """Return the scales for leaves of this extent."""
        value = scale_below_one(extent.distances_from(extent.origins))
        weight = scale_below_one(extent.highs[:, -1]) if layout.weighted else np.ones(len(value))
        return cls(extent.origins, value, weight, np.ldexp(1.0, np.minimum(SUM_BITS - np.frexp(extent.rows)[1], 52)))

    def joined(self, limbs: np.ndarray) -> np.ndarray:
        """Return the sums [leaf, target, sum] that have these limbs [leaf, target, 2 × sum]."""
        limb = self.limb[:, None, None]
        return (limbs[:, :, ::2] + limbs[:, :, 1::2] / limb) / limb

    def unit_of_squares(self, weights: np.ndarray) -> np.ndarray:
        """Return [leaf] what turns a sum of squared weights into that of `Stats.squares`, given the leaf's weight."""
        return 1 / self.weight / (weights * self.weight)


@inlined
def add_to_limbs(limbs: tuple[int, int], number: float, limb: float) -> tuple[int, int]:
    """Return two limbs with a number added that is below 1."""
    whole = int(number * limb)
    return limbs[0] + whole, limbs[1] + int((number * limb - whole) * limb)


@inlined
def add_powers(limbs: np.ndarray, factor: float, value: float, limb: float) -> None:
    """Add a factor times the powers 0, 1 and 2 of a value to three sums, which have two of the limbs each."""
    for place in range(0, 6, 2):
        limbs[place], limbs[place + 1] = add_to_limbs((limbs[place], limbs[place + 1]), factor, limb)
        factor *= value


@inlined
def scaled_weight(layout: SumsLayout, outcomes: np.ndarray, entry: int, scale: float) -> float:
    """Return a row's weight, below 1 if weights differ."""
    return outcomes[-1, entry] * scale if layout.weighted else 1.0


@inlined
def count_at(layout: SumsLayout, outcomes: np.ndarray, entry: int) -> float:
    """Return for how many rows an entry stands."""
    return outcomes[layout.targets, entry] if layout.counted else 1.0


@inlined
def squared_weight(layout: SumsLayout, outcomes: np.ndarray, entry: int, weight: float) -> float:
    """Return the sum of the squared weights of an entry's copies, given the weight of all of them."""
    return weight * weight / outcomes[layout.targets, entry] if layout.counted else weight * weight
