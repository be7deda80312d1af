"""What a source is given, and what it reports."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from storage.model import Json, JsonObject, StudioError, ToolSpec, Transcript

Status: TypeAlias = Literal["imported", "unchanged", "partial", "refused", "tools"]

# What code raises when a record is not shaped as its format says.
MALFORMED = (StudioError, TypeError, LookupError, AttributeError, ValueError, ArithmeticError, RecursionError)
_MAX_LISTED_PROBLEMS = 20


class Record(NamedTuple):
    """A top-level value of a file: a JSON line, an element of a top-level array, a row, or the whole file."""

    value: Json
    place: str  # such as "line 12"
    array: int | None = None  # which top-level array it is an element of


@dataclass
class FileReport:
    path: str
    format: str | None = None
    transcripts: int = 0
    decisions: int = 0
    tool_calls: int = 0
    tool_results: int = 0
    failed_calls: int = 0
    stored: int = 0  # transcripts that were added or changed
    tools: list[ToolSpec] = field(default_factory=list)
    carried: list[JsonObject] = field(default_factory=list)  # a bundle's extra records, one per transcript
    transcript_ids: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    problem_count: int = 0
    notes: dict[str, None] = field(default_factory=dict)

    def problem(self, place: str | None, reason: str) -> None:
        """Something in the file was not imported. `reason` gives the cause and the remedy."""
        self.problem_count += 1
        if len(self.problems) < _MAX_LISTED_PROBLEMS:
            self.problems.append(f"{self.path}{f', {place}' if place else ''}: {reason}")

    def note(self, text: str) -> None:
        """Something to know that lost nothing, such as what the format does not record."""
        self.notes[text] = None

    @contextmanager
    def guard(self, place: str | None) -> Iterator[None]:
        """Lets a malformed record cost only itself."""
        try:
            yield
        except StudioError as error:
            self.problem(place, str(error))
        except MALFORMED as error:
            cause = f"{type(error).__name__}: {str(error)[:200]}"
            self.problem(place, f"Skipped: not laid out as {self.format} should be ({cause}). Export it again.")

    def count(self, transcript: Transcript) -> None:
        messages = transcript.messages
        answered = [decision for decision in transcript.decisions if decision.error is None]
        self.transcripts += 1
        self.decisions += len(answered)
        self.failed_calls += len(transcript.decisions) - len(answered)
        self.tool_calls += sum(len(messages[i].calls) for decision in answered for i in range(*decision.reply))
        self.tool_results += sum(len(message.results) for message in messages if message.role == "tool")
        self.notes.update(dict.fromkeys(transcript.notes))

    @property
    def status(self) -> Status:
        if not self.transcripts:
            return "tools" if self.tools and not self.problems else "refused"
        return "partial" if self.problems else "imported" if self.stored else "unchanged"

    @property
    def contents(self) -> str:
        counts = {
            "transcript": self.transcripts,
            "decision": self.decisions,
            "tool call": self.tool_calls,
            "tool result": self.tool_results,
            "call without a reply": self.failed_calls,
            "tool definition": len(self.tools),
        }
        plurals = {"call without a reply": "calls without a reply"}
        return ", ".join(
            f"{n:,} {noun if n == 1 else plurals.get(noun, noun + 's')}" for noun, n in counts.items() if n
        )

    @property
    def messages(self) -> list[str]:
        unlisted = self.problem_count - len(self.problems)
        more = [f"{self.path}: {unlisted:,} more records were skipped."] if unlisted else []
        return [*self.problems, *more, *self.notes]


@dataclass(frozen=True)
class Document:
    records: Iterator[Record]  # read once, as the file streams in
    report: FileReport

    def each(self, convert: Callable[[Json], Iterable[Transcript]]) -> Iterator[Transcript]:
        """For formats in which every record stands alone."""
        for record in self.records:
            with self.report.guard(record.place):
                yield from convert(record.value)


@dataclass(frozen=True)
class Family:
    """For formats that spread one run over several files. Files of one import with equal keys are joined."""

    key: Callable[[Transcript], str]
    join: Callable[[list[Transcript]], Iterable[Transcript]]


@dataclass(frozen=True)
class Source:
    """A log format. It finds the payloads; `wire` decodes them."""

    name: str
    recognises: Callable[[Json], bool]  # asked about each of a file's first records
    read: Callable[[Document], Iterable[Transcript]]
    omits: str = ""  # a sentence on what the format does not record
    family: Family | None = None
