"""What a session found: causes ranked by transcripts and wasted cost, and how far the figures can be trusted."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from storage.model import JsonObject
from storage.review import Review
from storage.tables.review import FixRow, LabelRow, ResolutionRow
from studio.analysis.run import Run
from studio.analysis.statistics import Interval, wilson
from studio.library import Library, Opened
from studio.review import agreement, progress
from studio.review.desk import index_of

_EXCERPT_CHARS = 2_000


@dataclass(frozen=True)
class Rate:
    count: int
    of: int
    interval: Interval | None  # only where the draw was random


@dataclass(frozen=True)
class Example:
    """One judgement that a transcript failed."""

    transcript: str
    title: str
    reviewer: str | None  # None for a resolution
    cause: str
    tool: str
    note: str
    newcomer: str | None
    message: int | None
    excerpt: str
    decision: str | None  # the step to replay
    disputed: bool
    wasted_tokens: int | None  # of the decisions from the first bad step on
    wasted_usd: float | None


@dataclass(frozen=True)
class Tally:
    transcripts: int
    disputed: int
    wasted_tokens: int
    wasted_usd: float | None
    uncosted: int  # transcripts with no step or no price, which `wasted_usd` leaves out


@dataclass(frozen=True)
class Cause:
    pk: int
    name: str
    kind: str | None
    tally: Tally
    rate: Rate
    tools: dict[str, int]
    examples: list[Example]
    fix: FixRow

    @property
    def decisions(self) -> list[tuple[str, str]]:
        """One for each transcript, to replay."""
        return list({one.transcript: one.decision for one in self.examples if one.decision}.items())


@dataclass
class Detector:
    """How a rule fared on the transcripts that have a verdict."""

    failed: int = 0
    passed: int = 0
    located: int = 0  # failures where its evidence is near a first bad step


@dataclass(frozen=True)
class Report:
    review: Review = field(repr=False)
    read: int
    failed: Rate  # of those with a verdict
    causes: list[Cause]
    tools: dict[str, tuple[Tally, dict[str, int]]]
    ungrouped: list[Example]
    interface: Rate  # of the failures that can be placed
    agreement: agreement.Agreement
    revised: int
    any_finding: Detector
    rules: dict[str, Detector]
    outcome_matches: Rate

    def as_json(self) -> JsonObject:
        causes = [
            {"cause": cause.name, **asdict(cause.tally), "kind": cause.kind, "interval": cause.rate.interval}
            | {"tools": cause.tools, "fix": cause.fix.model_dump(include={"plan", "owner", "status"})}
            | {"examples": [[one.transcript, one.message] for one in cause.examples]}
            for cause in self.causes
        ]
        return {
            **self.review.row.model_dump(include={"name", "draw", "seed", "population"}),
            "transcripts": len(self.review.items),
            "read": self.read,
            "disputed": self.read - self.failed.of,
            "failed": asdict(self.failed),
            "causes": causes,
            "without_cause": len({one.transcript for one in self.ungrouped}),
            "tools": [{"tool": tool, **asdict(tally), "causes": of} for tool, (tally, of) in self.tools.items()],
            "interface_defects": asdict(self.interface),
            "agreement": asdict(self.agreement) | {"revised_after_reveal": self.revised},
            "findings": {"any": asdict(self.any_finding), "rules": {k: asdict(v) for k, v in self.rules.items()}},
            "outcome_matches": asdict(self.outcome_matches),
        }


def excerpt(run: Run, index: int) -> str:
    message = run.messages[index]
    calls = [f"{call.name}({call.arguments})" for call in message.calls]
    text = " ".join([message.text, *calls, *(result.text for result in message.results)])
    speaker = {"assistant": "model", "tool": "tool result"}.get(message.role, message.role)
    return f"{speaker}: {' '.join(text[:_EXCERPT_CHARS].split())}"


def clipped(text: str, chars: int = 300) -> str:
    return text[:chars] + "…" * (len(text) > chars)


def _example(review: Review, opened: Opened, one: LabelRow | ResolutionRow) -> Example:
    run, index = opened.run, index_of(opened.run, one.step)
    decision = None if index is None else run.decision_near(f"m{index}")
    tokens, usd = (None, None) if index is None else _waste(opened, index)
    return Example(
        one.transcript,
        opened.row.title,
        review.reviewers[one.reviewer].name if isinstance(one, LabelRow) else None,
        review.causes.name(one.cause),
        one.tool,
        one.note,
        one.newcomer,
        index,
        "" if index is None else excerpt(run, index),
        decision.step if decision else None,
        progress.verdict(review, one.transcript) is None,
        tokens,
        usd,
    )


def _waste(opened: Opened, index: int) -> tuple[int, float | None]:
    tokens, prices = 0, []
    for decision, cost in zip(opened.run.transcript.decisions, opened.analysis.costs.decisions, strict=True):
        if decision.error is None and decision.reply[1] > index:
            usage = decision.usage
            tokens += ((usage and usage.input) or cost.estimate) + ((usage and usage.output) or cost.output)
            prices.append(cost.cost_usd)
    return tokens, None if None in prices else sum(filter(None, prices))


def _tally(examples: Iterable[Example]) -> Tally:
    """A transcript counts once. Where its readers chose different steps, the smaller waste is taken."""
    cheapest = sorted(examples, key=lambda one: (one.wasted_tokens is not None, -(one.wasted_tokens or 0)))
    each = {one.transcript: one for one in cheapest}.values()
    prices = [one.wasted_usd for one in each if one.wasted_usd is not None]
    tokens = sum(one.wasted_tokens or 0 for one in each)
    disputed = sum(one.disputed for one in each)
    return Tally(len(each), disputed, tokens, sum(prices) if prices else None, len(each) - len(prices))


def _ranked(examples: Iterable[Example], by: str) -> list[tuple[str, Tally, list[Example]]]:
    groups = defaultdict(list)
    for one in examples:
        groups[getattr(one, by)].append(one)
    found = [(name, _tally(group), group) for name, group in groups.items() if name]
    return sorted(found, key=lambda g: (-g[1].transcripts, -(g[1].wasted_usd or 0), -g[1].wasted_tokens, g[0]))


def _counts(examples: Iterable[Example], by: str) -> dict[str, int]:
    return {name: tally.transcripts for name, tally, _ in _ranked(examples, by)}


def _is_interface(review: Review, judgements: Sequence[LabelRow | ResolutionRow]) -> bool | None:
    """By the newcomer test, or by the cause where that was not answered. None if unknown or disputed."""
    answers = set()
    for one in judgements:
        kind = cause.kind if (cause := review.causes.standing_for(one.cause)) else None
        if kind != "outside" and one.newcomer in ("yes", "no"):
            answers.add(one.newcomer == "no")
        elif kind:
            answers.add(kind == "interface")
    return answers.pop() if len(answers) == 1 else None


def _blind(label: LabelRow) -> tuple[Any, str | None]:
    return (label.blind_verdict, label.blind_step) if label.blind_verdict else (label.verdict, label.step)


def build(library: Library, review: Review) -> Report:
    def rate(count: int, of: int) -> Rate:
        return Rate(count, of, wilson(count, of) if of and review.row.draw == "random" else None)

    read = [transcript for transcript in review.items if progress.standing(review, transcript)]
    examples: list[Example] = []
    steps, verdicts, interface, matches = [], Counter[str | None](), Counter[bool | None](), Counter[bool]()
    any_finding, rules = Detector(), defaultdict[str, Detector](Detector)
    for opened in library.each(read):
        standing, verdict = progress.standing(review, opened.row.id), progress.verdict(review, opened.row.id)
        own = [_example(review, opened, one) for one in standing if one.verdict == "fail"]
        examples += own
        blind = map(_blind, review.answers.get(opened.row.id, ()))
        named = (index_of(opened.run, step) for said, step in blind if said == "fail")
        steps.append([index for index in named if index is not None])
        if verdict is None:
            continue
        verdicts[verdict] += 1
        if verdict == "fail":
            interface[_is_interface(review, standing)] += 1
        if opened.row.outcome:
            matches[opened.row.outcome.startswith(verdict)] += 1
        evidence = defaultdict[str, list[int]](list)
        for finding in library.findings(opened):
            if finding.severity != "note":
                evidence[finding.rule] += finding.evidence
        fired = [(rules[rule], messages) for rule, messages in evidence.items()]
        bad = [one.message for one in own if one.message is not None]
        for detector, messages in [*fired, (any_finding, [m for _, of in fired for m in of])] if fired else ():
            detector.failed += verdict == "fail"
            detector.passed += verdict == "pass"
            detector.located += any(abs(message - step) <= agreement.NEAR for message in messages for step in bad)

    causes, by_name = [], {cause.name: cause for cause in review.causes.current}
    for name, tally, group in _ranked(examples, "cause"):
        row = by_name[name]
        merged = [fix for pk, fix in review.fixes.items() if review.causes.name(pk) == name]
        fix = review.fixes.get(row.pk) or next(
            iter(merged), FixRow(review=review.row.id, cause=row.pk, plan=row.advice)
        )
        share = rate(tally.transcripts, len(read))
        causes.append(Cause(row.pk, name, row.kind, tally, share, _counts(group, "tool"), group, fix))
    with_cause = {one.transcript for one in examples if one.cause}
    units = [{review.reviewers[x.reviewer].name: _blind(x)[0] for x in labels} for labels in review.answers.values()]
    return Report(
        review,
        len(read),
        rate(verdicts["fail"], verdicts.total()),
        causes,
        {tool: (tally, _counts(group, "cause")) for tool, tally, group in _ranked(examples, "tool")},
        [one for one in examples if one.transcript not in with_cause],
        rate(interface[True], interface[True] + interface[False]),
        agreement.measure(units, steps),
        sum(_blind(x) != (x.verdict, x.step) for labels in review.answers.values() for x in labels),
        any_finding,
        dict(sorted(rules.items(), key=lambda pair: (-pair[1].failed - pair[1].passed, pair[0]))),
        Rate(matches[True], matches.total(), None),
    )
