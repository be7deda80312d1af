"""What a project can tell the analysis."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from studio.analysis.costs.prices import Rates


@dataclass(frozen=True)
class AnalysisSettings:
    result_budget: int = 4000  # tokens
    tool_budgets: Mapping[str, int] = field(default_factory=dict)
    writes: Mapping[str, bool] = field(default_factory=dict)  # overrides the guess at which tools change things
    prices: Mapping[str, Rates] = field(default_factory=dict)
