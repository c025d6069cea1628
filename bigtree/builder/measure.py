"""Measure: the sums and the statistics of a shard's leaves."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bigtree.builder.criteria import ABSOLUTE
from bigtree.builder.medians import medians_of
from bigtree.builder.problem import Problem
from bigtree.builder.sums import (
    LINE_BITS,
    LINE_MASK,
    ORIGINS,
    WEIGHT_SCALE,
    Layout,
    below_one,
    frames_for,
    write_parts,
)
from bigtree.jit import kernel, loop, step
from bigtree.lists.shard import Block, Shard, as_matrix
from bigtree.runtime.workers import Workers, added
from bigtree.tree.stats import TINY, Stats


class Measured(NamedTuple):
    stats: Stats
    sums: np.ndarray
    frames: np.ndarray


class _Scales(NamedTuple):
    """Frames serve the search, and may be coarse. Means and variances are summed in each leaf's own terms."""

    lows: np.ndarray  # [leaf, target or weight]
    factors: np.ndarray  # [leaf, target or weight] that bring them below 1
    limb: np.ndarray  # [leaf] Each sum has a whole and a fractional limb, both in units of 1 / this.


def measure(problem: Problem, shard: Shard, counts: np.ndarray, parents: np.ndarray, workers: Workers) -> Measured:
    """`counts[leaf, label]` are the rows of the class list, and `parents[leaf]` the frames that leaves may keep."""
    layout, shares = problem.layout, workers.shares(shard.blocks)
    if not layout.parts:
        return Measured(Stats.of_classes(problem.criterion, counts[:, None]), counts, np.ones((shard.leaves, ORIGINS)))

    extremes, rows = workers.map(partial(_extremes, shard.leaves, layout), shares), counts[:, 0]
    lows, highs = np.min([low for low, _ in extremes], axis=0), np.max([high for _, high in extremes], axis=0)
    frames, spreads = frames_for(layout, rows, lows, highs, parents), highs - lows
    if layout.weighted:
        spreads[:, -1] = highs[:, -1]
    scales = _Scales(lows, below_one(spreads), np.ldexp(1.0, np.minimum(61 - np.frexp(rows)[1], 52)))
    sums, details = added(workers.map(partial(_sums, layout, frames, scales), shares))
    sums[:, 0] = rows

    if not layout.regression:
        value = sums[:, layout.first :].reshape(details.shape)
        if layout.weighted:
            value = value / frames[:, WEIGHT_SCALE, None, None]
        return Measured(Stats.of_classes(problem.criterion, value, details if layout.weighted else None), sums, frames)
    stats = _amounts(layout, rows, details, scales, highs)
    if problem.rules.criterion == ABSOLUTE:
        ((medians, errors),) = workers.map(partial(medians_of, layout), [shard])
        stats = replace(stats, value=medians[:, :, None], impurity=np.maximum(errors, TINY) * (stats.impurity > 0))
    return Measured(stats, sums, frames)


def _amounts(layout: Layout, rows: np.ndarray, moments: np.ndarray, scales: _Scales, highs: np.ndarray) -> Stats:
    limb, targets = scales.limb[:, None, None], slice(0, layout.targets)
    weights, first, second = ((moments[:, :, ::2] + moments[:, :, 1::2] / limb) / limb).transpose(2, 0, 1)
    weights = weights if layout.weighted else rows[:, None]
    lows, highs, factors, mean = scales.lows[:, targets], highs[:, targets], scales.factors[:, targets], first / weights
    variance = np.maximum((second / weights - mean**2) / factors / factors, TINY) * (highs > lows)
    weight = weights[:, 0] / scales.factors[:, -1] if layout.weighted else rows
    means = np.minimum(lows + mean / factors, highs)
    return Stats(rows, weight, variance, means[:, :, None], np.empty((*means.shape, 0), np.int64))


def _extremes(leaves: int, layout: Layout, blocks: Sequence[Block]) -> tuple[np.ndarray, np.ndarray]:
    lows, highs = (np.full((leaves + 1, layout.outcome_bytes // 8), start) for start in (np.inf, -np.inf))
    for block in blocks:
        _widen(block.words.load(), as_matrix(block.outcomes.load()), lows, highs)
    return lows[:-1], highs[:-1]


def _sums(
    layout: Layout, frames: np.ndarray, scales: _Scales, blocks: Sequence[Block]
) -> tuple[np.ndarray, np.ndarray]:
    """Also, for each leaf and target, the rows of each class or the limbs of three moments."""
    sums = np.zeros((len(frames), layout.lines), np.int64)
    details = np.zeros((len(frames), layout.targets, 6 if layout.regression else layout.width), np.int64)
    for block in blocks:
        _add(layout, frames, scales, block.words.load(), as_matrix(block.outcomes.load()), sums, details)
    return sums, details


@loop
def _widen(words: np.ndarray, outcomes: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> None:
    for place in range(outcomes.shape[1]):
        for row in range(len(words)):
            leaf, value = words[row], outcomes[row, place]
            if value < lows[leaf, place] or value > highs[leaf, place]:
                lows[leaf, place], highs[leaf, place] = min(lows[leaf, place], value), max(highs[leaf, place], value)


@kernel
def _add(
    layout: Layout,
    frames: np.ndarray,
    scales: _Scales,
    words: np.ndarray,
    outcomes: np.ndarray,
    sums: np.ndarray,
    details: np.ndarray,
) -> None:
    parts, (lows, factors, limbs) = np.empty((1, layout.parts), np.int64), scales
    for row in range(len(words)):
        leaf = np.uint64(words[row])
        if leaf == len(sums):
            continue
        write_parts(layout, frames, leaf, outcomes, row, parts, np.uint64(0))
        for number in range(layout.parts):
            sums[leaf, np.uint64(parts[0, number] & LINE_MASK)] += parts[0, number] >> LINE_BITS
        weight = outcomes[row, layout.targets] * factors[leaf, layout.targets] if layout.weighted else 1.0
        for target in range(layout.targets):
            if layout.regression:
                value = (outcomes[row, target] - lows[leaf, target]) * factors[leaf, target]
                if layout.weighted:
                    _add_limbs(details, leaf, target, 0, weight, limbs[leaf])
                _add_limbs(details, leaf, target, 2, weight * value, limbs[leaf])
                _add_limbs(details, leaf, target, 4, weight * value * value, limbs[leaf])
            else:
                details[leaf, target, np.int64(outcomes[row, target])] += 1


@step
def _add_limbs(moments: np.ndarray, leaf: np.uint64, target: int, place: int, number: float, limb: float) -> None:
    whole = np.int64(number * limb)
    moments[leaf, target, place] += whole
    moments[leaf, target, place + 1] += np.int64((number * limb - whole) * limb)
