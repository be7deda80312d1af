"""Measures what appending a step costs, and imports of each kind of log, optionally beside another release."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import count
from pathlib import Path

from benchmarks import workloads
from benchmarks.measure import report
from importers.calls.exchange import Exchange
from importers.files import from_bytes
from studio.intake.ingest import import_files
from studio.intake.recording import Recording
from studio.library import Library
from tests.importers.sources import sessions
from tests.logs import lines
from tests.studio.intake import logs

APPENDS = 15


def request_log(number, run):
    return logs.pairs(run["traj"], f"run{number}", 100 * number)


def spans(number, run):
    for step, call in enumerate(request_log(number, run)):
        yield logs.otlp_span(f"{number:032x}", f"{step:016x}", "llm", step, call["request"], call["response"])


def session(number, run):
    """As Claude Code writes it, with its bookkeeping on every line."""
    about, parent = {"sessionId": f"{number:036}", "cwd": "/home/user/project", "version": "2.1.0"}, None
    for step, message in enumerate(run["traj"][1:]):
        uuid, fields = os.urandom(18).hex(), about | {"timestamp": logs.iso(100 * number + step + 0.123)}
        if message["role"] == "assistant":
            call = (message.get("tool_calls") or [None])[0]
            said = call and sessions.use(
                call["id"], call["function"]["name"], **json.loads(call["function"]["arguments"])
            )
            yield sessions.assistant(uuid, parent, f"msg_{os.urandom(12).hex()}", said or message["content"], **fields)
        elif message["role"] == "tool":
            yield sessions.result(uuid, parent, message["tool_call_id"], message["content"], **fields)
        else:
            yield sessions.user(uuid, parent, message["content"], **fields)
        parent = uuid


def server_side_calls(steps):
    for step in range(steps):
        request = {"model": "gpt-4o", "input": f"Step {step}.", "previous_response_id": f"resp_{step - 1}"}
        said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": f"Done {step}."}]}
        yield {"request": request, "response": {"id": f"resp_{step}", "object": "response", "output": [said]}}


def appending(base, folder):
    """One step, as a file of its own, onto a run of 10 steps and one of 2,000. Then the first read of each."""
    for steps in (10, 2000):
        run = workloads.long_run(base, steps + APPENDS)
        for kind, records, size in (
            ("session lines", list(session(1, run)), 2),
            ("calls", list(server_side_calls(steps + APPENDS)), 1),
        ):
            library, split = Library(folder / f"{kind}{steps}.db"), len(records) - size * APPENDS
            [first] = import_files(library, [from_bytes("log", lines(records[:split]).encode())])
            seconds = []
            for start in range(split, len(records), size):
                file, began = from_bytes("log", lines(records[start : start + size]).encode()), time.perf_counter()
                import_files(library, [file])
                seconds.append(time.perf_counter() - began)
            report(f"append {kind} at {steps:,} steps", statistics.median(seconds) * 1000, "ms")
            began = time.perf_counter()
            assert library.open(first.transcript_ids[0]).row.decisions == steps + APPENDS
            report("  and then open it", (time.perf_counter() - began) * 1000, "ms")


def recording(base, folder):
    """A request repeats its whole history, so here the step itself grows with the run."""
    for steps in (10, 2000):
        library, recorded, seconds = Library(folder / f"recorded{steps}.db"), Recording("default"), []
        messages = workloads.long_run(base, steps + APPENDS)["traj"]
        for size in range(2, len(messages), 2):
            request = {"model": "gpt-4o", "messages": messages[:size]}
            request = json.loads(json.dumps(request)) if size > 2 * steps else request
            began = time.perf_counter()
            recorded.add(Exchange("openai-chat", request, {"choices": [{"message": messages[size]}]}, started_at=size))
            recorded.save(library)
            seconds.append(time.perf_counter() - began)
            if size % 500 == 0 or size == 2 * steps:
                library.catch_up()
        label = f"record a call of {len(json.dumps(request)) / 1000:,.0f} kB at {steps:,} steps"
        report(label, statistics.median(seconds[-APPENDS:]) * 1000, "ms")
        began = time.perf_counter()
        library.catch_up()
        report("  and then assemble it", (time.perf_counter() - began) * 1000, "ms")


def importing(base, folder, runs, pythons, repeat):
    copies = list(workloads.copies(base, runs))
    few = copies[: runs // 4]
    for kind, records in {
        f"{runs:,} whole runs": copies,
        f"{len(few):,} runs as a request log": (call for n, run in enumerate(few) for call in request_log(n, run)),
        f"{len(few):,} runs as spans": (span for n, run in enumerate(few) for span in spans(n, run)),
        f"{len(few):,} runs as session lines": (line for n, run in enumerate(few) for line in session(n, run)),
    }.items():
        time_import(kind, workloads.write(folder / "log.jsonl", records), pythons, repeat)


def time_import(kind, path, pythons, repeat):
    """By command, with each interpreter in turn. CPU seconds include the second process."""
    results, names = {name: [] for name in pythons}, count()
    for name in list(pythons) * repeat:
        db, before, began = path.with_name(f"{kind}{next(names)}.db"), os.times(), time.perf_counter()
        command = [pythons[name], "-P", "-m", "studio", "import", path, "--model", "gpt-4o", "--db", db]
        subprocess.run(command, capture_output=True, check=True)
        used = sum(os.times()[2:4]) - sum(before[2:4])
        results[name].append((time.perf_counter() - began, used, db.stat().st_size / 1e6))
    for name, measured in results.items():
        wall, processor, disk = map(statistics.median, zip(*measured, strict=True))
        label = f"{kind} ({path.stat().st_size / 1e6:,.0f} MB), {name}"
        print(f"{label:<56}{wall:6.1f} s {processor:6.1f} CPU s {disk:6.1f} MB", flush=True)


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.intake", description=__doc__)
    parser.add_argument("--file", type=Path, help="a tau-bench file to copy runs from")
    parser.add_argument("--beside", metavar="PYTHON", help="the interpreter of another release's environment")
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--repeat", type=int, default=3)
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    base = json.loads(options.file.read_bytes()) if options.file else list(workloads.synthetic_runs())
    pythons = {"this": sys.executable} | ({"the other": options.beside} if options.beside else {})
    with tempfile.TemporaryDirectory() as folder:
        appending(base, Path(folder))
        recording(base, Path(folder))
        importing(base, Path(folder), options.runs, pythons, options.repeat)


if __name__ == "__main__":
    main()
