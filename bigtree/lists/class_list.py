"""The class list: for every row, its leaf and its label, packed into one word of 1, 2 or 4 bytes.

    word = leaf << label_bits | label

Leaves are numbered from 0 within their level. A row whose leaf has closed carries the number `leaves`.
"""

from typing import NamedTuple

import numpy as np


class ClassList(NamedTuple):
    words: np.ndarray
    label_bits: int
    leaves: int

    @classmethod
    def empty(cls, rows: int, leaves: int, classes: int) -> "ClassList":
        return cls(np.empty(rows, word_type(leaves, classes)), (classes - 1).bit_length(), leaves)

    def wide_words(self, start: int, stop: int) -> np.ndarray:
        """A copy at full width, so that kernels which go in row order are compiled only once."""
        return self.words[start:stop].astype(np.uint32)


def word_type(leaves: int, classes: int) -> np.dtype:
    return np.min_scalar_type(((leaves + 1) << (classes - 1).bit_length()) - 1)
