"""Divide items into groups by size, and index groups that lie side by side in one array."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np

Item = TypeVar("Item")


def packed(items: Iterable[Item], sizes: Iterable[float], limit: float) -> list[list[Item]]:
    """Divide items, in order, into groups whose sizes add up to at most `limit`. A larger item is a group by itself."""
    groups: list[list[Item]] = []
    room = limit
    for item, size in zip(items, sizes, strict=True):
        if not groups or size > room:
            groups.append([])
            room = limit
        groups[-1].append(item)
        room -= size
    return groups


def balanced(items: Sequence[Item], sizes: Sequence[float], count: int) -> list[list[Item]]:
    """Divide items into at most `count` chunks of about equal total size. Items of equal size go round robin."""
    chunks: list[list[Item]] = [[] for _ in range(min(count, len(items)))]
    totals = [(0.0, chunk) for chunk in range(len(chunks))]
    for index in sorted(range(len(items)), key=lambda index: -sizes[index]):
        total, chunk = totals[0]
        chunks[chunk].append(items[index])
        heapq.heapreplace(totals, (total + sizes[index], chunk))
    return chunks


def even_slices(size: int, count: int) -> list[slice]:
    """Divide `range(size)` into at most `count` slices of about equal length, none of them empty."""
    count = min(count, size)
    return [slice(size * number // count, size * (number + 1) // count) for number in range(count)]


def drained(items: list[Item]) -> Iterator[Item]:
    """Yield the items of a list in order, and remove each, so that it is freed once its user is done with it."""
    items.reverse()
    while items:
        yield items.pop()


def starts_of(sizes: np.ndarray) -> np.ndarray:
    """Return where each group starts if all lie side by side: sizes [2, 3, 1] give [0, 2, 5]."""
    return np.cumsum(sizes) - sizes


def concatenated_ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return `range(start, start + size)` for each pair, in one array: [7, 2] and [2, 3] give [7, 8, 2, 3, 4]."""
    return np.repeat(starts - starts_of(sizes), sizes) + np.arange(sizes.sum())


def grouped_places(numbers: np.ndarray) -> dict[int, np.ndarray]:
    """Return where each of some numbers stands, from the lowest: [5, 2, 5] gives {2: [1], 5: [0, 2]}."""
    order = numbers.astype(np.min_scalar_type(numbers.max())).argsort(kind="stable")  # Narrow types sort by radix.
    different, starts = np.unique(numbers[order], return_index=True)
    return dict(zip(different.tolist(), np.split(order, starts[1:]), strict=True))
