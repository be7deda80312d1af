"""Samples that borrowed a result from another transcript. Deleting that transcript must take its text from them too."""

from collections.abc import Iterable

from sqlmodel import Session, col, delete, select, update

from storage import aliases
from storage.packing import compress
from storage.sqlite.database import insert_all
from storage.sqlite.search import one_of
from storage.tables.replays import SAMPLE_KEY, BorrowedRow, ExperimentRow, SampleRow
from storage.tables.transcripts import TranscriptRow

ERASED = "It had borrowed a result from a transcript that was then deleted, so its replies were deleted too."


def note(session: Session, key: dict[str, object], transcript_ids: set[str]) -> None:
    """For a sample that has just been saved. A running job can save one after such a transcript has gone."""
    transcript_ids = set(aliases.current_ids(session, transcript_ids).values())
    present = session.exec(select(TranscriptRow.id).where(col(TranscriptRow.id).in_(one_of(transcript_ids)))).all()
    if len(present) == len(transcript_ids):
        insert_all(session, BorrowedRow, [key | {"transcript": id} for id in transcript_ids])
    else:
        _erase(session, session.exec(select(SampleRow).filter_by(**key)).one())


def erase(session: Session, transcript_ids: Iterable[str]) -> list[str]:
    """Empties the samples that borrowed from these transcripts. Returns their branches, for the caller to delete."""
    borrowed = col(BorrowedRow.transcript).in_(one_of(transcript_ids))
    samples = session.exec(select(SampleRow).join(BorrowedRow).where(borrowed).distinct()).all()
    for sample in samples:
        _erase(session, sample)
    return [sample.branch for sample in samples if sample.branch]


def _erase(session: Session, sample: SampleRow) -> None:
    """Any later reply may quote the result, so only what the sample cost is kept. The cap still counts that."""
    sample.journal = compress("[]")
    sample.summary = {"state": "failed", "ending": ERASED, "bill": sample.summary["bill"]}
    session.exec(delete(BorrowedRow).filter_by(**sample.model_dump(include=set(SAMPLE_KEY))))
    session.exec(update(ExperimentRow).filter_by(id=sample.experiment).values(headline=None))
