"""Message lists that share an id, such as the samples of one task.

One can only have grown from another whose messages it begins with. An index of beginnings finds those, so that each run
is not compared with all the others.
"""

import json
import re
from collections import defaultdict

from storage.model import JsonObject, Transcript

_PROGRESS = re.compile(
    r"(?i)updated|modified|last|end(?:ed|_)|duration|elapsed|stat[eus]|metrics|usage|total|count|cost"
)


def fixed_metadata(transcript: Transcript) -> JsonObject:
    """A rerun of a task can begin exactly as the first run went, and then only this tells them apart."""
    if any(call.response_id for call in transcript.decisions):
        return {}
    return {key: value for key, value in transcript.metadata.items() if not _PROGRESS.search(key)}


def has_metadata(metadata: JsonObject, wanted: JsonObject) -> bool:
    return all(metadata.get(key) == value for key, value in wanted.items())


class Namesakes:
    def __init__(self) -> None:
        # Both are by a hash of messages, and give each run's digest with its metadata.
        self._ending_with: dict[int, list[tuple[str, JsonObject]]] = defaultdict(list)
        self._going_on_from: dict[int, list[tuple[str, JsonObject]]] = defaultdict(list)

    def add(self, digest: str, transcript: Transcript) -> set[str]:
        """Returns the digests of the runs so far that may be an earlier or a later state of this one."""
        states, beginning = set(), 0
        for message in transcript.messages:
            shorter = self._ending_with.get(beginning, ())
            states |= {other for other, fixed in shorter if has_metadata(transcript.metadata, fixed)}
            self._going_on_from[beginning].append((digest, transcript.metadata))
            beginning = hash((beginning, json.dumps(message.raw, sort_keys=True)))
        if not transcript.outcome:  # a run that has one is over
            fixed, longer = fixed_metadata(transcript), self._going_on_from.get(beginning, ())
            states |= {other for other, metadata in longer if has_metadata(metadata, fixed)}
            self._ending_with[beginning].append((digest, fixed))
        return states
