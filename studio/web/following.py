"""How a page learns of changes: a socket says that the database has changed, and the page asks whether it matters."""

import asyncio
import time
from functools import partial
from typing import TYPE_CHECKING

from starlette.concurrency import run_in_threadpool
from starlette.websockets import WebSocket, WebSocketDisconnect

from storage.model import JsonObject, digest
from studio.jobs import background
from studio.web import otlp
from studio.web.startup import library

if TYPE_CHECKING:
    from studio.library import Opened

_LOOK_SECONDS = 0.1


async def changes(socket: WebSocket) -> None:
    """Sends an empty message at the start, after each write by any process, and when a run falls quiet."""
    await socket.accept()
    closed = asyncio.ensure_future(socket.receive())
    try:
        db = (await run_in_threadpool(library)).db
        with db.versions() as version:
            told, quiet_at = None, 0.0
            while not closed.done():
                if (now := version()) != told or time.time() > quiet_at:
                    await socket.send_text("")
                    told, quiet_at = now, await run_in_threadpool(_next_quiet)
                await asyncio.sleep(_LOOK_SECONDS)
    except WebSocketDisconnect:
        pass
    finally:
        closed.cancel()


def _next_quiet() -> float:
    from storage import arrivals

    return arrivals.next_end(library().db)


def latest(transcript_id: str) -> "Opened":
    """Its new steps are analysed and stored afterwards, which the socket then tells."""
    from storage import entries
    from studio.intake import catching_up
    from studio.library import previews

    opened = previews.latest(library(), transcript_id)
    if entries.pending(library().db, transcript_id=transcript_id):
        catching_up.of_project(library(), opened.row.project).request(catching_up.PAGE_FIRST_SECONDS)
    elif opened.arrived_at:
        background.start_once((opened.row.id, "ahead"), "Reading ahead", partial(previews.prepare, library(), opened))
    return opened


def state_of(opened: "Opened", besides: JsonObject) -> str:
    """Differs whenever the outline would. `besides` is what the outline holds from other sources."""
    row, run = opened.row, opened.run
    last = [message.raw for message in run.messages[-1:]]
    parts = [row.model_dump(), opened.results_key, opened.arrived_at, opened.checked_decisions, last, besides]
    return digest(ascii(parts))[:16]


def state_of_list(project: str) -> str:
    """Differs whenever the list of transcripts would."""
    from storage import listing, unused_spans
    from studio.intake import background as intake
    from studio.intake.watching import folders

    intake.catch_up(library(), project)
    watched = [(each.is_reading, each.problems) for each in folders.statuses(library(), project)]
    db = library().db
    waiting = listing.is_empty(db, project) and unused_spans.count(db, project)
    received = [waiting, unused_spans.traces_without_messages(db, project), otlp.RECEIVER.last_loss]
    return digest(ascii([listing.state(db, project), watched, received]))[:16]
