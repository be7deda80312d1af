"""Counts a response once when a fork or a resumed session has copied it into several transcripts."""

from collections.abc import Iterable, Iterator
from typing import Any

from sqlalchemy import text as sql
from sqlmodel import Session, col, select

from storage.model import Costs, Transcript, digest, to_json
from storage.search import one_of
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


def responses(project: str, transcript: Transcript, costs: Costs) -> Iterator[dict[str, Any]]:
    for decision, cost in zip(transcript.decisions, costs.decisions, strict=True):
        if decision.response_id and (usage := decision.usage):
            # Response ids collide, above all those of mock and local servers.
            reply = [message.raw for message in transcript.messages[slice(*decision.reply)]]
            prompt = [transcript.messages[stop - 1].text[:200] for _, stop in decision.context[-1:]]
            key = digest(to_json([project, decision.response_id, usage.input, prompt, reply]))
            yield {
                "key": bytes.fromhex(key),
                "input_tokens": usage.input or 0,
                "output_tokens": usage.output or 0,
                "cost_usd": cost.cost_usd or 0.0,
            }


def sharing_with(session: Session, pks: Iterable[int]) -> set[int]:
    """Transcripts that hold any response of these, themselves included."""
    keys = select(ResponseRow.key).where(col(ResponseRow.transcript).in_(one_of(pks)))
    return set(session.exec(select(ResponseRow.transcript).distinct().where(col(ResponseRow.key).in_(keys))))


def rebill(session: Session, pks: set[int]) -> None:
    """The transcript that was imported first pays."""
    if pks:
        session.connection().execute(_REBILL, {"pks": to_json(list(pks))})
