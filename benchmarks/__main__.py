"""Measures the studio on generated runs, or on copies of a given tau-bench file."""

import argparse
import json
import os
import statistics
import tempfile
from functools import cached_property, partial
from pathlib import Path

from benchmarks import pages, workloads
from benchmarks.measure import median_seconds, report, run, run_watched
from importers.files import from_paths
from storage import listing
from storage.listing import Filter
from storage.sqlite.database import Database
from studio.intake.ingest import import_files
from studio.library import Library
from tests.logs import TOOLS

ROOT = Path(__file__).parents[1]


class Bench:
    def __init__(self, options, folder):
        self.options, self.folder = options, folder
        self.base = json.loads(options.file.read_bytes()) if options.file else list(workloads.synthetic_runs())
        self.tools = options.tools or workloads.write(folder / "tools.json", [TOOLS])

    def write(self, name, records):
        return workloads.write(self.folder / f"{name}.jsonl", records)

    def load(self, path, label=None, repeat=1):
        """Imports into a new database, and returns its path."""
        db, results = path.with_suffix(".db"), []
        for _ in range(repeat):
            db.unlink(missing_ok=True)
            results.append(run_watched("import", path, "--tools", self.tools, "--model", "gpt-4o", "--db", db))
        if label:
            report(f"{label}: import ({path.stat().st_size / 1e6:,.0f} MB)", statistics.median(s for s, _ in results))
            report(f"{label}: peak memory", max(peak for _, peak in results), "MB")
            report(f"{label}: disk", db.stat().st_size / 1e6, "MB")
        return db

    @cached_property
    def runs(self):
        return self.write("runs", workloads.copies(self.base, self.options.runs))

    @cached_property
    def db(self):
        return self.load(self.runs)

    def part_import(self):
        self.load(self.write("small", self.base), f"{len(self.base):,} runs", 3)
        self.db = self.load(self.runs, f"{self.options.runs:,} runs", 3)
        report("importing them again", run_watched("import", self.runs, "--db", self.db)[0])

    def part_upload(self):
        pages.upload(self.runs, self.tools, f"{self.options.runs:,} runs")

    def part_commands(self):
        db = ("--db", self.db)
        for arguments in (
            ("--help",),
            ("list", *db),
            ("list", "--json", *db),
            ("list", "--search", workloads.NEEDLE, *db),
            ("show", first_id(self.db), *db),
            ("lint", self.tools),
        ):
            name = " ".join(part for part in arguments[:2] if part in ("--help", "--json", "--search", arguments[0]))
            report(f"studio {name}", median_seconds(lambda: run(*arguments)))  # noqa: B023
        report("studio check", run_watched("check", self.runs, "--tools", self.tools)[0])
        report("studio verify", run_watched("verify", *db)[0])

    @cached_property
    def queries(self):
        phrase = " ".join(self.base[0]["traj"][1]["content"].split()[2:6])
        return {"id": workloads.NEEDLE, "phrase": phrase, "Chinese": workloads.CHINESE, "word": "quartz"}

    def part_search(self, db=None, label="search"):
        def search(query):
            """A new connection has kept nothing from the search before."""
            return listing.ids(Database(db or self.db), Filter("default", query))

        for kind, query in {
            **self.queries,
            "common word": "refund",
            "common phrase": "would you like",
            "no match": "qqzx",
        }.items():
            report(f"{label}: {kind}", median_seconds(partial(search, query), 3))

    def part_pages(self):
        pages.cold_start(self.db, self.folder)
        pages.browsing(self.db, f"{self.options.runs:,} runs", self.queries)

    def part_long(self):
        for decisions in (30, 2000, 10_000):
            label = f"{decisions:,} decisions"
            db = self.load(self.write(f"long{decisions}", [workloads.long_run(self.base, decisions)]), label)
            pages.one_transcript(db, first_id(db), label)
            pages.reading(db, first_id(db), label)

    def part_exports(self):
        for name in ("requests", "bundle", "csv", "parquet", "html", "markdown"):
            for label, ids in (("one", [first_id(self.db)]), ("all", [])):
                output = self.folder / f"export-{label}.{name}"
                seconds, _ = run_watched("export", *ids, "--format", name, "--output", output, "--db", self.db)
                report(f"export {name}, {label} ({output.stat().st_size / 1e6:,.1f} MB)", seconds)

    def part_formats(self):
        """In one process, so that start-up does not hide the importer."""
        library, spent = Library(self.folder / "formats.db"), {}
        import_files(library, from_paths([ROOT / "sample_transcripts"]), "warm-up")
        for file in from_paths([self.options.logs]):
            reports = []
            seconds = median_seconds(lambda: reports.extend(import_files(library, [file], file.name)), 1)  # noqa: B023
            spent.setdefault(reports[0].format or "refused", []).append((seconds, file.size))
        for name, files in sorted(spent.items()):
            seconds, size = map(sum, zip(*files, strict=True))
            report(f"import {name}: {len(files)} files, {size / 1e6:.2f} MB", seconds)

    def part_scale(self):
        for count in self.options.scale:
            label = f"{count:,} runs"
            path = self.write(f"scale{count}", workloads.copies(self.base, count))
            db = self.load(path, label)
            path.unlink()
            self.part_search(db, f"{label}: search")
            pages.browsing(db, label, {"id": workloads.NEEDLE})

    def part_huge(self):
        for label, records in (
            ("request log", workloads.repeating_log(self.base, 500)),
            ("one huge result", [workloads.huge_result(self.base, 50)]),
        ):
            db = self.load(self.write(label.replace(" ", "-"), records), label)
            pages.one_transcript(db, first_id(db), label, steps=1)

    def part_endurance(self):
        pages.endurance(self.db, self.write("busy", workloads.copies(self.base, 10 * self.options.runs)))


def first_id(db):
    return listing.ids(Library(db).db, Filter())[0]


def main():
    parts = [name.removeprefix("part_") for name in vars(Bench) if name.startswith("part_")]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of: {', '.join(parts)} (default: all)")
    parser.add_argument("--file", type=Path, help="a tau-bench file to copy runs from")
    parser.add_argument("--tools", type=Path, help="its tool definitions")
    parser.add_argument("--logs", type=Path, default=ROOT / "tests/fixtures/formats", help="any logs, for `formats`")
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--scale", type=int, nargs="+", default=[20_000, 100_000], metavar="RUNS")
    parser.add_argument("--keep", type=Path, help="keep the inputs and databases in this folder")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"unknown parts: {', '.join(unknown)}")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as scratch:
        (folder := options.keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
        bench = Bench(options, folder)
        for part in options.parts or parts:
            getattr(bench, f"part_{part}")()


main()
