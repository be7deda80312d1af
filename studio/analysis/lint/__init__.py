"""Lint of tool definitions and the system prompt. Needs no database, tokenizer or model."""

from collections.abc import Callable, Iterable

from storage.model import SEVERITIES, Api, JsonObject, ToolSpec
from studio.analysis.lint import choice, parameters, provider_rules, safety
from studio.analysis.lint.evidence import Evidence
from studio.analysis.lint.subject import Hit, LintFinding, Subject, Tool

__all__ = ["CHECKS", "LintFinding", "lint"]

CHECKS: dict[str, Callable[[Subject], Iterable[Hit]]] = {
    "provider-mismatch": provider_rules.provider_mismatch,
    "confusable-tools": choice.confusable_tools,
    "weak-description": choice.weak_description,
    "vague-name": choice.vague_name,
    "too-many-tools": choice.too_many_tools,
    "endpoint-mirror": choice.endpoint_mirror,
    "mode-flag": choice.mode_flag,
    "unobtainable-id": parameters.unobtainable_id,
    "missing-enum": parameters.missing_enum,
    "loose-schema": parameters.loose_schema,
    "needless-optional": parameters.needless_optional,
    "query-language": parameters.query_language,
    "ambiguous-date": parameters.ambiguous_date,
    "unbounded-result": safety.unbounded_result,
    "unused-result-field": safety.unused_result_field,
    "unguarded-write": safety.unguarded_write,
    "unsandboxed-execution": safety.unsandboxed_execution,
    "permission-in-prompt": safety.permission_in_prompt,
    "high-temperature": safety.high_temperature,
}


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
        LintFinding(rule, hit.severity, hit.tools, hit.message, tuple(hit.transcripts))
        for rule, check in CHECKS.items()
        for hit in check(subject)
    ]
    return sorted(dict.fromkeys(findings), key=lambda finding: SEVERITIES.index(finding.severity))
