"""Which stored transcript an imported one is: the same, the same grown longer, or none.

In doubt it is none: a duplicate can be deleted, and an overwritten run cannot be brought back.
"""

import re
from collections import Counter

from importers.builder import NO_REPLY
from importers.reading import Found
from storage.entries import Identity
from storage.model import Decision, Json, Transcript, digest, to_json
from storage.packing import Packed, pack

_PROGRESS = re.compile(
    r"(?i)updated|modified|last|end(?:ed|_)|duration|elapsed|stat[eus]|metrics|usage|total|count|cost"
)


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


def grew(earlier: Transcript, *, into: Transcript, read_later: bool = False) -> bool:
    """Whether `into` is `earlier` and more. They share a lineage. `read_later`: both came from one file."""
    sizes = [(len(transcript.messages), len(transcript.decisions)) for transcript in (earlier, into)]
    if earlier.session:
        if sizes[0] > sizes[1] or (sizes[0] == sizes[1] and not read_later and pack(earlier).chars > pack(into).chars):
            return False
        # By parts, because a reply that was still being written gains more. Its last part may have been unfinished.
        before, after = ([repr(part) for m in state.messages for part in m.parts] for state in (earlier, into))
        return not Counter(before[:-1]) - Counter(after)
    if sizes[0] >= sizes[1] or earlier.outcome or earlier.system != into.system or _relabelled(earlier, into):
        return False
    made, now = ([_call(call) for call in state.decisions if call.error != NO_REPLY] for state in (earlier, into))
    pairs = zip(earlier.messages, into.messages, strict=False)
    return made == now[: len(made)] and all(old.raw == new.raw for old, new in pairs)


def _relabelled(earlier: Transcript, later: Transcript) -> bool:
    """A rerun of a task can begin exactly as the first run went, and then only its metadata tells them apart."""
    if any(call.response_id for call in earlier.decisions):
        return False
    return any(
        later.metadata.get(key) != value and not _PROGRESS.search(key) for key, value in earlier.metadata.items()
    )


def _call(call: Decision) -> tuple[object, ...]:
    return call.request, call.context, call.model, call.response_id, call.started_at, call.error
