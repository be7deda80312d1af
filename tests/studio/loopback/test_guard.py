import tomllib

import pytest
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.routing import WebSocketRoute
from starlette.testclient import TestClient
from starlette.websockets import WebSocketDisconnect
from streamlit import config

from studio.loopback.guard import Guard
from studio.web.routes import ROUTES
from tests.browser_fixtures import APP
from tests.logs import conversation


async def greet(socket):
    await socket.accept()
    await socket.send_text(socket.headers["host"])


def client(address="127.0.0.1", **options):
    app = Starlette(routes=[*ROUTES, WebSocketRoute("/socket", greet)], middleware=[Middleware(Guard, **options)])
    return TestClient(app, "http://localhost:8501", client=(address, 5000))


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "[::1]:8501"}, 200),
        ({"Origin": "http://localhost:8501"}, 200),
        ({"Host": "rebound.test:8501"}, 400),
        ({"Host": "localhost.rebound.test"}, 400),
        ({"Origin": "http://localhost:3000"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_only_the_studios_own_page_is_answered(load, headers, status):
    [opened] = load(conversation())
    response = client().get(f"/api/transcripts/{opened.row.id}/outline", headers=headers)
    assert response.status_code == status
    assert ("A100" in response.text) == (status == 200)


def test_another_machine_is_refused_whatever_host_it_claims():
    assert client("192.0.2.1").get("/timeline/dom.js").status_code == 400


def test_websockets_are_guarded_too():
    with client().websocket_connect("ws://localhost:8501/socket") as socket:
        assert socket.receive_text() == "localhost:8501"
    foreign = client().websocket_connect("ws://localhost:8501/socket", headers={"Origin": "http://localhost:3000"})
    with pytest.raises(WebSocketDisconnect), foreign:
        pass


def test_behind_a_proxy_that_changes_the_host_the_shared_address_is_answered_and_no_other():
    shared = client(shared_at="https://localhost:8443")
    with shared.websocket_connect("ws://127.0.0.1:8501/socket", headers={"Origin": "https://localhost:8443"}) as socket:
        assert socket.receive_text() == "localhost:8443"
    assert shared.get("/timeline/dom.js", headers={"Origin": "https://localhost:9443"}).status_code == 403


def test_the_page_may_load_nothing_from_elsewhere():
    policy = client().get("/timeline/dom.js").headers["content-security-policy"]
    assert "default-src 'self'" in policy and "img-src 'self' data: blob:" in policy and "http" not in policy


def test_the_shipped_options_exist_and_keep_the_studio_private():
    shipped = tomllib.loads((APP.parent / ".streamlit" / "config.toml").read_text("utf-8"))
    assert (shipped["server"]["address"], shipped["browser"]["gatherUsageStats"]) == ("127.0.0.1", False)
    names = {f"{section}.{name}" for section in ("server", "browser", "runner", "client") for name in shipped[section]}
    assert names <= config.get_config_options().keys()
