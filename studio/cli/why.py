"""`studio why`: what went wrong in the failed runs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from storage.model import StudioError
from studio.cli import filters
from studio.cli.common import AsJson, Db, Project, open_library, print_json, print_table, say, warn
from studio.text.figures import count

if TYPE_CHECKING:
    from storage.listing import Filter
    from studio.library.expected_actions import Expected
    from studio.library.failures import Comparison

app = typer.Typer()
_TO_COMPARE = (
    "To compare runs, name their tasks (`studio mark ID... --set task=NAME`), and give --expected FILE or a pass."
)


@app.command()
@filters.options
def why(
    wanted: "Filter",
    expected: Annotated[Path | None, typer.Option(metavar="FILE", help="The actions that each task expects.")] = None,
    keep: Annotated[
        bool, typer.Option("--keep", help="Keep that file's actions, for the page and later runs.")
    ] = False,
    forget: Annotated[bool, typer.Option("--forget", help="Drop the expected actions that were kept.")] = False,
    db: Db = None,
    project: Project = "default",
    as_json: AsJson = False,
) -> None:
    """Group the failed runs by the action that was missing, extra or different. Sends nothing."""
    from studio.library import expected_actions, failure_report

    if (keep and not expected) or (forget and expected):
        raise typer.BadParameter("--keep goes with --expected FILE, and --forget without it.")
    given = _read(expected) if expected else None
    library = open_library(db, existing=True)
    filters.prepare(library, wanted)
    if keep or forget:
        expected_actions.keep(library.db, project, given)
    if as_json:
        report = failure_report.why(library, wanted, given)
        for note in report["notes"]:
            warn(note)
        print_json(report)
    else:
        comparison = failure_report.compare(library, project, given)
        for note in failure_report.notes(comparison):
            warn(note)
        _print(comparison, wanted)


def _read(path: Path) -> "Expected":
    from studio.library import expected_actions

    try:
        with path.open("rb") as file:
            return expected_actions.read(path.name, file.read(expected_actions.MAX_BYTES + 1))
    except OSError as error:
        raise StudioError(f"{path} cannot be read ({error.strerror}). Check its name.") from None


def _print(comparison: "Comparison", wanted: "Filter") -> None:
    from storage import writes
    from studio.analysis.explain.wording import CAVEAT, SOURCES, title
    from studio.library import failure_report

    summary = comparison.summary(wanted)
    if not summary.failed:
        say("No failed run matches the filters." if wanted.narrows else "No run is marked as failed.")
        if unknown := summary.no_outcome:
            say(f"{count(unknown, 'run')} with no outcome: see `studio mark`, or `studio import --outcome-from`.")
        return
    failed = count(summary.failed, "failed run")
    if not summary.sources:
        say(f"Nothing says yet what the {failed} should have done. {_TO_COMPARE}")
        return
    say(f"A write is missing, extra or different in {summary.placed:,} of {failed}. {CAVEAT}\n")
    examples = [(group, group.failed.first()) for group in summary.every if group.failed]
    ids = writes.ids(comparison.db, (pk for _, pk in examples))
    print_table(
        ("failed", "passed", "example", "what went wrong"),
        (
            (len(g.failed), "–" if isinstance(g.place, str) else len(g.passed), ids.get(pk, "–"), title(g.place))
            for g, pk in examples
        ),
    )
    say()
    for source, runs in summary.sources.items():
        say(f"Compared with {SOURCES[source]}: {count(runs, 'failed run')}.")
    if compared := summary.passed_compared:
        say(f"Compared in the same way, {summary.passed_flagged:,} of {count(compared, 'passed run')} differ.")
    if compared_tools := [role.tool for role in failure_report.roles(comparison) if role.compared]:
        say(f"Counted as writes: {', '.join(compared_tools)}. Correct that in Settings.")
    if any(group.place == "uncompared" for group, _ in examples):
        say(_TO_COMPARE)
