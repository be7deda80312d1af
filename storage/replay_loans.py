"""Samples that borrowed a result from another transcript. Deleting that transcript must take its text from them too."""

import json
from collections.abc import Iterable

from sqlmodel import Session, col, delete, select, update

from storage.model import to_json
from storage.packing import compress, decompress
from storage.sqlite.database import insert_all
from storage.sqlite.search import one_of
from storage.tables.replays import SAMPLE_KEY, ExperimentRow, LoanRow, SampleRow
from storage.tables.transcripts import TranscriptRow

EMPTIED = "It had borrowed a result from a transcript that was then deleted, so its replies were deleted too."
_SUMMARY_COSTS = ("spent_usd", "unpriced_tokens", "unknown_usd", "unknown_tokens", "dearest_usd", "dearest_tokens")
_JOURNAL_COSTS = ("usd", "unpriced", "at_most", "estimated")


def note(session: Session, key: dict[str, object], lenders: set[str]) -> None:
    """For a sample that has just been saved. A running job can save one after its lender has gone."""
    present = session.exec(select(TranscriptRow.id).where(col(TranscriptRow.id).in_(one_of(lenders)))).all()
    if len(present) == len(lenders):
        insert_all(session, LoanRow, [key | {"lender": lender} for lender in lenders])
    else:
        _empty(session, session.exec(select(SampleRow).filter_by(**key)).one())


def recall(session: Session, lenders: Iterable[str]) -> list[str]:
    """Empties the samples that borrowed from these transcripts. Returns their branches, for the caller to delete."""
    borrowers = select(SampleRow).join(LoanRow).where(col(LoanRow.lender).in_(one_of(lenders))).distinct()
    samples = session.exec(borrowers).all()
    for sample in samples:
        _empty(session, sample)
    return [sample.branch for sample in samples if sample.branch]


def _empty(session: Session, sample: SampleRow) -> None:
    """Any later reply may quote the result, so only what the sample cost is kept. The cap still counts that."""
    entries = json.loads(decompress(sample.journal))
    costs = [
        {"kind": "cost"} | {name: entry.get(name) for name in _JOURNAL_COSTS} for entry in entries if "usd" in entry
    ]
    sample.journal = compress(to_json(costs))
    kept = {name: value for name, value in sample.summary.items() if name in (*_SUMMARY_COSTS, "estimated")}
    sample.summary = kept | {"state": "failed", "ending": EMPTIED}
    key = sample.model_dump(include=set(SAMPLE_KEY))
    session.exec(delete(LoanRow).filter_by(**key))
    session.exec(update(ExperimentRow).filter_by(id=sample.experiment).values(headline=None))
