"""What is to be written, worked out before the write lock is taken.

Nothing here loads the SQL libraries, so a second process that only analyses starts quickly.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from storage.model import ENTRY_KEY_BYTES, Transcript
from storage.packing import Packed, compress
from storage.scans import Results
from storage.words import indexed_words

if TYPE_CHECKING:
    from storage.tables.transcripts import TranscriptRow


@dataclass(frozen=True, slots=True)
class Identity:
    id: str
    project: str
    digest: str
    lineage: str
    first_reply: int | None
    file: str
    source_id: str
    revision: int = 0  # it is written only over the revision before it, or over nothing

    @classmethod
    def after(cls, row: "TranscriptRow") -> "Identity":
        return cls(
            row.id, row.project, row.digest, row.lineage, row.first_reply, row.file, row.source_id, row.revision + 1
        )


@dataclass(frozen=True, slots=True)
class StoredText:
    """What the log said. It needs no analysis, so one process can prepare it while another analyses."""

    content: bytes
    shared: Mapping[bytes, str]
    words: str | None  # None where the search index holds them already
    supplied: str  # the version of the prompt and tools that the user attached
    has_ended: bool  # the log gives the outcome of the run, or why it stopped
    awaits_tool: bool


@dataclass(frozen=True, slots=True)
class Prepared:
    identity: Identity
    text: StoredText
    results: Results  # with figures


def awaits_tool(transcript: Transcript) -> bool:
    """Whether a call of its last reply has no result yet, and nobody has spoken since."""
    if not transcript.decisions:
        return False
    start, end = transcript.decisions[-1].reply
    if any(message.role == "user" and not (message.results or message.origin) for message in transcript.messages[end:]):
        return False
    return sum(len(message.calls) - len(message.results) for message in transcript.messages[start:]) > 0


def stored_text(transcript: Transcript, packed: Packed, *, is_indexed: bool = False) -> StoredText:
    shared = {bytes.fromhex(name): text for name, text in packed.shared.items()}
    has_ended = bool(transcript.outcome or transcript.ending)
    words, supplied = None if is_indexed else indexed_words(transcript), transcript.supplied.version
    return StoredText(compress(packed.text), shared, words, supplied, has_ended, awaits_tool(transcript))


@dataclass(frozen=True, slots=True)
class PackedEntries:
    """As `EntriesRow`."""

    keys: bytes
    content: bytes
    transcript_id: str | None = None
    is_source: bool = False
    file: str = ""
    position: int = 0

    @staticmethod
    def split_keys(keys: bytes) -> list[bytes]:
        return [keys[start : start + ENTRY_KEY_BYTES] for start in range(0, len(keys), ENTRY_KEY_BYTES)]


class Links(NamedTuple):
    """Hashed names of a group."""

    kept: frozenset[int]  # by which later entries find it
    sought: frozenset[int]  # by which it finds the groups that it is part of


@dataclass(frozen=True, slots=True)
class Arrival:
    """New entries of one group."""

    project: str
    assembler: str
    links: Links
    entries: Sequence[PackedEntries]
    # The key and links of a stored entry. If that has been deleted, these are not stored.
    continues: tuple[bytes, Links] | None = None
    ends_run: bool = False  # they say that nothing more will come


@dataclass(frozen=True, slots=True)
class GroupWrite:
    """A group's entries, as they are stored once it has been assembled."""

    project: str
    assembler: str
    entries: Sequence[PackedEntries]
    links: Links | None = None  # of a new group. The other fields are for a stored one
    pk: int | None = None
    revision: int = 0
    read: Sequence[int] = ()  # the rows that `entries` replace
    last_read: int = 0  # a later row has arrived meanwhile


@dataclass(frozen=True, slots=True)
class Move:
    """Where the steps of a transcript are after it has grown, joined another or split."""

    old_id: str
    new_id: str
    steps: Mapping[str, str]
    messages: Mapping[int, int]
    message_ids: Mapping[str, str]
    # After a split: by step, message index and message id, the moves of those that went to another transcript.
    split_off: Mapping[str | int | None, "Move"] = field(default_factory=dict)

    @property
    def parts(self) -> set[str]:
        return {self.new_id, *(each.new_id for each in self.split_off.values())}

    def of(self, place: str | int | None) -> "Move":
        return self.split_off.get(place, self)


@dataclass(frozen=True, slots=True)
class Write:
    """Written whole or not at all."""

    transcripts: Sequence[Prepared]
    expected: Mapping[str, int | None]  # the revision of each transcript that it rests on, or None for a free id
    moves: Sequence[Move] = ()
    group: GroupWrite | None = None
