"""Sessions inside bundles. Each transcript carries its place in its sessions, its labels and their fixes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError, model_validator

from storage import review as store
from storage import review_causes
from storage.migrations.format_2.reviews import read_scope
from storage.model import Json, JsonObject, StudioError
from storage.review import Assignment, Review
from storage.review_causes import MAX_NAME_CHARS, folded, tidy_name
from storage.tables.review import FixRow, ItemRow, ReviewRow
from studio.library import Library
from studio.review import causes, labelling, progress, sessions, sheet, sheet_rows
from studio.text.spreadsheet import to_csv

_Count = Annotated[int, Field(ge=0, le=sessions.MAX_SEED)]


class _Session(BaseModel):
    name: str
    draw: Literal["random", "failures", "spread", "undisclosed"]
    seed: int = Field(ge=-sessions.MAX_SEED, le=sessions.MAX_SEED)
    scope: str
    population: _Count
    created_at: float = Field(allow_inf_nan=False)  # tells two sessions of one name apart
    selective: bool
    conditions: dict[str, str]

    @model_validator(mode="before")
    @classmethod
    def _from_version_1(cls, fields: Any) -> Any:
        if not isinstance(fields, dict) or "selective" in fields:
            return fields
        selective, conditions = read_scope(str(fields.get("draw")), str(fields.get("scope")))
        return fields | {"selective": selective, "conditions": conditions}


class _Fix(BaseModel):
    plan: str
    owner: str
    status: causes.FixStatus


class _Entry(BaseModel):
    session: _Session
    position: _Count
    readers: Literal[1, 2]
    known_as: str = Field(pattern=r"^\w{1,40}$")
    dealt_to: list[str]
    causes: list[tuple[str, Literal["interface", "model", "outside"] | None]] = Field(max_length=labelling.MAX_CAUSES)
    labels: list[Annotated[list[Any], Field(min_length=len(sheet_rows.COLUMNS), max_length=len(sheet_rows.COLUMNS))]]
    fixes: dict[str, _Fix] = {}  # of the causes that its labels name


def entry(review: Review, transcript: str, dealt_to: list[str], labels: list[list[object]]) -> JsonObject:
    """What a bundle says of one transcript in one session."""
    return {
        "session": review.row.model_dump(include=set(_Session.model_fields)),
        **review.items[transcript].model_dump(include={"position", "readers", "known_as"}),
        "dealt_to": dealt_to,
        "causes": [[cause.name, cause.kind] for cause in review.causes.current if not cause.advice],
        "labels": labels,
    }


def _fixes(review: Review, transcript: str) -> JsonObject:
    named = filter(None, (review.causes.standing_for(one.cause) for one in progress.standing(review, transcript)))
    fixes = {cause.name: review.fix_of(cause.pk) for cause in named}
    return {name: fix.model_dump(include=set(_Fix.model_fields)) for name, fix in fixes.items() if fix}


def dump(library: Library, ids: Sequence[str]) -> dict[str, Json]:
    entries = defaultdict(list)
    for review in store.holding(library.db, ids):
        for transcript in review.items.keys() & ids:
            names = [row.name for id, row in review.reviewers.items() if (id, transcript) in review.dealt]
            one = entry(review, transcript, names, sheet.rows_of(library, review, transcript))
            entries[transcript].append(one | {"fixes": _fixes(review, transcript)})
    return entries


def restore(library: Library, project: str, carried: Mapping[str, Json]) -> None:
    """Adds what the project lacks. A label or a fix that is already here is never replaced by a bundle's."""
    try:
        checked = TypeAdapter(dict[str, list[_Entry]]).validate_python(carried)
    except ValidationError:
        raise StudioError("Its review sessions are damaged and were left out. Export it again.") from None
    by_session = defaultdict[float, dict[str, _Entry]](dict)
    for transcript, entries in checked.items():
        for one in entries:
            by_session[one.session.created_at][transcript] = one
    for held in by_session.values():
        session = next(iter(held.values())).session
        causes.add(library.db, project)
        named = dict.fromkeys(cause for one in held.values() for cause in one.causes)
        review_causes.add(library.db, project, [(name, kind, "") for name, kind in named])
        review = _adopt(library, project, session, held)
        here = {(known_as, folded(name)) for known_as, name in _answered(review)}
        rows = [[one.known_as, *row[1:]] for one in held.values() for row in one.labels]
        missing = [row for row in rows if (row[0], folded(str(row[1]))) not in here]
        sheet.load(library, review, to_csv(sheet_rows.COLUMNS, missing))
        review = store.load(library.db, review.row.id)
        for name, fix in {name: fix for one in held.values() for name, fix in one.fixes.items()}.items():
            if (cause := review.causes.named(name)) and not review.fix_of(cause.pk):
                store.add_fix(library.db, FixRow(review=review.row.id, cause=cause.pk, **fix.model_dump()))


def _answered(review: Review) -> Iterator[tuple[str, str]]:
    for transcript, item in review.items.items():
        yield from ((item.known_as, name) for name, _ in sheet.judgements(review, transcript))


def _adopt(library: Library, project: str, session: _Session, held: Mapping[str, _Entry]) -> Review:
    db, rows = library.db, store.sessions(library.db, project)
    if row := next((row for row in rows if row.created_at == session.created_at), None):
        review = store.load(db, row.id)
    else:
        name, taken = tidy_name(session.name, "session"), {folded(row.name) for row in rows}
        options = (name, *(f"{name[: MAX_NAME_CHARS - 8]} ({number})" for number in range(2, len(rows) + 2)))
        name = next(option for option in options if folded(option) not in taken)
        fields = session.model_dump(exclude={"name"})
        row = ReviewRow(id=store.new_id(), project=project, name=name, is_copy=True, **fields)
        review = store.create(db, row, [], [], lambda _: set())
    known = {item.known_as for item in review.items.values()}
    new = {id: one for id, one in held.items() if one.known_as not in known}
    kept = {"position", "readers", "known_as"}
    store.extend(db, [ItemRow(review=review.row.id, transcript=id, **new[id].model_dump(include=kept)) for id in new])
    assignments = [(name, transcript) for transcript, one in new.items() for name in one.dealt_to]

    def as_dealt(latest: Review) -> set[Assignment]:
        return latest.dealt | {(sessions.member(latest, name).id, transcript) for name, transcript in assignments}

    people = sessions.checked_names([name for name, _ in assignments], review) if assignments else []
    return store.regroup(db, review.row.id, dict.fromkeys(people, False), as_dealt)
