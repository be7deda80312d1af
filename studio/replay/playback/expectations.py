"""The outcome that the user wants, stated before anything is sent."""

from dataclasses import dataclass

from storage.model import Json, JsonObject, StudioError, to_json
from studio.analysis.findings.catalogue import rules

_SHOWN_VALUE_CHARS = 80


def rule_ids() -> list[str]:
    return list(rules())


@dataclass(frozen=True)
class WantedCall:
    tool: str
    arguments: JsonObject | None = None  # the call has at least these

    def __post_init__(self) -> None:
        if not self.tool.strip():
            raise StudioError("The wanted outcome needs a tool.")
        if self.arguments is not None and not (isinstance(self.arguments, dict) and self.arguments):
            raise StudioError('The wanted arguments must be a JSON object, such as {"order_id": "A100"}.')

    def __str__(self) -> str:
        return f"{self.tool} with {to_json(self.arguments)}" if self.arguments else self.tool


@dataclass(frozen=True)
class Expectation:
    """All that is given must hold. With nothing given, it only asks for valid calls."""

    calls: tuple[WantedCall, ...] = ()  # in one reply
    no_call: bool = False
    no_question: bool = False
    no_finding: str | None = None  # a rule
    rubric: str | None = None
    as_recorded: bool = False  # nobody stated the call, so only the recorded arguments are known to be right

    def __post_init__(self) -> None:
        for needed, given in (("rule", self.no_finding), ("rubric", self.rubric)):
            if given is not None and not given.strip():
                raise StudioError(f"The wanted outcome needs a {needed}.")
        if self.calls and self.no_call:
            raise StudioError("The wanted outcome cannot be both a call and no call.")

    @classmethod
    def call(cls, tool: str, arguments: JsonObject | None = None) -> "Expectation":
        return cls((WantedCall(tool, arguments),))

    def __str__(self) -> str:
        at_once = " at once" if len(self.calls) > 1 else " as recorded" if self.as_recorded else ""
        parts = (
            self.calls and f"calls {' and '.join(map(str, self.calls))}{at_once}",
            self.no_call and "calls no tool",
            self.no_question and "asks no question",
            self.no_finding and f"has no {self.no_finding} finding",
            self.rubric and f"passes the rubric “{self.rubric}”, as judged by a model",
        )
        return ", and ".join(part for part in parts if isinstance(part, str)) or "makes only valid calls"

    @property
    def tool(self) -> str | None:
        """The first that is wanted."""
        return self.calls[0].tool if self.calls else None


def mismatch(given: Json, wanted: Json, path: str = "") -> str | None:
    """Names the first value of `wanted` that `given` lacks. Objects may have more keys; "42" is not 42, nor true 1."""
    if isinstance(wanted, dict) and isinstance(given, dict):
        for key, value in wanted.items():
            place = f"{path}.{key}" if path else key
            if found := mismatch(given[key], value, place) if key in given else f"{place} is missing":
                return found
        return None
    if isinstance(wanted, list) and isinstance(given, list):
        if len(given) != len(wanted):
            return f"{path} has a length of {len(given)}, not {len(wanted)}"
        found_in_items = (mismatch(*pair, f"{path}[{at}]") for at, pair in enumerate(zip(given, wanted, strict=True)))
        return next(filter(None, found_in_items), None)
    if given == wanted and isinstance(given, bool) == isinstance(wanted, bool):
        return None
    return f"{path or 'the input'} is {_contrasted(to_json(given), to_json(wanted))}"


def _contrasted(given: str, wanted: str) -> str:
    """Long values are shown from just before the place where they part."""
    shared = next((at for at, (a, b) in enumerate(zip(given, wanted, strict=False)) if a != b), 0)
    start = shared - 20 if shared > _SHOWN_VALUE_CHARS - 20 else 0
    stop = start + _SHOWN_VALUE_CHARS
    return ", not ".join(f"{'…' * bool(start)}{text[start:stop]}{'…' * (len(text) > stop)}" for text in (given, wanted))
