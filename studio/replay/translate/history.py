"""Fits what the messages hold to the target API."""

from dataclasses import replace
from itertools import pairwise

from importers import wire
from importers.values import as_dict, parsed, without
from storage.model import Api, Media, Message, Part, Reasoning, Text, ToolCall, ToolResult, Unknown, to_json
from studio.replay.translate import to_anthropic, to_chat, to_responses
from studio.replay.translate.blocks import is_portable
from studio.replay.translate.models import claude_version
from studio.replay.translate.working import Changes, Turn, Working

WRITERS = {"openai-chat": to_chat, "openai-responses": to_responses, "anthropic": to_anthropic}
CONTINUE = "Continue."
_AS_TEXT = ("reasoning_content", "reasoning")


def turn_for(api: Api, message: Message, index: int | None, exact: bool, changes: Changes) -> Turn:
    """The message in its recorded form if the API takes that, and otherwise as bare parts."""
    raw = WRITERS[api].native(message.raw, exact) if message.api == api else None
    if raw is None:
        turn = Turn(message.role, list(message.parts), index)
        if message.api == api:
            changes.add("Rewrote messages that the log has in a form that this API refuses.", turn)
        return turn
    turn = Turn.of(message if raw == message.raw else wire.decode(api, raw), index)
    gone = [key for key, value in as_dict(message.raw).items() if key not in raw and value]
    for key in gone:
        changes.add(f"Left out the field '{key}', which this API does not take.", turn)
    if raw != message.raw and not gone:
        changes.add("Left out fields that are empty or that only the client uses.", turn)
    return turn


def fit_parts(work: Working) -> None:
    """Leaves each message with only what the API can be sent."""
    turns = []
    for turn in work.turns:
        turns.append(turn)
        if work.api == "anthropic" and any(r.is_error and r.attachments for _, r in turn.each(ToolResult)):
            turn.raw = turn.raw if turn.untouched and work.proven else None  # an error can only be text
        if turn.raw is None:
            turn.parts = [_portable(work, turn, part) for part in turn.kept]
            if work.api == "openai-responses":
                turn.parts.sort(key=lambda part: isinstance(part, ToolCall))  # no message between call and result
            turns += _attachments_apart(work, turn)
        for place, text in turn.each(Text):
            if not text.text.strip() and (turn.raw is None or work.api == "anthropic"):
                turn.parts[place] = None
                if turn.raw is not None:
                    work.changes.add("Left out blank text, which this API refuses.", turn)
        if work.api != "anthropic" and any(result.is_error for _, result in turn.each(ToolResult)):
            work.changes.add("This API has no error flag, so a failed result shows only in its text.", turn)
    work.turns = turns
    drop_empty(work)


def drop_empty(work: Working) -> None:
    def stays(turn: Turn) -> bool:
        return bool(turn.kept) or (turn.untouched and work.api != "anthropic")

    for turn in work.turns:
        if not turn.parts and not stays(turn):
            work.changes.add("Left out empty messages.", turn)
    work.turns = list(filter(stays, work.turns))


def _portable(work: Working, turn: Turn, part: Part) -> Part | None:
    match part:
        case Reasoning():
            work.changes.add("Left out the recorded reasoning, which this API cannot take back.", turn)
        case Unknown(kind):
            work.changes.add(f"Left out '{kind}' content, which has no equal in this API.", turn)
        case Media(mime) if not is_portable(part) or turn.role in ("assistant", "system"):
            work.changes.add(f"Put a note in place of '{mime}' content, which cannot be sent there.", turn)
            return Text(f"[{mime or 'file'} left out]")
        case ToolCall() if turn.role != "assistant":
            work.changes.add("Turned a call that the model did not make into text.", turn)
            return Text(f"{part.name}({part.arguments})")
        case ToolCall():
            return _portable_call(work, turn, part)
        case ToolResult() if part.attachments:
            shown = [_portable(work, turn, attachment) for attachment in part.attachments]
            text = "\n".join(filter(None, [part.text, *(note.text for note in shown if isinstance(note, Text))]))
            return replace(part, text=text, attachments=tuple(each for each in shown if isinstance(each, Media)))
        case _:
            return part
    return None


def _portable_call(work: Working, turn: Turn, call: ToolCall) -> ToolCall:
    if call.freeform:
        work.changes.add("Wrapped the plain text of calls in an 'input' argument.", turn)
        return replace(call, arguments=to_json({"input": call.arguments}), freeform=False)
    if not call.arguments.strip():
        return replace(call, arguments="{}")
    if work.api == "anthropic" and not isinstance(parsed(call.arguments), dict):
        work.changes.add("Wrapped arguments that are not a JSON object in 'unparsed_arguments'.", turn)
        return replace(call, arguments=to_json({"unparsed_arguments": call.arguments}))
    return call


def _attachments_apart(work: Working, turn: Turn) -> list[Turn]:
    moved: list[Part | None] = []
    for place, result in turn.each(ToolResult):
        text_only = work.api == "openai-chat" or (work.api == "anthropic" and result.is_error)
        if result.attachments and text_only:
            turn.parts[place] = replace(result, attachments=())
            moved += result.attachments
            work.changes.add("Moved a result's files into a user message, as this result can only be text.", turn)
    return [Turn("user", moved, turn.index)] if moved else []


def fit_roles(work: Working) -> None:
    if work.api == "openai-chat":
        _join_replies(work)
    if work.api != "anthropic":
        return
    while work.turns and work.turns[0].role == "system":
        texts = [text.text for _, text in work.turns.pop(0).each(Text)]
        work.system = "\n".join(filter(None, [work.system, *texts]))
    for earlier, turn in pairwise(work.turns):
        if turn.role == "system" and (turn.raw is None or earlier.role == "assistant"):
            turn.role, turn.raw = "user", turn.raw and {**turn.raw, "role": "user"}
            work.changes.add("Sent a system message from within the conversation as a user message.", turn)


def _join_replies(work: Working) -> None:
    """Other APIs write one reply as several items, and this one as one message."""
    turns: list[Turn] = []
    for turn in work.turns:
        if turns and all(each.role == "assistant" and each.raw is None for each in (turns[-1], turn)):
            turns[-1].parts += turn.parts
        else:
            turns.append(turn)
    work.turns = turns


def end_with_a_prompt(work: Working) -> None:
    """Anthropic takes a final assistant message as the start of the reply, or refuses it."""
    last = work.turns[-1] if work.turns else None
    prefilled = work.api == "anthropic" and last and last.role == "assistant"
    if prefilled and work.proven and not work.any_model(lambda model: (claude_version(model) or (0, 0)) >= (4, 6)):
        return
    if prefilled or (last is None and (work.api != "openai-chat" or not work.system)):
        work.turns.append(Turn("user", [Text(CONTINUE)]))
        work.changes.add(f"Added the user message '{CONTINUE}', as this API needs a user to answer.")


def holds_reasoning(message: Message) -> bool:
    in_fields = not as_dict(message.raw).keys().isdisjoint(to_chat.REASONING_KEYS)
    return in_fields or any(isinstance(part, Reasoning) for part in message.parts)


def drop_reasoning(work: Working, reason: str | None) -> None:
    """Drops all of it given a reason, and otherwise only what the provider would refuse."""
    dropped = False
    for position, turn in enumerate(work.turns):
        for place, part in turn.each(Reasoning) if turn.raw is not None else ():
            if why := reason or _refused(work, position, part):
                turn.parts[place], dropped = None, True
                work.changes.add(f"Left out the recorded reasoning: {why}", turn)
        # One that holds text is a part, and goes with that part.
        keys = [k for k in to_chat.REASONING_KEYS if k in as_dict(turn.raw) and not (turn.raw[k] and k in _AS_TEXT)]
        if reason and keys:
            turn.raw = without(turn.raw, *keys)
            work.changes.add(f"Left out the recorded reasoning: {reason}", turn)
    if dropped and work.api == "openai-responses":
        _drop_item_ids(work)
    if dropped and as_dict(work.body.get("thinking")).get("type") == "enabled" and work.turns[-1].role == "tool":
        work.changes.add("With its earlier thinking gone, the model will not think during this tool turn.")


def _refused(work: Working, position: int, part: Reasoning) -> str | None:
    if work.api == "anthropic":
        return None if part.sealed else "it has no signature."
    if work.api == "openai-responses":
        raw, following = work.turns[position].raw, work.turns[position + 1 : position + 2]
        if not raw.get("encrypted_content") and not (work.exact and raw.get("content")):
            return "its content was held on the provider's server."
        led_to = as_dict(following[0].raw) if following and following[0].role == "assistant" else {}
        # A message is only known by its id; a call is known by its call id too.
        if not led_to or (raw.get("id") and "role" in led_to and not led_to.get("id")):
            return "the item that it led to is missing."
    return None


def _drop_item_ids(work: Working) -> None:
    """An item's id ties it to the reasoning that came before it."""
    after_dropped = False
    for turn in work.turns:
        if turn.role != "assistant":
            after_dropped = False
        elif not turn.kept:
            after_dropped = True
        elif after_dropped and "id" in as_dict(turn.raw):
            if any(turn.each(Unknown)):
                turn.parts = [None]
                work.changes.add("Left out provider-run calls that depend on that reasoning.", turn)
            else:
                turn.raw = without(turn.raw, "id")
                work.changes.add("Left out the item ids that point at that reasoning.", turn)
