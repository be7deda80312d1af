"""The Python API, for notebooks and plugins."""

import shutil
import tempfile
import warnings
import weakref
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from importers.builder import Builder
from importers.document import Source
from importers.files import from_paths
from importers.reading import read_tools
from importers.sources import SOURCES
from storage import listing, review
from storage.model import Json, StudioError, Supplied, Transcript
from studio.analysis.findings import rule
from studio.analysis.run import Run
from studio.export import tables
from studio.export.formats import Table
from studio.ingest import import_files
from studio.library import Library
from studio.review import sheet

__all__ = ["Builder", "Project", "Run", "StudioError", "importer", "load", "rule"]

Convert = Callable[[Json], Iterable[Transcript]]


class Project:
    """A project in the studio's database, or in `db`. Frames take the list's filters, such as `outcome="failed"`."""

    def __init__(self, name: str = listing.DEFAULT_PROJECT, db: Path | str | None = None) -> None:
        self.name = name
        self._library = Library(db)

    def add(
        self, *paths: Path | str, tools: Path | str | None = None, system: str | None = None, model: str | None = None
    ) -> None:
        """Imports files, folders or zips. Warns of whatever was not read, and raises if nothing was."""
        specs = read_tools(next(from_paths([Path(tools).expanduser()]))) if tools else ()
        files = from_paths(Path(path).expanduser() for path in paths)
        reports = import_files(self._library, files, self.name, Supplied(specs, system, model))
        problems = [problem for report in reports for problem in report.problems]
        if problems and not any(report.transcripts for report in reports):
            raise StudioError("\n".join(problems))
        for problem in problems:
            warnings.warn(problem, stacklevel=2)

    def transcripts(self, **filters: Any) -> pd.DataFrame:
        return self._frame("transcripts", filters)

    def decisions(self, **filters: Any) -> pd.DataFrame:
        return self._frame("decisions", filters)

    def results(self, **filters: Any) -> pd.DataFrame:
        return self._frame("results", filters)

    def findings(self, **filters: Any) -> pd.DataFrame:
        return self._frame("findings", filters)

    def labels(self) -> pd.DataFrame:
        """The finished labels and resolutions of every review session."""
        db = self._library.db
        rows = [
            [session.name, transcript, *cells]
            for session in review.sessions(db, self.name)
            for loaded in [review.load(db, session.id)]
            for transcript in loaded.items
            for _, *cells in sheet.rows_of(self._library, loaded, transcript)
        ]
        return pd.DataFrame(rows, columns=["session", *sheet.COLUMNS]).astype({"first_bad_step": "Int64"})

    def run(self, transcript_id: str) -> Run:
        """One transcript in full: its messages, calls, results, and the request of each decision."""
        return self._library.open(transcript_id).run

    def _frame(self, table: Table, filters: dict[str, Any]) -> pd.DataFrame:
        self._library.refresh(self.name)
        return tables.frame(self._library, listing.ids(self._library.db, listing.Filter(self.name, **filters)), table)


def load(
    *paths: Path | str, tools: Path | str | None = None, system: str | None = None, model: str | None = None
) -> Project:
    """Files as a project of their own, in a temporary database that goes when the project does."""
    folder = tempfile.mkdtemp(prefix="studio-")
    project = Project(db=Path(folder) / "studio.db")
    weakref.finalize(project, shutil.rmtree, folder, ignore_errors=True)
    weakref.finalize(project, project._library.db.close)
    project.add(*paths, tools=tools, system=system, model=model)
    return project


def importer(name: str, *, recognises: Callable[[Json], bool], omits: str = "") -> Callable[[Convert], Convert]:
    """Registers a function from one record of a file to its transcripts. It is tried before the built-in formats."""

    def register(convert: Convert) -> Convert:
        source = Source(name, recognises, lambda document: document.each(convert), omits)
        SOURCES[:] = [source, *(other for other in SOURCES if other.name != name)]
        return convert

    return register
