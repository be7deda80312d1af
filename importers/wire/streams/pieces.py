"""Text that arrives in pieces, joined once at the end so that a long stream stays linear."""

from importers.values import as_text, parsed
from storage.model import Json, JsonObject


class Pieces:
    def __init__(self) -> None:
        self._fields: dict[tuple[int, str], tuple[JsonObject, list[str]]] = {}

    def add(self, holder: JsonObject, key: str, piece: Json) -> None:
        if (id(holder), key) not in self._fields:
            self._fields[id(holder), key] = (holder, [as_text(holder.get(key))])
        self._fields[id(holder), key][1].append(as_text(piece))

    def write(self) -> None:
        for (_, key), (holder, pieces) in self._fields.items():
            holder[key] = "".join(pieces)


def arguments_from(text: str) -> Json:
    """A call without arguments streams no text at all. Arguments that were cut short stay text."""
    return parsed(text) if text.strip() else {}
