"""Answers a replay's calls from the recording, as far as the recording can speak for them.

A result holds only for the world that it was read from. The world is known by the writes that had succeeded, in
order, so a call is answered only by an equal call that was recorded after the same writes.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from storage.model import Decision, Json, Message, ToolResult, digest, indexes
from studio.analysis.effects import call_effect, failed
from studio.analysis.run import Action, Answer, Run


def call_key(name: str, arguments: Json) -> str:
    """Equal for calls that differ only in key order, spacing, or 2 for 2.0."""
    plain = json.loads(json.dumps(arguments), parse_float=lambda text: int(n) if (n := float(text)).is_integer() else n)
    return digest(json.dumps([name, plain], sort_keys=True))


class Recording:
    """What happened in one thread, before and after the decision that a replay starts from."""

    def __init__(self, run: Run, start: Decision, writes: Mapping[str, bool]) -> None:
        self.run, self.start, self._writes, self._tools = run, start, writes, run.setup(start).by_name
        self.later = [d for d in run.decisions if d.thread == start.thread and d.reply[0] >= start.reply[0]]
        self.answers: dict[str, list[tuple[str, Answer]]] = defaultdict(list)  # by call, with the world it was in
        self.calls: dict[Decision, list[str]] = defaultdict(list)
        self.world_at_start = world = ""
        seen = set(indexes(start.context))
        for action in run.actions:
            if action.thread != start.thread and action.message not in seen:
                continue
            key = call_key(action.call.name, action.arguments)
            if action.decision:
                self.calls[action.decision].append(key)
            if action.answer:
                self.answers[key].append((world, action.answer))
                world = self.after(world, action.call.name, action.arguments, action.answer.result)
            if action.message < start.reply[0]:
                self.world_at_start = world

    def acknowledgement(self, name: str, arguments: Json) -> Answer | None:
        """What a tool for thinking or waiting says whatever it is given, if the recording has it say one thing."""
        if call_effect(name, arguments, self._tools.get(name), self._writes) != "none":
            return None
        answers = [answer for answer in self.run.answers if answer.tool == name]
        constant = len({answer.result.text for answer in answers}) == 1
        return answers[0] if constant and (len(answers) > 1 or not answers[0].result.text) else None

    def after(self, world: str, name: str, arguments: Json, result: ToolResult) -> str:
        """A tool that gives no sign of what it does may have written."""
        effect = call_effect(name, arguments, self._tools.get(name), self._writes)
        changed = effect in ("write", "unknown") and not failed(result)
        return digest(world + call_key(name, arguments)) if changed else world


class Playback:
    """One sample's way through a recording. Tools go by their recorded names."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self.world = recording.world_at_start
        self._used: set[Answer] = set()
        self._followed = 0  # recorded decisions that the replay has repeated
        self.on_path = True

    def _fitting(self, name: str, arguments: Json) -> tuple[list[Answer], list[Answer]]:
        """The results that hold in this world, and those of them that are still to come."""
        recorded = self._recording.answers.get(call_key(name, arguments), ())
        fitting = [answer for world, answer in recorded if world == self.world]
        return fitting, [a for a in fitting if a.message >= self._recording.start.reply[0] and a not in self._used]

    def result(self, name: str, arguments: Json) -> Answer | None:
        """Equal calls get their results in the recorded order, and the last one again when those run out."""
        fitting, to_come = self._fitting(name, arguments)
        self._used.update(to_come[:1])
        return next(iter(to_come or fitting[-1:]), None)

    def will_change(self, name: str, arguments: Json, latest: Answer | None) -> bool:
        """Whether asking again brings something new in the end, as polling does."""
        return any(latest and a.result.text != latest.result.text for a in self._fitting(name, arguments)[1])

    def why_missing(self, name: str, arguments: Json) -> str:
        if call_key(name, arguments) in self._recording.answers:
            return "The recording has this call only after different writes, so its result may not hold here."
        return "The recording has no call with these arguments."

    def saw(self, name: str, arguments: Json, result: ToolResult) -> None:
        self.world = self._recording.after(self.world, name, arguments, result)

    def decided(self, calls: Sequence[tuple[str, Json]], optional: bool = False) -> None:
        """The replay stays on the recorded path while each decision makes the calls that the recorded one made."""
        upcoming = self._recording.later[self._followed : self._followed + 1]
        made = sorted(call_key(*call) for call in calls)
        same = self.on_path and bool(upcoming) and sorted(self._recording.calls.get(upcoming[0], ())) == made
        self.on_path = same or (self.on_path and optional)
        self._followed += same

    def user_turn(self) -> list[Message]:
        """What the user said next in the recording. Off the recorded path, nobody knows what they would say."""
        later, run = self._recording.later, self._recording.run
        if not self.on_path or self._followed >= len(later):
            return []
        answered, upcoming = later[self._followed - 1], later[self._followed]
        added = [run.messages[index] for index in indexes(upcoming.context) if index >= answered.reply[1]]
        return [message for message in added if message.role == "user"]


@dataclass(frozen=True, slots=True)
class Loan:
    """A result that the user may borrow."""

    transcript_id: str
    title: str
    arguments: str
    result: ToolResult
    same_arguments: bool


def loans(transcript_id: str, run: Run, name: str, arguments: Json) -> Iterator[Loan]:
    wanted = call_key(name, arguments)

    def loan(action: Action, answer: Answer) -> Loan:
        same = call_key(name, action.arguments) == wanted
        return Loan(transcript_id, run.title, action.call.arguments, answer.result, same)

    return (loan(action, action.answer) for action in run.actions if action.call.name == name and action.answer)
