"""Fits what the messages hold to the target API."""

from collections.abc import Mapping
from dataclasses import replace

from importers import wire
from importers.values import as_dict, parsed, without
from importers.wire.gemini import signs_text
from importers.wire.namespaces import with_calls_named
from storage.model import Media, Message, Part, Reasoning, Text, ToolCall, ToolResult, ToolSpec, Unknown, to_json
from studio.providers.base import Provider
from studio.providers.blocks import is_portable
from studio.providers.draft import Draft, Turn

CONTINUE = "Continue."


def turn_for(
    draft: Draft, provider: Provider, offered: Mapping[str, ToolSpec], message: Message, index: int | None
) -> Turn:
    """The message in its recorded form if the API takes that, and otherwise as bare parts."""
    api, changes = provider.api, draft.changes
    raw = provider.native(draft, message.raw) if message.api == api else None
    if raw is None:
        turn = Turn(message.role, list(with_calls_named(message, offered).parts), index)
        if wire.WIRES[message.api].declared_tools(message.raw):
            turn.parts = _without_definitions(message) or [None]
            changes.add("Offered the tools that messages declare with the others, from the start.", index)
        elif message.api == api:
            changes.add("Rewrote messages that the log has in a form that this API or model refuses.", index)
        if signs_text(message.raw):
            changes.add("Left out the thought signatures of text, as this API has no place for them.", index)
        return turn
    turn = Turn.of(with_calls_named(message if raw == message.raw else wire.decode(api, raw), offered), index)
    gone = [key for key, value in as_dict(message.raw).items() if key not in raw and value]
    for key in gone:
        changes.add(f"Left out the field '{key}', which this API or model does not take.", turn.index)
    if raw != message.raw and not gone:
        changes.add("Left out fields that are empty or that only the client uses.", turn.index)
    return turn


def _without_definitions(message: Message) -> list[Part | None]:
    """A search result keeps only the names, so that an edited tool is not shown in two versions."""
    api = wire.WIRES[message.api]
    names = ", ".join(spec.name for spec in api.tools({api.HISTORY: [message.raw]}))
    parts = [part for part in message.parts if not isinstance(part, Unknown)]
    return [
        replace(part, text=f"Loaded these tools: {names}") if isinstance(part, ToolResult) else part for part in parts
    ]


def drop_signatures(draft: Draft, provider: Provider) -> None:
    if provider.takes_signatures and draft.same_model:
        return
    why = "they belong to another model." if provider.takes_signatures else "this API has no place for them."
    for turn, place, call in draft.each(ToolCall):
        if call.signature:
            turn.parts[place] = replace(call, signature="")
            draft.changes.add(f"Left out the thought signatures of calls: {why}", turn.index)


def fit_parts(draft: Draft, provider: Provider) -> None:
    """Leaves each message with only what the API can be sent."""
    turns = []
    for turn in draft.turns:
        turns.append(turn)
        refuses_files = any(r.attachments and not provider.takes_files_in(r) for _, r in turn.each(ToolResult))
        if refuses_files and not (turn.untouched and draft.proven):
            turn.raw = None
        if turn.raw is None:
            turn.parts = [_portable(draft, provider, turn, part) for part in turn.kept] or turn.parts
            turns += _attachments_apart(draft, provider, turn)
        for place, text in turn.each(Text):
            if not text.text.strip() and (turn.raw is None or not provider.takes_blank_text):
                turn.parts[place] = None
                if turn.raw is not None:
                    draft.changes.add("Left out blank text, which this API refuses.", turn.index)
        if not provider.has_error_flag and any(result.is_error for _, result in turn.each(ToolResult)):
            draft.changes.add("This API has no error flag, so a failed result shows only in its text.", turn.index)
    draft.turns = []
    for turn in turns:
        if turn.kept or (turn.untouched and (provider.takes_blank_text or _is_setting(turn))):
            draft.turns.append(turn)
        elif not turn.parts:
            draft.changes.add("Left out empty messages.", turn.index)


def _is_setting(turn: Turn) -> bool:
    """A system message can have no content, and only change a setting."""
    return turn.role == "system" and bool(without(as_dict(turn.raw), "role", "content"))


def _portable(draft: Draft, provider: Provider, turn: Turn, part: Part) -> Part | None:
    match part:
        case Reasoning():
            draft.changes.add("Left out the recorded reasoning, which this API cannot take back.", turn.index)
        case Unknown(kind):
            draft.changes.add(f"Left out '{kind}' content, which has no equal in this API.", turn.index)
        case Media(mime) if not is_portable(part) or turn.role in ("assistant", "system"):
            draft.changes.add(f"Put a note in place of '{mime}' content, which cannot be sent there.", turn.index)
            return Text(f"[{mime or 'file'} left out]")
        case ToolCall() if turn.role != "assistant":
            draft.changes.add("Turned a call that the model did not make into text.", turn.index)
            return Text(f"{part.name}({part.arguments})")
        case ToolCall():
            return _portable_call(draft, provider, turn, part)
        case ToolResult() if part.attachments:
            shown = [_portable(draft, provider, turn, attachment) for attachment in part.attachments]
            text = "\n".join(filter(None, [part.text, *(note.text for note in shown if isinstance(note, Text))]))
            return replace(part, text=text, attachments=tuple(each for each in shown if isinstance(each, Media)))
        case _:
            return part
    return None


def _portable_call(draft: Draft, provider: Provider, turn: Turn, call: ToolCall) -> ToolCall:
    if call.freeform:
        draft.changes.add("Wrapped the plain text of calls in an 'input' argument.", turn.index)
        return replace(call, arguments=to_json({"input": call.arguments}), freeform=False)
    if not call.arguments.strip():
        return replace(call, arguments="{}")
    if not provider.takes_any_arguments and not isinstance(parsed(call.arguments), dict):
        draft.changes.add("Wrapped arguments that are not a JSON object in 'unparsed_arguments'.", turn.index)
        return replace(call, arguments=to_json({"unparsed_arguments": call.arguments}))
    return call


def _attachments_apart(draft: Draft, provider: Provider, turn: Turn) -> list[Turn]:
    moved: list[Part | None] = []
    for place, result in turn.each(ToolResult):
        if result.attachments and not provider.takes_files_in(result):
            turn.parts[place] = replace(result, attachments=())
            moved += result.attachments
            draft.changes.add(
                "Moved a result's files into a user message, as this result can only be text.", turn.index
            )
    return [Turn("user", moved, turn.index)] if moved else []


def end_with_a_prompt(draft: Draft, provider: Provider) -> None:
    if provider.needs_user_turn(draft):
        draft.turns.append(Turn("user", [Text(CONTINUE)]))
        draft.changes.add(f"Added the user message '{CONTINUE}', as this API needs a user to answer.")
