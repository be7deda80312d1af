"""Stores, loads and deletes whole transcripts. Each is written in one transaction, so none is ever half there."""

from collections.abc import Callable, Iterable, Sequence

from sqlalchemy import ColumnElement
from sqlmodel import Session, col, delete, exists, func, or_, select, update
from zstandard import ZstdError

from storage import billing, replay_borrowing, results
from storage.entries import Entry, Identity
from storage.model import JsonObject, Message, StudioError, Transcript, storable
from storage.packing import Decode, compress, decompress, unpack
from storage.sqlite import search
from storage.sqlite.database import Database, insert_all
from storage.sqlite.search import one_of
from storage.sqlite.words import indexed_words
from storage.tables.transcripts import BodyRow, BodyUseRow, DocumentRow, TranscriptRow

# Each table that holds a transcript's text, with an entry's rows for it.
_TEXT_TABLES: dict[type[DocumentRow | BodyUseRow], Callable[[Entry], list[JsonObject]]] = {
    DocumentRow: lambda entry: [{"content": entry.text.content}],
    BodyUseRow: lambda entry: [{"digest": name} for name in entry.text.shared],
}


class NotFound(StudioError):
    pass


class Damaged(StudioError):
    pass


def save(db: Database, entries: Sequence[Entry]) -> set[str]:
    """Returns the ids written. What another process has stored, changed or deleted meanwhile is left alone."""
    if not entries:
        return set()
    shared = {name: text for entry in entries for name, text in entry.text.shared.items()}
    with db.read() as session:
        compressed = {name: compress(shared[name]) for name in _missing_bodies(session, shared)}

    with db.write() as session:
        written, released = _write_summaries(session, entries)
        for table, rows in _TEXT_TABLES.items():
            insert_all(session, table, [{"transcript": pk, **row} for pk, e in written.items() for row in rows(e)])
        missing = _missing_bodies(session, {name for entry in written.values() for name in entry.text.shared})
        bodies = [{"digest": name, "content": compressed.get(name) or compress(shared[name])} for name in missing]
        insert_all(session, BodyRow, bodies)
        _drop_unused_bodies(session, released)
        search.add(session, [(pk, entry.text.words) for pk, entry in written.items()])
        owned = {results.Owner(pk, e.identity.project, e.identity.revision): e.results for pk, e in written.items()}
        results.write(session, owned)
    return {entry.identity.id for entry in written.values()}


def _write_summaries(session: Session, entries: Sequence[Entry]) -> tuple[dict[int, Entry], list[bytes]]:
    """Returns the entries that got a row, by its `pk`, and the bodies that replaced ones had used."""
    row = TranscriptRow
    known = select(row.id, row.pk, row.revision).where(col(row.id).in_(one_of(e.identity.id for e in entries)))
    stored = {name: (pk, revision) for name, pk, revision in session.exec(known)}
    last_pk = session.exec(select(func.max(row.pk))).one() or 0
    written, fresh, released = {}, [], []
    for entry in entries:
        pk, revision = stored.get(entry.identity.id, (None, -1))
        if entry.identity.revision != revision + 1:
            continue
        assert entry.results.figures
        columns = {name: getattr(entry.identity, name) for name in Identity.__slots__} | entry.results.figures.summary
        if pk is None:
            last_pk = pk = last_pk + 1
            fresh.append({"pk": pk, **columns})
        else:
            released += _clear(session, pk)
            session.exec(update(row).where(col(row.pk) == pk).values(columns))
        stored[entry.identity.id] = (pk, -2)  # a second entry for it was made without knowing of this one
        written[pk] = entry
    insert_all(session, row, fresh)
    accepted = session.exec(select(row.pk).where(col(row.pk).in_(one_of(written))))
    return {pk: written[pk] for pk in sorted(accepted)}, released


def _missing_bodies(session: Session, names: Iterable[bytes]) -> set[bytes]:
    wanted, missing = list(names), set(names)
    for start in range(0, len(wanted), 10_000):
        chunk = wanted[start : start + 10_000]
        missing.difference_update(session.exec(select(BodyRow.digest).where(col(BodyRow.digest).in_(chunk))))
    return missing


def _clear(session: Session, pk: int) -> list[bytes]:
    """Removes a transcript's text. Returns the bodies that it used."""
    try:
        words = indexed_words(_load(session, pk, lambda api, raw, thread, origin: Message(api, raw, "user", ())))
    except Damaged:
        words = search.words_of(session, pk)
    search.remove(session, pk, words)
    bodies = list(session.exec(select(BodyUseRow.digest).where(BodyUseRow.transcript == pk)))
    for table in _TEXT_TABLES:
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
        name = session.exec(select(TranscriptRow.id).where(TranscriptRow.pk == pk)).one()
        raise Damaged(f"Transcript {name} is damaged. Restore a backup, or delete it and import it again.") from error


def _row(session: Session, transcript_id: str) -> TranscriptRow:
    if row := session.exec(select(TranscriptRow).where(TranscriptRow.id == storable(transcript_id))).first():
        return row
    raise NotFound(f"There is no transcript {transcript_id!r}. It may have been deleted; look it up in the list.")


def row(db: Database, transcript_id: str) -> TranscriptRow:
    with db.read() as session:
        return _row(session, transcript_id)


def load(db: Database, transcript_id: str, decode: Decode) -> tuple[TranscriptRow, Transcript]:
    with db.read() as session:
        found = _row(session, transcript_id)
        return found, _load(session, found.pk, decode)


def related(db: Database, project: str, arriving: Sequence[Identity]) -> list[TranscriptRow]:
    """Stored transcripts that may be the same as, or an earlier state of, the ones being imported, or have their id."""

    def among(name: str) -> ColumnElement[bool]:
        return col(getattr(TranscriptRow, name)).in_(one_of(getattr(identity, name) for identity in arriving))

    same = select(TranscriptRow.pk).where(TranscriptRow.project == project, among("digest"))
    wanted = or_(col(TranscriptRow.pk).in_(same), among("lineage"), among("id"))
    with db.read() as session:
        # Asked for the project as well, SQLite would walk it.
        return [row for row in session.exec(select(TranscriptRow).where(wanted)) if row.project == storable(project)]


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
        replays = select(TranscriptRow.id).where(col(TranscriptRow.origin_id).in_(one_of(ids)))
        ids = [*replay_borrowing.erase(session, ids), *session.exec(replays)]
    copies = billing.sharing_with(session, pks) - pks
    _drop_unused_bodies(session, [name for pk in pks for name in _clear(session, pk)])
    session.exec(delete(TranscriptRow).where(col(TranscriptRow.pk).in_(one_of(pks))))
    billing.rebill(session, copies)
    return len(pks)
