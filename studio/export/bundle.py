"""Writes bundles: whole transcripts, with their replay links, dismissals, marks, labels and answers."""

import json
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import asdict
from functools import partial

from importers.sources.bundle import MARK, VERSION, to_record
from storage import findings, question_bundles
from storage.model import Json, JsonObject, Transcript
from studio.export.masking import Masker
from studio.jobs.sharing import in_order
from studio.library import Library
from studio.marks import bundles as marks
from studio.review import bundles


def lines(
    library: Library, ids: Sequence[str], masker: Masker | None, worker: Executor | None = None
) -> Iterator[bytes]:
    write = partial(_part, library, question_bundles.asked_only_about(library.db, ids), masker is not None)
    for written, masked in in_order(worker, (partial(write, batch) for batch in library.batches(ids))):
        if masker:
            masker.count += masked
        yield from written


def _part(library: Library, whole_questions: set[str], is_masked: bool, ids: list[str]) -> tuple[list[bytes], int]:
    """Their lines, and in how many places those are masked."""
    carried: dict[str, Mapping[str, Json]] = {
        "dismissed": findings.dismissed(library.db, ids),
        "marks": marks.dump(library.db, ids),
        "labels": bundles.dump(library, ids),
        "answers": question_bundles.dump(library.db, ids, whole_questions),
    }
    masker, written = Masker(), []
    for row, transcript in library.each_stored(ids):
        extras = {name: records[row.id] for name, records in carried.items() if records.get(row.id)}
        about = {"id": row.id, "source_id": row.source_id, **extras}
        about["origin"] = transcript.origin and asdict(transcript.origin)
        written.append(line(transcript, about, masker if is_masked else None))
    return written, masker.count


def line(transcript: Transcript, about: JsonObject, masker: Masker | None) -> bytes:
    own = masker and masker.within(transcript, about)
    record = own.record(transcript) if own else to_record(transcript)
    whole = {MARK: VERSION, **(own.json(about) if own else about), "transcript": record}
    return json.dumps(whole, separators=(",", ":")).encode() + b"\n"
