"""Experiments, their samples and saved suites."""

import json
from collections.abc import Sequence
from typing import Any, TypeAlias

from sqlalchemy.dialects.sqlite import insert
from sqlmodel import col, delete, func, select, update

from storage import replay_loans, replay_locks
from storage.model import Json, JsonObject, StudioError, to_json
from storage.packing import compress, decompress
from storage.sqlite.database import Database, insert_all
from storage.tables.replays import SAMPLE_KEY, CaseRow, ExperimentRow, SampleRow, SuiteCaseRow

SampleKey: TypeAlias = tuple[int, str, int]  # the case's position, the arm, and the number within that arm

_NEWEST_FIRST = col(ExperimentRow.created_at).desc()


def add(db: Database, row: ExperimentRow, cases: Sequence[JsonObject], after: str | None) -> str:
    """Saves an experiment, unless an equal one newer than `after` got there first. Returns the id that stands."""
    same = select(ExperimentRow.id).filter_by(project=row.project, fingerprint=row.fingerprint).order_by(_NEWEST_FIRST)
    with db.write() as session:
        if (newest := session.exec(same).first()) and newest != after:
            return newest
        session.add(row)
        session.flush()
        insert_all(session, CaseRow, [{"experiment": row.id, "position": n, **case} for n, case in enumerate(cases)])
    return row.id


def experiment(db: Database, experiment_id: str) -> ExperimentRow:
    with db.read() as session:
        if row := session.get(ExperimentRow, experiment_id):
            return row
    raise StudioError(f"There is no replay {experiment_id!r}; it may have been deleted. `studio replays` lists them.")


def experiments(db: Database, project: str, limit: int | None = None, **equal: object) -> list[ExperimentRow]:
    """Newest first."""
    query = select(ExperimentRow).filter_by(project=project, **equal).order_by(_NEWEST_FIRST).limit(limit)
    with db.read() as session:
        return list(session.exec(query))


def of_decision(db: Database, transcript_id: str, step: str, kind: str) -> list[ExperimentRow]:
    query = select(ExperimentRow).filter_by(kind=kind).join(CaseRow).filter_by(transcript=transcript_id, step=step)
    with db.read() as session:
        return list(session.exec(query.order_by(_NEWEST_FIRST)))


def change(db: Database, experiment_id: str, **values: Any) -> None:
    with db.write() as session:
        session.exec(update(ExperimentRow).filter_by(id=experiment_id).values(values))


def should_stop(db: Database, experiment_id: str) -> bool:
    """Whether it was cancelled or deleted."""
    with db.read() as session:
        return session.exec(select(ExperimentRow.stop_requested).filter_by(id=experiment_id)).first() is not False


def remove(db: Database, experiment_id: str) -> None:
    with db.write() as session:
        session.exec(delete(ExperimentRow).filter_by(id=experiment_id))
    replay_locks.forget(db, experiment_id)


def cases(db: Database, experiment_id: str) -> list[CaseRow]:
    with db.read() as session:
        return list(session.exec(select(CaseRow).filter_by(experiment=experiment_id).order_by(col(CaseRow.position))))


def summaries(db: Database, experiment_id: str) -> dict[SampleKey, JsonObject]:
    query = select(SampleRow.position, SampleRow.arm, SampleRow.number, SampleRow.summary)
    with db.read() as session:
        return {
            (at, arm, n): dict(summary)
            for at, arm, n, summary in session.exec(query.filter_by(experiment=experiment_id))
        }


def branches(db: Database, experiment_id: str) -> dict[SampleKey, str]:
    query = select(SampleRow.position, SampleRow.arm, SampleRow.number, SampleRow.branch)
    with db.read() as session:
        return {(at, arm, n): id for at, arm, n, id in session.exec(query.filter_by(experiment=experiment_id)) if id}


def journal(db: Database, experiment_id: str, key: SampleKey) -> list[Json]:
    with db.read() as session:
        row = session.get(SampleRow, (experiment_id, *key))
        return list(json.loads(decompress(row.journal))) if row else []


def save_sample(db: Database, experiment_id: str, key: SampleKey, summary: JsonObject, entries: Json) -> None:
    """Saves nothing for a case whose transcript was deleted meanwhile."""
    values = {"summary": summary, "journal": compress(to_json(entries))}
    with db.write() as session:
        if session.exec(select(CaseRow.step).filter_by(experiment=experiment_id, position=key[0])).first():
            row = insert(SampleRow).values(**_where(experiment_id, key), **values)
            session.exec(row.on_conflict_do_update(set_=values))
            if lenders := {entry["lender"] for entry in entries if "lender" in entry}:
                replay_loans.note(session, _where(experiment_id, key), lenders)


def set_branch(db: Database, experiment_id: str, key: SampleKey, transcript_id: str) -> None:
    with db.write() as session:
        session.exec(update(SampleRow).filter_by(**_where(experiment_id, key)).values(branch=transcript_id))


def _where(experiment_id: str, key: SampleKey) -> JsonObject:
    return dict(zip(SAMPLE_KEY, (experiment_id, *key), strict=True))


def suites(db: Database, project: str) -> dict[str, int]:
    """Each suite's name, and how many cases it has."""
    query = select(SuiteCaseRow.suite, func.count()).filter_by(project=project).group_by(SuiteCaseRow.suite)
    with db.read() as session:
        return dict(session.exec(query).all())


def suite_cases(db: Database, project: str, suite: str) -> list[SuiteCaseRow]:
    query = select(SuiteCaseRow).filter_by(project=project, suite=suite).order_by(col(SuiteCaseRow.position))
    with db.read() as session:
        return list(session.exec(query))


def add_to_suite(db: Database, project: str, suite: str, rows: Sequence[tuple[str, str | None, JsonObject]]) -> None:
    """`rows` are (key, transcript id, line). A key that the suite has keeps its place and takes the new line."""
    with db.write() as session:
        last = session.exec(select(func.max(SuiteCaseRow.position)).filter_by(project=project, suite=suite)).one() or 0
        statement = insert(SuiteCaseRow).values(project=project, suite=suite)
        session.connection().execute(
            statement.on_conflict_do_update(set_={"line": statement.excluded.line}),
            [{"key": k, "position": n, "transcript": t, "line": line} for n, (k, t, line) in enumerate(rows, last + 1)],
        )


def remove_from_suite(db: Database, project: str, suite: str, keys: Sequence[str]) -> None:
    with db.write() as session:
        doomed = delete(SuiteCaseRow).filter_by(project=project, suite=suite)
        session.exec(doomed.where(col(SuiteCaseRow.key).in_(keys)))
