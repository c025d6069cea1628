"""The memory plan: how large every buffer and every shard may be. It never changes the tree."""

from dataclasses import dataclass, replace

import numpy as np

from bigtree.builder import c45, medians
from bigtree.builder.attribute import NUMERIC
from bigtree.builder.level import Level
from bigtree.builder.problem import Problem
from bigtree.builder.sums.items import MAX_ITEMS
from bigtree.errors import BigtreeError
from bigtree.lists.class_list import max_block_rows
from bigtree.lists.external_sort import MAX_TAGS
from bigtree.runtime.packing import packed
from bigtree.runtime.resources import Resources
from bigtree.tree.criteria import CRITERIA

# Fractions of the free memory.
_CLASS_LISTS = 0.2
_HISTOGRAMS = 0.4
_LENT = 0.1  # of the histograms' share, to the class lists of a large table
_TASKS = 0.2
_PICKED = 0.05
_IN_MEMORY = 0.45  # Growth in memory takes the place of the four above.
_RESIDENT_LISTS = 0.1
_NODES = 0.15
_RESERVED_LISTS = 0.5  # may be taken out of all the other shares, if the largest tree still fits beside it
_MEDIANS = 0.7
_RANKED_TABLE = 0.75  # A forest's table in memory, with the threads' class lists, takes the place of all but the nodes.

# More than this gains no speed.
_BLOCK_ROWS, _SEGMENT_ROWS, _BUNDLE_BYTES, _SLOTS = 1 << 19, 1 << 20, 48 << 20, 1 << 13
# Smaller tasks keep more threads busy, but below this the work in Python would show.
_LEAST_BLOCK_ROWS, _LEAST_BUNDLE_ROWS = 1 << 18, 1 << 16
_SPARE_BUNDLES = 3  # in a process, beside one for each thread. Each level of a bundle holds the GIL for a millisecond.

LEVELS_AHEAD = 4  # for which histograms must have room
_MERGED_BINS = 64  # that a numeric column can come down to
_CLASS_LIST_BYTES = 4  # for each row
_RANK_BYTES = 6  # exact and rough
_SORTING_BYTES = 44  # for each row, while a column is ranked or a ranked leaf is scanned
_BYTES_PER_BRANCH = 8
_BYTES_PER_REFERENCE = 700  # to one array of one block
_AMPLE_BYTES = 1 << 30  # With less, histograms and buffers have a better use for the memory than the table has.
_MARGIN = 16 << 20  # in the estimate of what reading takes
# So many entries in splits' lists take as much memory as a node, and so many different categories among them.
_LISTED_PER_NODE, _CATEGORIES_PER_NODE = 10, 3
_MEMORY_GROUPS = 8  # into which a shard in memory is divided when it outgrows its room
_FEWEST_TREES, _MOST_TREES = 3, 8  # for which a block has room in a forest
_MAX_SHARDS = 256  # More would make each block's stretch of a new shard too short to read quickly.


@dataclass(frozen=True)
class Plan:
    """How large each buffer and shard may be, and so which ways of working are open.

    Only tests and precompiling set the last five attributes, to force a way of working.

    Attributes:
        block_rows: The rows of a block.
        segment_rows: The rows that are sorted in memory at once.
        picked_rows: The candidate rows that can wait in memory to be sorted.
        class_list_rows: A larger shard keeps its class list on disk, as any one process may come to hold it all.
        cached_rows: The files of a shard up to this size fit in a page cache that is as large as the free memory.
        walked_rows: A larger shard has no room for its words and row statistics, and so no use for sorted lists.
        max_slots: The open leaves whose histograms fit, once bins are merged and categories tallied.
        dense_slots: The same while every category has a bin, as in a shard's first levels.
        histogram_cells: The (leaf, bin) pairs that fit.
        bundle_rows: One task grows a table up to this size. Small leaves are bundled into shards of up to twice that.
        memory_rows: A leaf up to this size is finished in memory.
        nodes_in_memory: The nodes that one task may hold before it prunes.
        max_nodes: The nodes that the whole tree may have.
        max_branches: The branches that the multiway splits of one level may have in all.
        categories: The categories of all columns together.
        median_tasks: How many tasks for absolute error fit at once, since each holds all rows.
        processes, threads: How many share the rows, each with histograms of its own, and the threads of each.
        trees_at_once: For how many trees of a forest the class list of a streamed block has room.
        ranked_entries: If a forest's whole table is ranked in memory, the entries that each thread has room for.
        on_disk: Whether keys and lists are kept in files.
        bounds: Whether bounds may rule bins out. Without them, every row is swept as in plain SLIQ.
        always_refine: Give columns finer bins, whatever that costs.
        always_merge: Merge bins at every level.
        always_sort: Give every swept column a sorted list.
        always_round: Route by rounded keys wherever that is possible.
    """

    block_rows: int
    segment_rows: int
    picked_rows: int
    class_list_rows: int
    cached_rows: int
    walked_rows: int
    max_slots: int
    dense_slots: int
    histogram_cells: int
    bundle_rows: int
    memory_rows: int
    nodes_in_memory: int
    max_nodes: int
    max_branches: int
    categories: int
    median_tasks: int
    processes: int
    threads: int
    trees_at_once: int
    ranked_entries: int
    on_disk: bool

    bounds: bool = True
    always_refine: bool = False
    always_merge: bool = False
    always_sort: bool = False
    always_round: bool = False

    @classmethod
    def of(cls, resources: Resources, rows: int, problem: Problem) -> "Plan":
        """Return the plan for a problem with so many rows. A budget that is too small is refused."""
        attributes, layout, params = problem.attributes, problem.layout, problem.split_params
        references = rows // _BLOCK_ROWS * (3 * len(attributes) + 3) * _BYTES_PER_REFERENCE // resources.processes
        resources = resources.reserving(references, f"keeping track of {rows:,} rows")
        median_bytes = rows * medians.bytes_per_row(layout.targets) / _MEDIANS if problem.statistics.has_medians else 1
        resources.require(median_bytes, f"the medians of {rows:,} rows")
        is_resident = _may_stay_in_memory(resources, rows, problem)
        if is_resident:
            resources = resources.reserving(scratch_bytes(rows, problem)[1], "the table")
        free, threads = resources.free, resources.threads

        row_stat_bytes, cell_bytes = 8 * layout.row_stats, layout.cell_type(rows).itemsize * layout.stats
        key_bytes = sum(attribute.key_bytes for attribute in attributes) + layout.outcome_bytes
        list_bytes = sum(5 + attribute.key_bytes for attribute in attributes if attribute.needs_sort)
        node_bytes = bytes_per_node(problem)
        # Histograms, and the best split of each column.
        slot_bytes = sum(attribute.bins * cell_bytes + 150 + 300 * params.by_column for attribute in attributes)
        if params.multiway:  # Such a split lists each category, and is copied while the best is chosen.
            slot_bytes += _BYTES_PER_BRANCH * sum(each.bins for each in attributes if each.kind != NUMERIC)
        mergeable = sum(attribute.bins - _MERGED_BINS for attribute in attributes if attribute.needs_sort)
        tallies = not (params.multiway or problem.draws_first)
        tallied = sum(attribute.bins for attribute in attributes if attribute.may_be_tallied and tallies)

        loaded_bytes = _bytes_per_row_in_memory(problem, key_bytes, node_bytes)
        one_block = (
            min(max_block_rows(layout.label_bits + problem.copy_bits), MAX_ITEMS) if problem.draws_first else MAX_ITEMS
        )
        memory_rows = min(int(free * _IN_MEMORY / threads / loaded_bytes), one_block)
        class_list_bytes = min(2 * _CLASS_LIST_BYTES * rows, int(free * _CLASS_LISTS))  # with its words
        lent_bytes = min(max(_CLASS_LIST_BYTES * rows - class_list_bytes, 0), int(free * _LENT))
        picked_bytes, task_bytes = free * (_PICKED + _CLASS_LISTS) - class_list_bytes, free * _TASKS / threads
        # Searching a column's categories takes a copy of one leaf's sums, which may overfill the tasks' share.
        categories = sorted(min(attribute.bins, rows) for attribute in attributes if attribute.kind != NUMERIC)
        tally_bytes = sum(categories[-threads:]) * (8 * layout.stats + 40)
        histogram_bytes = max(min(free * _HISTOGRAMS, free * (_HISTOGRAMS + _TASKS) - tally_bytes), 0)
        lent_bytes = min(lent_bytes, max(int(histogram_bytes) - 2**LEVELS_AHEAD * slot_bytes, 0))
        histogram_bytes -= lent_bytes
        copies = c45.room_for_copies(attributes) if params.c45 else 1
        # Larger blocks cost less, if there are enough of them, or enough columns, to share among the threads.
        block_rows = _BLOCK_ROWS * (1 + (rows >= 16 * _BLOCK_ROWS or len(attributes) >= 64 * threads))
        block_rows = min(block_rows, max(2 * rows // (threads * resources.processes), _LEAST_BLOCK_ROWS))
        # A table with weights may yet be grown by its labels alone.
        labelled_rows = max_block_rows((layout.width - 1).bit_length())
        entries = min(task_bytes / (40 + 2 * layout.outcome_bytes + row_stat_bytes), labelled_rows)
        if problem.is_forest:  # A bootstrap may have more rows than its block.
            entries = min(entries, max_block_rows(layout.label_bits) / 2)
        block_rows = power_of_two(min(entries / (_FEWEST_TREES if problem.is_forest else 1), block_rows))
        ranked_entries = min(_ranked_entries(resources, rows, problem), one_block) if rows <= one_block else 0
        share = problem.scanned_share
        plan = cls(
            block_rows=block_rows,
            segment_rows=power_of_two(
                min(task_bytes / (32 + 2 * layout.outcome_bytes + 2 * row_stat_bytes), _SEGMENT_ROWS)
            ),
            picked_rows=int(picked_bytes / (12 + layout.outcome_bytes)),
            class_list_rows=(class_list_bytes + lent_bytes) // _CLASS_LIST_BYTES,
            cached_rows=resources.processes * free // (key_bytes + len(attributes) + _CLASS_LIST_BYTES),
            walked_rows=int(
                min(
                    class_list_bytes / (2 * _CLASS_LIST_BYTES),
                    picked_bytes / row_stat_bytes if row_stat_bytes else MAX_TAGS,
                    MAX_TAGS,
                )
            ),
            max_slots=min(int(histogram_bytes / share / (slot_bytes - (mergeable + tallied) * cell_bytes)), _SLOTS),
            dense_slots=int(histogram_bytes / share / (slot_bytes - mergeable * cell_bytes)),
            histogram_cells=int(histogram_bytes / cell_bytes),
            bundle_rows=min(_BUNDLE_BYTES // loaded_bytes, memory_rows),
            memory_rows=memory_rows,
            nodes_in_memory=int(free * _NODES / threads / node_bytes),
            max_nodes=min(_most_nodes(free, problem), 2 ** (32 - layout.label_bits) - 1),
            # Measuring a level's leaves takes room beside the histograms, and more than the nodes take later.
            max_branches=int(free * (1 - _HISTOGRAMS) / (1.7 * node_bytes)),
            categories=sum(categories),
            median_tasks=int(free // median_bytes),
            processes=resources.processes,
            threads=threads,
            trees_at_once=min(int(entries // block_rows), _MOST_TREES),
            ranked_entries=ranked_entries,
            on_disk=not is_resident and rows * copies * (3 * key_bytes + list_bytes + 20) > free * _RESIDENT_LISTS,
        )
        if rows > plan.bundle_rows and not problem.statistics.has_medians:
            what = (
                "these columns"
                if CRITERIA[problem.criterion].is_regression
                else f"{layout.width:,} classes in these columns"
            )
            least = max(slot_bytes / _HISTOGRAMS, (slot_bytes + tally_bytes) / (_HISTOGRAMS + _TASKS))
            resources.require(least, f"counting {what}")
        return plan

    @property
    def all_threads(self) -> int:
        """Those of all processes."""
        return self.threads * self.processes

    @property
    def shard_rows(self) -> int:
        """The rows up to which a shard counts as small: those of a class list in memory, for each process."""
        return self.class_list_rows * self.processes

    def leaving_room(self, reading_bytes: int, resources: Resources, problem: Problem) -> "Plan":
        """Return the plan for a tree that must leave room to read the rows that it is applied to."""
        room = max(resources.free - reading_bytes + _MARGIN, resources.free // 8)
        return replace(self, max_nodes=min(self.max_nodes, room // (180 + 24 * problem.layout.stats)))

    def check_nodes(self, nodes: int, listed: int = 0) -> None:
        """Refuse a tree of so many nodes, whose splits list so many categories, if it does not fit."""
        if nodes > self.max_nodes:
            raise BigtreeError(
                f"The tree has passed {self.max_nodes:,} nodes, which is all that the memory budget holds; "
                "set --max-depth or --min-samples-leaf, or raise --memory."
            )
        if nodes + listed / _LISTED_PER_NODE + min(listed, self.categories) / _CATEGORIES_PER_NODE > self.max_nodes:
            raise BigtreeError(
                f"The tree's {nodes:,} nodes list {listed:,} categories, which is more than the memory budget holds; "
                "set --max-depth, --ignore the columns with many values, or raise --memory."
            )

    def check_branches(self, branches: int) -> None:
        """Refuse a level whose multiway splits have more branches than fit."""
        if branches > self.max_branches:
            raise BigtreeError(
                f"One level of the tree has {branches:,} branches, which is more than the memory budget holds; "
                "set --max-depth, --ignore the columns with many values, or raise --memory."
            )

    def slots(self, bins: int) -> int:
        """Return how many leaves' histograms fit, if the columns have so many bins in all."""
        return max(1, min(self.histogram_cells // bins, self.max_slots))

    def keeps_in_memory(self, level: Level) -> bool:
        """Return whether a shard in memory has room for the next level's nodes, and for its copied rows."""
        if level.shard.entries:  # The trees of a forest were chosen to fit, and a partition would copy their rows.
            return True
        room = level.nodes + 2 * len(level.open) <= self.nodes_in_memory or len(level.open) == 1
        return room and level.shard.rows <= self.memory_rows

    def keeps_whole(self, level: Level) -> bool:
        """Return whether a scanner without lists should go on with the whole shard.

        It does until the leaves are small enough to keep all threads busy in memory.
        """
        return bool(level.sizes[level.open].max() > min(self.memory_rows, level.shard.rows / _MEMORY_GROUPS))

    def groups_in_memory(self, level: Level) -> list[np.ndarray]:
        """Return the open leaves of a shard in memory, in groups to finish one after the other."""
        return _grouped(
            level.open, np.maximum(level.sizes[level.open] / self.memory_rows, _MEMORY_GROUPS / len(level.open))
        )

    def groups(self, level: Level) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Return the open leaves in bundles to finish in memory, and in groups to stream for a few more levels."""
        leaves, sizes = level.open, level.sizes[level.open]
        least_rows = level.open_rows // _MAX_SHARDS
        even_rows = level.open_rows // (self.all_threads + _SPARE_BUNDLES * self.processes)
        bundle_rows = min(2 * self.bundle_rows, self.memory_rows, max(even_rows, _LEAST_BUNDLE_ROWS))
        small = sizes <= (self.memory_rows if least_rows <= self.memory_rows else 0)
        slots = min(self.max_slots, self.dense_slots)
        slots_ahead = np.minimum(sizes / (self.memory_rows or 1), 2**LEVELS_AHEAD)[~small] / slots
        rows = sizes[~small] / max(min(self.shard_rows, self.cached_rows), least_rows, 1)
        return (
            _grouped(leaves[small], sizes[small] / max(bundle_rows, least_rows, 1)),
            _grouped(leaves[~small], np.maximum(slots_ahead, rows)),
        )


def bytes_per_node(problem: Problem) -> int:
    """Return what a node takes while its tree grows."""
    layout = problem.layout
    return 140 + 32 * layout.stats + (100 * layout.targets if layout.row_stats else 0) + 16 * _squares(problem)


def bytes_in_memory(problem: Problem, rows: int) -> int:
    """Return what growing so many rows in memory takes, without the nodes."""
    key_bytes = sum(each.key_bytes for each in problem.attributes) + problem.layout.outcome_bytes
    categories = max(min(each.bins, rows) * (each.kind != NUMERIC) for each in problem.attributes)
    row_bytes = _bytes_per_row_in_memory(problem, key_bytes, bytes_per_node(problem))
    return rows * row_bytes + categories * 8 * problem.layout.stats


def _most_nodes(free: float, problem: Problem) -> int:
    """Return how many nodes a finished tree may have in so many bytes."""
    return int(0.8 * free / (230 + 24 * problem.layout.stats + 16 * _squares(problem)))


def _may_stay_in_memory(resources: Resources, rows: int, problem: Problem) -> bool:
    """Return whether the budget of one machine holds all that a single binary tree would otherwise put in files."""
    if resources.processes > 1 or problem.is_forest or problem.split_params.multiway or problem.statistics.has_medians:
        return False
    # A split that MDL keeps saves several bits, and a row has about one.
    nodes = min(rows / 2 if problem.weighs_evidence else 2 * rows, 2 ** min(problem.limits.depth + 1, 64))
    size = scratch_bytes(rows, problem)[1]
    left = resources.free - size
    return size <= resources.free * _RESERVED_LISTS and left >= _AMPLE_BYTES and nodes <= _most_nodes(left, problem)


def _squares(problem: Problem) -> int:
    """Return about how many numbers a node has in `Stats.squares`."""
    return problem.layout.stats * problem.statistics.needs_squares


def _bytes_per_row_in_memory(problem: Problem, key_bytes: int, node_bytes: int) -> int:
    """Return what a row takes while its shard is grown in memory."""
    layout, params = problem.layout, problem.split_params
    # Keys, and for each column an item or a wide key, and perhaps a candidate; then the sort, class lists and a tally.
    size = key_bytes + int((np.where(problem.has_list, 8, 5) + 24 * params.by_column).sum())
    size += (key_bytes + 2 * len(problem.attributes)) * problem.scans_ranks  # for rough ranks, and each rank's key
    size += 76 + layout.stats + 16 * layout.row_stats
    if params.multiway:
        size += node_bytes
    if params.c45:  # for the row's copy
        size += key_bytes
    if problem.statistics.has_medians:
        size += medians.bytes_per_row(layout.targets)
    return size


def _ranked_entries(resources: Resources, rows: int, problem: Problem) -> int:
    """Return how many entries each thread has room for beside the ranks of a whole table. Ranking must fit too."""
    layout, copies = problem.layout, resources.threads if resources.processes > 1 else 1  # Each task fetches its own.
    table_bytes = copies * rows * (_RANK_BYTES * len(problem.attributes) + layout.outcome_bytes + _CLASS_LIST_BYTES)
    room = (resources.free * _RANKED_TABLE - table_bytes) / resources.threads
    room -= rows * layout.outcome_bytes * layout.weighted  # for the weights that drawn rows carry
    entries = int(room / (_SORTING_BYTES + layout.outcome_bytes + 16 * layout.row_stats))
    return entries if problem.scans_ranks and room >= rows * _SORTING_BYTES else 0


def scratch_bytes(rows: int, problem: Problem) -> tuple[int, int]:
    """Return the least and the most that working files take."""
    attributes = problem.attributes
    keys = sum(attribute.key_bytes for attribute in attributes) + problem.layout.outcome_bytes
    sorted_keys = [attribute.key_bytes for attribute in attributes if attribute.needs_sort]
    # Keys, labels, the class list and bin numbers. At most, also: finer bins, sorted lists, the runs of one
    # sort, two more class lists, and the copies of a partition.
    least = keys + 6 + len(sorted_keys)
    return rows * least, rows * (least + sum(size + 6 for size in sorted_keys) + 24 + 8 + 2 * (keys + 4))


def power_of_two(limit: float) -> int:
    """Round down to a power of two. With few sizes, runs with different budgets can share their lists."""
    return 1 << int(limit).bit_length() - 1


def _grouped(leaves: np.ndarray, fractions: np.ndarray) -> list[np.ndarray]:
    """Return the leaves in groups whose fractions add up to at most 1, unless one leaf alone has more."""
    return list(map(np.array, packed(leaves.tolist(), fractions.tolist(), limit=1)))
