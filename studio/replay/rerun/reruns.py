"""Saved reruns and bisects: load, submit and run them. They are cancelled and deleted as any experiment is."""

import secrets
import threading
import time
from contextlib import ExitStack
from dataclasses import replace

from storage import replays, transcripts
from storage.model import Transcript
from storage.replays import SampleKey
from storage.tables.replays import ExperimentRow
from studio.analysis.run import Run
from studio.intake import ingest
from studio.jobs import background, locks
from studio.jobs.budget import Bill, Halt, Spend
from studio.jobs.calls import Caller
from studio.jobs.runner import Runner
from studio.library import Library
from studio.providers import local_model
from studio.replay.experiments import experiments
from studio.replay.experiments.design import RERUN_KINDS
from studio.replay.experiments.results import Experiment, Headline
from studio.replay.playback.samples import Arm
from studio.replay.rerun import sample
from studio.replay.rerun.agent import Agent, task_variables
from studio.replay.rerun.branches import branch
from studio.replay.rerun.calls import Shared
from studio.replay.rerun.proposal import Proposal
from studio.replay.rerun.recording import Recording
from studio.replay.rerun.records import RERUN_DESIGN, RERUN_SAMPLE, RerunSample
from studio.replay.rerun.relay import Relay
from studio.replay.rerun.results import Bisect, Rerun

_BESIDE_SECONDS, _MOST_BESIDE = 120, 100


def load(library: Library, rerun_id: str) -> Rerun:
    db = library.db
    running = locks.is_claimed(db.path, rerun_id)  # first, so that one that ends meanwhile is not taken for stopped
    row = replays.experiment(db, rerun_id)
    cases = experiments.cases_of(library, row.id)
    samples = {key: RERUN_SAMPLE.load(summary) for key, summary in replays.summaries(db, row.id).items()}
    task_of = {id: transcripts.row(db, id).task or id for id in {case.transcript_id or "" for case in cases.values()}}
    tasks = {position: task_of[case.transcript_id or ""] for position, case in cases.items()}
    kind = Bisect if row.kind == "bisect" else Rerun
    return kind(row, running, RERUN_DESIGN.load(row.design), cases, samples, tasks, replays.branches(db, row.id))


def load_any(library: Library, experiment_id: str) -> Experiment:
    """An experiment of any kind, so perhaps a rerun."""
    is_rerun = replays.experiment(library.db, experiment_id).kind in RERUN_KINDS
    return (load if is_rerun else experiments.load)(library, experiment_id)


def headline(library: Library, row: ExperimentRow) -> Headline:
    """Of an experiment of any kind."""
    return experiments.headline(library, row, load_any)


def replay_of(library: Library, rerun: Rerun) -> Experiment | None:
    """The newest finished replay of its first decision with the same edits."""
    case, edits = next(iter(rerun.cases.values())), rerun.design.edits.as_rewrites()
    for row in replays.of_decision(library.db, case.transcript_id or "", case.step, "replay"):
        replay = experiments.load(library, row.id)
        if replay.count("done") and not replay.unsent and replay.design.edits.as_rewrites() == edits:
            return replay
    return None


def latest(library: Library, proposal: Proposal) -> Rerun | None:
    """The newest that asks the same."""
    rows = replays.experiments(library.db, proposal.project, 1, fingerprint=proposal.fingerprint)
    return load(library, rows[0].id) if rows else None


def submit(library: Library, proposal: Proposal) -> str:
    """Saves it for `start`. An equal one that is unfinished takes its place."""
    design = RERUN_DESIGN.dump(replace(proposal.design, agent=proposal.design.agent.masked()))
    earlier = latest(library, proposal)
    if earlier and earlier.unsent:
        replays.change(library.db, earlier.row.id, design=design)  # for new limits
        return earlier.row.id
    row = ExperimentRow(
        id=secrets.token_hex(5),
        project=proposal.project,
        kind=proposal.design.kind,
        label=proposal.label,
        fingerprint=proposal.fingerprint,
        created_at=time.time(),
        design=design,
        destination=proposal.design.agent.upstream,
        version="",
        changes=[],
        max_cost=proposal.cap.usd,
        max_tokens=proposal.cap.tokens,
    )
    cases = [experiments.case_row(case, "") for case in proposal.cases]
    return replays.add(library.db, row, cases, earlier.row.id if earlier else None)


def start(
    library: Library,
    rerun_id: str,
    cap: Spend | None = None,
    *,
    agent: Agent | None = None,
    retry_errors: bool = False,
    concurrency: int = 1,
) -> background.Task | None:
    """Runs what is left, in the background. Returns None if that is already happening, here or in another process.

    `agent` is the proposal's own, since the stored one is masked.
    """
    agent = agent or load(library, rerun_id).design.agent
    agent.refuse_if_unusable()
    if agent.uses_local_model:
        local_model.check_ready()
    with ExitStack() as held:
        if not held.enter_context(locks.claim(library.db.path, rerun_id)):
            return None
        experiments.reopen(library, rerun_id, cap)
        job = _Job(library, rerun_id, agent, concurrency)
        return experiments.in_background(library, rerun_id, held.pop_all(), lambda: job.run(retry_errors))


class _Job:
    def __init__(self, library: Library, rerun_id: str, agent: Agent, concurrency: int) -> None:
        self._library, self._id = library, rerun_id
        self._now = now = load(library, rerun_id)
        self._design = replace(now.design, agent=agent)
        # Calls that were in flight when the studio died may have been billed.
        so_far = sum((each.bill.interrupted() for each in now.samples.values()), Bill())
        self._runner = Runner(now.cap, so_far, concurrency, self._is_cancelled)
        caller = Caller(self._runner.budget, library.analyst(now.row.project).settings.prices)
        self._shared = Shared(now.design.edits, Relay(now.design.agent.target), caller)
        self._storing = threading.Lock()

    def _is_cancelled(self) -> bool:
        return replays.should_stop(self._library.db, self._id)

    def run(self, retry_errors: bool) -> None:
        with self._shared.relay.client:
            keys = self._now.left(retry_errors)
            while keys:
                self._runner.run(keys, self._play)
                self._now = load(self._library, self._id)
                keys = self._now.left()
        locks.forget(self._library.db.path, self._id)

    def _play(self, key: tuple[int, Arm, int]) -> bool:
        library, now, (position, arm, number) = self._library, self._now, key
        if self._is_cancelled():
            raise Halt("It was cancelled.")
        case, earlier = now.cases[position], now.samples.get(key, RerunSample()).bill.interrupted()
        opened = library.open(case.transcript_id or "")

        def runs_beside() -> list[Run]:
            ids = replays.logged_beside(library.db, opened.row, _BESIDE_SECONDS, _MOST_BESIDE)
            return [Run(library.stored(id)[1]) for id in ids]

        recording = Recording(opened.run, opened.run.step(case.step) if case.step else None, runs_beside)

        def save(state: RerunSample) -> None:
            bill = replace(earlier + state.bill, in_flight=state.bill.in_flight)
            replays.save_sample(library.db, self._id, key, RERUN_SAMPLE.dump(replace(state, bill=bill)), [], set())

        start = sample.Start(recording, task_variables(opened))
        played = sample.play(
            self._design, self._shared, start, arm, lambda bill: save(RerunSample(bill=bill)), self._is_cancelled
        )
        session = f"{self._id}-{position + 1}-{arm[0]}{number + 1}"
        try:
            self._store(key, opened.row.id, branch(played, case, recording, arm, now.design.edits, session))
        finally:
            save(played.sample)  # last, so that a kill leaves no finished sample without its branch
        return played.sample.state == "done"

    def _store(self, key: SampleKey, origin_id: str, transcript: Transcript) -> None:
        library = self._library
        assert transcript.source_id
        with self._storing:
            if of_earlier_attempts := replays.branches_named(library.db, origin_id, transcript.source_id):
                library.delete(of_earlier_attempts)
            stored = ingest.store(library, transcript, self._now.row.project, f"rerun {self._id}")
            replays.set_branch(library.db, self._id, key, stored)
