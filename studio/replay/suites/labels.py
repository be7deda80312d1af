"""A wanted outcome as the `expect` of a suite line."""

from collections.abc import Sequence

from importers.values import as_dict
from storage.model import Json, JsonObject, StudioError
from studio.replay.playback.expectations import Expectation, WantedCall

_NO_TOOL = ("", "none", "null", "no tool", "(no tool)", "-", "n/a")
_KINDS = {
    "tool": str | None,
    "arguments": object,
    "calls": list,
    "no_question": bool,
    "no_finding": str,
    "rubric": str,
}
_SHAPE = (
    'The label must be {"tool": NAME or null}, with "arguments" if those must match too, or {"calls": [...]} with '
    'several such calls. "no_question": true, "no_finding": RULE and "rubric": TEXT can stand beside either, or alone.'
)


def read(label: Json, offered: Sequence[str] = ()) -> Expectation:
    """A label that is not an object is the name of a tool."""
    label = label if isinstance(label, dict) else {"tool": label}
    well_typed = all(key in _KINDS and isinstance(value, _KINDS[key]) for key, value in label.items())
    if not (label and well_typed) or {"tool", "calls"} <= label.keys():
        raise StudioError(_SHAPE)
    calls = []
    for each in map(as_dict, label.get("calls", ())):
        if not isinstance(each.get("tool"), str) or each.keys() - {"tool", "arguments"}:
            raise StudioError(_SHAPE)
        calls.append(WantedCall(_tool(each["tool"], offered), each.get("arguments") or None))
    if tool := _tool(label.get("tool") or "", offered):
        calls.append(WantedCall(tool, label.get("arguments") or None))
    elif label.get("arguments") and "tool" not in label:
        raise StudioError(_SHAPE)
    no_call = "tool" in label and not tool
    return Expectation(
        tuple(calls), no_call, label.get("no_question", False), label.get("no_finding"), label.get("rubric")
    )


def _tool(name: str, offered: Sequence[str]) -> str:
    """Empty for no tool. Spreadsheets capitalise what is typed into them."""
    if (name := name.strip()) in offered:
        return name
    unlisted = "" if name.lower() in _NO_TOOL else name
    return next((tool for tool in offered if tool.lower() == name.lower()), unlisted)


def written(expect: Expectation) -> JsonObject:
    calls = [{"tool": call.tool} | ({"arguments": call.arguments} if call.arguments else {}) for call in expect.calls]
    label: JsonObject = {"tool": None} if expect.no_call else {}
    if calls:
        label = calls[0] if len(calls) == 1 else {"calls": calls}
    others = {"no_question": expect.no_question, "no_finding": expect.no_finding, "rubric": expect.rubric}
    return label | {key: value for key, value in others.items() if value}
