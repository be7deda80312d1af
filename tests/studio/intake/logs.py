"""Seeded synthetic logs of every line-based format, and what an import of them comes to."""

import json
import random
from datetime import UTC, datetime

from importers.files import from_bytes
from storage import listing
from storage.listing import Filter
from studio.intake.ingest import import_files
from tests.importers.sources import sessions
from tests.logs import calls, result, says, user

START = 1_790_000_000


def iso(seconds):
    return datetime.fromtimestamp(START + seconds, UTC).isoformat()


def talk(name, steps=3):
    """Every conversation opens and ends with the same words."""
    messages = [user("Hi"), says("Hello!"), user(f"I am {name}.")]
    for step in range(steps):
        call_id = f"call_{name}_{step:08}"
        messages += [calls("look", call_id, page=step, who=name), result(f"page {step} of {name}", call_id)]
    return [*messages, says("Shall I?"), user("yes"), says("Done.")]


def pairs(messages, name, start=0, **fields):
    """One record for each reply, with usage that tells the calls apart."""
    return [
        {
            **fields,
            "timestamp": iso(start + index),
            "request": {"model": "gpt-4o", "messages": messages[:index]},
            "response": {
                "id": f"chatcmpl-{name}-{index:020}",
                "choices": [{"message": message}],
                "usage": {"prompt_tokens": 1000 + 10 * index + len(name), "completion_tokens": 5},
            },
        }
        for index, message in enumerate(messages)
        if message["role"] == "assistant"
    ]


def interleaved(rng, logs):
    turns = [number for number, log in enumerate(logs) for _ in log]
    rng.shuffle(turns)
    remaining = list(map(iter, logs))
    return [next(remaining[number]) for number in turns]


def request_log(rng, *, with_ids=False, with_times=True):
    names = ["Al", "Bea", "Cleo"]
    logs = [pairs(talk(n), n, rng.randrange(9), **({"session_id": n} if with_ids else {})) for n in names]
    logs.append(pairs(talk("Dora")[:2], "Dora", 3))
    refused = {**logs[0][2], "timestamp": logs[0][1]["timestamp"].replace("+", ".5+"), "status": 429, "response": None}
    logs[0].insert(2, refused)
    records = interleaved(rng, logs)
    return records if with_times else [{k: v for k, v in record.items() if k != "timestamp"} for record in records]


def halves(rng):
    return [
        {"event": side, "request_id": record["response"]["id"], "data": record[side], "timestamp": record["timestamp"]}
        for record in request_log(rng)
        if record["response"]
        for side in ("request", "response")
    ]


def rows_with_replies(rng):
    records = [record for record in request_log(rng, with_ids=True) if record["response"]]
    return [{**record.pop("request"), **record} for record in records]


def server_side_history(rng):
    def chain(name):
        for step in range(4):
            request = {"model": "gpt-4o", "input": f"{name} {step}"}
            request |= {"previous_response_id": f"resp_{name}{step - 1}"} if step else {}
            said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Yes."}]}
            usage = {"input_tokens": 100 + step, "output_tokens": 1}
            response = {"id": f"resp_{name}{step}", "object": "response", "output": [said], "usage": usage}
            yield {"request": request, "response": response}

    return interleaved(rng, [list(chain(name)) for name in "ab"])


def litellm(rng):
    return [
        {
            "call_type": "completion",
            "startTime": record["timestamp"],
            "session_id": f"made-up-{number}",
            "model": "gpt-4o",
            "model_parameters": {},
            "messages": record["request"]["messages"],
            "response": record["response"],
        }
        for number, record in enumerate(request_log(rng))
        if record["response"]
    ]


def steps_of_trace(name, start):
    """Of a trace, as an exporter writes them: (id, kind, start, input, output), with the root last."""
    messages = talk(name)
    for record in pairs(messages, name):
        at = len(record["request"]["messages"])
        yield f"{at:016x}", "llm", start + at, record["request"], record["response"]
        if messages[at].get("tool_calls"):
            yield f"{at + 1:016x}", "tool", start + at + 1, {"who": name}, messages[at + 1]["content"]
    yield "f" * 16, "chain", start, {"question": "Hi"}, {"answer": "Done."}


def _traces(rng, write):
    traces = [
        [write(f"{n:032x}", *step) for step in steps_of_trace(name, 30 * n)] for n, name in enumerate(("Al", "Bea"), 1)
    ]
    return interleaved(rng, traces)


def otlp_span(trace, name, kind, start, asked, answer):
    attributes = {"openinference.span.kind": kind.upper(), "input.value": json.dumps(asked)}
    attributes |= {"output.value": json.dumps(answer)} | ({"session.id": trace} if kind == "chain" else {})
    span = {
        "traceId": trace,
        "spanId": name,
        "parentSpanId": "" if kind == "chain" else "f" * 16,
        "name": "look" if kind == "tool" else kind,
        "startTimeUnixNano": str((START + start) * 10**9),
        "endTimeUnixNano": str((START + start) * 10**9 + 5 * 10**8),
        "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()],
    }
    return {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}


def langsmith(rng):
    def write(trace, name, kind, start, asked, answer):
        ids = {"id": trace + name, "trace_id": trace, "parent_run_id": None if kind == "chain" else trace + "f" * 16}
        began = {
            "name": "look" if kind == "tool" else kind,
            "run_type": kind,
            "start_time": iso(start),
            "inputs": asked,
        }
        ended = {"end_time": iso(start + 0.5), "outputs": {"output": answer} if kind == "tool" else answer}
        return [{"operation": "post", **ids, **began}, {"operation": "patch", **ids, **ended}]

    return [record for both in _traces(rng, write) for record in both]


def langfuse(rng):
    def write(trace, name, kind, start, asked, answer):
        ids = {"id": name, "traceId": trace, "parentObservationId": None if kind == "chain" else "f" * 16}
        kinds = {"llm": "GENERATION", "tool": "TOOL", "chain": "CHAIN"}
        about = {"type": kinds[kind], "name": "look" if kind == "tool" else kind, "startTime": iso(start)}
        return {**ids, **about, "endTime": iso(start + 0.5), "input": asked, "output": answer}

    return _traces(rng, write)


def claude_code(steps=4, session="synthetic", agent=None, start=0):
    more = {"sessionId": session} | ({"agentId": agent, "isSidechain": True} if agent else {})
    name = agent or session
    lines = [sessions.user(f"{name}-0", None, f"Work for {name}.", **more)]
    for step in range(steps):
        call_id, reply, last = f"toolu_{name}{step}", f"msg_{name}{step}", lines[-1]["uuid"]
        use = sessions.use(call_id, "Task", prompt="Work for helper.") if step == 1 and not agent else None
        lines += [
            sessions.assistant(f"{name}-{step}a", last, reply, f"Step {step}.", **more),
            sessions.assistant(
                f"{name}-{step}b", f"{name}-{step}a", reply, use or sessions.use(call_id, "Read"), **more
            ),
            sessions.result(f"{name}-{step}c", f"{name}-{step}b", call_id, f"Text {step}.", **more),
        ]
    return [{**line, "timestamp": iso(start + number)} for number, line in enumerate(lines)]


def stream_json_turn(number, session="11111111-2222-3333-4444-555555555555"):
    usage = {"input_tokens": 1000 * number, "output_tokens": 10}
    said = [{"type": "text", "text": f"Answer {number}."}]
    message = {
        "id": f"msg_{number}",
        "role": "assistant",
        "model": "claude-sonnet-4-5",
        "content": said,
        "usage": usage,
    }
    totals = {"claude-sonnet-4-5": {"inputTokens": 1000 * number, "outputTokens": 10}}
    return [
        {"type": "system", "subtype": "init", "session_id": session},
        {"type": "assistant", "session_id": session, "parent_tool_use_id": None, "message": message},
        {
            "type": "result",
            "subtype": "success",
            "session_id": session,
            "num_turns": 1,
            "usage": usage,
            "modelUsage": totals,
        },
    ]


def codex():
    lines = [sessions.meta(1)]
    for turn in range(1, 4):
        lines += [*sessions.prompt(turn + 1, f"Task {turn}."), *sessions.called(f"call_{turn}", "shell", "ok", n=turn)]
        lines += [sessions.counted(100, 200 * turn - 100), sessions.said("assistant", "Done.")]
        lines += [sessions.counted(100, 200 * turn)]
    return [{**line, "timestamp": iso(number)} for number, line in enumerate(lines)]


def gemini_cli():
    lines = [{"sessionId": "synthetic", "projectHash": "p", "startTime": iso(0)}]
    for turn in range(1, 5):
        reply = {"id": f"g{turn}", "timestamp": iso(10 * turn + 1), "type": "gemini", "content": f"Answer {turn}."}
        lines += [
            {"id": f"u{turn}", "timestamp": iso(10 * turn), "type": "user", "content": [{"text": f"Ask {turn}."}]},
            reply | {"model": "gemini-2.5-flash", "tokens": {"input": 100 * turn, "output": 5}},
            {"$set": {"lastUpdated": iso(10 * turn + 2)}},
        ]
    return lines


def message_rows(rng, order):
    def rows(name):
        places = {"turn": lambda turn: turn, "timestamp": iso}[order]
        return [{"conversation_id": name, order: places(n), **message} for n, message in enumerate(talk(name))]

    return interleaved(rng, [rows("Al"), rows("Bea")])


def batch(rng):
    records = [{"custom_id": f"r{n}", **record} for n, record in enumerate(pairs(talk("Al"), "Al"))]
    asked = [{"custom_id": r["custom_id"], "url": "/v1/chat/completions", "body": r["request"]} for r in records]
    answered = [{"custom_id": r["custom_id"], "response": {"status_code": 200, "body": r["response"]}} for r in records]
    return asked + rng.sample(answered, len(answered))


def growing_lists(rng):
    """A whole list of messages, written again after each step."""
    logs = [[{"id": name, "messages": talk(name)[:size]} for size in (1, 2, 4, 6, 12)] for name in ("Al", "Bea")]
    return interleaved(rng, logs)


GENERATED = {
    "request log": request_log,
    "request log with session ids": lambda rng: request_log(rng, with_ids=True),
    "request log without times": lambda rng: request_log(rng, with_times=False),
    "requests and responses apart": halves,
    "message lists with their replies": rows_with_replies,
    "history on the server": server_side_history,
    "litellm": litellm,
    "otlp": lambda rng: _traces(rng, otlp_span),
    "langsmith": langsmith,
    "langfuse": langfuse,
    "claude code": lambda rng: interleaved(rng, [claude_code(), claude_code(2, agent="helper", start=6.5)]),
    "claude stream-json": lambda rng: [line for turn in (1, 2, 3) for line in stream_json_turn(turn)],
    "codex": lambda rng: codex(),
    "gemini cli": lambda rng: gemini_cli(),
    "numbered message rows": lambda rng: message_rows(rng, "turn"),
    "timed message rows": lambda rng: message_rows(rng, "timestamp"),
    "batch": batch,
    "growing message lists": growing_lists,
}


def generated(name, seed):
    return [json.dumps(record) + "\n" for record in GENERATED[name](random.Random(seed))]


def add(library, *logs, project="default", name=None, **options):
    """Imports each log, which is records or text, as a file of one import."""
    texts = [log if isinstance(log, str) else sessions.jsonl(log) for log in logs]
    files = [from_bytes(name or f"{hash(text):x}.jsonl", text.encode()) for text in texts]
    return import_files(library, files, project, **options)


def rows(library, project="default"):
    library.refresh(project)
    return listing.rows(library.db, Filter(project))


def said(library):
    return sorted(" ".join(m.text for m in library.open(row.id).run.messages if m.text) for row in rows(library))


def counts(library, project="default"):
    """Of each transcript, in no order."""
    names = ("format", "decisions", "failed_calls", "tool_calls", "input_tokens", "output_tokens", "outcome")
    return sorted(
        repr([*(getattr(row, n) for n in names), round(row.cost_usd or 0, 9)]) for row in rows(library, project)
    )


def contents(library, project="default"):
    """Every message, and what each call was sent and answered."""

    def of(transcript):
        made = [(d.request, d.context, d.reply, d.response_id, d.usage, d.error, d.gaps) for d in transcript.decisions]
        messages = [(message.raw, message.thread) for message in transcript.messages]
        return repr((messages, made, transcript.threads, transcript.events, transcript.metadata))

    return sorted(of(library.stored(row.id)[1]) for row in rows(library, project))
