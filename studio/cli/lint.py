"""Lint of tool definitions."""

from pathlib import Path
from typing import Annotated

import typer

from storage.model import SEVERITIES, Api, Severity, StudioError
from studio.cli.common import AsJson, McpCommand, McpToken, McpVariables, print_json, say, warn
from studio.intake.supplying import is_code, read_supplied
from studio.text.figures import count

app = typer.Typer()


@app.command()
def lint(
    places: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="FILE|URL",
            help="Tool lists, request bodies, Python files or MCP servers. Transcripts add evidence.",
        ),
    ] = None,
    tools: Annotated[str | None, typer.Option(metavar="FILE|URL", help="Tools, for logs that lack them.")] = None,
    mcp_command: McpCommand = None,
    mcp_env: McpVariables = None,
    token_env: McpToken = None,
    system: Annotated[Path | None, typer.Option(metavar="FILE", help="The system prompt.")] = None,
    api: Annotated[
        Api | None,
        typer.Option(help="The API that the tools are sent to. [default: the one whose shape they have]"),
    ] = None,
    ignore: Annotated[list[str] | None, typer.Option(metavar="RULE", help="Skip this rule. Can be repeated.")] = None,
    defaults: Annotated[bool, typer.Option("--defaults", help="Also report parameters with a default.")] = False,
    fail_on: Annotated[Severity | None, typer.Option(help="Exit with 1 on a finding this severe, or worse.")] = None,
    as_json: AsJson = False,
) -> None:
    """Find faults in tool definitions and the system prompt. Uses no database and no model."""
    from dataclasses import asdict, replace

    from importers.files import from_paths
    from importers.report import FileReport
    from studio.analysis.lint.catalogue import RULES
    from studio.analysis.lint.targets import lint_all, read_targets

    if unknown := set(ignore or ()) - RULES.keys():
        raise typer.BadParameter(f"There is no rule {min(unknown)}. The rules are {', '.join(RULES)}.")
    if not places and not mcp_command:
        raise typer.BadParameter("Name a file or an MCP server to lint.")
    places = places or []
    paths = [Path(place) for place in places if not is_code(place)]
    supplied = read_supplied(None, system)
    from_code = []
    if tools or mcp_command or len(paths) < len(places):
        from studio.replay.suites import tool_sources

        from_code = [tool_sources.read(place, token_env) for place in places if is_code(place)]
        from_code += [tool_sources.started_by(mcp_command, mcp_env or (), token_env)] if mcp_command else []
        supplied = replace(supplied, tools=tool_sources.read(tools, token_env) if tools else ())
    reports: list[FileReport] = []
    targets, evidence = read_targets(list(from_paths(paths)), supplied, reports, from_code)
    problems = [problem for report in reports for problem in report.problems]
    if not targets:
        cause = problems[0] if problems else f"{paths[0]} holds no tool definitions."
        raise StudioError(f"{cause} Lint takes an OpenAI, Anthropic or MCP tool list; add one with --tools.")
    found = lint_all([replace(target, api=api or target.api) for target in targets], evidence, defaults=defaults)
    found = [finding for finding in found if finding.rule not in (ignore or ())]

    for problem in problems:
        warn(problem)
    if as_json:
        print_json([asdict(finding) for finding in found])
    else:
        for finding in found:
            say(f"{finding.severity:7}  {finding.rule}: {finding.message}")
        totals = ", ".join(count(sum(f.severity == severity for f in found), severity) for severity in SEVERITIES)
        checked = count(len({version for target in targets for version in target.key}), "tool")
        seen = f", with evidence from {count(evidence.transcripts, 'transcript')}" if evidence.transcripts else ""
        say(f"{totals} in {checked}{seen}.")
        if all(target.system is None for target in targets):
            say("The system prompt was not checked. Add it with --system.")
    gate = SEVERITIES[: SEVERITIES.index(fail_on) + 1] if fail_on else ()
    if problems or any(finding.severity in gate for finding in found):
        raise typer.Exit(1)
