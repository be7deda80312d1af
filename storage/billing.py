"""Counts a response once when several transcripts hold it: a fork has copied it, or two sources logged it."""

from collections.abc import Iterable

from sqlalchemy import text as sql
from sqlmodel import Session, col, select

from storage.model import to_json
from storage.sqlite.database import Database
from storage.sqlite.search import one_of
from storage.tables.transcripts import ResponseRow

# The fullest account pays, and of equal ones that of the run which ended first. The order of import has no say.
_PAID_BY_ANOTHER = """
    EXISTS (
        SELECT 1 FROM responses AS other JOIN transcripts AS payer ON payer.pk = other.transcript
        WHERE other.key = mine.key AND other.transcript != mine.transcript
          AND (-other.output_tokens, ifnull(payer.started_at + ifnull(payer.seconds, 0), 0), payer.digest, payer.pk)
            < (-mine.output_tokens, ifnull(transcripts.started_at + ifnull(transcripts.seconds, 0), 0),
               transcripts.digest, transcripts.pk))
"""
_REBILL = sql(f"""
    UPDATE transcripts SET (copied_decisions, input_tokens, output_tokens, cost_usd) = (
        SELECT count(*),
               gross_input_tokens - ifnull(sum(mine.input_tokens), 0),
               gross_output_tokens - ifnull(sum(mine.output_tokens), 0),
               round(gross_cost_usd - total(mine.cost_usd), 12)
        FROM responses AS mine WHERE mine.transcript = transcripts.pk AND {_PAID_BY_ANOTHER})
    WHERE pk IN (SELECT value FROM json_each(:pks))
""")
_BILLED_ELSEWHERE = sql(f"""
    SELECT mine.key FROM responses AS mine JOIN transcripts ON transcripts.pk = mine.transcript
    WHERE mine.transcript = :pk AND {_PAID_BY_ANOTHER}
""")


def sharing_with(session: Session, pks: Iterable[int]) -> set[int]:
    """Transcripts that hold any response of these, themselves included."""
    keys = select(ResponseRow.key).where(col(ResponseRow.transcript).in_(one_of(pks)))
    return set(session.exec(select(ResponseRow.transcript).distinct().where(col(ResponseRow.key).in_(keys))))


def rebill(session: Session, pks: set[int]) -> None:
    if pks:
        session.connection().execute(_REBILL, {"pks": to_json(list(pks))})


def billed_elsewhere(db: Database, pk: int) -> set[bytes]:
    """The keys of this transcript's responses that another pays for."""
    with db.read() as session:
        return set(session.connection().scalars(_BILLED_ELSEWHERE, {"pk": pk}))
