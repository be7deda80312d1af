"""Answers a replay's calls from the recording, as far as the recording can speak for them.

A result holds only for the state that it was read from. The state is known by the writes that had succeeded, in
order, so a call is answered only by an equal call that was recorded after the same writes.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from storage.model import Decision, Json, Media, Message, Text, ToolResult, digest, indexes
from studio.analysis.evidence.effects import call_effect, failed
from studio.analysis.run import Answer, Run


def call_key(name: str, arguments: Json) -> str:
    """Equal for calls that differ only in key order, spacing, or 2 for 2.0."""
    plain = json.loads(json.dumps(arguments), parse_float=lambda text: int(n) if (n := float(text)).is_integer() else n)
    return digest(json.dumps([name, plain], sort_keys=True))


class Recording:
    """What happened in one thread, before and after the decision that a replay starts from."""

    def __init__(self, run: Run, start: Decision, writes: Mapping[str, bool]) -> None:
        self.run, self.start, self._writes, self._tools = run, start, writes, run.setup(start).by_name
        self.later = [d for d in run.decisions if d.thread == start.thread and d.reply[0] >= start.reply[0]]
        self.answers: dict[str, list[tuple[str, Answer]]] = defaultdict(list)  # by call, with the state it was in
        self.calls: dict[Decision, list[str]] = defaultdict(list)
        self.state_at_start = state = ""
        walked: dict[Decision, list[tuple[str, Answer, str, str]]] = defaultdict(list)  # with the states around each
        seen = set(indexes(start.context))
        for action in run.actions:
            if action.thread != start.thread and action.message not in seen:
                continue
            key = call_key(action.call.name, action.arguments)
            if action.decision:
                self.calls[action.decision].append(key)
            if action.answer:
                self.answers[key].append((state, action.answer))
                before, state = state, self.after(state, action.call.name, action.arguments, action.answer.result)
                if action.decision:
                    walked[action.decision].append((key, action.answer, before, state))
            if action.message < start.reply[0]:
                self.state_at_start = state
        # Writes made in one reply have no order. So such a reply is answered as a whole, by its state and its calls.
        self.batches: dict[tuple[str, ...], tuple[list[tuple[str, Answer]], str]] = {}
        for steps in walked.values():
            keys, answers, befores, afters = zip(*steps, strict=True)
            if len({*befores, *afters}) > 2:
                self.batches[befores[0], *sorted(keys)] = list(zip(keys, answers, strict=True)), afters[-1]

    def acknowledgement(self, name: str, arguments: Json) -> Answer | None:
        """What a tool for thinking or waiting says whatever it is given, if the recording has it say one thing."""
        if call_effect(name, arguments, self._tools.get(name), self._writes) != "none":
            return None
        answers = [answer for answer in self.run.answers if answer.tool == name]
        constant = len({answer.result.text for answer in answers}) == 1
        return answers[0] if constant and (len(answers) > 1 or not answers[0].result.text) else None

    def after(self, state: str, name: str, arguments: Json, result: ToolResult) -> str:
        """A tool that gives no sign of what it does may have written."""
        effect = call_effect(name, arguments, self._tools.get(name), self._writes)
        changed = effect in ("write", "unknown") and not failed(result)
        return digest(state + call_key(name, arguments)) if changed else state


class Playback:
    """One sample's way through a recording. Tools go by their recorded names."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self.state = recording.state_at_start
        self._used: set[Answer] = set()
        self._followed = 0  # recorded decisions that the replay has repeated
        self._batch: list[tuple[str, Answer]] = []  # the results that the latest reply has yet to get, if it is one
        self.on_path = self._in_step = True  # a call that is turned back is on the path, but not in step

    def _fitting(self, name: str, arguments: Json) -> tuple[list[Answer], list[Answer]]:
        """The results that hold in this state, and those of them that are still to come."""
        recorded = self._recording.answers.get(call_key(name, arguments), ())
        fitting = [answer for state, answer in recorded if state == self.state]
        return fitting, [a for a in fitting if a.message >= self._recording.start.reply[0] and a not in self._used]

    def result(self, name: str, arguments: Json) -> Answer | None:
        """Equal calls get their results in the recorded order, and the last one again when those run out."""
        key = call_key(name, arguments)
        if answer := next((answer for each, answer in self._batch if each == key), None):
            self._batch.remove((key, answer))
            self._used.add(answer)
            return answer
        fitting, to_come = self._fitting(name, arguments)
        self._used.update(to_come[:1])
        if answer := next(iter(to_come or fitting[-1:]), None):
            self.saw(name, arguments, answer.result)
        return answer

    def will_change(self, name: str, arguments: Json, latest: Answer | None) -> bool:
        """Whether asking again brings something new in the end, as polling does."""
        return any(latest and a.result.text != latest.result.text for a in self._fitting(name, arguments)[1])

    def why_missing(self, name: str, arguments: Json) -> str:
        if call_key(name, arguments) in self._recording.answers:
            return "The recording has this call only after different writes, so its result may not hold here."
        return "The recording has no call with these arguments."

    def saw(self, name: str, arguments: Json, result: ToolResult) -> None:
        """For a result that came from elsewhere."""
        self.state = self._recording.after(self.state, name, arguments, result)

    def decided(self, calls: Sequence[tuple[str, Json]], invalid: int) -> None:
        """The replay stays on the recorded path while each decision makes the calls that the recorded one made."""
        upcoming = self._recording.later[self._followed : self._followed + 1]
        made = sorted(call_key(*call) for call in calls)
        same = self.on_path and bool(upcoming) and sorted(self._recording.calls.get(upcoming[0], ())) == made
        # A call that is turned back changed nothing, so its correction can still follow the recording.
        self.on_path, self._in_step = same or (self.on_path and 0 < invalid == len(calls)), same
        self._followed += same
        if not invalid and (batch := self._recording.batches.get((self.state, *made))):
            self._batch, self.state = list(batch[0]), batch[1]

    def said_next(self) -> list[Message]:
        """What the user or the harness added before the next decision. Off the recorded path, nobody knows."""
        later, added = self._recording.later, list[Message]()
        if not self._in_step or self._followed >= len(later):
            return []
        answered = later[self._followed - 1]
        for place, (index, message) in enumerate(self._recording.run.context(later[self._followed])):
            parts = tuple(part for part in message.parts if isinstance(part, Text | Media))
            if message.role == "assistant":
                added = []  # a history that was rewritten repeats older messages under new indexes
            elif parts and index >= answered.reply[1] and (place or message.role != "system"):
                added.append(replace(message, role="system" if message.role == "system" else "user", parts=parts))
        return added


@dataclass(frozen=True, slots=True)
class Borrowable:
    """A recorded result that the user may give to a call that the recording cannot answer."""

    transcript_id: str
    title: str
    arguments: str
    result: ToolResult
    same_arguments: bool


def borrowable_in(transcript_id: str, run: Run, name: str, arguments: Json) -> Iterator[Borrowable]:
    for action in run.actions:
        if action.call.name == name and action.answer:
            same = call_key(name, action.arguments) == call_key(name, arguments)
            yield Borrowable(transcript_id, run.title, action.call.arguments, action.answer.result, same)
