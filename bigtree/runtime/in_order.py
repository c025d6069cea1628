"""Tasks whose results, and whose first error, are those of a serial loop."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from bigtree.errors import BigtreeError
from bigtree.runtime.progress import Progress
from bigtree.runtime.workers import Item, Result, Workers

_ITEMS_PER_THREAD = 16  # in one round, whose results are held at once, and which an error has to wait for


def in_order(
    workers: Workers, progress: Progress, function: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    """Yield a function's result for each item, up to the first item for which it raises a `BigtreeError`."""
    if workers.share_memory and workers.threads == 1:  # Memory that this thread frees is used again by later steps.
        for done, result in enumerate(map(function, items), 1):
            progress.tasks_done(done, len(items))
            yield result
        return
    size, shown = _ITEMS_PER_THREAD * workers.threads, workers.progress
    for first in range(0, len(items), size):
        some = items[first : first + size]
        workers.progress = _Round(progress, first, len(some), len(items))
        try:
            outcomes = workers.map(partial(_result_or_error, function), some)
        finally:
            workers.progress = shown
        for outcome in outcomes:
            if isinstance(outcome, BigtreeError):
                raise outcome
            yield outcome


def _result_or_error(function: Callable[[Item], Result], item: Item) -> Result | BigtreeError:
    try:
        return function(item)
    except BigtreeError as error:
        return error


class _Round(Progress):
    """The progress of one round of `size` items, which begins at item `first`, as a part of that of all `total`."""

    def __init__(self, shown: Progress, first: int, size: int, total: int) -> None:
        self._shown, self._first, self._size, self._total = shown, first, size, total

    def tasks_done(self, done: int, total: int) -> None:
        """Report how many of all items are done."""
        self._shown.tasks_done(self._first + self._size * done // total, self._total)
