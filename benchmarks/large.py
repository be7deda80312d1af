"""Times the list, opening, search and Failures in a very large project, by command and on the page.

python -m benchmarks.large build DB FILE TOOLS RUNS   # copies the rows of a tau-bench file; 7 GB for a million
python -m benchmarks.large commands DB
python -m benchmarks.large page DB
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

from benchmarks import copies, measure, pages
from storage import paging
from storage.listing import Filter
from storage.sqlite.database import Database
from studio.intake.supplying import read_supplied
from tests.browser_fixtures import chromium, serving

# In most runs, in some, in a few, in none although its words are common, and a word of one run.
SEARCHES = ("would you like", "change my flight", "basic economy cannot", "flight my change", copies.RARE_WORD)
_BAR = "document.querySelector('.st-key-list_bar')?.textContent"
_GROUPS = "document.querySelector('table.groups')"
_WARMING_MS = 15_000
_CHOICES = (("Outcome", "outcome", "failed"), ("Sort", "sort", "Costliest"), ("Finding", "rule", "any warning"))


def build(db, path, tools, runs):
    copies.enlarged(Path(db), path, int(runs), supplied=read_supplied(Path(tools), model="gpt-4o")).db.close()


def _command(db, *arguments):
    start = time.perf_counter()
    process = subprocess.Popen(measure.command(*arguments, "--db", db), stdout=subprocess.PIPE)
    process.stdout.read(1)
    first = time.perf_counter() - start
    while process.stdout.read(2**20):
        pass
    _, status, used = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"studio {arguments[0]} failed")
    details = f"first output {first:.2f} s, CPU {used.ru_utime + used.ru_stime:.2f} s, {used.ru_maxrss / 1000:.0f} MB"
    measure.report(f"{' '.join(arguments)} ({details})", time.perf_counter() - start)


def commands(db):
    [first] = paging.ids(Database(db), Filter(), "imported", 0, 1)
    _command(db, "list", "--project", "empty")  # the start of a process, and nothing else
    _command(db, "list", "--limit", "50")
    _command(db, "show", first)
    for text in (SEARCHES[1], copies.RARE_WORD):
        _command(db, "list", "--search", text, "--limit", "50")
    _command(db, "why")


def _search(page, text):
    page.get_by_placeholder("Search words").fill(text)
    drawn = f"location.search !== before && {_BAR} !== window.bar"
    shown = pages._timed(page, f"window.bar = {_BAR}; document.activeElement.blur()", drawn, "location.search")
    rows = "document.querySelector('.st-key-rows a[href*=\"find=%s\"]')" % text.replace(" ", "+")  # noqa: UP031
    return shown + pages._timed(page, "", f"{rows} || /^0 /.test({_BAR})")


def _searches(page, report):
    for text in SEARCHES:
        report(f"search {text}: first answer", _search(page, text))
        if page.locator(".st-key-rows a").count():
            report("  open a result", pages._open(page, 0))
            page.go_back()
            page.locator(".st-key-rows a").first.wait_for()
        start = time.perf_counter()
        while "so far" in page.evaluate(_BAR):
            page.wait_for_timeout(100)
        report(f"  then to the end: {page.evaluate(_BAR).split('transcript')[0]}", time.perf_counter() - start)
        pages._rest(page)


def _choose(page, label, parameter, option):
    page.get_by_role("combobox", name=label).click()
    choice = page.get_by_role("option", name=option).first
    choice.wait_for()
    start = time.perf_counter()
    choice.click()
    pages._timed(page, "", f"document.querySelector('.st-key-rows a[href*={parameter}]')")
    return time.perf_counter() - start


def _reporter(server):
    """Adds the server's CPU time since the last report, which other work on the machine hardly changes."""
    process, used = psutil.Process(server.pid), [0]

    def report(name, seconds):
        used.append(sum(process.cpu_times()[:2]))
        measure.report(f"{name} (CPU {used[-1] - used[-2]:.2f} s, {measure.resident_mb(server.pid):.0f} MB)", seconds)

    return report


def page(db):
    with chromium() as browser, serving(db) as server:
        tab, report = pages._new_page(browser), _reporter(server)
        report("the list, as the server starts", pages._visit(tab, server.url, pages._LISTED))
        tab.wait_for_timeout(_WARMING_MS)
        report("left to warm up", _WARMING_MS / 1000)
        report("open a run", pages._open(tab, 3))
        for visit in ("first", "later"):
            pages._rest(tab)
            report(f"Failures, {visit} visit", pages._switch(tab, "Failures") + pages._timed(tab, "", _GROUPS))
            pages._rest(tab)
            report("the list", pages._switch(tab, "Transcripts"))
        for label, parameter, option in _CHOICES:
            pages._rest(tab)
            report(f"the list, with {label} {option}", _choose(tab, label, parameter, option))
            tab.go_back()
        pages._rest(tab)
        _searches(tab, report)


if __name__ == "__main__":
    {"build": build, "commands": commands, "page": page}[sys.argv[1]](*sys.argv[2:])
    print(f"load average {os.getloadavg()[0]:.1f}")
