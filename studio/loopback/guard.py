"""Keeps other sites and other machines out, and stops the page from loading anything from elsewhere."""

from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")

_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; script-src 'self' 'unsafe-inline' 'wasm-unsafe-eval' blob:; "
        "style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; font-src 'self' data:; "
        "connect-src 'self'; worker-src 'self' blob:; object-src 'none'; base-uri 'self'; "
        "form-action 'self'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


async def refuse(scope: Scope, receive: Receive, send: Send, status: int, reason: str) -> None:
    if scope["type"] == "websocket":
        await send({"type": "websocket.close", "code": 1008})
    else:
        await PlainTextResponse(reason, status)(scope, receive, send)


class Guard:
    """Answers only this machine, unless the studio is shared at an address, where links grant access instead."""

    def __init__(self, app: ASGIApp, shared_at: str | None = None) -> None:
        self.app = app
        self.shared_at = shared_at

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        headers = MutableHeaders(scope=scope)
        origin = headers.get("origin")
        if origin and origin == self.shared_at:
            # A proxy may have changed Host. Streamlit compares the two as well, so it is put back.
            headers["host"] = urlsplit(origin).netloc
        host = headers.get("host", "").lower()
        if not self.shared_at and not _is_local(scope, host):
            reason = "The studio answers only on this machine. To share it, run `studio serve --share`."
            return await refuse(scope, receive, send, 400, reason)
        if origin is not None and origin.lower().partition("://")[2] != host:
            return await refuse(scope, receive, send, 403, "Requests from other sites are refused.")

        async def send_secured(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _SECURITY_HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        return await self.app(scope, receive, send_secured)


def _is_local(scope: Scope, host: str) -> bool:
    try:
        client = ip_address((scope.get("client") or ("127.0.0.1",))[0])
        name = urlsplit(f"//{host}").hostname
    except ValueError:
        return False
    return name in LOOPBACK_HOSTS and (getattr(client, "ipv4_mapped", None) or client).is_loopback
