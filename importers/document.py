"""A log format, and what it is given to read."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from importers.entries import Assembler, Part
from importers.report import FileReport
from storage.model import Json, Transcript


class Record(NamedTuple):
    """A top-level value of a file: a JSON line, an element of a top-level array, a row, or the whole file."""

    value: Json
    place: str  # such as "line 12"
    array: int | None = None  # which top-level array it is an element of


@dataclass(frozen=True)
class Document:
    records: Iterator[Record]  # read once, as the file streams in
    report: FileReport
    location: str = ""  # where the file came from
    import_id: str = ""  # the same for the files that are imported together

    def each(self, convert: Callable[[Json], Iterable[Transcript]]) -> Iterator[Transcript]:
        """For formats in which every record stands alone."""
        for record in self.records:
            with self.report.guard(record.place):
                yield from convert(record.value)


@dataclass(frozen=True)
class Source:
    """A log format. It finds the payloads; `wire` decodes them."""

    name: str
    recognises: Callable[[Json], bool]  # asked about each of a file's first records
    # A record that holds a whole run gives a transcript. Calls, spans and session lines give parts.
    read: Callable[[Document], Iterable[Transcript | Part]]
    omits: str = ""  # a sentence on what the format does not record. For parts, their assembler has it
    assembler: Assembler | None = None  # of its parts
