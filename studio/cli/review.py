"""Review sessions."""

import io
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from storage.model import StudioError
from studio.cli.common import AsJson, Db, Project, open_library, print_json, print_table, say, warn
from studio.intake.supplying import read_text
from studio.text import figures

if TYPE_CHECKING:
    from storage.review import Review
    from studio.library import Library

app = typer.Typer()
commands = typer.Typer(help="Read transcripts as a team, and rank what to fix.", no_args_is_help=True)
app.add_typer(commands, name="review")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The session.")]
Reviewer = Annotated[str, typer.Argument(metavar="REVIEWER")]


def _session(name: str, project: str, db: Path | None) -> "tuple[Library, Review]":
    from storage import review

    library = open_library(db)
    return library, review.find(library.db, project, name)


def _print_status(review: "Review", as_json: bool, *, with_ids: bool = False) -> None:
    from studio.review import progress

    shares = progress.shares(review)
    if as_json:
        people = [asdict(share) | {"transcripts": review.queue(share.id)} for share in shares]
        drawn = review.row.model_dump(include={"name", "draw", "seed", "population"})
        print_json(drawn | {"transcripts": list(review.items), "reviewers": people})
        return
    size, row = figures.count(len(review.items), "transcript"), review.row
    source = f" of {row.population:,} in {row.scope}, seed {row.seed}" if row.population else ""
    say(f"{row.name}: {size}{source}")
    header = ["Reviewer", "Read", "Dealt", "Transcripts"][: 4 if with_ids else 3]
    rows = [(f"{s.name} (away)" if s.away else s.name, s.done, s.dealt, " ".join(review.queue(s.id))) for s in shares]
    print_table(header, [cells[: len(header)] for cells in rows])


@commands.command()
def create(
    name: Name,
    reviewers: Annotated[str, typer.Option(metavar="A,B", help="Their names.")],
    size: Annotated[int, typer.Option(metavar="N", min=1)] = 50,
    overlap: Annotated[float, typer.Option(metavar="X", min=0, max=1, help="The share that two people read.")] = 0.2,
    seed: Annotated[int | None, typer.Option(metavar="N", help="The same seed gives the same draw.")] = None,
    draw: Annotated[Literal["random", "failures", "spread"], typer.Option(help="Random gives estimates.")] = "random",
    since: Annotated[str | None, typer.Option(metavar="NAME", help="Only runs imported after that session.")] = None,
    search: Annotated[str, typer.Option(metavar="TEXT", help="Only runs with these words.")] = "",
    rule: Annotated[str | None, typer.Option(metavar="NAME", help="Only runs with this finding.")] = None,
    tool: Annotated[str | None, typer.Option(metavar="NAME", help="Only runs that call this tool.")] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="Only runs of this model.")] = None,
    project: Project = "default",
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Draw transcripts and deal them to reviewers."""
    from storage.listing import Filter
    from storage.review import find
    from studio.review import sessions

    database, source = open_library(db).db, Filter(project, search, rule=rule, tool=tool, model=model)
    earlier = find(database, project, since).row if since else None
    review = sessions.create(
        database, name, reviewers.split(","), source, size=size, overlap=overlap, draw=draw, seed=seed, since=earlier
    )
    if len(review.items) < size:
        warn(f"There are only {len(review.items):,} to draw from, so the session holds them all.")
    _print_status(review, as_json)
    if not as_json:
        say("Next: `studio serve` on one laptop, or `studio serve --share` for a link each.")


@commands.command()
def status(name: Name, project: Project = "default", db: Db = None, as_json: AsJson = False) -> None:
    """Show who reads what, and how far they are."""
    _print_status(_session(name, project, db)[1], as_json, with_ids=True)


@commands.command()
def join(name: Name, reviewer: Reviewer, project: Project = "default", db: Db = None, as_json: AsJson = False) -> None:
    """Add a reviewer, who takes an even share of what is unread."""
    from studio.review import sessions

    library, review = _session(name, project, db)
    _print_status(sessions.join(library.db, review, reviewer.split(",")), as_json)


@commands.command()
def away(name: Name, reviewer: Reviewer, project: Project = "default", db: Db = None, as_json: AsJson = False) -> None:
    """Deal an absent reviewer's unread share to the others."""
    from studio.review import sessions

    library, review = _session(name, project, db)
    _print_status(sessions.excuse(library.db, review, reviewer), as_json)


@commands.command()
def link(name: Name, reviewer: Reviewer, project: Project = "default", db: Db = None) -> None:
    """Print a reviewer's new link. Their old one stops working."""
    from storage import review_links
    from studio.review import sessions

    library, review = _session(name, project, db)
    say(review_links.invite(library.db, sessions.member(review, reviewer).id))


@commands.command()
def revoke(name: Name, reviewer: Reviewer, project: Project = "default", db: Db = None) -> None:
    """End a reviewer's link at once. Their labels stay."""
    from storage import review_links
    from studio.review import sessions

    library, review = _session(name, project, db)
    person = sessions.member(review, reviewer)
    review_links.revoke(library.db, person.id)
    say(f"{person.name} has no link to {review.row.name} now.")


@commands.command()
def bundle(name: Name, reviewer: Reviewer, project: Project = "default", db: Db = None) -> None:
    """Print a reviewer's share as a bundle. It is for `studio import` on a machine with no shared network."""
    from studio.export import review_share
    from studio.review import sessions

    library, review = _session(name, project, db)
    sys.stdout.buffer.writelines(review_share.lines(library, review, sessions.member(review, reviewer)))


@commands.command()
def load(
    name: Name,
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask before replacing answers.")] = False,
    project: Project = "default",
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Load labels from CSV. Columns: transcript, reviewer, verdict; first_bad_step, cause, note, newcomer, tool."""
    from studio.review import sheet

    text = read_text(file)
    library, review = _session(name, project, db)
    try:
        replaced = sheet.replacements(library, review, text)
        for one in replaced:
            warn(f"{one.transcript}, {one.reviewer}: {one.column} {one.old!r} becomes {one.new!r}.")
        if replaced and not yes and sys.stdin.isatty():
            typer.confirm(f"Replace {figures.count(len(replaced), 'answer')}?", abort=True, err=True)
        loaded = sheet.load(library, review, text)
    except StudioError as error:
        raise StudioError(f"{file}: {error}") from None
    if as_json:
        print_json(asdict(loaded) | {"replaced": [*map(asdict, replaced)]})
    else:
        say(loaded.summary)


@commands.command()
def report(
    name: Name,
    format: Annotated[Literal["markdown", "html", "csv"], typer.Option(help="CSV holds the labels.")] = "markdown",
    since: Annotated[str | None, typer.Option(metavar="NAME", help="An earlier session to compare with.")] = None,
    since_project: Annotated[str | None, typer.Option(metavar="NAME", help="Its project, if another.")] = None,
    url: Annotated[str, typer.Option("--url", metavar="URL", help="The studio, for links.")] = "http://localhost:8501",
    project: Project = "default",
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Print the ranked causes, the agreement and the evidence."""
    from storage.review import find
    from studio.export import review_report
    from studio.review import comparison
    from studio.review.report import build

    library, review = _session(name, project, db)
    compared = None
    if since:
        earlier = find(library.db, since_project or project, since)
        comparison.check_order(library.db, earlier.row, review.row)
        compared = comparison.compare(earlier, review)
    if as_json:
        print_json(build(library, review).as_json() | ({"comparison": asdict(compared)} if compared else {}))
        return
    write = review_report.html if format == "html" else review_report.markdown
    if format == "csv":
        text = review_report.labels_csv(library, review)
    else:
        text = write(library, build(library, review), compared, url)
    if sys.stdout.isatty():
        say(text.replace("\r\n", "\n").rstrip())
        return
    if isinstance(sys.stdout, io.TextIOWrapper):  # a file is UTF-8 whatever the locale
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    # Excel reads UTF-8 only after a byte order mark, which other programs do better without.
    sys.stdout.write("\ufeff" * (format == "csv" and not text.isascii()) + text)


@commands.command()
def delete(
    name: Name,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    project: Project = "default",
    db: Db = None,
) -> None:
    """Delete a session with its labels and links. The transcripts stay."""
    from storage.review import remove

    library, review = _session(name, project, db)
    if not yes:
        typer.confirm(f"Delete this session and its {figures.count(len(review.labels), 'label')}?", abort=True)
    remove(library.db, review.row.id)
    say(f"Deleted {review.row.name}.")
