"""The class list: for every row, its leaf and its label, packed into one word of 2 or 4 bytes.

    word = leaf << label_bits | label

Leaves are numbered from 0 within their level. A row whose leaf has closed carries the number `leaves`.
Rows that have an outcome need no label, and then a word is just a leaf.
"""

import numpy as np

from bigtree.jit import kernel


def word_type(leaves: int, label_bits: int) -> np.dtype:
    return np.dtype(np.uint16 if (leaves + 1) << label_bits <= 2**16 else np.uint32)


@kernel
def group_rows(
    words: np.ndarray, label_bits: int, leaf_to_group: np.ndarray, groups: int
) -> tuple[np.ndarray, np.ndarray]:
    """Rows in order of their leaf's group, and where each group starts. The group numbered `groups` is dropped."""
    bits, offsets = np.uint64(label_bits), np.zeros(groups + 2, np.int64)
    sizes = offsets[1:]
    for word in words:
        sizes[leaf_to_group[word >> bits]] += 1
    cursors, rows = np.empty(groups + 1, np.uint32), np.empty(len(words), np.uint32)
    for group in range(groups + 1):
        cursors[group] = offsets[group]
        offsets[group + 1] += offsets[group]
    for row in range(len(words)):
        group = leaf_to_group[words[row] >> bits]
        rows[cursors[group]] = row
        cursors[group] += 1
    return rows[: offsets[groups]], offsets[: groups + 1]
