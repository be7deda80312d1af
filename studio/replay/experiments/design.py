"""What an experiment will send, worked out and priced before any of it is sent."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Literal, TypeAlias

from importers import wire
from storage.model import Api, Decision, JsonObject, StudioError, ToolSpec, Usage, digest, to_json
from studio.analysis.costs.estimates import estimator
from studio.analysis.run import Run
from studio.analysis.settings import AnalysisSettings
from studio.jobs import calls
from studio.jobs.budget import CONCURRENCY, DEFAULT_CAP, MAX_SECONDS, Spend
from studio.library import Library, Opened
from studio.providers.endpoints import Endpoint
from studio.replay.edits.model import Edits
from studio.replay.experiments.expectations import Expectation, finds_from, rule_ids
from studio.replay.planning.plan import Plan, fitted, plan
from studio.replay.playback.recorded_results import Recording
from studio.replay.playback.samples import Arm
from studio.text import figures

Kind: TypeAlias = Literal["replay", "across", "shadow", "test"]
OnMiss: TypeAlias = Literal["ask", "stop", "simulate", "live"]

EXPERIMENT_SAMPLES = 20
MAX_CASES, MAX_PLANNED = 5000, 50_000
_OUTPUT_LIMITS = (65_536, 32_768, 16_384, 8192, 4096, 2048, 1024, 512, 256)
_AMPLE_REPLY = 16_384  # no shorter limit is set just to run calls side by side
_ROUNDS = 3  # a small job can take turns, and needs no limit to be quick
_ESTIMATE_MARGIN = 3  # what is spent must leave room for the last call, and replies may be longer than recorded
_TYPICAL_OUTPUT, _TYPICAL_JUDGEMENT = 150, 80


@dataclass(frozen=True)
class Case:
    """A recorded decision, or a labelled request."""

    name: str
    expect: Expectation | None = None
    transcript_id: str | None = None
    step: str = "f1"
    request: JsonObject | None = None
    was_right: bool = False  # it is there to show what the edit breaks
    api: Api | None = None  # of the request, if its shape does not tell

    @classmethod
    def of(cls, opened: Opened, decision: Decision, expect: Expectation | None, was_right: bool = False) -> "Case":
        step = f"decision {decision.number}" if decision.number else f"failed call {decision.step}"
        source = opened.row.source_id
        source = f"{source[:40]}…" if len(source) > 40 else source
        return cls(f"{source}, {step}", expect, opened.row.id, decision.step, None, was_right)

    @classmethod
    def from_json(cls, stored: JsonObject) -> "Case":
        return replace(cls(**stored), expect=Expectation(**stored["expect"]) if stored["expect"] else None)


@dataclass(frozen=True)
class Design:
    kind: Kind = "replay"
    edits: Edits = field(default_factory=Edits)
    endpoint: Endpoint = field(default_factory=Endpoint)
    samples: int = 1  # of each arm of each case
    max_steps: int = 1
    max_seconds: float = MAX_SECONDS  # of model time in one sample
    on_miss: OnMiss = "ask"
    provider_tools: bool = False
    output_limit: int | None = None  # for requests that have none; `propose` sets it if the cap needs one

    @cached_property
    def arms(self) -> tuple[Arm, ...]:
        if not self.edits:
            return ("control",)
        return ("edited",) if self.kind == "test" else ("control", "edited")

    def to_json(self) -> JsonObject:
        return asdict(replace(self, edits=Edits())) | {"edits": self.edits.to_json()}

    @classmethod
    def from_json(cls, stored: JsonObject) -> "Design":
        return replace(cls(**stored), edits=Edits.from_json(stored["edits"]), endpoint=Endpoint(**stored["endpoint"]))


@dataclass(frozen=True, eq=False)
class Planned:
    """A case with its requests."""

    case: Case
    run: Run
    decision: Decision
    edits: Edits
    plan: Plan
    settings: AnalysisSettings
    output_limit: int | None

    def request(self, arm: Arm) -> JsonObject:
        """Exactly what is sent first."""
        request = (self.plan.edited if arm == "edited" else None) or self.plan.control
        return request | calls.limit_for(self.plan.api, request, self.output_limit)

    @cached_property
    def sizes(self) -> dict[Arm, int]:
        """Estimated input tokens."""
        arms: list[Arm] = ["control", "edited"] if self.plan.edited else ["control"]
        sizes = {arm: calls.input_tokens(self.plan.api, self.request(arm)) for arm in arms}
        return {"edited": sizes["control"], **sizes}

    def names(self, arm: Arm) -> Mapping[str, str]:
        return self.plan.edited_names if arm == "edited" else self.plan.control_names

    def tools(self, arm: Arm) -> dict[str, ToolSpec]:
        return {tool.name: tool for tool in wire.WIRES[self.plan.api].tools(self.request(arm))}

    def recorded_names(self, arm: Arm, name: str) -> list[str]:
        """Several, where tools were merged."""
        names = self.names(arm)
        former = [old for old, new in names.items() if new == name]
        known = name in self.run.setup(self.decision).by_name or name in self.edits.tools
        own = known and name not in names and not self._removed(arm, name)
        return [name, *former] if own or not former else former

    def _removed(self, arm: Arm, name: str) -> bool:
        """Another tool may have taken its name."""
        return arm == "edited" and self.edits.removes(name)

    def wanted_names(self, arm: Arm) -> set[str]:
        """What the wanted tool goes by in this arm. The user may give its recorded name, which wins, or its new one."""
        wanted = (self.case.expect and self.case.expect.tool) or ""
        known = wanted in self.run.setup(self.decision).by_name
        recorded = [wanted] if known else self.recorded_names("edited", wanted)
        names = {self.names(arm).get(old, old) for old in recorded if not self._removed(arm, old)}
        return names & offered.keys() if (offered := self.tools(arm)) else names

    @property
    def is_judged(self) -> bool:
        return self.case.expect is not None and self.case.expect.kind == "rubric"

    @cached_property
    def recording(self) -> Recording:
        return Recording(self.run, self.decision, self.settings.writes)

    @cached_property
    def digest(self) -> str:
        return digest(to_json([self.plan.endpoint.destination, self.plan.control, self.plan.edited]))


def planned_case(case: Case, run: Run, design: Design, settings: AnalysisSettings) -> Planned:
    decision = run.step(case.step)
    edits = design.edits if design.kind == "replay" else fitted(design.edits, run, decision)
    requests = plan(run, decision, edits, design.endpoint, provider_tools=design.provider_tools)
    return Planned(case, run, decision, edits, requests, settings, design.output_limit)


def runs_of(library: Library | None, cases: Sequence[Case]) -> list[Run]:
    ids = list(dict.fromkeys(case.transcript_id for case in cases if case.transcript_id and not case.request))
    opened = () if library is None else map(library.open, ids) if len(ids) == 1 else library.each(ids)
    runs = {each.row.id: each.run for each in opened}
    return [calls.unsent(case.request, case.api) if case.request else runs[case.transcript_id or ""] for case in cases]


@dataclass(frozen=True)
class Proposal:
    """What the user is shown, and agrees to."""

    design: Design
    cases: list[Planned]
    cap: Spend
    estimate: Spend  # at the full input price, for samples that last as long as the recording did
    warnings: list[str]  # of what may spoil the result

    def limited(self, limit: int | None) -> "Proposal":
        cases = [replace(each, output_limit=limit) for each in self.cases]
        return replace(self, design=replace(self.design, output_limit=limit), cases=cases)

    @cached_property
    def changes(self) -> list[str]:
        """To the requests, besides the edit."""
        return _counted([[*map(str, each.plan.changes), *_limit_set(each)] for each in self.cases])

    @property
    def samples(self) -> int:
        return len(self.cases) * len(self.design.arms) * self.design.samples

    @cached_property
    def destination(self) -> str:
        models = _listed(each.request(arm)["model"] for each in self.cases for arm in self.design.arms)
        return f"{models} at {_listed(each.plan.endpoint.destination for each in self.cases)}"

    @cached_property
    def fingerprint(self) -> str:
        """Leaves out what a user changes to get a stopped job going. The cases' digests cover address and model."""
        cases = [(each.case.transcript_id, each.case.step, str(each.case.expect), each.digest) for each in self.cases]
        return digest(to_json([replace(self.design, endpoint=Endpoint(), output_limit=None).to_json(), cases]))

    @cached_property
    def version(self) -> str:
        """Changes with the tools, the system prompt or the model, and not with the requests that they are tried on."""
        arm, parts = self.design.arms[-1], set[str]()
        for each in self.cases:
            request = each.request(arm)
            prompt = each.edits.system if each.edits.system is not None else each.run.main_prompt(each.decision)
            parts |= {str(request["model"]), prompt, *(tool.definition for tool in each.tools(arm).values())}
        return digest(to_json(sorted(parts)))[:8]

    @property
    def sentence(self) -> str:
        steps, estimate = self.design.max_steps, self.estimate
        sent = figures.count(self.samples, "call")
        if steps > 1:
            sent = f"{figures.count(self.samples, 'sample')} of up to {steps} calls"
        if judged := sum(each.is_judged for each in self.cases) * self.samples // len(self.cases):
            sent += f", and {judged:,} more to judge {'it' if judged == 1 else 'them'},"
        price = " (the model has no known price)" if estimate.tokens else ""
        cap = Spend(self.cap.usd if estimate.usd else 0.0, self.cap.tokens if estimate.tokens else 0)
        first = "" if estimate.within(self.cap) else ", which is likely to come first"
        return f"{sent} to {self.destination}, for about {estimate}{price}. It stops at {cap}{first}."

    def check_keys(self) -> None:
        for endpoint in {each.plan.endpoint for each in self.cases}:
            endpoint.key()


def propose(
    library: Library | None,
    design: Design,
    cases: Sequence[Case],
    settings: AnalysisSettings | None = None,
    cap: Spend = DEFAULT_CAP,
) -> Proposal:
    """Across transcripts, a decision that cannot be replayed is left out and listed. Anywhere else it is refused."""
    if not cases:
        raise StudioError("There are no decisions to replay. Choose others.")
    if len(cases) > MAX_CASES or len(cases) * design.samples * len(design.arms) > MAX_PLANNED:
        raise StudioError(f"One job takes {MAX_CASES:,} decisions and {MAX_PLANNED:,} samples at most. Split it.")
    runs, kept, left_out = runs_of(library, cases), [], Counter[str]()
    if design.kind != "replay":
        design = replace(design, edits=_for_many(design.edits, cases, runs))
    for case, run in zip(cases, runs, strict=True):
        try:
            kept.append(_checked(planned_case(case, run, design, settings or AnalysisSettings()), design))
        except StudioError as error:
            if design.kind in ("replay", "test"):
                raise StudioError(f"{case.name}: {error}" if design.kind == "test" else str(error)) from None
            left_out[str(error)] += 1
    if not kept:
        raise StudioError(left_out.most_common(1)[0][0])
    one_each = [_estimate(each, arm, design.max_steps) for each in kept for arm in design.arms]
    estimate = sum(one_each, Spend()).scaled(design.samples)
    warnings = [f"{figures.count(n, 'decision')} left out: {why}" for why, n in left_out.items()]
    warnings += _counted([list(_warnings(each, design)) for each in kept])
    return Proposal(design, kept, cap, estimate, warnings).limited(_output_limit(kept, design, estimate, cap))


def _counted(by_case: list[list[str]]) -> list[str]:
    total, counts = len(by_case), Counter(sentence for sentences in by_case for sentence in sentences)
    return [text if n == total else f"{text} ({n} of {total} decisions)" for text, n in counts.items()]


def _output_limit(cases: Sequence[Planned], design: Design, estimate: Spend, cap: Spend) -> int | None:
    """None if the cap has room for the longest replies of the models, and else the longest limit that it has room for.

    It is settled here, once, so that every sample sends the request that the user was shown.
    """
    at_once = min(CONCURRENCY, len(cases) * len(design.arms) * design.samples // _ROUNDS or 1)
    room = (cap + estimate.scaled(-_ESTIMATE_MARGIN)).at_least(cap.scaled(0.5))

    def fits(planned: Planned, arm: Arm, limit: int | None) -> bool:
        api, request = planned.plan.api, planned.request(arm)
        reply = calls.longest_reply(api, request | calls.limit_for(api, request, limit))
        worst = calls.worst_case(request, planned.sizes[arm], reply, planned.settings.prices)
        return worst.scaled(at_once if reply > _AMPLE_REPLY else 1).within(room)

    free = [(p, arm) for p in cases for arm in design.arms if not calls.own_limit(p.plan.api, p.request(arm))]
    fitting = (limit for limit in (None, *_OUTPUT_LIMITS) if all(fits(*each, limit) for each in free))
    return next(fitting, _OUTPUT_LIMITS[-1])


def _limit_set(planned: Planned) -> list[str]:
    requests, limit = filter(None, (planned.plan.control, planned.plan.edited)), planned.output_limit
    keys = {key for request in requests for key in calls.limit_for(planned.plan.api, request, limit)}
    return [f"Set '{key}' to {limit:,}, so that long replies cannot pass the cap." for key in sorted(keys)]


def _for_many(edits: Edits, cases: Sequence[Case], runs: Sequence[Run]) -> Edits:
    """A rewrite of a tool must not add it to the decisions that were never offered it."""
    offered = {name for case, run in zip(cases, runs, strict=True) for name in run.setup(run.step(case.step)).by_name}
    general = edits.general()
    if edits and not general:
        raise StudioError("This edit only changes messages of one transcript, so it cannot be applied to others.")
    if unknown := [n for n, e in edits.tools.items() if n not in offered and (not e or e.existing or e.merge_into)]:
        raise StudioError(f"The edit changes {unknown[0]}, which none of these decisions was offered.")
    return replace(general, tools={n: e and replace(e, existing=n in offered) for n, e in edits.tools.items()})


def _checked(planned: Planned, design: Design) -> Planned:
    expect = planned.case.expect
    if expect and expect.kind == "finding" and expect.subject not in rule_ids():
        raise StudioError(f"There is no rule called {expect.subject}. The rules: {', '.join(rule_ids())}.")
    if design.kind in ("across", "shadow") and design.edits and not planned.edits:
        raise StudioError("the edit changes nothing that they were offered.")
    if design.kind != "test" and expect and expect.tool and not any(map(planned.wanted_names, design.arms)):
        offered = ", ".join(list(planned.tools(design.arms[-1]))[:30])
        raise StudioError(f"The wanted tool, {expect.tool}, is not offered. These are: {offered}.")
    return planned


def _warnings(planned: Planned, design: Design) -> Iterable[str]:
    expect = planned.case.expect
    if expect and expect.tool:
        arm, wanted = design.arms[-1], planned.wanted_names(design.arms[-1])
        if expect.tool in planned.tools(arm).keys() - wanted:
            other = planned.recorded_names(arm, expect.tool)[0]
            yield f"The wanted {expect.tool} is the recorded tool, and not {other}, to which the edit gives its name."
        elif not wanted:
            yield f"{expect.tool} is wanted but not offered, so it cannot be chosen."
    if expect and expect.kind == "finding" and not _shows_finding(planned, expect.subject, design.max_steps):
        yield (
            f"The recording itself has no {expect.subject} finding within {figures.count(design.max_steps, 'step')} "
            "of here, so the control may pass as well. Start from a later decision, or add steps."
        )
    if expect and design.samples > 1 and planned.request(design.arms[-1]).get("temperature") == 0:
        yield "The temperature is 0, so equal answers will count as one observation."
    if to_json(planned.plan.edited) == to_json(planned.plan.control):
        yield "The edit changes nothing in the first request, so both arms send the same."


def _shows_finding(planned: Planned, rule: str, steps: int) -> bool:
    whole = planned.run.transcript
    end = min((decision.reply[0] for decision in planned.recording.later[steps:]), default=len(whole.messages))
    decisions = tuple(decision for decision in whole.decisions if decision.reply[1] <= end)
    so_far = replace(whole, messages=whole.messages[:end], decisions=decisions)
    return finds_from(Run(so_far), planned.decision.reply[0], rule, planned.settings)


def _estimate(planned: Planned, arm: Arm, max_steps: int) -> Spend:
    request, run, prices = planned.request(arm), planned.run, planned.settings.prices
    size, counter = planned.sizes[arm], estimator(planned.plan.api, request["model"])
    total, read_to = Spend(), planned.decision.reply[0]
    for decision in planned.recording.later[:max_steps] or [planned.decision]:
        between = run.messages[read_to : decision.reply[0]] if max_steps > 1 else ()
        size += sum(counter.message(message) for message in between if message.thread == decision.thread)
        written = sum(map(counter.message, run.messages[slice(*decision.reply)]))
        output, read_to = (decision.usage and decision.usage.output) or written or _TYPICAL_OUTPUT, decision.reply[0]
        total += calls.spend(request, Usage(size, output), prices)
    judging = Usage(size + output, _TYPICAL_JUDGEMENT)
    return total + calls.spend(request, judging, prices) if planned.is_judged else total


def _listed(names: Iterable[str]) -> str:
    return " and ".join(dict.fromkeys(map(str, names)))
