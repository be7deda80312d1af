"""Experiments, their branches and saved tests go with their decisions."""

import json

from sqlmodel import Session, select

from storage.model import Origin
from storage.packing import compress, decompress, origin_in, with_origin
from storage.references.edits import moved_edits
from storage.references.rows import Moves, rows_of
from storage.sqlite.database import insert_all
from storage.tables.replays import SAMPLE_KEY, BorrowedRow, CaseRow, ExperimentRow, SampleRow, SuiteCaseRow
from storage.tables.transcripts import DocumentRow, TranscriptRow


def share_borrowed(session: Session, moves: Moves) -> None:
    """A sample that drew on a transcript may quote any part of it, so deleting any part must reach the sample."""
    splits = {name: move for name, move in moves.items() if move.split_off}
    shared = [
        row.model_dump() | {"transcript": part}
        for row, move in rows_of(session, BorrowedRow, "transcript", splits)
        for part in move.parts
    ]
    for case, move in rows_of(session, CaseRow, "transcript", splits):
        samples = session.exec(select(SampleRow).filter_by(experiment=case.experiment, position=case.position))
        shared += [
            sample.model_dump(include=set(SAMPLE_KEY)) | {"transcript": part}
            for sample in filter(_played_back, samples)
            for part in move.parts - {move.of(case.step).new_id}
        ]
    insert_all(session, BorrowedRow, shared)


def _played_back(sample: SampleRow) -> bool:
    """Whether it was given more of its recording than one request. A rerun, which has no journal, always is."""
    journal = json.loads(decompress(sample.journal))
    return any(entry["kind"] in ("turn", "result") for entry in journal) if journal else sample.branch is not None


def move_replays(session: Session, moves: Moves) -> None:
    by_experiment = {}
    for case, move in rows_of(session, CaseRow, "transcript", moves):
        own = by_experiment[case.experiment] = move.of(case.step)
        case.transcript, case.step = own.new_id, own.steps.get(case.step, case.step)
    for name, own in by_experiment.items():
        experiment = session.get_one(ExperimentRow, name)
        experiment.design = experiment.design | {"edits": moved_edits(experiment.design.get("edits", {}), own)}
    for test, move in rows_of(session, SuiteCaseRow, "transcript", moves):
        own = move.of(test.step)
        test.transcript, test.step = own.new_id, own.steps.get(test.step or "", test.step)
    for branch, move in rows_of(session, TranscriptRow, "origin_id", moves):
        document = session.get_one(DocumentRow, branch.pk)
        text = decompress(document.content)
        if origin := origin_in(text):
            own = move.of(origin.step)
            document.content = compress(with_origin(text, Origin(own.new_id, own.steps.get(origin.step, origin.step))))
            branch.origin_id, branch.revision = own.new_id, branch.revision + 1
