"""The output of `codex exec --json`: a progress feed that has no prompt and no response boundaries."""

from collections.abc import Iterator

from importers.document import Document, Source
from importers.values import as_name, dig
from storage.model import StudioError, Transcript


def _read(document: Document) -> Iterator[Transcript]:
    thread = next(filter(None, (as_name(dig(record.value, "thread_id")) for record in document.records)), "")
    raise StudioError(
        "This is the output of `codex exec --json`. It has no prompt, no model and no boundaries between "
        "responses, so no decision can be rebuilt from it. Import the rollout of the same run instead: "
        f"~/.codex/sessions/YYYY/MM/DD/rollout-*{thread[:64]}.jsonl"
    )


SOURCE = Source(
    "codex-exec-json",
    recognises=lambda value: dig(value, "type") in ("thread.started", "turn.started", "item.completed"),
    read=_read,
)
