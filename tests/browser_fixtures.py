"""A real studio on a free loopback port, and Chromium to use it."""

import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.paths import ROOT

APP = ROOT / "studio" / "app.py"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
# Refusing requests from Playwright instead would turn the browser's cache off.
ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(db_path, command=None, port=None, **environment):
    """Yields the server's process, with its address as `.url`."""
    port = port or free_port()
    command = command or [
        sys.executable,
        "-P",
        "-m",
        "streamlit",
        "run",
        APP,
        "--server.headless=true",
        f"--server.port={port}",
    ]
    log_path = Path(db_path).with_suffix(".log")
    with log_path.open("ab") as log:
        env = {**os.environ, "STUDIO_DB": str(db_path), **environment}
        process = subprocess.Popen(command, env=env, stdout=log, stderr=log, stdin=subprocess.DEVNULL)
    process.url = f"http://127.0.0.1:{port}"
    try:
        deadline = time.monotonic() + 120
        while not _answers(process.url):
            assert process.poll() is None and time.monotonic() < deadline, log_path.read_text()
            time.sleep(0.05)
        yield process
        assert b"created with a default value" not in log_path.read_bytes(), log_path.read_text()
    finally:
        process.kill()
        process.wait()


def _answers(url):
    try:
        urllib.request.urlopen(f"{url}/_stcore/health", timeout=5).close()
    except urllib.error.HTTPError as error:
        return error.code < 500
    except OSError:
        return False
    return True


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=find_chromium(), args=[*QUIET, ONLY_LOOPBACK])
        yield launched
        launched.close()


def find_chromium():
    names = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")  # the first is the quickest
    return next(filter(None, map(shutil.which, names)), None)


def new_page(browser, scheme="light", width=1440, height=900):
    """`page.faults` collects script errors, and requests to anywhere but loopback, which are refused."""
    page = browser.new_context(viewport={"width": width, "height": height}, color_scheme=scheme).new_page()
    page.faults = []
    page.on("pageerror", lambda error: page.faults.append(str(error)))

    def note(request):
        if urlsplit(request.url).hostname not in ("127.0.0.1", None):
            page.faults.append(request.url)

    page.on("request", note)
    page.set_default_timeout(60_000)
    return page


@pytest.fixture(scope="module")
def browser():
    if not find_chromium():
        pytest.skip("no Chromium on PATH")
    expect.set_options(timeout=60_000)
    with chromium() as launched:
        yield launched


@pytest.fixture
def server(db_path):
    with serving(db_path) as process:
        yield process


@pytest.fixture
def page(browser):
    opened = new_page(browser)
    yield opened
    opened.context.close()
    assert opened.faults == []
