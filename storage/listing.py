"""Lists of transcripts: filtered, sorted and paged in SQL."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from sqlalchemy import ColumnElement
from sqlmodel import Session, and_, case, col, func, or_, select

from storage import aliases, answer_states, fields, findings, periods, questions, searches, slices, tool_use
from storage.model import storable
from storage.slices import BySlice, Slice
from storage.sqlite import search
from storage.sqlite.database import Database
from storage.tables.results import FindingRow
from storage.tables.slices import SliceRow
from storage.tables.transcripts import SettingRow, TranscriptRow

DEFAULT_PROJECT = "default"
ANY_FINDING = "any"
UNKNOWN_OUTCOME = "unknown"
SORTS = ("imported", "findings", "cost", "tokens", "carried", "decisions", "seconds", "started", "title")
_TAG_SAMPLE = 2000
_MAX_TAG_VALUES = 30


@dataclass(frozen=True, eq=False)
class Picked:
    """Runs that may be too many to name by their ids."""

    pks: BySlice


@dataclass(frozen=True)
class Filter:
    project: str = DEFAULT_PROJECT
    search: str = ""
    outcome: str | None = None
    rule: str | None = None  # or ANY_FINDING, for any warning or error
    tool: str | None = None  # one that the run called
    model: str | None = None
    task: str | None = None  # whole, or one part of a name such as `airline/9`
    where: tuple[tuple[str, str], ...] = ()  # keys and values that must all hold, as `fields.equals` reads them
    min_decisions: int = 0
    min_cost: float = 0.0
    ids: tuple[str, ...] | None = None
    replays: bool = False  # whether replay branches are listed too
    file: str | None = None  # its path, or the last parts of it
    metadata: str = ""  # text in any key or value
    since: str | None = None  # as `periods.span` reads it
    until: str | None = None  # inclusive
    min_seconds: float = 0.0
    max_seconds: float | None = None
    among: Picked | None = None
    so_far: bool = False  # takes what the search has found, and does not wait for the rest

    @property
    def narrows(self) -> bool:
        return self != Filter(self.project, replays=self.replays)


def conditions(session: Session, wanted: Filter) -> list[ColumnElement[bool]]:
    """The filter as conditions on `TranscriptRow`."""
    found = other_conditions(session, wanted)
    if (pks := picked(session, wanted)) is not None:
        found.append(col(TranscriptRow.pk).in_(search.one_of(chain(*pks.values()))))
    return found


def picked(session: Session, wanted: Filter, end: int | None = None) -> BySlice | None:
    """The runs that the search finds and that were picked, if the filter asks for either. `end` is as in the search."""
    chosen = wanted.among.pks if wanted.among else None
    if not wanted.search.strip():
        return chosen
    asked = session, wanted.project, wanted.search
    found = searches.so_far(*asked) if wanted.so_far else searches.matching(*asked, end)
    if chosen is None:
        return found
    return {number: sorted(set(pks).intersection(chosen.get(number, ()))) for number, pks in found.items()}


def other_conditions(session: Session, wanted: Filter, *, in_slice: bool = False) -> list[ColumnElement[bool]]:
    """All but `picked`. With `in_slice`, the query is to be run with a slice's bounds."""
    row = TranscriptRow
    in_project = col(row.project) == wanted.project
    # With ids given, `likely` makes SQLite look them up and not walk the project.
    found: list[ColumnElement[bool]] = [in_project if wanted.ids is None else func.likely(in_project)]
    if in_slice:
        found.append(slices.holds(row.pk))
    if not wanted.replays:
        found.append(col(row.origin_id).is_(None))
    if wanted.outcome:
        found.append(func.ifnull(row.outcome, UNKNOWN_OUTCOME) == wanted.outcome)
    if wanted.rule:
        found.append(has_finding(wanted.project, wanted.rule, in_slice=in_slice))
    if wanted.tool:
        found.append(tool_use.calls_tool(wanted.project, wanted.tool, in_slice=in_slice))
    if wanted.model:
        found.append(col(row.model) == wanted.model)
    if wanted.task:
        parts = func.printf("/%s/", func.replace(row.task, " (", "/"))
        found.append(or_(col(row.task) == wanted.task, func.instr(parts, storable(f"/{wanted.task}/")) > 0))
    if wanted.file:
        found.append(or_(col(row.file) == wanted.file, col(row.file).endswith(f"/{wanted.file}", autoescape=True)))
    if wanted.metadata.strip():
        in_log = col(row.pk).in_(search.one_of(searches.in_metadata(session, wanted.project, wanted.metadata)))
        found.append(or_(in_log, fields.mention(wanted.metadata.strip())))
    asked = questions.read(session, wanted.project) if wanted.where else {}
    for key, value in wanted.where:
        found.append(answer_states.equals(asked[key], value) if key in asked else fields.equals(key, value))
    if wanted.since:
        found.append(col(row.started_at) >= periods.span(wanted.since)[0])
    if wanted.until:
        found.append(col(row.started_at) < periods.span(wanted.until)[1])
    if wanted.min_seconds:
        found.append(col(row.seconds) >= wanted.min_seconds)
    if wanted.max_seconds is not None:
        found.append(col(row.seconds) <= wanted.max_seconds)
    if wanted.min_decisions:
        found.append(col(row.decisions) >= wanted.min_decisions)
    if wanted.min_cost:
        found.append(col(row.cost_usd) >= wanted.min_cost)
    if wanted.ids is not None:
        found.append(col(row.id).in_(search.one_of(aliases.current_ids(session, wanted.ids).values())))
    return found


def has_finding(project: str, rule: str, *, in_slice: bool = False) -> ColumnElement[bool]:
    kind = FindingRow.severity != "note" if rule == ANY_FINDING else FindingRow.rule == rule
    having = select(FindingRow.transcript).where(kind, findings.is_active(project))
    return col(TranscriptRow.pk).in_(having.where(slices.holds(FindingRow.transcript)) if in_slice else having)


def sort_key(sort: str, project: str) -> tuple[Any, bool]:
    """What to sort by, and whether the largest comes first."""
    row = TranscriptRow
    weight = case((col(FindingRow.severity) == "error", 100), (col(FindingRow.severity) == "warning", 10), else_=1)
    weighed = select(func.total(weight)).where(FindingRow.transcript == row.pk, findings.is_active(project))
    keys = {
        "imported": col(row.pk),
        "findings": weighed.scalar_subquery(),
        "cost": col(row.cost_usd),
        "tokens": case((col(row.usage_complete), row.input_tokens), else_=row.input_tokens_estimated),
        "carried": col(row.carried_tokens),
        "decisions": col(row.decisions),
        "seconds": col(row.seconds),
        "started": col(row.started_at),
        "title": col(row.title).collate("nocase"),
    }
    return keys[sort], sort not in ("imported", "title")


def order(sort: str, project: str, *, backwards: bool = False) -> list[Any]:
    (key, descends), pk = sort_key(sort, project), col(TranscriptRow.pk)
    return [key.desc() if descends != backwards else key, pk.desc() if backwards else pk]


def ids(db: Database, wanted: Filter, sort: str = "imported") -> list[str]:
    """All of them. A page takes a few from `storage.paging`."""
    with db.read() as session:
        query = select(TranscriptRow.id).where(*conditions(session, wanted))
        return list(session.connection().scalars(query.order_by(*order(sort, wanted.project))))


def source_ids(db: Database, wanted: Filter) -> dict[str, str]:
    """By the transcript's id."""
    with db.read() as session:
        query = select(TranscriptRow.id, TranscriptRow.source_id).where(*conditions(session, wanted))
        return dict(session.connection().execute(query).all())


def rows(db: Database, wanted: Filter, sort: str = "imported") -> list[TranscriptRow]:
    with db.read() as session:
        query = select(TranscriptRow).where(*conditions(session, wanted))
        return list(session.exec(query.order_by(*order(sort, wanted.project))))


def count(db: Database, wanted: Filter) -> int:
    with db.read() as session:
        return session.exec(select(func.count()).select_from(TranscriptRow).where(*conditions(session, wanted))).one()


def left_out(db: Database, wanted: Filter) -> str:
    """A sentence on the runs that match in all else, but lack the date or duration that the filter asks about."""
    asked = {"date": wanted.since or wanted.until, "duration": wanted.min_seconds or wanted.max_seconds is not None}
    columns = {"date": col(TranscriptRow.started_at), "duration": col(TranscriptRow.seconds)}
    if not (names := [name for name in asked if asked[name]]):
        return ""
    untimed = replace(wanted, since=None, until=None, min_seconds=0.0, max_seconds=None)
    lacking = select(func.count()).where(or_(*(columns[name].is_(None) for name in names)))
    with db.read() as session:
        runs = session.exec(lacking.where(*conditions(session, untimed))).one()
    return f"Left out: {runs:,} run{'s' * (runs > 1)} with no {' or no '.join(names)}." if runs else ""


def state(db: Database, project: str) -> int:
    """Differs after any change to the project's runs or to their findings."""
    with db.read() as session:
        return hash(tuple(findings.slices_of(session, project)))


def projects(db: Database) -> list[str]:
    with db.read() as session:
        named = select(SettingRow.project).where(SettingRow.project != "")
        return sorted({*session.exec(select(SliceRow.project).distinct()), *session.exec(named)})


def first_project(db: Database) -> str:
    """The one that the page opens on."""
    names = projects(db)
    return names[0] if names and DEFAULT_PROJECT not in names else DEFAULT_PROJECT


def models(db: Database, project: str) -> list[str]:
    return _distinct(db, project, "model")


def files(db: Database, project: str) -> list[str]:
    return _distinct(db, project, "file")


def _distinct(db: Database, project: str, column: str) -> list[str]:
    row = TranscriptRow
    values = select(getattr(row, column)).distinct().filter_by(project=project)
    query = values.where(col(row.origin_id).is_(None), slices.holds(row.pk))
    with db.read() as session:

        def read(part: Slice) -> Sequence[str | None]:
            return session.connection().scalars(query, part.bounds).all()

        found = set(chain(*slices.each(session, (column, project), slices.of(session, project), read)))
        if column == "model":  # a replay may use another
            found.update(session.exec(values.where(col(row.origin_id) > "")))
    return sorted(filter(None, found))


def _latest_fields(db: Database, project: str) -> Sequence[Mapping[str, Any]]:
    latest = select(TranscriptRow.fields).filter_by(project=project, origin_id=None)
    with db.read() as session:
        return session.exec(latest.order_by(col(TranscriptRow.pk).desc()).limit(_TAG_SAMPLE)).all()


def field_names(db: Database, project: str) -> list[str]:
    """The metadata keys of the latest runs."""
    return sorted(set[str]().union(*_latest_fields(db, project)))


def spelling(db: Database, project: str, key: str) -> str:
    """The field's name as the project has it, in whatever letter case it was typed."""
    known = [*groupings(db, project), *field_names(db, project)]
    return key if key in known else next((name for name in known if name.lower() == key.lower()), key)


def groupings(db: Database, project: str) -> list[str]:
    """What runs can be grouped by, each under one name."""
    keys = field_names(db, project)
    hidden = [name for name, key in fields.PERIOD_TAGS.items() if key in keys]
    own = [key for key in keys if not (key.startswith("metadata.") and key.removeprefix("metadata.") in keys)]
    return list(dict.fromkeys([*fields.PERIODS, "model", "task", *own, *hidden]))


def common_tags(db: Database, project: str) -> list[tuple[str, str]]:
    """The metadata of the latest runs, without keys that have too many values to choose from."""
    latest = _latest_fields(db, project)
    tags = {(key, text) for each in latest for key, value in each.items() for text in fields.texts(value)}
    values = Counter(key for key, _ in tags)
    return sorted(tag for tag in tags if values[tag[0]] <= _MAX_TAG_VALUES)


def count_replays(db: Database, transcript_ids: Iterable[str]) -> int:
    with db.read() as session:
        made_from = col(TranscriptRow.origin_id).in_(search.one_of(transcript_ids))
        return session.exec(select(func.count()).where(made_from)).one()


def is_empty(db: Database, project: str) -> bool:
    with db.read() as session:
        return session.exec(select(TranscriptRow.pk).filter_by(project=project).limit(1)).first() is None


def comparable(db: Database, row: TranscriptRow, limit: int = 50) -> list[TranscriptRow]:
    """A transcript's origin, then other runs of its task with the passing ones first, then its replays."""
    other = TranscriptRow
    # Written so that no index serves them, or SQLite would walk the whole project and not only the task.
    is_run, in_project = func.ifnull(other.origin_id, "") == "", col(other.project).concat("") == row.project
    same_task = and_(col(other.task) == (row.task or ""), is_run)
    query = (
        select(other)
        .where(or_(col(other.id) == (row.origin_id or ""), col(other.origin_id) == row.id, same_task))
        .where(in_project, other.id != row.id)
        .order_by(col(other.id) != (row.origin_id or ""), col(other.outcome).is_distinct_from("passed"), col(other.pk))
    )
    with db.read() as session:
        return list(session.exec(query.limit(limit)))


def with_same_opening(db: Database, row: TranscriptRow, limit: int = 50) -> list[TranscriptRow]:
    """Other runs that the user began with the same words, the passing ones first. Not those known to be other tasks."""
    other = TranscriptRow
    query = select(other).where(tool_use.opens_like(row.pk), other.pk != row.pk)
    if row.task:
        query = query.where(col(other.task).is_(None))
    query = query.order_by(col(other.outcome).is_distinct_from("passed"), col(other.pk))
    with db.read() as session:
        return list(session.exec(query.limit(limit)))
