"""Which stored transcript an imported one is: the same, the same grown longer, or none.

In doubt it is none: a duplicate can be deleted, and an overwritten run cannot be brought back.
"""

from collections import Counter

from importers.builder import NO_REPLY
from importers.reading import Found
from storage.entries import Identity
from storage.model import Decision, Json, Transcript, digest, to_json
from storage.packing import Packed, pack


class Namer:
    """Names the transcripts of one import."""

    def __init__(self, project: str) -> None:
        self.project = project
        self._location = ""
        self._copies: Counter[str] = Counter()
        self._namesakes: Counter[str] = Counter()

    def identity(self, found: Found, packed: Packed) -> Identity:
        if found.location != self._location:
            self._location, self._copies = found.location, Counter()
        # Two equal runs in one file are two runs.
        self._copies[packed.digest] += 1
        name = packed.digest if (copy := self._copies[packed.digest]) == 1 else f"{packed.digest}-{copy}"
        source_id = found.transcript.source_id or str(found.position)
        transcript_id = digest(f"{self.project}\n{name}")[:12]
        return Identity(transcript_id, self.project, name, self._lineage(found), found.reports[0].path, source_id)

    def _lineage(self, found: Found) -> str:
        """What stays the same while a run grows: its session, its own id with its opening, or its place."""
        transcript = found.transcript
        if transcript.session:
            kin: Json = [transcript.format, transcript.session]
        elif own_id := _own_id(transcript):
            opening = next((message.text[:500] for message in transcript.messages if message.role == "user"), "")
            named = digest(to_json([transcript.format, own_id, opening]))
            self._namesakes[named] += 1
            kin = [named, self._namesakes[named]]
        else:
            kin = [found.location, found.position]
        return digest(to_json([self.project, kin]))[:16]


def _own_id(transcript: Transcript) -> str | None:
    return transcript.source_id or next((call.response_id for call in transcript.decisions), None)


def grew(earlier: Transcript, *, into: Transcript) -> bool:
    """Whether `into` is `earlier` and more. They have one lineage."""
    sizes = [(len(transcript.messages), len(transcript.decisions)) for transcript in (earlier, into)]
    if earlier.session:
        longer = sizes[0] < sizes[1] or (sizes[0] == sizes[1] and pack(earlier).chars <= pack(into).chars)
        # By parts, because a reply that was still being written gains more. Its last part may have been unfinished.
        before, after = ([repr(part) for m in state.messages for part in m.parts] for state in (earlier, into))
        return longer and not Counter(before[:-1]) - Counter(after)
    finished = earlier.outcome is not None
    relabelled = not _own_id(earlier) and any(into.metadata.get(k) != value for k, value in earlier.metadata.items())
    if sizes[0] >= sizes[1] or finished or relabelled or earlier.system != into.system:
        return False
    made = [_call(call) for call in earlier.decisions if call.error != NO_REPLY]
    return (
        all(old.raw == new.raw for old, new in zip(earlier.messages, into.messages, strict=False))
        and made == [_call(call) for call in into.decisions if call.error != NO_REPLY][: len(made)]
    )


def _call(call: Decision) -> tuple[object, ...]:
    return call.request, call.context, call.model, call.response_id, call.started_at, call.error
