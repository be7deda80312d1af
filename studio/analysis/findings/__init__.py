"""Rules that point at what is wrong with the interface that a model was given."""

from storage.model import Costs, Finding
from studio.analysis.run import Run
from studio.analysis.settings import AnalysisSettings


def find(run: Run, costs: Costs, settings: AnalysisSettings) -> tuple[list[Finding], dict[str, str]]:
    """The findings in timeline order, and for each rule that could not check, why."""
    return [], {}
