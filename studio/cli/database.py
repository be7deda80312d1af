"""Looks after the database."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from storage.model import StudioError
from studio.cli.common import AsJson, Db, Project, open_library, print_json, say, warn
from studio.text import figures

app = typer.Typer()


@app.command()
def delete(
    ids: Annotated[list[str], typer.Argument(metavar="ID")],
    project: Annotated[str | None, typer.Option(metavar="NAME", help="Refuse ids of any other project.")] = None,
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Delete transcripts for good, with their replays and labels."""
    from storage import aliases, listing, replays

    library = open_library(db, existing=True)
    current = {name: aliases.current_id(library.db, name) for name in ids}
    projects = [project] if project else listing.projects(library.db)
    known = {id for name in projects for id in listing.ids(library.db, listing.Filter(name, ids=(*ids,), replays=True))}
    touched = replays.touched_by_deleting(library.db, known)
    for sentence in touched.sentences():
        warn(sentence)
    # Even with nothing to remove: this finishes a deletion that was interrupted.
    removed, copies = library.delete(known)
    unknown = [name for name in ids if current[name] not in known]
    if as_json:
        print_json({"deleted": removed, "unknown": unknown, "copies": copies, "touched": asdict(touched)})
    else:
        say(f"Deleted {figures.count(removed, 'transcript')}.")
    for copy in copies:
        warn(f"{copy} may still hold the text.")
    if unknown:
        where = f" in the project {project}" if project else ""
        raise StudioError(f"There is no transcript {', '.join(unknown)}{where}. `studio list` shows the ids.")


@app.command()
def verify(project: Project = "default", db: Db = None, as_json: AsJson = False) -> None:
    """Check that every context rebuilds to its digest."""
    from studio.library.verify import problems

    try:
        found = list(problems(open_library(db, existing=True)))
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
    target: Annotated[Path, typer.Argument(metavar="FILE")],
    project: Project = "default",
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Copy the whole database, even while it is in use."""
    open_library(db, existing=True).backup(target)
    if as_json:
        print_json({"path": str(target)})
    else:
        say(f"Copied to {target}.")
