"""Read, analyse, store: one path for uploads, the command line, the recorder and replays."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace
from itertools import takewhile

from importers import reading
from importers.document import FileReport
from importers.files import InputFile
from importers.reading import Found
from importers.values import as_name, dig
from storage import transcripts
from storage.entries import Entry, Identity, StoredText, stored_text
from storage.listing import DEFAULT_PROJECT
from storage.model import StudioError, Supplied, Transcript, digest
from storage.packing import Packed, pack
from storage.scans import Results
from storage.tables.transcripts import TranscriptRow
from studio.intake.identity import Namer, grew
from studio.library import Library

_BATCH_TRANSCRIPTS = 40
_BATCH_CHARS = 2**20
_BATCHES_PER_WRITE = 5
_HELPER_BATCHES = 12  # only when it is this far behind is it worth loading the vocabulary and the rules here too
NOTHING_SUPPLIED = Supplied()


@dataclass(frozen=True, slots=True)
class _Arrival:
    identity: Identity
    transcript: Transcript
    packed: Packed
    reports: tuple[FileReport, ...]
    exported_as: str | None = None  # its id where its bundle was made; masking may have changed its digest


def import_files(
    library: Library,
    files: Iterable[InputFile],
    project: str = DEFAULT_PROJECT,
    supplied: Supplied = NOTHING_SUPPLIED,
    on_progress: Callable[[list[FileReport]], None] = lambda reports: None,
    helper: Executor | None = None,
) -> list[FileReport]:
    """Importing again adds nothing, so an import that was interrupted is finished by repeating it.

    `helper` is another process that shares the analysis.
    """
    reports: list[FileReport] = []
    pipeline = _Pipeline(library, project, supplied, helper)
    for batch in _batches(_arrivals(reading.read(files, reports), project)):
        pipeline.add(batch)
        on_progress(reports)
    pipeline.flush()
    for report in filter(lambda report: report.carried, reports):
        from studio.export import bundle

        with report.guard(None):
            bundle.restore(library, project, report)
    return reports


def store(library: Library, transcript: Transcript, project: str, file: str) -> str:
    """Stores a transcript that came from no file, and returns its id. One with a `session` can grow."""
    report = FileReport(file, transcript.format)
    pipeline = _Pipeline(library, project, NOTHING_SUPPLIED, None)
    pipeline.add(list(_arrivals([Found(transcript, file, 1, (report,))], project)))
    pipeline.flush()
    if report.problems:
        raise StudioError(report.problems[0])
    return report.transcript_ids[0]


def _arrivals(founds: Iterable[Found], project: str) -> Iterator[_Arrival]:
    namer = Namer(project)
    for found in founds:
        with found.reports[0].guard(f"transcript {found.position:,}"):
            packed = pack(found.transcript)
            exported_as = as_name(dig(found.reports[0].carried, -1, "id"))
            yield _Arrival(namer.identity(found, packed), found.transcript, packed, found.reports, exported_as)


def _batches(arrivals: Iterable[_Arrival]) -> Iterator[list[_Arrival]]:
    batch: dict[str, _Arrival] = {}
    chars = 0
    for arrival in arrivals:
        # Two states of one session must meet in the database, to be recognised as one.
        if arrival.identity.lineage in batch or len(batch) == _BATCH_TRANSCRIPTS or chars > _BATCH_CHARS:
            yield list(batch.values())
            batch, chars = {}, 0
        batch[arrival.identity.lineage] = arrival
        chars += arrival.packed.chars
    if batch:
        yield list(batch.values())


@dataclass(slots=True)
class _Batch:
    members: list[tuple[Identity, StoredText, tuple[FileReport, ...]]]
    work: list[Packed]
    analysed: Future[list[Results]]


def _done(analysed: list[Results]) -> Future[list[Results]]:
    future: Future[list[Results]] = Future()
    future.set_result(analysed)
    return future


class _Pipeline:
    """Batches are analysed by the helper while it keeps up, otherwise here, and are written in the order they came."""

    def __init__(self, library: Library, project: str, supplied: Supplied, helper: Executor | None) -> None:
        self.library, self.project, self.supplied, self.helper = library, project, supplied, helper
        self.analyst = library.analyst(project)
        self.waiting: deque[_Batch] = deque()

    def add(self, batch: list[_Arrival]) -> None:
        lineages = {arrival.identity.lineage for arrival in batch}
        if any(identity.lineage in lineages for earlier in self.waiting for identity, *_ in earlier.members):
            self.flush()
        homecomings = [replace(a.identity, id=a.exported_as) for a in batch if a.exported_as]
        rows = transcripts.related(self.library.db, self.project, [*(a.identity for a in batch), *homecomings])
        # A run that is still there as it was has not grown into another.
        present = {arrival.identity.digest for arrival in batch}
        changed = list(filter(None, (self._settle(arrival, rows, present) for arrival in batch)))

        # Sending a huge transcript would double its memory, and so would keeping it waiting.
        huge = sum(arrival.packed.chars for arrival in changed) > 2 * _BATCH_CHARS
        behind = sum(not earlier.analysed.done() for earlier in self.waiting)
        work = [arrival.packed for arrival in changed]
        if self.helper and work and not huge and behind < _HELPER_BATCHES:
            analysed = self.helper.submit(self.analyst.derive_packed, work)
        else:
            analysed = _done([self.analyst.derive(a.transcript) for a in changed])
        members = [(a.identity, stored_text(a.transcript, a.packed), a.reports) for a in changed]
        self.waiting.append(_Batch(members, work, analysed))
        ready = sum(1 for _ in takewhile(lambda earlier: earlier.analysed.done(), self.waiting))
        # Later arrivals must be compared with a rewritten transcript as it now is.
        if huge or any(row.id == a.identity.id and row.digest != a.identity.digest for a in changed for row in rows):
            self.flush()
        elif ready >= _BATCHES_PER_WRITE or len(self.waiting) > 2 * _HELPER_BATCHES:
            self._write()

    def flush(self) -> None:
        # This process has nothing else to do, so it takes back from the far end what the helper has not begun.
        for batch in reversed(self.waiting):
            if batch.analysed.cancel():
                batch.analysed = _done(self.analyst.derive_packed(batch.work))
        while self.waiting:
            self._write()

    def _write(self) -> None:
        """Waits for the oldest batch, and writes it with those after it that are ready."""
        entries: list[Entry] = []
        reports: dict[str, tuple[FileReport, ...]] = {}
        while self.waiting and (not entries or self.waiting[0].analysed.done()):
            batch = self.waiting.popleft()
            for (identity, text, own_reports), derived in zip(batch.members, batch.analysed.result(), strict=True):
                entries.append(Entry(identity, text, derived))
                reports.setdefault(identity.id, own_reports)
        for written in transcripts.save(self.library.db, entries):
            for report in reports[written]:
                report.stored += 1

    def _settle(self, arrival: _Arrival, rows: list[TranscriptRow], present: set[str]) -> _Arrival | None:
        """Decides which transcript this is. None if the stored one already says it all."""
        identity, transcript, packed = arrival.identity, arrival.transcript, arrival.packed
        supplied, changed = self.supplied.over(transcript.supplied), True
        home = (arrival.exported_as, len(transcript.messages))
        same = [row for row in rows if row.digest == identity.digest or (row.id, row.messages) == home]
        for row in same or [row for row in rows if row.lineage == identity.lineage and row.digest not in present]:
            if same and supplied == NOTHING_SUPPLIED:
                identity, changed = Identity.after(row), False
                break
            row, earlier = self.library.stored(row.id)
            if not same and grew(earlier, into=transcript, read_later=row.file == identity.file):
                identity = replace(identity, id=row.id, revision=row.revision + 1)
                supplied = supplied.over(earlier.supplied)
                break
            if same or grew(transcript, into=earlier):
                identity, supplied = Identity.after(row), supplied.over(earlier.supplied)
                transcript, packed, changed = earlier, pack(earlier), supplied != earlier.supplied
                break
        else:
            # A transcript keeps the id of its first state, which this one may resemble.
            while any(row.id == identity.id for row in rows):
                identity = replace(identity, id=digest(identity.id + identity.lineage)[:12])
        for report in arrival.reports:
            report.transcript_ids.append(identity.id)
        if not changed:
            return None
        supplied = self.supplied if supplied == self.supplied else supplied  # shares what is cached on it
        transcript, packed = replace(transcript, supplied=supplied), replace(packed, supplied=supplied.text)
        return _Arrival(identity, transcript, packed, arrival.reports)
