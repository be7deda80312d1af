"""What an import says about each file."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from importers.misreads import wording
from importers.written import with_written_calls
from storage.model import JsonObject, Message, StudioError, ToolSpec, Transcript, Unknown

Status: TypeAlias = Literal["imported", "unchanged", "partial", "refused", "tools"]

# What code raises when a record is not shaped as its format says.
MALFORMED = (StudioError, TypeError, LookupError, AttributeError, ValueError, ArithmeticError, RecursionError)
_MAX_LISTED_PROBLEMS = 20
_WRITTEN = "The model wrote calls as text or code. They count as calls, and the timeline marks them."
WAITING = "What makes no transcript by itself is kept, and joins the rest of its run when that is imported."


@dataclass
class FileReport:
    path: str
    format: str | None = None
    transcripts: int = 0
    decisions: int = 0
    tool_calls: int = 0
    code_calls: int = 0  # blocks of code that were run. Each may have called any number of tools
    called: Counter[str] = field(default_factory=Counter)  # by the tool's name
    tool_results: int = 0
    failed_calls: int = 0
    stored: int = 0  # transcripts that were added or changed
    tools: list[ToolSpec] = field(default_factory=list)
    carried: list[JsonObject] = field(default_factory=list)  # a bundle's extra records, one per transcript
    transcript_ids: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    problem_count: int = 0
    notes: dict[str, None] = field(default_factory=dict)
    misreads: Counter[str] = field(default_factory=Counter)  # what does not add up, and in how many transcripts
    expected: set[str] = field(default_factory=set)  # what its first records have signs of, and nothing has read yet
    has_entries: bool = False  # which are kept even if they make no transcript by themselves
    has_new_entries: bool = False
    # Problems, with their places, that stand unless other files complete the entries.
    lacks: list[tuple[str | None, str]] = field(default_factory=list)
    is_completed: bool = False
    counted_results: set[int] = field(default_factory=set)  # traces of one conversation repeat them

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

    def conclude(self) -> None:
        """Called when it is known what other files, and the database, have added to its entries."""
        for place, reason in () if self.is_completed else self.lacks:
            self.problem(place, reason)
        self.lacks = []
        if self.transcripts and not self.misreads:
            self.misreads.update(wording.OF_FILE[sign] for sign in sorted(self.expected) if sign in wording.OF_FILE)
        if self.is_waiting:
            self.note(WAITING)

    def count(self, transcript: Transcript) -> None:
        messages = with_written_calls(transcript)
        answered = [decision for decision in transcript.decisions if decision.error is None]
        self.transcripts += 1
        self.decisions += len(answered)
        self.failed_calls += len(transcript.decisions) - len(answered)
        calls = [call for decision in answered for i in range(*decision.reply) for call in messages[i].calls]
        names = [call.name for call in calls if call.written != "code"]
        self.called.update(names)
        self.code_calls += len(calls) - len(names)
        self.tool_calls += len(names)
        if any(call.written for call in calls):
            self.note(_WRITTEN)
        self.tool_results += sum(len(message.results) for message in messages if message.role == "tool")
        misreads = wording.misreads(transcript.notes)
        self.misreads.update(misreads)
        self.notes.update(dict.fromkeys(note for note in transcript.notes if note not in misreads))
        if "calls" in self.expected and any(m.role == "tool" or m.calls or _has_unknown(m) for m in messages):
            self.expected.remove("calls")
        if "usage" in self.expected and (transcript.usage or any(call.usage for call in transcript.decisions)):
            self.expected.remove("usage")

    @property
    def is_waiting(self) -> bool:
        """It holds only parts of runs that make no transcript yet."""
        return self.has_entries and not self.transcripts and not self.is_completed

    @property
    def status(self) -> Status:
        if not self.transcripts and (self.problems or not self.has_entries):
            return "tools" if self.tools and not self.problems else "refused"
        is_new = self.stored or (self.has_new_entries and not self.transcripts)
        # A bundle holds all that its maker read.
        left_unread = self.format != "bundle" and any(text.startswith(wording.NOT_READ) for text in self.misreads)
        return "partial" if self.problems or left_unread else "imported" if is_new else "unchanged"

    @property
    def contents(self) -> str:
        counts = {
            "transcript": self.transcripts,
            "decision": self.decisions,
            "tool call": self.tool_calls,
            "call written as code": self.code_calls,
            "tool result": self.tool_results,
            "call without a reply": self.failed_calls,
            "tool definition": len(self.tools),
        }
        plurals = {"call without a reply": "calls without a reply", "call written as code": "calls written as code"}
        return ", ".join(
            f"{n:,} {noun if n == 1 else plurals.get(noun, noun + 's')}" for noun, n in counts.items() if n
        )

    @property
    def messages(self) -> list[str]:
        unlisted = self.problem_count - len(self.problems)
        more = [f"{self.path}: {unlisted:,} more records were skipped."] if unlisted else []
        return [*self.problems, *more, *self.warnings, *self.notes]

    @property
    def warnings(self) -> list[str]:
        """What does not add up."""
        found = []
        for text, count in self.misreads.most_common(_MAX_LISTED_PROBLEMS):
            is_counted = self.transcripts > 1 and text not in wording.OF_FILE.values()
            found.append(f"{text} That is in {count:,} of {self.transcripts:,} transcripts." if is_counted else text)
        return [*found, wording.REMEDY] if found else []


def _has_unknown(message: Message) -> bool:
    """Such as a call to a tool that the provider runs. The check of the transcript judges these."""
    return any(isinstance(part, Unknown) for part in message.parts)
