"""The lines of Codex rollouts as entries, and the sessions, forks and sub-agents that they make up."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from importers.document import Document, Record, Source
from importers.entries import Assembled, Assembler, Block, Entry, Keys, Part
from importers.report import FileReport
from importers.sources.agents import codex, sessions, unnamed_lines
from importers.values import as_count, as_dict, as_name, as_text, as_time, dig
from storage.model import Json, Transcript, to_json

_OMITS = "Codex logs no tool definitions, and encrypts reasoning. Run it through `studio record` to get the tools."
_OWN_HEADER = "is_own_header"


def _rollouts(records: Iterable[Record]) -> Iterator[Iterator[Record]]:
    """Rollouts can be joined in one file. The header of an ancestor, copied into a fork, starts none."""
    number, known, after_header = 0, set[str](), False

    def rollout_of(record: Record) -> int:
        nonlocal number, known, after_header
        if is_header := dig(record.value, "type") == "session_meta":
            name, elder = (as_text(dig(record.value, "payload", key)) for key in ("id", "forked_from_id"))
            if known and name not in known and not (after_header and name < max(known)):
                number, known = number + 1, set()
            known |= {name, elder}
        after_header = is_header
        return number

    return (rollout for _, rollout in groupby(records, rollout_of))


def _time_of(entry: Entry) -> float | None:
    return as_time(entry.value.get("timestamp"))


def _read(document: Document) -> Iterator[Part]:
    for records in _rollouts(document.records):
        keys, header, body = Keys(), list[Entry](), list[Entry]()
        for record in records:
            with document.report.guard(record.place):
                line = codex.needed_of(record.value)
                entry = Entry(keys.next(to_json(line)), line, record.place)
                (header if not header and line["kind"] == "session_meta" else body).append(entry)
        meta = header[0].value["payload"] if header else {}
        if name := codex.session_of(meta):
            header[0].value[_OWN_HEADER] = True
            for entry in header + body:
                entry.value[unnamed_lines.SESSION] = name
        else:
            header, body = [], header + body
        if header or body:
            part = unnamed_lines.part(_ASSEMBLER, name, header, body, _time_of)
            part.offers |= {name} if name else set()
            part.wants |= set(filter(None, (codex.parent_of(meta), as_name(meta.get("forked_from_id")))))
            yield part


def _may_follow(earlier: Block, later: Block) -> bool:
    """The running total of tokens must go on from where it stood."""

    def counts(block: Block) -> list[tuple[int, int]]:
        infos = (dig(entry.value, "payload", "info") for entry in block if entry.value["kind"] == "token_count")
        pairs = ([as_count(dig(info, f"{n}_token_usage", "input_tokens")) for n in ("total", "last")] for info in infos)
        return [(total, last) for total, last in pairs if total and last]

    before, after = counts(earlier), counts(later)
    return not after or (before[-1][0] if before else 0) in (after[0][0], after[0][0] - after[0][1])


def _elder(part: Transcript) -> str | None:
    return as_name(part.metadata.get("parent_session") or part.metadata.get("forked_from_id"))


def _assemble(blocks: list[Block], report: FileReport) -> Iterator[Assembled]:
    # Session ids begin with their time, which puts parents first.
    found = unnamed_lines.sessions_in(blocks, lambda entry: _OWN_HEADER in entry.value, _time_of, _may_follow)
    rollouts = [Assembled(codex.transcript(one.entries, one.notes, report), one.blocks) for one in found]
    rollouts = [rollout for rollout in rollouts if rollout.transcript.messages]
    logged = {part.session: part for part, _ in rollouts if part.session}
    runs: list[tuple[Assembled, list[sessions.Child]]] = []
    run_of: dict[str | None, tuple[Assembled, list[sessions.Child]]] = {}
    for part, own_blocks in sorted(rollouts, key=lambda rollout: _elder(rollout.transcript) in logged):
        if elder := logged.get(_elder(part) or ""):
            part = sessions.without_copies(part, elder)
        if (parent := part.metadata.get("parent_session")) and parent in run_of:
            run, children = run_of[part.session] = run_of[parent]
            name = as_text(part.metadata.get("agent") or "sub-agent")
            children.append(sessions.Child(part, part.source_id or "", name))
            run.blocks.extend(own_blocks)
        else:
            runs.append((Assembled(part, own_blocks), []))
            run_of[part.session] = runs[-1]
    return (Assembled(sessions.adopt(run.transcript, children), run.blocks) for run, children in runs)


def _recognises(value: Json) -> bool:
    match value:
        case {"type": "session_meta" | "response_item", "payload": dict()} | {"record_type": "state"}:
            return True
        case {"type": "event_msg" | "turn_context" | "compacted", "payload": dict(), "timestamp": _}:
            return True
    return as_dict(value).keys() - {"git"} == {"id", "timestamp", "instructions"}  # the first versions' header


_ASSEMBLER = Assembler("codex", _assemble, _OMITS)
SOURCE = Source("codex", recognises=_recognises, read=_read, assembler=_ASSEMBLER)
