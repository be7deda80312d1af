"""A transcript as the timeline draws it: one short row per step, with no bodies."""

import threading
import time
from collections.abc import Iterator, Mapping
from weakref import WeakKeyDictionary

from importers.misreads.wording import misreads
from storage.arrivals import QUIET_SECONDS, TOOL_SECONDS
from storage.model import (
    SEVERITIES,
    Decision,
    Finding,
    JsonObject,
    Media,
    Message,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    Unknown,
    digest,
    indexes,
    to_json,
)
from storage.prepared import awaits_tool
from storage.scans import RuleInfo
from studio.analysis.evidence.effects import failed
from studio.analysis.run import Run
from studio.library import Opened
from studio.reading import colours, results, shapes
from studio.reading.nodes import visible
from studio.text import figures
from studio.web import palette

_PREVIEW_CHARS = 160
_ROWS: WeakKeyDictionary[Opened, list[JsonObject]] = WeakKeyDictionary()
_DRAWING = threading.Lock()


def outline(opened: Opened, silenced: Mapping[str, str], *, blind: bool = False) -> JsonObject:
    """With `blind`, it leaves out whatever would bias a reviewer: the outcome and the findings."""
    row, run, analysis = opened.row, opened.run, opened.analysis
    facts = [
        row.model,
        figures.count(row.decisions, "decision"),
        row.failed_calls and f"{row.failed_calls:,} without a reply",
        f"{figures.input_tokens(row)} tokens in",
        figures.cost(row),
        figures.copied(row),
        figures.duration(row.seconds),
        row.started_at and f"{figures.started(row)} UTC",
    ]
    findings = [] if blind else sorted(analysis.findings, key=lambda finding: SEVERITIES.index(finding.severity))
    return {
        "id": row.id,
        "numbering": _numbering(run, len(run.messages), len(run.transcript.decisions)),
        "title": row.title,
        "facts": list(filter(None, facts)),
        "outcome": None if blind else row.outcome,
        "misreads": misreads(run.transcript.notes),
        "isReplay": row.origin_id is not None,
        "rows": rows(opened),
        "chart": [
            (d.step, c.system, c.tools, c.conversation, c.results, c.unlogged)
            for d, c in zip(run.transcript.decisions, analysis.costs.decisions, strict=True)
        ],
        "legend": list(palette.CONTEXT_NAMES.items()),
        "colours": palette.CONTEXT | palette.SEVERITY,
        "symbols": palette.SYMBOL,
        "findings": None if blind else [_finding(f, opened.rules.get(f.rule), silenced.get(f.key)) for f in findings],
        "unchecked": {} if blind else analysis.unchecked,
        "checkedDecisions": opened.checked_decisions,
        "live": opened.arrived_at and _live(run, opened.arrived_at),
    }


def _live(run: Run, arrived_at: float) -> JsonObject:
    waits = awaits_tool(run.transcript)
    quiet = TOOL_SECONDS if waits else QUIET_SECONDS
    return {"secondsAgo": time.time() - arrived_at, "awaitsTool": waits, "quietMinutes": quiet // 60}


def _numbering(run: Run, messages: int, calls: int) -> str:
    """Identifies the last of so many messages and of so many calls. Steps that are added after them change nothing."""
    last_message = [message.raw for message in run.messages[:messages][-1:]]
    last_call = [(call.step, call.reply) for call in run.transcript.decisions[:calls][-1:]]
    return f"{messages}.{calls}.{digest(to_json([last_message, last_call]))[:12]}"


def keeps_numbering(run: Run, numbering: str) -> bool:
    """Whether the steps of an earlier outline still have their numbers. A run can also grow at its start."""
    messages, calls, _ = numbering.split(".")
    return numbering == _numbering(run, int(messages), int(calls))


def rows(opened: Opened) -> list[JsonObject]:
    with _DRAWING:
        if opened not in _ROWS:
            _ROWS[opened] = list(_rows(opened))
        return _ROWS[opened]


def _finding(finding: Finding, rule: RuleInfo | None, silenced: str | None) -> JsonObject:
    wasted = f"~{figures.tokens(finding.wasted_tokens)} tokens wasted" if finding.wasted_tokens else ""
    if wasted and finding.wasted_usd is not None:
        wasted += f" ({figures.dollars(finding.wasted_usd, estimated=True)})"
    keys = ("key", "rule", "severity", "message", "tool", "evidence", "decisions", "repeats")
    advice = {"title": rule.title, "why": rule.why, "fix": rule.fix} if rule else {}
    return {**{key: getattr(finding, key) for key in keys}, **advice, "wasted": wasted, "silenced": silenced}


def preview(text: str) -> str:
    line = " ".join(colours.without_codes(text[: 4 * _PREVIEW_CHARS])[0].split())[:_PREVIEW_CHARS]
    return line if line.isprintable() else visible(line)


def _rows(opened: Opened) -> Iterator[JsonObject]:
    """Keys: `step` (its link), `kind`, `text`, `m` (message index), `call` (its decision's step), and extras."""
    run, transcript = opened.run, opened.run.transcript
    costs = {(cost.message_index, cost.part): cost for cost in opened.analysis.costs.results}
    heaviest = max([cost.carried_tokens for cost in costs.values()], default=0) or 1
    rewound = {index for event in transcript.events if event.kind == "rewind" for index in indexes(event.dropped)}
    depths: list[int] = []
    for thread in transcript.threads:
        depths.append(0 if thread.parent is None else depths[thread.parent] + (thread.kind == "subagent"))

    between: dict[int, list[JsonObject]] = {}
    for number, event in enumerate(transcript.events):
        entry: JsonObject = {"step": f"e{number}", "kind": "event", "name": event.kind, "text": preview(event.text)}
        between.setdefault(event.before, []).append(entry | {"depth": depths[event.thread]})
    for decision in transcript.decisions:
        if decision.reply[0] == decision.reply[1]:
            between.setdefault(decision.reply[0], []).append(
                _silent_call(decision) | {"depth": depths[decision.thread]}
            )

    thread_shown, drawn = 0, 0
    for index, message in enumerate(run.messages):
        yield from between.get(index, ())
        if message.thread != thread_shown and depths[thread_shown := message.thread]:
            name = preview(transcript.threads[thread_shown].name)
            yield {
                "step": f"t{index}",
                "kind": "thread",
                "name": "sub-agent",
                "text": name,
                "depth": depths[thread_shown],
            }
        made_by = run.decision_at.get(index)
        if not made_by or made_by.reply[0] == index:
            drawn = 0
        # A reply's reasoning gets a row only if nothing else stands for the decision.
        last_chance = not made_by or (not drawn and index == made_by.reply[1] - 1)
        for position, entry in _message_rows(message, last_chance):
            entry["m"] = index
            entry["step"] = (made_by.step if made_by else f"m{index}") + (f".{drawn}" if drawn else "")
            if made_by:
                entry["call"] = made_by.step
                if not drawn:
                    entry["number"] = made_by.number
            if cost := costs.get((index, position)):
                entry["name"], entry["share"] = cost.tool[:80], round(cost.carried_tokens / heaviest, 2)
                entry["cost"] = (
                    cost.tokens and f"~{cost.tokens:,} × {cost.rereads} = {figures.tokens(cost.carried_tokens)}"
                )
                if cost.cost_usd:
                    entry["cost"] += f" · {figures.dollars(cost.cost_usd)}"
                if isinstance(result := message.parts[position], ToolResult) and failed(result):
                    entry["failed"] = True
            if entry["kind"] == "call" and isinstance(call := message.parts[position], ToolCall) and call.written:
                entry["written"] = call.written
            extras = {"depth": depths[message.thread], "rewound": index in rewound, "origin": message.origin}
            extras["part"] = max(position, 0)
            yield entry | {key: value for key, value in extras.items() if value}
            drawn += 1
    yield from between.get(len(run.messages), ())


def last_row(message: Message) -> JsonObject:
    return _message_rows(message, last_chance=True)[-1][1]


def _silent_call(decision: Decision) -> JsonObject:
    entry = {"step": decision.step, "call": decision.step, "number": decision.number}
    if decision.error is None:
        return entry | {"kind": "assistant", "text": "(an empty reply)"}
    return entry | {"kind": "unanswered", "name": "no reply", "text": preview(decision.error), "failed": True}


def _message_rows(message: Message, last_chance: bool) -> list[tuple[int, JsonObject]]:
    """One row for each call and result, and one for the rest of the message."""
    rows: list[tuple[int, JsonObject]] = []
    prose: JsonObject = {}
    kind = "user" if message.role == "tool" else message.role
    for position, part in enumerate(message.parts):
        if isinstance(part, ToolCall):
            gist = shapes.gist(shapes.shape_of(part.name, part.arguments))
            rows.append((position, {"kind": "call", "name": part.name[:80], "text": preview(gist)}))
        elif isinstance(part, ToolResult):
            attached = " ".join(map(_label, part.attachments[:3]))
            inner = results.unwrapped(part.text)
            text = preview(inner.text) or preview(inner.about)
            rows.append((position, {"kind": "result", "text": text or attached or "(empty)"}))
        elif not isinstance(part, Reasoning) and (
            text := preview(part.text) if isinstance(part, Text) else _label(part)
        ):
            if not prose:
                rows.append((-1, prose := {"kind": kind, "text": text}))
            elif len(prose["text"]) < _PREVIEW_CHARS:
                prose["text"] += f" {text}"
    if not rows and last_chance:
        thought = next((part for part in message.parts if isinstance(part, Reasoning)), None)
        rows.append((-1, {"kind": kind, "text": f"(reasoning) {preview(thought.text)}" if thought else "(empty)"}))
    return rows


def _label(part: Media | Unknown) -> str:
    return f"[{(part.mime if isinstance(part, Media) else part.kind)[:60]}]"
