"""Read, analyse, store: one path for uploads, the command line, the recorder and replays."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from importers import reading
from importers.document import FileReport
from importers.files import InputFile
from importers.reading import Found
from storage import transcripts
from storage.listing import DEFAULT_PROJECT
from storage.model import StudioError, Supplied, Transcript, digest, to_json
from storage.packing import Packed, pack
from storage.tables.transcripts import TranscriptRow
from storage.transcripts import Entry, Identity
from studio.library import Analyst, Library

_BATCH_TRANSCRIPTS = 200
_BATCH_CHARS = 8 * 2**20
NOTHING_SUPPLIED = Supplied()


@dataclass(frozen=True, slots=True)
class _Arrival:
    found: Found
    packed: Packed
    identity: Identity


def import_files(
    library: Library,
    files: Iterable[InputFile],
    project: str = DEFAULT_PROJECT,
    supplied: Supplied = NOTHING_SUPPLIED,
    on_progress: Callable[[list[FileReport]], None] = lambda reports: None,
) -> list[FileReport]:
    """Importing again adds nothing, so an import that was interrupted is finished by repeating it."""
    reports: list[FileReport] = []
    analyst = library.analyst(project)
    for batch in _batches(_arrivals(reading.read(files, reports), project)):
        _store(library, analyst, batch, supplied)
        on_progress(reports)
    for report in filter(lambda report: report.carried, reports):
        from studio.export import bundle

        with report.guard(None):
            bundle.restore(library, project, report)
    return reports


def store(library: Library, transcript: Transcript, project: str, file: str) -> str:
    """Stores a transcript that came from no file, and returns its id. One with a `session` can grow."""
    report = FileReport(file, transcript.format)
    batch = list(_arrivals([Found(transcript, file, 1, (report,))], project))
    if batch:
        _store(library, library.analyst(project), batch, NOTHING_SUPPLIED)
    if report.problems:
        raise StudioError(report.problems[0])
    return report.transcript_ids[0]


def _arrivals(founds: Iterable[Found], project: str) -> Iterator[_Arrival]:
    location, copies = "", Counter[str]()
    for found in founds:
        report, transcript = found.reports[0], found.transcript
        if found.location != location:
            location, copies = found.location, Counter()
        with report.guard(f"transcript {found.position:,}"):
            packed = pack(transcript)
            # Two equal runs in one file are two runs.
            copies[packed.digest] += 1
            name = packed.digest if copies[packed.digest] == 1 else f"{packed.digest}-{copies[packed.digest]}"
            source_id = transcript.source_id or str(found.position)
            kin = [transcript.format, transcript.session] if transcript.session else [location, found.position]
            lineage = digest(to_json([project, *kin]))[:16]
            identity = Identity(digest(f"{project}\n{name}")[:12], project, name, lineage, report.path, source_id)
            yield _Arrival(found, packed, identity)


def _batches(arrivals: Iterable[_Arrival]) -> Iterator[list[_Arrival]]:
    batch: list[_Arrival] = []
    chars = 0
    for arrival in arrivals:
        # Two states of one session must meet in the database, to be recognised as one.
        session = arrival.found.transcript.session
        if session and any(other.identity.lineage == arrival.identity.lineage for other in batch):
            yield batch
            batch, chars = [], 0
        batch.append(arrival)
        chars += len(arrival.packed.logged) + sum(map(len, arrival.packed.logged_shared.values()))
        if len(batch) == _BATCH_TRANSCRIPTS or chars > _BATCH_CHARS:
            yield batch
            batch, chars = [], 0
    if batch:
        yield batch


def _store(library: Library, analyst: Analyst, batch: list[_Arrival], supplied: Supplied) -> None:
    identities = [arrival.identity for arrival in batch]
    rows = transcripts.related(
        library.db, identities[0].project, [i.digest for i in identities], [i.lineage for i in identities]
    )
    by_digest = {row.digest: row for row in rows}
    entries: list[tuple[_Arrival, Entry]] = []
    for arrival in batch:
        kin = [row for row in rows if row.lineage == arrival.identity.lineage]
        with arrival.found.reports[0].guard(f"transcript {arrival.found.position:,}"):
            outcome = _entry(library, analyst, arrival, by_digest.get(arrival.identity.digest), kin, supplied)
            if isinstance(outcome, Entry):
                entries.append((arrival, outcome))
            for report in arrival.found.reports:
                report.transcript_ids.append(outcome.identity.id if isinstance(outcome, Entry) else outcome)
    written = transcripts.save(library.db, [entry for _, entry in entries])
    for arrival, entry in entries:
        for report in arrival.found.reports if entry.identity.id in written else ():
            report.stored += 1
        written.discard(entry.identity.id)


def _entry(
    library: Library,
    analyst: Analyst,
    arrival: _Arrival,
    same: TranscriptRow | None,
    kin: list[TranscriptRow],
    supplied: Supplied,
) -> Entry | str:
    """What to write, or the id of the stored transcript if that already says it all."""
    transcript, identity, revision = arrival.found.transcript, arrival.identity, None
    wanted = supplied.over(transcript.supplied)
    if same and wanted == NOTHING_SUPPLIED:
        return same.id
    for row in [same] if same else kin:
        row, earlier = library.stored(row.id)
        if same or _grew(transcript, into=earlier):
            wanted = wanted.over(earlier.supplied)
            return row.id if wanted == earlier.supplied else analyst.again(row, replace(earlier, supplied=wanted))
        if _grew(earlier, into=transcript):
            identity, revision, wanted = (
                replace(identity, id=row.id),
                row.revision,
                wanted.over(earlier.supplied),
            )
            break
    transcript, packed = replace(transcript, supplied=wanted), replace(arrival.packed, supplied=wanted)
    return analyst.entry(identity, transcript, packed, revision)


def _grew(earlier: Transcript, *, into: Transcript) -> bool:
    """Whether `into` is `earlier` and more. Anything else is kept as a transcript of its own."""
    sizes = [(len(transcript.messages), len(transcript.decisions)) for transcript in (earlier, into)]
    live = bool(earlier.session)
    if sizes[0] > sizes[1] or (sizes[0] == sizes[1] and not (live and _chars(earlier) < _chars(into))):
        return False
    # By parts, because a reply that was still being written gains more. Its last part may have been unfinished.
    before, after = ([repr(part) for m in transcript.messages for part in m.parts] for transcript in (earlier, into))
    return not Counter(before[:-1] if live else before) - Counter(after)


def _chars(transcript: Transcript) -> int:
    packed = pack(transcript)
    return len(packed.logged) + sum(map(len, packed.logged_shared.values()))
