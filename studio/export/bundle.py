"""Writes bundles, and restores what they carry besides the transcripts themselves."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace

from importers.report import FileReport
from importers.sources.bundle import MARK, VERSION, to_record
from importers.values import as_list, as_name, as_text, dig
from storage import findings, transcripts
from storage.model import Json, JsonObject, Origin, StudioError, Transcript
from storage.prepared import Identity
from studio.export.masking import Masker
from studio.library import Library, batched
from studio.review import bundles

_BATCH = 200


@dataclass(frozen=True)
class Carrier:
    """Records that travel with their transcripts. Both sides key them by transcript id."""

    name: str
    dump: Callable[[Library, Sequence[str]], Mapping[str, Json]]
    # Given the project too. What it is given came from a file, and may be given again.
    restore: Callable[[Library, str, Mapping[str, Json]], None]


def _dismissed(library: Library, ids: Sequence[str]) -> dict[str, Json]:
    return dict(findings.dismissed(library.db, ids))


def _dismiss(library: Library, project: str, keys: Mapping[str, Json]) -> None:
    for id, dismissed in keys.items():
        for key in as_list(dismissed):
            findings.set_dismissed(library.db, transcripts.row(library.db, id), as_text(key), True)


def _carriers() -> list[Carrier]:
    return [Carrier("dismissed", _dismissed, _dismiss), Carrier("labels", bundles.dump, bundles.restore)]


def lines(library: Library, ids: Sequence[str], masker: Masker | None) -> Iterator[bytes]:
    for batch in batched(ids, _BATCH):
        carried = {carrier.name: carrier.dump(library, batch) for carrier in _carriers()}
        for row, transcript in map(library.stored, batch):
            extras = {name: records[row.id] for name, records in carried.items() if records.get(row.id)}
            about = {"id": row.id, "source_id": row.source_id, **extras}
            about["origin"] = transcript.origin and asdict(transcript.origin)
            yield line(transcript, about, masker)


def line(transcript: Transcript, about: JsonObject, masker: Masker | None) -> bytes:
    own = masker and masker.within(transcript, about)
    record = own.record(transcript) if own else to_record(transcript)
    whole = {MARK: VERSION, **(own.json(about) if own else about), "transcript": record}
    return json.dumps(whole, separators=(",", ":")).encode() + b"\n"


def restore(library: Library, project: str, report: FileReport) -> None:
    """Called once a bundle's transcripts are stored. Ids depend on the project, so links are made anew."""
    if len(report.carried) != len(report.transcript_ids):
        raise StudioError("Its labels and replay links were left out, as a transcript was skipped. Export it again.")
    carried = dict(zip(report.transcript_ids, report.carried, strict=True))
    ids = {as_name(about.get("id")): id for id, about in carried.items()}
    analyst = library.analyst(project)
    for batch in batched(carried.items(), _BATCH):
        entries = []
        for id, about in batch:
            row, parent = transcripts.row(library.db, id), as_name(dig(about, "origin", "transcript_id"))
            source_id = as_name(about.get("source_id")) or row.source_id
            origin = None
            # An origin is older than its replay, which rules out a cycle.
            if parent and parent in ids and transcripts.row(library.db, ids[parent]).pk < row.pk:
                origin = Origin(ids[parent], as_text(dig(about, "origin", "step")))
            if (origin and not row.origin_id) or (row.file == report.path and source_id != row.source_id):
                transcript = library.stored(id)[1]
                transcript = replace(transcript, origin=transcript.origin or origin)
                identity = replace(Identity.after(row), source_id=source_id)
                entries.append(analyst.entry(identity, transcript))
        transcripts.save(library.db, entries)
    for carrier in _carriers():
        if records := {id: about[carrier.name] for id, about in carried.items() if about.get(carrier.name)}:
            carrier.restore(library, project, records)
