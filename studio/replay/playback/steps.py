"""What a sample did, with each call checked against the tools that its arm was offered."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

from importers.values import parsed
from importers.wire.namespaces import with_calls_named
from storage.gaps import Gap
from storage.model import Json, Message, Part, ToolCall, ToolResult, ToolSpec
from studio.analysis.evidence.schemas import argument_problems
from studio.replay.playback.cases import Planned
from studio.replay.playback.recorded_results import Playback, call_key
from studio.replay.playback.samples import Arm


@dataclass(eq=False)
class Call:
    made: ToolCall
    recorded_name: str
    arguments: Json
    problems: list[str]
    heard: ToolResult | None = None  # what the model was told
    real: ToolResult | None = None  # what the tool itself said, in the recording or live
    live: bool = False

    @property
    def name(self) -> str:
        return self.made.name

    @property
    def key(self) -> str:
        return call_key(self.recorded_name, self.arguments)

    def answer_from(self, playback: Playback) -> None:
        """For a call whose result no model will read."""
        if not self.problems and (answer := playback.result(self.recorded_name, self.arguments)):
            self.heard = self.real = answer.result


@dataclass(eq=False)
class Step:
    """One reply."""

    messages: list[Message]
    calls: list[Call]
    followed_by: list[Message] = field(default_factory=list)  # what the user or the harness said next

    @property
    def text(self) -> str:
        return "\n".join(message.text for message in self.messages).strip()


def read_step(planned: Planned, arm: Arm, messages: list[Message], tools: Mapping[str, ToolSpec]) -> Step:
    messages = [with_calls_named(message, tools) for message in messages]
    calls = []
    for made in (call for message in messages for call in message.calls):
        arguments = made.arguments if made.freeform else parsed(made.arguments.strip() or "{}")
        names = planned.recorded_names(arm, made.name)
        recorded = next((name for name in names if call_key(name, arguments) in planned.recording.answers), names[0])
        calls.append(Call(made, recorded, arguments, _problems(planned, tools, made, arguments)))
    return Step(messages, calls)


def renamed(messages: Iterable[Message], names: Mapping[str, str]) -> list[Message]:
    """With other names in their calls. Only the parts change, so they are for reading and not for sending."""

    def part(old: Part) -> Part:
        return replace(old, name=names.get(old.name, old.name)) if isinstance(old, ToolCall) else old

    return [replace(message, parts=tuple(map(part, message.parts))) for message in messages]


def _problems(planned: Planned, tools: Mapping[str, ToolSpec], call: ToolCall, arguments: Json) -> list[str]:
    # A log without the list of tools can still hold a few that a search loaded.
    unlisted = not any(name in planned.edits.tools for name in tools) and Gap.NO_TOOLS in planned.run.gaps(
        planned.decision
    )
    unlogged = unlisted and call.name not in tools
    if call.name not in tools and not unlogged:
        close = [f"Did you mean {name}?" for name in get_close_matches(call.name[:200], tools, 1)]
        return [f"There is no tool called {call.name}.", *close]
    if call.freeform:
        return []
    if not isinstance(arguments, dict):
        return ["The arguments are not a JSON object."]
    return [] if unlogged else argument_problems(tools[call.name].parameters, arguments)
