"""Import, list and show."""

import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from storage.model import Finding, JsonObject, StudioError
from studio.cli import filters
from studio.cli.common import (
    AsJson,
    Db,
    Project,
    ToolsFile,
    open_library,
    print_json,
    print_json_list,
    print_table,
    say,
    warn,
)
from studio.cli.marks import OutcomeFrom, Tags, marking_of
from studio.intake.supplying import read_supplied
from studio.text import figures

if TYPE_CHECKING:
    from importers.report import FileReport
    from storage.listing import Filter
    from storage.marks import Marked
    from storage.tables.transcripts import TranscriptRow
    from studio.library import Library

app = typer.Typer()

SystemFile = Annotated[Path | None, typer.Option(metavar="FILE", help="A system prompt, for logs that lack one.")]
Model = Annotated[str | None, typer.Option(metavar="NAME", help="The model, for logs that do not name it.")]
TranscriptId = Annotated[str, typer.Argument(metavar="ID")]


@app.command("import")
def import_(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH", help="Files, folders or zips.")],
    tools: ToolsFile = None,
    system: SystemFile = None,
    model: Model = None,
    tags: Tags = None,
    outcome_from: OutcomeFrom = None,
    project: Project = "default",
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Import transcripts. Importing twice adds nothing."""
    from importers.files import from_paths
    from studio.intake.worker import helper_for

    def progress(reports: "list[FileReport]") -> None:
        if sys.stderr.isatty():
            print(f"{figures.count(sum(r.transcripts for r in reports), 'transcript')}…\r", end="", file=sys.stderr)

    marking = marking_of(tags, outcome_from)
    files = list(from_paths(paths))
    with helper_for(sum(file.size for file in files)) as helper:
        from studio.intake.ingest import import_files  # while the helper starts

        supplied = read_supplied(tools, system, model)
        library = open_library(db, reads=False)
        reports = import_files(library, files, project, supplied, progress, helper)
    if as_json:
        keys = (
            "path",
            "format",
            "status",
            "transcripts",
            "decisions",
            "tool_calls",
            "code_calls",
            "tool_results",
            "failed_calls",
            "messages",
            "warnings",
        )
        print_json({"files": [{key: getattr(report, key) for key in keys} for report in reports]})
    for report in () if as_json else reports:
        say(f"{report.path}: {report.status}{f' ({report.format}): {report.contents}' if report.contents else ''}")
        for message in report.messages:
            warn(f"  {message}")
        if report.status == "tools" and not tools:
            warn("  They were not attached. To supply them to logs that lack them, name this file with --tools.")
    for remark in marking.apply(library, [id for report in reports for id in report.transcript_ids]):
        warn(remark)
    if any(report.status in ("partial", "refused") for report in reports):
        raise typer.Exit(1)


@app.command()
def attach(
    ids: Annotated[list[str] | None, typer.Argument(metavar="ID", help="[default: the whole project]")] = None,
    tools: ToolsFile = None,
    system: SystemFile = None,
    model: Model = None,
    clear: Annotated[bool, typer.Option("--clear", help="Take off whatever was supplied before.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask before replacing what is attached.")] = False,
    project: Project = "default",
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Supply tools, a system prompt or a model name that logs lack.

    Runs whose calls mostly go to other tools are left out, unless their ids are given.
    """
    from storage import listing, transcripts
    from studio.intake.worker import helper_for_stored
    from studio.library import attaching

    if not (tools or system or model or clear):
        raise typer.BadParameter("Give --tools, --system, --model or --clear.")
    library = open_library(db, existing=True)
    if not (wanted := ids or listing.ids(library.db, listing.Filter(project))):
        raise StudioError(f"The project {project} has no transcripts. Check its name.")
    known, unknown = _sort_out(library, ids) if ids else (wanted, [])
    with helper_for_stored(library, known) as helper:
        chosen = attaching.targets(library, known, read_supplied(tools, system, model), anew=clear, worker=helper)
        if foreign := [target for target in chosen if not target.fits]:
            warn(f"The tools do not fit {attaching.misfit(foreign)}.")
        left_out = set() if ids else {target.id for target in foreign}
        if left_out:
            warn("Nothing was attached to those. To attach the tools to them all the same, give their ids.")
        chosen = [target for target in chosen if target.id not in left_out]
        if replaced := [target for target in chosen if target.replaces]:
            warn(f"This replaces {attaching.replacement(replaced)}.")
            if not yes and sys.stdin.isatty():
                typer.confirm("Replace it?", abort=True, err=True)
        attached = attaching.attach(library, chosen, helper)
    if passed_over := {target.id for target in chosen} - attached:
        warn(attaching.passed_over(len(passed_over)))
    if as_json:
        remaining = transcripts.taken_ids(library.db, known) - left_out - passed_over
        print_json({"transcripts": [name for name in known if name in remaining]})
    elif known:
        say(f"Updated {figures.count(len(attached), 'transcript')}. What a log records itself is never replaced.")
    if unknown:
        raise StudioError(f"There is no transcript {', '.join(unknown)}. `studio list` shows the ids.")
    if left_out.issuperset(known):
        raise typer.Exit(1)


def _sort_out(library: "Library", ids: list[str]) -> tuple[list[str], list[str]]:
    """The present ids of those that exist, and the ids that name nothing."""
    from storage import transcripts

    known, unknown = {}, []
    for name in ids:
        try:
            known[name] = transcripts.row(library.db, name).id
        except transcripts.NotFound:
            unknown.append(name)
    return list(dict.fromkeys(known.values())), unknown


def _listed(row: "TranscriptRow", marked: "Marked | None") -> JsonObject:
    from studio.marks import wording

    keys = (
        *("id", "source_id", "title", "format", "file", "model", "outcome", "decisions", "failed_calls", "tool_calls"),
        *("input_tokens", "output_tokens", "usage_complete", "input_tokens_estimated", "output_tokens_estimated"),
        *("carried_tokens", "copied_decisions", "cost_usd", "task", "seconds"),
    )
    estimated = row.cost_usd is not None and row.cost_is_estimate
    started = row.started_at and datetime.fromtimestamp(row.started_at, UTC).isoformat(timespec="seconds")
    others = {"cost_is_estimate": estimated, "started_at": started, "metadata": row.fields}
    return {key: getattr(row, key) for key in keys} | others | (wording.as_json(marked) if marked else {})


@app.command("list")
@filters.options
def list_(
    wanted: "Filter",
    limit: Annotated[int | None, typer.Option(metavar="N", min=1, help="List only the first N.")] = None,
    project: Project = "default",
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """List a project's transcripts in import order."""
    from storage import answers, listing, marks, paging

    def answered() -> "Iterator[tuple[TranscriptRow, JsonObject, Marked | None]]":
        for rows in paging.rows(library.db, wanted, limit and limit + 1):
            ids = [row.id for row in rows]
            asked, marked = answers.columns(library.db, project, ids), marks.of(library.db, ids) if as_json else {}
            yield from ((row, {name: asked[name][row.id] for name in asked}, marked.get(row.id)) for row in rows)

    library = open_library(db)
    filters.prepare(library, wanted, refresh=True)
    every = answered()
    listed = islice(every, limit)
    if as_json:
        print_json_list(_listed(row, marked) | {"answers": said} for row, said, marked in listed)
    elif first := next(listed, None):
        asked = list(first[1])
        print_table(
            ("id", "source id", "outcome", "started, UTC", "took", "decisions", "input", "cost", *asked, "title"),
            (
                (
                    r.id,
                    r.source_id[:24],
                    r.outcome or "-",
                    figures.started(r) or "-",
                    figures.duration(r.seconds) or "-",
                    r.decisions,
                    figures.input_tokens(r),
                    figures.cost(r),
                    *(said.get(name, "unasked") for name in asked),
                    r.title[:70],
                )
                for r, said, _ in chain([first], listed)
            ),
        )
    else:
        others = ", ".join(name for name in listing.projects(library.db) if name != project)
        hint = f" Other projects: {others}." if others else ""
        warn(f"No transcripts{' match' if wanted.narrows else ''} in the project {project}.{hint}")
    if next(every, None):
        warn(f"These are the first {limit:,}. There are more.")


def finding_json(finding: Finding) -> JsonObject:
    keys = ("rule", "severity", "decisions", "message", "tool", "repeats", "wasted_tokens", "wasted_usd")
    return {**{key: getattr(finding, key) for key in keys}, "message_indexes": finding.evidence}


@app.command()
def show(transcript_id: TranscriptId, project: Project = "default", db: Db = None, as_json: AsJson = False) -> None:
    """Show a transcript's decisions, costs and findings."""
    from storage import marks
    from studio.analysis.explain.spending import how_priced
    from studio.marks import wording

    library = open_library(db)
    opened = library.open(transcript_id)
    row, run, analysis, findings = opened.row, opened.run, opened.analysis, library.findings(opened)
    marked = marks.of(library.db, [row.id])[row.id]
    if as_json:
        calls = [
            {
                "number": decision.number,
                "step": decision.step,
                "fidelity": run.fidelity(decision),
                "gaps": run.gaps(decision),
                "supplied": run.supplied_parts(decision),
                "api": decision.api,
                "model": run.model(decision),
                "thread": run.transcript.threads[decision.thread].name,
                "message_index": decision.reply[0],
                "input_tokens": decision.usage and decision.usage.input,
                "output_tokens": decision.usage and decision.usage.output,
                "input_tokens_estimated": cost.estimate,
                "input_tokens_not_in_log": cost.unlogged,
                "cost_usd": cost.cost_usd,
                "cost_is_estimate": cost.cost_usd is not None and cost.is_estimate,
                "cost_remarks": cost.remarks or None,
                "error": decision.error,
            }
            for decision, cost in zip(run.transcript.decisions, analysis.costs.decisions, strict=True)
        ]
        keys = ("tool", "decision", "message_index", "tokens", "rereads", "carried_tokens", "cost_usd")
        details = {
            "decisions": [call for call in calls if call["error"] is None],
            "failed_calls": [call for call in calls if call["error"] is not None],
            "tool_results": [{key: getattr(result, key) for key in keys} for result in analysis.costs.results],
            "findings": [finding_json(finding) for finding in findings],
            "unchecked": analysis.unchecked,
            "notes": run.transcript.notes,
        }
        print_json(_listed(row, marked) | details)
        return

    say(row.title)
    facts = (
        row.outcome and f"{row.outcome} ({wording.outcome_origin(marked)})",
        row.model,
        figures.started(row) and f"{figures.started(row)} UTC",
        figures.duration(row.seconds),
        figures.count(row.decisions, "decision"),
        f"{figures.input_tokens(row)} tokens in",
        figures.cost(row),
        figures.copied(row),
    )
    say(" · ".join(filter(None, facts)))
    for key, mark in sorted(marked.standing().items()):
        if key != marks.OUTCOME:
            say(f"  {key}: {mark.value} (from {wording.origin(mark)})")
    for note in dict.fromkeys([*run.transcript.notes, *(gap for d in run.decisions for gap in run.gaps(d))]):
        say(f"  {note}")
    for sentence in how_priced(run, analysis.costs):
        say(f"  {sentence}")
    if supplied := dict.fromkeys(part for d in run.transcript.decisions for part in run.supplied_parts(d)):
        say(f"  Supplied by you, not in the log: {', '.join(supplied)}.")
    for decision in run.transcript.decisions:
        if decision.error is not None:
            say(f"  Call {decision.step}: {decision.error}")
    if costliest := sorted(analysis.costs.results, key=lambda result: -result.carried_tokens)[:10]:
        say("\nCostliest tool results (estimated)")
        print_table(
            ("decision", "tokens", "rereads", "carried", "cost", "tool"),
            (
                (
                    r.decision or "-",
                    f"{r.tokens:,}",
                    r.rereads,
                    f"{r.carried_tokens:,}",
                    figures.dollars(r.cost_usd),
                    r.tool,
                )
                for r in costliest
            ),
        )
    say("\nFindings" if findings else "\nNo rule fired. That does not mean the run is fine: read it.")
    for finding in findings:
        where = ", ".join(map(str, finding.decisions[:8])) or "-"
        say(f"  {finding.severity} {finding.rule}, decision {where}: {finding.message}")
    for rule, reason in analysis.unchecked.items():
        say(f"  could not check {rule}: {reason}")
