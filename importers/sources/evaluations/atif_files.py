"""ATIF runs that are spread over several files: continuations, and sub-agents. Each file is one entry."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import PurePath

from importers.credentials import MASKED_NOTE, masked, masked_metadata
from importers.document import Document, Source
from importers.entries import Assembled, Assembler, Block, Entry, Part, key_of
from importers.report import FileReport
from importers.sources.evaluations import atif
from importers.sources.grafting import Graft, followed_by, with_subagents
from importers.values import as_count, as_dict, as_list, as_text, dig, without
from storage.model import Json, JsonObject, Transcript, to_json

_UNIQUE_ID = re.compile(r"[0-9a-f]{8}-?[0-9a-f]{4}-?[0-9a-f]{4}")
_TOKEN_LISTS = ("prompt_token_ids", "completion_token_ids", "logprobs")


def _parent(trajectory: JsonObject) -> Json:
    return dig(trajectory, "agent", "extra", "parent_session_id") or dig(trajectory, "extra", "parent_session_id")


def _is_part(value: Json) -> bool:
    if not atif.recognises(value):
        return False
    in_files = any(ref.get("trajectory_path") for step in as_list(value.get("steps")) for ref in atif.references(step))
    continued = value.get("continued_trajectory_ref") or dig(value, "agent", "extra", atif.PART_NUMBER)
    return bool(in_files or continued or _parent(value))


def _needed_of(trajectory: JsonObject) -> JsonObject:
    steps = [
        {
            **step,
            "metrics": without(as_dict(step.get("metrics")), *_TOKEN_LISTS),
            "extra": {"context_management": dig(step, "extra", "context_management")},
        }
        for step in trajectory["steps"]
    ]
    return {
        **trajectory,
        "steps": steps,
        "agent": masked(trajectory.get("agent")),
        "extra": masked_metadata(trajectory.get("extra")),
        "final_metrics": masked_metadata(trajectory.get("final_metrics")),
        "subagent_trajectories": list(map(_needed_of, as_list(trajectory.get("subagent_trajectories")))),
    }


def _read(document: Document) -> Iterator[Part]:
    path = PurePath(document.location)
    for record in document.records:
        with document.report.guard(record.place):
            needed = _needed_of(record.value)
            key = key_of(to_json(needed))
            run = as_text(_parent(needed) or needed.get("session_id")).partition("-cont-")[0]
            # Session ids are not always unique, and then the folder tells runs apart.
            ids = {run if _UNIQUE_ID.search(run) else f"{path.parent}/{run}", key.hex()}
            value = {"file": path.name, "trajectory": needed, "masked": needed["extra"] != record.value.get("extra")}
            yield Part(_ASSEMBLER, [[Entry(key, value, record.place)]], ids)


@dataclass(eq=False)
class _File:
    transcript: Transcript
    subagents: list[tuple[list[str], int]]  # the names of each one in another file, and its place
    names: list[str]  # by which a parent may refer to it
    agent: str
    blocks: list[Block]


def _latest_states(blocks: list[Block]) -> list[list[Entry]]:
    """A file that was read while it grew has an entry for each state. Each list is one file, its latest state first."""

    def steps(entry: Entry) -> list[Json]:
        return as_list(entry.value["trajectory"]["steps"])

    files: list[list[Entry]] = []
    for entry in sorted({block[0].key: block[0] for block in blocks}.values(), key=lambda e: (-len(steps(e)), e.key)):
        same_name = (states for states in files if states[0].value["file"] == entry.value["file"])
        grown = next((states for states in same_name if steps(states[0])[: len(steps(entry))] == steps(entry)), None)
        if grown:
            grown.append(entry)
        else:
            files.append([entry])
    return files


def _files(blocks: list[Block], report: FileReport) -> Iterator[_File]:
    for states in _latest_states(blocks):
        with report.guard(states[0].place):
            value = states[0].value
            transcript, subagents = atif.trajectory(logged := value["trajectory"])
            transcript = replace(transcript, notes=(*transcript.notes, *[MASKED_NOTE] * value["masked"]))
            names = atif.names_in({**logged, "trajectory_path": value["file"]})
            yield _File(transcript, subagents, names, as_text(dig(logged, "agent", "name")), [[e] for e in states])


def _with_subagent_files(files: list[_File]) -> list[Assembled]:
    named: dict[str, list[_File]] = defaultdict(list)
    for file in files:
        for name in set(file.names):
            named[name].append(file)
    found: dict[_File, list[tuple[_File, int]]] = defaultdict(list)
    adopted: set[_File] = set()
    for file in files:
        for names, place in file.subagents:
            child = next((named[name][0] for name in names if len(named[name]) == 1), file)
            if child is not file and child not in adopted and not child.subagents:
                found[file].append((child, place))
                adopted.add(child)

    def whole(file: _File) -> Assembled:
        complete = len(found[file]) == len(file.subagents)
        notes = tuple(note for note in file.transcript.notes if not (complete and note == atif.SUBAGENTS_ELSEWHERE))
        grafts = [Graft(child.transcript, child.agent, place) for child, place in found[file]]
        blocks = file.blocks + [block for child, _ in found[file] for block in child.blocks]
        return Assembled(with_subagents(replace(file.transcript, notes=notes), grafts), blocks)

    return [whole(file) for file in files if file not in adopted]


def _assemble(blocks: list[Block], report: FileReport) -> list[Assembled]:
    parts = _with_subagent_files(list(_files(blocks, report)))
    numbered = {as_count(part.transcript.metadata.get(atif.PART_NUMBER)) or 0: part.transcript for part in parts}
    if not parts or sorted(numbered) != list(range(len(parts))):  # a part is missing, or runs share an id
        return parts
    run = reduce(followed_by, map(numbered.__getitem__, range(len(parts))))
    unfinished = atif.CONTINUED in numbered[len(parts) - 1].notes
    run = replace(run, notes=tuple(note for note in run.notes if unfinished or note != atif.CONTINUED))
    return [Assembled(run, [block for part in parts for block in part.blocks])]


_ASSEMBLER = Assembler("atif", _assemble, atif.OMITS)
SOURCE = Source("atif", recognises=_is_part, read=_read, assembler=_ASSEMBLER)
