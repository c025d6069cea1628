"""Neighbouring items in groups of a bounded size."""

from collections.abc import Iterable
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
