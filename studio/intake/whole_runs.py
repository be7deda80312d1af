"""Runs that a record holds whole: each is new, known, or a known one grown longer.

A stored run is replaced only by one that holds all its calls. In doubt both are kept.
"""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from importers.reading import Found
from importers.report import FileReport
from importers.sources import ASSEMBLERS
from importers.values import as_name, dig
from storage import transcripts
from storage.documents import Damaged
from storage.identity import lineage, reply_keys
from storage.model import Decision, Supplied, Transcript, digest
from storage.packing import pack
from storage.prepared import Identity
from storage.tables.transcripts import TranscriptRow
from studio.intake.namesakes import Namesakes, fixed_metadata, has_metadata
from studio.library import Library, likeness
from studio.library.supplying import without_unused_prompt
from studio.library.writer import BATCH_CHARS, BATCH_TRANSCRIPTS, PendingWrite, Version, Writer


@dataclass(frozen=True, slots=True)
class _Run:
    version: Version
    report: FileReport
    exported_as: str | None  # its id where its bundle was made; masking may have changed its digest
    has_own_reply: bool  # its first reply has an id, so it is known again by that anywhere
    states: set[str] | None = None  # where many runs share its id, the digests of those worth comparing with it


class WholeRuns:
    """Those of one import."""

    def __init__(self, library: Library, writer: Writer, project: str, supplied: Supplied) -> None:
        self._library, self._writer, self._project, self._supplied = library, writer, project, supplied
        self._batch: list[_Run] = []
        self._chars = 0
        self._report: FileReport | None = None
        self._copies: Counter[str] = Counter()
        # The lineages and first replies of the runs that are not yet written.
        self._unwritten: dict[str, set[int | None]] = {}
        self._unwritten_digests: set[str] = set()
        self._seen: Counter[str] = Counter()  # by lineage
        self._namesakes: dict[str, Namesakes] = {}

    def add(self, found: Found) -> None:
        run = None
        with found.report.guard(f"transcript {found.position:,}"):
            run = self._named(found)
        if run is None:
            return
        identity = run.version.identity
        run = replace(run, states=self._states_among_namesakes(run))
        # Two states of one run must meet in the database, to be recognised as one.
        if self._opens_like_unwritten(identity) if run.states is None else run.states & self._unwritten_digests:
            self.flush()
        elif len(self._batch) == BATCH_TRANSCRIPTS or self._chars > BATCH_CHARS:
            self._hand_on()
        self._unwritten.setdefault(identity.lineage, set()).add(identity.first_reply)
        self._unwritten_digests.add(identity.digest)
        self._batch.append(run)
        self._chars += run.version.packed.chars

    def flush(self) -> None:
        if self._unwritten:
            self._hand_on()
            self._writer.flush()
            self._unwritten.clear()
            self._unwritten_digests.clear()

    def _opens_like_unwritten(self, identity: Identity) -> bool:
        replies = self._unwritten.get(identity.lineage, set())
        return bool(replies) and (identity.first_reply is None or not replies.isdisjoint((None, identity.first_reply)))

    def _states_among_namesakes(self, run: _Run) -> set[str] | None:
        """None while so few runs share its id that an index of them would cost more than it saves."""
        identity, transcript, _ = run.version
        if not transcript.source_id or _grows_by_calls(transcript):
            return None
        self._seen[identity.lineage] += 1
        if identity.lineage not in self._namesakes:
            if self._seen[identity.lineage] < BATCH_TRANSCRIPTS and not self._opens_like_unwritten(identity):
                return None
            self.flush()
            namesakes = self._namesakes[identity.lineage] = Namesakes()
            for row in transcripts.related(self._library.db, self._project, lineages=[identity.lineage]):
                with suppress(Damaged, transcripts.NotFound):
                    namesakes.add(row.digest, self._library.stored(row.id)[1])
        return self._namesakes[identity.lineage].add(identity.digest, transcript)

    def _named(self, found: Found) -> _Run:
        transcript, packed = found.transcript, pack(found.transcript)
        if found.report is not self._report:
            self._report, self._copies = found.report, Counter()
        # Two equal runs in one file are two runs.
        self._copies[packed.digest] += 1
        name = packed.digest if (copy := self._copies[packed.digest]) == 1 else f"{packed.digest}-{copy}"
        if transcript.session:
            kin: list[object] = [transcript.format, transcript.session]
        else:
            kin = [transcript.source_id, copy, "id"] if transcript.source_id else [found.location, found.position]
        identity = Identity(
            digest(f"{self._project}\n{name}")[:12],
            self._project,
            name,
            lineage(self._project, kin),
            next(reply_keys(transcript), None),
            found.report.path,
            transcript.source_id or str(found.position),
        )
        has_own_reply = copy == 1 and any(call.response_id for call in transcript.decisions[:1])
        exported_as = as_name(dig(found.report.carried, -1, "id"))
        return _Run(Version(identity, transcript, packed), found.report, exported_as, has_own_reply)

    def _hand_on(self) -> None:
        batch, self._batch, self._chars = self._batch, [], 0
        if not batch:
            return
        identities = [run.version.identity for run in batch]
        unindexed = [run for run in batch if run.states is None]
        rows = transcripts.related(
            self._library.db,
            self._project,
            ids=[*(identity.id for identity in identities), *filter(None, (run.exported_as for run in batch))],
            digests=[digest for run in batch for digest in (run.version.identity.digest, *(run.states or ()))],
            lineages=[run.version.identity.lineage for run in unindexed],
            first_replies=[
                run.version.identity.first_reply or 0 for run in unindexed if run.has_own_reply or run.exported_as
            ],
        )
        # A run that is still there as it was has not grown into another.
        present = {identity.digest for identity in identities}
        stored_digests = {row.digest for row in rows}
        writes = list(filter(None, (self._pending_write(run, rows, present) for run in batch)))
        self._writer.add(writes)
        # Later runs must be compared with a rewritten transcript as it now is.
        written = [write.versions[0].identity for write in writes]
        if any(identity.revision and identity.digest not in stored_digests for identity in written):
            self._writer.flush()

    def _pending_write(self, run: _Run, rows: list[TranscriptRow], present: set[str]) -> PendingWrite | None:
        """None if the stored transcript already says it all."""
        identity, transcript, packed = run.version
        supplied, moves = without_unused_prompt(self._supplied, transcript).over(transcript.supplied), []
        exported = (run.exported_as, len(transcript.messages))
        same = next((row for row in rows if row.digest == identity.digest or (row.id, row.messages) == exported), None)
        if same and supplied == Supplied():
            run.report.transcript_ids.append(same.id)
            return None
        for row in [same] if same else [row for row in rows if _may_be_state(row, run, present)]:
            if not same and run.exported_as and row.id in run.report.transcript_ids:  # two, where it was exported
                continue
            row, stored = self._library.stored(row.id)
            if same or _grew(transcript, into=stored, strictly=True):
                identity, supplied = Identity.after(row), supplied.over(stored.supplied)
                if supplied == stored.supplied:
                    run.report.transcript_ids.append(row.id)
                    return None
                transcript, packed = stored, pack(stored)
                break
            if _grew(stored, into=transcript, strictly=False):
                identity, supplied = (
                    replace(identity, id=row.id, revision=row.revision + 1),
                    supplied.over(stored.supplied),
                )
                moves = list(filter(None, [likeness.move(row.id, stored, row.id, transcript)]))
                rows.remove(next(each for each in rows if each.id == row.id))
                break
        else:
            # A transcript keeps the id of its first state, which this one may resemble.
            while rows and transcripts.taken_ids(self._library.db, [identity.id]):
                identity = replace(identity, id=digest(identity.id + identity.lineage)[:12])
        run.report.transcript_ids.append(identity.id)
        supplied = self._supplied if supplied == self._supplied else supplied  # shares what is cached on it
        version = Version(identity, replace(transcript, supplied=supplied), replace(packed, supplied=supplied.text))
        expected = {identity.id: identity.revision - 1 if identity.revision else None}
        return PendingWrite([version], expected, partial(_count, run.report), moves)


def _count(report: FileReport, was_written: bool) -> None:
    report.stored += was_written


def _may_be_state(row: TranscriptRow, run: _Run, present: set[str]) -> bool:
    """Whether a stored transcript is worth comparing with the run."""
    identity, transcript, _ = run.version
    if run.states is not None:
        return row.digest in run.states
    if row.lineage == identity.lineage and transcript.session:
        return True
    if row.digest in present and not transcript.source_id:
        return False
    if row.first_reply is None or identity.first_reply is None:
        return row.lineage == identity.lineage
    is_kin = row.lineage == identity.lineage or run.has_own_reply or run.exported_as is not None
    return is_kin and row.first_reply == identity.first_reply


def _grew(earlier: Transcript, *, into: Transcript, strictly: bool) -> bool:
    """Whether `into` is `earlier` and more. Unless `strictly`, the last part of a session may have been unfinished."""
    if earlier.source_id != into.source_id:
        return False
    if _grows_by_calls(earlier):
        return likeness.say_all([into], of=earlier) if strictly else likeness.holds_calls(into, of=earlier)
    if len(earlier.messages) >= len(into.messages):
        return False
    if earlier.outcome or earlier.system not in (None, into.system):
        return False
    if not has_metadata(into.metadata, fixed_metadata(earlier)):
        return False
    made, now = ([_call(call) for call in state.decisions if not call.is_unanswered] for state in (earlier, into))
    pairs = zip(earlier.messages, into.messages, strict=False)
    return made == now[: len(made)] and all(old.raw == new.raw for old, new in pairs)


def _grows_by_calls(transcript: Transcript) -> bool:
    """A session, trace or request log, from a bundle or a replay. Unlike a message list, it can gain calls anywhere."""
    return bool(transcript.session) or transcript.format in ASSEMBLERS


def _call(call: Decision) -> tuple[object, ...]:
    return call.request, call.context, call.model, call.response_id, call.started_at, call.error
