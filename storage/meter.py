"""What pricing needs of a transcript. It is stored beside the costs, so that a new price needs none of the text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from storage.model import Span, Usage, record


class Counts(NamedTuple):
    """The tokens of each message and each tool result, before reported usage has corrected them."""

    messages: list[int]
    results: list[int]


@record()
class MeteredCall:
    """A call that got a reply."""

    position: int  # in `Transcript.decisions`
    number: int | None
    model: str | None
    started_at: float | None
    context: Sequence[Span]
    usage: Usage  # what is priced: the reported usage, with estimates for whatever that lacks
    has_usage: bool  # the log has any
    is_reported: bool  # the log has all that its price rests on
    doubt: str  # what else makes its price an estimate


@dataclass(frozen=True, slots=True)
class Meter:
    calls: Sequence[MeteredCall]
    totals: tuple[Usage, Usage] | None  # the run's own total, and how much of it the calls report

    @property
    def models(self) -> set[str]:
        """Those whose prices count."""
        sides = [side.model for call in self.calls for side in call.usage.billing.side_calls]
        return set(filter(None, [call.model for call in self.calls] + sides))
