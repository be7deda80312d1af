"""For formats that are a list of items, saved either bare or inside a row with other fields."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby
from typing import TypeAlias

from importers.document import Document, Record, Source
from importers.values import as_dict, as_list, parsed, without
from storage.model import Json, JsonObject, StudioError, Transcript

NOT_THIS_FORMAT = (
    "Skipped: it holds no messages in the format of the other records. Remove it, or give it a file of its own."
)

# Is given the items and the row's other fields.
Convert: TypeAlias = Callable[[list[Record], JsonObject, Document], Transcript]


class ItemList:
    """Finds the lists whose items pass `is_item`: at the top, one to a line, or under one of `keys`."""

    def __init__(self, is_item: Callable[[Json], bool], *keys: str) -> None:
        self._is_item = is_item
        self._keys = keys

    def source(
        self, name: str, convert: Convert, omits: str, recognises: Callable[[Json], bool] | None = None
    ) -> Source:
        return Source(name, recognises or self._recognises, partial(self._read, convert), omits)

    def _recognises(self, value: Json) -> bool:
        return self._is_item(value) or self._inside(value) is not None

    def _inside(self, value: Json) -> tuple[list[Json], JsonObject] | None:
        row = as_dict(value)
        for key, items in [("", value), *((key, parsed(row.get(key))) for key in self._keys)]:
            if any(map(self._is_item, as_list(items)[:5])):
                return items, without(row, key)
        return None

    def _read(self, convert: Convert, document: Document) -> Iterator[Transcript]:
        for place, items, row in self._lists(document):
            with document.report.guard(place):
                if not (transcript := convert(items, row, document)).messages:
                    raise StudioError(NOT_THIS_FORMAT)
                yield transcript

    def _lists(self, document: Document) -> Iterator[tuple[str, list[Record], JsonObject]]:
        in_rows = False

        def list_of(record: Record) -> tuple[bool, int | None]:
            nonlocal in_rows
            # An odd record belongs with those before it.
            in_rows = self._inside(record.value) is not None or (in_rows and not self._is_item(record.value))
            return in_rows, record.array

        for (rows, _), records in groupby(document.records, list_of):
            if not rows:
                items = list(records)
                yield items[0].place, items, {}
            for record in records if rows else ():
                values, row = self._inside(record.value) or ([], {})
                yield record.place, numbered(values, record.place), row


def numbered(values: Iterable[Json], place: str) -> list[Record]:
    return [Record(value, f"{place}, item {number:,}") for number, value in enumerate(values, 1)]
