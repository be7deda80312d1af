"""Rewrites stored transcripts with other tools, prompt or model. It does not redo what those cannot change."""

from collections.abc import Callable
from dataclasses import replace

from importers import wire
from storage import results, transcripts
from storage.meter import Counts
from storage.model import Supplied
from storage.prepared import Identity, Prepared, stored_text
from storage.sqlite.database import Database
from studio.analysis.analyst import Analyst
from studio.analysis.run import Run


def prepare(
    db: Database, analyst_of: Callable[[str], Analyst], transcript_ids: list[str], supplied: Supplied, *, anew: bool
) -> list[Prepared]:
    """Those that still exist."""
    batch, prepared = transcripts.Batch(db, transcript_ids), []
    counts: dict[tuple[str, int], Counts] = {}
    for project in {row.project for row in batch.rows.values()}:
        counts |= results.counts(db, batch.rows.values(), analyst_of(project).figures_version)
    for transcript_id in filter(batch.rows.__contains__, transcript_ids):
        row, old = batch.load(transcript_id, wire.decode)
        new = replace(old, supplied=supplied if anew else supplied.over(old.supplied))
        run = Run(new)
        # The model chooses the tokenizer, and the tools decide whether a call's name includes its namespace.
        counts_hold = new.supplied.model == old.supplied.model and not run.has_namespaces
        known = counts.get((row.id, row.revision)) if counts_hold else None
        fresh, _ = analyst_of(row.project).complete(run, None, known)
        is_indexed = new.supplied.system == old.supplied.system  # tools and the model are not searched
        text = stored_text(new, batch.packed(row, new.supplied), is_indexed=is_indexed)
        prepared.append(Prepared(Identity.after(row), text, fresh))
    return prepared
