"""`studio contract`: tests live tools with no model."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from storage.model import StudioError, to_json
from studio.cli.common import (
    AsJson,
    Db,
    McpCommand,
    McpToken,
    McpVariables,
    Project,
    open_library,
    print_json,
    print_table,
    printable,
    say,
)
from studio.intake.supplying import read_text

if TYPE_CHECKING:
    from studio.replay.playback.contracts import Check

app = typer.Typer()


@app.command()
def contract(
    checks: Annotated[
        Path | None, typer.Argument(help="JSON Lines of your own checks. [default: from the schemas and transcripts]")
    ] = None,
    mcp: Annotated[str | None, typer.Option(metavar="URL", help="An MCP server. [default: those in Settings]")] = None,
    mcp_command: McpCommand = None,
    mcp_env: McpVariables = None,
    token_env: McpToken = None,
    python: Annotated[str | None, typer.Option(metavar="FILE[:NAME,...]", help="Python functions.")] = None,
    allow: Annotated[
        list[str] | None, typer.Option(metavar="TOOL", help="Approve the calls to a tool that may write.")
    ] = None,
    project: Project = "default",
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Test live tools with no model. A call that may write is asked about, or skipped with no terminal."""
    from studio.replay.playback import contracts, live_tools

    def approve(check: "Check") -> bool:
        question = printable(f"Call {check.tool}({to_json(check.arguments)})? It may change real data.")
        return check.tool in (allow or ()) or (sys.stdin.isatty() and typer.confirm(question, err=True))

    written = contracts.from_lines(read_text(checks), str(checks)) if checks else None
    library = open_library(db)
    named: dict[live_tools.Kind, str | None] = {"mcp-url": mcp, "mcp-command": mcp_command, "python": python}
    sources = [
        live_tools.Source(kind, target, token_env, variables=tuple(mcp_env or ()))
        for kind, target in named.items()
        if target
    ]
    if not (live := live_tools.connect(library.db, project, sources)):
        raise StudioError("No live tools are on. Give --mcp, --mcp-command or --python, or add some in Settings.")
    with live:
        results = list(contracts.run_checks(live, written or contracts.from_project(library, project, live), approve))
    counts = contracts.counts(results)
    if as_json:
        rows = [asdict(r.check) | {"status": r.status, "reason": r.reason, "result": r.result} for r in results]
        print_json({"checks": rows} | {str(status): number for status, number in counts.items()})
    else:
        print_table(
            ("Tool", "Check", "Status", "Why"), [(r.check.tool, r.check.title, r.status, r.reason) for r in results]
        )
        say(", ".join(f"{number} {status}" for status, number in counts.items()))
    if not counts["passed"] and not counts["failed"]:
        raise StudioError("No check ran. Approve tools with --allow, or mark those that only read in Settings.")
    raise typer.Exit(bool(counts["failed"]))
