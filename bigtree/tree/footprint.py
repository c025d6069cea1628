"""The memory that a model takes while it is loaded and applied."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import mul
from typing import Any, NamedTuple

from bigtree.data.sources.source import BYTES_PER_THREAD
from bigtree.runtime.disks import temporary_folder_on_disk
from bigtree.storage.spooled_list import SpooledList
from bigtree.tree.nodes import Categories, Nodes

TREES_IN_MEMORY = 0.04  # of the free memory. Beyond it, a forest's trees wait on disk.

_temporary_folder = partial(temporary_folder_on_disk, "TMPDIR")

_PER_TEXT_BYTE = 9  # of JSON that becomes Python objects
_PER_HELD_BYTE = 2  # of a file that is read whole: its text, and an object for the place of each node


class _Rates(NamedTuple):
    """The bytes of a node, of a number in its lists, of a list of categories, and of one in such a list."""

    node: int
    number: int
    category_list: int
    listed: int


_ONE_TREE = _Rates(240, 40, 170, 170)  # These cover the peak of `evaluate`, which takes more than `predict` does.
_IN_FOREST = _Rates(32, 4, 20, 5)  # in the predictor, which may copy its records for data of other types
_FLATTENING = _ONE_TREE._replace(number=26)  # three copies of the numbers
_PER_CATEGORY = 170  # that any of a forest's trees lists


def flattening_bytes(nodes: Nodes) -> int:
    """Return the most bytes that one of a forest's trees takes while it is read and put into the predictor."""
    lists = [some for test in nodes.test.tolist() if type(test) is Categories for some in test.listed]
    return sum(map(mul, _FLATTENING, _counts(nodes, len(lists), sum(map(len, lists)))))


def _counts(nodes: Nodes, lists: int, listed: int) -> tuple[int, int, int, int]:
    """Return how many there are of each thing that `_Rates` has the bytes of."""
    numbers = nodes.stats.value, nodes.stats.counts, *nodes.stats.figures.values()
    return len(nodes), sum(array.size for array in numbers), lists, listed


@dataclass
class Footprint:
    """An estimate that grows as a model is read. Once it outgrows the limit, the reader only counts what it reads.

    A forest is read a tree at a time, which takes what its largest tree would alone. Applying it takes its predictor
    and, beside that, first the tree that is being put into it and then one thread.

    Attributes:
        limit: The bytes that the model may take.
        refuse: What raises the error, given the bytes that would do.
    """

    limit: float = math.inf
    refuse: Callable[[int], None] = lambda size: None
    _text: int = 0
    _held: int = 0
    _tree: int = 0
    _largest_tree: int = 0
    _flattening: int = 0
    _largest_flattening: int = 0
    _kept: int = 0
    _is_ensemble: bool = False

    @property
    def size(self) -> int:
        """The bytes of all that has been counted."""
        applying = self._kept + max(self._largest_flattening, BYTES_PER_THREAD) if self._is_ensemble else 0
        return self._text + max(self._held + self._largest_tree, applying)

    @property
    def fits(self) -> bool:
        """Whether there is room for all that has been counted."""
        return self.size <= self.limit

    @property
    def longest_text(self) -> int:
        """The most bytes of JSON that there is room to parse at once."""
        return int(min(self.limit / _PER_TEXT_BYTE, sys.maxsize - 1))

    def new_trees(self) -> Any:
        """Return an empty list for a forest's trees, which moves to the disk if the limit is low."""
        return [] if self.limit == math.inf else SpooledList(TREES_IN_MEMORY * self.limit, _temporary_folder)

    def add_text(self, length: int) -> None:
        """Count JSON that is kept as Python objects."""
        self._text += _PER_TEXT_BYTE * length

    def hold_text(self, length: int) -> None:
        """Count text that is held until the whole file has been read."""
        self._held += _PER_HELD_BYTE * length

    def start_tree(self) -> None:
        """Note that the nodes which follow are of another of a forest's trees."""
        self._tree, self._flattening, self._is_ensemble = 0, 0, True

    def add_nodes(self, nodes: Nodes, lists: int, listed: int, new: int) -> None:
        """Count some nodes, whose splits have so many lists, with so many categories, of which so many are new."""
        counts = _counts(nodes, lists, listed)
        self._tree += sum(map(mul, _ONE_TREE, counts))
        self._kept += sum(map(mul, _IN_FOREST, counts)) + _PER_CATEGORY * new
        self._flattening += sum(map(mul, _FLATTENING, counts))
        self._largest_tree = max(self._largest_tree, self._tree)
        self._largest_flattening = max(self._largest_flattening, self._flattening)

    def require(self, text: int = 0) -> None:
        """Refuse the model unless there is room for it, with this many more bytes of JSON."""
        self.add_text(text)
        if not self.fits:
            self.refuse(self.size)
