"""Send every row of a split leaf to its child, which gives the next level's class list."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bigtree.builder.level import Routed
from bigtree.builder.problem import Problem
from bigtree.builder.scanners.protocol import Scan
from bigtree.builder.splits.records import RIGHT, SHARED, UNSEEN, Splits
from bigtree.lists.class_list import LoadedClassList, class_list_in, count_labels, range_of, row_at
from bigtree.lists.keys import BEYOND, MISSING
from bigtree.lists.rounded_keys import RoundedColumns
from bigtree.lists.shard import Block, Shard
from bigtree.runtime.kernels.intrinsics import prefetch
from bigtree.runtime.kernels.jit import inlined, loop
from bigtree.runtime.packing import grouped_places, starts_of
from bigtree.runtime.workers import Distributed, Workers
from bigtree.storage.store import Store

_LOOK_AHEAD = np.uint64(48)  # entries
# What routing learns of each split: how near the keys come to its cut on either side, and whether any is missing.
_GAPS = np.dtype([("below", np.uint64), ("above", np.uint64), ("any_missing", np.bool_)], align=True)


class _Routes(NamedTuple):
    """A level's splits, as kernels follow them. A branch is a child's number less that of the first child.

    Attributes:
        records: [split]
        listed: The keys that the splits list.
        parents: [split] The leaf that it splits.
        first_child: [split]
        branches: [split] How many children it has.
        missing_branch: [split] The branch of its missing rows, which lies beyond the children if they are shared.
        by_entry: Whether the keys come for each entry of the class list, and not for each row.
    """

    records: np.ndarray
    listed: np.ndarray
    parents: np.ndarray
    first_child: np.ndarray
    branches: np.ndarray
    missing_branch: np.ndarray
    multiway: bool
    by_entry: bool


class _Output(NamedTuple):
    """What routing one block writes to.

    Attributes:
        class_list: The block's new class list.
        branches: [entry] A buffer for the branch of each entry of the old one.
        gaps: [split] Of the type `_GAPS`.
        sides: [key] A buffer for its side of one subset. It is all 1, and its last item stands for higher keys too.
    """

    class_list: LoadedClassList
    branches: np.ndarray
    gaps: np.ndarray
    sides: np.ndarray


def route(
    problem: Problem, shard: Shard, parents: np.ndarray, splits: Splits, scan: Scan, store: Store, workers: Workers
) -> Routed:
    """Send the rows of the leaves `parents` down their splits, and put the new class list in `store`.

    This consumes the shard and the scan's keys, and changes `splits`: a cut becomes the lowest key on its right, and
    `missing` becomes UNSEEN if no row is.
    """
    records, branches = splits.records, problem.branches(splits.records).astype(np.int64)
    first_child, shared = starts_of(branches), records["missing"] == SHARED
    missing_branch = np.where(shared, branches.sum() + shared.cumsum() - 1 - first_child, records["missing"] == RIGHT)
    multiway, by_entry = problem.split_params.multiway, scan.entry_keys is not None
    routes = _Routes(*splits, parents, first_child, branches, missing_branch, multiway, by_entry)
    leaves, labels = int(branches.sum() + shared.sum()), problem.layout.labels
    task = partial(_route_blocks, leaves, labels, routes, scan.entry_keys, store)
    blocks: Distributed = shard.blocks
    if scan.rounded_keys is not None:
        blocks = workers.zip(shard.blocks, scan.rounded_keys)
        shard.blocks.clear()  # Only the pairs hold them now, so each is freed once it is routed.
        scan.rounded_keys.clear()
    blocks, results = workers.update(task, blocks)
    all_counts, all_gaps = zip(*results, strict=True)

    gaps = np.stack(all_gaps)
    below = records["cut"] - 1 - gaps["below"].min(axis=0)
    records["cut"] += np.where((records["cut"] > 0) & (records["cut"] < BEYOND), gaps["above"].min(axis=0), 0)
    records["missing"][~gaps["any_missing"].any(axis=0)] = UNSEEN
    return Routed(replace(shard, blocks=blocks, leaves=leaves), np.sum(all_counts, axis=0), below)


def _route_blocks(
    leaves: int,
    labels: int,
    routes: _Routes,
    entry_keys: np.ndarray | None,
    store: Store,
    blocks: Iterable[Block | tuple[Block, RoundedColumns]],
) -> tuple[list[Block], tuple[np.ndarray, np.ndarray]]:
    """Return each block with its new class list, and the counts and the gaps of them all."""
    by_column = grouped_places(routes.records["column"]) if entry_keys is None else {}
    counts, gaps, routed = np.zeros((leaves, labels), np.int64), np.zeros(len(routes.records), _GAPS), []
    gaps["below"] = gaps["above"] = BEYOND
    sides = np.ones(routes.listed.max(initial=0) + 2, np.uint8)
    for item in blocks:
        block, rounded_columns = (item, {}) if isinstance(item, Block) else item
        class_list = block.class_list.load()
        array = np.empty(2 * leaves + int(np.diff(class_list.ranges[routes.parents]).sum()), np.uint32)
        branches = np.empty(len(class_list.entries), np.uint32)
        output = _Output(
            class_list_in(array, leaves, class_list.label_bits, class_list.copy_bits), branches, gaps, sides
        )
        done = 0
        if entry_keys is not None:
            _send(routes, np.arange(len(gaps)), class_list, entry_keys, output, done)
        for column, some in by_column.items():
            rounded = rounded_columns.get(column)
            keys = rounded.load(class_list, routes.parents[some]) if rounded else block.keys[column].load()
            done = _send(routes, some, class_list, keys, output, done)
        count_labels(output.class_list, counts)
        stored = block.class_list._replace(stored=store.put(array), leaves=leaves)
        routed.append(block._replace(class_list=stored))
    return routed, (counts, gaps)


@loop
def _send(
    routes: _Routes, numbers: np.ndarray, class_list: LoadedClassList, keys: np.ndarray, output: _Output, done: int
) -> int:
    """Write the entries of the children of some splits on one column, from `done` on, and return where they end."""
    new, branches, gaps, sides = output
    for number in numbers:
        split, missing, parent = routes.records[number], routes.missing_branch[number], routes.parents[number]
        end = done + np.int64(class_list.ranges[parent, 1]) - class_list.ranges[parent, 0]
        if missing < 2 and not (split["listed"] and routes.multiway):
            children, listed = new.entries[done:end], routes.listed[split["first_listed"] :][: split["listed"]]
            if len(listed):
                sides[MISSING] = missing
                middle, any_missing = _split_by_subset(routes, listed, sides, parent, class_list, keys, children)
                gaps[number]["any_missing"] |= any_missing
            else:
                middle = _split_by_cut(routes, number, class_list, keys, children, gaps[number])
            ranges = new.ranges[routes.first_child[number] :]
            ranges[0, 0], ranges[0, 1], ranges[1, 0], ranges[1, 1] = done, done + middle, done + middle, end
        else:
            for i in range_of(class_list, parent):
                branches[i] = _branch(routes, number, np.uint64(keys[_key_place(routes, class_list, i)]), gaps[number])
            _split_in_many(routes, number, class_list, output, done)
        done = end
    return done


@inlined
def _split_by_cut(
    routes: _Routes, number: int, class_list: LoadedClassList, keys: np.ndarray, children: np.ndarray, gaps: np.void
) -> np.int64:
    """Write the entries of a cut's two sides to `children`, and return where the right side starts.

    The right side fills from the end, and so has its rows in reverse.
    """
    cut, missing, leaf = routes.records[number]["cut"], routes.missing_branch[number], routes.parents[number]
    left, right, last = np.uint64(0), np.uint64(len(children)), np.uint64(len(class_list.entries) - 1)
    below, above, one = gaps["below"], gaps["above"], np.uint64(1)
    for i in range_of(class_list, leaf):
        prefetch(keys, _key_place(routes, class_list, min(i + _LOOK_AHEAD, last)))
        entry, key = class_list.entries[i], np.uint64(keys[_key_place(routes, class_list, i)])
        if key == MISSING:
            goes_right, gaps["any_missing"] = np.uint64(missing), True
        else:
            goes_right, (below, above) = np.uint64(key >= cut), _nearest(cut, key, below, above)
        children[left] = children[right - one] = entry
        left, right = left + (goes_right ^ one), right - goes_right
    gaps["below"], gaps["above"] = below, above
    return np.int64(left)


@inlined
def _split_by_subset(
    routes: _Routes,
    listed: np.ndarray,
    sides: np.ndarray,
    leaf: int,
    class_list: LoadedClassList,
    keys: np.ndarray,
    children: np.ndarray,
) -> tuple[np.int64, bool]:
    """Do as `_split_by_cut` does for a subset that lists these keys, and also return whether any key is missing."""
    left, right, last = np.uint64(0), np.uint64(len(children)), np.uint64(len(class_list.entries) - 1)
    any_missing, one = False, np.uint64(1)
    for place in range(len(listed)):
        sides[listed[place]] = 0
    for i in range_of(class_list, leaf):
        prefetch(keys, _key_place(routes, class_list, min(i + _LOOK_AHEAD, last)))
        key = np.uint64(keys[_key_place(routes, class_list, i)])
        goes_right, any_missing = np.uint64(sides[min(key, np.uint64(len(sides) - 1))]), any_missing | (key == MISSING)
        children[left] = children[right - one] = class_list.entries[i]
        left, right = left + (goes_right ^ one), right - goes_right
    for place in range(len(listed)):
        sides[listed[place]] = 1
    return np.int64(left), any_missing


@inlined
def _key_place(routes: _Routes, class_list: LoadedClassList, place: int | np.uint64) -> np.uint64:
    """Return where the key of the entry at a place is."""
    return np.uint64(place) if routes.by_entry else row_at(class_list, place)


@inlined
def _nearest(cut: np.uint64, key: np.uint64, below: np.uint64, above: np.uint64) -> tuple[np.uint64, np.uint64]:
    """Return the gaps on both sides of a cut, narrowed by one more key.

    A difference to the wrong side wraps around, to more than any true one.
    """
    return min(below, cut - np.uint64(1) - key), min(above, key - cut)


@inlined
def _branch(routes: _Routes, number: int, key: np.uint64, gaps: np.void) -> int:
    """Return the branch that a key takes at a cut or a multiway split, and note the key in the split's gaps."""
    split = routes.records[number]
    if key == MISSING:
        gaps["any_missing"] = True
        return routes.missing_branch[number]
    if split["listed"]:
        return find_key(routes.listed, split["first_listed"], split["listed"], key) - split["first_listed"]
    gaps["below"], gaps["above"] = _nearest(split["cut"], key, gaps["below"], gaps["above"])
    return int(key >= split["cut"])


@inlined
def _split_in_many(routes: _Routes, number: int, class_list: LoadedClassList, output: _Output, start: int) -> None:
    """Write a split's entries from `start` on, by a counting sort on the branches that `output` has for them."""
    leaf, size, missing = routes.parents[number], routes.branches[number], routes.missing_branch[number]
    ranges, branches = output.class_list.ranges[routes.first_child[number] :], output.branches
    for place in range(size + 1):
        ranges[place if place < size else missing, 1] = 0
    for i in range_of(class_list, leaf):
        ranges[branches[i], 1] += 1
    for place in range(size + (missing >= size)):
        branch = place if place < size else missing
        ranges[branch, 0], ranges[branch, 1], start = start, start, start + ranges[branch, 1]
    for i in range_of(class_list, leaf):
        output.class_list.entries[ranges[branches[i], 1]] = class_list.entries[i]
        ranges[branches[i], 1] += 1


@inlined
def find_key(keys: np.ndarray, first: int, length: int, key: np.uint64) -> int:
    """Return where a key is among `length` sorted ones from `first` on, if it is anywhere."""
    while length > 1:
        half = length >> 1
        first += half * (keys[first + half] <= key)
        length -= half
    return first
