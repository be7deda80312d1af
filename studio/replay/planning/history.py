"""Fits what the messages hold to the target API."""

from dataclasses import replace

from importers import wire
from importers.values import as_dict, parsed
from storage.model import Media, Message, Part, Reasoning, Text, ToolCall, ToolResult, Unknown, to_json
from studio.providers.base import Provider
from studio.providers.blocks import is_portable
from studio.providers.changes import Changes
from studio.providers.draft import Draft, Turn

CONTINUE = "Continue."


def turn_for(provider: Provider, message: Message, index: int | None, exact: bool, changes: Changes) -> Turn:
    """The message in its recorded form if the API takes that, and otherwise as bare parts."""
    api = provider.api
    raw = provider.native(message.raw, exact) if message.api == api else None
    if raw is None:
        turn = Turn(message.role, list(message.parts), index)
        if message.api == api:
            changes.add("Rewrote messages that the log has in a form that this API refuses.", turn.index)
        return turn
    turn = Turn.of(message if raw == message.raw else wire.decode(api, raw), index)
    gone = [key for key, value in as_dict(message.raw).items() if key not in raw and value]
    for key in gone:
        changes.add(f"Left out the field '{key}', which this API does not take.", turn.index)
    if raw != message.raw and not gone:
        changes.add("Left out fields that are empty or that only the client uses.", turn.index)
    return turn


def fit_parts(draft: Draft, provider: Provider) -> None:
    """Leaves each message with only what the API can be sent."""
    turns = []
    for turn in draft.turns:
        turns.append(turn)
        refuses_files = any(r.attachments and not provider.takes_files_in(r) for _, r in turn.each(ToolResult))
        if refuses_files and not (turn.untouched and draft.proven):
            turn.raw = None
        if turn.raw is None:
            turn.parts = [_portable(draft, provider, turn, part) for part in turn.kept]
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
        if turn.kept or (turn.untouched and provider.takes_blank_text):
            draft.turns.append(turn)
        elif not turn.parts:
            draft.changes.add("Left out empty messages.", turn.index)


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
