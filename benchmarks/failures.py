"""Scores `studio why` on benchmark results, and times it on a large project.

python -m benchmarks.failures score FILE...       # tau-bench, tau2-bench, or rows with `labels.reward`
python -m benchmarks.failures import FILE         # what storing the writes adds to an import
python -m benchmarks.failures speed FILE [RUNS]   # a tau-bench file, whose rows are copied up to 100,000 runs
"""

import csv
import io
import json
import os
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import psutil

from benchmarks import measure, pages, workloads
from benchmarks.copies import enlarged, imported
from importers import reading
from importers.files import from_paths
from importers.values import dig
from storage import listing
from storage.listing import DEFAULT_PROJECT, Filter
from storage.model import to_json
from studio.analysis.evidence.steps import steps_of
from studio.analysis.explain import expected, writes
from studio.analysis.run import Run
from studio.analysis.settings import AnalysisSettings
from studio.library import expected_actions, failure_report, failures
from tests.browser_fixtures import chromium, serving

_LOOK_UPS = ("get_", "search_", "find_", "list_", "calculate", "think")
_GROUPS = "document.querySelector('table.groups')"
_ANYTHING = f"({_GROUPS} || document.body.innerText.includes('Comparing the runs'))"


def transcripts_in(path):
    for found in reading.read(from_paths([Path(path)]), []):
        reward = dig(found.transcript.metadata, "labels", "reward")
        yield (
            found.transcript if reward is None else replace(found.transcript, outcome="passed" if reward else "failed")
        )


def library_of(folder, transcripts, *, keep_expected):
    """As rows of a team's own log, or with the metadata that holds the expected actions."""
    rows = [
        {**(each.metadata if keep_expected else {}), "task_id": each.task, "id": each.source_id}
        | {"messages": [message.raw for message in each.messages], "outcome": each.outcome}
        for each in transcripts
    ]
    (log := folder / "runs.jsonl").write_text("\n".join(map(json.dumps, rows)), "utf-8")
    return imported(tempfile.mktemp(".db", dir=folder), log)


def sheet_of(transcripts):
    """As a spreadsheet saves it in much of Europe, under a title."""
    out = io.StringIO()
    rows = [("Expected actions", "", ""), ("Task", "Tool", "Arguments")]
    for task, metadata in {each.task: each.metadata for each in transcripts}.items():
        calls = expected.in_log(metadata, {}) or []
        own = [(task, tool, to_json(arguments)) for tool, arguments in calls if expected.BY_THE_USER not in tool]
        rows += own or [(task, "", "")]
    csv.writer(out, delimiter=";").writerows(rows)
    return out.getvalue().encode("utf-8-sig")


def baseline(transcripts):
    """Flags a run unless its successful writes equal the expected ones, name and arguments."""
    flagged = {"failed": 0, "passed": 0}
    for each in transcripts:
        steps = steps_of(Run(each), AnalysisSettings())
        reads = {step.name for step in steps if step.effect != "write"}
        made = [(step.name, step.arguments) for step in steps if step.effect == "write" and step.succeeded]
        wanted = [call for call in expected.in_log(each.metadata, {}) or [] if not call.tool.startswith(_LOOK_UPS)]
        sides = (made, [call for call in wanted if call.tool not in reads and expected.BY_THE_USER not in call.tool])
        ours, theirs = (sorted(json.dumps(c, sort_keys=True) for c in side if "human" not in c[0]) for side in sides)
        flagged[each.outcome] += ours != theirs
    return flagged


def _line(name, library, supplied=None):
    report = failure_report.why(library, Filter(), supplied)
    placed, compared = report["failed"] - len(report["unexplained"]), sum(report["compared_with"].values())
    print(
        f"  {name:<26}placed {placed} of {report['failed']} failed ({compared} compared); "
        f"flagged {len(report['passed_flagged'])} of {report['passed_compared']} passed",
        *report["notes"],
    )
    names = {row.id: row.source_id for row in listing.rows(library.db, Filter())}
    return {names[id]: (group["kind"], group["tool"]) for group in report["groups"] for id in group["transcripts"]}


def score(*paths):
    for path in paths:
        transcripts = list(transcripts_in(path))
        plain = baseline(transcripts)
        print(
            f"{Path(path).name}\n  {'equal writes (baseline)':<26}placed {plain['failed']}; flagged {plain['passed']}"
        )
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            is_labelled = "labels" in transcripts[0].metadata
            logged = (
                library_of(folder, transcripts, keep_expected=True)
                if is_labelled
                else imported(folder / "studio.db", path)
            )
            by_log = _line("from the log", logged)
            bare = library_of(folder, transcripts, keep_expected=False)
            _line("from a sheet", bare, expected_actions.read("expected.csv", sheet_of(transcripts)))
            by_twin = _line("from a passing run", bare)
            print(f"  {'':<26}{sum(by_log.get(run) == at for run, at in by_twin.items())} with the log's kind and tool")


def _cpu(name, action):
    start, wall = time.process_time(), time.perf_counter()
    action()
    measure.report(f"{name} (CPU {time.process_time() - start:.2f} s)", time.perf_counter() - wall)


def _page(db, label):
    """Beside the list, so that a busy machine shows in both."""
    with chromium() as browser, serving(db) as server:
        page, process = pages._new_page(browser), psutil.Process(server.pid)
        pages._visit(page, server.url, pages._LISTED)
        page.wait_for_timeout(15_000)  # until the server has warmed up
        for visit in ("first", "second", "third"):
            before = sum(process.cpu_times()[:2])
            shown = pages._timed(page, "document.querySelector('a[href*=failures]').click()", _ANYTHING)
            whole = shown + pages._timed(page, "", _GROUPS)
            pages._rest(page)
            measure.report(f"{label}: page, {visit} visit", shown)
            measure.report(f"  with its groups (server CPU {sum(process.cpu_times()[:2]) - before:.2f} s)", whole)
            measure.report("  the list", pages._switch(page, "Transcripts"))
            pages._rest(page)


def import_cost(path):
    """Timed inside the import, since two imports differ by more than this. The rows that it adds are not counted."""
    spent, profile = [], writes.profile

    def timed(*arguments):
        start = time.process_time()
        try:
            return profile(*arguments)
        finally:
            spent.append(time.process_time() - start)

    with tempfile.TemporaryDirectory() as name, patch.object(writes, "profile", timed):
        log = workloads.write(Path(name, "runs.jsonl"), workloads.copies(json.loads(Path(path).read_bytes()), 2000))
        start = time.process_time()
        imported(Path(name, "studio.db"), log)
        measure.report("the writes' share of an import's CPU", 100 * sum(spent) / (time.process_time() - start), "%")


def speed(path, runs="100000"):
    for label, variants in (("copies", 1), ("all different", int(runs))):
        with tempfile.TemporaryDirectory() as name:
            library = enlarged(Path(name, "studio.db"), path, int(runs), variants=variants)
            for when in ("first", "again"):
                _cpu(f"{label}: compare, {when}", lambda: failures.current(library, DEFAULT_PROJECT).whole)  # noqa: B023
            measure.report(f"{label}: studio why", measure.run_watched("why", "--json", "--db", library.db.path)[0])
            _page(library.db.path, label)
    print(f"load average {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    {"score": score, "import": import_cost, "speed": speed}[sys.argv[1]](*sys.argv[2:])
