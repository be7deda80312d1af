"""The ids of transcripts that were joined into others. Links, sheets and open pages still use them."""

from collections.abc import Iterable

from sqlmodel import Session, col, select

from storage.sqlite.database import Database
from storage.sqlite.search import one_of
from storage.tables.entries import AliasRow


def current_ids(session: Session, transcript_ids: Iterable[str]) -> dict[str, str]:
    """For each id, the one that its transcript has now."""
    ids = {name: name for name in transcript_ids}
    joined = select(AliasRow.id, AliasRow.transcript).where(col(AliasRow.id).in_(one_of(ids)))
    return ids | dict(session.exec(joined).all())


def current_id(db: Database, transcript_id: str) -> str:
    with db.read() as session:
        return current_ids(session, [transcript_id])[transcript_id]


def former_ids(db: Database, transcript_ids: Iterable[str]) -> dict[str, str]:
    """Each id that was joined into one of these transcripts, with that transcript's."""
    joined = select(AliasRow.id, AliasRow.transcript).where(col(AliasRow.transcript).in_(one_of(transcript_ids)))
    with db.read() as session:
        return dict(session.exec(joined).all())
