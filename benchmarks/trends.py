"""Times trends, filters and marks on a large project.

python -m benchmarks.trends FILE [RUNS]   # a tau-bench file, whose rows are copied up to 100,000 runs
"""

import os
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import measure, pages
from benchmarks.copies import enlarged
from benchmarks.failures import _cpu
from storage import listing, marks
from storage.listing import Filter
from studio.marks.values import as_marks
from studio.trends import comparison, groups, tasks
from tests.browser_fixtures import chromium, serving

_TABLE = "document.querySelector('.dense .beside')"


def queries(db):
    for field in ("day", "version", "task"):
        _cpu(f"by {field}", lambda: groups.by(db, Filter(), field))  # noqa: B023
    _cpu("side by side", lambda: comparison.compare(db, groups.by(db, Filter(), "version"), "v0", "v1"))
    _cpu("tasks", lambda: tasks.survey(db, Filter()))
    _cpu("list by tag", lambda: listing.ids(db, Filter(where=(("version", "v1"),))))
    ids = listing.ids(db, Filter())
    _cpu("mark one", lambda: marks.put(db, {ids[0]: as_marks({"outcome": "failed"}, "key")}))
    _cpu("mark all", lambda: marks.put(db, dict.fromkeys(ids, as_marks({"team": "red"}, "command"))))


def tab(path):
    with chromium() as browser, serving(path) as server:
        page = pages._new_page(browser)
        pages._visit(page, f"{server.url}/failures?tab=Trends&trend=Tasks", "document.querySelector('.dense')")
        for visit in ("first", "second", "third"):
            pages._rest(page)
            start = time.perf_counter()
            page.get_by_text("By group").click()
            pages._timed(page, "", _TABLE)
            measure.report(f"Trends by day, {visit} visit", time.perf_counter() - start)
            pages._rest(page)
            page.get_by_text("Tasks", exact=True).click()
            pages._timed(page, "", f"!{_TABLE}")


def main(path, runs="100000"):
    with tempfile.TemporaryDirectory() as name:
        db = enlarged(Path(name, "studio.db"), path, int(runs)).db
        queries(db)
        measure.report("studio trend", measure.run_watched("trend", "--json", "--db", db.path)[0])
        tab(db.path)
    print(f"load average {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
