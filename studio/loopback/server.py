"""Serves an app on a loopback port, in a thread, to the programs of this account."""

import asyncio
import socket
import threading
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext

import uvicorn
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp

from storage.model import StudioError
from studio.loopback.accounts import OwnAccountOnly
from studio.loopback.guard import Guard

_IDLE_SECONDS = 600  # longer than clients keep a connection, so that none is closed as they reuse it
_CLOSING_SECONDS = 2
NOT_PASSED_ON = "The recorder passes on only paths of its own upstream, for programs."


def refusal(request: Request) -> Response | None:
    """For a request that is not a program's plain HTTP."""
    # A page can make a browser send a GET that has no Origin.
    if request.headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
        return PlainTextResponse(NOT_PASSED_ON, 403)
    if request.headers.get("upgrade", "").lower() == "websocket":
        # At this status Codex goes straight on to HTTP, where at any other it tries again for seconds.
        return PlainTextResponse("The recorder does not pass on WebSockets.", 426)
    return None


def _listen(port: int) -> socket.socket:
    # asyncio turns off Nagle's delay only on a socket that names TCP.
    listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        if hasattr(socket, "SO_REUSEPORT"):  # on Windows, reuse would let two programs share the port
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(("127.0.0.1", port))
        listener.listen()
    except OSError as error:
        listener.close()
        raise StudioError(f"Cannot listen on port {port}: {error.strerror}. Choose another with --port.") from None
    return listener


@contextmanager
def serving(
    app: ASGIApp, port: int = 0, resource: AbstractAsyncContextManager[object] | None = None, *, wait: bool = True
) -> Iterator[int]:
    """Yields the port; 0 asks for any free one. `resource` is open while it serves.

    Closing takes uvicorn up to 0.2 seconds, which without `wait` pass in the background.
    """
    config = uvicorn.Config(
        Guard(OwnAccountOnly(app, "The recorder answers only the account that started it.")),
        ws="none",
        lifespan="off",
        log_config=None,  # the default sets logging up afresh, under the servers that are running
        log_level="critical",
        access_log=False,  # it would print keys in addresses
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=_CLOSING_SECONDS,
    )
    config.load()
    server, ready, listener = uvicorn.Server(config), threading.Event(), _listen(port)
    port = listener.getsockname()[1]

    async def serve() -> None:
        await run_in_threadpool(ready.set)  # also loads anyio's backend, which the first call would wait for
        with listener:
            async with resource or nullcontext():
                await server.serve([listener])

    thread = threading.Thread(target=lambda: asyncio.run(serve()), daemon=True)
    thread.start()
    ready.wait()
    try:
        yield port
    finally:
        server.should_exit = True
        if wait:
            thread.join()
