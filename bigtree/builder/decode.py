"""From a tree over keys to one over the columns' own values."""

from collections.abc import Sequence

import numpy as np

from bigtree.builder.criteria import impurity
from bigtree.builder.growth import Growth
from bigtree.lists.keys import BEYOND, CategoryCodec, Codec, FloatCodec
from bigtree.tree.nodes import Categories, Nodes

_DIGITS = {4: 7, 8: 15}  # that a float of so many bytes is good for


def decode(tree: Growth, codecs: Sequence[Codec], criterion: str) -> Nodes:
    records, size, inner = tree.splits.records, len(tree.counts), np.flatnonzero(tree.inner)
    feature, test, missing = np.full(size, -1, np.int32), np.full(size, None), np.zeros(size, np.int32)
    feature[inner], missing[inner] = records["column"], ~records["missing_left"]
    for column in np.unique(records["column"]):
        codec, splits = codecs[column], np.flatnonzero((records["column"] == column) & (records["cut"] != BEYOND))
        if isinstance(codec, CategoryCodec):
            subsets = tree.splits.take(splits)
            values = codec.decode(subsets.listed).tolist()
            for node, first, length in zip(
                inner[splits], *(subsets.records[f] for f in ("first_listed", "listed")), strict=True
            ):
                test[node] = Categories([values[first : first + length], []], otherwise=1)
        else:
            low, high = codec.decode(tree.below[splits]), codec.decode(records["cut"][splits])
            test[inner[splits]] = (
                _halfway(low, high, codec.width) if isinstance(codec, FloatCodec) else (low + high) // 2
            )
    impurities = np.concatenate([impurity(criterion, each) for each in np.array_split(tree.counts, size // 256 + 1)])
    return Nodes(tree.counts, tree.shape.branches, impurities, feature, test, missing, np.zeros(size, bool))


def _halfway(low: np.ndarray, high: np.ndarray, width: int) -> np.ndarray:
    """Thresholds with low <= threshold < high. Rounding makes the one between 4.9 and 5 read as 4.95."""
    with np.errstate(invalid="ignore"):
        middle = low / 2 + high / 2
    rounded = np.array([float(f"{value:.{_DIGITS[width]}g}") for value in middle.tolist()])
    return np.select([(low < each) & (each < high) for each in (rounded, middle)], [rounded, middle], low) + 0.0
