"""Applies edits to a request."""

from dataclasses import replace
from itertools import takewhile

from importers import wire
from importers.values import as_list
from storage.model import Json, StudioError, Text, ToolCall, ToolResult, ToolSpec
from studio.analysis.evidence.schemas import argument_problems
from studio.analysis.lint.provider_rules import definition_problems
from studio.providers.draft import Draft, Tool, Turn, spread
from studio.providers.recorded_settings import OUTPUT_LIMITS
from studio.providers.registry import limit_key
from studio.replay.edits.model import Edits, ToolEdit
from studio.replay.edits.trimming import PRUNED, trimmed_for
from studio.replay.planning.pairing import Slot, paired
from studio.replay.planning.schemas import standard_schema

NOT_SETTINGS = ("model", "messages", "input", "tools", "functions", "system", "instructions")


def apply_to_history(draft: Draft, edits: Edits) -> None:
    """Comes before the history is fitted, while each turn is still one recorded message."""
    if edits.system is not None:
        _set_system(draft, edits.system)
    turns = {turn.index: turn for turn in draft.turns}
    if missing := sorted({*edits.messages, *(place.message for place in edits.results)} - turns.keys()):
        raise StudioError(f"Message {missing[0]} is not in what this decision saw. Remove that edit.")
    declaring = {turn.index for turn in draft.turns if wire.WIRES[draft.api].declared_tools(turn.raw)}
    rewritten = {
        index for index in edits.messages if edits.messages[index] is not None and not any(turns[index].each(Text))
    }
    if refused := declaring & {*rewritten, *(place.message for place in edits.results)}:
        raise StudioError(f"Message {refused.pop()} holds tool definitions. Edit them under 'tools'.")
    answers = paired(draft.turns)
    tools = {
        slot: call.part.name for call, slots in answers.items() if isinstance(call.part, ToolCall) for slot in slots
    }
    for place, edit in edits.results.items():
        found = list(turns[place.message].each(ToolResult))[place.nth : place.nth + 1]
        if not found:
            raise StudioError(f"There is no tool result at {place}. Check the message index.")
        position, result = found[0]
        text, is_error = edit.applied(result.text, result.is_error)
        turns[place.message].parts[position] = replace(result, text=text, is_error=is_error)
    results = [found for found in draft.each(ToolResult) if found[0].index not in declaring]
    pruned = 0 if edits.keep_results is None else len(results) - edits.keep_results
    for number, (turn, position, result) in enumerate(results):
        if number >= pruned:
            tool = tools.get(Slot(turn, position), result.name)
            turn.parts[position] = replace(result, text=trimmed_for(edits, tool, result.text))
        elif len(result.text) > len(PRUNED) or result.attachments:
            turn.parts[position] = replace(result, text=PRUNED, attachments=())
    for index, new_text in edits.messages.items():
        if new_text is not None:
            _set_text(turns[index], new_text)
    if removed := {turns[index] for index, text in edits.messages.items() if text is None}:
        _remove(draft, removed, answers)


def _remove(draft: Draft, removed: set[Turn], answers: dict[Slot, list[Slot]]) -> None:
    for call, slots in answers.items():
        for slot in slots if call.turn in removed else ():
            slot.put(None)
    draft.turns = [turn for turn in draft.turns if turn not in removed]


def _set_system(draft: Draft, text: str) -> None:
    """In place of `Run.main_prompt`."""
    opening = takewhile(lambda turn: turn.role == "system", draft.turns)
    main = next((turn for turn in opening if any(part.text for _, part in turn.each(Text))), None)
    if draft.system is None and main:
        _set_text(main, text)
    else:
        draft.system = text or None


def _set_text(turn: Turn, text: str) -> None:
    places = list(turn.each(Text))
    if places:
        for (place, _), new in zip(places, spread([part.text for _, part in places], text), strict=True):
            turn.parts[place] = Text(new) if new else None
    elif any(turn.each(ToolResult)):
        raise StudioError(f"Message {turn.index} is a tool result. Edit it under 'results'.")
    elif text:
        turn.raw = None  # its JSON has no place for text
        turn.parts.insert(0, Text(text))


def apply_to_tools(draft: Draft, edits: Edits) -> dict[str, str]:
    """Returns the name that each merged tool's calls now go by."""
    by_name = {tool.recorded.name: tool for tool in reversed(draft.tools) if tool.recorded}
    for name, edit in edits.tools.items():
        tool = by_name.get(name)
        if tool is None and (edit is None or edit.existing or edit.merge_into):
            known = ", ".join(sorted(by_name)[:30]) or "none; attach the tool definitions first"
            raise StudioError(f"This decision was not offered a tool called {name}. Its tools: {known}.")
        if tool is None:
            draft.tools.append(tool := Tool(None, ToolSpec(name)))
            by_name[name] = tool
        tool.spec = None if edit is None or edit.merge_into else _rewritten(draft, tool, edit)
    names = [spec.name for spec in draft.offered]
    for key in edits.tools:
        if (spec := by_name[key].spec) and names.count(spec.name) > 1:
            raise StudioError(f"Two tools would be called {spec.name}. Choose another name, or merge them.")
    targets = {spec.name: spec for spec in draft.offered} | {name: t.spec for name, t in by_name.items() if t.spec}
    merged = {name: edit.merge_into for name, edit in edits.tools.items() if edit and edit.merge_into}
    for name, target in merged.items():
        if target not in targets:
            raise StudioError(f"{name} cannot be merged into {target}, which is not offered. Name a tool that stays.")
    return {name: targets[target].name for name, target in merged.items()}


def _rewritten(draft: Draft, tool: Tool, edit: ToolEdit) -> ToolSpec:
    before = tool.spec
    if before is None or before.kind in ("builtin", "provider"):
        name = tool.recorded.name if tool.recorded else ""
        raise StudioError(f"{name} is defined by the provider, so it can be removed but not rewritten.")
    if before.kind == "freeform" and edit.parameters is not None:
        raise StudioError(f"{before.name} takes plain text, so it has no parameters to edit.")
    after = edit.applied(before)
    # The user edits the schema as it was logged, so what made it standard for the control is done to the edit too.
    converted = tool.recorded and tool.recorded.parameters != before.parameters
    if converted and (standard := standard_schema(after.parameters)) != after.parameters:
        after = replace(after, parameters=standard)
        draft.changes.add(f"Wrote the edited schema of {after.name} as standard JSON Schema, as the control's is.")
    known = definition_problems(before, draft.api) if tool.recorded else []
    if problems := [problem for problem in definition_problems(after, draft.api) if problem not in known]:
        raise StudioError(f"The edited tool {after.name or before.name} would be refused. {' '.join(problems)}")
    examples = as_list(before.raw.get("input_examples")) if isinstance(before.raw, dict) else []
    if edit.parameters is not None and any(argument_problems(after.parameters, each) for each in examples):
        after = replace(after, raw={key: value for key, value in before.raw.items() if key != "input_examples"})
        draft.changes.add(f"Left out the input examples of {after.name}, which do not fit its edited schema.")
    return after


def apply_to_settings(draft: Draft, edits: Edits) -> dict[str, Json]:
    """Returns the settings under the names that they were given in the request."""
    chosen = {}
    for name, value in edits.settings.items():
        if name in NOT_SETTINGS:
            raise StudioError(f"'{name}' is not a setting. Edit it under its own key.")
        key = limit_key(draft.api, draft.body) if name in OUTPUT_LIMITS else name
        chosen[key] = value
        if value is None:
            draft.body.pop(key, None)
        else:
            draft.body[key] = value
    return chosen
