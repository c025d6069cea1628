"""Count: class histograms of every open leaf over a column's ranges.

`histogram[slot, class, range]` is the number of rows in that range *or a lower one*. A **slot** is a leaf's place
among the open leaves.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bigtree.builder.level import Level
from bigtree.jit import kernel, loop
from bigtree.lists.attribute_list import AttributeList
from bigtree.lists.shard import Shard


class Census(NamedTuple):
    """Which leaves are counted, and which follow from their parent and their sibling by subtraction."""

    leaf_to_slot: np.ndarray  # -1 unless counted; a closed leaf that is counted for its sibling has a spare slot
    slots: int
    subtractions: np.ndarray  # rows of (slot, parent's slot in the level before, sibling's slot)

    @classmethod
    def of(cls, level: Level, open_before: np.ndarray) -> "Census":
        leaf_to_slot = np.full(len(level.counts) + 1, -1, np.int64)
        leaf_to_slot[level.open] = np.arange(len(level.open))
        if level.parents is None:
            return cls(leaf_to_slot, len(level.open), np.empty((0, 3), np.int64))
        sizes = level.sizes
        larger = np.arange(0, len(sizes), 2) + (sizes[1::2] > sizes[::2])
        larger = larger[leaf_to_slot[larger] >= 0]
        spare = larger[leaf_to_slot[larger ^ 1] < 0] ^ 1
        leaf_to_slot[spare] = len(level.open) + np.arange(len(spare))
        parent_slots = np.searchsorted(open_before, level.parents[larger])
        subtractions = np.stack([leaf_to_slot[larger], parent_slots, leaf_to_slot[larger ^ 1]], axis=1)
        leaf_to_slot[larger] = -1
        return cls(leaf_to_slot, len(level.open) + len(spare), subtractions)


def count(
    shard: Shard, level: Level, census: Census, lists: Sequence[AttributeList], before: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """The histograms of some columns, given those of the level before."""
    classes, class_list = level.counts.shape[1], level.class_list
    histograms = [np.zeros((census.slots, classes, len(each.starts)), np.int32) for each in lists]
    for number, block in enumerate(shard.blocks):
        words = class_list.wide_words(block.start, block.stop)
        rows, lines = _select(words, class_list.label_bits, census.leaf_to_slot, classes)
        for attribute_list, histogram in zip(lists, histograms, strict=True):
            _add(rows, lines, attribute_list.numbers[number].load(), histogram.reshape(-1), histogram.shape[2])
    for histogram, parents in zip(histograms, before, strict=True):
        _finish(histogram, census.leaf_to_slot, census.subtractions, parents)
    return histograms


@kernel
def _select(
    words: np.ndarray, label_bits: int, leaf_to_slot: np.ndarray, classes: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows to count, and for each its line of the histogram: its slot and class in one number."""
    rows, lines, kept = np.empty(len(words), np.uint32), np.empty(len(words), np.uint32), np.uint64(0)
    for row in range(len(words)):
        slot = leaf_to_slot[np.uint64(words[row] >> label_bits)]
        rows[kept], lines[kept] = row, slot * classes + (words[row] & ((1 << label_bits) - 1))
        kept += np.uint64(slot >= 0)
    return rows[:kept], lines[:kept]


@loop
def _add(rows: np.ndarray, lines: np.ndarray, numbers: np.ndarray, cells: np.ndarray, ranges: int) -> None:
    for i in range(len(rows)):
        cells[lines[i] * np.uint64(ranges) + numbers[rows[i]]] += 1


@loop
def _finish(histogram: np.ndarray, leaf_to_slot: np.ndarray, subtractions: np.ndarray, parents: np.ndarray) -> None:
    _, classes, ranges = histogram.shape
    for slot in leaf_to_slot:
        for label in range(classes if slot >= 0 else 0):
            line, so_far = histogram[slot, label], 0
            for number in range(ranges):
                so_far += line[number]
                line[number] = so_far
    for i in range(len(subtractions)):
        slot, parent, sibling = subtractions[i, 0], subtractions[i, 1], subtractions[i, 2]
        for label in range(classes):
            line, whole, part = histogram[slot, label], parents[parent, label], histogram[sibling, label]
            for number in range(ranges):
                line[number] = whole[number] - part[number]
