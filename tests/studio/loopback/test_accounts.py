"""Another account on the machine reaches neither the page nor the recorder."""

import os
import socket
import subprocess
import sys

import httpx2
import pytest

from studio.loopback import accounts
from studio.loopback.accounts import Endpoint, socket_owner
from studio.loopback.recorder import recording
from studio.loopback.upstream import Upstream
from tests.browser_fixtures import free_port
from tests.logs import conversation

STRANGER = 54321
needs_root = pytest.mark.skipif(sys.platform != "linux" or os.geteuid(), reason="only root can act as another account")

# It changes its uid once Python has started, as the interpreter's folder may be closed to others.
CLIENT = f"""
import os, socket, sys, encodings.idna
os.setuid({STRANGER})
for request in sys.argv[2:]:
    with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as connection:
        connection.sendall(request.encode())
        print(connection.recv(4096).split()[1].decode())
"""
UPGRADE = "Upgrade: websocket\r\nConnection: Upgrade\r\n"
UPGRADE += f"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {'A' * 22}==\r\n"


def request(path, headers=""):
    return f"GET {path} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n"


def as_stranger(url, *requests):
    command = [sys.executable, "-c", CLIENT, url.rpartition(":")[2], *requests]
    return set(map(int, subprocess.run(command, capture_output=True, check=True, timeout=60).stdout.split()))


@needs_root
def test_the_page_answers_its_owner_with_no_token_and_no_other_account(load, server):
    [opened] = load(conversation())
    paths = ["/", f"/debugger?t={opened.row.id}", f"/api/transcripts/{opened.row.id}/outline", "/_stcore/health"]
    assert {httpx2.get(server.url + path, trust_env=False).status_code for path in paths} == {200}

    assert as_stranger(server.url, *map(request, paths), request("/_stcore/stream", UPGRADE)) == {403}
    with socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2]))) as owners:
        forwarded = f"X-Forwarded-For: 127.0.0.1:{owners.getsockname()[1]}\r\n"
        assert as_stranger(server.url, request("/", forwarded)) == {403}


@needs_root
@pytest.mark.parametrize("kernel_says", [True, False], ids=["by the kernel", "by the list of processes"])
def test_the_recorder_answers_no_other_account(kernel_says, monkeypatch):
    if not kernel_says:
        monkeypatch.setattr(accounts, "socket_owner", lambda client, server: None)
    with recording(Upstream.at(f"http://127.0.0.1:{free_port()}/v1", None), 0, lambda capture: None) as address:
        assert httpx2.get(f"{address}/v1/models", trust_env=False).status_code == 502  # passed on, to nobody
        assert as_stranger(address, request("/v1/models")) == {403}


@pytest.mark.skipif(sys.platform != "linux", reason="it asks the Linux kernel")
def test_a_connection_that_its_program_has_closed_is_nobodys():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with socket.create_connection(listener.getsockname()) as client:
            ends = Endpoint.of(*client.getsockname()), Endpoint.of(*listener.getsockname())
            assert socket_owner(*ends) == os.geteuid()
        assert socket_owner(*ends) is None
