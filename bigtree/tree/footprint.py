"""The memory that a model takes while it is loaded and applied."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from operator import mul
from typing import NamedTuple

from bigtree.tree.nodes import Nodes

BYTES_PER_THREAD = 100 << 20  # that reads and predicts rows

_PER_TEXT_BYTE = 9  # of JSON that becomes Python objects


class _Rates(NamedTuple):
    """The bytes of a node, of a number in its `value` or `counts`, of a list of categories, and of one in a list."""

    node: int
    number: int
    category_list: int
    listed: int


_ONE_TREE = _Rates(240, 40, 170, 170)  # These cover the peak of `evaluate`, which takes more than `predict` does.
_IN_FOREST = _Rates(92, 12, 170, 16)  # what is kept of a tree, in the model and in the predictor
_PER_CATEGORY = 170  # that any of a forest's trees lists


@dataclass
class Footprint:
    """An estimate that grows as a model is read. Once it outgrows the room, the reader only counts what it reads.

    A forest is worked on a tree at a time. So it takes what is kept of all trees, and then either what its largest
    tree would take alone or what one thread does.

    Attributes:
        room: The bytes that the model may take.
        refuse: What raises the error, given the bytes that would do.
    """

    room: float = math.inf
    refuse: Callable[[int], None] = lambda size: None
    _text: int = 0
    _tree: int = 0
    _largest_tree: int = 0
    _kept: int = 0
    _is_forest: bool = False

    @property
    def size(self) -> int:
        """The bytes of all that has been counted."""
        if self._is_forest:
            return self._text + self._kept + max(self._largest_tree, BYTES_PER_THREAD)
        return self._text + self._largest_tree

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
        self._text += _PER_TEXT_BYTE * length

    def start_tree(self) -> None:
        """Note that the nodes which follow are of another of a forest's trees."""
        self._tree, self._is_forest = 0, True

    def add_nodes(self, nodes: Nodes, lists: int, listed: int, new: int) -> None:
        """Count some nodes, whose splits have so many lists, with so many categories, of which so many are new."""
        counts = len(nodes), nodes.stats.value.size + nodes.stats.counts.size, lists, listed
        self._tree += sum(map(mul, _ONE_TREE, counts))
        self._kept += sum(map(mul, _IN_FOREST, counts)) + _PER_CATEGORY * new
        self._largest_tree = max(self._largest_tree, self._tree)

    def require(self, text: int = 0) -> None:
        """Refuse the model unless there is room for it, with this many more bytes of JSON."""
        self.add_text(text)
        if not self.fits:
            self.refuse(self.size)
