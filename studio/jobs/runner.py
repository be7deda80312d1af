"""Works through a job's items side by side, under one cap."""

import threading
from collections.abc import Callable, Iterable
from typing import TypeVar

from storage.model import StudioError
from studio.jobs import background
from studio.jobs.budget import Bill, Budget, Halt, Spend

_Item = TypeVar("_Item")
_FAILURES_IN_A_ROW = 40


class Runner:
    def __init__(self, cap: Spend, so_far: Bill, concurrency: int, cancelled: Callable[[], bool]) -> None:
        self._concurrency = concurrency
        self._errors: list[Exception] = []
        self._failures_in_a_row = 0
        self.budget = Budget(cap, so_far, lambda: bool(self._errors) or cancelled())

    def run(self, items: Iterable[_Item], work: Callable[[_Item], bool]) -> None:
        """`work` returns whether it succeeded. Raises `Halt` if the job stops short, once the items under way end."""
        queue, taking = iter(items), threading.Lock()

        def worker() -> None:
            try:
                while True:
                    with taking:
                        if (item := next(queue, None)) is None:
                            return
                    if self._failures_in_a_row >= _FAILURES_IN_A_ROW:
                        raise Halt(f"It stopped after {_FAILURES_IN_A_ROW} failures in a row.")
                    succeeded = work(item)
                    self._failures_in_a_row = 0 if succeeded else self._failures_in_a_row + 1
            except Exception as error:
                self._errors.append(error)

        for task in [background.start("A job's worker", worker) for _ in range(self._concurrency)]:
            task.join()
        if self._errors:
            # An unexpected error halts the other workers, and must not be hidden by that.
            raise next((each for each in self._errors if not isinstance(each, Halt | StudioError)), self._errors[0])
