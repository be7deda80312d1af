"""One reviewer's share of a session, as a bundle for a machine with no shared network."""

from collections.abc import Iterator

from storage import review as store
from storage.model import StudioError, Transcript
from storage.review import Review
from storage.tables.review import ReviewerRow
from studio.export import bundle
from studio.export.masking import Masker
from studio.library import Library
from studio.review import bundles

# "Failures only" would give every outcome away.
_UNDISCLOSED_DRAW = {
    "draw": "undisclosed",
    "scope": "",
    "population": 0,
    "seed": 0,
    "selective": True,
    "conditions": {},
}


def lines(library: Library, review: Review, reviewer: ReviewerRow) -> Iterator[bytes]:
    """What the reviewer has yet to read, with nothing that the review hides. From now on it is dealt to nobody else."""
    unread = [id for id in review.queue(reviewer.id) if not review.is_done((reviewer.id, id))]
    if not unread:
        raise StudioError(f"{reviewer.name} has nothing left to read in {review.row.name!r}.")
    store.hand_out(library.db, reviewer.id, unread)
    for transcript_id in unread:
        entry = bundles.entry(review, transcript_id, [reviewer.name], [])
        entry["session"] |= _UNDISCLOSED_DRAW
        about = {"id": transcript_id, "source_id": transcript_id, "labels": [entry]}
        yield bundle.line(_blind(library.stored(transcript_id)[1], transcript_id), about, Masker())


def _blind(transcript: Transcript, name: str) -> Transcript:
    """It lists what is kept, so that a field which is added later stays hidden. `name` keeps equal runs apart."""
    return Transcript(
        transcript.format,
        transcript.messages,
        transcript.decisions,
        transcript.threads,
        transcript.events,
        source_id=name,
        title=transcript.title,
        usage=transcript.usage,
        supplied=transcript.supplied,
        system=transcript.system,
    )
