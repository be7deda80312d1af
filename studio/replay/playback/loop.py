"""One sample: call the model, check and answer its calls, and go on until it finishes or meets a ceiling.

Whatever comes from outside is written to the sample's journal at once. Playing a sample again reads the journal
first and only then sends, which is how it resumes after a question, a cancel or a crash without paying twice.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from difflib import get_close_matches
from functools import partial

from importers.values import parsed
from storage.gaps import Gap
from storage.model import JsonObject, Message, StudioError, ToolCall, ToolResult, ToolSpec, digest, to_json
from studio.analysis.evidence.schemas import argument_problems
from studio.analysis.run import Answer
from studio.jobs.calls import CUT_OFF, Caller, longest_reply, messages_in, reply_in
from studio.replay.edits.trimming import trimmed_for
from studio.replay.experiments.design import Design, OnMiss, Planned
from studio.replay.experiments.expectations import Call
from studio.replay.playback import branches, prompts
from studio.replay.playback.live_tools import LiveTools
from studio.replay.playback.recorded_results import Loan, Playback, call_key
from studio.replay.playback.samples import Arm, Sample
from studio.text import figures

# The origins of what a replay's model reads.
RECORDED, CHECKED, TYPED = "from the recording", "from the schema check", "typed by you"
SIMULATED, LIVE = "simulated by a model", "from the live tool"

CORRECTIONS, LOOP_REPEATS = 2, 3
_RULES_ABOUT_CALLS = ("invalid-arguments", "unknown-tool", "invented-argument")
_LINE_CHARS = 300
_UNITS = ("usd", "unpriced")


def answer_entry(text: str, origin: str, is_error: bool | None = False) -> JsonObject:
    return {"kind": "answer", "text": text, "is_error": bool(is_error), "origin": origin}


def _result_entry(result: ToolResult, origin: str) -> JsonObject:
    lost = f", without its {figures.count(len(result.attachments), 'attachment')}" if result.attachments else ""
    return answer_entry(result.text, origin + lost, result.is_error)


def loan_entry(loan: Loan) -> JsonObject:
    other = "" if loan.same_arguments else ", where the arguments differed"
    return _result_entry(loan.result, f"borrowed from {loan.transcript_id}{other}") | {"lender": loan.transcript_id}


def _cost_entry(bill: JsonObject) -> JsonObject:
    return {"kind": "cost"} | {key: bill.get(key) for key in (*_UNITS, "at_most", "estimated")}


def _turn_entry(message: Message) -> JsonObject:
    return answer_entry(message.text, RECORDED) | {"role": message.role, "parts": [*map(asdict, message.parts)]}


def order_entry(how: OnMiss) -> JsonObject:
    """What to do about the call that a sample waits on. "live" approves that one call."""
    return {"kind": "order", "how": how}


class _Ended(Exception):
    pass


class _Waiting(Exception):
    pass


class Replay:
    def __init__(
        self,
        planned: Planned,
        arm: Arm,
        design: Design,
        journal: list[JsonObject],
        caller: Caller,
        live: LiveTools | None,
        save: Callable[[Sample], None],
    ) -> None:
        self._planned, self._arm, self._design, self._api = planned, arm, design, planned.plan.api
        self._journal, self._caller, self._live, self._save = journal, caller, live, save
        self._unread = [entry for entry in reversed(journal) if entry["kind"] not in ("cost", "order")]
        self._tools, self._playback = planned.tools(arm), Playback(planned.recording)
        self._replies: list[list[Call]] = []
        self._said: list[Message] = []
        self._repeats: Counter[tuple[str, str, str]] = Counter()
        self.sample = Sample()

    def play(self) -> Sample:
        """Raises `Halt` if it may send no more; what it has by then is saved."""
        sample = self.sample
        try:
            try:
                self._steps()
            except _Ended as ending:
                sample.ending = str(ending)
            sample.met, sample.state = self._met(), "done"
        except _Waiting as reason:
            sample.state, sample.ending = "waiting", str(reason)
        except StudioError as error:
            sample.state, sample.ending = "failed", str(error)
        self._note()
        return sample

    def _note(self, entry: JsonObject | None = None) -> None:
        self._journal += [entry] if entry else []
        sample, bills = self.sample, [entry for entry in self._journal if "usd" in entry]
        known, unknown = [b for b in bills if not b.get("at_most")], [b for b in bills if b.get("at_most")]
        sample.spent_usd, sample.unpriced_tokens = (sum(bill[key] for bill in known) for key in _UNITS)
        sample.unknown_usd, sample.unknown_tokens = (sum(bill[key] for bill in unknown) for key in _UNITS)
        sample.dearest_usd, sample.dearest_tokens = (max((bill[key] for bill in known), default=0) for key in _UNITS)
        sample.estimated = any(bill.get("estimated") for bill in bills)
        self._save(sample)

    def _next(self, produce: Callable[[], JsonObject]) -> JsonObject:
        if self._unread:
            return self._unread.pop()
        self._note(entry := produce())
        return entry

    def _call(self, request: JsonObject) -> JsonObject:
        return self._caller.call(self._planned.plan.endpoint, request, lambda loss: self._note(_cost_entry(loss)))

    def _ask(self, request: JsonObject, *, partial_will_do: bool = False) -> str:
        """A call on the replay's behalf, of which the journal keeps the cost."""
        entry = self._call(request)
        self._journal.append(_cost_entry(entry))
        if reply_in(self._api, entry).stop_reason in CUT_OFF and not partial_will_do:
            raise StudioError("The output limit cut the simulated result off. Try again, or type a result.")
        return "\n".join(message.text for message in messages_in(self._api, entry)).strip()

    def _steps(self) -> None:
        design, request, seconds, wrong_in_a_row = self._design, self._planned.request(self._arm), 0.0, 0
        while True:
            entry = self._next(partial(self._reply, request))
            made, calls = self._read(request, entry)
            if reply_in(self._api, entry).stop_reason in CUT_OFF:
                raise _Ended("The output limit cut its reply off.")
            seconds += entry["seconds"]
            wrong_in_a_row = wrong_in_a_row + 1 if any(call.problems for call in calls) else 0
            if wrong_in_a_row > CORRECTIONS:
                raise _Ended(f"Its call was still invalid after {CORRECTIONS} corrections.")
            ceiling = None
            if self.sample.steps >= design.max_steps:
                ceiling = f"It reached the ceiling of {design.max_steps} steps." if design.max_steps > 1 else ""
            elif seconds >= design.max_seconds:
                ceiling = f"It reached the ceiling of {design.max_seconds:g} seconds."
            answers = [self._result(*pair, ceiling) for pair in zip(made, calls, strict=True)]
            turn = self._playback.said_next()
            if not answers and not turn:
                raise _Ended(self._why_it_ends())
            if ceiling is not None:
                raise _Ended(ceiling)
            if max(self._repeats.values(), default=0) >= LOOP_REPEATS:
                raise _Ended(f"It was in a loop: one call got the same result {LOOP_REPEATS} times.")
            self._said += turn
            answers += [self._next(partial(_turn_entry, message)) for message in turn]
            request = branches.next_request(self._api, request, entry, answers)

    def _reply(self, request: JsonObject) -> JsonObject:
        """A reply that its own limit cut off is kept only to be read, where nothing is scored."""
        entry = self._call(request)
        if reply_in(self._api, entry).stop_reason in CUT_OFF:
            for_the_cap = longest_reply(self._api, request) == self._design.output_limit
            empty = not any(message.calls or message.text.strip() for message in messages_in(self._api, entry))
            if for_the_cap or empty or self._planned.case.expect:
                self._note(_cost_entry(entry))
                remedy = "Start a new replay under a higher cap" if for_the_cap else "Raise the output limit"
                raise StudioError(f"The output limit cut the reply off, so it is not the model's choice. {remedy}.")
        return {"kind": "reply"} | entry

    def _read(self, request: JsonObject, entry: JsonObject) -> tuple[list[ToolCall], list[Call]]:
        sample, messages = self.sample, messages_in(self._api, entry)
        made = [call for message in messages for call in message.calls]
        calls = [self._checked(call) for call in made]
        said = [message.text for message in messages if message.text]
        if not self._replies:
            sample.choice = made[0].name if made else None
            sample.recorded_choice = self._recorded_name(calls[0]) if calls else None
            line = "; ".join([f"{call.name}({call.arguments})" for call in made] or said)
            sample.answer = " ".join(line.split())[:_LINE_CHARS]
        if request.get("temperature") == 0:
            so_far = sample.repeat_key or self._planned.digest  # equal answers to other requests are no repeats
            sample.repeat_key = digest(to_json([so_far, said, [call_key(*call[:2]) for call in calls]]))
        self._replies.append(calls)
        self._said += messages
        sample.steps, sample.calls = sample.steps + 1, sample.calls + len(calls)
        sample.invalid_calls += (invalid := sum(bool(call.problems) for call in calls))
        sample.problems = sample.problems or next((call.problems for call in calls if call.problems), [])
        sample.input_tokens += entry["input"]
        sample.output_tokens += entry["output"]
        self._playback.decided([(self._recorded_name(call), call.arguments) for call in calls], invalid)
        sample.on_path = self._playback.on_path
        return made, calls

    def _checked(self, call: ToolCall) -> Call:
        arguments = call.arguments if call.freeform else parsed(call.arguments.strip() or "{}")
        if not self._tools and Gap.NO_TOOLS in self._planned.run.gaps(self._planned.decision):
            problems = []  # there is nothing to check it against
        elif (tool := self._tools.get(call.name)) is None:
            close = [f"Did you mean {name}?" for name in get_close_matches(call.name[:200], self._tools, 1)]
            problems = [f"There is no tool called {call.name}.", *close]
        elif call.freeform:
            problems = []
        elif not isinstance(arguments, dict):
            problems = ["The arguments are not a JSON object."]
        else:
            problems = argument_problems(tool.parameters, arguments)
        return Call(call.name, arguments, problems)

    def _recorded_name(self, call: Call) -> str:
        names = self._planned.recorded_names(self._arm, call.name)
        return next((n for n in names if call_key(n, call.arguments) in self._planned.recording.answers), names[0])

    def _lesson(self, call: Call) -> str:
        if tool := self._tools.get(call.name):
            remedy = f"Call it again with arguments that fit this schema: {to_json(tool.parameters)}"
        else:
            remedy = f"Call one of these instead: {', '.join(self._tools)}." if self._tools else "Answer without it."
        return "\n".join([f"Error: {call.name} was not run.", *(f"- {problem}" for problem in call.problems), remedy])

    def _result(self, made: ToolCall, call: Call, ceiling: str | None) -> JsonObject:
        """At a ceiling only what costs nothing is looked up, so that the branch shows what the call would get."""
        name, world = self._recorded_name(call), self._playback.world
        recorded = None if call.problems else self._playback.result(name, call.arguments)

        def produce() -> JsonObject:
            if call.problems:
                return answer_entry(self._lesson(call), CHECKED, True)
            if recorded:
                return self._recorded(recorded)
            if stock := self._planned.recording.acknowledgement(name, call.arguments):
                return _result_entry(stock.result, f"{RECORDED}, where this tool always says so")
            if ceiling is not None:
                raise _Ended(ceiling)
            return self._missing(made, call, name)

        entry = self._next(produce)
        if entry["kind"] == "stop":
            raise _Ended(entry["text"])
        trims = self._arm == "edited" and not call.problems
        if trims and (text := trimmed_for(self._planned.edits, name, entry["text"])) != entry["text"]:
            entry |= {"text": text, "origin": f"{entry['origin']}, trimmed"}
        result = ToolResult(made.id, made.name, entry["text"], entry["is_error"] or None)
        self._said.append(Message(self._api, None, "tool", (result,)))
        if not call.problems:
            if not recorded:
                self._playback.saw(name, call.arguments, result)
            polling = self._playback.will_change(name, call.arguments, recorded)
            self._repeats[world, call_key(name, call.arguments), result.text] += not polling
        return entry

    def _recorded(self, answer: Answer) -> JsonObject:
        """An edit to a result holds wherever the tool returns that same text."""
        result, answers_in = answer.result, self._planned.run.answers_in
        for place, edit in self._planned.edits.results.items() if self._arm == "edited" else ():
            edited = answers_in[place.message][place.nth]
            if (edited.tool, edited.result.text) == (answer.tool, result.text):
                text, is_error = edit.applied(result.text, result.is_error)
                return answer_entry(text, f"{RECORDED}, as edited", is_error)
        return _result_entry(result, RECORDED)

    def _missing(self, made: ToolCall, call: Call, name: str) -> JsonObject:
        order = self._journal.pop()["how"] if self._journal[-1]["kind"] == "order" else None
        how, why = order or self._design.on_miss, self._playback.why_missing(name, call.arguments)
        if how == "simulate":
            request = prompts.simulating(
                self._planned, self._tools.get(call.name, ToolSpec(name)), name, made.arguments
            )
            return answer_entry(self._ask(request), SIMULATED)
        if how == "stop":
            return {"kind": "stop", "text": f"It stopped at a call to {call.name}. {why}"}
        if how == "live":
            self._note()  # an approval is used up before the call, so that a crash cannot repeat a write
            try:
                if self._live is None:
                    raise StudioError("No live tools are switched on. Add them under Settings.")
                served = name if self._live.find(name) else call.name
                return _result_entry(self._live.call(served, call.arguments, approved=order is not None), LIVE)
            except StudioError as error:
                why = str(error)
        self.sample.question = [name, made.arguments, digest(self._playback.world + call_key(name, call.arguments))]
        raise _Waiting(why)

    def _why_it_ends(self) -> str:
        off_path = "The model answered. It has left the recorded path, so no recorded user turn follows."
        return "" if self._design.max_steps == 1 else "The model answered." if self.sample.on_path else off_path

    def _result_could_show(self, rule: str) -> bool:
        """Whether a last call has no result, and one might have made a finding of the rule."""
        if rule in _RULES_ABOUT_CALLS or self.sample.calls == sum(len(message.results) for message in self._said):
            return False
        keys = (call_key(self._recorded_name(call), call.arguments) for call in self._replies[-1])
        return rule != "loop" or any(key in self._planned.recording.answers for key in keys)

    def _met(self) -> bool | None:
        if (expect := self._planned.case.expect) is None:
            return None
        if expect.kind == "finding":
            self.sample.unanswered = self._result_could_show(expect.subject)
            return not branches.has_finding(self._planned, self._arm, self._journal, expect.subject)
        if expect.kind != "rubric":
            return expect.met_by(self._replies, self._planned.wanted_names(self._arm))
        reason = self._ask(prompts.judging(self._planned, expect.subject, self._said), partial_will_do=True)
        self.sample.reason = reason[:_LINE_CHARS]
        return prompts.passed(reason)
