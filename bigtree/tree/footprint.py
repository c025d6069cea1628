"""The memory that a model takes while it is loaded and applied."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from bigtree.tree.nodes import Nodes

_PER_TEXT_BYTE = 9  # of JSON that becomes Python objects
# These cover the peak of `evaluate` on one tree, which takes more than loading or `predict` does.
_PER_NODE = 240
_PER_NUMBER = 40  # in a node's `value` and `counts`
_PER_LISTED = 170  # category that a split lists, and list that it has


@dataclass
class Footprint:
    """An estimate that grows as a model is read. Once it outgrows the room, the reader only counts what it reads.

    Attributes:
        room: The bytes that the model may take.
        refuse: What raises the error, given the bytes that would do.
    """

    room: float = math.inf
    refuse: Callable[[int], None] = lambda size: None
    size: int = 0

    @property
    def fits(self) -> bool:
        """Whether there is room for all that has been counted."""
        return self.size <= self.room

    @property
    def longest_text(self) -> float:
        """The most bytes of JSON that there is room to parse at once."""
        return self.room / _PER_TEXT_BYTE

    def add_text(self, length: int) -> None:
        """Count JSON that is kept as Python objects."""
        self.size += _PER_TEXT_BYTE * length

    def add_nodes(self, nodes: Nodes, listed: int) -> None:
        """Count some nodes, whose splits have so many categories and lists of them."""
        numbers = nodes.stats.value.size + nodes.stats.counts.size
        self.size += _PER_NODE * len(nodes) + _PER_NUMBER * numbers + _PER_LISTED * listed

    def require(self, text: int = 0) -> None:
        """Refuse the model unless there is room for it, with this many more bytes of JSON."""
        self.add_text(text)
        if not self.fits:
            self.refuse(self.size)
