"""Rewrites stored transcripts with other tools, prompt or model. It does not redo what those cannot change."""

from collections.abc import Callable
from dataclasses import replace

from importers import wire
from storage import results, transcripts
from storage.meter import Counts
from storage.model import Supplied, Transcript
from storage.prepared import Identity, Prepared, stored_text
from storage.sqlite.database import Database
from studio.analysis.analyst import Analyst
from studio.analysis.run import Run


def without_unused_prompt(supplied: Supplied, transcript: Transcript) -> Supplied:
    """A log with a prompt of its own takes no other, or a search would find words that its model never saw."""
    if not supplied.system:
        return supplied
    run = Run(replace(transcript, supplied=supplied))
    is_used = any(run.setup(call).system_supplied for call in transcript.decisions)
    return supplied if is_used else replace(supplied, system=None)


def prepare(
    db: Database,
    analyst_of: Callable[[str], Analyst],
    transcript_ids: list[str],
    supplied: Supplied,
    instead_of: Supplied | None,
) -> list[Prepared]:
    """Those that still exist, and can take the change."""
    batch, prepared = transcripts.Batch(db, transcript_ids), []
    counts: dict[tuple[str, int], Counts] = {}
    for project in {row.project for row in batch.rows.values()}:
        counts |= results.counts(db, batch.rows.values(), analyst_of(project).figures_version)
    for transcript_id in filter(batch.rows.__contains__, transcript_ids):
        row, old = batch.load(transcript_id, wire.decode)
        wanted = old.supplied.changed(instead_of, supplied) if instead_of else supplied.over(old.supplied)
        if wanted is None:
            continue
        new = replace(old, supplied=without_unused_prompt(wanted, old))
        run = Run(new)
        # The model chooses the tokenizer, and the tools decide whether a call's name includes its namespace.
        counts_hold = new.supplied.model == old.supplied.model and not run.has_namespaces
        known = counts.get((row.id, row.revision)) if counts_hold else None
        fresh, _ = analyst_of(row.project).complete(run, None, known)
        is_indexed = new.supplied.system == old.supplied.system  # tools and the model are not searched
        text = stored_text(new, batch.packed(row, new.supplied), is_indexed=is_indexed)
        prepared.append(Prepared(Identity.after(row), text, fresh))
    return prepared
