"""Counts a response once when it is held several times: a fork has copied it, or two sources or spans logged it.

Responses with one key are one, whatever each source kept of their text. But a server may give all its responses the
same id. That shows when logs of one format disagree on what was said, and then only responses that agree are one.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

from sqlalchemy import text as sql
from sqlmodel import Session, col, select

from storage.model import Costs, to_json
from storage.sqlite.database import Database
from storage.sqlite.search import one_of
from storage.tables.transcripts import ResponseRow


class _Response(NamedTuple):
    transcript: int
    position: int
    key: int
    prompt: int | None
    reply: int | None
    input_tokens: int
    in_total: bool
    is_copy: bool
    format: str
    source_id: str
    gross_input_tokens: int | None


_PKS = "(SELECT value FROM json_each(:pks))"
_WITH_COPIES = sql(f"""
    SELECT DISTINCT transcript FROM responses AS mine
    WHERE transcript IN {_PKS} AND (is_copy OR EXISTS (
        SELECT 1 FROM responses WHERE key = mine.key AND (transcript, position) != (mine.transcript, mine.position)))
""")
# Of those that are one, the first in this order pays: a total of the whole run, then the fullest account, then one
# that has a price, then the run that ended first. The order of import has no say.
_IN_ORDER_OF_PAYING = sql(f"""
    SELECT transcript, position, key, prompt, reply, responses.input_tokens, in_total, is_copy,
           format, source_id, gross_input_tokens
    FROM responses JOIN transcripts ON pk = transcript
    WHERE key IN (SELECT key FROM responses WHERE transcript IN {_PKS})
    ORDER BY in_total DESC, responses.output_tokens DESC, responses.cost_usd = 0,
             ifnull(started_at + ifnull(seconds, 0), 0), digest, pk, position
""")
_PRICED = sql(f"SELECT transcript, position, cost_usd, is_copy FROM responses WHERE transcript IN {_PKS}")
_REPRICE = "UPDATE responses SET cost_usd = ? WHERE transcript = ? AND position = ?"
_MARK = sql("UPDATE responses SET is_copy = :is_copy WHERE transcript = :pk AND position = :position")
_SUBTRACT_COPIES = sql(f"""
    UPDATE transcripts SET (copied_decisions, input_tokens, output_tokens, cost_usd) = (
        SELECT count(*),
               gross_input_tokens - ifnull(sum(copy.input_tokens), 0),
               gross_output_tokens - ifnull(sum(copy.output_tokens), 0),
               CASE WHEN count(*) THEN round(gross_cost_usd - total(copy.cost_usd), 12) ELSE gross_cost_usd END
        FROM (SELECT * FROM responses WHERE transcript = transcripts.pk AND is_copy GROUP BY position) AS copy)
    WHERE pk IN {_PKS}
""")


def sharing_with(session: Session, pks: Iterable[int]) -> set[int]:
    """Transcripts that hold any response of these, themselves included."""
    keys = select(ResponseRow.key).where(col(ResponseRow.transcript).in_(one_of(pks)))
    return set(session.exec(select(ResponseRow.transcript).distinct().where(col(ResponseRow.key).in_(keys))))


def rebill(session: Session, pks: set[int]) -> None:
    """Works out which responses of these transcripts are copies, and leaves those out of their totals."""
    connection = session.connection()
    if not (pks := set(connection.scalars(_WITH_COPIES, {"pks": to_json(list(pks))}))):
        return
    responses = list(map(_Response._make, connection.execute(_IN_ORDER_OF_PAYING, {"pks": to_json(list(pks))})))
    payers = _payers(responses)
    held: dict[int, dict[int, _Response]] = defaultdict(dict)
    for response in responses:
        held[response.transcript][response.position] = response
    changes = []
    for pk in pks:
        copies = set(held[pk]) if _is_in_another_total(session, held[pk], payers[pk]) else set(payers[pk])
        changed = [position for position, response in held[pk].items() if response.is_copy != (position in copies)]
        changes += [{"pk": pk, "position": position, "is_copy": position in copies} for position in changed]
    if changes:
        connection.execute(_MARK, changes)
        connection.execute(_SUBTRACT_COPIES, {"pks": to_json(list({change["pk"] for change in changes}))})


def reprice(session: Session, costs: Mapping[int, Costs]) -> None:
    """For transcripts whose `cost_usd` has just been set to their whole new price, copies included."""
    connection = session.connection()
    held = connection.execute(_PRICED, {"pks": to_json(list(costs))}).all()
    prices = [(costs[pk].decisions[position].cost_usd or 0.0, pk, position) for pk, position, _, _ in held]
    if prices:
        connection.exec_driver_sql(_REPRICE, prices)
    connection.execute(_SUBTRACT_COPIES, {"pks": to_json(list({pk for pk, _, _, is_copy in held if is_copy}))})
    # Who pays depends on whether a response has a price, and not on how much that is.
    pairs = zip(held, prices, strict=True)
    rebill(session, sharing_with(session, {pk for (pk, _, old, _), (new, _, _) in pairs if bool(old) != bool(new)}))


def _payers(responses: list[_Response]) -> dict[int, dict[int, _Response]]:
    """For each transcript, the positions of its copies, each with the response that pays for it."""
    reused = _reused_keys(responses)
    repeats: Counter[Hashable] = Counter()
    first: dict[Hashable, _Response] = {}
    payers: dict[int, dict[int, _Response]] = defaultdict(dict)
    for response in responses:
        name: Hashable = response.key
        if response.key in reused:
            # A run that goes in a loop says the same again, and pays again.
            said = (response.key, response.prompt, response.reply)
            repeats[response.transcript, said] += 1
            name = (said, repeats[response.transcript, said])
        payer = first.setdefault(name, response)
        # A run's own total has counted a response once, however often its log repeats it.
        if payer is not response and not (payer.transcript == response.transcript and response.in_total):
            payers[response.transcript][response.position] = payer
    return payers


def _reused_keys(responses: list[_Response]) -> set[int]:
    """Formats write the same words in different ways, so only logs of one format can contradict each other."""
    first: dict[Hashable, int] = {}
    reused = set()
    for response in responses:
        for side, said in (("prompt", response.prompt), ("reply", response.reply)):
            if said is not None and first.setdefault((response.key, response.format, side), said) != said:
                reused.add(response.key)
    return reused


def _is_in_another_total(session: Session, own: dict[int, _Response], payers: dict[int, _Response]) -> bool:
    """The last part of a session's log reports the total of the session, which covers the part before it too."""
    last = own[max(own)]
    payer = payers.get(last.position)
    if not (payer and payer.in_total and (payer.format, payer.source_id) == (last.format, last.source_id)):
        return False
    itemised = sum(session.exec(select(ResponseRow.input_tokens).where(ResponseRow.transcript == payer.transcript)))
    earlier = sum(response.input_tokens for position, response in own.items() if position not in payers)
    return itemised + earlier <= (payer.gross_input_tokens or 0)


def copies(db: Database, pk: int) -> set[int]:
    """The positions, among a transcript's calls, of those that are billed elsewhere."""
    with db.read() as session:
        return set(session.exec(select(ResponseRow.position).filter_by(transcript=pk, is_copy=True)))
