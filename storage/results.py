"""Stores and loads the results of analysis, without touching a transcript's text or the search index.

Results belong to one revision of a transcript. Once it has been rewritten they are never loaded or listed again.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import lru_cache
from itertools import chain, compress
from operator import itemgetter
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, and_, bindparam, delete, exists, func, insert, select, update
from sqlmodel import Session, col
from zstandard import ZstdError

from storage import billing, marks, slices, tool_use
from storage.meter import Counts
from storage.model import Costs, Finding, JsonObject, storable, to_json
from storage.scans import Results, ResultSet, RuleInfo, StoredResults
from storage.sqlite.database import Database, insert_all
from storage.sqlite.search import one_of, one_of_parameter
from storage.stored_costs import StoredCosts
from storage.tables.results import AddedRuleRow, CostsRow, FindingRow, ResultSetRow, ScanRow
from storage.tables.transcripts import ResponseRow, TranscriptRow

IS_CURRENT = and_(col(ScanRow.transcript) == TranscriptRow.pk, col(ScanRow.revision) == TranscriptRow.revision)

# Built once, since that takes longer than running them.
_SCAN = (
    select(col(ScanRow.result_set))
    .join(TranscriptRow, IS_CURRENT)
    .where(col(TranscriptRow.id) == bindparam("id"), col(TranscriptRow.revision) == bindparam("revision"))
)
_SCANS_IN_FULL = (
    select(col(TranscriptRow.id), col(TranscriptRow.revision), col(ScanRow.transcript))
    .add_columns(col(ResultSetRow.content), col(CostsRow.content))
    .join_from(TranscriptRow, ScanRow, IS_CURRENT)
    .where(col(TranscriptRow.id).in_(one_of_parameter("ids")))
    .join(ResultSetRow, col(ResultSetRow.key) == ScanRow.result_set)
    .outerjoin(CostsRow, col(CostsRow.transcript) == ScanRow.transcript)
)
_FINDINGS = (
    select(FindingRow).where(col(FindingRow.transcript).in_(one_of_parameter("pks"))).order_by(col(FindingRow.position))
)

_SLICE = 500
_parse_set = lru_cache(maxsize=256)(ResultSet.parse)


class Owner(NamedTuple):
    """The revision of a transcript that results are for."""

    pk: int
    project: str
    revision: int


@dataclass(frozen=True, slots=True)
class Update:
    row: TranscriptRow  # as it was read
    replaces: int | None  # the key of the stored result set that these build on
    results: Results


def key(db: Database, row: TranscriptRow) -> int | None:
    """That of the transcript's result set, without loading its results."""
    with db.read() as session:
        return session.connection().scalar(_SCAN, {"id": row.id, "revision": row.revision})


def load(db: Database, row: TranscriptRow) -> StoredResults | None:
    """None unless there are results for the row's revision."""
    return load_many(db, [row]).get((row.id, row.revision))


def load_many(db: Database, rows: Iterable[TranscriptRow]) -> dict[tuple[str, int], StoredResults]:
    """By id and revision, the results that these transcripts have now."""
    with db.read() as session:
        connection = session.connection()
        scans = connection.execute(_SCANS_IN_FULL, {"ids": [row.id for row in rows]}).all()
        findings = findings_of(session, [scan.transcript for scan in scans])
    return {
        (id, revision): StoredResults(_parse_set(result_set), tuple(findings[pk]), _costs(costs))
        for id, revision, pk, result_set, costs in scans
    }


def counts(db: Database, rows: Iterable[TranscriptRow], figures_version: str) -> dict[tuple[str, int], Counts]:
    """By id and revision, for those of these transcripts whose figures are whole and of this version."""
    with db.read() as session:
        scans = session.connection().execute(_SCANS_IN_FULL, {"ids": [row.id for row in rows]}).all()
    found = {}
    for id, revision, _, result_set, content in scans:
        if content and _parse_set(result_set).figures_version == figures_version:
            with suppress(ZstdError):
                found[id, revision] = StoredCosts(content).counts()
    return found


def findings_of(session: Session, pks: list[int]) -> Mapping[int, list[Finding]]:
    findings = defaultdict(list)
    for finding in session.connection().execute(_FINDINGS, {"pks": pks}):
        findings[finding.transcript].append(_finding(finding))
    return findings


def _costs(content: bytes | None) -> Costs | None:
    try:
        return StoredCosts(content).costs() if content else None
    except (ZstdError, TypeError, ValueError):  # damaged, or laid out by another version: they are worked out again
        return None


def _finding(row: Any) -> Finding:
    message, tool, decisions, evidence, wasted_decisions = json.loads(row.detail)
    return Finding(
        row.rule,
        row.severity,
        message,
        tuple(decisions),
        tuple(evidence),
        tool,
        row.repeats,
        row.wasted_tokens,
        row.wasted_usd,
        tuple(wasted_decisions),
    )


def _finding_row(finding: Finding) -> JsonObject:
    detail = [finding.message, finding.tool, finding.decisions, finding.evidence, finding.wasted_decisions]
    return {
        "key": finding.key,
        "rule": finding.rule,
        "severity": finding.severity,
        "tool": finding.tool or "",
        "repeats": finding.repeats,
        "wasted_tokens": finding.wasted_tokens,
        "wasted_usd": finding.wasted_usd,
        "detail": storable(to_json(detail)),
    }


def save(db: Database, updates: Sequence[Update]) -> set[str]:
    """Returns the ids written. A transcript whose text or results have changed since they were read is left alone."""
    if not updates:
        return set()
    row = TranscriptRow
    states = (
        select(col(row.id), col(row.pk), col(row.digest), col(row.revision), col(ScanRow.result_set))
        .outerjoin(ScanRow, IS_CURRENT)
        .where(col(row.id).in_(one_of(each.row.id for each in updates)))
    )
    with db.write() as session:
        connection = session.connection()
        now = {tuple(state) for state in connection.execute(states)}
        valid = [u for u in updates if (u.row.id, u.row.pk, u.row.digest, u.row.revision, u.replaces) in now]
        if summaries := [{"target": u.row.pk, **u.results.figures.summary} for u in valid if u.results.figures]:
            connection.execute(update(row).where(col(row.pk) == bindparam("target")), summaries)
        write(session, {Owner(u.row.pk, u.row.project, u.row.revision): u.results for u in valid})
    return {each.row.id for each in valid}


def write(session: Session, results: Mapping[Owner, Results]) -> None:
    """Replaces the results of each transcript. The caller writes `figures.summary` into its row first."""
    pks = one_of(owner.pk for owner in results)
    session.exec(delete(ScanRow).where(col(ScanRow.transcript).in_(pks)))
    session.exec(delete(FindingRow).where(col(FindingRow.transcript).in_(pks)))
    _store_sets(session, [result.result_set for result in results.values()])
    scans, findings = [], []
    for owner, result in results.items():
        scans.append({"transcript": owner.pk, "revision": owner.revision, "result_set": result.result_set.key})
        findings += [{"transcript": owner.pk, "position": n, **_finding_row(f)} for n, f in enumerate(result.findings)]
    insert_all(session, ScanRow, scans)
    insert_all(session, FindingRow, findings)
    if rules := {(owner.project, rule) for owner, result in results.items() for rule in result.added_rules}:
        described = [{"project": project, **asdict(rule)} for project, rule in rules]
        session.connection().execute(insert(AddedRuleRow).prefix_with("OR REPLACE"), described)
    _write_figures(session, results)


def _store_sets(session: Session, sets: Iterable[ResultSet]) -> None:
    texts = {each.key: each.text for each in sets}
    insert_all(session, ResultSetRow, [{"key": set_key, "content": text} for set_key, text in texts.items()])


def _write_figures(session: Session, results: Mapping[Owner, Results]) -> None:
    figures = {owner.pk: result.figures for owner, result in results.items() if result.figures}
    if not figures:
        return
    marks.lay_over(session, figures)
    shared_before = billing.sharing_with(session, figures)
    session.exec(delete(CostsRow).where(col(CostsRow.transcript).in_(one_of(figures))))
    session.exec(delete(ResponseRow).where(col(ResponseRow.transcript).in_(one_of(figures))))
    insert_all(session, CostsRow, [{"transcript": pk, "content": each.costs} for pk, each in figures.items()])
    responses = [{"transcript": pk, **response} for pk, each in figures.items() for response in each.responses]
    insert_all(session, ResponseRow, responses)
    tool_use.replace(session, [(pk, each.profile) for pk, each in figures.items()])
    if responses or shared_before:
        billing.rebill(session, shared_before | billing.sharing_with(session, figures))


def _result_sets(session: Session) -> dict[int, ResultSet]:
    rows = session.connection().execute(select(col(ResultSetRow.key), col(ResultSetRow.content)))
    return {set_key: _parse_set(content) for set_key, content in rows}


def lacking(db: Database, project: str, is_complete: Callable[[ResultSet], bool]) -> list[tuple[str, int]]:
    """The id and revision of each transcript that has no current results, or incomplete ones, in import order."""
    row = TranscriptRow
    with db.read() as session:
        complete = [set_key for set_key, each in _result_sets(session).items() if is_complete(each)]
        # Adding 0 keeps SQLite from searching by the result set, of which there are few.
        done = select(1).where(IS_CURRENT, (col(ScanRow.result_set) + 0).in_(one_of(complete)))
        query = select(col(row.pk), col(row.id), col(row.revision)).where(col(row.project) == project, ~done.exists())
        # Apart, so that an index covers each.
        runs = query.where(col(row.origin_id).is_(None), slices.holds(row.pk))
        replays = query.where(col(row.origin_id) > "")
        run, parts = session.connection().execute, slices.of(session, project)
        lacks = slices.each(session, ("lacking", project, *complete), parts, lambda at: run(runs, at.bounds).first())
        found = chain(run(replays), *(run(runs, part.bounds).all() for part in compress(parts, lacks)))
        return [(id, revision) for _, id, revision in sorted(found, key=itemgetter(0))]


def result_sets(db: Database) -> list[ResultSet]:
    with db.read() as session:
        return list(_result_sets(session).values())


def carry_over(
    db: Database, project: str, old: ResultSet, new: ResultSet, rule: str, stays_clean: Callable[[Costs], bool]
) -> None:
    """Moves from `old` to `new` each transcript in which `rule` found nothing, and whose costs pass `stays_clean`."""
    has_finding = exists().where(col(FindingRow.transcript) == ScanRow.transcript, col(FindingRow.rule) == rule)
    clean = holders(project, old).where(~has_finding)
    with_costs = clean.add_columns(col(CostsRow.content)).join(CostsRow, col(CostsRow.transcript) == ScanRow.transcript)
    for in_slice in turns(db, clean):
        with db.write() as session:  # read again under the lock, since another process may have rewritten some
            stored = session.connection().execute(with_costs.where(in_slice))
            move(session, [pk for pk, content in stored if (costs := _costs(content)) and stays_clean(costs)], new)


def holders(project: str, result_set: ResultSet) -> Select[int]:
    """The `pk` of each transcript of a project that has this result set now."""
    return (
        select(col(ScanRow.transcript))
        .join(TranscriptRow, IS_CURRENT)
        .where(func.likely(col(TranscriptRow.project) == project), col(ScanRow.result_set) + 0 == result_set.key)
    )


def turns(db: Database, query: Select[int]) -> Iterator[ColumnElement[bool]]:
    """Conditions that cut a query of `holders` into parts, so that other writers get a turn between them."""
    with db.read() as session:
        pks = list(session.connection().scalars(query))
    for start in range(0, len(pks), _SLICE):
        yield col(ScanRow.transcript).in_(one_of(pks[start : start + _SLICE]))


def move(session: Session, pks: list[int], new: ResultSet) -> None:
    if pks:
        _store_sets(session, [new])
        session.exec(update(ScanRow).where(col(ScanRow.transcript).in_(one_of(pks))).values(result_set=new.key))


def added_rules(db: Database, project: str) -> dict[str, RuleInfo]:
    """The user's own rules that have run in this project, in any process."""
    with db.read() as session:
        rows = session.connection().execute(select(AddedRuleRow).filter_by(project=project)).all()
    return {row.id: RuleInfo(row.id, row.title, row.severity, row.looks_for, row.why, row.fix) for row in rows}


def remove_rule(db: Database, project: str, rule: str) -> None:
    """Deletes an added rule's description, findings and statuses from a project."""
    in_project = select(col(TranscriptRow.pk)).filter_by(project=project)
    with db.write() as session:
        connection = session.connection()
        connection.execute(delete(FindingRow).filter_by(rule=rule).where(col(FindingRow.transcript).in_(in_project)))
        connection.execute(delete(AddedRuleRow).filter_by(project=project, id=rule))
        for old_key, old in _result_sets(session).items():
            if rule in old.scanners:
                others = {name: result for name, result in old.scanners.items() if name != rule}
                new = ResultSet(old.figures_version, others)
                _store_sets(session, [new])
                scans = update(ScanRow).filter_by(result_set=old_key).where(col(ScanRow.transcript).in_(in_project))
                connection.execute(scans.values(result_set=new.key))
        connection.execute(delete(ResultSetRow).where(col(ResultSetRow.key).not_in(select(col(ScanRow.result_set)))))
