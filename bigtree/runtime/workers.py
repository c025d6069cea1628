"""The one place where work is handed to Dask."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import Any, TypeVar

import dask.threaded
from dask.task_spec import Task

from bigtree.runtime.progress import Progress
from bigtree.runtime.stopping import obey

Item = TypeVar("Item")
Result = TypeVar("Result")


class Workers:
    """Runs tasks one after the other, for work that is already inside a task. Subclasses run them side by side."""

    threads = 1
    share_memory = True
    progress = Progress()
    prelude: Callable[[], None] | None = None  # what another process must have done before it runs a task

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Run one task for each item, and return the results in order. A task may be run twice."""
        return list(map(function, items))

    def everywhere(self, function: Callable[[], Result]) -> dict[str, Result]:
        """Call a quick function once in each process that runs tasks."""
        return {"this process": function()}

    def shares(self, items: Sequence[Item], per_thread: int = 1) -> list[Sequence[Item]]:
        """A few hands for each thread."""
        return deal(items, self.threads * per_thread)


INLINE = Workers()


def deal(items: Sequence[Item], hands: int) -> list[Sequence[Item]]:
    """As cards are dealt. A cluster places the nth task on its nth thread, so an item keeps meeting one worker."""
    hands = max(1, hands)
    return [items[hand::hands] for hand in range(min(hands, len(items)))]


def undeal(hands: Sequence[Sequence[Item]]) -> list[Item]:
    return [hands[place % len(hands)][place // len(hands)] for place in range(sum(map(len, hands)))]


def added(results: Iterable[Sequence[Any]]) -> list[Any]:
    """The sum of the tasks' first results, that of their second, and so on."""
    return [sum(each) for each in zip(*results, strict=True)]


class _Threads(Workers):
    def __init__(self, threads: int, pool: ThreadPoolExecutor, progress: Progress) -> None:
        self.threads, self._pool, self.progress = threads, pool, progress

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        graph = {("task", i): Task(("task", i), partial(function, item)) for i, item in enumerate(items)}
        finished = count(1)

        def after_task(*_: Any) -> None:
            self.progress.tasks_done(next(finished), len(graph))

        callbacks = [(None, None, None, after_task, None)]
        return list(dask.threaded.get(graph, list(graph), pool=self._pool, callbacks=callbacks))


@contextmanager
def local_workers(threads: int, progress: Progress) -> Iterator[Workers]:
    """Dask's threaded scheduler. No task outlives the block, so its files can then be removed."""
    stop = threading.Event()
    with ThreadPoolExecutor(threads, "bigtree", initializer=obey, initargs=(stop,)) as pool:
        try:
            yield _Threads(threads, pool, progress)
        finally:
            stop.set()
