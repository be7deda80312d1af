"""Stores, loads and deletes whole transcripts. Each is written in one transaction, so none is ever half there."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from sqlmodel import Session, col, delete, exists, func, or_, select, update
from zstandard import ZstdError

from storage import billing, search, tool_use
from storage.database import Database, insert_all
from storage.model import Analysis, Message, StudioError, Transcript
from storage.packing import Decode, Packed, compress, decompress, pack_analysis, unpack, unpack_analysis
from storage.search import one_of
from storage.summary import summarise
from storage.tables.transcripts import (
    BodyRow,
    BodyUseRow,
    DocumentRow,
    FindingRow,
    ResponseRow,
    TranscriptRow,
)
from storage.tool_use import ToolProfile


class NotFound(StudioError):
    pass


@dataclass(frozen=True, slots=True)
class Identity:
    id: str
    project: str
    digest: str
    lineage: str
    file: str
    source_id: str

    @classmethod
    def of(cls, row: TranscriptRow) -> "Identity":
        return cls(row.id, row.project, row.digest, row.lineage, row.file, row.source_id)


@dataclass(frozen=True, slots=True)
class Entry:
    """A transcript that is ready to be written."""

    identity: Identity
    transcript: Transcript
    packed: Packed
    title: str
    analysis: Analysis
    profile: ToolProfile
    stamp: str
    replaces: int | None = None  # the stored revision, which it overwrites only if that is still there


def save(db: Database, entries: Sequence[Entry]) -> set[str]:
    """Returns the ids written. What another process has stored, changed or deleted meanwhile is left alone."""
    if not entries:
        return set()
    shared = {bytes.fromhex(name): text for entry in entries for name, text in entry.packed.shared.items()}
    with db.read() as session:
        bodies = {name: compress(shared[name]) for name in _missing_bodies(session, shared)}
    prepared = [_Rows(entry) for entry in entries]

    with db.write() as session:
        known = select(TranscriptRow.id, TranscriptRow.pk, TranscriptRow.revision)
        ids = [entry.identity.id for entry in entries]
        stored = {id: (pk, revision) for id, pk, revision in session.exec(known.where(col(TranscriptRow.id).in_(ids)))}
        last_pk = session.exec(select(func.max(TranscriptRow.pk))).one() or 0
        written: dict[int, _Rows] = {}
        fresh, released = [], []
        for rows in prepared:
            pk, revision = stored.get(rows.entry.identity.id, (None, None))
            if revision != rows.entry.replaces:
                continue
            if pk is None:
                last_pk = pk = last_pk + 1
                fresh.append({"pk": pk, **rows.summary})
            else:
                released += _clear(session, pk)
                session.exec(update(TranscriptRow).where(col(TranscriptRow.pk) == pk).values(rows.summary))
            stored[rows.entry.identity.id] = (pk, rows.summary["revision"])
            written[pk] = rows
        insert_all(session, TranscriptRow, fresh)
        accepted = session.exec(select(TranscriptRow.pk).where(col(TranscriptRow.pk).in_(written)))
        written = {pk: written[pk] for pk in sorted(accepted)}

        for table in (DocumentRow, BodyUseRow, FindingRow, ResponseRow):
            insert_all(
                session,
                table,
                [{"transcript": pk, **row} for pk, r in written.items() for row in r.of[table]],
            )
        used = {use["digest"] for rows in written.values() for use in rows.of[BodyUseRow]}
        missing = _missing_bodies(session, used)
        insert_all(
            session,
            BodyRow,
            [{"digest": n, "content": bodies.get(n) or compress(shared[n])} for n in missing],
        )
        _drop_unused_bodies(session, released)
        search.add(session, [(pk, rows.words) for pk, rows in written.items()])
        tool_use.replace(session, [(pk, rows.entry.profile) for pk, rows in written.items()])
        billing.rebill(session, billing.sharing_with(session, written))
    return {rows.entry.identity.id for rows in written.values()}


class _Rows:
    """Everything that can be worked out before the write lock is taken."""

    def __init__(self, entry: Entry) -> None:
        transcript, analysis, identity = entry.transcript, entry.analysis, entry.identity
        self.entry = entry
        self.words = search.indexed_words(transcript)
        self.summary = {name: getattr(identity, name) for name in Identity.__slots__}
        self.summary |= {"title": entry.title, "stamp": entry.stamp, **summarise(transcript, analysis.costs)}
        self.summary["revision"] = 0 if entry.replaces is None else entry.replaces + 1
        self.of: dict[Any, list[dict[str, Any]]] = {
            DocumentRow: [{"content": compress(entry.packed.text), "analysis": pack_analysis(analysis)}],
            BodyUseRow: [{"digest": bytes.fromhex(name)} for name in entry.packed.shared],
            ResponseRow: list(billing.responses(identity.project, transcript, analysis.costs)),
            FindingRow: [
                {
                    "position": position,
                    "key": finding.key,
                    "rule": finding.rule,
                    "severity": finding.severity,
                    "tool": finding.tool or "",
                    "decision": min(finding.decisions, default=None),
                    "repeats": finding.repeats,
                    "wasted_tokens": finding.wasted_tokens,
                    "wasted_usd": finding.wasted_usd,
                }
                for position, finding in enumerate(analysis.findings)
            ],
        }


def _missing_bodies(session: Session, names: Iterable[bytes]) -> set[bytes]:
    wanted, missing = list(names), set(names)
    for start in range(0, len(wanted), 10_000):
        chunk = wanted[start : start + 10_000]
        missing.difference_update(session.exec(select(BodyRow.digest).where(col(BodyRow.digest).in_(chunk))))
    return missing


def _clear(session: Session, pk: int) -> list[bytes]:
    """Removes a transcript's text and what was derived from it. Returns the bodies that it used."""
    undecoded = _load(session, pk, lambda api, raw, thread, origin: Message(api, raw, "user", ()))
    search.remove(session, pk, search.indexed_words(undecoded))
    bodies = list(session.exec(select(BodyUseRow.digest).where(BodyUseRow.transcript == pk)))
    for table in (DocumentRow, BodyUseRow, FindingRow, ResponseRow):
        session.exec(delete(table).where(col(table.transcript) == pk))
    return bodies


def _drop_unused_bodies(session: Session, candidates: Sequence[bytes]) -> None:
    unused = ~exists().where(col(BodyUseRow.digest) == BodyRow.digest)
    for start in range(0, len(candidates), 10_000):
        session.exec(delete(BodyRow).where(col(BodyRow.digest).in_(candidates[start : start + 10_000]), unused))


def _load(session: Session, pk: int, decode: Decode) -> Transcript:
    content = session.exec(select(DocumentRow.content).where(DocumentRow.transcript == pk)).first()
    used = select(BodyUseRow.digest).where(BodyUseRow.transcript == pk)
    bodies = session.exec(select(BodyRow.digest, BodyRow.content).where(col(BodyRow.digest).in_(used)))
    try:
        return unpack(decompress(content or b""), {name.hex(): decompress(body) for name, body in bodies}, decode)
    except (ZstdError, KeyError) as error:
        raise StudioError("The stored transcript is damaged. Restore a backup of the database.") from error


def _row(session: Session, transcript_id: str) -> TranscriptRow:
    if row := session.exec(select(TranscriptRow).where(TranscriptRow.id == transcript_id)).first():
        return row
    raise NotFound(f"There is no transcript {transcript_id!r}. `studio list` shows the ids.")


def row(db: Database, transcript_id: str) -> TranscriptRow:
    with db.read() as session:
        return _row(session, transcript_id)


def load(
    db: Database, transcript_id: str, decode: Decode, stamp: str
) -> tuple[TranscriptRow, Transcript, Analysis | None]:
    """The analysis is None unless it was made with `stamp`."""
    with db.read() as session:
        found = _row(session, transcript_id)
        transcript = _load(session, found.pk, decode)
        if found.stamp != stamp:
            return found, transcript, None
        analysis = session.exec(select(DocumentRow.analysis).where(DocumentRow.transcript == found.pk)).one()
        return found, transcript, unpack_analysis(analysis)


def related(db: Database, project: str, digests: Sequence[str], lineages: Sequence[str]) -> list[TranscriptRow]:
    """Stored transcripts that may be the same as, or an earlier state of, the ones being imported."""
    same = select(TranscriptRow.pk).where(TranscriptRow.project == project, col(TranscriptRow.digest).in_(digests))
    wanted = or_(col(TranscriptRow.pk).in_(same), col(TranscriptRow.lineage).in_(lineages))
    with db.read() as session:
        return list(session.exec(select(TranscriptRow).where(wanted)))


def remove(db: Database, transcript_ids: Iterable[str]) -> int:
    """Deletes transcripts with their replays and labels, and returns how many. Call `empty_log` after it."""
    with db.read() as session:
        doomed = dict.fromkeys(
            session.exec(select(TranscriptRow.id).where(col(TranscriptRow.id).in_(one_of(transcript_ids))))
        )
    ids, removed = list(doomed), 0
    # In slices, so that other writers get a turn.
    for start in range(0, len(ids), 200):
        with db.write() as session:
            removed += _remove(session, ids[start : start + 200])
    with db.write() as session:
        search.purge(session)
    return removed


def _remove(session: Session, ids: list[str]) -> int:
    pks: set[int] = set()
    while ids:
        pks.update(session.exec(select(TranscriptRow.pk).where(col(TranscriptRow.id).in_(one_of(ids)))))
        ids = list(session.exec(select(TranscriptRow.id).where(col(TranscriptRow.origin_id).in_(one_of(ids)))))
    copies = billing.sharing_with(session, pks) - pks
    _drop_unused_bodies(session, [name for pk in pks for name in _clear(session, pk)])
    session.exec(delete(TranscriptRow).where(col(TranscriptRow.pk).in_(one_of(pks))))
    billing.rebill(session, copies)
    return len(pks)
