"""One sample: call the model, check and answer its calls, and go on until it finishes or meets a limit."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from importers import wire
from storage.model import JsonObject, Media, Message, StudioError, Text, ToolResult, ToolSpec, digest, to_json
from studio.analysis.run import Answer
from studio.jobs.calls import Caller, ModelReply, longest_reply
from studio.jobs.journal import Journal
from studio.replay.edits.trimming import trimmed_for
from studio.replay.playback import branches, prompts, scoring
from studio.replay.playback.cases import Planned
from studio.replay.playback.entries import Entry, RecordedTurn, Result, Stop
from studio.replay.playback.live_tools import LiveTools
from studio.replay.playback.recorded_results import Playback, call_key
from studio.replay.playback.samples import Arm, Limits, Question, Sample, Score
from studio.replay.playback.steps import Call, Step, read_step
from studio.text import figures

CORRECTIONS, LOOP_REPEATS = 2, 3
_LINE_CHARS = 300


@dataclass(frozen=True)
class Shared:
    """What the samples of one job have in common."""

    limits: Limits
    caller: Caller
    live: LiveTools | None
    # Results that the user ordered, by question. One call to the model or the tool serves all who wait on it.
    ordered: dict[str, Result] = field(default_factory=dict)


class _Ended(Exception):
    pass


class _Waiting(Exception):
    pass


class Replay:
    """Plays a sample from its start, reading from `entries` whatever an `earlier` play has already received."""

    def __init__(
        self,
        planned: Planned,
        arm: Arm,
        shared: Shared,
        earlier: Sample,
        entries: Sequence[Entry],
        save: Callable[[Sample, list[Entry]], None],
    ) -> None:
        self._planned, self._arm, self._shared, self._api = planned, arm, shared, planned.plan.api
        self._sample, self._order, self._save = Sample(), earlier.order, save
        self._journal = Journal[Entry](entries, earlier.bill, self._saved)
        self._tools, self._playback = planned.tools(arm), Playback(planned.recording)
        self._steps: list[Step] = []
        self._repeats: Counter[tuple[str, str, str]] = Counter()

    def play(self) -> Sample:
        """Raises `Halt` if it may send no more; what it has by then is saved."""
        sample = self._sample
        try:
            try:
                self._play_steps()
            except _Ended as ending:
                sample.ending = str(ending)
            if self._planned.case.expect:
                sample.score = scoring.score(self._planned, self._arm, self._steps, sample.on_path, self._judged)
            sample.state = "done"
        except _Waiting as reason:
            sample.state, sample.ending = "waiting", str(reason)
        except StudioError as error:
            sample.state, sample.ending = "failed", str(error)
        self._saved()
        return sample

    def _saved(self) -> None:
        self._sample.bill = self._journal.bill
        self._save(self._sample, self._journal.entries)

    def _call(self, request: JsonObject, headers: Mapping[str, str] | None = None) -> ModelReply:
        return self._shared.caller.call(self._planned.plan.endpoint, request, headers or {}, self._journal)

    def _play_steps(self) -> None:
        request, seconds, invalid_in_a_row = self._planned.request(self._arm), 0.0, 0
        while True:
            reply = self._journal.next(partial(self._reply, request))
            step = self._read(request, reply)
            if reply.was_cut_off(self._api):
                raise _Ended("The output limit cut its reply off.")
            seconds += reply.seconds
            invalid_in_a_row = invalid_in_a_row + 1 if any(call.problems for call in step.calls) else 0
            if invalid_in_a_row > CORRECTIONS:
                raise _Ended(f"Its call was still invalid after {CORRECTIONS} corrections.")
            ceiling = self._ceiling(seconds)
            results = self._results(step, ceiling)
            said_next = self._playback.said_next()
            if not results and not said_next:
                raise _Ended(self._why_it_ends())
            if ceiling is not None:
                raise _Ended(ceiling)
            if max(self._repeats.values(), default=0) >= LOOP_REPEATS:
                raise _Ended(f"It was in a loop: one call got the same result {LOOP_REPEATS} times.")
            step.followed_by = said_next
            turns = [self._journal.next(partial(_turn, message)) for message in said_next]
            request = branches.next_request(self._api, request, reply, results, turns)

    def _ceiling(self, seconds: float) -> str | None:
        """Why there will be no further step, if so. Of a single step there is nothing to say."""
        limits = self._shared.limits
        if len(self._steps) >= limits.steps:
            return f"It reached the ceiling of {limits.steps} steps." if limits.steps > 1 else ""
        return f"It reached the ceiling of {figures.seconds(limits.seconds)}." if seconds >= limits.seconds else None

    def _why_it_ends(self) -> str:
        off_path = "The model answered. It has left the recorded path, so no recorded user turn follows."
        return "" if self._shared.limits.steps == 1 else "The model answered." if self._sample.on_path else off_path

    def _reply(self, request: JsonObject) -> ModelReply:
        """A reply that its own limit cut off is kept only to be read, where nothing is scored."""
        reply = self._call(request, self._planned.plan.headers)
        if reply.was_cut_off(self._api):
            for_the_cap = longest_reply(self._api, request) == self._planned.output_limit
            empty = not any(message.calls or message.text.strip() for message in reply.messages(self._api))
            if for_the_cap or empty or self._planned.case.expect:
                remedy = "Start a new replay under a higher cap" if for_the_cap else "Raise the output limit"
                raise StudioError(f"The output limit cut the reply off, so it is not the model's choice. {remedy}.")
        return reply

    def _read(self, request: JsonObject, reply: ModelReply) -> Step:
        self._tools = {tool.name: tool for tool in wire.WIRES[self._api].tools(request)}  # a search can add to them
        sample, step = self._sample, read_step(self._planned, self._arm, reply.messages(self._api), self._tools)
        calls, said = step.calls, [message.text for message in step.messages if message.text]
        if not self._steps:
            sample.choice, sample.recorded_choice = (calls[0].name, calls[0].recorded_name) if calls else (None, None)
            line = "; ".join([f"{call.name}({call.made.arguments})" for call in calls] or said)
            sample.answer = " ".join(line.split())[:_LINE_CHARS]
        if request.get("temperature") == 0:
            so_far = sample.repeat_key or self._planned.digest  # equal answers to other requests are no repeats
            sample.repeat_key = digest(to_json([so_far, said, [call_key(call.name, call.arguments) for call in calls]]))
        self._steps.append(step)
        made = sorted(call.key for each in self._steps for call in each.calls)
        sample.answer_key = digest(to_json(made or [each.text for each in self._steps]))
        sample.steps, sample.calls = sample.steps + 1, sample.calls + len(calls)
        sample.invalid_calls += (invalid := sum(bool(call.problems) for call in calls))
        sample.problems = sample.problems or next((call.problems for call in calls if call.problems), [])
        sample.input_tokens += reply.input_tokens
        sample.output_tokens += reply.output_tokens
        self._playback.decided([(call.recorded_name, call.arguments) for call in calls], invalid)
        sample.on_path = self._playback.on_path
        return step

    def _results(self, step: Step, ceiling: str | None) -> list[Result]:
        results: list[Result] = []
        try:
            for call in step.calls:
                results.append(self._result(call, ceiling))
        except _Ended:
            for call in step.calls[len(results) + 1 :]:  # the score needs what the recording knows of the rest
                call.answer_from(self._playback)
            raise
        return results

    def _result(self, call: Call, ceiling: str | None) -> Result:
        name, state = call.recorded_name, self._playback.state
        recorded = None if call.problems else self._playback.result(name, call.arguments)
        entry = self._journal.next(partial(self._answer, call, recorded, ceiling))
        if isinstance(entry, Stop):
            raise _Ended(entry.reason)
        call.heard = ToolResult(call.made.id, call.name, entry.text, entry.is_error or None)
        if call.problems:
            return entry
        call.live = entry.source == "live"
        call.real = recorded.result if recorded else call.heard if call.live else None
        if self._arm == "edited" and (text := trimmed_for(self._planned.edits, name, entry.text)) != entry.text:
            self._journal.amend(entry := replace(entry, text=text, trimmed=True))
            call.heard = replace(call.heard, text=text)
        if not recorded:
            self._playback.saw(name, call.arguments, call.heard)
        polling = self._playback.will_change(name, call.arguments, recorded)
        self._repeats[state, call.key, entry.text] += not polling
        return entry

    def _answer(self, call: Call, recorded: Answer | None, ceiling: str | None) -> Result | Stop:
        if call.problems:
            return Result(self._correction(call), "schema", is_error=True)
        if recorded:
            return self._as_edited(recorded)
        if constant := self._planned.recording.acknowledgement(call.recorded_name, call.arguments):
            return Result.of(constant.result, "constant")
        if ceiling is not None and not self._scores_last_results():
            raise _Ended(ceiling)
        return self._unrecorded(call)

    def _scores_last_results(self) -> bool:
        """No model reads the results of the last step, so they are only worth having if they are real and scored."""
        limits, expect = self._shared.limits, self._planned.case.expect
        if not expect or limits.on_miss != "live":
            return False
        return limits.steps == 1 or not (expect.calls or expect.no_call or expect.rubric)

    def _correction(self, call: Call) -> str:
        if tool := self._tools.get(call.name):
            remedy = f"Call it again with arguments that fit this schema: {to_json(tool.parameters)}"
        else:
            remedy = f"Call one of these instead: {', '.join(self._tools)}." if self._tools else "Answer without it."
        return "\n".join([f"Error: {call.name} was not run.", *(f"- {problem}" for problem in call.problems), remedy])

    def _as_edited(self, answer: Answer) -> Result:
        """An edit to a result holds wherever the tool returns that same text."""
        result, answers_in = answer.result, self._planned.run.answers_in
        for place, edit in self._planned.edits.results.items() if self._arm == "edited" else ():
            edited = answers_in[place.message][place.nth]
            if (edited.tool, edited.result.text) == (answer.tool, result.text):
                text, is_error = edit.applied(result.text, result.is_error)
                return Result(text, "recording", bool(is_error), edited=True)
        return Result.of(result, "recording")

    def _unrecorded(self, call: Call) -> Result | Stop:
        key = digest(self._planned.digest + self._playback.state + call.key)
        order, self._order = self._order, None
        how, why = order or self._shared.limits.on_miss, self._playback.why_missing(call.recorded_name, call.arguments)
        if how == "stop":
            return Stop(f"It stopped at a call to {call.name}. {why}")
        result = self._shared.ordered.get(key)
        if not result and how == "simulate":
            result = self._simulated(call)
        elif not result and how == "live":
            self._saved()  # an approval is used up before the call, so that a crash cannot repeat a write
            try:
                result = self._live(call, approved=order is not None)
            except StudioError as error:
                why = str(error)
        if not result:
            self._sample.question = Question(call.recorded_name, call.made.arguments, key)
            raise _Waiting(why)
        if order:
            self._shared.ordered[key] = result
        return result

    def _simulated(self, call: Call) -> Result:
        tool = self._tools.get(call.name, ToolSpec(call.recorded_name))
        reply = self._call(prompts.simulating(self._planned, tool, call.recorded_name, call.made.arguments))
        if reply.was_cut_off(self._api):
            raise StudioError("The output limit cut the simulated result off. Try again, or type a result.")
        return Result(prompts.unfenced(reply.text(self._api)), "simulated")

    def _live(self, call: Call, approved: bool) -> Result:
        if (live := self._shared.live) is None:
            raise StudioError("No live tools are switched on. Add them under Settings.")
        served = call.recorded_name if live.find(call.recorded_name) else call.name
        return Result.of(live.call(served, call.arguments, approved=approved), "live")

    def _judged(self, rubric: str) -> Score:
        return prompts.score_from(self._call(prompts.judging(self._planned, rubric, self._said())).text(self._api))

    def _said(self) -> Iterator[Message]:
        for step in self._steps:
            yield from step.messages
            yield from (Message(self._api, None, "tool", (call.heard,)) for call in step.calls if call.heard)
            yield from step.followed_by


def _turn(message: Message) -> RecordedTurn:
    parts = tuple(part for part in message.parts if isinstance(part, Text | Media))
    return RecordedTurn("system" if message.role == "system" else "user", parts)
