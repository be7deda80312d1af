"""Findings without a database."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from storage.model import SEVERITIES, JsonObject, Severity
from studio.cli.common import AsJson, ToolsFile, print_json, say, warn
from studio.cli.transcripts import Model, SystemFile, finding_json
from studio.intake.supplying import read_supplied
from studio.text.figures import count

if TYPE_CHECKING:
    from studio.intake.checking import Checked

app = typer.Typer()


@app.command()
def check(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files, folders or zips.")],
    tools: ToolsFile = None,
    system: SystemFile = None,
    model: Model = None,
    budget: Annotated[
        int | None, typer.Option(metavar="TOKENS", min=1, help="The budget of one tool result. [default: 4000]")
    ] = None,
    writes: Annotated[list[str] | None, typer.Option(metavar="TOOL", help="It changes things. Repeatable.")] = None,
    reads: Annotated[list[str] | None, typer.Option(metavar="TOOL", help="It changes nothing. Repeatable.")] = None,
    ignore: Annotated[list[str] | None, typer.Option(metavar="RULE", help="Skip this rule. Repeatable.")] = None,
    fail_on: Annotated[Severity | None, typer.Option(help="Exit with 1 on a finding this severe, or worse.")] = None,
    as_json: AsJson = False,
) -> None:
    """Find faults in transcripts. Uses no database and no model."""
    from importers.files import from_paths
    from studio.analysis.findings.catalogue import rules
    from studio.analysis.settings import AnalysisSettings
    from studio.intake.checking import check_files

    if unknown := set(ignore or ()) - rules().keys():
        raise typer.BadParameter(f"There is no rule {min(unknown)}. The rules are {', '.join(rules())}.")
    effects = dict.fromkeys(reads or (), False) | dict.fromkeys(writes or (), True)
    settings = AnalysisSettings(budget or AnalysisSettings().result_budget, writes=effects)
    results, reports = check_files(from_paths(paths), read_supplied(tools, system, model), settings, ignore or ())

    # A gate that read nothing must not pass.
    problems = [problem for report in reports for problem in report.problems]
    if not results and not problems:
        problems = [f"{paths[0]} holds no transcripts. For tool definitions, use studio lint."]
    if as_json:
        print_json([_as_json(result) for result in results])
    elif results:
        _print(results)
    for problem in problems:
        warn(problem)
    gate = SEVERITIES[: SEVERITIES.index(fail_on) + 1] if fail_on else ()
    if problems or any(finding.severity in gate for result in results for finding in result.findings):
        raise typer.Exit(1)


def _as_json(result: "Checked") -> JsonObject:
    return {
        "source_id": result.source_id,
        "file": result.file,
        "findings": [finding_json(finding) for finding in result.findings],
        "suspects": [suspect.message for suspect in result.suspects],
        "suspect_reasons": [suspect.reasons for suspect in result.suspects],
        "unchecked": result.unchecked,
    }


def _print(results: "list[Checked]") -> None:
    from studio.analysis.findings.catalogue import rules

    for result in results:
        if result.findings:
            say(" ".join(f"{result.file}: {result.source_id}".splitlines()))
        for finding in result.findings:
            where = f" (decision {finding.decisions[0]})" if finding.decisions else ""
            say(f"  {finding.severity:7}  {finding.rule}{where}: {' '.join(finding.message.split())}")
    for rule in dict.fromkeys(finding.rule for result in results for finding in result.findings):
        say(f"To fix {rule}: {rules()[rule].info.fix}")
    severities = Counter(finding.severity for result in results for finding in result.findings)
    totals = ", ".join(count(severities[severity], severity) for severity in SEVERITIES)
    say(f"{totals} in {count(len(results), 'transcript')}.")
    unchecked = Counter(entry for result in results for entry in result.unchecked.items())
    for (rule, why), transcripts in unchecked.most_common(12):
        say(f"Not fully checked for {rule} in {count(transcripts, 'transcript')}: {why}")
    if len(unchecked) > 12:
        say(f"--json gives {count(len(unchecked) - 12, 'more reason')}.")
    say("A run with no findings can still have failed: the rules see only certain faults of the interface.")
