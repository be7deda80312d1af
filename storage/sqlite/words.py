"""The words of a transcript that can be searched for.

The index keeps no text, so removing an entry means giving it the same words again. A change to `indexed_words`
therefore needs a migration that rebuilds the index.
"""

import re

from storage.model import Json, Transcript, storable, to_json

# Scripts written without spaces: each character is indexed as a word.
_UNSPACED = re.compile("([\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff])")
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|[nrt])")
_ENCODED_BYTES = re.compile(r"(data:[^,]{1,100},)?[A-Za-z0-9+/_=-]{400}")
_STRUCTURAL_KEYS = frozenset({"role", "type"})
# Arguments and results that some APIs write as text and others as objects. Searches read both as text.
_PAYLOAD_KEYS = frozenset({"input", "args", "arguments", "response", "json"})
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
    else:
        found.append(str(value))


def spaced(text: str) -> str:
    return text if text.isascii() else _UNSPACED.sub(r" \1 ", storable(text))


def indexed_words(transcript: Transcript) -> str:
    calls = transcript.decisions
    settings = {id(value): value for call in calls for key, value in call.request.items() if key not in _TOOL_LISTS}
    around = [transcript.source_id or "", transcript.title or "", *[call.error for call in calls if call.error]]
    collect_values([transcript.system or "", *settings.values(), *[event.text for event in transcript.events]], around)
    found = list(dict.fromkeys(around))  # the same whether or not equal values are one object
    collect_values([transcript.metadata, *[message.raw for message in transcript.messages]], found)
    text = "\n".join(found)
    # Arguments and results are often JSON inside a string. Both readings are kept: `C:\new` is no newline.
    escaped = "\n".join([piece for piece in found if "\\" in piece]) if "\\" in text else ""
    return spaced(f"{text}\n{_ESCAPE.sub(lambda m: chr(int(m[1], 16)) if m[1] else ' ', escaped)}")
