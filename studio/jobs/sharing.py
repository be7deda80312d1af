"""Shares tasks with a second process, and hands back their results in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from itertools import takewhile
from typing import Generic, TypeVar

_T = TypeVar("_T")
_WORKER_TASKS = 12  # it may be this far behind


@dataclass(slots=True)
class _Task(Generic[_T]):
    run: Callable[[], _T]
    outcome: Future[_T]


def _done(result: _T) -> Future[_T]:
    future: Future[_T] = Future()
    future.set_result(result)
    return future


class SharedTasks(Generic[_T]):
    """`worker` is another process. It takes tasks while it keeps up, and this one does the rest."""

    def __init__(self, worker: Executor | None) -> None:
        self._worker = worker
        self._waiting: deque[_Task[_T]] = deque()

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, task: Callable[[], _T], *, here: Callable[[], _T] | None = None, may_send: bool = True) -> None:
        """`here` is a cheaper way to the same result, with what this process has at hand."""
        if self._worker and may_send and self.unfinished < _WORKER_TASKS:
            outcome = self._worker.submit(task)
        else:
            outcome = _done((here or task)())
        self._waiting.append(_Task(task, outcome))

    @property
    def unfinished(self) -> int:
        return sum(not task.outcome.done() for task in self._waiting)

    @property
    def ready(self) -> int:
        """How many results can be taken without waiting."""
        return sum(1 for _ in takewhile(lambda task: task.outcome.done(), self._waiting))

    @property
    def is_full(self) -> bool:
        return len(self._waiting) > 2 * _WORKER_TASKS

    def take(self) -> list[_T]:
        """Waits for the oldest result, and gives it with those after it that are ready."""
        self._waiting[0].outcome.result()
        return [self._waiting.popleft().outcome.result() for _ in range(self.ready)]

    def take_one_back(self) -> bool:
        """With nothing else to do, this process runs the last task that the worker has not begun."""
        unfinished = [task for task in self._waiting if not task.outcome.done()]
        if not (unfinished and unfinished[-1].outcome.cancel()):
            return False
        unfinished[-1].outcome = _done(unfinished[-1].run())
        return True

    def cancel(self) -> None:
        for task in self._waiting:
            task.outcome.cancel()


def in_order(worker: Executor | None, tasks: Iterable[Callable[[], _T]]) -> Iterator[_T]:
    """The result of each task. Without a worker, none is begun before the result of the last has been used."""
    shared = SharedTasks[_T](worker)
    try:
        for task in tasks:
            shared.add(task)
            if shared.ready or shared.is_full:
                yield from shared.take()
        while shared:
            if shared.ready or not shared.take_one_back():
                yield from shared.take()
    finally:
        shared.cancel()  # after an error or Ctrl-C, the worker must not go on with them
