"""Measure a shard's leaves: the sums that splits are scored from, and the statistics that the model keeps."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bigtree.builder.level import Measured
from bigtree.builder.medians import medians_of
from bigtree.builder.problem import Problem
from bigtree.builder.statistics.base import Details, Measurements, Statistics
from bigtree.builder.statistics.row_stats import RowStatsBuffer
from bigtree.builder.sums.layout import STAT_BITS, STAT_MASK, SumsLayout
from bigtree.builder.sums.scales import Extent, FixedPointScales
from bigtree.lists.class_list import LoadedClassList, range_of, warm_cache
from bigtree.lists.shard import Block, Shard
from bigtree.runtime.kernels.jit import kernel, loop
from bigtree.runtime.workers import Workers, added
from bigtree.tree.criteria import TINY
from bigtree.tree.stats import Stats


def measure(
    problem: Problem, shard: Shard, counts: np.ndarray, workers: Workers, parent_scales: FixedPointScales | None = None
) -> Measured:
    """Measure every leaf of a shard, whose class list has `counts` [leaf, label] rows.

    A leaf keeps its scale among `parent_scales` [leaf] if that is fine enough.
    """
    statistics, layout = problem.statistics, problem.layout
    if not layout.row_stats:  # The class list has counted all that there is to know.
        stats = Stats.of_classes(problem.criterion, counts[:, None])
        return Measured(stats, counts, FixedPointScales.ones(shard.leaves), stats.rows, np.zeros(shard.leaves))

    extremes = workers.scan(partial(_extremes, shard.leaves, layout), shard.blocks)
    lows, highs = np.min([low for low, _ in extremes], axis=0), np.max([high for _, high in extremes], axis=0)
    extent = Extent(counts[:, 0], lows, highs, statistics.origins(lows[:, : layout.targets].copy()))
    scales = FixedPointScales.of(layout, extent, parent_scales)
    task = partial(_sums, statistics, scales, statistics.details(extent))
    sums, *details = added(workers.scan(task, shard.blocks))
    sums[:, 0] = extent.rows

    stats = statistics.leaf_stats(Measurements(problem.criterion, extent, sums, scales, tuple(details)))
    reach = extent.distances_from(stats.value[:, : extent.origins.shape[1], 0]).max(axis=1, initial=0)
    if statistics.has_medians:
        ((medians, errors),) = shard.map_whole(medians_of, [layout], workers)
        stats = replace(stats, value=medians[:, :, None], impurity=np.maximum(errors, TINY) * (stats.impurity > 0))
    return Measured(stats, sums, scales, extent.rows, reach)


def _extremes(leaves: int, layout: SumsLayout, blocks: Sequence[Block]) -> tuple[np.ndarray, np.ndarray]:
    """Return the lowest and the highest outcomes [leaf, target, count or weight] in some blocks."""
    lows, highs = (np.full((leaves, layout.outcome_bytes // 8), start) for start in (np.inf, -np.inf))
    for block in blocks:
        _widen(block.class_list.load(), block.load_outcomes(), lows, highs)
    return lows, highs


def _sums(
    statistics: Statistics, scales: FixedPointScales, details: Details, blocks: Sequence[Block]
) -> tuple[np.ndarray, ...]:
    """Return each leaf's sums in some blocks, without its rows, and then the arrays of the details."""
    leaves, arrays = np.arange(len(scales.weight)), details.zeros()
    sums = np.zeros((len(leaves), statistics.layout.stats), np.int64)
    buffer = RowStatsBuffer(statistics, max(block.class_list.size for block in blocks))
    for block in blocks:
        class_list = block.class_list.load()
        buffer.load(scales, block, class_list, leaves)
        _add_row_stats(class_list, buffer.row_stats, sums)
        details.add(class_list, buffer.outcomes, arrays)
    return sums, *arrays


@kernel
def _widen(class_list: LoadedClassList, outcomes: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> None:
    """Widen each leaf's extremes to take in its rows in one block."""
    warm_cache(class_list, range(len(lows)), outcomes.reshape(-1))
    for place in range(outcomes.shape[1]):
        for leaf in range(len(lows)):
            low, high = lows[leaf, place], highs[leaf, place]
            for i in range_of(class_list, leaf):
                value = outcomes[class_list.entries[i], place]
                low, high = value if value < low else low, value if value > high else high
            lows[leaf, place], highs[leaf, place] = low, high


@loop
def _add_row_stats(class_list: LoadedClassList, row_stats: np.ndarray, sums: np.ndarray) -> None:
    """Add a block's row statistics [row statistic, entry] to the sums of their leaves."""
    for number in range(len(row_stats)):
        values = row_stats[number]
        for leaf in range(len(sums)):
            if sums.shape[1] == 1 + len(row_stats):  # Each row statistic then always goes to the same statistic.
                increment = 0
                for i in range_of(class_list, leaf):
                    increment += values[i] >> STAT_BITS
                sums[leaf, 1 + number] += increment
            else:
                for i in range_of(class_list, leaf):
                    sums[leaf, np.uint64(values[i] & STAT_MASK)] += values[i] >> STAT_BITS
