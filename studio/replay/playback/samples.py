"""What is kept of a sample besides its journal: enough to count it, so that results load without the replies."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from studio.jobs.budget import Spend

Arm: TypeAlias = Literal["control", "edited"]
# A "partial" sample has more to send, a "waiting" one needs a tool result, and a "failed" one got no answer.
State: TypeAlias = Literal["partial", "waiting", "done", "failed"]

NO_TOOL = "(no tool)"


@dataclass(slots=True)
class Sample:
    state: State = "partial"
    ending: str = ""  # why it ended or waits, or the provider's error
    met: bool | None = None  # None with no wanted outcome
    reason: str = ""  # the judge's
    choice: str | None = None  # the first tool called
    recorded_choice: str | None = None  # the same, by the name that it had before the edit
    answer: str = ""  # the first reply, in a line
    steps: int = 0
    calls: int = 0
    invalid_calls: int = 0
    problems: list[str] = field(default_factory=list)  # of its first invalid call
    unanswered: bool = False  # it was scored on findings, and its last call has no result to show one
    on_path: bool = True
    repeat_key: str = ""  # set at temperature 0, where samples with equal keys are one observation
    question: list[str] = field(default_factory=list)  # a waiting call's recorded name, arguments and key
    input_tokens: int = 0
    output_tokens: int = 0
    estimated: bool = False  # some reply came without usage
    # These include judging and simulating.
    spent_usd: float = 0.0
    unpriced_tokens: int = 0
    unknown_usd: float = 0.0  # besides, the most that calls with no bill can have cost
    unknown_tokens: int = 0
    dearest_usd: float = 0.0  # of its calls, so that a resumed job knows what one can cost
    dearest_tokens: int = 0

    @property
    def spent(self) -> Spend:
        return Spend(self.spent_usd, self.unpriced_tokens)
