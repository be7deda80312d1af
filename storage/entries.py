"""A transcript as rows, worked out before the write lock is taken.

Nothing here loads the SQL libraries, so a second process that only prepares entries starts quickly.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from storage.model import Decision, Transcript, digest, to_json
from storage.packing import Packed, compress
from storage.scans import Results
from storage.sqlite.words import indexed_words

if TYPE_CHECKING:
    from storage.tables.transcripts import TranscriptRow


@dataclass(frozen=True, slots=True)
class Identity:
    id: str
    project: str
    digest: str
    lineage: str
    file: str
    source_id: str
    revision: int = 0  # it is written only over the revision before it, or over nothing

    @classmethod
    def after(cls, row: "TranscriptRow") -> "Identity":
        return cls(row.id, row.project, row.digest, row.lineage, row.file, row.source_id, row.revision + 1)


@dataclass(frozen=True, slots=True)
class StoredText:
    """What the log said. It needs no analysis, so one process can prepare it while another analyses."""

    content: bytes
    shared: Mapping[bytes, str]
    words: str


@dataclass(frozen=True, slots=True)
class Entry:
    identity: Identity
    text: StoredText
    results: Results  # with figures


def stored_text(transcript: Transcript, packed: Packed) -> StoredText:
    shared = {bytes.fromhex(name): text for name, text in packed.shared.items()}
    return StoredText(compress(packed.text), shared, indexed_words(transcript))


def response_key(project: str, transcript: Transcript, decision: Decision) -> bytes | None:
    """Equal for one billed response in any transcript. Its id alone collides, above all on mock and local servers."""
    if not (decision.response_id and decision.usage):
        return None
    reply = [message.raw for message in transcript.messages[slice(*decision.reply)]]
    prompt = [transcript.messages[stop - 1].text[:200] for _, stop in decision.context[-1:]]
    return bytes.fromhex(digest(to_json([project, decision.response_id, decision.usage.input, prompt, reply])))
