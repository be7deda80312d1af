"""Stores, finds and deletes transcripts. Each is written in one transaction, so none is ever half there."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache

from sqlalchemy import ColumnElement, bindparam
from sqlmodel import Session, col, delete, exists, func, or_, select, update
from sqlmodel.sql.expression import SelectOfScalar

from storage import aliases, billing, documents, replay_borrowing, results
from storage.model import StudioError, Supplied, Transcript, storable
from storage.packing import Decode, Packed, compress, decompress, logged_text, repack
from storage.prepared import Identity, Prepared
from storage.sqlite import search
from storage.sqlite.database import Database, insert_all
from storage.sqlite.search import one_of, one_of_parameter
from storage.tables.entries import AliasRow, EntriesRow, GroupRow
from storage.tables.questions import AnswerRow
from storage.tables.transcripts import TranscriptRow

_HAS_SOURCE = exists().where(col(EntriesRow.transcript) == TranscriptRow.pk, col(EntriesRow.is_source))

_BY_ID = select(TranscriptRow).where(TranscriptRow.id == bindparam("id"))
_BY_IDS = select(TranscriptRow).where(col(TranscriptRow.id).in_(one_of_parameter("ids")))
_ANSWERED = select(AnswerRow.transcript).where(
    col(AnswerRow.transcript).in_(one_of_parameter("ids")), col(AnswerRow.digest) != ""
)
_ALIASES = select(AliasRow.id).where(col(AliasRow.id).in_(one_of_parameter("ids")))
_REVISIONS = select(TranscriptRow.id, TranscriptRow.revision).where(col(TranscriptRow.id).in_(one_of_parameter("ids")))


class NotFound(StudioError):
    pass


class StillArriving(Exception):
    """Entries have come that are not yet assembled, so it is not known whose they are."""


def save(db: Database, prepared: Sequence[Prepared]) -> set[str]:
    """Rewrites stored transcripts, and returns their ids. One that another process has changed is left alone."""
    if not prepared:
        return set()
    compressed = documents.compress_new_bodies(db, prepared)
    with db.write() as session:
        stored = revisions(session, [each.identity.id for each in prepared])
        valid = {
            each.identity.id: each for each in prepared if stored.get(each.identity.id) == each.identity.revision - 1
        }
        write(session, list(valid.values()), compressed)
    return set(valid)


def revisions(session: Session, transcript_ids: Iterable[str]) -> dict[str, int]:
    """Of those that exist. An alias has -1, so that its id is not free."""
    ids, connection = {"ids": list(transcript_ids)}, session.connection()
    return dict.fromkeys(connection.scalars(_ALIASES, ids), -1) | dict(connection.execute(_REVISIONS, ids).all())


def message_counts(db: Database, transcript_ids: Iterable[str]) -> dict[str, int]:
    """Of those that exist."""
    query = select(TranscriptRow.id, TranscriptRow.messages).where(col(TranscriptRow.id).in_(one_of(transcript_ids)))
    with db.read() as session:
        return dict(session.connection().execute(query).all())


def taken_ids(db: Database, transcript_ids: Iterable[str]) -> set[str]:
    with db.read() as session:
        return set(revisions(session, transcript_ids))


def write(session: Session, prepared: Sequence[Prepared], compressed: Mapping[bytes, bytes]) -> None:
    """Adds or replaces each."""
    if not prepared:
        return
    row = TranscriptRow
    known = select(row.id, row.pk, row.digest).where(col(row.id).in_(one_of(each.identity.id for each in prepared)))
    stored = {name: (pk, digest) for name, pk, digest in session.exec(known)}
    last_pk = session.exec(select(func.max(row.pk))).one() or 0
    written, fresh, rewritten = {}, [], []
    answered = set(session.connection().scalars(_ANSWERED, {"ids": list(stored)})) if stored else set()
    for each in prepared:
        assert each.results.figures
        columns = {name: getattr(each.identity, name) for name in Identity.__slots__} | each.results.figures.summary
        if each.identity.id in stored:
            pk, digest = stored[each.identity.id]
            if digest != each.identity.digest:
                _detach_entries(session, pk)
            elif each.identity.id in answered:
                _outdate_answers(session, pk, each)
            if each.text.words is not None and pk not in written:
                documents.unindex(session, pk)
            rewritten.append({"target": pk, **columns})
        else:
            last_pk = pk = last_pk + 1
            fresh.append({"pk": pk, **columns})
        written[pk] = each
    released = documents.clear(session, [each["target"] for each in rewritten])
    if rewritten:
        session.connection().execute(update(row).where(col(row.pk) == bindparam("target")), rewritten)
    insert_all(session, row, fresh)
    documents.write(session, written, compressed)
    documents.drop_unused_bodies(session, released)
    owned = {results.Owner(pk, e.identity.project, e.identity.revision): e.results for pk, e in written.items()}
    results.write(session, owned)


def _outdate_answers(session: Session, pk: int, new: Prepared) -> None:
    """If another prompt or other tools are attached, which the digest does not cover."""
    with suppress(documents.Damaged):
        if documents.supplied_to(session, pk).version == new.text.supplied:
            return
    session.exec(update(AnswerRow).filter_by(transcript=new.identity.id).values(digest=""))


def _detach_entries(session: Session, pk: int) -> None:
    """For a transcript that a fuller one replaces, from a bundle. Its entries are compressed against its old text."""
    for entries in session.exec(select(EntriesRow).filter_by(transcript=pk, is_source=True)).all():
        entries.content = compress(decompress(entries.content, logged_text(*documents.text_of(session, pk))))
        entries.is_source = False
        session.exec(update(GroupRow).filter_by(pk=entries.entry_group).values(revision=GroupRow.revision + 1))


def find(session: Session, transcript_id: str) -> TranscriptRow:
    """Also by the id of a transcript that was joined into it."""
    name = storable(transcript_id)
    if found := session.exec(_BY_ID, params={"id": name}).first():
        return found
    if found := session.exec(select(TranscriptRow).join(AliasRow).where(AliasRow.id == name)).first():
        return found
    raise _not_found(transcript_id)


def _not_found(transcript_id: str) -> NotFound:
    return NotFound(f"There is no transcript {transcript_id!r}. It may have been deleted; look it up in the list.")


def row(db: Database, transcript_id: str) -> TranscriptRow:
    with db.read() as session:
        return find(session, transcript_id)


def load(db: Database, transcript_id: str, decode: Decode) -> tuple[TranscriptRow, Transcript]:
    return Batch(db, [transcript_id]).load(transcript_id, decode)


class Batch:
    """Transcripts that are read in one go, and unpacked one at a time. A query for each would take longer than that."""

    def __init__(self, db: Database, transcript_ids: Sequence[str]) -> None:
        with db.read() as session:
            self.rows = {
                row.id: row for row in session.exec(_BY_IDS, params={"ids": list(map(storable, transcript_ids))})
            }
            for name in set(transcript_ids) - self.rows.keys():
                with suppress(NotFound):
                    self.rows[name] = find(session, name)
            self._texts = documents.read(session, [row.pk for row in self.rows.values()])

    def load(self, transcript_id: str, decode: Decode) -> tuple[TranscriptRow, Transcript]:
        if not (row := self.rows.get(transcript_id)):
            raise _not_found(transcript_id)
        return row, documents.unpacked(row.id, self._texts[row.pk], decode)

    def packed(self, row: TranscriptRow, supplied: Supplied) -> Packed:
        """One that has been loaded, as it is stored but for what is supplied."""
        return repack(*self._texts[row.pk].text(), row.digest, supplied)


def related(
    db: Database,
    project: str,
    *,
    ids: Iterable[str] = (),
    digests: Iterable[str] = (),
    lineages: Iterable[str] = (),
    first_replies: Iterable[int] = (),
    came_whole: bool = False,
) -> list[TranscriptRow]:
    """A project's transcripts that have any of these values. `came_whole` leaves out those assembled from entries."""
    wanted = {"ids": ids, "digests": digests, "lineages": lineages, "first_replies": first_replies}
    values = {name: list(each) for name, each in wanted.items()} | {"project": project}
    with db.read() as session:
        # Asked for the project as well, SQLite would walk it.
        found = session.exec(_related(came_whole), params=values)
        return [row for row in found if row.project == storable(project)]


@cache
def _related(came_whole: bool) -> SelectOfScalar[TranscriptRow]:
    row, ids = TranscriptRow, one_of_parameter("ids")
    joined_into = select(AliasRow.transcript).where(col(AliasRow.id).in_(ids))
    same = select(row.pk).where(row.project == bindparam("project"), col(row.digest).in_(one_of_parameter("digests")))
    conditions: list[ColumnElement[bool]] = [
        col(row.pk).in_(same),
        col(row.id).in_(ids),
        col(row.id).in_(joined_into),
        col(row.lineage).in_(one_of_parameter("lineages")),
        col(row.first_reply).in_(one_of_parameter("first_replies")),
    ]
    return select(row).where(or_(*conditions), *([~_HAS_SOURCE] if came_whole else [])).order_by(col(row.pk))


def formats_that_came_whole(db: Database, project: str) -> set[str]:
    with db.read() as session:
        return set(session.exec(select(TranscriptRow.format).distinct().filter_by(project=project).where(~_HAS_SOURCE)))


def remove(db: Database, transcript_ids: Iterable[str], *, even_if_pending: bool = False) -> int:
    """Deletes transcripts with their entries, replays and labels, and returns how many. Call `empty_log` after it."""
    with db.read() as session:
        named = one_of(aliases.current_ids(session, transcript_ids).values())
        ids = list(session.exec(select(TranscriptRow.id).where(col(TranscriptRow.id).in_(named))))
        projects = set(session.exec(select(TranscriptRow.project).where(col(TranscriptRow.id).in_(named))))
    removed = 0
    # In slices, so that other writers get a turn.
    for start in range(0, len(ids), 200):
        with db.write() as session:
            removed += _remove(session, ids[start : start + 200], even_if_pending)
    with db.write() as session:
        search.purge(session)
        # Entries that are in no transcript cannot be seen or deleted by themselves, so they go with their project.
        in_use = exists().where(col(TranscriptRow.project) == GroupRow.project)
        session.exec(delete(GroupRow).where(col(GroupRow.project).in_(projects), ~in_use, ~col(GroupRow.pending)))
    return removed


def _remove(session: Session, ids: list[str], even_if_pending: bool) -> int:
    doomed: set[str] = set()
    while ids:
        doomed.update(ids)
        replays = select(TranscriptRow.id).where(col(TranscriptRow.origin_id).in_(one_of(ids)))
        ids = [*replay_borrowing.erase(session, ids), *session.exec(replays)]
    holding = select(EntriesRow.entry_group).join(TranscriptRow).where(col(TranscriptRow.id).in_(one_of(doomed)))
    groups = col(GroupRow.pk).in_(one_of(session.exec(holding)))
    removed = erase(session, doomed)
    still_held = exists().where(col(EntriesRow.entry_group) == GroupRow.pk, col(EntriesRow.transcript).is_not(None))
    if not even_if_pending and session.exec(select(GroupRow.pk).where(groups, col(GroupRow.pending))).first():
        raise StillArriving
    session.exec(delete(GroupRow).where(groups, ~still_held))
    session.exec(update(GroupRow).where(groups).values(revision=GroupRow.revision + 1))
    return removed


def erase(session: Session, transcript_ids: Iterable[str]) -> int:
    """Removes their rows and text, and whatever still points at them."""
    pks = set(session.exec(select(TranscriptRow.pk).where(col(TranscriptRow.id).in_(one_of(transcript_ids)))))
    copies = billing.sharing_with(session, pks) - pks
    for pk in pks:
        documents.unindex(session, pk)
    documents.drop_unused_bodies(session, documents.clear(session, pks))
    session.exec(delete(TranscriptRow).where(col(TranscriptRow.pk).in_(one_of(pks))))
    billing.rebill(session, copies)
    return len(pks)
