"""Imports files: one path for uploads, the command line and notebooks."""

from collections.abc import Callable, Iterable
from concurrent.futures import Executor

from importers import reading
from importers.files import InputFile
from importers.reading import Found, Group
from importers.report import FileReport
from storage.listing import DEFAULT_PROJECT
from storage.model import StudioError, Supplied, Transcript
from studio.analysis.run import Run
from studio.intake.earlier_states import EarlierStates
from studio.intake.groups import Groups
from studio.intake.whole_runs import WholeRuns
from studio.library import Library, attaching
from studio.library.writer import BATCH_TRANSCRIPTS, Writer

NOTHING_SUPPLIED = Supplied()
_OTHER_TOOLS = (
    "Most of its calls go to tools other than those that you supplied, and are reported as unknown. "
    "If it is another agent's log, take them off with Attach on the page, or `studio attach --clear ID...`."
)


def import_files(
    library: Library,
    files: Iterable[InputFile],
    project: str = DEFAULT_PROJECT,
    supplied: Supplied = NOTHING_SUPPLIED,
    on_progress: Callable[[list[FileReport]], None] = lambda reports: None,
    worker: Executor | None = None,
    *,
    arrived_at: float | None = None,
    sift: Callable[[Iterable[Found | Group]], Iterable[Found | Group]] = iter,
) -> list[FileReport]:
    """Importing again adds nothing, so an import that was interrupted is finished by repeating it.

    `worker` is another process that shares the analysis. `arrived_at` marks the runs as still going. `sift` stands
    between what is read and what is stored.
    """
    reports: list[FileReport] = []
    writer = Writer(library.db, library.analyst(project), worker, arrived_at)
    whole_runs, groups = WholeRuns(library, writer, project, supplied), Groups(library, writer, project, supplied)
    earlier_states = EarlierStates(library, project)
    for number, item in enumerate(sift(reading.read_files(files, reports))):
        if isinstance(item, Found):
            if not earlier_states.take(item):
                whole_runs.add(item)
        else:
            whole_runs.flush()  # groups come last, and may be runs that a bundle has just brought
            groups.add(item)
        if number % 40 == 0:
            on_progress(reports)
    whole_runs.flush()
    groups.flush()
    for report in reports:
        report.conclude()
        if supplied.tools and _took_tools_that_do_not_fit(library, report, supplied):
            report.note(_OTHER_TOOLS)
        if report.carried:
            from studio.intake import bundles  # only a bundle needs the review's code, which is slow to load

            with report.guard(None):
                bundles.restore(library, project, report, earlier_states.of(report))
        report.transcript_ids += [move.new_id for move in earlier_states.of(report)]
    return reports


def _took_tools_that_do_not_fit(library: Library, report: FileReport, supplied: Supplied) -> bool:
    if not report.called or attaching.mostly_go_to(report.called, supplied):
        return False
    first = library.each_stored(report.transcript_ids[:BATCH_TRANSCRIPTS], missing_ok=True)
    return any("tools" in attaching.used_parts(Run(transcript)) for _, transcript in first)


def store(library: Library, transcript: Transcript, project: str, file: str) -> str:
    """Stores a run that came from no file, and returns its id. One with a `session` can grow."""
    report = FileReport(file, transcript.format)
    whole_runs = WholeRuns(library, Writer(library.db, library.analyst(project)), project, NOTHING_SUPPLIED)
    whole_runs.add(Found(transcript, file, 1, report))
    whole_runs.flush()
    if report.problems:
        raise StudioError(report.problems[0])
    return report.transcript_ids[0]
