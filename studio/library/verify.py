"""Checks that the database still holds exactly what was imported."""

from collections.abc import Iterator

from storage import entries, listing
from storage.documents import Damaged
from storage.listing import Filter
from storage.model import StudioError, digest, to_json
from storage.packing import pack
from studio.analysis.run import Run
from studio.library import Library


def problems(library: Library) -> Iterator[str]:
    return iter(dict.fromkeys(_problems(library)))


def _problems(library: Library) -> Iterator[str]:
    yield from library.db.integrity_problems()
    for group in entries.groups(library.db):
        try:
            entries.load(library.db, group)
        except Damaged as error:
            yield str(error)
    for project in listing.projects(library.db):
        for transcript_id in listing.ids(library.db, Filter(project, replays=True)):
            try:
                row, transcript = library.stored(transcript_id)
            except StudioError as error:
                yield str(error)
                continue
            if not row.digest.startswith(pack(transcript).digest):
                yield f"{transcript_id}: its messages and contexts do not match their digest."
            run = Run(transcript)
            for decision in transcript.decisions:
                if decision.request_digest and decision.request_digest != digest(to_json(run.logged_request(decision))):
                    yield f"{transcript_id}: the request of step {decision.step} does not rebuild to its digest."
