"""What the server holds for its lifetime."""

import threading
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from starlette.datastructures import QueryParams
from starlette.types import ASGIApp, Receive, Scope, Send

from storage.model import StudioError
from studio.jobs import background

if TYPE_CHECKING:
    from studio.library import Library

_WARMING = threading.Lock()
_FIRST_PAGE_SECONDS = 4  # what the first page does not need waits this long
_MOST_RUNS_FOR_TOOLS = 200_000  # that page holds sets of runs, so a larger project pays only if it is opened


@cache
def _library_at(path: Path) -> "Library":
    from studio.library import Library

    return Library(path)


def wait_until_warm() -> None:
    """Threads that import the same packages at once can each be handed a half-made module."""
    with _WARMING:
        pass


def library() -> "Library":
    """The one that pages and routes share, and with it their cache of open transcripts."""
    wait_until_warm()
    from storage.sqlite.database import default_path

    return _library_at(default_path())


def _warm_up(first: Sequence[str], later: Sequence[str]) -> None:
    try:
        for name in (*first, "studio.web.outline", "studio.web.detail"):
            import_module(name)
    finally:
        _WARMING.release()
    with suppress(StudioError):  # the page explains it
        import_module("studio.intake.watching.folders").resume(library())
    time.sleep(_FIRST_PAGE_SECONDS)
    for name in later:
        import_module(name)
    from storage import listing
    from studio.library import failures, tool_health

    with suppress(StudioError):
        project = listing.first_project(library().db)
        failures.prepare(library(), project)
        if listing.count(library().db, listing.Filter(project)) <= _MOST_RUNS_FOR_TOOLS:
            tool_health.prepare(library(), project)


def _open_ahead(transcript_id: str) -> None:
    with suppress(StudioError):
        opened = library().open(transcript_id)
        import_module("studio.web.outline").rows(opened)


class OpenAhead:
    """Given a link to a transcript, loads it while the browser is still loading the page's scripts."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path") == "/debugger" and (wanted := QueryParams(scope["query_string"]).get("t")):
            background.start("Opening a transcript", partial(_open_ahead, wanted))
        await self.app(scope, receive, send)


@asynccontextmanager
async def lifespan(_app: object, *, first: Sequence[str], later: Sequence[str]) -> AsyncIterator[None]:
    """Imports the modules `first` while the browser loads the page's scripts, and `later` after the first page."""
    _WARMING.acquire()
    background.start("The warm-up", partial(_warm_up, first, later))
    yield
