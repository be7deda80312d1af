"""Rules that point at what is wrong with the interface that a model was given."""

from typing import TYPE_CHECKING

from storage.model import SEVERITIES, Costs, Finding
from studio.analysis.findings.catalogue import RULES, load_plugins, rule

if TYPE_CHECKING:
    from studio.analysis.run import Run
    from studio.analysis.settings import AnalysisSettings

__all__ = ["RULES", "find", "rule"]


def find(run: "Run", costs: Costs, settings: "AnalysisSettings") -> tuple[list[Finding], dict[str, str]]:
    """The findings in timeline order, and for each rule that could not check, why."""
    from studio.analysis.findings.scan import Scan

    load_plugins()
    scan = Scan(run, costs, settings)
    for scan.rule in RULES.values():
        if scan.rule.reads_results and scan.steps and not run.answers:
            scan.cannot_check("The log has no tool results.")
        try:
            found = list(scan.rule.check(scan))
            if not all(isinstance(finding, Finding) and finding.severity in SEVERITIES for finding in found):
                raise TypeError("it must yield only what scan.finding() returns, as an error, a warning or a note")
            scan.findings += found
        except Exception as error:  # users add rules, and a fault in one must not cost the transcript
            scan.cannot_check(f"The rule failed: {type(error).__name__}: {str(error)[:200]}")
    ordered = sorted(scan.findings, key=lambda finding: (finding.evidence[:1], SEVERITIES.index(finding.severity)))
    return ordered, scan.unchecked
