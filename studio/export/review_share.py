"""One reviewer's share of a session, as a bundle for a machine with no shared network."""

import json
from collections.abc import Iterator

from storage import review as store
from storage.model import StudioError
from storage.review import Review
from storage.tables.review import ReviewerRow
from studio.export import bundle
from studio.export.masking import Masker
from studio.library import Library
from studio.review import bundles


def lines(library: Library, review: Review, reviewer: ReviewerRow) -> Iterator[bytes]:
    """What the reviewer has yet to read, with nobody's labels. From now on it is not dealt to anyone else."""
    unread = [id for id in review.queue(reviewer.id) if not review.is_done((reviewer.id, id))]
    if not unread:
        raise StudioError(f"{reviewer.name} has nothing left to read in {review.row.name!r}.")
    store.hand_out(library.db, reviewer.id, unread)
    masker = Masker()
    for transcript, line in zip(unread, bundle.lines(library, unread, masker), strict=True):
        own = {"labels": [masker.json(bundles.entry(review, transcript, [reviewer.name], []))]}
        yield json.dumps(json.loads(line) | own, separators=(",", ":")).encode() + b"\n"
