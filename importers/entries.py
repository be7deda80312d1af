"""Entries: the calls, spans and lines of a log, which are stored as they arrive and assembled into transcripts.

An assembler is a pure function of the entries that it is given. So a log gives the same transcripts however it was
cut into files, in whatever order they came, and however often.
"""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from importers.report import FileReport
from storage.model import ENTRY_KEY_BYTES, Transcript, digest, to_json


class Entry(NamedTuple):
    key: bytes  # equal for the same entry in any file
    value: Any  # with credentials masked, since it is stored
    place: str = ""  # in its file, for messages


# Entries that followed each other in a file, in that order.
Block: TypeAlias = list[Entry]


class Assembled(NamedTuple):
    transcript: Transcript
    blocks: list[Block]  # what it was made from. They are stored with it, and deleted with it


def _parsed_each(texts: list[str], memory: dict[Any, Any]) -> list[list[Any]]:
    return [json.loads(text) for text in texts]


@dataclass(frozen=True)
class Assembler:
    name: str  # stored beside the entries, so it never changes
    assemble: Callable[[list[Block], FileReport], Iterable[Assembled]]
    omits: str = ""  # a sentence on what the format does not record
    # From the values of many entries to the text that is stored, and from all the texts of a group back.
    # `read` may keep in the dict what the texts have in common, for those of the group that it is given later.
    write: Callable[[list[Any]], str] = to_json
    read: Callable[[list[str], dict[Any, Any]], list[list[Any]]] = _parsed_each


@dataclass(eq=False)
class Part:
    """What one file holds of one conversation.

    Parts are assembled together when they share an id, or when one wants what the other offers.
    """

    assembler: Assembler
    blocks: list[Block]
    ids: set[str]
    offers: set[str] = field(default_factory=set)
    wants: set[str] = field(default_factory=set)

    @property
    def keys(self) -> set[bytes]:
        return keys_of(self.blocks)


def keys_of(blocks: Iterable[Block]) -> set[bytes]:
    return {entry.key for block in blocks for entry in block}


def key_of(text: str) -> bytes:
    return bytes.fromhex(digest(text))[:ENTRY_KEY_BYTES]


class Keys:
    """Gives the entries of one file their keys. Two equal ones in a file are two entries."""

    def __init__(self) -> None:
        self._copies: dict[bytes, int] = {}

    def next(self, text: str) -> bytes:
        key = key_of(text)
        self._copies[key] = copies = self._copies.get(key, 0) + 1
        return key if copies == 1 else key_of(f"{key.hex()} {copies}")
