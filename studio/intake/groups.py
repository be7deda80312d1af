"""Calls, spans and session lines: each group of them starts new transcripts, or is added to a stored group."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, partial

from importers.entries import Part, keys_of
from importers.reading import Group
from storage import entries, transcripts
from storage.documents import Damaged
from storage.entries import Added
from storage.identity import number_of
from storage.model import Supplied, to_json
from storage.packing import Packed, pack
from storage.prepared import Arrival, GroupWrite, Links
from studio.library import Library, assembling
from studio.library.assembling import Supply
from studio.library.supplying import without_unused_prompt
from studio.library.writer import BATCH_TRANSCRIPTS, PendingWrite, Writer

_BATCH_ENTRIES = 2000
# A few entries that join many are only stored. Whoever next reads the transcript assembles it, once for all of them.
_LONG_FROM_ENTRIES = 200
_SMALL_SHARE = 0.1


def links_of(project: str, names: Group | Part) -> Links:
    """What one side offers is found by what the other wants, and the other way round."""

    def hashed(kind: str, own: Iterable[str]) -> set[int]:
        return {number_of(to_json([project, names.assembler.name, kind, name])) for name in own}

    ids = hashed("id", names.ids)
    kept = ids | hashed("offer", names.offers) | hashed("want", names.wants)
    return Links(frozenset(kept), frozenset(ids | hashed("want", names.offers) | hashed("offer", names.wants)))


class Groups:
    """Those of one import."""

    def __init__(self, library: Library, writer: Writer, project: str, supplied: Supplied) -> None:
        self._db, self._writer, self._project, self._supplied = library.db, writer, project, supplied
        self._batch: list[Group] = []
        self._entries = 0
        self._overtaken: list[Group] = []  # new when they were read, and no longer when they were to be written

    def add(self, group: Group) -> None:
        self._batch.append(group)
        self._entries += _size(group)
        if len(self._batch) == BATCH_TRANSCRIPTS or self._entries > _BATCH_ENTRIES:
            self._hand_on()

    def flush(self) -> None:
        self._hand_on()
        self._writer.flush()
        self._join_stored(self._overtaken)

    @cached_property
    def _formats_that_came_whole(self) -> set[str]:
        return transcripts.formats_that_came_whole(self._db, self._project)

    def _hand_on(self) -> None:
        batch, self._batch, self._entries = self._batch, [], 0
        links = [links_of(self._project, group) for group in batch]
        stored = entries.stored_names(self._db, (name for each in links for name in each.sought))
        writes, joining = [], []
        for group, own in zip(batch, links, strict=True):
            packed = [pack(run.transcript) for run in group.assembled] if stored.isdisjoint(own.sought) else None
            if packed is None or self._may_have_come_whole(group, packed):
                joining.append(group)
            else:
                writes += self._new(group, own, packed)
        self._writer.add(writes)
        self._join_stored(joining)

    def _may_have_come_whole(self, group: Group, packed: list[Packed]) -> bool:
        if not self._formats_that_came_whole:
            return False
        runs = [run.transcript for run in group.assembled if run.transcript.format in self._formats_that_came_whole]
        return bool(assembling.came_whole(self._db, self._project, runs, [each.digest for each in packed]))

    def _new(self, group: Group, links: Links, documents: list[Packed]) -> list[PendingWrite]:
        holders = {entry.key: share for share in reversed(group.shares) for block in share.blocks for entry in block}
        positions = {share: share.position for share in group.shares}
        versions, packed = [], []
        for run, document in zip(group.assembled, documents, strict=True):
            share = holders[run.blocks[0][0].key]
            supplied = without_unused_prompt(self._supplied, run.transcript)
            version = assembling.new_version(
                self._project, run, document, supplied, share.report.path, positions[share]
            )
            own = assembling.packed_entries(group.assembler, run.blocks, version.packed)
            positions[share] += 1
            versions.append(version)
            packed.append(replace(own, transcript_id=version.identity.id))
        used = keys_of(block for run in group.assembled for block in run.blocks)
        for share in group.shares:
            if unused := list(filter(None, ([e for e in block if e.key not in used] for block in share.blocks))):
                own = assembling.packed_entries(group.assembler, unused)
                packed.append(replace(own, file=share.report.path, position=share.position))
        free_ids: dict[str, int | None] = {version.identity.id: None for version in versions}
        if len(free_ids) < len(versions):  # runs that were given the same id
            self._overtaken.append(group)
            return []
        placed = [
            assembling.Placed(version.identity.id, keys_of(run.blocks), changed=True)
            for version, run in zip(versions, group.assembled, strict=True)
        ]
        change = GroupWrite(self._project, group.assembler.name, packed, links)
        return [
            PendingWrite(versions, free_ids, partial(self._written, replace(group, assembled=[]), placed), group=change)
        ]

    def _written(self, group: Group, placed: list[assembling.Placed], was_written: bool) -> None:
        if was_written:
            _report(group, placed, has_new=True)
        else:
            self._overtaken.append(group)

    def _join_stored(self, groups: list[Group]) -> None:
        all_added = entries.add(self._db, list(map(self._arrival, groups)), self._writer.arrived_at)
        for group, added in zip(groups, all_added, strict=True):
            assert added
            try:
                self._assemble(group, added)
            except Damaged as error:
                group.shares[0].report.problem(None, str(error))

    def _arrival(self, group: Group) -> Arrival:
        packed = [
            replace(
                assembling.packed_entries(group.assembler, share.blocks),
                file=share.report.path,
                position=share.position,
            )
            for share in group.shares
        ]
        return Arrival(self._project, group.assembler.name, links_of(self._project, group), packed)

    def _assemble(self, group: Group, added: Added) -> None:
        keys = keys_of(block for share in group.shares for block in share.blocks)
        is_small = added.entries >= _LONG_FROM_ENTRIES and len(keys) <= _SMALL_SHARE * added.entries
        if self._supplied == Supplied() and (not added.pending or (is_small and added.transcript_ids)):
            placed = [assembling.Placed(name, keys, added.has_new) for name in added.transcript_ids]
        else:
            stored_group = entries.group_of(self._db, links_of(self._project, group))
            placed = assembling.assemble_stored(self._db, self._writer, stored_group, Supply(self._supplied, keys))
        _report(group, placed, has_new=added.has_new)


def _size(group: Group) -> int:
    return sum(len(block) for share in group.shares for block in share.blocks)


def _report(group: Group, placed: list[assembling.Placed], *, has_new: bool) -> None:
    for share in group.shares:
        keys = keys_of(share.blocks)
        own = [each for each in placed if not keys.isdisjoint(each.keys)]
        share.report.transcript_ids += [each.transcript_id for each in own]
        share.report.stored += sum(each.changed for each in own)
        share.report.has_new_entries |= has_new
    if placed:
        group.note_transcripts()
