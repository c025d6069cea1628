"""The class list: for every row, its leaf and its label, packed into one word of 2 or 4 bytes.

    word = leaf << label_bits | label

Leaves are numbered from 0 within their level. A row whose leaf has closed carries the number `leaves`.
Rows that have an outcome need no label, and then a word is just a leaf.
"""

import numpy as np

from bigtree.jit import kernel

_LANES = 4


def word_type(leaves: int, label_bits: int) -> np.dtype:
    return np.dtype(np.uint16 if (leaves + 1) << label_bits <= 2**16 else np.uint32)


@kernel
def group_rows(
    words: np.ndarray, label_bits: int, leaf_to_group: np.ndarray, groups: int
) -> tuple[np.ndarray, np.ndarray]:
    """Rows in order of their leaf's group, and where each group starts. The group numbered `groups` is dropped."""
    # Stretches of the rows take turns, since neighbours mostly share a counter and would wait for each other.
    bits, length = np.uint64(label_bits), -(-len(words) // _LANES)
    cursors, offsets = np.zeros((_LANES, groups + 1), np.uint32), np.zeros(groups + 2, np.int64)
    for first in range(length):
        for lane in range(_LANES):
            row = np.uint64(first + lane * length)
            if row < np.uint64(len(words)):
                cursors[lane, leaf_to_group[words[row] >> bits]] += 1
    for group in range(groups + 1):
        offsets[group + 1] = offsets[group]
        for lane in range(_LANES):
            cursors[lane, group], offsets[group + 1] = offsets[group + 1], offsets[group + 1] + cursors[lane, group]
    rows = np.empty(len(words), np.uint32)
    for first in range(length):
        for lane in range(_LANES):
            row = np.uint64(first + lane * length)
            if row < np.uint64(len(words)):
                group = leaf_to_group[words[row] >> bits]
                place = cursors[lane, group]
                rows[place], cursors[lane, group] = row, place + 1
    return rows[: offsets[groups]], offsets[: groups + 1]
