import logging

import httpx2
from starlette.responses import PlainTextResponse

from studio.loopback.server import serving


def test_no_address_is_logged_even_while_another_server_sets_logging_up(capsys, caplog):
    with serving(PlainTextResponse("ok")) as port, caplog.at_level(logging.INFO, "uvicorn.access"):
        assert httpx2.get(f"http://127.0.0.1:{port}/?key=dummy-key-12345", trust_env=False).text == "ok"
    assert "dummy-key" not in "".join(capsys.readouterr())
    assert [record for record in caplog.records if record.name == "uvicorn.access"] == []
