"""Everything that is derived from a transcript on import."""

from storage.model import Analysis
from studio.analysis.costs.attribution import costs
from studio.analysis.findings import find
from studio.analysis.run import Run
from studio.analysis.settings import AnalysisSettings


def analyse(run: Run, settings: AnalysisSettings) -> Analysis:
    run_costs = costs(run, settings.prices)
    findings, unchecked = find(run, run_costs, settings)
    return Analysis(run_costs, tuple(findings), unchecked)
