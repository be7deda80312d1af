"""Spans as they are stored. They repeat most of each other's attributes, so each distinct one is written once."""

import json
from itertools import compress
from operator import attrgetter
from typing import Any

from importers.sources.tracers.memo import Memo
from importers.sources.tracers.spans import Span
from storage.model import Json, JsonObject, to_json

_FIELDS = (
    *("trace", "id", "parent", "name", "start", "end", "events"),
    *("error", "dropped", "about_trace", "was_masked", "logged_at"),
)
_values_of = attrgetter(*_FIELDS)
_NESTED = frozenset((list, dict))


def without_attributes(span: Span) -> JsonObject:
    """The fields that are set. An entry's key is made of these, so their order never changes."""
    values = _values_of(span)
    return dict(compress(zip(_FIELDS, values, strict=True), values))


def write(spans: list[Span]) -> str:
    positions: dict[tuple[str, Json, type], int] = {}  # with the type of each value, since to Python 1 equals true
    attributes: list[tuple[str, Json]] = []
    written = []
    for span in spans:
        own = []
        for attribute in span.attributes.items():
            key, value = attribute
            kind = type(value)
            position = positions.setdefault((key, to_json(value) if kind in _NESTED else value, kind), len(attributes))
            if position == len(attributes):
                attributes.append(attribute)
            own.append(position)
        written.append(without_attributes(span) | {"attributes": own})
    return to_json({"attributes": attributes, "spans": written})


def read(texts: list[str], seen: dict[Any, Any]) -> list[list[Span]]:
    """Equal texts come back as one object, by which a `Memo` knows them."""

    def spans_in(stored: Json) -> list[JsonObject]:
        if isinstance(stored, list):  # each span with its attributes in full
            return stored
        pairs = [
            (key, seen.setdefault(value, value) if type(value) is str else value) for key, value in stored["attributes"]
        ]
        return [span | {"attributes": dict(map(pairs.__getitem__, span["attributes"]))} for span in stored["spans"]]

    shared = {"trace": "", "id": "", "memo": seen.setdefault(Memo, Memo())}
    return [[Span(**shared | fields) for fields in spans_in(json.loads(text))] for text in texts]
