"""Writes synthetic session logs of coding agents, line by line."""

import json

from importers.files import from_bytes
from storage import listing
from storage.model import indexes
from studio.intake.ingest import import_files


def jsonl(lines):
    return "".join(json.dumps(line) + "\n" for line in lines)


def import_together(library, **logs):
    reports = import_files(library, [from_bytes(name, jsonl(lines).encode()) for name, lines in logs.items()])
    assert [report.problems for report in reports] == [[]] * len(logs)
    return rows(library)


def rows(library):
    return listing.rows(library.db, listing.Filter(listing.DEFAULT_PROJECT))


def saw(run, number):
    """A decision's context, each message as its text, its results or the names of its calls."""
    messages = [run.messages[index] for index in indexes(run.step(number).context)]
    return [m.text or "+".join([r.text for r in m.results] + [c.name for c in m.calls]) for m in messages]


def line(kind, uuid, parent, **fields):
    return {"type": kind, "uuid": uuid, "parentUuid": parent, "sessionId": "synthetic", **fields}


def user(uuid, parent, content, **fields):
    return line("user", uuid, parent, message={"role": "user", "content": content}, **fields)


def result(uuid, parent, call_id, text, **fields):
    return user(uuid, parent, [{"type": "tool_result", "tool_use_id": call_id, "content": text}], **fields)


def use(call_id, name, **arguments):
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}


def assistant(uuid, parent, response_id, block, output=5, model="claude-sonnet-4-5", **fields):
    content = [{"type": "text", "text": block} if isinstance(block, str) else block]
    usage = {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": output}
    message = {"id": response_id, "role": "assistant", "model": model, "content": content, "usage": usage}
    return line("assistant", uuid, parent, message=message, **fields)


def entry(kind, /, **payload):
    return {"timestamp": "2026-01-05T10:00:00Z", "type": kind, "payload": payload}


def ordered_id(time):
    return f"{time:08x}-0000-7000-8000-000000000000"


def meta(time, **fields):
    return entry("session_meta", id=ordered_id(time), base_instructions={"text": "A synthetic agent."}, **fields)


def said(role, text):
    kind = "output_text" if role == "assistant" else "input_text"
    return entry("response_item", type="message", role=role, content=[{"type": kind, "text": text}])


def counted(last, total):
    info = {
        "total_token_usage": {"input_tokens": total},
        "last_token_usage": {"input_tokens": last, "cached_input_tokens": 40, "output_tokens": 5},
    }
    return entry("event_msg", type="token_count", info=info)


def prompt(time, text):
    return [
        entry("event_msg", type="task_started", turn_id=ordered_id(time)),
        entry("turn_context", turn_id=ordered_id(time), model="gpt-5"),
        said("user", text),
        entry("event_msg", type="user_message", message=text),
    ]


def turn(time, text, answer, last, total):
    return [*prompt(time, text), said("assistant", answer), counted(last, total)]


def called(call_id, name, output, **arguments):
    return [
        entry("response_item", type="function_call", call_id=call_id, name=name, arguments=json.dumps(arguments)),
        entry("response_item", type="function_call_output", call_id=call_id, output=output),
    ]
