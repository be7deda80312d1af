"""The time of work on stored runs, beside that of importing them: a new budget or price, attaching, exporting.

"Page" lines call what the page calls, in this process, and leave out its drawing.
"""

import argparse
import json
import resource
import shutil
import tempfile
import time
from pathlib import Path

from benchmarks import workloads
from benchmarks.measure import run
from importers.files import from_bytes
from importers.reading import read_tools
from storage import listing
from storage.model import Supplied
from studio.analysis.costs.prices import Rates
from studio.analysis.settings import AnalysisSettings
from studio.export import formats
from studio.export.masking import Masker
from studio.intake.worker import helper_for_stored
from studio.jobs.garbage_collection import collect_rarely
from studio.library import Library, attaching


def cpu_used():
    """By this process and those that it has started."""
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


class Table:
    """Its first row is the import, which the others are compared with."""

    def __init__(self):
        self.first = None
        print(f"{'':<32}{'wall s':>8}{'of import':>11}{'CPU s':>8}{'of import':>11}")

    def time(self, name, action, *arguments):
        wall, cpu = time.perf_counter(), cpu_used()
        action(*arguments)
        seconds = time.perf_counter() - wall, cpu_used() - cpu
        self.first = self.first or seconds
        cells = (f"{own:>8.2f}{own / first:>11.2f}" for own, first in zip(seconds, self.first, strict=True))
        print(f"{name:<32}{''.join(cells)}", flush=True)


def change(library, chosen):
    library.configure("default", chosen)
    library.refresh("default")


def attach_as_the_page(library, tools):
    ids = listing.ids(library.db, listing.Filter())
    chosen = attaching.targets(library, ids, Supplied(read_tools(from_bytes(tools.name, tools.read_bytes()))))
    with helper_for_stored(library, ids, in_server=True) as helper:
        attaching.attach(library, chosen, helper)


def export_as_the_page(library):
    b"".join(formats.export(library, listing.ids(library.db, listing.Filter()), "bundle", Masker()))


def time_changes(table, db, log, tools):
    library, prices = Library(db), {"gpt-4o": Rates(2, 8, 1, 2, 2)}
    table.time("page: a budget of 3,000 tokens", change, library, AnalysisSettings(3000))
    table.time("page: a price", change, library, AnalysisSettings(3000, prices=prices))
    run("import", log, "--model", "gpt-4o", "--db", bare := db.with_name("bare.db"))
    copy = shutil.copy(bare, db.with_name("copy.db"))
    table.time("command: attach tools", run, "attach", "--tools", tools, "--db", bare)
    table.time("page: attach tools", attach_as_the_page, Library(copy), tools)


def time_exports(table, db):
    for format in formats.SHARED:
        output = ("--format", format, "--output", db.with_name(format))
        table.time(f"command: export {format}", run, "export", *output, "--db", db)
    table.time("page: export bundle", export_as_the_page, Library(db))


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.stored_runs", description=__doc__)
    parser.add_argument("part", choices=["changes", "exports"])
    parser.add_argument("--file", type=Path, required=True, help="a tau-bench file to copy runs from")
    parser.add_argument("--tools", type=Path, required=True, help="its tool definitions")
    parser.add_argument("--runs", type=int, default=2000)
    options = parser.parse_args()
    collect_rarely()
    with tempfile.TemporaryDirectory() as name:
        runs = workloads.copies(json.loads(options.file.read_bytes()), options.runs)
        log, db, table = workloads.write(Path(name, "runs.jsonl"), runs), Path(name, "studio.db"), Table()
        table.time("command: import", run, "import", log, "--tools", options.tools, "--model", "gpt-4o", "--db", db)
        if options.part == "exports":
            time_exports(table, db)
        else:
            time_changes(table, db, log, options.tools)


if __name__ == "__main__":
    main()
