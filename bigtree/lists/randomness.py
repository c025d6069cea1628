"""Random choices that are pure functions of a seed and an item, so that the order of work cannot change them."""

from typing import TypeVar

import numpy as np
import pyarrow as pa
import xxhash

from bigtree.data.types import to_plain
from bigtree.data.values import normalized
from bigtree.runtime.jit import step

Bits = TypeVar("Bits", np.ndarray, np.uint64)

_ROUNDS = 4
_STEP, _FIRST_FACTOR, _SECOND_FACTOR = map(np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))


def splitmix64(seeds: np.ndarray | int, numbers: np.ndarray | int) -> np.ndarray:
    """Return 64 random bits for each pair of a seed and a number. The two arguments are broadcast together."""
    seeds, numbers = (np.atleast_1d(values).astype(np.uint64) for values in (seeds, numbers))
    return _splitmix64(seeds, numbers)


def _splitmix64(seed: Bits, number: Bits) -> Bits:
    bits = seed + (number + np.uint64(1)) * _STEP
    bits = (bits ^ bits >> np.uint64(30)) * _FIRST_FACTOR
    bits = (bits ^ bits >> np.uint64(27)) * _SECOND_FACTOR
    return bits ^ bits >> np.uint64(31)


random_bits = step(_splitmix64)  # the same for one pair of uint64, inside a kernel


def shuffled(positions: np.ndarray, sizes: np.ndarray | int, seed: int) -> np.ndarray:
    """Return where each position goes in a random permutation of `range(size)`, without building the permutation.

    `sizes` is one size for all positions, or a size for each.
    """
    positions, sizes = positions.astype(np.uint64), np.broadcast_to(sizes, len(positions)).astype(np.uint64)
    bit_lengths = np.frexp(sizes)[1].astype(np.uint64)
    half_bits = (bit_lengths + 1) // 2
    outside = np.arange(len(positions))
    # A Feistel network permutes a power of four positions. It is applied again to results that are too large.
    while len(outside):
        bits = half_bits[outside]
        mask = (np.uint64(1) << bits) - 1
        high, low = positions[outside] >> bits, positions[outside] & mask
        for key in splitmix64(seed, np.arange(_ROUNDS)):
            high, low = low, high ^ splitmix64(key, low) & mask
        positions[outside] = high << bits | low
        outside = outside[positions[outside] >= sizes[outside]]
    return positions.astype(np.int64)


def fingerprints(array: pa.Array) -> np.ndarray:
    """Return a 64-bit hash of each value, which does not depend on the array's other values. Missing values get 0."""
    encoded = normalized(array).dictionary_encode()
    hashes = [xxhash.xxh3_64_intdigest(str(value).encode()) for value in to_plain(encoded.dictionary)]
    return np.array([*hashes, 0], np.uint64)[encoded.indices.fill_null(-1).to_numpy()]
