"""The text of transcripts: their documents, the large bodies that they share, and their words in the search index."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import bindparam
from sqlmodel import Session, col, delete, exists, select
from zstandard import ZstdError

from storage.model import Api, Json, Message, StudioError, Supplied, Transcript
from storage.packing import Decode, compress, decompress, unpack
from storage.prepared import Prepared
from storage.sqlite import search
from storage.sqlite.database import Database, insert_all
from storage.tables.transcripts import BodyRow, BodyUseRow, DocumentRow, TranscriptRow
from storage.words import indexed_words

_AT_ONCE = 10_000

# Built once, since that takes longer than running them.
_PKS = search.one_of_parameter("pks")
_ID = select(TranscriptRow.id).where(TranscriptRow.pk == bindparam("pk"))
_DOCUMENTS = select(DocumentRow.transcript, DocumentRow.content).where(col(DocumentRow.transcript).in_(_PKS))
_BODIES = (
    select(BodyUseRow.transcript, BodyRow.digest, BodyRow.content)
    .join_from(BodyUseRow, BodyRow, col(BodyRow.digest) == BodyUseRow.digest)
    .where(col(BodyUseRow.transcript).in_(_PKS))
)


class Damaged(StudioError):
    """Raised with the name of what is damaged."""

    def __str__(self) -> str:
        return f"{self.args[0]} is damaged. Restore a backup, or delete it and import it again."


def compress_new_bodies(db: Database, prepared: Sequence[Prepared]) -> dict[bytes, bytes]:
    """So that it is not done while the write lock is held."""
    shared = {name: text for each in prepared for name, text in each.text.shared.items()}
    with db.read() as session:
        return {name: compress(shared[name]) for name in _missing_bodies(session, shared)}


def write(session: Session, prepared: Mapping[int, Prepared], compressed: Mapping[bytes, bytes]) -> None:
    """For transcripts, named by their `pk`, that have no text."""
    shared = {name: text for each in prepared.values() for name, text in each.text.shared.items()}
    insert_all(
        session, DocumentRow, [{"transcript": pk, "content": each.text.content} for pk, each in prepared.items()]
    )
    uses = [{"transcript": pk, "digest": name} for pk, each in prepared.items() for name in each.text.shared]
    insert_all(session, BodyUseRow, uses)
    missing = _missing_bodies(session, shared)
    new = [{"digest": name, "content": compressed.get(name) or compress(shared[name])} for name in missing]
    insert_all(session, BodyRow, new)
    words = {pk: each.text.words for pk, each in sorted(prepared.items())}
    search.add(session, [(pk, text) for pk, text in words.items() if text is not None])


def _missing_bodies(session: Session, names: Iterable[bytes]) -> set[bytes]:
    wanted, missing = list(names), set(names)
    for start in range(0, len(wanted), _AT_ONCE):
        chunk = wanted[start : start + _AT_ONCE]
        missing.difference_update(session.exec(select(BodyRow.digest).where(col(BodyRow.digest).in_(chunk))))
    return missing


def supplied_to(session: Session, pk: int) -> Supplied:
    return load(session, pk, _undecoded).supplied


def _undecoded(api: Api, raw: Json, thread: int, origin: str) -> Message:
    return Message(api, raw, "user", ())


def unindex(session: Session, pk: int) -> None:
    """It reads the transcript's text, so it comes before `clear`."""
    try:
        words = indexed_words(load(session, pk, _undecoded))
    except Damaged:
        words = search.words_of(session, pk)
    search.remove(session, pk, words)


def clear(session: Session, pks: Collection[int]) -> list[bytes]:
    """Removes their text. Returns the bodies that they used, for `drop_unused_bodies`."""
    if not pks:
        return []
    chosen = search.one_of(pks)
    used = list(session.exec(select(BodyUseRow.digest).distinct().where(col(BodyUseRow.transcript).in_(chosen))))
    for table in (DocumentRow, BodyUseRow):
        session.exec(delete(table).where(col(table.transcript).in_(chosen)))
    return used


def drop_unused_bodies(session: Session, candidates: Sequence[bytes]) -> None:
    unused = ~exists().where(col(BodyUseRow.digest) == BodyRow.digest)
    for start in range(0, len(candidates), _AT_ONCE):
        session.exec(delete(BodyRow).where(col(BodyRow.digest).in_(candidates[start : start + _AT_ONCE]), unused))


def text_of(session: Session, pk: int) -> tuple[str, dict[str, str]]:
    return read(session, [pk])[pk].text()


class Compressed(NamedTuple):
    """A transcript's text as it is stored."""

    content: bytes
    shared: dict[bytes, bytes]

    def text(self) -> tuple[str, dict[str, str]]:
        return decompress(self.content), {name.hex(): decompress(body) for name, body in self.shared.items()}


def read(session: Session, pks: Sequence[int]) -> dict[int, Compressed]:
    connection = session.connection()
    contents = dict(connection.execute(_DOCUMENTS, {"pks": pks}).all())
    found = {pk: Compressed(contents.get(pk) or b"", {}) for pk in pks}
    for pk, name, body in connection.execute(_BODIES, {"pks": pks}):
        found[pk].shared[name] = body
    return found


def unpacked(transcript_id: str, stored: Compressed, decode: Decode) -> Transcript:
    try:
        return unpack(*stored.text(), decode)
    except (ZstdError, KeyError) as error:
        raise Damaged(f"Transcript {transcript_id}") from error


def load(session: Session, pk: int, decode: Decode) -> Transcript:
    name = session.connection().execute(_ID, {"pk": pk}).scalar_one()
    return unpacked(name, read(session, [pk])[pk], decode)
