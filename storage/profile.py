"""How one transcript used its tools, as records."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from storage.model import Costs

Kind: TypeAlias = Literal["tool", "prompt", "list", "path", "writes", "opening"]


class Subject(NamedTuple):
    """A version of a tool, of the system prompt or of the tool list; a path of calls, the writes, or an opening.

    Definitions and prompts are known by their hash. Their text stays with the transcripts.
    """

    kind: Kind
    version: str  # empty for a tool whose definition is not in the log
    name: str = ""
    detail: str = ""  # JSON: the members of a list, the steps of a path, or the writes


@dataclass(slots=True)
class Use:
    decisions: int = 0
    calls: int = 0
    errors: int = 0
    checked: int = 0  # calls whose arguments could be checked
    invalid: int = 0
    carried_tokens: int = 0
    carried_usd: float | None = 0.0  # None without a price
    sizes: list[int] = field(default_factory=list)
    results: list[int] = field(default_factory=list)  # their positions in `Costs.results`


ToolProfile: TypeAlias = Mapping[Subject, Use]


def carried_usd(costs: Costs, results: list[int]) -> float | None:
    """What later calls paid to read these results. None without a price."""
    total = 0.0
    for position in results:
        if (usd := costs.results[position].cost_usd) is None:
            return None
        total += usd
    return total
