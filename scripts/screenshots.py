"""Follows the manual's walk-through in a fresh install, and remakes its screenshots.

It needs uv and Chromium on the path, and the small local model, which `studio local-model` gets.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

from playwright.sync_api import Page, expect

from studio.providers import local_model
from tests.browser_fixtures import chromium, free_port, new_page, serving
from tests.paths import ROOT

FOLDER = ROOT / "docs" / "images"
DESCRIPTION = "Reschedule a delivery. Give the date as DD.MM.YYYY, such as 24.12.2026."
_WIDTH, _HEIGHT, _SETTLE_MS, _MODEL_MS = 1280, 800, 1200, 600_000


def save(page: Page, path: Path, height: int = _HEIGHT) -> None:
    page.mouse.move(0, 0)
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")
    page.wait_for_timeout(_SETTLE_MS)
    text = page.locator("body").inner_text()
    assert not any(str(folder) in text for folder in (ROOT, tempfile.gettempdir(), sys.prefix)), "A path is showing."
    page.screenshot(path=path, clip={"x": 0, "y": 0, "width": _WIDTH, "height": height})
    print(path)


def choose(page: Page, label: str, option: str) -> None:
    page.get_by_role("combobox", name=label).click()
    page.get_by_role("option", name=option).click()


def walk(page: Page, folder: Path) -> None:
    page.get_by_role("button", name="Load the samples").click()
    page.get_by_role("link", name="See the verdict").click()
    page.get_by_text(local_model.CAVEAT).wait_for()
    save(page, folder / "rerun.png", height=620)

    page.get_by_role("link", name="Tools").click()
    page.get_by_text("Every tool").wait_for()
    save(page, folder / "tools.png")

    page.get_by_role("link", name="Transcripts").click()
    page.get_by_role("link", name="run-01").click()
    page.get_by_text("New since decision 1").wait_for()
    save(page, folder / "debugger.png")

    page.get_by_role("link", name="Transcripts").click()
    page.get_by_role("link", name="real-run").click()
    page.get_by_text("Error: invalid request").first.wait_for()
    save(page, folder / "real-run.png", height=460)

    page.keyboard.press("e")
    page.get_by_text("Decision 1 of").wait_for()
    page.get_by_text(f"1 call to {local_model.MODEL}").wait_for()
    page.get_by_role("textbox", name="Description").fill(DESCRIPTION)
    page.keyboard.press("Control+Enter")
    page.locator(".edit-diff").wait_for()
    choose(page, "Wanted outcome", "Arguments match")
    page.get_by_label("The call has at least").fill('{"date": "09.11.2026"}')
    page.keyboard.press("Enter")
    page.get_by_text("40 calls to").wait_for()
    page.get_by_role("button", name=re.compile("Send$")).click()
    page.get_by_role("button", name="Save as a test").wait_for(timeout=_MODEL_MS)
    save(page, folder / "replay.png")

    page.get_by_role("button", name="Rerun the example agent").click()
    page.get_by_role("button", name=re.compile("Run( again)?$")).click()
    page.get_by_role("button", name="Cancel").wait_for()
    print(page.get_by_text(re.compile(r"Better\. Met \d+ of")).inner_text(timeout=_MODEL_MS))

    page.get_by_role("button", name="Copy the fix").click()
    page.get_by_text("To paste:").wait_for()
    save(page, folder / "fix.png", height=430)
    page.keyboard.press("Escape")

    page.get_by_role("button", name="Save as a test").click()
    page.get_by_role("button", name="Save 1 case").click()
    page.get_by_text("1 call to").wait_for()
    page.get_by_role("button", name=re.compile("Send$")).click()
    page.get_by_text(re.compile(r"\d\.0%")).first.wait_for(timeout=_MODEL_MS)
    page.get_by_role("link", name="The saved test").click()
    page.get_by_text("studio test").wait_for()
    save(page, folder / "test.png", height=490)


@contextmanager
def installed_studio(source: str) -> Iterator[str]:
    """Installs it as a user would, and yields its address. In a clone, the page's commands would hold paths."""
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        commands, port = Path(scratch, "site", "bin"), free_port()
        subprocess.run(["uv", "venv", "--quiet", "--python", sys.executable, "site"], check=True)
        wanted = f"agent-replay-studio[local-model] @ {source}"
        subprocess.run(["uv", "pip", "install", "--quiet", "--python", commands / "python", wanted], check=True)
        settings = {"PATH": f"{commands}{os.pathsep}{os.environ['PATH']}", "STREAMLIT_SERVER_HEADLESS": "true"}
        command = [commands / "studio", "serve", "--port", str(port)]
        with serving(Path(scratch, "studio.db"), command, port, **settings) as server:
            yield server.url


def main() -> None:
    parser = argparse.ArgumentParser("python -m scripts.screenshots", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=FOLDER)
    parser.add_argument("--install", metavar="URL", default=ROOT.as_uri(), help="of a wheel or a git repository")
    options = parser.parse_args()
    local_model.check_ready()
    (folder := options.folder.resolve()).mkdir(parents=True, exist_ok=True)
    with installed_studio(options.install) as address, chromium() as browser:
        page = new_page(browser, "light", _WIDTH, _HEIGHT)
        page.goto(address)
        walk(page, folder)
        assert not page.faults, page.faults


if __name__ == "__main__":
    main()
