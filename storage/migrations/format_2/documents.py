"""Splits each document's structure into what was logged and what was read, and gives it its new digest.

The bodies stay as they are, so the shared ones are not touched.
"""

import json

from sqlalchemy import Connection
from zstandard import ZstdError

from storage import released_gaps
from storage.model import Json, JsonObject, to_json
from storage.packing import compress, decompress, document_digest

_CALL_FIELDS = (
    *("kept", "added", "reply", "request", "response", "resent", "usage", "step", "api", "thread", "recorded", "gaps"),
    *("model", "response_id", "stop_reason", "error", "started_at", "seconds", "inherited", "request_digest"),
)
_LOGGED = ("kept", "added", "reply", "request", "response", "resent", "model", "response_id", "started_at")
_READ = ("step", "api", "thread", "recorded", "stop_reason", "error", "seconds", "inherited", "request_digest")


def migrate(connection: Connection) -> None:
    run = connection.exec_driver_sql
    # Two runs that differ only in what the studio read now share a digest.
    run("DROP INDEX transcripts_by_digest")
    for pk, old_digest in run("SELECT pk, digest FROM transcripts").all():
        content = run("SELECT content FROM documents WHERE transcript = ?", (pk,)).scalar()
        try:
            first, _, rest = decompress(content or b"").partition("\n")
        except ZstdError:  # opening it says that it is damaged, as it did before
            continue
        said, (format, notes, origin) = json.loads(first)
        calls = [dict(zip(_CALL_FIELDS, call, strict=True)) for call in said["calls"]]
        logged, read = _logged(said, calls), _read(said, calls, notes) | {"format": format, "origin": origin}
        text = f"{to_json({'logged': logged, 'read': read})}\n{rest}"
        run("UPDATE documents SET content = ? WHERE transcript = ?", (compress(text), pk))

        bodies, _, _supplied = rest.rpartition("\n")
        copy_number = old_digest[32:]
        run(
            "UPDATE transcripts SET digest = ? WHERE pk = ?",
            (document_digest(to_json(logged), bodies) + copy_number, pk),
        )
    run("CREATE INDEX transcripts_by_digest ON transcripts (project, digest)")


def _logged(said: JsonObject, calls: list[JsonObject]) -> JsonObject:
    return {
        **{name: said[name] for name in ("source_id", "task", "outcome", "ending")},
        "messages": [position for position, *_ in said["messages"]],
        "calls": [[call[name] for name in _LOGGED] for call in calls],
        "metadata": said["metadata"],
        "system": said["system"],
    }


def _read(said: JsonObject, calls: list[JsonObject], notes: list[str]) -> dict[str, Json]:
    gaps = [released_gaps.named(call["gaps"]) for call in calls]
    return {
        **{name: said[name] for name in ("session", "title", "usage", "threads")},
        "messages": [rest for _, *rest in said["messages"]],
        "calls": {name: [call[name] for call in calls] for name in _READ},
        "gaps": [names for names, _ in gaps],
        "usages": [call["usage"] for call in calls],
        "events": [
            [event[name] for name in ("kind", "text", "before", "thread", "dropped")] for event in said["events"]
        ],
        "notes": list(dict.fromkeys([*notes, *(sentence for _, unnamed in gaps for sentence in unnamed)])),
    }
