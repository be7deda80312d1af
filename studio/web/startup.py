"""What the server holds for its lifetime."""

import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from storage.model import StudioError

if TYPE_CHECKING:
    from studio.library import Library


@cache
def _library_at(path: Path) -> "Library":
    from studio.library import Library

    return Library(path)


def library() -> "Library":
    """The one that pages and routes share, and with it their cache of open transcripts."""
    from storage.database import default_path

    return _library_at(default_path())


def _warm_up() -> None:
    with suppress(StudioError):  # the page explains it
        library()
    for name in ("studio.ui.views.transcripts", "studio.ui.views.debugger", "studio.web.outline", "studio.web.detail"):
        import_module(name)


@asynccontextmanager
async def lifespan(_app: object) -> AsyncIterator[None]:
    # The browser takes a while to load the page's scripts, and the slow imports fit in that time.
    threading.Thread(target=_warm_up, daemon=True).start()
    yield
