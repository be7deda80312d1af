"""The output of `claude -p --output-format stream-json`, and of the Claude Agent SDK."""

from collections import defaultdict
from collections.abc import Iterator

from importers.builder import Builder, Track
from importers.document import Document, FileReport, Record, Source
from importers.sources.agents import claude_lines, sessions
from importers.values import as_count, as_dict, as_name, as_text, dig
from storage.gaps import Gap
from storage.model import Json, JsonObject, StudioError, Transcript, Usage

_TOTALS = "Totals are those of the closing `result` line, and include calls that the stream does not show."
_METADATA = ("cwd", "claude_code_version", "permissionMode", "total_cost_usd", "modelUsage", "num_turns", "duration_ms")


def _total(result: JsonObject) -> Usage | None:
    """`modelUsage` covers sub-agents too, which `usage` leaves out."""
    if not (models := as_dict(result.get("modelUsage")).values()):
        return None
    fresh, output, read, written = (
        sum(as_count(dig(model, key)) or 0 for model in models)
        for key in ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
    )
    hour = as_count(dig(result, "usage", "cache_creation", "ephemeral_1h_input_tokens")) or 0
    return Usage(fresh + read + written, output, read, written, min(hour, written))


def _transcript(session: str | None, records: list[Record], report: FileReport) -> Transcript:
    lines = [record.value for record in records]
    responses = claude_lines.responses(lines)
    result: JsonObject = next((line for line in reversed(lines) if line.get("type") == "result"), {})
    total = _total(result)
    builder = Builder()
    tracks: dict[str | None, Track] = {None: builder.main}
    callers: dict[str | None, tuple[Track, Json]] = {}
    prompted: set[Track] = set()
    for record in records:
        with report.guard(record.place):
            line, call_id = record.value, as_name(record.value.get("parent_tool_use_id"))
            if call_id not in tracks and line.get("type") in ("user", "assistant"):
                caller, arguments = callers.get(call_id, (builder.main, None))
                track = tracks[call_id] = caller.spawn(sessions.subagent_name(arguments) or "sub-agent", "subagent")
                if line["type"] == "assistant" and (prompt := as_text(dig(arguments, "prompt"))):
                    track.add("anthropic", {"role": "user", "content": prompt}, origin="parent agent")
                    prompted.add(track)
            track = tracks.get(call_id, builder.main)
            match line:
                case {"type": "assistant"} if response := responses.pop(claude_lines.response_key(line), None):
                    gaps = claude_lines.gaps_of({}) + (Gap.NO_USER_PROMPT,) * (track not in prompted)
                    claude_lines.add_response(track, {}, response, gaps, trust_output=total is None)
                    for call in (call for part in response for call in claude_lines.calls_in(part)):
                        callers[as_name(call.get("id"))] = (track, call.get("input"))
                case {"type": "user"}:
                    message = builder.messages[claude_lines.add_user_line(track, line)]
                    if message.role == "user" and not message.origin:
                        prompted.add(track)
                case {"subtype": "compact_boundary"}:
                    track.event("compaction", claude_lines.compaction_text(line.get("compact_metadata")), keep=())
                case {"type": "result", "subtype": str(ending)} if ending != "success":
                    track.event("stop", f"The run stopped: {ending}.")
    if result and not builder.messages:
        raise StudioError("It holds only the final result. Run again with `--output-format stream-json --verbose`.")
    said = (message.text for message in builder.messages if message.thread == 0 and message.text.strip())
    return builder.finish(
        "claude-stream-json",
        source_id=session,
        session=session,
        title=None if builder.main in prompted else next(said, "")[:300],
        ending=as_name(result.get("subtype")),
        usage=total,
        metadata={key: line[key] for line in (lines[0], result) for key in _METADATA if key in line},
        notes=[_TOTALS] * bool(total),
    )


def _read(document: Document) -> Iterator[Transcript]:
    by_session: dict[str | None, list[Record]] = defaultdict(list)
    session = None
    for record in document.records:
        with document.report.guard(record.place):
            if record.value.get("type") in ("system", "user", "assistant", "result"):
                if not record.value.get("parent_tool_use_id"):
                    session = as_name(record.value.get("session_id")) or session
                by_session[session].append(record)
    for session, records in by_session.items():
        with document.report.guard(records[0].place):
            if (transcript := _transcript(session, records, document.report)).messages:
                yield transcript


def _recognises(value: Json) -> bool:
    match value:
        case {"type": "system", "subtype": "init", "session_id": _} | {"type": "result", "num_turns": _, "subtype": _}:
            return True
        case {"type": "assistant", "message": {"content": list()}, "parent_tool_use_id": _}:
            return True
    return False


SOURCE = Source(
    "claude-stream-json",
    recognises=_recognises,
    read=_read,
    omits=(
        "stream-json has no opening prompt, system prompt, tool definitions or final response of a sub-agent. "
        "The session file in ~/.claude/projects has the prompt."
    ),
)
