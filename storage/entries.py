"""A transcript as rows, worked out before the write lock is taken.

Nothing here loads the SQL libraries, so a second process that only prepares entries starts quickly.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from storage.model import Analysis, Costs, Transcript, digest, to_json
from storage.packing import Packed, compress, pack_analysis
from storage.profile import ToolProfile
from storage.summary import summarise
from storage.words import indexed_words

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
class Entry:
    identity: Identity
    summary: dict[str, Any]  # of `TranscriptRow`
    rows: Mapping[str, list[dict[str, Any]]]  # by table, lacking only the transcript's `pk`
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
    rows: dict[str, list[dict[str, Any]]] = {
        "documents": [{"content": compress(packed.text), "analysis": pack_analysis(analysis)}],
        "body_uses": [{"digest": name} for name in shared],
        "findings": findings,
        "responses": list(_responses(identity.project, transcript, analysis.costs)),
    }
    return Entry(identity, summary, rows, shared, indexed_words(transcript), profile)


def _responses(project: str, transcript: Transcript, costs: Costs) -> Iterator[dict[str, Any]]:
    for decision, cost in zip(transcript.decisions, costs.decisions, strict=True):
        if decision.response_id and (usage := decision.usage):
            # Response ids collide, above all those of mock and local servers.
            reply = [message.raw for message in transcript.messages[slice(*decision.reply)]]
            prompt = [transcript.messages[stop - 1].text[:200] for _, stop in decision.context[-1:]]
            key = digest(to_json([project, decision.response_id, usage.input, prompt, reply]))
            yield {
                "key": bytes.fromhex(key),
                "input_tokens": usage.input or 0,
                "output_tokens": usage.output or 0,
                "cost_usd": cost.cost_usd or 0.0,
            }
