"""Reads files into transcripts: finds each file's format, and keeps a report on it."""

import pickle
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice

from importers import containers
from importers.document import MALFORMED, Document, Family, FileReport, Record, Source
from importers.files import UNREADABLE, InputFile, unpacked, unreadable
from importers.sources import SOURCES
from importers.values import as_dict
from importers.wire import WIRES
from storage.model import StudioError, ToolSpec, Transcript

# Session logs can open with many lines of bookkeeping.
_RECORDS_TO_RECOGNISE = 40


@dataclass(frozen=True, slots=True)
class Found:
    transcript: Transcript
    location: str
    position: int  # in its file, from 1
    reports: tuple[FileReport, ...]  # of its own file, then of those that were read with it


def read(files: Iterable[InputFile], reports: list[FileReport]) -> Iterator[Found]:
    """Yields transcripts as they are read, and appends one report per file to `reports`."""
    # Parts of a run wait on disk for their other files, so that a folder of any size fits in memory.
    waiting: dict[tuple[Family, str], list[tuple[int, str, int, FileReport]]] = defaultdict(list)
    with tempfile.TemporaryFile() as parked:
        for file in (inner for outer in files for inner in unpacked(outer, containers.is_one_log)):
            reports.append(report := FileReport(file.name))
            for position, (source, transcript) in enumerate(_read_file(file, report), 1):
                report.count(transcript)
                if source.family:
                    key = (source.family, source.family.key(transcript))
                    waiting[key].append((parked.tell(), file.location, position, report))
                    pickle.dump(transcript, parked)
                else:
                    yield Found(transcript, file.location, position, (report,))

        for (family, _), members in waiting.items():
            parts: list[Transcript] = []
            for offset, *_ in members:
                parked.seek(offset)
                parts.append(pickle.load(parked))
            origins = {part.session: member for part, member in zip(parts, members, strict=True)}
            member_reports = {id(member[3]): member[3] for member in members}
            with members[0][3].guard(None):
                parts = list(family.join(parts))
            for transcript in parts:
                _, location, position, own = origins.get(transcript.session, members[0])
                yield Found(transcript, location, position, tuple(({id(own): own} | member_reports).values()))


def read_tools(file: InputFile) -> tuple[ToolSpec, ...]:
    """The definitions in a file of tools, or else the tools of the first request in it that has any."""
    reports: list[FileReport] = []
    for found in read([file], reports):
        for decision in found.transcript.decisions:
            if tools := WIRES[decision.api].tools(decision.request):
                return tuple(tools)
    problems = [problem for report in reports for problem in report.problems]
    if problems or not (tools := [tool for report in reports for tool in report.tools]):
        cause = problems[0] if problems else f"{file.name} holds no tool definitions."
        raise StudioError(f"{cause} Tools are read from an OpenAI, Anthropic or MCP tool list.")
    return tuple(tools)


def _read_file(file: InputFile, report: FileReport) -> Iterator[tuple[Source, Transcript]]:
    with report.guard(None):
        try:
            stream = file.open()
        except UNREADABLE as error:
            raise StudioError(unreadable(error)) from None
        with stream:
            records = _until_unreadable(containers.records(stream, report), report)
            source, head = _recognise(records)
            if source:
                report.format = source.name
                for transcript in source.read(Document(chain(head, records), report)):
                    notes = (source.omits, *transcript.notes) if source.omits else transcript.notes
                    yield source, replace(transcript, notes=notes)
            elif head:
                keys = ", ".join(map(str, islice(as_dict(head[0].value), 6)))
                found = f"an object with the keys {keys[:200]}" if keys else "a value with no messages"
                report.problem(head[0].place, f"This is no known transcript format: it is {found}. {_BRING}")
    if not (report.transcripts or report.tools or report.problems):
        report.problem(None, f"It holds no model calls or messages. {_BRING}")


_BRING = "Bring a list of messages, a request log, or another format from the formats page of the docs."


def _until_unreadable(records: Iterator[Record], report: FileReport) -> Iterator[Record]:
    """Damage part of the way through a file keeps what came before it."""
    try:
        yield from records
    except StudioError as error:
        report.problem(None, str(error))
    except (*UNREADABLE, UnicodeDecodeError) as error:
        report.problem(None, unreadable(error))


def _recognise(records: Iterator[Record]) -> tuple[Source | None, list[Record]]:
    head = list(islice(records, _RECORDS_TO_RECOGNISE))
    for source in SOURCES:
        for record in head:
            try:
                if source.recognises(record.value):
                    return source, head
            except MALFORMED:
                continue
    return None, head
