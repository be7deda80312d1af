"""Exports, and the request body of one decision."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from storage.model import StudioError
from studio.cli import filters
from studio.cli.common import Db, Project, open_library, print_json, warn, write_file
from studio.export import Table
from studio.export.formats import SUFFIXES, Format
from studio.providers import ReplayApi
from studio.text import figures

if TYPE_CHECKING:
    from storage.listing import Filter

app = typer.Typer()

AlwaysJson = Annotated[bool, typer.Option("--json", hidden=True)]


@app.command()
def context(
    transcript_id: Annotated[str, typer.Argument(metavar="ID")],
    step: Annotated[str, typer.Argument(metavar="N", help="A decision's number, or a failed call's step, such as f1.")],
    api: Annotated[ReplayApi | None, typer.Option(help="Translate it to this API.")] = None,
    project: Project = "default",
    db: Db = None,
    as_json: AlwaysJson = False,
) -> None:
    """Print the request body of a decision, as JSON."""
    run = open_library(db).open(transcript_id).run
    decision = run.step(step)
    request, remarks = run.request(decision), list[str](run.gaps(decision))
    if api and api != decision.api:
        from studio.replay.planning.plan import translated

        request, changes = translated(run, decision, api)
        remarks += changes
    for remark in dict.fromkeys(remarks):
        warn(remark)
    print_json(request)


@app.command()
@filters.options
def export(
    wanted: "Filter",
    ids: Annotated[list[str] | None, typer.Argument(metavar="ID", help="[default: the whole project]")] = None,
    format: Annotated[Format | None, typer.Option(help="[default: as --output is named, else bundle]")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "--out", "-o", metavar="FILE", help="[default: standard output]")
    ] = None,
    table: Annotated[Table, typer.Option(help="The table, for csv and parquet.")] = "transcripts",
    failed_calls: Annotated[bool, typer.Option("--failed-calls", help="In requests, add calls with no reply.")] = False,
    keep_keys: Annotated[bool, typer.Option("--keep-keys", help="Do not mask text that looks like a key.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace the --output file if it exists.")] = False,
    project: Project = "default",
    db: Db = None,
    as_json: AlwaysJson = False,
) -> None:
    """Export transcripts. Every format but requests masks text that looks like a key."""
    from storage import listing, transcripts
    from studio.export import formats
    from studio.export.masking import Masker
    from studio.intake.worker import helper_for_stored

    named = (
        name for name, suffix in SUFFIXES.items() if output and output.suffix.lower() == suffix and name != "requests"
    )
    format = format or next(named, "bundle")
    if format == "parquet" and not output and sys.stdout.isatty():
        raise typer.BadParameter("Parquet is not text. Give --output FILE.")
    library = open_library(db)
    filters.prepare(library, wanted)
    ids = list(dict.fromkeys(transcripts.row(library.db, id).id for id in ids or ()))
    if wanted.narrows:
        if not (ids := listing.ids(library.db, replace(wanted, ids=tuple(ids) or None, replays=bool(ids)))):
            raise StudioError(f"No transcript in the project {project} matches. Try the filters with `studio list`.")
    elif not (ids := ids or listing.ids(library.db, listing.Filter(project, replays=format == "bundle"))):
        raise StudioError(f"The project {project} has no transcripts. Import some, or name another with --project.")
    if output and output.exists() and output.samefile(library.db.path):
        raise StudioError(f"{output} is the studio's database. Export to another file.")
    if output and output.is_file() and output.stat().st_size and not force:
        raise StudioError(f"{output} exists. Name another file, or replace it with --force.")
    masker = None if keep_keys else Masker()
    with helper_for_stored(library, ids if format in formats.SHARED else []) as helper:
        chunks = formats.export(library, ids, format, masker, table=table, failed_calls=failed_calls, worker=helper)
        if output:
            write_file(output, chunks)
            warn(f"Wrote {figures.count(len(ids), 'transcript')} to {output} as {format}.")
        else:
            sys.stdout.buffer.writelines(chunks)
    if masker and masker.notice:
        warn(masker.notice)
