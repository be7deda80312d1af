"""A shortlist of the steps where a run is likeliest to have gone wrong, for a person to judge.

A change is seldom decided by the call that makes it. It is asked for, looked into, settled on and only then made, and
a run can go wrong at each. A run that changes too little has usually declined something or stopped early.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

from storage.model import Finding
from studio.analysis.align import align
from studio.analysis.evidence.sameness import call_key
from studio.analysis.evidence.steps import Step, from_person, steps_of
from studio.analysis.findings.catalogue import RULES
from studio.analysis.run import Run
from studio.analysis.settings import AnalysisSettings

Clue: TypeAlias = tuple[int, float, str]  # a message, a weight and a reason

_SHORTLIST, _READ_CHARS = 8, 1500

# Findings about what the model did outweigh those about how a tool answered. Some build up to their last message.
_AT_THE_FIRST = {"invented-argument": 4, "unknown-tool": 3, "invalid-arguments": 3, "loop": 2, "repeated-error": 2}
_AT_THE_LAST = {"false-success": 5, "unsafe-write-retry": 5, "instruction-in-result": 4, "retried-refusal": 3}

_HANDS_OFF = re.compile(r"(?i)human|escalat|hand_?off")
_OBJECTS = re.compile(
    r"(?i)that(?:['’]s| is) (?:not|wrong|incorrect)|not what i|i (?:said|asked|meant|didn['’]t (?:ask|say|want))"
    r"|you (?:missed|forgot|got|didn['’]t|did not)|doesn['’]t (?:seem|sound|look) right|\bare you sure"
)
_DECLINES = re.compile(
    r"(?i)\b(?:i|we)(?:['’]m| am| are)? (?:can(?:not|['’]t)|unable|not able)|not possible|cannot be\b"
)


@dataclass(frozen=True, slots=True)
class Suspect:
    message: int
    decision: int | None  # None for a message that the model did not write
    score: float  # only orders the list; it is no probability
    reasons: tuple[str, ...]


def rank(
    run: Run, findings: Iterable[Finding], settings: AnalysisSettings, passing: Run | None = None
) -> list[Suspect]:
    """Likeliest first. `passing` is a run of the same task that passed."""
    steps = steps_of(run, settings)
    clues = [*_in_findings(findings), *_in_calls(steps), *_before_changes(run, steps), *_in_words(run, steps)]
    if passing:
        clues += _against(run, steps, passing, settings)
    weights: dict[int, dict[str, float]] = {}
    for message, weight, reason in clues:
        weights.setdefault(message, {})[reason] = weight
    suspects = []
    for message, reasons in weights.items():
        ordered = sorted(reasons, key=lambda reason: -reasons[reason])
        # Reasons for one step overlap, so each counts half as much as the one before.
        score = sum(reasons[reason] / 2**place for place, reason in enumerate(ordered[:8]))
        decision = run.decision_at.get(message)
        suspects.append(Suspect(message, decision.number if decision else None, score, tuple(ordered)))
    return sorted(suspects, key=lambda suspect: (-suspect.score, suspect.message))[:_SHORTLIST]


def _in_findings(findings: Iterable[Finding]) -> Iterator[Clue]:
    for finding in findings:
        if finding.evidence and finding.severity != "note":
            rule = finding.rule
            reason = f"{RULES[rule].title if rule in RULES else rule}: {finding.message}"
            if rule in _AT_THE_LAST:
                yield finding.evidence[-1], _AT_THE_LAST[rule], reason
            else:
                yield finding.evidence[0], _AT_THE_FIRST.get(rule, 1), reason


def _is_change(step: Step) -> bool:
    return step.effect == "write" and not _HANDS_OFF.search(step.name)


def _in_calls(steps: list[Step]) -> Iterator[Clue]:
    last_success = {step.name: step.message for step in steps if step.succeeded}
    failed: set[str] = set()
    changes = 0
    for step in steps:
        if _HANDS_OFF.search(step.name):
            yield step.message, 2.2, "The run was handed to a person here."
        elif step.failed and step.name not in failed:
            failed.add(step.name)
            if last_success.get(step.name, -1) > step.message:
                yield step.message, 1, f"{step.name} failed here."
            else:
                weight = 3 if _is_change(step) and not step.runs_code else 1.5
                yield step.message, weight, f"{step.name} failed here, and never succeeded afterwards."
        elif _is_change(step) and not step.failed:
            changes += 1
            which = "The first call" if changes == 1 else "A call"
            yield step.message, 2.2 + 0.8 / changes, f"{which} that changed something: {step.name}."


def _before_changes(run: Run, steps: list[Step]) -> Iterator[Clue]:
    """For each change, the reply that followed the last lookup, and the request that set that lookup off."""
    lookup: Step | None = None
    turns: set[int] = set()
    for step in steps:
        if step.effect == "read" and step.succeeded:
            lookup = step
        if not _is_change(step) or step.turn < 0 or step.turn in turns:
            continue
        turns.add(step.turn)
        earliness, start = 0.8 / len(turns), lookup or step
        replies = (at for at in range(start.message, step.turn) if at in run.decision_at and not run.messages[at].calls)
        if (conclusion := next(replies, None)) is not None:
            yield conclusion, 2.3 + earliness, f"The model drew its conclusion here, and later called {step.name}."
        elif step.turn - 1 in run.decision_at:
            yield step.turn - 1, 1.6 + earliness, f"The model's last words to the user before {step.name}."
        if lookup and lookup.turn == step.turn:
            yield step.message, 1, "It acted on what it had just looked up, with no word to the user between."
        if start.turn >= 0:
            yield start.turn, 1.7 + earliness, f"The user's words that led to {step.name}."
        lookup = None


def _in_words(run: Run, steps: list[Step]) -> Iterator[Clue]:
    last_change = max((step.message for step in steps if _is_change(step) and step.succeeded), default=-1)
    results = {step.result_message for step in steps}
    request = reply = first_reply = report = declined = None
    for index, message in enumerate(run.messages):
        if run.transcript.threads[message.thread].kind == "subagent":
            continue
        if from_person(message):
            if request is None:
                yield index, 0.5, "The request itself, which may leave out what was wanted."
            if reply is not None and _OBJECTS.search(message.text[:_READ_CHARS]):
                yield reply, 2.6, "The user objected to this."
            request = index
        elif index in run.decision_at and message.text:
            reply = index
            first_reply = index if first_reply is None else first_reply
            if index - 1 in results and not message.calls:
                report = index
            if declined is None and _DECLINES.search(message.text[:_READ_CHARS]):
                declined = index
                is_final = index > last_change
                yield index, 3 if is_final else 1.5, "The model first declined something here."
                if is_final and request is not None:
                    yield request, 2, "The user asked for what was then declined."
    if report is not None:
        yield report, 2, "The model's last account of its results: what it misread or left undone shows here."
    elif first_reply is not None:
        yield first_reply, 2, "The model answered without reporting any result."
    if reply is not None:
        yield reply, 0.6, "The model's last words."


def _against(run: Run, steps: list[Step], passing: Run, settings: AnalysisSettings) -> Iterator[Clue]:
    ours, theirs = (
        {call_key(step): step for step in reversed(side) if step.effect == "write" and step.succeeded}
        for side in (steps, steps_of(passing, settings))
    )
    extra = [step for key, step in ours.items() if key not in theirs and not step.runs_code]
    if extra:
        step = min(extra, key=lambda step: step.message)
        yield step.message, 6, f"The first change that the passing run did not make: {step.name} with these arguments."
    alignment = align(run, passing)
    omitted = {step.message: step for key, step in theirs.items() if key not in ours and not step.runs_code}
    latest, said_omission = None, bool(extra)
    for at, pair in enumerate(alignment.pairs):
        if pair.left and pair.left.kind != "system":
            latest = pair.left.message
        if latest is not None and at == alignment.diverges_at:
            yield latest, 2, "The passing run first acts differently here."
        if latest is not None and pair.right and pair.right.message in omitted and not said_omission:
            said_omission = True
            yield latest, 4, f"About here the passing run called {omitted[pair.right.message].name}; this run did not."
