"""A port of its own for one run of an agent, where a plain function answers each request."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from studio.loopback.server import refusal, serving


@dataclass(frozen=True)
class AgentRequest:
    """It is never written anywhere, since it holds the key."""

    method: str
    path: bytes
    query: bytes = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    body: bytes = field(repr=False)


def api_error(message: str, status: int = 400) -> Response:
    """An error that the SDKs of every API can read. They try again only after a server's error."""
    error = {"type": "error", "error": {"type": "invalid_request_error", "message": message}}
    return JSONResponse(error, status)


@contextmanager
def answering(answer: Callable[[AgentRequest], Response]) -> Iterator[str]:
    """Yields the address. `answer` is called on threads, and on several at once if the agent calls side by side."""

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        with suppress(ClientDisconnect):
            if (response := refusal(request)) is None:
                body, headers = await request.body(), dict(request.headers)
                asked = AgentRequest(request.method, scope["raw_path"], scope["query_string"], headers, body)
                response = await run_in_threadpool(answer, asked)
            await response(scope, receive, send)

    with serving(app, wait=False) as port:
        yield f"http://127.0.0.1:{port}"
