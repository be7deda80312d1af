"""Assembles a group's entries, and works out which stored transcripts the results are."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

from importers import reading, wire
from importers.entries import Assembled, Assembler, Block, Entry, keys_of
from importers.ordering import merged
from importers.report import FileReport
from importers.sources import ASSEMBLERS
from storage import entries, transcripts
from storage.documents import Damaged
from storage.entries import StoredGroup
from storage.identity import lineage, reply_keys
from storage.model import Supplied, Transcript, digest, to_json
from storage.packing import Packed, compress, logged_text, pack
from storage.prepared import GroupWrite, Identity, Move, PackedEntries
from storage.sqlite.database import Database
from storage.tables.entries import EntriesRow
from storage.tables.transcripts import TranscriptRow
from studio.library import likeness
from studio.library.supplying import without_unused_prompt
from studio.library.writer import BATCH_CHARS, PendingWrite, Version, Writer

_ATTEMPTS = 5
_MANY_GROUPS = 20


def packed_entries(assembler: Assembler, blocks: Sequence[Block], against: Packed | None = None) -> PackedEntries:
    """`against` is the transcript that they make. It holds most of their text, which then takes no room twice."""
    values = assembler.write([entry.value for block in blocks for entry in block])
    return _compressed(f"{to_json(list(map(len, blocks)))}\n{values}", blocks, against)


def _compressed(text: str, blocks: Sequence[Block], against: Packed | None) -> PackedEntries:
    bodies = logged_text(against.text, against.shared) if against else ""
    keys = b"".join(entry.key for block in blocks for entry in block)
    return PackedEntries(keys, compress(text, bodies), is_source=against is not None)


def blocks_by_row(assembler: Assembler, stored: StoredGroup, memory: dict[Any, Any]) -> dict[int, list[Block]]:
    sizes_and_values = [text.split("\n", 1) for _, text in stored.entries]
    values = assembler.read([text for _, text in sizes_and_values], memory)
    blocks = {}
    for (row, _), (sizes, _), own in zip(stored.entries, sizes_and_values, values, strict=True):
        unpacked = map(Entry, PackedEntries.split_keys(row.entry_keys), own)
        blocks[row.pk] = [[next(unpacked) for _ in range(size)] for size in json.loads(sizes)]
    return blocks


def new_version(
    project: str, assembled: Assembled, packed: Packed, supplied: Supplied, file: str, position: int
) -> Version:
    transcript, packed = replace(assembled.transcript, supplied=supplied), replace(packed, supplied=supplied.text)
    first_key = assembled.blocks[0][0].key.hex()
    transcript_id = digest(to_json([project, transcript.format, transcript.session or first_key]))[:12]
    kin = lineage(project, [transcript.format, transcript.session] if transcript.session else first_key)
    first_reply, source_id = next(reply_keys(transcript), None), transcript.source_id or str(position)
    return Version(
        Identity(transcript_id, project, packed.digest, kin, first_reply, file, source_id), transcript, packed
    )


def came_whole(db: Database, project: str, runs: Sequence[Transcript], digests: Sequence[str]) -> list[TranscriptRow]:
    """Transcripts with no entries that may be these runs: from a bundle, or stored before entries were kept."""
    found = transcripts.related(
        db,
        project,
        digests=digests,
        lineages=[lineage(project, [run.format, run.session]) for run in runs if run.session],
        first_replies=[key for run in runs for key in reply_keys(run)],
        came_whole=True,
    )
    formats = {run.format for run in runs}
    return [row for row in found if (row.format in formats or row.digest in digests) and not row.origin_id]


@dataclass(frozen=True)
class Placed:
    """A transcript of a group, once it is stored."""

    transcript_id: str
    keys: set[bytes]
    changed: bool


@dataclass(frozen=True)
class Supply:
    """What the user gave with an import, for the transcripts that hold its entries."""

    supplied: Supplied = field(default_factory=Supplied)
    keys: set[bytes] = field(default_factory=set)


def assemble_stored(db: Database, writer: Writer, group: int, supply: Supply | None = None) -> list[Placed]:
    """Brings a group's transcripts up to its entries. Gives nothing if the group has gone or never stands still."""
    for _ in range(_ATTEMPTS):
        if (stored := entries.load(db, group)) is None:
            break
        written: list[bool] = []
        try:
            assembly = _Assembly(db, stored, supply or Supply())
            writer.add([assembly.pending_write(written.append)])
        except transcripts.NotFound:  # deleted meanwhile
            continue
        writer.flush()
        if written[0]:
            return assembly.placed
    return []


def assemble_many(db: Database, writer: Writer, project: str, groups: Sequence[int]) -> set[int]:
    """As `assemble_stored`, in one write for many small groups. Returns those that are damaged."""
    damaged, overtaken = set(), []
    writes: list[PendingWrite] = []
    whole = transcripts.formats_that_came_whole(db, project) if len(groups) >= _MANY_GROUPS else None

    def note(group: int, was_written: bool) -> None:
        if not was_written:
            overtaken.append(group)

    for group in groups:
        try:
            if stored := entries.load(db, group):
                writes.append(_Assembly(db, stored, Supply(), whole).pending_write(partial(note, group)))
        except transcripts.NotFound:
            overtaken.append(group)
        except Damaged:
            damaged.add(group)
        if sum(version.packed.chars for write in writes for version in write.versions) > 2 * BATCH_CHARS:
            writer.add(writes)
            writes = []
    writer.add(writes)
    writer.flush()
    for group in overtaken:
        assemble_stored(db, writer, group)
    return damaged


class _CameWhole:
    """Finds, among transcripts that have no entries, those that share a call with a run."""

    def __init__(self, rows: list[TranscriptRow], load: Callable[[str], Transcript]) -> None:
        self._rows = {row.id: row for row in rows}
        self._by_call: dict[Hashable, list[str]] = defaultdict(list)
        for name in self._rows:
            for call in likeness.calls_of(load(name)) or [None]:
                self._by_call[call].append(name)

    def like(self, run: Transcript) -> list[TranscriptRow]:
        if not self._rows:
            return []
        calls = (*likeness.calls_of(run), *(likeness.undated_calls(run) if run.session else ()), None)
        names = dict.fromkeys(name for call in calls for name in self._by_call.get(call, ()))
        return [self._rows[name] for name in names if name in self._rows]

    def remove(self, rows: list[TranscriptRow]) -> None:
        for row in rows:
            del self._rows[row.id]


class _Assembly:
    """A stored transcript lives on in the new one that has most of its entries, or else its last call.

    It is never dropped.
    """

    def __init__(self, db: Database, stored: StoredGroup, supply: Supply, whole: set[str] | None = None) -> None:
        """`whole` is for one of many: the formats of the project's transcripts that have no entries.

        It saves looking for those, and for a free id. An id that is taken after all fails the write.
        """
        self.db, self.stored, self.supply, self.whole_formats = db, stored, supply, whole
        self.project, self.assembler = stored.row.project, ASSEMBLERS[stored.row.assembler]
        self.blocks = blocks_by_row(self.assembler, stored, {})
        self.rows = [row for row, _ in stored.entries]
        self.load = cache(lambda transcript_id: transcripts.load(db, transcript_id, wire.decode)[1])
        self.pack = cache(pack)
        self.first_rows = {key: row for row in reversed(self.rows) for key in keys_of(self.blocks[row.pk])}
        self.new_in_row: Counter[int] = Counter()
        self.versions: list[Version] = []
        self.expected: dict[str, int | None] = {row.id: row.revision for row in stored.transcripts.values()}
        self.successors: list[tuple[str, str]] = []  # the id of each stored transcript that changes, and its new one
        self.written: dict[str, Transcript] = {}  # by id
        self.packed: list[PackedEntries] = []
        self.placed: list[Placed] = []
        self.left: set[str] = set()  # the ids of transcripts that came whole and stay so

    def pending_write(self, on_done: Callable[[bool], None]) -> PendingWrite:
        everything = [block for blocks in self.blocks.values() for block in blocks]
        assembled = reading.assemble(self.assembler, everything, FileReport("")) if everything else []
        earlier = self._earlier_states(assembled)
        whole = self._came_whole(assembled)
        kept = {row.pk for row in self.rows if row.is_source} - {row.pk for rows in earlier.values() for row in rows}
        for position, run in enumerate(assembled):
            if unchanged := self._place(run, earlier[position], whole):
                kept.add(unchanged.pk)
        self._keep_unused(assembled, kept)
        read = [row.pk for row in self.rows if row.pk not in kept]
        group, last = self.stored.row, max((row.pk for row in self.rows), default=0)
        change = GroupWrite(self.project, group.assembler, self.packed, None, group.pk, group.revision, read, last)
        return PendingWrite(self.versions, self.expected, on_done, self._moves(), change)

    def _earlier_states(self, assembled: list[Assembled]) -> dict[int, list[EntriesRow]]:
        """By the position of each new transcript, the entries of the stored ones that it takes over."""
        holders: dict[bytes, list[int]] = defaultdict(list)
        for position, run in enumerate(assembled):
            for key in keys_of(run.blocks):
                holders[key].append(position)
        earlier: dict[int, list[EntriesRow]] = defaultdict(list)
        for row in self.rows:
            shares = Counter(at for block in self.blocks[row.pk] for entry in block for at in holders[entry.key])
            if row.is_source and shares:
                most = max(shares.values())
                tied = {at: assembled[at].transcript for at, share in shares.items() if share == most}
                earlier[self._with_last_call(row, tied)].append(row)
        return earlier

    def _with_last_call(self, row: EntriesRow, runs: dict[int, Transcript]) -> int:
        """The position of the first run that has the last call of the row's transcript, or else of the first run."""
        if len(runs) == 1 or not row.transcript:
            return next(iter(runs))
        old = self.load(self.stored.transcripts[row.transcript].id)
        return max(runs, key=lambda at: likeness.holds_last_call(runs[at], of=old))

    def _came_whole(self, assembled: list[Assembled]) -> _CameWhole:
        holding = [self.stored.transcripts[row.transcript] for row in self.rows if row.transcript and not row.is_source]
        runs = [run.transcript for run in assembled]
        if self.whole_formats is not None and self.whole_formats.isdisjoint(run.format for run in runs):
            return _CameWhole(holding, self.load)
        found = came_whole(self.db, self.project, runs, [self.pack(run).digest for run in runs])
        return _CameWhole(holding + found, self.load)

    def _place(self, run: Assembled, earlier: list[EntriesRow], whole: _CameWhole) -> EntriesRow | None:
        """Decides which transcript a run is. Returns its stored entries if nothing about it has changed."""
        keys = keys_of(run.blocks)
        supplied = Supplied() if keys.isdisjoint(self.supply.keys) else self.supply.supplied
        supplied = without_unused_prompt(supplied, run.transcript)
        states = [self.stored.transcripts[row.transcript] for row in earlier if row.transcript]
        if len(states) == 1 and supplied == Supplied() and keys == keys_of(self.blocks[earlier[0].pk]):
            packed = self.pack(run.transcript)
            if (packed.digest, packed.structure) == (states[0].digest, self.stored.structures[states[0].pk]):
                self.placed.append(Placed(states[0].id, keys, changed=False))
                return earlier[0]

        alike = whole.like(run.transcript)
        holding = [row for row in alike if likeness.say_all([self.load(row.id)], of=run.transcript)]
        if holder := min(holding, key=lambda row: row.messages, default=None):
            self._leave_with(holder, run, states, supplied)
        elif not states and alike and likeness.say_all([self.load(row.id) for row in alike], of=run.transcript):
            # Its calls were once joined in another way, and stay so. No one of them could be given its entries.
            for row in alike:
                self._leave(row, keys, supplied)
        else:
            taken = [row for row in alike if likeness.holds_calls(run.transcript, of=self.load(row.id))]
            taken = [row for row in _without_equals(taken) if row.id not in self.left]
            whole.remove(taken)
            self._write(run, [*states, *taken], supplied)
        return None

    def _leave_with(
        self, holder: TranscriptRow, run: Assembled, states: list[TranscriptRow], supplied: Supplied
    ) -> None:
        """A transcript that came whole says all that these entries do, so it stays as it is."""
        self.successors += [(state.id, holder.id) for state in states]
        self.packed.append(replace(packed_entries(self.assembler, run.blocks), transcript_id=holder.id))
        self._leave(holder, keys_of(run.blocks), supplied)

    def _leave(self, row: TranscriptRow, keys: set[bytes], supplied: Supplied) -> None:
        transcript = self.load(row.id)
        changed = supplied.over(transcript.supplied) != transcript.supplied and row.id not in self.left
        if changed:
            transcript = replace(transcript, supplied=supplied.over(transcript.supplied))
            self.versions.append(Version(Identity.after(row), transcript, pack(transcript)))
        self.left.add(row.id)
        self.expected[row.id] = row.revision
        self.placed.append(Placed(row.id, keys, changed))

    def _write(self, run: Assembled, states: list[TranscriptRow], supplied: Supplied) -> None:
        """The oldest of its earlier states gives it its id and its place in the list."""
        states = sorted(states, key=lambda row: row.pk)
        for state in states:
            supplied = supplied.over(self.load(state.id).supplied)
            self.expected[state.id] = state.revision
        first = self.first_rows[run.blocks[0][0].key]
        owner = self.stored.transcripts.get(first.transcript or 0)
        file, position = owner.file if owner else first.file, (first.position or 1) + self.new_in_row[first.pk]
        identity, transcript, packed = new_version(
            self.project, run, self.pack(run.transcript), supplied, file, position
        )
        changed = True
        if states:
            oldest = states[0]
            source_id = transcript.source_id or oldest.source_id
            identity = replace(
                identity, id=oldest.id, revision=oldest.revision + 1, file=oldest.file, source_id=source_id
            )
            changed = len(states) > 1 or pack(self.load(oldest.id)).text != packed.text
        else:
            identity = replace(identity, id=self._free_id(identity.id))
            self.expected[identity.id] = None
            self.new_in_row[first.pk] += 1
        if changed:
            self.versions.append(Version(identity, transcript, packed))
            self.successors += [(state.id, identity.id) for state in states]
        self.written[identity.id] = transcript
        self.packed.append(replace(self._entries_of(run, packed), transcript_id=identity.id))
        self.placed.append(Placed(identity.id, keys_of(run.blocks), changed))

    def _entries_of(self, run: Assembled, against: Packed) -> PackedEntries:
        """Those of a run that arrived whole are written already."""
        row, text = self.stored.entries[-1]
        if list(map(id, self.blocks[row.pk])) == list(map(id, run.blocks)):
            return _compressed(text, run.blocks, against)
        return packed_entries(self.assembler, run.blocks, against)

    def _moves(self) -> list[Move]:
        """Called once every run is placed, as the steps of a stored transcript may have gone to any of them."""
        ids = {pk: row.id for pk, row in self.stored.transcripts.items()}
        sources = {ids[row.transcript]: row for row in self.rows if row.is_source and row.transcript}

        def as_placed(name: str) -> Transcript:
            return self.written.get(name) or self.load(name)

        moves = []
        for old_id, new_id in self.successors:
            gone = keys_of(self.blocks[sources[old_id].pk]) if old_id in sources else set()
            gone = gone.difference(*(each.keys for each in self.placed if each.transcript_id == new_id))
            parts = [each.transcript_id for each in self.placed if not gone.isdisjoint(each.keys)] if gone else []
            others = {name: as_placed(name) for name in parts}
            moves.append(likeness.move(old_id, self.load(old_id), new_id, as_placed(new_id), others))
        return list(filter(None, moves))

    def _free_id(self, wanted: str) -> str:
        while wanted in self.expected or (self.whole_formats is None and transcripts.taken_ids(self.db, [wanted])):
            wanted = digest(wanted)[:12]
        return wanted

    def _keep_unused(self, assembled: list[Assembled], kept: set[int]) -> None:
        """Entries that are in no transcript wait for the rest of their run."""
        used = keys_of(block for run in assembled for block in run.blocks)
        rows = [row for row in self.rows if row.pk not in kept]
        unused = merged([e for e in block if e.key not in used] for row in rows for block in self.blocks[row.pk])
        if unused:
            first = self.first_rows[unused[0][0].key]
            self.packed.append(
                replace(packed_entries(self.assembler, unused), file=first.file, position=first.position)
            )


def _without_equals(rows: list[TranscriptRow]) -> list[TranscriptRow]:
    """Equal runs in one file are several runs, and a longer one can be the later state of only one."""
    return list({row.digest.partition("-")[0]: row for row in reversed(rows)}.values())
