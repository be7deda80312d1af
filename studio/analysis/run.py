"""A transcript as the rest of the studio reads it: what each decision saw, and which result answers which call."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, takewhile

from importers import wire
from importers.values import parsed
from importers.wire import client_options, namespaces
from importers.written import with_written_calls
from storage.gaps import Gap
from storage.identity import message_ids
from storage.model import (
    Decision,
    Fidelity,
    Json,
    JsonObject,
    Message,
    StudioError,
    Text,
    ToolCall,
    ToolResult,
    ToolSpec,
    Transcript,
    indexes,
    record,
)

_TITLE_CHARS = 120
# What Claude Code and Codex send as the user, before the user's own words.
_ADDED_BY_AGENTS = ("<system-reminder>", "<environment_context>", "# AGENTS.md instructions")


@dataclass(frozen=True, eq=False)
class Setup:
    """What a decision was given besides its history. Decisions that were given the same share one."""

    system: str | None  # the prompt outside the history; one inside it is a message
    tools: tuple[ToolSpec, ...]
    system_supplied: bool
    tools_supplied: bool

    @cached_property
    def by_name(self) -> Mapping[str, ToolSpec]:
        return {tool.name: tool for tool in self.tools}


@dataclass(eq=False)
class Action:
    """A tool call, with its result if the log has one."""

    call: ToolCall
    message: int
    part: int
    thread: int
    decision: Decision | None  # None for a call that is only in a request's history
    answer: "Answer | None" = None

    @cached_property
    def arguments(self) -> Json:
        """Parsed if they are JSON, otherwise the text as written."""
        return self.call.arguments if self.call.freeform else parsed(self.call.arguments.strip() or "{}")


@record(eq=False)
class Answer:
    """A tool result, with the call that it answers if there is one."""

    result: ToolResult
    message: int
    part: int
    action: Action | None
    inferred: bool  # paired by position, because no id ties it to the call

    @property
    def tool(self) -> str:
        return self.action.call.name if self.action else self.result.name


class Run:
    def __init__(self, transcript: Transcript, *, written_calls: bool = True) -> None:
        self.transcript = transcript
        self.messages = with_written_calls(transcript) if written_calls else transcript.messages
        pairs = zip(self.messages, transcript.messages, strict=True) if self.messages is not transcript.messages else ()
        self._as_text = {index: logged for index, (read, logged) in enumerate(pairs) if read is not logged}
        self.decisions = [decision for decision in transcript.decisions if decision.error is None]
        self.decision_at = {index: d for d in self.decisions for index in range(*d.reply)}
        self.actions: list[Action] = []
        self.answers: list[Answer] = []
        self._setups: dict[tuple[object, ...], Setup] = {}
        self._setup_of: dict[Decision, Setup] = {}
        self._pair()
        self.has_namespaces = any(action.call.namespace for action in self.actions)
        if self.has_namespaces:
            self._name_calls_as_offered()

    @cached_property
    def as_the_api_saw_it(self) -> "Run":
        """With calls that were written as text left as text. A replay can neither offer nor answer those."""
        return Run(self.transcript, written_calls=False) if self._as_text else self

    @cached_property
    def _has_native_calls(self) -> bool:
        return any(self.transcript.messages[action.message].calls for action in self.actions)

    def _name_calls_as_offered(self) -> None:
        """Only the tools of a request tell whether a call needs its namespace to be told from another."""
        messages = list(self.messages)
        for action in self.actions:
            if action.call.namespace and (decision := action.decision or self.decision_near(f"m{action.message}")):
                message = namespaces.with_calls_named(messages[action.message], self.setup(decision).by_name)
                messages[action.message] = message
                action.call = namespaces.named_as_offered(action.call, self.setup(decision).by_name)
        self.messages = tuple(messages)

    def _pair(self) -> None:
        """An id is no key: it repeats, or is missing. It only chooses among the calls still unanswered."""
        latest_reply: dict[int, list[Action]] = defaultdict(list)
        unanswered: dict[str, list[Action]] = defaultdict(list)
        answered: dict[str, Action] = {}
        for index, message in enumerate(self.messages):
            if message.role not in ("assistant", "tool"):
                continue
            batch = latest_reply[message.thread]
            for position, part in enumerate(message.parts):
                if isinstance(part, ToolCall):
                    action = Action(part, index, position, message.thread, self.decision_at.get(index))
                    if batch and not _same_reply(batch[-1], action):
                        batch.clear()
                    batch.append(action)
                    for call_id in {part.id, *self._resent_ids(action)}:
                        unanswered[call_id].append(action)
                    self.actions.append(action)
                elif isinstance(part, ToolResult):
                    found = _called_by(part, batch, unanswered[part.call_id]) or answered.get(part.call_id)
                    inferred = bool(found) and not (found and part.call_id and found.call.id == part.call_id)
                    self.answers.append(answer := Answer(part, index, position, found, inferred))
                    if found and (found.answer is None or found.answer.result.running):
                        found.answer = answer
                        if part.call_id:
                            answered[part.call_id] = found

    def _resent_ids(self, action: Action) -> list[str]:
        """Some clients send a call back under another id than the model gave it."""
        if action.message not in self._resenders:
            return []
        place = [part for part in self.messages[action.message].parts[: action.part] if isinstance(part, ToolCall)]
        sent = (wire.decode(d.api, d.resent[action.message]).calls for d in self._resenders[action.message])
        return [calls[len(place)].id for calls in sent if len(calls) > len(place)]

    @cached_property
    def answers_in(self) -> Mapping[int, list[Answer]]:
        """By message index."""
        return {index: list(answers) for index, answers in groupby(self.answers, lambda answer: answer.message)}

    @cached_property
    def _by_step(self) -> Mapping[str, Decision]:
        return {decision.step: decision for decision in self.transcript.decisions}

    def step(self, name: str | int) -> Decision:
        """By decision number or by step id, such as `3`, `d3` or `f1`."""
        if found := self._by_step.get(str(name)) or self._by_step.get(f"d{name}"):
            return found
        failed = [decision.step for decision in self.transcript.decisions if decision.error is not None]
        known = [f"1 to {len(self.decisions)}"] * bool(self.decisions) + failed[:10]
        raise StudioError(f"There is no decision {name}. This transcript has: {', '.join(known) or 'none'}.")

    def decision_near(self, step: str) -> Decision | None:
        """The decision that a timeline step names or, for a message such as `m15`, the first to read it."""
        name, calls = step.partition(".")[0], self.transcript.decisions
        if found := self._by_step.get(name) or self._by_step.get(f"d{name}"):
            return found
        index = int(name[1:]) if name[:1] in ("m", "t") and name[1:].isdecimal() else 0
        readers = (d for d in calls if any(start <= index < stop for start, stop in (*d.context, d.reply)))
        return next(readers, calls[-1] if calls else None)

    def model(self, decision: Decision) -> str | None:
        return decision.model or self.transcript.supplied.model

    def setup(self, decision: Decision) -> Setup:
        if (setup := self._setup_of.get(decision)) is None:
            setup = self._setup_of[decision] = self._setup(decision)
        return setup

    def _setup(self, decision: Decision) -> Setup:
        request, supplied = decision.request, self.transcript.supplied
        lacks_system = (
            bool(supplied.system) and self._may_lack(decision, Gap.NO_SYSTEM) and not self._opens_with_system(decision)
        )
        lacks_tools = self._may_lack(decision, Gap.NO_TOOLS)
        declaring = self._declaring_tools(decision)
        # Equal values are one object, so their addresses tell whether two calls were set up alike.
        key = (decision.api, lacks_system, lacks_tools, *[id(v) for v in (*request.values(), *declaring) if v])
        if key not in self._setups:
            api = wire.WIRES[decision.api]
            body = client_options.separated(api, request).body
            system, tools = api.system(body) or self.transcript.system, tuple(api.tools(body))
            # Tools that a search loaded are no list of all the tools, as those of a system message are.
            unlisted = lacks_tools and not tools and all(api.decode(raw)[0] != "system" for raw in declaring)
            add_system, add_tools = lacks_system and not system, unlisted and bool(supplied.tools)
            if declaring and (add_tools or not unlisted):
                tools = tuple(api.tools({**body, api.HISTORY: declaring}))
            if add_tools:
                loaded = {tool.name for tool in tools}
                tools = (*(tool for tool in supplied.tools if tool.name not in loaded), *tools)
            self._setups[key] = Setup(supplied.system if add_system else system, tools, add_system, add_tools)
        return self._setups[key]

    def _declaring_tools(self, decision: Decision) -> list[Json]:
        """The messages of the context that add tools to the request's own, as they were sent."""
        found = self._tool_declarations
        if not found:
            return []
        seen = (found[bisect_left(found, start) : bisect_left(found, stop)] for start, stop in decision.context)
        return [self.as_sent(decision, index).raw for span in seen for index in span]

    @cached_property
    def _tool_declarations(self) -> list[int]:
        return [index for index, m in enumerate(self.messages) if wire.WIRES[m.api].declared_tools(m.raw)]

    @staticmethod
    def _may_lack(decision: Decision, gap: Gap) -> bool:
        """A recorded request without tools really had none."""
        return not decision.recorded or gap in decision.gaps

    def _opens_with_system(self, decision: Decision) -> bool:
        if Gap.NO_SYSTEM in decision.gaps or not decision.context:
            return False
        return self.messages[decision.context[0][0]].role == "system"

    def _system_texts(self, decision: Decision) -> list[str]:
        """The prompt outside the history, then the system messages that open it."""
        opening = takewhile(lambda index: self.messages[index].role == "system", indexes(decision.context))
        texts = [self.setup(decision).system, *(self.as_sent(decision, index).text for index in opening)]
        return [text for text in texts if text]

    def system_prompt(self, decision: Decision) -> str | None:
        """All of it, or None if the log lacks it."""
        known = decision.recorded and Gap.NO_SYSTEM not in decision.gaps
        return "\n\n".join(self._system_texts(decision)) or ("" if known else None)

    def main_prompt(self, decision: Decision) -> str:
        """The first text of the system prompt, which an edit of it replaces. Any others are edited as messages."""
        return next(iter(self._system_texts(decision)), "")

    def gaps(self, decision: Decision) -> tuple[Gap, ...]:
        """What the model saw and neither the log nor the user has given."""
        setup, gaps = self.setup(decision), dict.fromkeys(decision.gaps)
        if setup.tools:
            gaps.pop(Gap.NO_TOOLS, None)
        elif not decision.recorded and self._has_native_calls:
            gaps[Gap.NO_TOOLS] = None
        if setup.system_supplied:
            gaps.pop(Gap.NO_SYSTEM, None)
        return tuple(gaps)

    def supplied_parts(self, decision: Decision) -> list[str]:
        """What of this call's request came from the user, not from the log."""
        setup, model = self.setup(decision), self.transcript.supplied.model and not decision.model
        parts = {"system": setup.system_supplied, "tools": setup.tools_supplied, "model": model}
        return [name for name, supplied in parts.items() if supplied]

    def fidelity(self, decision: Decision) -> Fidelity:
        if self.gaps(decision):
            return "partial"
        return "recorded" if decision.recorded and not decision.gaps else "reconstructed"

    @cached_property
    def positions(self) -> Mapping[Decision, int]:
        """Each call's place in `Transcript.decisions`, which is also its place in `Costs.decisions`."""
        return {decision: position for position, decision in enumerate(self.transcript.decisions)}

    @cached_property
    def _resenders(self) -> Mapping[int, list[Decision]]:
        resenders = defaultdict(list)
        for decision in self.transcript.decisions:
            for index in decision.resent:
                resenders[index].append(decision)
        return resenders

    def as_sent(self, decision: Decision, index: int) -> Message:
        """A message of the context, written exactly as this call sent it."""
        message = self._as_text.get(index) or self.messages[index]
        for sender in reversed(self._resenders.get(index, ())):
            if self.positions[sender] <= self.positions[decision]:
                return wire.decode(sender.api, sender.resent[index], message.thread, message.origin)
        return message

    def context(self, decision: Decision) -> list[tuple[int, Message]]:
        """The history as it was sent, with each message's index."""
        return [(index, self.as_sent(decision, index)) for index in indexes(decision.context)]

    def logged_request(self, decision: Decision, *, inline: bool = False) -> JsonObject:
        """The body as the log has it. With `inline`, history that the server held is written out too."""
        history = [message.raw for _, message in self.context(decision)]
        return wire.join_request(decision.api, decision.request, history[0 if inline else decision.inherited :])

    def headers(self, decision: Decision) -> Mapping[str, str]:
        """Those that change the request's meaning. Checked again here, as a bundle can claim any."""
        return client_options.kept_headers(wire.WIRES[decision.api], dict(decision.headers), decision.request)

    def request(self, decision: Decision, *, inline: bool = False) -> JsonObject:
        """The logged request, with what the user supplied."""
        request, setup, api = (
            self.logged_request(decision, inline=inline),
            self.setup(decision),
            wire.WIRES[decision.api],
        )
        if setup.system and not api.system(client_options.separated(api, request).body):
            request = api.with_system(request, setup.system)
        if setup.tools_supplied:
            request = api.with_tools(request, [tool for tool in setup.tools if tool in self.transcript.supplied.tools])
        model = self.model(decision)
        if model and not decision.recorded and "model" in api.REQUEST_KEYS and "model" not in request:
            request = {"model": model, **request}
        return request

    @cached_property
    def opening(self) -> str:
        """The first thing that the user said."""
        said = (_own_words(message) for message in self.messages if message.role == "user" and not message.origin)
        return next(filter(str.strip, said), "")

    @cached_property
    def title(self) -> str:
        """The source's own title, or else the opening."""
        text = self.transcript.title or self.opening or next((m.text for m in self.messages if m.text), "")
        text = " ".join(text[: 20 * _TITLE_CHARS].split())
        return text[: _TITLE_CHARS - 1] + "…" if len(text) > _TITLE_CHARS else text or "(no text)"

    @cached_property
    def message_ids(self) -> list[str]:
        """An id for each message that survives a new import of the grown log, unlike its index."""
        return message_ids(self.transcript.messages)


def _own_words(message: Message) -> str:
    texts = (part.text for part in message.parts if isinstance(part, Text))
    return "\n".join(text for text in texts if not text.startswith(_ADDED_BY_AGENTS))


def _same_reply(earlier: Action, later: Action) -> bool:
    if earlier.decision or later.decision:
        return earlier.decision is later.decision
    return later.message - earlier.message <= 1


def _called_by(result: ToolResult, batch: list[Action], same_id: list[Action]) -> Action | None:
    while same_id and same_id[-1].answer:
        same_id.pop()
    if result.call_id and len(same_id) == 1:
        return same_id[0]
    open_calls = [action for action in batch if action.answer is None]
    candidates = [action for action in open_calls if result.call_id and action.call.id == result.call_id]
    if not candidates and result.call_id and same_id:
        return same_id[-1]
    candidates = candidates or [action for action in open_calls if not (result.call_id and action.call.id)]
    return next((action for action in candidates if action.call.name == result.name), next(iter(candidates), None))
