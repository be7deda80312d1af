"""What a sample's journal holds: the model's replies, and what it was told after each."""

from dataclasses import dataclass
from typing import Annotated, Literal, TypeAlias

from pydantic import Discriminator

from storage.model import Media, Text, ToolResult
from studio.jobs.calls import ModelReply
from studio.jobs.records import Codec
from studio.replay.playback.recorded_results import Borrowable
from studio.text import figures

Source: TypeAlias = Literal["recording", "constant", "schema", "typed", "borrowed", "simulated", "live"]

_SOURCES: dict[Source, str] = {
    "recording": "from the recording",
    "constant": "from the recording, where this tool always says so",
    "schema": "from the schema check",
    "typed": "typed by you",
    "borrowed": "borrowed",
    "simulated": "simulated by a model",
    "live": "from the live tool",
}


@dataclass(frozen=True)
class Result:
    """What a call was answered with."""

    text: str
    source: Source
    is_error: bool = False
    borrowed_from: str | None = None  # a transcript
    other_arguments: bool = False  # than those of the call that it was borrowed from
    lost_attachments: int = 0
    edited: bool = False
    trimmed: bool = False
    kind: Literal["result"] = "result"

    @classmethod
    def of(cls, result: ToolResult, source: Source) -> "Result":
        return cls(result.text, source, bool(result.is_error), lost_attachments=len(result.attachments))

    @classmethod
    def borrowed(cls, chosen: Borrowable) -> "Result":
        result, other = chosen.result, not chosen.same_arguments
        return cls(result.text, "borrowed", bool(result.is_error), chosen.transcript_id, other, len(result.attachments))

    @property
    def origin(self) -> str:
        notes = (
            f"borrowed from {self.borrowed_from}" if self.borrowed_from else _SOURCES[self.source],
            "where the arguments differed" if self.other_arguments else "",
            f"without its {figures.count(self.lost_attachments, 'attachment')}" if self.lost_attachments else "",
            "as edited" if self.edited else "",
            "trimmed" if self.trimmed else "",
        )
        return ", ".join(filter(None, notes))


@dataclass(frozen=True)
class RecordedTurn:
    """What the user or the harness said next in the recording."""

    role: Literal["user", "system"]
    parts: tuple[Text | Media, ...]
    kind: Literal["turn"] = "turn"

    @property
    def origin(self) -> str:
        return _SOURCES["recording"]


@dataclass(frozen=True)
class Stop:
    """The sample was ended at a call with no result."""

    reason: str
    kind: Literal["stop"] = "stop"


Entry: TypeAlias = Annotated[ModelReply | Result | RecordedTurn | Stop, Discriminator("kind")]

ENTRIES = Codec(list[Entry])


def replies(entries: list[Entry]) -> list[ModelReply]:
    return [entry for entry in entries if isinstance(entry, ModelReply)]
