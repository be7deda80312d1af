"""What one reviewer may see and write. Whatever could bias them stays here until they have answered."""

import time
from typing import Literal
from urllib.parse import urlencode

from pydantic import BaseModel, Field, ValidationError

from storage import review as store
from storage.model import Json, JsonObject, StudioError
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
_MAX_CLOCK_LEAD_MS = 600_000


class Forbidden(StudioError):
    pass


class _Write(BaseModel):
    """A whole label, never a change to one, so that repeating it is harmless."""

    serial: int = Field(ge=1)
    state: Literal["draft", "deferred", "done"]
    verdict: Literal["pass", "fail"] | None = None
    step: str | None = Field(None, pattern=r"^[0-9a-f]{12}-\d{1,9}$")
    newcomer: Literal["yes", "no", "unsure"] | None = None
    cause: int | None = None


def now_ms() -> int:
    return time.time_ns() // 10**6


def next_serial(stored: LabelRow | None) -> int:
    """Serials are times, so that writes from two tabs, or from a spreadsheet, fall in order."""
    return max(now_ms(), stored.serial + 1 if stored else 0)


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
    return label.answers() | {"state": label.state, "serial": label.serial, "cause": cause and cause.pk}


def state(db: Database, reviewer: str, *, for_host: bool = False) -> JsonObject:
    """It does not say how the session was drawn: "failures only" would give the outcome away."""
    review = _review_of(db, reviewer)
    place = {"project": review.row.project, "session": review.row.name}
    return {
        "home": f"/review?{urlencode(place)}" if for_host else None,
        "session": review.row.name,
        "reviewer": review.reviewers[reviewer].name,
        "now": now_ms(),
        "queue": review.queue(reviewer),
        "labels": {id: _own(label, review.causes) for (who, id), label in review.labels.items() if who == reviewer},
        "causes": [{"id": cause.pk, "name": cause.name} for cause in review.causes.current],
        "maxNote": MAX_NOTE_CHARS,
    }


def save(db: Database, reviewer: str, writes: JsonObject) -> dict[str, str]:
    """Takes labels by transcript, and returns once they are committed, with the reason for each that it refused."""
    review = _review_of(db, reviewer)
    labels, refused = [], {}
    for transcript, write in writes.items():
        try:
            labels.append(_label(review, (reviewer, transcript), write))
        except StudioError as error:
            refused[transcript] = str(error)
    store.save_labels(db, labels)
    return refused


def _label(review: Review, assignment: Assignment, sent: Json) -> LabelRow:
    if assignment[1] not in review.items:
        raise StudioError("This transcript is not in the session. It may have been deleted.")
    try:
        write = _Write.model_validate(sent)
    except ValidationError as error:
        first = error.errors()[0]
        raise StudioError(f"The label's {'.'.join(map(str, first['loc']))} is wrong: {first['msg']}.") from None
    # Checked apart from the rest, because pydantic refuses the lone surrogates that pasted text can hold.
    texts = {name: sent.get(name, "") for name in ("tool", "note")}
    if not all(isinstance(text, str) and len(text) <= MAX_NOTE_CHARS for text in texts.values()):
        raise StudioError(f"A note is text of at most {MAX_NOTE_CHARS:,} characters.")
    if write.state == "done" and not write.verdict:
        raise StudioError("A finished label needs a verdict.")
    if write.cause is not None and write.cause not in review.causes.rows:
        raise StudioError("There is no such cause. Reload the page.")
    if write.serial > now_ms() + _MAX_CLOCK_LEAD_MS:
        raise StudioError("This computer's clock has jumped. Reload the page.")
    return LabelRow(reviewer=assignment[0], transcript=assignment[1], **write.model_dump(), **texts)


def add_cause(db: Database, reviewer: str, name: str) -> JsonObject:
    review = _review_of(db, reviewer)
    if len(review.causes.rows) >= MAX_CAUSES:
        raise StudioError(f"This project has {MAX_CAUSES} causes already. Choose one of them.")
    cause = causes.ensure(db, review.row.project, name)
    return {"id": cause.pk, "name": cause.name}


def reveal(library: Library, assignment: Assignment) -> JsonObject:
    """The outcome, the metadata and the other labels. From now on agreement keeps the answer given before."""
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
    if not store.holds(library.db, *assignment):
        raise Forbidden("This transcript is not in your session. It may have been deleted.")
    if not blind and not ((label := store.label(library.db, assignment)) and label.blind_verdict):
        raise Forbidden("The outcome and the findings stay hidden until you have answered.")
    return library.open(assignment[1])
