"""The memory plan: how large every buffer may be, and which way of working is cheaper. It never changes the tree."""

from dataclasses import dataclass

import numpy as np

from bigtree.builder import medians
from bigtree.builder.criteria import ABSOLUTE
from bigtree.builder.level import Level
from bigtree.builder.problem import Problem
from bigtree.builder.subsets import NUMERIC
from bigtree.builder.sweep import MAX_ITEMS
from bigtree.errors import BigtreeError
from bigtree.lists.class_list import most_rows
from bigtree.lists.external_sort import MAX_TAGS
from bigtree.packing import packed
from bigtree.runtime.resources import Resources

# Shares of the free memory. Growth in memory takes the place of the first four.
_CLASS_LISTS, _HISTOGRAMS, _TASKS, _PICKED, _RESIDENT_LISTS = 0.2, 0.4, 0.2, 0.05, 0.1
_IN_MEMORY, _NODES, _MEDIANS = 0.45, 0.15, 0.7
_COPIES = 4  # A table whose rows may be shared needs no disk only with room for so many times a copy in each branch.

# More than this gains no speed.
_BLOCK_ROWS, _SEGMENT_ROWS, _BUNDLE_BYTES, _SLOTS = 1 << 19, 1 << 20, 24 << 20, 1 << 13

# Rough nanoseconds for each entry or cell: in every level, and once.
_COUNTED, _HISTOGRAM_CELL, _PICKED_ENTRY, _SPILLED_ENTRY, _WALKED_ENTRY, _IN_MEMORY_ENTRY = 2, 8, 50, 100, 10, 6
_REFINED_ENTRY, _SORTED_ENTRY, _PARTITIONED_ENTRY = 12, 40, 25
_COLUMN_TASKS = 500_000  # nanoseconds to hand out one column's tasks, in every level
_LEVELS_TO_COME = 16  # at most, in a tree without a limit
_LEVELS_AHEAD = 4  # for which histograms must have room
_PASSES = 4  # over one level, a group of leaves each, before a partition is cheaper
_FINE_RANGES, _FINEST_RANGES, _ROWS_PER_FINE_RANGE = 1 << 11, 1 << 15, 2000
_FEWEST_RANGES = 48  # Fewer are not merged.
_CLASS_LIST_BYTES = 8  # for each row, in two levels
_BYTES_PER_REFERENCE = 700  # to one array of one block
_SHARES = 8  # into which a shard in memory is divided when it outgrows its room
_PARTS = 256  # More would make each block's stretch of a part too short to read quickly.


@dataclass(frozen=True)
class Plan:
    block_rows: int
    segment_rows: int  # sorted in memory at once
    picked_rows: int  # that can wait in memory to be sorted
    class_list_rows: int  # A larger shard keeps its class list on disk.
    walked_rows: int  # A larger one has no room for its rows' parts, and so no use for sorted lists.
    max_slots: int  # open leaves whose histograms fit
    histogram_cells: int  # (leaf, range) pairs that fit
    bundle_rows: int  # Small leaves are bundled into shards of about this size,
    memory_rows: int  # and a leaf up to this size is finished in memory.
    nodes_in_memory: int  # that one task may hold before it prunes
    max_nodes: int
    median_tasks: int  # that may each hold all rows at once
    on_disk: bool
    bounds: bool = True
    always_refine: bool = False
    always_merge: bool = False
    always_sort: bool = False

    @classmethod
    def of(cls, resources: Resources, rows: int, problem: Problem) -> "Plan":
        attributes, layout, rules = problem.attributes, problem.layout, problem.rules
        references = rows // _BLOCK_ROWS * (3 * len(attributes) + 3) * _BYTES_PER_REFERENCE
        resources = resources.holding(references, f"keeping track of {rows:,} rows")
        median_bytes = rows * medians.bytes_per_row(layout.targets) / _MEDIANS if rules.criterion == ABSOLUTE else 1
        resources.require(median_bytes, f"the medians of {rows:,} rows")
        free, threads = resources.free, resources.threads

        part_bytes, cell_bytes = 8 * layout.parts, layout.cell_type(rows).itemsize * layout.lines
        key_bytes = sum(attribute.key_bytes for attribute in attributes) + layout.outcome_bytes
        list_bytes = sum(5 + attribute.key_bytes for attribute in attributes if attribute.needs_sort)
        node_bytes = 140 + 32 * layout.lines + 100 * bool(layout.parts) * layout.targets
        # Histograms, and the best split of each column.
        slot_bytes = sum(attribute.ranges * cell_bytes + 150 + 300 * rules.by_column for attribute in attributes)
        # Keys, an item and perhaps a contest for each column; then the sort, the class lists and a tally of categories.
        loaded_bytes = key_bytes + (8 + 24 * rules.by_column) * len(attributes) + 60 + layout.lines + 2 * part_bytes
        loaded_bytes += rules.multiway * node_bytes + rules.fractional * key_bytes
        loaded_bytes += (rules.criterion == ABSOLUTE) * medians.bytes_per_row(layout.targets)
        memory_rows = min(int(free * _IN_MEMORY / threads / loaded_bytes), MAX_ITEMS)
        class_list_bytes = min(_CLASS_LIST_BYTES * rows, int(free * _CLASS_LISTS))
        picked_bytes, task_bytes = free * (_PICKED + _CLASS_LISTS) - class_list_bytes, free * _TASKS / threads
        copies = (
            _COPIES * max(2 if each.kind == NUMERIC else each.ranges for each in attributes) if rules.fractional else 1
        )
        block_rows = _BLOCK_ROWS * (1 + (rows >= 16 * _BLOCK_ROWS))  # Larger ones cost less, if there are enough.
        plan = cls(
            block_rows=_power_of_two(
                min(task_bytes / (40 + 2 * layout.outcome_bytes + part_bytes), block_rows, most_rows(layout.label_bits))
            ),
            segment_rows=_power_of_two(
                min(task_bytes / (32 + 2 * layout.outcome_bytes + 2 * part_bytes), _SEGMENT_ROWS)
            ),
            picked_rows=int(picked_bytes / (12 + layout.outcome_bytes)),
            class_list_rows=min(class_list_bytes // _CLASS_LIST_BYTES, MAX_TAGS),
            walked_rows=int(picked_bytes / part_bytes) if part_bytes else MAX_TAGS,
            max_slots=min(int(4 * free * _HISTOGRAMS / slot_bytes), _SLOTS),  # once ranges are merged
            histogram_cells=int(free * _HISTOGRAMS / cell_bytes),
            bundle_rows=min(_BUNDLE_BYTES // loaded_bytes, memory_rows),
            memory_rows=memory_rows,
            nodes_in_memory=int(free * _NODES / threads / node_bytes),
            max_nodes=min(int(0.8 * free / (230 + 24 * layout.lines)), 2 ** (32 - layout.label_bits) - 1),
            median_tasks=int(free // median_bytes),
            on_disk=rows * copies * (3 * key_bytes + list_bytes + 20) > free * _RESIDENT_LISTS,
        )
        if rows > plan.bundle_rows and rules.criterion != ABSOLUTE:
            what = "these columns" if layout.regression else f"{layout.width:,} classes in these columns"
            resources.require(slot_bytes / _HISTOGRAMS, f"counting {what}")
        return plan

    def check_nodes(self, nodes: int) -> None:
        if nodes > self.max_nodes:
            raise BigtreeError(
                f"The tree has passed {self.max_nodes:,} nodes, which is all that the memory budget holds; "
                "set --max-depth or --min-samples-leaf, or raise --memory."
            )

    def slots(self, ranges: int) -> int:
        """How many leaves' histograms fit, if the columns have so many ranges in all."""
        return max(1, min(self.histogram_cells // ranges, self.max_slots))

    def finer_ranges(self, problem: Problem, level: Level, live_rows: int, ranges: int) -> int:
        """How many ranges to give one more column, or 0 if they would cost more than they save in the levels ahead."""
        levels, rows = min(problem.limits.depth - level.depth, _LEVELS_AHEAD), level.shard.rows
        size = _power_of_two(min(max(rows / _ROWS_PER_FINE_RANGE, _FINE_RANGES), _FINEST_RANGES))
        while size >= _FINE_RANGES and 6 * len(level.open) > self.slots(ranges + size):
            size //= 2
        cost = rows * _REFINED_ENTRY * (1 + problem.layout.parts / 2) + 2 * levels * _histogram_cost(
            problem, level, size
        )
        if size >= _FINE_RANGES and live_rows * _picking_cost(problem) * levels > cost:
            return size
        return _FINE_RANGES * self.always_refine

    def halving_pays(self, problem: Problem, level: Level, live_rows: int, ranges: int) -> bool:
        """Wider ranges leave more rows live, also where none were, and the more so among many classes."""
        saving = _histogram_cost(problem, level, ranges) - _histogram_cost(problem, level, ranges // 2)
        more_rows = 1.5 * live_rows + level.open_rows * max(problem.layout.width, 2) / (4 * ranges)
        return ranges > _FEWEST_RANGES and (self.always_merge or saving > more_rows * _picking_cost(problem))

    def restoring_pays(self, problem: Problem, level: Level, live_rows: int, ranges: int, stored: int) -> bool:
        """Whether merged ranges are worth parting again, which takes a count without subtraction."""
        cost = _histogram_cost(problem, level, stored) + level.open_rows * _COUNTED
        return (
            not self.always_merge
            and ranges < stored
            and live_rows * (1 - ranges / stored) * _picking_cost(problem) > cost
        )

    def sorting_pays(self, rows: int, live_share: float, levels_left: float) -> bool:
        """Whether a column's whole list is cheaper than picking its live rows at every level."""
        saving = (live_share * _PICKED_ENTRY - _WALKED_ENTRY) * min(levels_left, 2 * _LEVELS_AHEAD)
        return rows <= min(self.class_list_rows, self.walked_rows) and (self.always_sort or saving > _SORTED_ENTRY)

    def keeps_streaming(self, problem: Problem, level: Level, ranges: int, picked_rows: int) -> bool:
        passes = -(-len(level.open) // self.slots(ranges))
        if passes > _PASSES:
            return False
        rows, sizes, columns = level.shard.rows, level.sizes[level.open], len(problem.attributes)
        # A partition that leaves most rows together in a streamed shard would gain nothing.
        if sizes.max() > max(self.memory_rows, rows / 2) or not self.memory_rows:
            return True
        cells = len(level.open) * problem.layout.lines * ranges
        one_pass = columns * (rows * _COUNTED + _COLUMN_TASKS)
        if rows > self.class_list_rows:  # Smaller shards have room for finer ranges, and for sorted lists.
            now, parted = passes * one_pass + picked_rows * _SPILLED_ENTRY, level.open_rows * columns * _COUNTED
        elif 2 * sizes[sizes <= self.memory_rows].sum() > level.open_rows or 3 * level.open_rows < rows:
            now = passes * one_pass + cells * _HISTOGRAM_CELL + picked_rows * _PICKED_ENTRY
            parted = level.open_rows * columns * _IN_MEMORY_ENTRY
        else:
            return True
        levels = min(problem.limits.depth - level.depth, _LEVELS_TO_COME)
        return (now - parted) * levels < level.open_rows * columns * _PARTITIONED_ENTRY

    def keeps_in_memory(self, level: Level) -> bool:
        """Until the next level could bring more nodes than there is room for, or copies have brought more rows."""
        room = level.nodes + 2 * len(level.open) <= self.nodes_in_memory or len(level.open) == 1
        return room and level.shard.rows <= self.memory_rows

    def keeps_whole(self, level: Level) -> bool:
        """For a scanner without lists: until the leaves are small enough to keep all threads busy in memory."""
        return bool(level.sizes[level.open].max() > min(self.memory_rows, level.shard.rows / _SHARES))

    def shares(self, level: Level) -> list[np.ndarray]:
        """The open leaves of a shard in memory, in groups to finish one after the other."""
        return _pack(level.open, np.maximum(level.sizes[level.open] / self.memory_rows, _SHARES / len(level.open)))

    def groups(self, level: Level) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """The open leaves, in bundles to finish in memory and in groups to stream for a few more levels."""
        leaves, sizes = level.open, level.sizes[level.open]
        least_rows = level.open_rows // _PARTS
        small = sizes <= (self.memory_rows if least_rows <= self.memory_rows else 0)
        slots_ahead = np.minimum(sizes / (self.memory_rows or 1), 2**_LEVELS_AHEAD)[~small] / self.max_slots
        rows = sizes[~small] / max(self.class_list_rows, least_rows, 1)
        return (
            _pack(leaves[small], sizes[small] / max(self.bundle_rows, least_rows, 1)),
            _pack(leaves[~small], np.maximum(slots_ahead, rows)),
        )


def scratch_bytes(rows: int, problem: Problem) -> tuple[int, int]:
    """The least and the most that working files take, apart from histograms on a cluster."""
    attributes = problem.attributes
    keys = sum(attribute.key_bytes for attribute in attributes) + problem.layout.outcome_bytes
    sorted_keys = [attribute.key_bytes for attribute in attributes if attribute.needs_sort]
    # Keys, labels and range numbers. At most, also: finer ranges, sorted lists, the runs of one sort, two class
    # lists, and the copies of a partition.
    least = keys + 2 + len(sorted_keys)
    return rows * least, rows * (least + sum(size + 6 for size in sorted_keys) + 24 + 8 + 2 * (keys + 4))


def _picking_cost(problem: Problem) -> float:
    return _PICKED_ENTRY * (1 + problem.layout.parts)


def _histogram_cost(problem: Problem, level: Level, ranges: int) -> float:
    """Of one column. Cells that hold rows cost most."""
    filled, layout = np.minimum(level.sizes[level.open], ranges).sum(), problem.layout
    return (len(level.open) * ranges + 2 * filled) * layout.cell_type(level.shard.rows).itemsize * layout.lines


def _power_of_two(limit: float) -> int:
    """Few sizes, so that runs with different budgets can share their lists."""
    return 1 << int(limit).bit_length() - 1


def _pack(leaves: np.ndarray, shares: np.ndarray) -> list[np.ndarray]:
    return list(map(np.array, packed(leaves.tolist(), shares.tolist(), limit=1)))
