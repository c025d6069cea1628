"""The memory plan: how large every buffer may be, and when a shard is partitioned. It never changes the tree."""

from dataclasses import dataclass

import numpy as np

from bigtree.builder.level import Attribute, Level, Problem
from bigtree.builder.sweep import MAX_ITEMS
from bigtree.errors import BigtreeError
from bigtree.lists.attribute_list import MAX_SHARD_ROWS
from bigtree.lists.class_list import word_type
from bigtree.resources import Resources

# Shares of the free memory. Growth in memory takes the place of the first three.
_CLASS_LISTS, _HISTOGRAMS, _TASKS, _RESIDENT_LISTS = 0.25, 0.3, 0.25, 0.1
_IN_MEMORY = 0.55

# More than this gains no speed.
_BLOCK_ROWS, _SEGMENT_ROWS, _BUNDLE_BYTES, _SLOTS = 1 << 19, 1 << 20, 24 << 20, 1 << 14

# Rough nanoseconds that one level takes for each of these.
_STREAMED_ENTRY, _HISTOGRAM_CELL, _ENTRY_IN_MEMORY = 2, 8, 6
_LEVELS_TO_REPAY_A_PARTITION = 4


@dataclass(frozen=True)
class Plan:
    block_rows: int
    segment_rows: int  # sorted in memory at once
    max_slots: int  # open leaves whose histograms fit
    bundle_rows: int  # Small leaves are bundled into shards of about this size,
    memory_rows: int  # and a leaf up to this size is finished in memory.
    max_nodes: int
    on_disk: bool
    bounds: bool = True

    @classmethod
    def of(cls, resources: Resources, rows: int, classes: int, attributes: list[Attribute]) -> "Plan":
        free, threads = resources.free, resources.threads
        key_bytes = sum(attribute.key_bytes for attribute in attributes)
        list_bytes = 17 * sum(attribute.needs_sort for attribute in attributes)  # with the runs of the sort
        # Histograms of two levels, with the live flags and the best split of each column.
        slot_bytes = sum(attribute.ranges * (8 * classes + 1) + 100 for attribute in attributes) + 1
        # Keys and an item for each column; then the sort, the class lists, and the nodes of a full tree.
        loaded_bytes = key_bytes + 8 * len(attributes) + 100 + 8 * classes
        max_slots = min(int(free * _HISTOGRAMS / slot_bytes), _SLOTS)
        memory_rows = min(int(free * _IN_MEMORY / threads / loaded_bytes), MAX_ITEMS)
        plan = cls(
            block_rows=min(int(free * _TASKS / threads / 48), _BLOCK_ROWS),
            segment_rows=min(int(free * _TASKS / threads / 32), _SEGMENT_ROWS),
            max_slots=max_slots,
            bundle_rows=min(_BUNDLE_BYTES // loaded_bytes, memory_rows),
            memory_rows=memory_rows,
            max_nodes=int(0.8 * free / (200 + 32 * classes)),
            on_disk=rows * (3 * key_bytes + list_bytes + 8) > free * _RESIDENT_LISTS,
        )
        if rows >= MAX_SHARD_ROWS:
            raise BigtreeError(
                f"The data has {rows:,} rows, over the limit of {MAX_SHARD_ROWS:,}; train on fewer files."
            )
        if rows > plan.bundle_rows:
            class_list_bytes = 2 * rows * word_type(2 * max_slots, classes).itemsize
            resources.require(class_list_bytes / _CLASS_LISTS, f"the class list of {rows:,} rows")
            resources.require(slot_bytes / _HISTOGRAMS, f"counting {classes:,} classes in these columns")
        return plan

    def keeps_streaming(self, problem: Problem, shard_rows: int, level: Level) -> bool:
        if len(level.open) > self.max_slots:
            return False
        if problem.max_depth - level.depth < _LEVELS_TO_REPAY_A_PARTITION or not self.memory_rows:
            return True
        columns, classes = len(problem.attributes), level.counts.shape[1]
        cells = len(level.open) * classes * sum(attribute.ranges for attribute in problem.attributes)
        streamed = shard_rows * columns * _STREAMED_ENTRY + cells * _HISTOGRAM_CELL
        return streamed < level.open_rows * columns * _ENTRY_IN_MEMORY

    def groups(self, level: Level) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """The open leaves, in bundles to finish in memory and in groups to stream for a few more levels."""
        sizes = level.sizes[level.open]
        fits = sizes <= self.memory_rows
        bundles: list[list[int]] = []
        room = 0
        for leaf, size in zip(level.open[fits].tolist(), sizes[fits].tolist(), strict=True):
            if size > room:
                bundles.append([])
                room = self.bundle_rows
            bundles[-1].append(leaf)
            room -= size
        large, together = level.open[~fits], max(1, self.max_slots >> _LEVELS_TO_REPAY_A_PARTITION)
        return list(map(np.array, bundles)), [large[i : i + together] for i in range(0, len(large), together)]
