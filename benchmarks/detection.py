"""Scores the transcript rules and the suspects, and times the rules.

python -m benchmarks.detection cases FILE...     # rows with `loop` or `invented`; rows with neither are correct calls
python -m benchmarks.detection suspects FILE     # rows with `labels.critical_message_index`
python -m benchmarks.detection speed [FILE TOOLS]
"""

import json
import sys
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from math import comb
from pathlib import Path

from importers import reading
from importers.files import from_bytes, from_paths
from storage.model import JsonObject, Supplied
from studio.analysis.costs.attribution import costs
from studio.analysis.evidence import provenance
from studio.analysis.explain import suspects
from studio.analysis.findings.catalogue import rules
from studio.analysis.findings.running import analyse, run_rules
from studio.analysis.run import Run
from studio.analysis.settings import AnalysisSettings

SETTINGS = AnalysisSettings()


def rows(path: str | Path) -> Iterator[JsonObject]:
    return map(json.loads, Path(path).read_text("utf-8").splitlines())


def run_of(row: JsonObject) -> Run:
    """From the messages and tools alone, so no label can leak."""
    content = json.dumps({"messages": row["messages"], "tools": row.get("tools") or []}).encode()
    [found] = reading.read([from_bytes("case.json", content)], [])
    return Run(found.transcript)


def score_cases(path: str | Path) -> Counter[tuple[bool, bool]]:
    """Cases by whether the fault is there, and whether its rule fired."""
    tally: Counter[tuple[bool, bool]] = Counter()
    for row in rows(path):
        rule, truth = ("loop", row["loop"]) if "loop" in row else ("invented-argument", row.get("invented", False))
        tally[truth, any(finding.rule == rule for finding in analyse(run_of(row), SETTINGS).findings)] += 1
    return tally


def cases(*paths: str) -> None:
    for path in paths:
        tally = score_cases(path)
        faulty, sound = (tally[truth, True] + tally[truth, False] for truth in (True, False))
        print(f"{path}: caught {tally[True, True]} of {faulty}, false alarms {tally[False, True]} of {sound}")


def top_three(path: str) -> None:
    labelled = [row for row in rows(path) if row["labels"].get("critical_message_index") is not None]
    for name, slack in (("exactly", 0), ("within two messages", 2)):
        hits, chance = 0, 0.0
        for row in labelled:
            run, label = run_of(row), row["labels"]["critical_message_index"]
            ranked = suspects.rank(run, analyse(run, SETTINGS).findings, SETTINGS)
            hits += any(abs(suspect.message - label) <= slack for suspect in ranked[:3])
            spoken = [index for index, message in enumerate(run.messages) if message.role in ("user", "assistant")]
            wrong = sum(abs(index - label) > slack for index in spoken)
            chance += 1 - comb(wrong, 3) / comb(len(spoken), 3)
        print(f"{name}: {hits} of {len(labelled)}; three random user or model messages: {chance / len(labelled):.0%}")


def long_run(steps: int) -> Run:
    """Synthetic: lookups, writes, errors, repeats and made-up ids, with a user turn every 50 steps."""
    messages: list[JsonObject] = []
    for step in range(steps):
        if step % 50 == 0:
            messages.append({"role": "user", "content": f"Carry on from order ORD-{100_000 + step}."})
        name, number, result = [
            ("get_order", 100_000 + step, f'{{"total": {step}.5, "next": "ORD-{100_001 + step}"}}'),
            ("cancel_order", 100_000 + step, "Cancelled."),
            ("get_order", 900_000 + step, "Error: order not found"),
            ("cancel_order", 100_000, "Error: it has been shipped"),
            ("cancel_order", 100_000, "Error: it has been shipped"),
        ][step % 5]
        function = {"name": name, "arguments": json.dumps({"order_id": f"ORD-{number}"})}
        call = {"id": f"c{step}", "type": "function", "function": function}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": f"c{step}", "content": result})
    schema = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
    tools = [{"type": "function", "function": {"name": n, "parameters": schema}} for n in ("get_order", "cancel_order")]
    return run_of({"messages": messages, "tools": tools})


def seconds_in_provenance(calls: int) -> float:
    """Of one reply with that many calls, every second of them with an id that nothing gave."""
    listed = {"role": "user", "content": " ".join(f"ORD-{100_000 + number}" for number in range(0, calls, 2))}
    functions = [{"name": "get_order", "arguments": json.dumps({"id": f"ORD-{100_000 + n}"})} for n in range(calls)]
    made = [{"id": f"c{number}", "type": "function", "function": each} for number, each in enumerate(functions)]
    run = run_of({"messages": [listed, {"role": "assistant", "content": None, "tool_calls": made}], "tools": []})
    start = time.process_time()
    assert len(list(provenance.trace(run, run.decisions[0], SETTINGS))) == calls
    return time.process_time() - start


def seconds_in_rules(runs: list[Run]) -> float:
    priced = [(run, costs(run, {})) for run in runs]
    start = time.process_time()
    for run, run_costs in priced:
        run_rules(rules(), run, run_costs, SETTINGS)
    return time.process_time() - start


def speed(path: str = "", tools: str = "") -> None:
    seconds_in_rules([long_run(50)])
    for steps in (2_000, 20_000):
        print(f"one run of {steps:,} steps: {seconds_in_rules([long_run(steps)]):.2f} s of CPU")
    for calls in (2_000, 20_000):
        print(f"provenance of a reply with {calls:,} calls: {seconds_in_provenance(calls):.2f} s of CPU")
    if path:
        supplied = Supplied(reading.read_tools(next(from_paths([Path(tools)]))), model="gpt-4o")
        found = list(reading.read(from_paths([Path(path)]), []))
        runs = [Run(replace(found[n % len(found)].transcript, supplied=supplied)) for n in range(2_000)]
        decisions = sum(len(run.decisions) for run in runs)
        print(f"2,000 runs ({len(found)} distinct), {decisions:,} decisions: {seconds_in_rules(runs):.2f} s of CPU")


if __name__ == "__main__":
    {"cases": cases, "suspects": top_three, "speed": speed}[sys.argv[1]](*sys.argv[2:])
