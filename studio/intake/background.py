"""Long work on a thread, so that the page stays usable and a click cannot interrupt it."""

import threading
from collections.abc import Sequence
from pathlib import Path

from importers.document import FileReport
from importers.files import InputFile, from_paths
from storage.model import StudioError, Supplied
from studio.intake.ingest import import_files
from studio.library import Library

_refreshing: dict[str, threading.Thread] = {}


def sample_files() -> list[InputFile]:
    """The samples sit inside the package in a wheel, and beside it in a checkout."""
    here = Path(__file__).parents[1]
    folder = next(path for path in (here / "sample_transcripts", here.parent / "sample_transcripts") if path.is_dir())
    return list(from_paths(sorted(folder.glob("*.jsonl"))))


class Import(threading.Thread):
    def __init__(self, library: Library, files: Sequence[InputFile], project: str, supplied: Supplied) -> None:
        super().__init__(daemon=True)
        self.project = project
        self.reports: list[FileReport] = []
        self.failure: str | None = "The import stopped unexpectedly; the terminal shows why. Repeat it to go on."
        self._arguments: tuple[Library, Sequence[InputFile], str, Supplied] | None = (library, files, project, supplied)
        self.start()

    def run(self) -> None:
        arguments, self._arguments = self._arguments, None  # lets go of the uploaded bytes
        assert arguments
        try:
            self.reports = import_files(*arguments, on_progress=lambda reports: setattr(self, "reports", reports))
            self.failure = None
        except StudioError as error:
            self.failure = str(error)


def refresh(library: Library, project: str) -> int:
    """Starts analysing a project's stale transcripts again, and returns how many are waiting."""
    waiting = len(library.stale(project))
    if waiting and not (project in _refreshing and _refreshing[project].is_alive()):
        _refreshing[project] = threading.Thread(target=library.refresh, args=(project,), daemon=True)
        _refreshing[project].start()
    return waiting
