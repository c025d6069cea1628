"""Neighbouring items in groups of a bounded size."""

import heapq
from collections.abc import Iterable, Sequence
from typing import TypeVar

Item = TypeVar("Item")


def packed(items: Iterable[Item], sizes: Iterable[float], limit: float) -> list[list[Item]]:
    """Each group's sizes add up to `limit` at most. A larger item stands alone."""
    groups: list[list[Item]] = []
    room = limit
    for item, size in zip(items, sizes, strict=True):
        if not groups or size > room:
            groups.append([])
            room = limit
        groups[-1].append(item)
        room -= size
    return groups


def balanced(items: Sequence[Item], sizes: Sequence[float], hands: int) -> list[list[Item]]:
    """At most so many hands of about equal size. Items of one size are dealt as cards are."""
    dealt: list[list[Item]] = [[] for _ in range(min(hands, len(items)))]
    loads = [(0.0, hand) for hand in range(len(dealt))]
    for place in sorted(range(len(items)), key=lambda place: -sizes[place]):
        load, hand = loads[0]
        dealt[hand].append(items[place])
        heapq.heapreplace(loads, (load + sizes[place], hand))
    return dealt
