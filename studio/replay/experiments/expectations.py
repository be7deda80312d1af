"""The outcome that the user wants, stated before anything is sent."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from storage.model import Json, JsonObject, StudioError, to_json
from studio.analysis.findings.catalogue import rules
from studio.analysis.findings.running import analyse
from studio.analysis.run import Run
from studio.analysis.settings import AnalysisSettings

Kind: TypeAlias = Literal["tool", "none", "arguments", "valid", "finding", "rubric"]


def rule_ids() -> list[str]:
    return list(rules())


def finds_from(run: Run, first_message: int, rule: str, settings: AnalysisSettings) -> bool:
    """Whether anything from that message on takes part in a finding of the rule."""
    new = {decision.number for decision in run.decisions if decision.reply[0] >= first_message}
    found = [finding for finding in analyse(run, settings).findings if finding.rule == rule]
    return any(new.intersection(each.decisions) or max(each.evidence, default=-1) >= first_message for each in found)


class Call(NamedTuple):
    name: str
    arguments: Json
    problems: list[str]


@dataclass(frozen=True)
class Expectation:
    kind: Kind
    subject: str = ""  # the tool, the rule or the rubric
    arguments: JsonObject | None = None
    first_only: bool = False  # score the first call, as a test of tool choice does
    valid_only: bool = False  # a call that its schema refuses does not count

    def __post_init__(self) -> None:
        needs = {"tool": "tool", "arguments": "tool", "finding": "rule", "rubric": "rubric"}.get(self.kind)
        if needs and not self.subject.strip():
            raise StudioError(f"The wanted outcome needs a {needs}.")
        if self.kind == "arguments" and not (isinstance(self.arguments, dict) and self.arguments):
            raise StudioError('The wanted arguments must be a JSON object, such as {"order_id": "A100"}.')

    def __str__(self) -> str:
        return {
            "tool": f"calls {self.subject}{' with valid arguments' * self.valid_only}",
            "none": "calls no tool",
            "arguments": f"calls {self.subject} with {to_json(self.arguments)}",
            "valid": "makes only valid calls",
            "finding": f"has no {self.subject} finding",
            "rubric": f"passes the rubric “{self.subject}”, as judged by a model",
        }[self.kind]

    @property
    def tool(self) -> str | None:
        return self.subject if self.kind in ("tool", "arguments") else None

    def met_by(self, replies: Sequence[Sequence[Call]], names: Collection[str]) -> bool:
        """For the kinds that calls decide. `names` are what the wanted tool goes by in this arm."""
        calls = [call for reply in replies for call in reply]
        if self.kind == "none":
            return not replies[0]
        if self.kind == "valid":
            return not any(call.problems for call in calls)
        scored = replies[0][:1] if self.first_only else calls
        scored = [call for call in scored if call.name in names and not (self.valid_only and call.problems)]
        return any(not self.arguments or holds(call.arguments, self.arguments) for call in scored)


def holds(given: Json, wanted: Json) -> bool:
    """Whether `given` has everything in `wanted`. Objects may have more keys; "42" is not 42, nor true 1."""
    if isinstance(wanted, dict):
        return isinstance(given, dict) and all(k in given and holds(given[k], v) for k, v in wanted.items())
    if isinstance(wanted, list):
        same_length = isinstance(given, list) and len(given) == len(wanted)
        return same_length and all(holds(*pair) for pair in zip(given, wanted, strict=True))
    return bool(given == wanted) and isinstance(given, bool) == isinstance(wanted, bool)
