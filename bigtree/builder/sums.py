"""How a set of rows is summed up: in a vector of integers, so that no order of the rows can change it.

With one class to a row and no weights, the **lines** of the vector are the class counts, and a row is **counted** by
its label. Otherwise the lines are

    rows, [weight,] the weight of each class of each target
    rows, [weight,] weight × value of each target, weight × the mean square of the values

and a row adds 1 to the first line and its **parts** to some others: `part = amount << LINE_BITS | line`.

Amounts are in fixed point. Each leaf has a **frame** that fits its own weights and values into the bits that its
rows leave room for, so that neither an offset nor an outlier elsewhere costs it precision.
"""

from typing import NamedTuple

import numpy as np

from bigtree.jit import kernel, prefetch, step

LINE_BITS = 14
LINE_MASK = (1 << LINE_BITS) - 1
# A frame is a row of powers of two, and then the value that stands for 0 in each target.
WEIGHT_SCALE, VALUE_SCALE, FINENESS, ORIGINS = range(4)
NO_PARTS = np.empty((0, 0), np.int64)

_AMOUNT_BITS, _SUM_BITS = 62 - LINE_BITS, 61
_FEW_ROWS, _BITS_FOR_FEW = 256, 44  # Few rows often make equal scores, which rounding must not part.
_LARGEST_EXPONENT, _LOOK_AHEAD = 900, 32


class Layout(NamedTuple):
    regression: bool
    weighted: bool
    targets: int
    width: int  # lines for each target
    first: int  # the first target's first line; 0 if rows are counted
    lines: int
    parts: int

    @classmethod
    def of(cls, classes: list[int] | None, targets: int, weighted: bool) -> "Layout":
        regression, width = classes is None, max(classes or [1])
        summed = regression or weighted or targets > 1
        first, parts = summed * (1 + weighted), summed * (weighted + targets + regression)
        return cls(regression, weighted, targets, width, first, first + targets * width + regression, parts)

    @property
    def label_bits(self) -> int:
        return 0 if self.parts else (self.width - 1).bit_length()

    @property
    def outcome_bytes(self) -> int:
        return 8 * (self.targets + self.weighted) if self.parts else 0

    def cell_type(self, rows: int) -> np.dtype:
        return np.dtype(np.int64 if self.parts or rows >= 2**31 else np.int32)


@step
def rows_in(layout: Layout, sums: np.ndarray) -> int:
    rows = np.int64(sums[0])
    for line in range(1, 1 if layout.parts else layout.lines):
        rows += sums[line]
    return int(rows)


@step
def weight_in(layout: Layout, sums: np.ndarray) -> int:
    return sums[1] if layout.weighted else rows_in(layout, sums)


@step
def move(sums: np.ndarray, other: np.ndarray, sign: int) -> None:
    for line in range(len(other)):
        sums[line] += sign * other[line]


def frames_for(
    layout: Layout, rows: np.ndarray, lows: np.ndarray, highs: np.ndarray, parents: np.ndarray
) -> np.ndarray:
    """From each leaf's extremes. Its parent's frame is kept while it is fine enough, as subtraction needs that."""
    room = _SUM_BITS - np.frexp(rows)[1]
    bits, frames = np.minimum(room, _AMOUNT_BITS), np.ones((len(rows), ORIGINS + layout.targets * layout.regression))
    if layout.weighted:
        frames[:, WEIGHT_SCALE] = np.ldexp(below_one(highs[:, -1]), bits)
    if layout.regression:
        frames[:, ORIGINS:] = lows[:, : layout.targets]
        frames[:, VALUE_SCALE] = below_one((highs - lows)[:, : layout.targets].max(axis=1))
        frames[:, FINENESS] = 1 if layout.weighted else np.ldexp(1.0, bits)
    if len(parents):
        lost = (np.frexp(frames[:, :ORIGINS])[1] - np.frexp(parents[:, :ORIGINS])[1]).sum(axis=1)
        fine_enough = bits - lost >= np.where(rows < _FEW_ROWS, _BITS_FOR_FEW, room * 2 // 3)
        frames[fine_enough] = parents[fine_enough]
    return frames


def below_one(numbers: np.ndarray) -> np.ndarray:
    """The powers of two that bring these numbers to just below 1."""
    return np.ldexp(1.0, np.minimum(-np.frexp(numbers)[1], _LARGEST_EXPONENT))


def all_parts(layout: Layout, frames: np.ndarray, words: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    return parts_of(layout, frames, words, outcomes, np.arange(len(words), dtype=np.uint32))


@kernel
def parts_of(
    layout: Layout, frames: np.ndarray, words: np.ndarray, outcomes: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """[row, part] for some rows. Those of closed leaves get parts that mean nothing."""
    parts = np.empty((len(rows), layout.parts), np.int64)
    for i in range(len(rows)):
        prefetch(outcomes, rows[min(i + _LOOK_AHEAD, len(rows) - 1)] * outcomes.shape[1])
        write_parts(
            layout, frames, np.uint64(min(words[rows[i]], len(frames) - 1)), outcomes, rows[i], parts, np.uint64(i)
        )
    return parts


@step
def write_parts(
    layout: Layout,
    frames: np.ndarray,
    leaf: np.uint64,
    outcomes: np.ndarray,
    row: int,
    parts: np.ndarray,
    place: np.uint64,
) -> None:
    weight, first = 1.0, int(layout.weighted)
    if layout.weighted:
        weight = max(1.0, np.rint(outcomes[row, layout.targets] * frames[leaf, WEIGHT_SCALE]))
        parts[place, 0] = np.int64(weight) << LINE_BITS | 1
    if not layout.regression:
        for target in range(layout.targets):
            line = layout.first + target * layout.width + np.int64(outcomes[row, target])
            parts[place, first + target] = np.int64(weight) << LINE_BITS | line
        return
    full, squares = weight * frames[leaf, FINENESS], 0.0
    for target in range(layout.targets):
        value = (outcomes[row, target] - frames[leaf, ORIGINS + target]) * frames[leaf, VALUE_SCALE]
        parts[place, first + target] = np.int64(np.rint(value * full)) << LINE_BITS | layout.first + target
        squares += value * value
    # Squares only serve as a bound, so they are rounded up, by more than the rounding of the amounts can add.
    parts[place, layout.parts - 1] = np.int64(squares * full * (1 / layout.targets)) + 3 << LINE_BITS | layout.lines - 1
