"""The page's imports and analyses, which run in the background."""

from collections.abc import Sequence
from pathlib import Path

from importers.files import InputFile, from_paths
from importers.report import FileReport
from storage import entries
from storage.model import Supplied
from studio.intake import catching_up
from studio.intake.ingest import import_files
from studio.intake.worker import helper_for
from studio.jobs import background
from studio.library import Library
from studio.marks.arriving import Marking


def shipped_folder(name: str) -> Path:
    """It sits inside the package in a wheel, and beside it in a checkout."""
    here = Path(__file__).parents[1]
    return next(path for path in (here / name, here.parent / name) if path.is_dir())


def sample_files() -> list[InputFile]:
    return list(from_paths(sorted(shipped_folder("sample_transcripts").glob("*.jsonl"))))


class Import:
    def __init__(
        self, library: Library, files: Sequence[InputFile], project: str, supplied: Supplied, marking: Marking
    ) -> None:
        self.project = project
        self.reports: list[FileReport] = []  # so far
        self.remarks: list[str] = []

        def note(reports: list[FileReport]) -> None:
            self.reports = reports

        def work() -> None:
            with helper_for(sum(file.size for file in files), in_server=True) as helper:
                note(import_files(library, files, project, supplied, note, helper))
            self.remarks = marking.apply(library, [id for report in self.reports for id in report.transcript_ids])

        self.task = background.start("The import", work)


def catch_up(library: Library, project: str) -> None:
    if entries.pending(library.db, project):
        catching_up.of_project(library, project).request()


def refresh(library: Library, project: str) -> int:
    """Starts analysing a project's stale transcripts again, and returns how many are waiting."""
    catch_up(library, project)
    if waiting := len(library.stale(project)):
        background.start_once((library.db.path, project), "The analysis", lambda: library.refresh(project))
    return waiting
