"""The words of a transcript that can be searched for.

The index keeps no text, so removing an entry means giving it the same words again. A change to `indexed_words`
therefore needs a migration that rebuilds the index.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from storage.model import Json, JsonObject, Transcript, storable, to_json

# Scripts written without spaces: each character is indexed as a word.
_UNSPACED = re.compile("([\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff])")
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|[nrt])")
_ENCODED_BYTES = re.compile(r"(data:[^,]{1,100},)?[A-Za-z0-9+/_=-]{400}")
_STRUCTURAL_KEYS = frozenset({"role", "type"})
# Arguments and results that some APIs write as text and others as objects. Searches read both as text.
_PAYLOAD_KEYS = frozenset({"input", "args", "arguments", "response", "output", "result", "json"})
# A search for a tool's name should find the runs that used it, not all that were offered it.
_TOOL_LISTS = frozenset({"tools", "functions", "toolConfig"})


def collect_values(value: Json, found: list[str]) -> None:
    if type(value) is dict:
        for key, item in value.items():
            if type(item) is str:
                if key not in _STRUCTURAL_KEYS and (len(item) < 400 or not _ENCODED_BYTES.match(item)):
                    found.append(item)
            elif key in _PAYLOAD_KEYS and type(item) is dict:
                found.append(to_json(item))
            elif item is not None:
                collect_values(item, found)
    elif type(value) is list:
        for item in value:
            collect_values(item, found)
    elif value is not None:
        found.append(str(value))


def values_of(value: Json) -> list[str]:
    found: list[str] = []
    collect_values(value, found)
    return found


def metadata_fields(metadata: JsonObject, prefix: str = "") -> Iterator[tuple[str, Json]]:
    """The searched ones, by their dotted names.

    Records in lists are left out. That is where a benchmark keeps the calls that it expects, and a search for a
    tool should find the runs that called it.
    """
    for key, value in metadata.items():
        if type(value) is dict:
            yield from metadata_fields(value, f"{prefix}{key}.")
        elif type(value) is list:
            yield prefix + key, [item for item in value if type(item) not in (dict, list)]
        elif value is not None:
            yield prefix + key, value


def settings_of(request: JsonObject) -> list[Json]:
    return [value for key, value in request.items() if key not in _TOOL_LISTS]


class Layout(NamedTuple):
    """What is searched in a stored document, by its first line. The numbers are positions of bodies."""

    texts: list[str]
    bodies: set[int]
    metadata: int

    @classmethod
    def of(cls, structure: JsonObject) -> "Layout":
        logged, read = structure["logged"], structure["read"]
        texts = [logged["source_id"], read["title"], *read["calls"]["error"], *(event[1] for event in read["events"])]
        requests = (call[3] for call in logged["calls"])
        settings = (position for request in requests for position in settings_of(request))
        return cls(list(filter(None, texts)), {*logged["messages"], logged["system"], *settings}, logged["metadata"])


def count_message_bodies(first_line: str) -> int:
    """A document's messages are its first bodies, and the first list in its structure gives their positions."""
    start = first_line.index('"messages":[') + len('"messages":')
    positions: list[int] = json.loads(first_line[start : first_line.index("]", start) + 1])
    return max(positions, default=-1) + 1


def indexed_words(transcript: Transcript) -> str:
    calls, events = transcript.decisions, transcript.events
    texts = [transcript.source_id, transcript.title, *[call.error for call in calls], *[e.text for e in events]]
    settings = {id(value): value for call in calls for value in settings_of(call.request)}
    bodies = [transcript.system, *settings.values(), *[message.raw for message in transcript.messages]]
    return words_in([*texts, transcript.supplied.system], bodies, transcript.metadata)


def words_in(texts: Iterable[str | None], bodies: list[Json], metadata: JsonObject) -> str:
    found = list(filter(None, texts))
    collect_values([bodies, [value for _, value in metadata_fields(metadata)]], found)
    found = list(dict.fromkeys(found))  # the same words however often a value is repeated
    text = "\n".join(found)
    # Arguments and results are often JSON inside a string. Both readings are kept: `C:\new` is no newline.
    escaped = "\n".join([piece for piece in found if "\\" in piece]) if "\\" in text else ""
    return spaced(f"{text}\n{_ESCAPE.sub(lambda m: chr(int(m[1], 16)) if m[1] else ' ', escaped)}")


def spaced(text: str) -> str:
    return text if text.isascii() else _UNSPACED.sub(r" \1 ", storable(text))


class Query:
    """Text to find, in any case, with any white space between its words. The list and the timeline both use it."""

    def __init__(self, text: str) -> None:
        words = [_spellings(word) for word in text.split()]
        self._in_value = _phrase(words)
        self._in_json = _phrase([ways | {to_json(way)[1:-1] for way in ways} for ways in words])

    def is_in(self, value: Json) -> bool:
        return any(self._in_value(text.lower()) for text in values_of(value))

    def may_be_in(self, json_text: str) -> bool:
        """Quick, and never wrongly False."""
        return bool(self._in_json(json_text.lower()))

    def lines_that_may_hold(self, json_lines: str) -> Iterator[int]:
        """Their numbers, from 0. One pass is quicker than `may_be_in` for each."""
        lowered, number, start = json_lines.lower(), 0, 0
        while found := self._in_json(lowered, start):
            number += lowered.count("\n", start, found.start())
            yield number
            if (start := lowered.find("\n", found.start())) < 0:
                return


def _spellings(word: str) -> set[str]:
    """In lower case: as it is, and as JSON inside a string may have it. An escape does not follow its letter's case."""
    escaped = [json.dumps(cased)[1:-1] for cased in (word, word.lower(), word.title(), word.upper())]
    return {way.lower() for way in (word, to_json(word)[1:-1], *escaped)}


def _phrase(words: list[set[str]]) -> Callable[..., re.Match[str] | None]:
    """Finds the words with any white space between them, escaped or not. Compact JSON has none after `:` or `,`."""
    choices = (f"(?:{'|'.join(map(re.escape, ways))})" for ways in words)
    return re.compile(r"(?:(?:\s|\\{1,2}[nrt])++|(?<=[:,]))".join(choices)).search
