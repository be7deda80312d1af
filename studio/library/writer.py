"""Analyses transcripts and writes them, in the order in which they came."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from storage import entries
from storage.model import Transcript
from storage.packing import Packed
from storage.prepared import GroupWrite, Identity, Move, Prepared, StoredText, Write, stored_text
from storage.scans import Results
from storage.sqlite.database import Database
from studio.analysis.analyst import Analyst
from studio.analysis.costs import tokens

BATCH_TRANSCRIPTS = 40
BATCH_CHARS = 2**20
_BATCHES_PER_WRITE = 5
_WORKER_BATCHES = 12  # it may be this far behind
_BATCHES_PER_START = 8  # the worker is through with these before this process has loaded the vocabulary and helped


class Version(NamedTuple):
    """A transcript as it is to be stored."""

    identity: Identity
    transcript: Transcript
    packed: Packed


@dataclass(frozen=True, slots=True)
class PendingWrite:
    """A `Write` whose transcripts are not analysed yet."""

    versions: Sequence[Version]
    expected: Mapping[str, int | None]
    on_done: Callable[[bool], None]  # is told whether it was written
    moves: Sequence[Move] = ()
    group: GroupWrite | None = None


@dataclass(slots=True)
class _Batch:
    writes: list[
        tuple[PendingWrite, list[tuple[Identity, StoredText]]]
    ]  # without their versions, which take much memory
    work: list[Packed]
    analysed: Future[list[Results]]


def _done(analysed: list[Results]) -> Future[list[Results]]:
    future: Future[list[Results]] = Future()
    future.set_result(analysed)
    return future


class Writer:
    """`worker` is another process. It analyses batches while it keeps up, and this one analyses the rest.

    `arrived_at` is for steps that come as they happen: it marks their runs as still going.
    """

    def __init__(
        self, db: Database, analyst: Analyst, worker: Executor | None = None, arrived_at: float | None = None
    ) -> None:
        self.arrived_at = arrived_at
        self._db, self._analyst, self._worker = db, analyst, worker
        self._waiting: deque[_Batch] = deque()

    def add(self, writes: Sequence[PendingWrite]) -> None:
        versions = [version for write in writes for version in write.versions]
        work = [version.packed for version in versions]
        # Sending a huge transcript would double its memory, and so would keeping it waiting.
        huge = sum(packed.chars for packed in work) > 2 * BATCH_CHARS
        behind = sum(not batch.analysed.done() for batch in self._waiting)
        if self._worker and work and not huge and behind < _WORKER_BATCHES:
            analysed = self._worker.submit(self._analyst.derive_packed, work)
        else:
            analysed = _done([self._analyst.derive(version.transcript) for version in versions])
        texts = [
            (
                PendingWrite((), write.expected, write.on_done, write.moves, write.group),
                [(identity, stored_text(transcript, packed)) for identity, transcript, packed in write.versions],
            )
            for write in writes
        ]
        self._waiting.append(_Batch(texts, work, analysed))
        ready = sum(1 for _ in takewhile(lambda batch: batch.analysed.done(), self._waiting))
        if huge:
            self.flush()
        elif ready >= _BATCHES_PER_WRITE or len(self._waiting) > 2 * _WORKER_BATCHES:
            self._write()

    def flush(self) -> None:
        while self._waiting:
            if self._waiting[0].analysed.done() or not self._take_one_back():
                self._write()

    def _take_one_back(self) -> bool:
        """With nothing else to do, this process analyses the last batch that the worker has not begun."""
        unfinished = [batch for batch in self._waiting if not batch.analysed.done()]
        is_worth_it = tokens.is_loaded() or len(unfinished) > _BATCHES_PER_START
        if not (is_worth_it and unfinished and unfinished[-1].analysed.cancel()):
            return False
        unfinished[-1].analysed = _done(self._analyst.derive_packed(unfinished[-1].work))
        return True

    def _write(self) -> None:
        """Waits for the oldest batch, and writes it with those after it that are ready."""
        batches = [self._waiting.popleft()]
        batches[0].analysed.result()
        while self._waiting and self._waiting[0].analysed.done():
            batches.append(self._waiting.popleft())
        writes, analysed = [], []
        for batch in batches:
            results = iter(batch.analysed.result())
            for write, texts in batch.writes:
                prepared = [Prepared(identity, text, next(results)) for identity, text in texts]
                writes.append(write)
                analysed.append(Write(prepared, write.expected, write.moves, write.group))
        for write, was_written in zip(writes, entries.save(self._db, analysed, self.arrived_at), strict=True):
            write.on_done(was_written)
