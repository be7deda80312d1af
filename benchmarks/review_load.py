"""Eight browsers label during a bulk import, while the server is killed once: `python -m benchmarks.review_load`.

It also times the next transcript, from the key press to the frame that shows it.
"""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from importers.files import from_paths
from storage import review as store
from storage.listing import Filter
from studio.intake.ingest import import_files
from studio.library import Library
from studio.review import sessions
from tests.browser_fixtures import chromium, free_port
from tests.sharing import shared

SAMPLES = sorted((Path(__file__).parents[1] / "sample_transcripts").glob("*.jsonl"))
PEOPLE = [f"R{number}" for number in range(8)]
BULK = 60_000
TIMER = """() => {
  window.times = [];
  let pressed;
  addEventListener("keydown", (event) => (pressed = event.timeStamp), true);
  const shown = () => requestAnimationFrame(() => times.push(performance.now() - pressed));
  new MutationObserver(shown).observe(document.querySelector(".reviewing"), { attributeFilter: ["data-transcript"] });
}"""


def sit_down(browser, link):
    page = browser.new_context(viewport={"width": 1280, "height": 800}).new_page()
    page.set_default_timeout(180_000)
    page.goto(link)
    page.wait_for_selector("[data-question=verdict]")
    return page


def time_next(page, count):
    page.evaluate(TIMER)
    for number in range(count):
        page.wait_for_timeout(500)
        page.keyboard.press("p")
        page.wait_for_function(f"times.length > {number}")
    times = page.evaluate("times")
    return {"presses": count, "median_ms": round(statistics.median(times)), "slowest_ms": round(max(times))}


def type_labels(pages, queues, places, expected):
    """Takes turns among the pages, and never waits for one to catch up."""
    for at in places:
        for reviewer, page in pages.items():
            if at < len(queues[reviewer]):
                note = f"put {reviewer} {at} down" if random.random() < 0.5 else ""
                page.keyboard.type(f"f\ny{note}\n1\n" if note else "p")
                expected[reviewer, queues[reviewer][at]] = ("fail" if note else "pass", note)
    for page in pages.values():
        page.wait_for_selector(".reviewing:not([aria-busy]) .status:text-is('Saved')")


def wrong(library, review, expected):
    labels = store.load(library.db, review.row.id).labels
    stored = {key: (label.verdict, label.note) for key, label in labels.items() if label.state == "done"}
    return sum(stored.get(key) != expected.get(key) for key in {*stored, *expected})


def bulk_import(folder):
    lines = (
        {"messages": [{"role": "user", "content": f"Question {n}"}, {"role": "assistant", "content": f"Answer {n}"}]}
        for n in range(BULK)
    )
    (path := folder / "bulk.jsonl").write_text("\n".join(map(json.dumps, lines)))
    command = [sys.executable, "-m", "studio", "import", path, "--db", folder / "studio.db"]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL)


def main(folder):
    random.seed(0)
    library, port = Library(folder / "studio.db"), free_port()
    import_files(library, from_paths(SAMPLES))
    sessions.create(library.db, "alone", ["Solo"], Filter(), seed=1)
    review = sessions.create(library.db, "team", PEOPLE, Filter(), size=60, overlap=1, seed=1)
    queues, expected, results = {id: review.queue(id) for id in review.reviewers}, {}, {}
    with chromium() as browser:
        importing = None
        try:
            with shared(library.db.path, port) as server:
                solo = sit_down(browser, server.links["Solo"])
                results["next transcript"] = time_next(solo, 20)
                pages = {id: sit_down(browser, server.links[row.name]) for id, row in review.reviewers.items()}
                importing = bulk_import(folder)
                results["next transcript, during the import"] = time_next(solo, 20)
                type_labels(pages, queues, range(8), expected)
            results["killed"] = {"acknowledged": len(expected), "wrong": wrong(library, review, expected)}
            with shared(library.db.path, port):
                type_labels(pages, queues, range(8, 15), expected)
            results["finished"] = {"labels": len(expected), "wrong": wrong(library, review, expected)}
            results["still importing"] = importing.poll() is None
        finally:
            if importing:
                importing.kill()
                importing.wait()
    print(json.dumps(results | {"load average": round(os.getloadavg()[0], 1), "cores": os.cpu_count()}, indent=2))
    return results["killed"]["wrong"] + results["finished"]["wrong"] > 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))
