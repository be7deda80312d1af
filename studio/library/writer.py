"""Analyses transcripts and writes them, in the order in which they came."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeAlias

from storage import entries
from storage.model import Transcript
from storage.packing import Packed
from storage.prepared import GroupWrite, Identity, Move, Prepared, StoredText, Write, stored_text
from storage.scans import Results
from storage.sqlite.database import Database
from studio.analysis.analyst import Analyst
from studio.analysis.costs import tokens
from studio.jobs.sharing import SharedTasks

BATCH_TRANSCRIPTS = 40
BATCH_CHARS = 2**20
_BATCHES_PER_WRITE = 5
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


# Writes without their versions, which take much memory, and with the text of each version.
_Batch: TypeAlias = list[tuple[PendingWrite, list[tuple[Identity, StoredText]]]]


class Writer:
    """`worker` is another process, which shares the analysis.

    `arrived_at` is for steps that come as they happen: it marks their runs as still going.
    """

    def __init__(
        self, db: Database, analyst: Analyst, worker: Executor | None = None, arrived_at: float | None = None
    ) -> None:
        self.arrived_at = arrived_at
        self._db, self._analyst = db, analyst
        self._analyses = SharedTasks[list[Results]](worker)  # one for each batch that waits
        self._waiting: deque[_Batch] = deque()

    def add(self, writes: Sequence[PendingWrite]) -> None:
        versions = [version for write in writes for version in write.versions]
        work = [version.packed for version in versions]
        # Sending a huge transcript would double its memory, and so would keeping it waiting.
        huge = sum(packed.chars for packed in work) > 2 * BATCH_CHARS
        self._analyses.add(
            partial(self._analyst.derive_packed, work),
            here=lambda: [self._analyst.derive(version.transcript) for version in versions],
            may_send=bool(work) and not huge,
        )
        texts = [
            (
                PendingWrite((), write.expected, write.on_done, write.moves, write.group),
                [(identity, stored_text(transcript, packed)) for identity, transcript, packed in write.versions],
            )
            for write in writes
        ]
        self._waiting.append(texts)
        if huge:
            self.flush()
        elif self._analyses.ready >= _BATCHES_PER_WRITE or self._analyses.is_full:
            self._write()

    def flush(self) -> None:
        while self._analyses:
            is_worth_helping = tokens.is_loaded() or self._analyses.unfinished > _BATCHES_PER_START
            if self._analyses.ready or not (is_worth_helping and self._analyses.take_one_back()):
                self._write()

    def _write(self) -> None:
        """Waits for the oldest batch, and writes it with those after it that are ready."""
        writes, analysed = [], []
        for results in map(iter, self._analyses.take()):
            for write, texts in self._waiting.popleft():
                prepared = [Prepared(identity, text, next(results)) for identity, text in texts]
                writes.append(write)
                analysed.append(Write(prepared, write.expected, write.moves, write.group))
        for write, was_written in zip(writes, entries.save(self._db, analysed, self.arrived_at), strict=True):
            write.on_done(was_written)
