"""Runs the lint rules on one tool list."""

from collections.abc import Iterable

from storage.model import SEVERITIES, Api, JsonObject, ToolSpec
from studio.analysis.lint.catalogue import RULES
from studio.analysis.lint.observed import Evidence
from studio.analysis.lint.subject import LintFinding, Subject, Tool


def lint(
    tools: Iterable[ToolSpec],
    system: str | None = None,
    api: Api | None = None,
    request: JsonObject | None = None,
    evidence: Evidence | None = None,
    *,
    defaults: bool = False,
) -> list[LintFinding]:
    """The findings, most severe first. Without `api`, each definition's own shape says which API it is for.

    `defaults` opts in to the advice on schema defaults, on which practitioners disagree.
    """
    subject = Subject([Tool(spec) for spec in tools], system, api, request or {}, evidence or Evidence(), defaults)
    findings = [
        LintFinding(name, hit.severity, hit.tools, hit.message, tuple(hit.transcripts))
        for name, rule in RULES.items()
        for hit in rule.check(subject)
    ]
    return sorted(dict.fromkeys(findings), key=lambda finding: SEVERITIES.index(finding.severity))
