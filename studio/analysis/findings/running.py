"""Runs rules on one transcript. No rule sees what another found, so any of them can run again alone."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from storage.model import SEVERITIES, Analysis, Costs, Finding
from storage.scans import Status
from studio.analysis.costs.attribution import costs
from studio.analysis.findings.catalogue import rules
from studio.analysis.findings.registry import Rule
from studio.analysis.findings.scan import Scan
from studio.analysis.run import Run
from studio.analysis.settings import AnalysisSettings


class RuleResult(NamedTuple):
    status: Status
    reason: str
    findings: list[Finding]


def analyse(run: Run, settings: AnalysisSettings) -> Analysis:
    """With every rule, for a run that is not stored."""
    run_costs = costs(run, settings.prices)
    results = run_rules(rules(), run, run_costs, settings)
    findings = priced_in_order([finding for result in results.values() for finding in result.findings], run, run_costs)
    return Analysis(run_costs, findings, {id: r.reason for id, r in results.items() if r.status != "checked"})


def run_rules(
    chosen: Mapping[str, Rule], run: Run, run_costs: Costs, settings: AnalysisSettings
) -> dict[str, RuleResult]:
    if not chosen:
        return {}
    scan = Scan(run, run_costs, settings)
    return {id: _run_rule(rule, scan) for id, rule in chosen.items()}


def _run_rule(rule: Rule, scan: Scan) -> RuleResult:
    scan.rule, scan.unchecked_reason = rule.info, None
    if rule.needs_results and scan.steps and not scan.run.answers:
        scan.cannot_check("The log has no tool results.")
    try:
        found = list(rule.check(scan))
        if not all(_is_finding_of(rule, each, scan.run) for each in found):
            raise TypeError("it must yield only what scan.finding() returns, as an error, a warning or a note")
    except Exception as error:  # users add rules, and a fault in one must not cost the transcript
        return RuleResult("failed", f"The rule failed: {type(error).__name__}: {str(error)[:200]}", [])
    if scan.unchecked_reason is None:
        return RuleResult("checked", "", found)
    return RuleResult("unchecked", scan.unchecked_reason, found)


def _is_finding_of(rule: Rule, found: object, run: Run) -> bool:
    return (
        isinstance(found, Finding)
        and found.rule == rule.info.id
        and found.severity in SEVERITIES
        and isinstance(found.tool, str | None)
        and all(type(number) is int for number in found.decisions)
        and all(type(index) is int and 0 <= index < len(run.messages) for index in found.evidence)
    )


def priced_in_order(findings: Iterable[Finding], run: Run, run_costs: Costs) -> tuple[Finding, ...]:
    """In timeline order, each with the price of the decisions that it calls wasted."""
    ordered = sorted(findings, key=lambda each: (each.evidence[:1], SEVERITIES.index(each.severity), each.rule))
    if not any(finding.wasted_decisions for finding in ordered):
        return tuple(ordered)
    pairs = zip(run.transcript.decisions, run_costs.decisions, strict=True)
    price_of = {decision.number: cost.cost_usd for decision, cost in pairs}
    return tuple(with_waste_priced(finding, price_of) if finding.wasted_decisions else finding for finding in ordered)


def with_waste_priced(finding: Finding, price_of: Mapping[int | None, float | None]) -> Finding:
    """`price_of` is by decision number."""
    prices = [price_of.get(number) for number in finding.wasted_decisions]
    return replace(finding, wasted_usd=None if None in prices else sum(filter(None, prices), 0.0))
