"""A sample as a transcript. Only the calls that reached the model are its decisions; the rest is their context."""

from dataclasses import replace

from importers.builder import Builder
from importers.calls.conversations import as_threads
from importers.calls.exchange import Pool
from storage.model import Origin, Outcome, Transcript
from studio.replay.edits.model import Edits
from studio.replay.playback.branches import FORMAT
from studio.replay.playback.cases import Case
from studio.replay.playback.samples import Arm
from studio.replay.rerun.recording import Recording
from studio.replay.rerun.sample import Played


def branch(played: Played, case: Case, recording: Recording, arm: Arm, edits: Edits, session: str) -> Transcript:
    sample, builder, pool = played.sample, Builder(), Pool()
    calls = [pool.call(exchange) for exchange in sorted(played.exchanges, key=lambda each: each.started_at or 0)]
    list(as_threads(builder, calls, pool, lambda position: None))
    for who, output in played.outputs.items():
        if output.strip():
            builder.main.event("notice", f"{who} wrote:\n{output.rstrip()}")
    builder.main.event("notice", sample.ending)
    differed = [f"Differs from the recording. {what}: {how}." for what, how in sample.differences.items()]
    renamed = {edit.name: name for name, edit in edits.tools.items() if edit and edit.name and arm == "edited"}
    outcome: Outcome | None = None if sample.met is None else "passed" if sample.met else "failed"
    transcript = builder.finish(
        FORMAT,
        source_id=f"{arm} {session}",
        session=session,
        title=f"{arm.capitalize()} rerun: {recording.run.title}",
        outcome=outcome,
        notes=[*differed, *sample.notes],
        metadata={"arm": arm, "replay_of": case.name} | ({"recorded_names": renamed} if renamed else {}),
    )
    assert case.transcript_id
    return replace(transcript, origin=Origin(case.transcript_id, case.step or recording.run.decisions[-1].step))
