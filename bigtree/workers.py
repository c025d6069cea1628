"""The one place where work is handed to Dask."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any, TypeVar

import dask.threaded
from dask.task_spec import Task

from bigtree.progress import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Workers:
    threads: int
    pool: ThreadPoolExecutor | None
    progress: Progress

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Run one task for each item, and return the results in order."""
        if self.pool is None:
            return list(map(function, items))
        graph = {("task", i): Task(("task", i), partial(function, item)) for i, item in enumerate(items)}
        finished = count(1)

        def after_task(*_: Any) -> None:
            self.progress.tasks_done(next(finished), len(graph))

        callbacks = [(None, None, None, after_task, None)]
        return list(dask.threaded.get(graph, list(graph), pool=self.pool, callbacks=callbacks))

    def shares(self, items: Sequence[Item], per_thread: int = 1) -> list[Sequence[Item]]:
        """Deal the items out, as cards are dealt, into a few hands for each thread."""
        hands = min(len(items), self.threads * per_thread)
        return [items[hand::hands] for hand in range(hands)]

    def runs(self, items: Sequence[Item], ways: int = 1) -> list[Sequence[Item]]:
        """Cut the items into stretches, enough to keep all threads busy if each stretch gives so many tasks."""
        number = min(len(items), -(-self.threads // ways))
        return [items[len(items) * run // number : len(items) * (run + 1) // number] for run in range(number)]


INLINE = Workers(1, None, Progress())  # for work that is already inside a task


@contextmanager
def local_workers(threads: int, progress: Progress) -> Iterator[Workers]:
    """Dask's threaded scheduler. No task outlives the block, so its files can then be removed."""
    with ThreadPoolExecutor(threads, thread_name_prefix="bigtree") as pool:
        yield Workers(threads, pool, progress)
