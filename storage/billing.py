"""Counts a response once when a fork or a resumed session has copied it into several transcripts."""

from collections.abc import Iterable

from sqlalchemy import text as sql
from sqlmodel import Session, col, select

from storage.model import to_json
from storage.sqlite.database import Database
from storage.sqlite.search import one_of
from storage.tables.transcripts import ResponseRow

_REBILL = sql("""
    UPDATE transcripts SET (copied_decisions, input_tokens, output_tokens, cost_usd) = (
        SELECT count(*),
               gross_input_tokens - ifnull(sum(mine.input_tokens), 0),
               gross_output_tokens - ifnull(sum(mine.output_tokens), 0),
               round(gross_cost_usd - total(mine.cost_usd), 12)
        FROM responses AS mine
        WHERE mine.transcript = transcripts.pk AND EXISTS (
            SELECT 1 FROM responses AS other WHERE other.key = mine.key AND other.transcript < mine.transcript))
    WHERE pk IN (SELECT value FROM json_each(:pks))
""")


def sharing_with(session: Session, pks: Iterable[int]) -> set[int]:
    """Transcripts that hold any response of these, themselves included."""
    keys = select(ResponseRow.key).where(col(ResponseRow.transcript).in_(one_of(pks)))
    return set(session.exec(select(ResponseRow.transcript).distinct().where(col(ResponseRow.key).in_(keys))))


def rebill(session: Session, pks: set[int]) -> None:
    """The transcript that was imported first pays."""
    if pks:
        session.connection().execute(_REBILL, {"pks": to_json(list(pks))})


def billed_elsewhere(db: Database, pk: int) -> set[bytes]:
    """The keys of this transcript's responses that an earlier one pays for."""
    own = select(ResponseRow.key).where(ResponseRow.transcript == pk)
    with db.read() as session:
        return set(
            session.exec(select(ResponseRow.key).where(col(ResponseRow.key).in_(own), ResponseRow.transcript < pk))
        )
