"""Restores what a bundle carries besides its transcripts: replay links, dismissals and labels."""

from dataclasses import replace

from importers.report import FileReport
from importers.values import as_list, as_name, as_text, dig
from storage import findings, transcripts
from storage.model import JsonObject, Origin, StudioError
from storage.prepared import Identity
from studio.library import Library, batched
from studio.review import bundles

_BATCH = 200


def restore(library: Library, project: str, report: FileReport) -> None:
    """Called once the bundle's transcripts are stored. It may have been called for them before."""
    if len(report.carried) != len(report.transcript_ids):
        raise StudioError("Its labels and replay links were left out, as a transcript was skipped. Export it again.")
    carried = dict(zip(report.transcript_ids, report.carried, strict=True))
    _link_replays(library, project, report.path, carried)
    for id, about in carried.items():
        for key in as_list(about.get("dismissed")):
            findings.set_dismissed(library.db, transcripts.row(library.db, id), as_text(key), True)
    if labels := {id: about["labels"] for id, about in carried.items() if about.get("labels")}:
        bundles.restore(library, project, labels)


def _link_replays(library: Library, project: str, file: str, carried: dict[str, JsonObject]) -> None:
    """Ids depend on the project, so the links are made anew."""
    ids = {as_name(about.get("id")): id for id, about in carried.items()}
    analyst = library.analyst(project)
    for batch in batched(carried.items(), _BATCH):
        prepared = []
        for id, about in batch:
            row, parent = transcripts.row(library.db, id), as_name(dig(about, "origin", "transcript_id"))
            source_id = as_name(about.get("source_id")) or row.source_id
            origin = None
            # An origin is older than its replay, which rules out a cycle.
            if parent and parent in ids and transcripts.row(library.db, ids[parent]).pk < row.pk:
                origin = Origin(ids[parent], as_text(dig(about, "origin", "step")))
            if (origin and not row.origin_id) or (row.file == file and source_id != row.source_id):
                transcript = library.stored(id)[1]
                transcript = replace(transcript, origin=transcript.origin or origin)
                prepared.append(analyst.prepared(replace(Identity.after(row), source_id=source_id), transcript))
        transcripts.save(library.db, prepared)
