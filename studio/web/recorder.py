"""A loopback pass-through to one upstream. Bytes go on as they arrive; a copy goes to `keep` afterwards."""

import asyncio
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import httpx2
import uvicorn
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse
from starlette.types import Receive, Scope, Send

from storage.model import StudioError
from studio.web.accounts import OwnAccountOnly
from studio.web.guard import LOOPBACK_HOSTS, Guard
from studio.web.recorder_store import Capture
from studio.web.recorder_upstream import Upstream

_HOP_BY_HOP = frozenset(
    {b"connection", b"keep-alive", b"te", b"trailer", b"transfer-encoding", b"upgrade"}
    | {b"proxy-authorization", b"proxy-authenticate", b"proxy-connection"}
)
_SET_HERE = (b"host", b"content-length", b"accept-encoding", b"expect")
_CONNECT_SECONDS = 30
_IDLE_SECONDS = 600  # longer than clients keep a connection, so that none is closed as they reuse it
_CLOSING_SECONDS = 2


def _passed_on(headers: Iterable[tuple[bytes, bytes]], *dropped: bytes) -> list[tuple[bytes, bytes]]:
    return [(name.lower(), value) for name, value in headers if name.lower() not in _HOP_BY_HOP.union(dropped)]


class Recorder:
    def __init__(self, upstream: Upstream, keep: Callable[[Capture], None]) -> None:
        self._upstream = upstream
        self._keep = keep
        self.client = httpx2.AsyncClient(
            follow_redirects=False,
            limits=httpx2.Limits(max_connections=None),
            trust_env=upstream.url.host not in LOOPBACK_HOSTS,  # a proxy cannot reach this machine's loopback
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        url = self._upstream.address(scope["raw_path"], scope["query_string"])
        # A page can make a browser send a GET that has no Origin.
        if url is None or request.headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
            refusal = PlainTextResponse("The recorder passes on only paths of its own upstream, for programs.", 403)
            return await refusal(scope, receive, send)
        if request.headers.get("upgrade", "").lower() == "websocket":
            # At this status Codex goes straight on to HTTP, where at any other it tries again for seconds.
            return await PlainTextResponse("The recorder does not pass on WebSockets.", 426)(scope, receive, send)
        try:
            capture = Capture(str(url), dict(request.headers), await request.body(), time.time())
        except ClientDisconnect:
            return None
        relay = asyncio.create_task(self._relay(url, capture, scope, receive, send))
        left = asyncio.ensure_future(receive())
        try:
            await asyncio.wait((relay, left), return_when=asyncio.FIRST_COMPLETED)
        finally:
            # Hanging up on the upstream stops it from generating, and billing, for a client that has left.
            relay.cancel()
            left.cancel()
            capture.seconds = time.time() - capture.started_at
            if request.method == "POST":
                self._keep(capture)
        await asyncio.wait((relay,))
        return None if relay.cancelled() else relay.result()

    async def _relay(self, url: httpx2.URL, capture: Capture, scope: Scope, receive: Receive, send: Send) -> None:
        # Only an encoding that the stored copy can be read from.
        encoding = b"gzip" if "gzip" in capture.headers.get("accept-encoding", "") else b"identity"
        headers = [*_passed_on(scope["headers"], *_SET_HERE), (b"accept-encoding", encoding)]
        timeout = httpx2.Timeout(None, connect=_CONNECT_SECONDS).as_dict()
        request = httpx2.Request(
            scope["method"], url, headers=headers, content=capture.request, extensions={"timeout": timeout}
        )
        try:
            response = await self.client.send(request, stream=True)
        except httpx2.TransportError as error:
            capture.broken = f"The recorder got no answer from {url.host} ({type(error).__name__}). Check --upstream."
            failure = {"type": "error", "error": {"type": "api_error", "message": capture.broken}}
            return await JSONResponse(failure, 502)(scope, receive, send)
        try:
            capture.status = response.status_code
            start = {"status": response.status_code, "headers": _passed_on(response.headers.raw)}
            await send({"type": "http.response.start", **start})
            async for chunk in response.aiter_raw():
                capture.add(chunk)
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
        except httpx2.TransportError:
            # Left unfinished, the response breaks off for the client just as it did here.
            capture.broken = "The upstream closed the connection before the reply was complete."
            return None
        finally:
            await response.aclose()
        capture.broken = None
        return await send({"type": "http.response.body"})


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
def recording(upstream: Upstream, port: int, keep: Callable[[Capture], None]) -> Iterator[str]:
    """Serves in a thread, and yields its address. Port 0 is any free one."""
    with _listen(port) as listener:
        port = listener.getsockname()[1]
        if upstream.url.host in LOOPBACK_HOSTS and upstream.url.port == port:
            raise StudioError(f"The upstream is on port {port} too. Choose another for the recorder with --port.")
        recorder = Recorder(upstream, keep)
        config = uvicorn.Config(
            Guard(OwnAccountOnly(recorder, "The recorder answers only the account that started it.")),
            ws="none",
            lifespan="off",
            log_level="critical",  # an access log would print keys in addresses
            proxy_headers=False,
            server_header=False,
            date_header=False,
            timeout_keep_alive=_IDLE_SECONDS,
            timeout_graceful_shutdown=_CLOSING_SECONDS,
        )
        config.load()
        server, ready = uvicorn.Server(config), threading.Event()

        async def serve() -> None:
            await run_in_threadpool(ready.set)  # also loads anyio's backend, which the first call would wait for
            async with recorder.client:
                await server.serve([listener])

        thread = threading.Thread(target=lambda: asyncio.run(serve()), daemon=True)
        thread.start()
        ready.wait()
        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            server.should_exit = True
            thread.join()
