"""What an editor needs to know about a decision and its edits."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, replace

from storage.model import Decision, Finding, Message, Text, ToolResult, ToolSpec, to_json
from studio.analysis.run import Run
from studio.replay.edits.model import DEFINITION, EVERY_TOOL, Edits, ResultPlace, ToolEdit
from studio.text import figures


@dataclass(frozen=True)
class Passage:
    """A text in the context that can be edited: a message's own, or one of its tool results."""

    index: int
    label: str  # the role, or the tool
    text: str
    place: ResultPlace | None = None
    is_error: bool = False


def passages(run: Run, decision: Decision) -> list[Passage]:
    return [passage for index, message in run.context(decision) for passage in _passages(run, index, message)]


def _passages(run: Run, index: int, message: Message) -> Iterator[Passage]:
    tools = [answer.tool for answer in run.answers_in.get(index, ())]
    for nth, result in enumerate(message.results):
        tool = tools[nth] if nth < len(tools) else result.name
        yield Passage(index, tool or "tool", result.text, ResultPlace(index, nth), bool(result.is_error))
    if any(isinstance(part, Text) for part in message.parts) or not any(
        isinstance(part, ToolResult) for part in message.parts
    ):
        calls = ", ".join(call.name for call in message.calls)
        role = "user" if message.role == "tool" else message.role
        yield Passage(index, f"{role}, calls {calls}" if calls else role, message.text)


def findings_at(findings: list[Finding], decision: Decision) -> list[Finding]:
    return [finding for finding in findings if decision.number in finding.decisions]


def involved(run: Run, decision: Decision, findings: list[Finding]) -> dict[str, str]:
    """Why each tool matters to the decision, the most telling first."""
    reasons: dict[str, str] = {}
    for index in range(*decision.reply):
        for call in run.messages[index].calls:
            reasons.setdefault(call.name, "called here")
    for finding in findings_at(findings, decision):
        reasons.setdefault(finding.tool or "", finding.rule)
    for index, message in reversed(run.context(decision)):
        if message.role == "assistant":
            break
        for answer in run.answers_in.get(index, ()):
            reasons.setdefault(answer.tool, "just answered")
    offered = run.setup(decision).by_name
    return {name: reason for name, reason in reasons.items() if name in offered}


def with_tool(edits: Edits, key: str, recorded: ToolSpec | None, edit: ToolEdit | None) -> Edits:
    """`edits` with this one for a tool, less whatever it leaves as recorded."""
    if edit and recorded:
        same = {name: None for name in DEFINITION if to_json(getattr(edit, name)) == to_json(getattr(recorded, name))}
        edit = replace(edit, **same, existing=True)
        if replace(edit, drafted_by=None) == ToolEdit(existing=True):
            return without_tool(edits, key)
    return replace(edits, tools={**edits.tools, key: edit})


def with_rewrite(edits: Edits, key: str, recorded: ToolSpec | None, rewrite: ToolEdit) -> Edits:
    """The fields that `rewrite` leaves out stay as the user has them."""
    given = {name: value for name, value in vars(rewrite).items() if value is not None}
    return with_tool(edits, key, recorded, replace(edits.tools.get(key) or ToolEdit(), **given))


def without_tool(edits: Edits, key: str) -> Edits:
    """Undoes a tool's edit."""
    return replace(edits, tools={name: edit for name, edit in edits.tools.items() if name != key})


def edited_tools(recorded: tuple[ToolSpec, ...], edits: Edits) -> dict[str, ToolSpec]:
    """The tools on offer after the edits, by recorded name."""
    tools = {tool.name: tool for tool in recorded}
    for name, edit in edits.tools.items():
        if edit is None or edit.merge_into:
            tools.pop(name, None)
        else:
            tools[name] = edit.applied(tools.get(name) or ToolSpec(name))
    return tools


def summary(edits: Edits, offered: Container[str]) -> list[str]:
    """A few words for each edit."""
    said = []
    for name, edit in edits.tools.items():
        if edit is None:
            said.append(f"{name} removed")
        elif edit.merge_into:
            said.append(f"{name} merged into {edit.merge_into}")
        elif name not in offered:
            said.append(f"{edit.name or name} added")
        else:
            said.append(f"{name}: {', '.join(key for key in DEFINITION if getattr(edit, key) is not None)}")
    if edits.system is not None:
        said.append("system prompt")
    said += [f"message {at} removed" if text is None else f"message {at}" for at, text in edits.messages.items()]
    said += [f"result {place}" for place in edits.results]
    for tool, budget in edits.trim_results.items():
        said.append(f"{'all' if tool == EVERY_TOOL else tool} results trimmed to {budget:,} tokens")
    if edits.keep_results is not None:
        said.append(f"all but {figures.count(edits.keep_results, 'result')} pruned")
    if edits.model:
        said.append(f"model {edits.model}")
    return [*said, *edits.settings]


def in_words(edits: Edits) -> str:
    return "; ".join(summary(edits, edits.tools)) or "no edit"
