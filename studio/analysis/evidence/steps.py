"""A run's tool calls, each with what it did and how it ended."""

import re
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, TypeAlias
from weakref import WeakKeyDictionary

from storage.model import Decision, Json, Message, ToolSpec
from studio.analysis.evidence.effects import Effect, call_effect, exit_code, failed, is_shell
from studio.analysis.run import Action, Run
from studio.analysis.settings import AnalysisSettings

Trouble: TypeAlias = Literal["timeout", "transient", "refusal", "nothing found", "other"]

ERROR_CHARS = 600
_REQUESTERS = ("", "parent agent", "slash command", "typed by you", "simulated by a model")
_INTERPRETER = re.compile(r"(?i)python|repl\b|interpreter|(?:run|exec)\w*(?:code|script|test|cell)|stdin")
_STATUS = r"(?:^|error|http|status|code|returned|\()\W{0,4}"
_TROUBLES: dict[Trouble, re.Pattern[str]] = {
    "timeout": re.compile(
        r"timed.?out|time-?out(?!.{0,3} (?:must|should|is|param|arg|value))|deadline.exceeded|etimedout"
        rf"|{_STATUS}504\b"
        r"|econnreset|connection (?:was )?(?:reset|lost|closed|dropped|aborted)|hang up|no (?:response|reply)"
        r"|did not (?:respond|answer|reply)|(?:outcome|status) (?:is )?unknown"
    ),
    "transient": re.compile(
        rf"rate.?limit|too many requests|{_STATUS}(?:429|502|503|529)\b|throttl|overload|bad gateway"
        r"|(?:temporarily|briefly|momentarily) |temporary (?:fail|err|out)|service.unavailable|back.?off|retry.after"
        r"|(?:try|retry)(?: again)? (?:later|shortly|soon|in \w)|\bbusy\b|deadlock|\"retr[iy]\w{1,5}\": ?true"
    ),
    "refusal": re.compile(
        r"permissions?.(?:denied|error|required)|access.(?:is )?(?:denied|restricted)|\bforbidden|unauthori[sz]ed"
        rf"|{_STATUS}403\b|not.(?:authori[sz]ed|entitled|cleared)|eacces|operation not permitted"
        r"|(?:is|mounted) read.only|read.only (?:file|mode)"
        r"|\b(?:you|user|caller|role|account|login|agent|token|key)\b[^.\n]{0,40}"
        r"(?:not (?:allowed|permitted) to|may not|(?:cannot|can't) (?:open|access|read|view|see))"
        r"|(?:\bno|not have|n't have|lacks?|insufficient|missing|requires?|requested|needs?)[ _](?:[\w:-]+ ){0,3}"
        r"(?:permission|privilege|grant\b|access\b|rights|clearance|scope\b|role\b)|restricted to|(?:blocked|denied) by"
        r"|only (?:an? |the )?(?:admin|owner|manager)|user (?:doesn't want to|denied|rejected|declined)|\bdenied:"
    ),
    "nothing found": re.compile(
        r"not.found|no such|(?:does not|doesn't) exist|\b404\b|nothing (?:was )?(?:found|match)|(?:not|n't) find"
        r"|\b(?:no|0|zero)[ _](?:\w+ ){0,3}(?:found|match|results?\b|rows\b|records\b|hits\b)|empty result"
        r"|(?:returned|found|matched) nothing"
    ),
}


@lru_cache(maxsize=4096)
def trouble_in(text: str) -> Trouble:
    lowered = text.lower()
    return next((kind for kind, pattern in _TROUBLES.items() if pattern.search(lowered)), "other")


@dataclass(eq=False, slots=True)
class Step:
    action: Action
    name: str
    arguments: Json
    tool: ToolSpec | None
    effect: Effect
    message: int
    turn: int  # the index of the user's latest message in its thread, or -1
    result_message: int | None
    text: str  # of the result
    failed: bool
    trouble: Trouble | None  # the kind of failure

    @property
    def succeeded(self) -> bool:
        return self.result_message is not None and not self.failed

    @property
    def runs_code(self) -> bool:
        """Its result is the output of the model's own program, which the tool's author did not word."""
        return _runs_code(self.name) or exit_code(self.text) is not None

    def saw_result_of(self, earlier: "Step") -> bool:
        if earlier.result_message is None or earlier.result_message > self.message:
            return False
        return self.action.decision is None or sees(self.action.decision, earlier.result_message)


@lru_cache(maxsize=1024)
def _runs_code(name: str) -> bool:
    return is_shell(name) or bool(_INTERPRETER.search(name[:200]))


def sees(decision: Decision, index: int) -> bool:
    context = decision.context
    # Spans nearly always ascend; a context that was put in another order is searched in full.
    near = bisect_right(context, (index + 1,)) - 1
    if near >= 0 and context[near][0] <= index < context[near][1]:
        return True
    return any(start <= index < stop for start, stop in context)


def from_person(message: Message) -> bool:
    """Whether it is a request, rather than something that a harness put in the user's role."""
    return message.role == "user" and message.origin in _REQUESTERS


# The rules and the writes both ask for a run's steps.
_latest: WeakKeyDictionary[Run, tuple[Mapping[str, bool], list[Step]]] = WeakKeyDictionary()


def steps_of(run: Run, settings: AnalysisSettings) -> list[Step]:
    """Callers share the list, so never change it."""
    known = _latest.get(run)
    if not known or known[0] != settings.writes:
        known = _latest[run] = settings.writes, _steps(run, settings)
    return known[1]


def _steps(run: Run, settings: AnalysisSettings) -> list[Step]:
    """Calls that are only in a request's history count when they precede every decision; later ones are copies."""
    steps, messages, read_up_to = [], run.messages, 0
    turns: dict[int, int] = {}
    opening = run.transcript.decisions[0] if run.transcript.decisions else None
    for action in run.actions:
        if not action.decision and opening and action.message >= opening.reply[0]:
            continue
        for index in range(read_up_to, action.message):
            if from_person(messages[index]):
                turns[messages[index].thread] = index
        read_up_to = action.message
        name, answer, decision = action.call.name, action.answer, action.decision or opening
        tool = run.setup(decision).by_name.get(name) if decision else None
        effect = call_effect(name, action.arguments, tool, settings.writes)
        at, text, failure = (answer.message, answer.result.text, failed(answer.result)) if answer else (None, "", False)
        outcome = (at, text, failure, trouble_in(text[:ERROR_CHARS]) if failure else None)
        turn = turns.get(action.thread, -1)
        steps.append(Step(action, name, action.arguments, tool, effect, action.message, turn, *outcome))
    return steps
