"""Sharing beyond loopback is encrypted by default."""

import hashlib
import os
import socket
import ssl
import sys
import threading
from pathlib import Path

import pytest

from studio.web.access import SHARE_VARIABLE
from studio.web.certificate import own_certificate
from tests.browser_fixtures import free_port


@pytest.fixture
def serve(command, monkeypatch):
    """Runs `studio serve --share` up to the start of the server. Gives its output, and Streamlit's options."""
    started = []
    monkeypatch.setattr("runpy.run_module", lambda *_, **__: started.extend(sys.argv[3:]))
    monkeypatch.setattr("studio.cli.serve._check_free", lambda host, port: None)
    monkeypatch.setenv(SHARE_VARIABLE, "")

    def run(*arguments, status=0):
        started.clear()
        said = "".join(command("serve", "--share", "--port", free_port(), *arguments, status=status))
        return said, dict(flag.removeprefix("--").split("=", 1) for flag in started)

    return run


def handshake(certificate, key, host):
    """The certificate that a client gets, if it trusts that file alone."""
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.load_cert_chain(certificate, key)
    client = ssl.create_default_context(cafile=certificate)
    client.verify_flags |= ssl.VERIFY_X509_STRICT
    near, far = socket.socketpair()
    with server.wrap_socket(far, server_side=True, do_handshake_on_connect=False) as served:
        (thread := threading.Thread(target=served.do_handshake)).start()
        with client.wrap_socket(near, server_hostname=host) as connection:
            thread.join()
            return connection.getpeercert(binary_form=True)


def test_a_shared_studio_makes_a_certificate_and_keeps_it(serve):
    said, options = serve("--url", "https://studio.test:8501")
    files = options["server.sslCertFile"], options["server.sslKeyFile"]
    assert "https://studio.test:8501/join/" in said
    assert os.name == "nt" or not Path(files[1]).stat().st_mode & 0o077
    shown = hashlib.sha256(handshake(*files, "studio.test")).digest().hex(":").upper()
    assert shown in said
    assert shown in serve("--url", "https://studio.test:9000")[0]
    assert shown not in serve("--url", "https://10.1.2.3:8501")[0]
    assert handshake(*files, "10.1.2.3")
    assert f"https://{socket.gethostname().lower()}:" in serve()[0]


def test_clear_text_beyond_loopback_has_to_be_asked_for(serve):
    assert "--no-tls" in serve("--url", "http://studio.test:8501", status=2)[0]
    said, options = serve("--url", "http://studio.test:8501", "--no-tls")
    assert "Without TLS" in said and "server.sslCertFile" not in options
    said, options = serve("--host", "127.0.0.1", "--url", "https://studio.test")  # behind a proxy
    assert "Without TLS" not in said and "server.sslCertFile" not in options


def test_a_damaged_certificate_is_replaced(db_path):
    certificate, _ = own_certificate(db_path, ["localhost"])
    certificate.write_text("-----BEGIN CERT")
    assert handshake(*own_certificate(db_path, ["localhost"]), "localhost")
