"""The causes that a project starts with."""

from typing import Literal, TypeAlias

from storage import review_causes
from storage.review_causes import Causes
from storage.sqlite.database import Database
from storage.tables.review import CauseRow

KINDS = {"interface": "the interface", "model": "the model", "outside": "outside the agent"}
FixStatus: TypeAlias = Literal["open", "in progress", "fixed", "won't fix"]

STARTING = (
    ("confusable tools", "interface", "Merge the tools, or say in each description when to prefer the other."),
    ("missing information", "interface", "Put the missing fact in the prompt, a description or a tool result."),
    ("unobtainable id", "interface", "Return the id from a tool, or accept something that the user knows."),
    ("bad error", "interface", "Make the error say what was wrong, what was expected and what to do next."),
    ("oversized result", "interface", "Return fewer rows and fields, with a count and a cursor."),
    ("loop", "interface", "Tell the model when a call cannot give a new answer, and set a ceiling on steps."),
    ("unsafe write", "interface", "Split the write into prepare and commit, and take an idempotency key."),
    ("model error", "model", "Keep the decisions as tests, and try another model or a shorter context."),
    ("user error", "outside", "Have the agent confirm what it understood before it acts."),
    ("loose schema", "interface", "State types, enums, units and formats, and validate each call."),
    ("unclear instructions", "interface", "Remove the conflict in the prompt, or enforce the rule in a tool."),
    ("instruction in a result", "interface", "Mark results as data, and guard the writes that could follow."),
    ("false success", "model", "Check a reply's claims against the tool results before sending it."),
    ("broken tool", "interface", "Fix the tool, and absorb time-outs and rate limits in the runtime."),
)


def add(db: Database, project: str, *names: str) -> Causes:
    return review_causes.add(db, project, [*STARTING, *((name, None, "") for name in names)])


def ensure(db: Database, project: str, name: str) -> CauseRow:
    """The cause that stands for this name, which is added if it is new."""
    known = add(db, project, name)
    named = known.named(name)
    cause = known.standing_for(named.pk if named else None)
    assert cause
    return cause
