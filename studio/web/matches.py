"""Where one transcript holds a text. The browser's own Find sees only the rows on screen."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from storage.model import JsonObject, Message, ToolCall, ToolResult
from storage.words import Query, metadata_fields, settings_of, values_of
from studio.analysis.run import Run
from studio.library import Opened
from studio.library.attaching import used_parts

_NAMED_FIELDS = 3
_VALUE_CHARS = 80


@dataclass(frozen=True)
class Match:
    step: str
    message: int | None = None
    raw: bool = False  # only the message's raw JSON shows it
    pane: Literal["saw", "did", "request"] | None = None
    section: Literal["system"] | None = None


def search(opened: Opened, text: str, *, blind: bool) -> JsonObject:
    """Everywhere that the list's search looks. `elsewhere` names what the timeline does not show."""
    if not text.strip():
        return {"matches": [], "elsewhere": []}
    query, run = Query(text), opened.run
    matches = [*_around_messages(run, query), *_in_messages(run, query)]
    return {
        "matches": [{key: value for key, value in vars(match).items() if value is not None} for match in matches],
        "elsewhere": [] if blind else list(_elsewhere(opened, text, query)),
    }


def _shown(message: Message) -> list[str | None]:
    texts = [getattr(part, field, None) for part in message.parts for field in ("text", "name", "arguments")]
    ids = [
        part.id if isinstance(part, ToolCall) else part.call_id
        for part in message.parts
        if isinstance(part, ToolCall | ToolResult)
    ]
    return [*texts, *ids]


def _in_messages(run: Run, query: Query) -> Iterator[Match]:
    for index, message in enumerate(run.messages):
        if (is_shown := query.is_in(_shown(message))) or query.is_in(message.raw):
            yield Match(f"m{index}", index, raw=not is_shown)


def _around_messages(run: Run, query: Query) -> Iterator[Match]:
    """A prompt or a setting is sent with every call, and counts only where it first appears."""
    prompts: set[str | None] = set()
    settings: set[int] = set()
    for call in run.transcript.decisions:
        prompt = run.setup(call).system
        new = [value for value in settings_of(call.request) if id(value) not in settings]
        if prompt not in prompts and query.is_in(prompt):
            yield Match(call.step, pane="saw", section="system")
        elif query.is_in(new):
            yield Match(call.step, pane="request")
        if query.is_in(call.error):
            yield Match(call.step, pane="did")
        prompts.add(prompt)
        settings.update(map(id, new))
    for number, event in enumerate(run.transcript.events):
        if query.is_in(event.text):
            yield Match(f"e{number}")


def _elsewhere(opened: Opened, text: str, query: Query) -> Iterator[str]:
    run, transcript = opened.run, opened.run.transcript
    if text.strip() == opened.row.id or query.is_in(transcript.source_id):
        yield "its id"
    if query.is_in(transcript.title):
        yield "its title"
    fields = [(name, value) for name, value in metadata_fields(transcript.metadata) if query.is_in(value)]
    for name, value in fields[:_NAMED_FIELDS]:
        written = ", ".join(values_of(value))
        yield f"the metadata {name}" + f" = {written}" * (len(written) <= _VALUE_CHARS)
    if query.is_in(transcript.supplied.system) and "system" not in used_parts(run):
        yield "an attached prompt that is not used"
