"""Masks anything that looks like a key in what is exported for other people."""

from functools import lru_cache

from importers.key_shapes import is_key, mask_text
from storage.model import Json
from studio.text import figures

MASK = "[masked key]"
_CACHED_CHARS = 20_000

# Every transcript repeats its prompt, its tools and its keys.
_remembered = lru_cache(maxsize=1024)(mask_text)


class Masker:
    """Counts what it masks, so that an export can say so."""

    def __init__(self) -> None:
        self.count = 0

    def text(self, text: str) -> str:
        text, found = (_remembered if len(text) <= _CACHED_CHARS else mask_text)(text, MASK)
        self.count += found
        return text

    def json(self, value: Json) -> Json:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list | tuple):
            return [self.json(item) for item in value]
        if isinstance(value, dict):
            return {self.json(key): self._field(key, item) for key, item in value.items()}
        return value

    def _field(self, key: object, value: Json) -> Json:
        if isinstance(value, str) and is_key(str(key), value):
            self.count += 1
            return MASK
        return self.json(value)

    @property
    def notice(self) -> str:
        """Empty if nothing was masked."""
        return f"Text that looks like a key was masked in {figures.count(self.count, 'place')}." if self.count else ""
