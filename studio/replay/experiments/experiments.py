"""Saved experiments: start, watch, cancel, resume, answer and delete them. A single replay is one with one sample."""

import secrets
import threading
import time
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import asdict, replace
from typing import cast

from storage import replay_locks, replays
from storage.model import JsonObject, StudioError
from storage.replays import SampleKey
from storage.tables.replays import ExperimentRow
from studio.intake import ingest
from studio.jobs.budget import CONCURRENCY, Halt, Spend
from studio.library import Library
from studio.replay.experiments import jobs
from studio.replay.experiments.design import Case, Design, Planned, Proposal, planned_case, runs_of
from studio.replay.experiments.results import Experiment
from studio.replay.playback import branches
from studio.replay.playback.live_tools import LiveTools, connect
from studio.replay.playback.samples import Arm, Sample

_DOUBLE_CLICK_SECONDS = 3


def load(library: Library, experiment_id: str) -> Experiment:
    # Asked first, so that a job that ends meanwhile is not taken for one that was interrupted.
    running = experiment_id.isalnum() and replay_locks.is_claimed(library.db, experiment_id)
    row = replays.experiment(library.db, experiment_id)
    cases = {each.position: Case.from_json(each.case) for each in replays.cases(library.db, row.id)}
    samples = {key: Sample(**summary) for key, summary in replays.summaries(library.db, row.id).items()}
    return Experiment(row, running, Design.from_json(row.design), cases, samples)


def latest(library: Library, project: str, proposal: Proposal) -> Experiment | None:
    """The newest experiment that asks the same."""
    rows = replays.experiments(library.db, project, 1, fingerprint=proposal.fingerprint)
    return load(library, rows[0].id) if rows else None


def resuming(proposal: Proposal, earlier: Experiment | None) -> tuple[Proposal, Experiment | None]:
    """What sending would really do, given `latest`, and the experiment that it would go on with.

    Another cap gives another output limit. One with answers worth keeping keeps its own, so that its samples are alike.
    """
    if not earlier or not earlier.unsent:
        return proposal, None
    if earlier.running or any(sample.steps for sample in earlier.samples.values()):
        proposal = proposal.limited(earlier.design.output_limit)
    return proposal, earlier if earlier.design.output_limit == proposal.design.output_limit else None


def submit(library: Library, project: str, proposal: Proposal, label: str, *, clicked: bool = False) -> str:
    """Saves an experiment for `start`. An equal one that is unfinished, or was `clicked` just now, takes its place."""
    proposal.check_keys()
    earlier = latest(library, project, proposal)
    proposal, resumed = resuming(proposal, earlier)
    if resumed:
        replays.change(library.db, resumed.row.id, design=proposal.design.to_json())  # for a new time limit or key
        return resumed.row.id
    if earlier and clicked and not earlier.unsent and time.time() - earlier.row.created_at < _DOUBLE_CLICK_SECONDS:
        return earlier.row.id
    row = ExperimentRow(
        id=secrets.token_hex(5),
        project=project,
        kind=proposal.design.kind,
        label=label,
        fingerprint=proposal.fingerprint,
        created_at=time.time(),
        design=proposal.design.to_json(),
        destination=proposal.destination,
        version=proposal.version,
        changes=proposal.changes,
        max_cost=proposal.cap.usd,
        max_tokens=proposal.cap.tokens,
    )
    cases = [
        {"transcript": p.case.transcript_id, "step": p.case.step, "requests": p.digest, "case": asdict(p.case)}
        for p in proposal.cases
    ]
    return replays.add(library.db, row, cases, earlier.row.id if earlier else None)


def start(
    library: Library,
    experiment_id: str,
    cap: Spend | None = None,
    *,
    retry_errors: bool = False,
    concurrency: int = CONCURRENCY,
    live: LiveTools | None = None,
) -> threading.Thread | None:
    """Sends what is left, in the background. Returns None if that is already happening, here or in another process."""
    row = replays.experiment(library.db, experiment_id)
    with ExitStack() as held:
        if not held.enter_context(replay_locks.claim(library.db, row.id)):
            return None
        limits = {"max_cost": cap.usd, "max_tokens": cap.tokens} if cap else {}
        replays.change(library.db, row.id, stop_requested=False, halted=None, headline=None, **limits)
        if live := live or connect(library.db, row.project):
            held.enter_context(live)
        claim = held.pop_all()

    def work() -> None:
        with claim:
            try:
                _send(library, load(library, row.id), retry_errors, concurrency, live)
                replay_locks.forget(library.db, row.id)
            except (Halt, StudioError) as reason:
                replays.change(library.db, row.id, halted=str(reason))

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


def _send(
    library: Library, experiment: Experiment, retry_errors: bool, concurrency: int, live: LiveTools | None
) -> None:
    to_play = ("partial", "failed") if retry_errors else ("partial",)
    keys = [key for key in experiment.sample_keys() if experiment.samples.get(key, Sample()).state in to_play]
    if not keys:
        return
    cases = _plans(library, experiment, {key[0] for key in keys})
    for planned in cases.values():
        planned.plan.endpoint.key()
    try:
        jobs.run(library.db, experiment, cases, keys, concurrency, live)
    finally:
        if experiment.design.kind == "replay" and experiment.design.max_steps > 1:
            played = load(library, experiment.row.id)
            for key in keys:  # the others become branches when the user opens them
                if key[2] == 0 and played.samples.get(key, Sample()).steps:
                    branch(library, played, key, cases[key[0]])


def _plans(library: Library, experiment: Experiment, positions: Iterable[int]) -> dict[int, Planned]:
    """The cases' requests, which must still be the ones that the user agreed to."""
    cases = {at: experiment.cases[at] for at in positions}
    agreed = {row.position: row.requests for row in replays.cases(library.db, experiment.row.id)}
    settings, found = library.analyst(experiment.row.project).settings, {}
    for (at, case), run in zip(cases.items(), runs_of(library, list(cases.values())), strict=True):
        found[at] = planned_case(case, run, experiment.design, settings)
        if found[at].digest != agreed.get(at):
            raise StudioError(
                f"The request or address of {case.name} has changed since this began. Start a new replay."
            )
    return found


def branch(library: Library, experiment: Experiment, key: SampleKey, planned: Planned | None = None) -> str:
    """Stores a sample as a transcript that points at its origin, and returns its id."""
    row, sample, (position, arm, number) = experiment.row, experiment.samples[key], key
    planned = planned or _plans(library, experiment, [position])[position]
    ending = {"partial": "It stopped before it had finished.", "waiting": "It stopped at a call with no result."}
    journal, session = replays.journal(library.db, row.id, key), f"{row.id}-{position + 1}-{arm[0]}{number + 1}"
    transcript = branches.branch(planned, cast(Arm, arm), journal, session, ending.get(sample.state, sample.ending))
    transcript_id = ingest.store(library, transcript, row.project, f"replay {row.id}")
    replays.set_branch(library.db, row.id, key, transcript_id)
    return transcript_id


def answer(library: Library, shown: Experiment, keys: Iterable[SampleKey], entry: JsonObject) -> None:
    """Adds a result, a stop or an order to samples that still wait where `shown` has them. Then `start` it."""
    db, experiment_id = library.db, shown.row.id
    with replay_locks.claim(db, experiment_id) as claimed:
        now = load(library, experiment_id).samples if claimed else {}
        # Approval to call a live tool covers one call.
        for key in list(keys)[: 1 if entry.get("how") == "live" else None]:
            if (sample := now.get(key)) and sample.state == "waiting" and sample == shown.samples[key]:
                summary = asdict(replace(sample, state="partial", ending="", question=[]))
                replays.save_sample(db, experiment_id, key, summary, [*replays.journal(db, experiment_id, key), entry])


def cancel(library: Library, experiment_id: str) -> None:
    replays.change(library.db, experiment_id, stop_requested=True)


def delete(library: Library, experiment_id: str) -> None:
    """With its branches."""
    stored = replays.branches(library.db, experiment_id)
    replays.remove(library.db, experiment_id)
    library.delete(stored.values())


def headline(library: Library, row: ExperimentRow) -> JsonObject:
    """What a list shows. It is kept once the experiment is done, so that a list does not load every sample."""
    if row.headline:
        return row.headline
    experiment = load(library, row.id)
    tally, judgement = experiment.tallies[experiment.design.arms[-1]], experiment.judgement
    summary = {
        "state": experiment.state,
        "verdict": judgement.verdict if judgement and experiment.state == "done" else None,
        "arms": {arm: [each.met, each.samples] for arm, each in experiment.tallies.items()},
        "scored": experiment.has_expectation,
        "interval": tally.interval,
        "invalid_rate": tally.invalid_rate,
        "errors": experiment.count("failed"),
        "spent": experiment.bill,
    }
    if experiment.state == "done":
        replays.change(library.db, row.id, headline=summary)
    return summary
