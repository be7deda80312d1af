"""Looks after the database."""

from pathlib import Path
from typing import Annotated

import typer

from studio import figures
from studio.cli.common import AsJson, Db, Project, open_library, print_json, say, warn

app = typer.Typer()


@app.command()
def delete(
    ids: Annotated[list[str], typer.Argument(metavar="ID")], project: Project = "default", db: Db = None
) -> None:
    """Delete transcripts for good, with their replays and labels."""
    removed, copies = open_library(db).delete(ids)
    say(f"Deleted {figures.count(removed, 'transcript')}.")
    for copy in copies:
        warn(f"{copy} may still hold the text.")
    if not removed:
        warn("No transcript has any of these ids. `studio list` shows the ids.")


@app.command()
def verify(project: Project = "default", db: Db = None, as_json: AsJson = False) -> None:
    """Check that every context rebuilds to its digest."""
    from storage.model import StudioError
    from studio.verify import problems

    try:
        found = list(problems(open_library(db)))
    except StudioError as error:
        found = [str(error)]
    if as_json:
        print_json({"ok": not found, "problems": found})
    else:
        say("\n".join(found) or "Every context rebuilds to its digest.")
    if found:
        raise typer.Exit(1)


@app.command()
def backup(
    target: Annotated[Path, typer.Argument(metavar="FILE")], project: Project = "default", db: Db = None
) -> None:
    """Copy the whole database, even while it is in use."""
    open_library(db).backup(target)
    say(f"Copied to {target}.")
