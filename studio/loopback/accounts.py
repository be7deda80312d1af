"""Keeps out the other accounts of this machine, which can all reach a loopback port.

The operating system says whose connection it is, so the owner needs no token and any saved link works.
"""

import os
import socket
import struct
import sys
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import TYPE_CHECKING, NamedTuple

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from studio.loopback.guard import refuse

if TYPE_CHECKING:
    from psutil import Process

# Linux's socket diagnostics, from sock_diag(7).
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _REQUEST, _ANY = 4, 20, 1, 0xFFFFFFFF
_HEADER = struct.Struct("=IHHII")  # length, type, flags, sequence, sender
_QUERY = struct.Struct("=BBBxI")  # family, protocol, extensions, states
_SOCKET = struct.Struct("!HH16s16sIII")  # own port, peer's port, own address, peer's address, interface, cookie
_ANSWER = struct.Struct("=xB62xII")  # state, uid, inode
_LISTENING = 10


class Endpoint(NamedTuple):
    address: IPv4Address | IPv6Address
    port: int

    @classmethod
    def of(cls, host: str, port: int) -> "Endpoint":
        address = ip_address(host)
        return cls(getattr(address, "ipv4_mapped", None) or address, port)


class OwnAccountOnly:
    """Answers the account that runs the server, and root, who can read the database anyway."""

    def __init__(self, app: ASGIApp, refusal: str) -> None:
        self.app, self.refusal = app, refusal
        self._last_process: Process | None = None  # nearly always the next caller too

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or await self._is_own(scope):
            return await self.app(scope, receive, send)
        return await refuse(scope, receive, send, 403, self.refusal)

    async def _is_own(self, scope: Scope) -> bool:
        # Uvicorn believes this header, and would give the address of someone else's connection as the client's.
        if "x-forwarded-for" in Headers(scope=scope) or not (scope.get("client") and scope.get("server")):
            return False
        client, server = Endpoint.of(*scope["client"]), Endpoint.of(*scope["server"])
        if (uid := socket_owner(client, server)) is not None:
            return uid in (os.geteuid(), 0)
        return await run_in_threadpool(self._is_held_by_own_process, client, server)

    def _is_held_by_own_process(self, client: Endpoint, server: Endpoint) -> bool:
        """Slower, but it works on every system."""
        import psutil

        me = psutil.Process().username()

        def holds(process: psutil.Process) -> bool:
            with suppress(psutil.Error):
                sockets = process.net_connections("tcp") if process.username() == me else []
                ends = [(Endpoint.of(*each.laddr), Endpoint.of(*each.raddr)) for each in sockets if each.raddr]
                return (client, server) in ends
            return False

        if self._last_process and holds(self._last_process):
            return True
        found = next(filter(holds, psutil.process_iter()), None)
        self._last_process = found or self._last_process
        return found is not None


def socket_owner(client: Endpoint, server: Endpoint) -> int | None:
    """The uid at the client's end of a connection, if the kernel says. Reading /proc/net/tcp takes 40 times longer."""
    if sys.platform != "linux":
        return None
    family = socket.AF_INET if client.address.version == 4 else socket.AF_INET6
    query = _QUERY.pack(family, socket.IPPROTO_TCP, 0, _ANY)
    query += _SOCKET.pack(client.port, server.port, client.address.packed, server.address.packed, 0, _ANY, _ANY)
    try:
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
            kernel.send(_HEADER.pack(_HEADER.size + len(query), _SOCK_DIAG_BY_FAMILY, _REQUEST, 0, 0) + query)
            answer = kernel.recv(8192, socket.MSG_DONTWAIT)
    except OSError:
        return None
    if _HEADER.unpack_from(answer)[1] != _SOCK_DIAG_BY_FAMILY:
        return None
    state, uid, inode = _ANSWER.unpack_from(answer, _HEADER.size)
    # A socket that its program has closed has no inode, and is listed as root's.
    return int(uid) if inode and state != _LISTENING else None
