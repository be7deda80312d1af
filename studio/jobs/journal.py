"""What one item of a job has received and paid, saved as it happens.

Work that is started again reads its journal first and only then asks anew. That is how it goes on after a question,
a cancel or a crash without paying twice.
"""

from collections.abc import Callable, Iterable
from typing import Generic, TypeVar, cast

from studio.jobs.budget import Bill

_Entry = TypeVar("_Entry")
_Made = TypeVar("_Made")


class Journal(Generic[_Entry]):
    def __init__(self, entries: Iterable[_Entry], bill: Bill, save: Callable[[], None]) -> None:
        self.entries, self.bill, self.save = list(entries), bill, save
        self._read = 0

    def next(self, produce: Callable[[], _Made]) -> _Made:
        """The next entry from an earlier run, or else a new one. Every run must ask in the same order."""
        if self._read == len(self.entries):
            self.entries.append(cast(_Entry, produce()))
            self.save()
        self._read += 1
        return cast(_Made, self.entries[self._read - 1])

    def amend(self, entry: _Entry) -> None:
        """Replaces the entry that `next` gave last."""
        self.entries[self._read - 1] = entry
