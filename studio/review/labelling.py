"""What one reviewer may see and write. Whatever could bias them stays here until they have answered."""

from typing import Any, Literal
from urllib.parse import urlencode

from pydantic import BaseModel, Field, ValidationError

from storage import aliases
from storage import review as store
from storage.changes import Change, Conflict
from storage.model import Json, JsonObject, StudioError, storable
from storage.review import Assignment, Review
from storage.review_causes import Causes
from storage.sqlite.database import Database
from storage.tables.review import Judgement, LabelRow
from studio.analysis.explain.suspects import rank
from studio.analysis.run import Run
from studio.library import Library, Opened
from studio.review import causes

MAX_NOTE_CHARS = 10_000
MAX_CAUSES = 500
NEWCOMER_QUESTION = "Could a capable newcomer have got this right?"
NEWCOMER_ANSWERS: dict[str | None, str] = {
    "yes": "a newcomer could get it right",
    "no": "a newcomer would fail too",
    "unsure": "unsure about a newcomer",
}
_SHOWN_SUSPECTS = 5


class Forbidden(StudioError):
    pass


class _Fields(BaseModel):
    """Those of a label, but for its texts. A write names only some."""

    state: Literal["draft", "deferred", "done"] = "draft"
    verdict: Literal["pass", "fail"] | None = None
    step: str | None = Field(None, pattern=r"^[0-9a-f]{12}-\d{1,9}$")
    newcomer: Literal["yes", "no", "unsure"] | None = None
    cause: int | None = None


def index_of(run: Run, step: str | None) -> int | None:
    return run.message_ids.index(step) if step and step in run.message_ids else None


def tools_of(run: Run) -> list[str]:
    """Those that were called, then those that were only offered."""
    setups = dict.fromkeys(map(run.setup, run.transcript.decisions))
    offered = (tool.name for setup in setups for tool in setup.tools)
    return list(dict.fromkeys([*(action.call.name for action in run.actions), *offered]))


def facts(review: Review, one: Judgement) -> str:
    """The cause, the tool and the newcomer test, on one line."""
    return " · ".join(filter(None, [review.causes.name(one.cause), one.tool, NEWCOMER_ANSWERS.get(one.newcomer)]))


def _review_of(db: Database, reviewer: str) -> Review:
    return store.load(db, store.reviewer(db, reviewer).review)


def _own(label: LabelRow, known: Causes) -> JsonObject:
    cause = known.standing_for(label.cause)
    return label.answers_and_state() | {"cause": cause and cause.pk}


def state(db: Database, reviewer: str, *, for_host: bool = False) -> JsonObject:
    """It does not say how the session was drawn: "failures only" would give the outcome away."""
    review = _review_of(db, reviewer)
    place = {"project": review.row.project, "session": review.row.name}
    return {
        "home": f"/review?{urlencode(place)}" if for_host else None,
        "session": review.row.name,
        "reviewer": review.reviewers[reviewer].name,
        "isCopy": review.row.is_copy,
        "queue": review.queue(reviewer),
        "joined": aliases.former_ids(db, review.items),
        "labels": {id: _own(label, review.causes) for (who, id), label in review.labels.items() if who == reviewer},
        "causes": [{"id": cause.pk, "name": cause.name} for cause in review.causes.current],
        "maxNote": MAX_NOTE_CHARS,
    }


def save(db: Database, reviewer: str, writes: JsonObject) -> JsonObject:
    """Takes the changed fields of labels, by transcript, with the values that the reviewer saw under `was`.

    Returns once they are committed, with the labels as they now are and the reason for each write that it refused.
    """
    review, refused = _review_of(db, reviewer), {}
    joined = aliases.former_ids(db, review.items)
    for transcript, write in writes.items():
        try:
            _save(db, review, (reviewer, joined.get(transcript, transcript)), write)
        except StudioError as error:
            refused[transcript] = str(error)
    stored = {
        id: store.label(db, (reviewer, joined.get(id, id))) for id in writes if id in review.items or id in joined
    }
    return {"refused": refused, "labels": {id: _own(label, review.causes) for id, label in stored.items() if label}}


def _save(db: Database, review: Review, assignment: Assignment, write: Json) -> None:
    if assignment[1] not in review.items:
        raise StudioError("This transcript is not in the session. It may have been deleted.")
    stored, new = review.label(assignment), _checked(write)
    blank: dict[str, Any] = Judgement().answers() | {"state": "draft"}
    was = {field: blank[field] for field in new} | _checked(write.get("was", {}))
    result = stored.answers_and_state() | new
    if result["state"] == "done" and not result["verdict"]:
        raise StudioError("A finished label needs a verdict.")
    if new.get("cause") is not None and new["cause"] not in review.causes.rows:
        raise StudioError("There is no such cause. Reload the page.")
    if "cause" in was and review.causes.name(was["cause"]) == review.causes.name(stored.cause):
        was["cause"] = stored.cause  # the page knows a merged cause by the one that it went into
    try:
        store.change_labels(db, review.row.id, {assignment: Change(new, was)})
    except Conflict as conflict:
        if not new.get("note"):
            raise
        _add_to_note(db, review, assignment, new["note"], was["note"])
        raise Conflict(f"{conflict} What you typed was added to its note.") from None


def _add_to_note(db: Database, review: Review, assignment: Assignment, typed: str, typed_before: str) -> None:
    """Typed text is never thrown away."""
    note = (store.label(db, assignment) or Judgement()).note
    if typed not in note:
        other = note.removesuffix(f"\n{typed_before}")
        both = typed if other in typed else f"{other}\n{typed}"[:MAX_NOTE_CHARS]
        store.change_labels(db, review.row.id, {assignment: Change({"note": both}, {"note": note})})


def _checked(sent: Json) -> dict[str, Any]:
    try:
        fields = _Fields.model_validate(sent).model_dump(exclude_unset=True)
    except ValidationError as error:
        first = error.errors()[0]
        raise StudioError(f"The label's {'.'.join(map(str, first['loc']))} is wrong: {first['msg']}.") from None
    # Checked apart from the rest, because pydantic refuses the lone surrogates that pasted text can hold.
    texts = {name: sent[name] for name in ("tool", "note") if name in sent}
    if not all(isinstance(text, str) and len(text) <= MAX_NOTE_CHARS for text in texts.values()):
        raise StudioError(f"A note is text of at most {MAX_NOTE_CHARS:,} characters.")
    return fields | {name: storable(text) for name, text in texts.items()}


def add_cause(db: Database, reviewer: str, name: str) -> JsonObject:
    review = _review_of(db, reviewer)
    if len(review.causes.rows) >= MAX_CAUSES:
        raise StudioError(f"This project has {MAX_CAUSES} causes already. Choose one of them.")
    cause = causes.ensure(db, review.row.project, name)
    return {"id": cause.pk, "name": cause.name}


def _as_named_now(library: Library, assignment: Assignment) -> Assignment:
    """An open page knows a transcript by the id that it had before it joined another."""
    reviewer, transcript = assignment
    library.catch_up(transcript_id=transcript)
    return reviewer, aliases.current_id(library.db, transcript)


def reveal(library: Library, assignment: Assignment) -> JsonObject:
    """The outcome, the metadata and the other labels. From now on agreement keeps the answer given before."""
    assignment = _as_named_now(library, assignment)
    if not store.mark_revealed(library.db, assignment):
        raise Forbidden("The other labels, the outcome and the findings stay hidden until you have answered.")
    review, opened = _review_of(library.db, assignment[0]), library.open(assignment[1])

    def told(name: str, one: Judgement) -> JsonObject:
        step = index_of(opened.run, one.step)
        return {"name": name, "verdict": one.verdict, "step": step, "facts": facts(review, one), "note": one.note}

    others = [label for label in review.answers.get(assignment[1], ()) if label.reviewer != assignment[0]]
    labels = [told(review.reviewers[label.reviewer].name, label) for label in others]
    if resolution := review.resolutions.get(assignment[1]):
        labels.append(told("Resolved", resolution))
    metadata = {key: str(value) for key, value in opened.row.fields.items()}
    return {"outcome": opened.row.outcome, "metadata": metadata, "labels": labels}


def suspects(library: Library, opened: Opened) -> list[JsonObject]:
    """Without the comparison that the debugger makes with a passing run, which may be outside the session."""
    ranked = rank(
        opened.run, library.findings(opened), library.analyst(opened.row.project).settings, None, opened.rules
    )
    return [{"message": suspect.message, "reasons": suspect.reasons} for suspect in ranked[:_SHOWN_SUSPECTS]]


def open_transcript(library: Library, assignment: Assignment, *, blind: bool) -> Opened:
    assignment = _as_named_now(library, assignment)
    if not store.holds(library.db, *assignment):
        raise Forbidden("This transcript is not in your session. It may have been deleted.")
    if not blind and not ((label := store.label(library.db, assignment)) and label.blind_verdict):
        raise Forbidden("The outcome and the findings stay hidden until you have answered.")
    return library.open(assignment[1])
