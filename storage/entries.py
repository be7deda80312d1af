"""A transcript as rows, worked out before the write lock is taken and possibly in another process."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sqlmodel import SQLModel

from storage import billing, search
from storage.model import Analysis, Transcript
from storage.packing import Packed, compress, pack_analysis
from storage.summary import summarise
from storage.tables.transcripts import BodyUseRow, DocumentRow, FindingRow, ResponseRow, TranscriptRow
from storage.tool_use import ToolProfile

OWNED_TABLES = (DocumentRow, BodyUseRow, FindingRow, ResponseRow)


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
    def after(cls, row: TranscriptRow) -> "Identity":
        return cls(row.id, row.project, row.digest, row.lineage, row.file, row.source_id, row.revision + 1)


@dataclass(frozen=True, slots=True)
class Entry:
    identity: Identity
    summary: dict[str, Any]  # of `TranscriptRow`
    rows: Mapping[type[SQLModel], list[dict[str, Any]]]  # of `OWNED_TABLES`, lacking only the transcript's `pk`
    shared: Mapping[bytes, str]
    words: str
    profile: ToolProfile


def entry(
    identity: Identity,
    transcript: Transcript,
    packed: Packed,
    analysis: Analysis,
    profile: ToolProfile,
    *,
    title: str,
    stamp: str,
) -> Entry:
    summary = {name: getattr(identity, name) for name in Identity.__slots__}
    summary |= {"title": title, "stamp": stamp, **summarise(transcript, analysis.costs)}
    shared = {bytes.fromhex(name): text for name, text in packed.shared.items()}
    findings = [
        {
            "position": position,
            "key": finding.key,
            "rule": finding.rule,
            "severity": finding.severity,
            "tool": finding.tool or "",
            "decision": min(finding.decisions, default=None),
            "repeats": finding.repeats,
            "wasted_tokens": finding.wasted_tokens,
            "wasted_usd": finding.wasted_usd,
        }
        for position, finding in enumerate(analysis.findings)
    ]
    rows: dict[type[SQLModel], list[dict[str, Any]]] = {
        DocumentRow: [{"content": compress(packed.text), "analysis": pack_analysis(analysis)}],
        BodyUseRow: [{"digest": name} for name in shared],
        FindingRow: findings,
        ResponseRow: list(billing.responses(identity.project, transcript, analysis.costs)),
    }
    return Entry(identity, summary, rows, shared, search.indexed_words(transcript), profile)
