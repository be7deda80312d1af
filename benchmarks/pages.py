"""The page, timed inside Chromium from the action to the first frame that shows its result."""

import re
import statistics
import subprocess
import sys
import time

from benchmarks.measure import command, report, resident_mb
from tests.browser_fixtures import chromium, free_port, serving

_PANE = "[...document.querySelectorAll('[data-testid=stBidiComponentIsolated]')].map(e => e.shadowRoot?.querySelector('.detail[data-step]')).find(Boolean)"  # noqa: E501
_LISTED = "document.querySelector('.st-key-rows a')"
_SETTLED = "document.querySelector('[data-testid=stApp]')?.dataset.testScriptState === 'notRunning'"
_IMPORT = "document.querySelector('.st-key-import0 button')"
_PRESS = "document.dispatchEvent(new KeyboardEvent('keydown', {key: '%s'}))"
PAGES = ("Transcripts", "Failures", "Tools", "Replays", "Review", "Settings")


def _timed(page, action, done, before="0"):
    """`done` may compare with `before`, which is evaluated ahead of the action."""
    return page.evaluate(
        f"""() => new Promise((finish, fail) => {{
            const before = {before}, start = performance.now();
            {action};
            const look = () => ({done}) ? requestAnimationFrame(() => finish((performance.now() - start) / 1000))
                : performance.now() - start > 40000 ? fail(new Error('timed out')) : requestAnimationFrame(look);
            look();
        }})"""
    )


def _new_page(browser):
    return browser.new_context(viewport={"width": 1600, "height": 1000}).new_page()


def _visit(page, url, done):
    start = time.perf_counter()
    page.goto(url, wait_until="commit")
    _timed(page, "", done)
    return time.perf_counter() - start


def _rest(page):
    page.wait_for_timeout(500)
    _timed(page, "", _SETTLED)


def _step(page):
    return _timed(page, _PRESS % "J", f"{_PANE}.dataset.step !== before", f"{_PANE}.dataset.step")


def _open(page, position):
    return _timed(page, f"document.querySelectorAll('.st-key-rows a')[{position}].click()", _PANE)


def _next_transcript(page):
    return _timed(page, _PRESS % "]", f"{_PANE}.lastChild !== before", f"{_PANE}.lastChild")


def _switch(page, name):
    links = "[...document.querySelectorAll('[data-testid=stTopNavLink]')]"
    # The running state can pass between two frames, so an observer watches for it.
    watch = "new MutationObserver(() => before.ran = true).observe(document.querySelector('[data-testid=stApp]'), {attributes: true})"  # noqa: E501
    action = f"{watch}; {links}.find(link => link.textContent.endsWith('{name}')).click()"
    drawn = "!document.querySelector('[data-testid=stSkeleton], [data-stale=true]')"
    return _timed(page, action, f"before.ran && {_SETTLED} && {drawn}", "{}")


def _search(page, query):
    page.get_by_placeholder("Search words").fill(query)
    shown = "document.querySelector('.st-key-rows')?.textContent"
    return _timed(page, "document.activeElement.blur()", f"{shown} !== before && {_SETTLED}", shown)


def _medians(page, name, action, repeat=5):
    seconds = []
    for number in range(repeat):
        _rest(page)
        seconds.append(action(number))
    report(name, statistics.median(seconds))


def cold_start(db, folder):
    empty = folder / "empty.py"
    empty.write_text("import streamlit as st\nst.write('nothing here')\n")
    flags = ["--server.headless=true", "--server.address=127.0.0.1", "--browser.gatherUsageStats=false"]
    with chromium() as browser:
        for name, script, done in (
            ("cold start to the list", None, _LISTED),
            ("cold start of an empty Streamlit page", empty, "document.body?.textContent.includes('nothing here')"),
        ):
            seconds = []
            for _ in range(3):
                page, port, start = _new_page(browser), free_port(), time.perf_counter()
                own = script and [sys.executable, "-m", "streamlit", "run", script, f"--server.port={port}", *flags]
                with serving(db, own, port) as server:
                    _visit(page, server.url, done)
                    seconds.append(time.perf_counter() - start)
                page.context.close()
            report(name, statistics.median(seconds))


def upload(file, tools, label):
    """From the click on Import to the report. The browser has sent the file by then, which is timed apart."""
    sending, importing = [], []
    with chromium() as browser:
        for _ in range(3):
            (db := file.with_suffix(".upload.db")).unlink(missing_ok=True)
            with serving(db) as server:
                page = _new_page(browser)
                page.goto(server.url)
                page.get_by_text("Tools, system prompt or model").click()
                page.get_by_label("Tool definitions").locator("input[type=file]").set_input_files(tools)
                page.get_by_text(re.compile(r"Found \d+ tool")).wait_for()
                page.get_by_placeholder("gpt-4o").fill("gpt-4o")
                page.keyboard.press("Enter")
                page.wait_for_timeout(4000)  # as long as it takes to choose a file
                start = time.perf_counter()
                page.locator("input[type=file]").first.set_input_files(file)
                _timed(page, "", f"!{_IMPORT}.disabled && {_SETTLED}")
                sending.append(time.perf_counter() - start)
                read = (
                    "/Read [\\d,]+ transcripts/.test(document.querySelector('[data-testid=stExpander]')?.textContent)"
                )
                importing.append(_timed(page, f"{_IMPORT}.click()", read))
                page.context.close()
            for leftover in db.parent.glob(f"{db.name}-*"):
                leftover.unlink()
    report(f"{label}: send to the page", statistics.median(sending))
    report(f"{label}: import by upload", statistics.median(importing))


def browsing(db, label, queries):
    with chromium() as browser, serving(db) as server:
        page = _new_page(browser)
        _visit(page, server.url, _LISTED)
        page.wait_for_timeout(1000)

        def open_from_list(number):
            if number:
                _switch(page, "Transcripts")
                _rest(page)
            return _open(page, 3 + 8 * number)

        _medians(page, f"{label}: open a transcript", open_from_list)
        _medians(page, f"{label}: next transcript", lambda _: _next_transcript(page))
        for name in PAGES:
            _rest(page)
            report(f"{label}: {name} page, first visit", _switch(page, name))
        for name in PAGES:
            _rest(page)
            report(f"{label}: {name} page, later visit", _switch(page, name))
        _switch(page, "Transcripts")
        for kind, query in queries.items():  # each once, since the server keeps what it has found
            _rest(page)
            report(f"{label}: search on the page: {kind}", _search(page, query))
            _rest(page)
            _search(page, "")


def one_transcript(db, transcript_id, label, steps=9):
    with chromium() as browser, serving(db) as server:
        seconds = []
        for _ in range(3):
            for earlier in browser.contexts:
                earlier.close()
            page = _new_page(browser)
            seconds.append(_visit(page, f"{server.url}/debugger?t={transcript_id}&step=d1", _PANE))
        report(f"{label}: open by link, first time", seconds[0])
        report(f"{label}: open by link", statistics.median(seconds))
        _medians(page, f"{label}: next decision", lambda _: _step(page), steps)
        if steps > 1:
            report(f"{label}: next decision, key held", statistics.median(_step(page) for _ in range(15)))


def reading(db, transcript_id, label):
    drawn = _PANE.replace(".detail[", ".page[")
    with chromium() as browser, serving(db) as server:
        seconds = []
        for _ in range(3):
            for earlier in browser.contexts:
                earlier.close()
            page = _new_page(browser)
            seconds.append(_visit(page, f"{server.url}/debugger?t={transcript_id}&step=d1&read=1", drawn))
        report(f"{label}: read by link, first time", seconds[0])
        report(f"{label}: read by link", statistics.median(seconds))
        moved = f"{drawn}.dataset.step !== before", f"{drawn}.dataset.step"
        _medians(page, f"{label}: read the next decision", lambda _: _timed(page, _PRESS % "J", *moved), 9)
        jump = f"{drawn}.scrollTop += {drawn}.scrollHeight / 12"
        _medians(page, f"{label}: read after a jump", lambda _: _timed(page, jump, *moved))


def endurance(db, big_file, actions=1000):
    with chromium() as browser, serving(db) as server:
        page = _new_page(browser)
        _visit(page, server.url, _LISTED)
        for number in range(actions // 10):
            _switch(page, PAGES[number % 5 + 1])
            _switch(page, "Transcripts")
            _timed(page, "", f"{_SETTLED} && document.querySelectorAll('.st-key-rows a').length > 40")
            _open(page, number % 40)
            for _ in range(7):
                _next_transcript(page)
            if (done := (number + 1) * 10) in (100, actions // 2, actions):
                report(f"server memory after {done:,} actions", resident_mb(server.pid), "MB")

        importing = subprocess.Popen(
            command("import", big_file, "--db", db, "--project", "busy"), stderr=subprocess.DEVNULL
        )
        page.wait_for_timeout(1000)
        _medians(page, "during an import: next transcript", lambda _: _next_transcript(page), 3)
        report("during an import: Transcripts page", _switch(page, "Transcripts"))
        importing.terminate()
        importing.wait()
