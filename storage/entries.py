"""A transcript as rows, worked out before the write lock is taken.

Nothing here loads the SQL libraries, so a second process that only prepares entries starts quickly.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from storage.model import Analysis, Costs, Decision, Transcript, digest, to_json
from storage.packing import Packed, compress, pack_analysis
from storage.profile import ToolProfile
from storage.sqlite.words import indexed_words
from storage.summary import summarise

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
class Derived:
    summary: dict[str, Any]  # of `TranscriptRow`
    analysis: bytes
    findings: list[dict[str, Any]]  # rows, lacking only the transcript's `pk`
    responses: list[dict[str, Any]]  # likewise
    profile: ToolProfile


@dataclass(frozen=True, slots=True)
class Entry:
    identity: Identity
    text: StoredText
    derived: Derived


def stored_text(transcript: Transcript, packed: Packed) -> StoredText:
    shared = {bytes.fromhex(name): text for name, text in packed.shared.items()}
    return StoredText(compress(packed.text), shared, indexed_words(transcript))


def derived(
    identity: Identity, transcript: Transcript, analysis: Analysis, profile: ToolProfile, *, title: str, stamp: str
) -> Derived:
    summary = {name: getattr(identity, name) for name in Identity.__slots__}
    summary |= {"title": title, "stamp": stamp, **summarise(transcript, analysis.costs)}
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
    responses = list(_responses(identity.project, transcript, analysis.costs))
    return Derived(summary, pack_analysis(analysis), findings, responses, profile)


def response_key(project: str, transcript: Transcript, decision: Decision) -> bytes | None:
    """Equal for one billed response in any transcript. Its id alone collides, above all on mock and local servers."""
    if not (decision.response_id and decision.usage):
        return None
    reply = [message.raw for message in transcript.messages[slice(*decision.reply)]]
    prompt = [transcript.messages[stop - 1].text[:200] for _, stop in decision.context[-1:]]
    return bytes.fromhex(digest(to_json([project, decision.response_id, decision.usage.input, prompt, reply])))


def _responses(project: str, transcript: Transcript, costs: Costs) -> Iterator[dict[str, Any]]:
    for decision, cost in zip(transcript.decisions, costs.decisions, strict=True):
        if (usage := decision.usage) and (key := response_key(project, transcript, decision)):
            tokens = {"input_tokens": usage.input or 0, "output_tokens": usage.output or 0}
            yield {"key": key, **tokens, "cost_usd": cost.cost_usd or 0.0}
