"""Plays an experiment's samples side by side, under one cap."""

import threading
from collections.abc import Iterable, Mapping
from dataclasses import asdict

from storage import replays
from storage.model import StudioError
from storage.sqlite.database import Database
from studio.jobs.budget import Budget, Halt
from studio.jobs.calls import Caller
from studio.replay.experiments.design import Planned
from studio.replay.experiments.results import Experiment
from studio.replay.playback.live_tools import LiveTools
from studio.replay.playback.loop import Replay
from studio.replay.playback.samples import Arm, Sample

_FAILURES_IN_A_ROW = 40


def run(
    db: Database,
    experiment: Experiment,
    cases: Mapping[int, Planned],
    keys: Iterable[tuple[int, Arm, int]],
    concurrency: int,
    live: LiveTools | None,
) -> None:
    """Raises `Halt` if it stops short. Calls in flight are paid for, so they are awaited and saved first."""
    id, queue, lock = experiment.row.id, iter(keys), threading.Lock()
    troubles: list[Exception] = []
    failures = 0

    def stopped() -> bool:
        return bool(troubles) or replays.should_stop(db, id)

    budget = Budget(experiment.cap, experiment.spent_at_most, experiment.dearest_call, stopped)
    caller = Caller(budget, next(iter(cases.values())).settings.prices)

    def play(key: tuple[int, Arm, int]) -> Sample:
        journal = replays.journal(db, id, key)

        def save(sample: Sample) -> None:
            replays.save_sample(db, id, key, asdict(sample), journal)

        return Replay(cases[key[0]], key[1], experiment.design, journal, caller, live, save).play()

    def work() -> None:
        nonlocal failures
        try:
            while True:
                with lock:
                    if (key := next(queue, None)) is None:
                        return
                if failures >= _FAILURES_IN_A_ROW:
                    raise Halt(f"It stopped after {_FAILURES_IN_A_ROW} failures in a row.")
                failed = play(key).state == "failed"
                failures = failures + 1 if failed else 0
        except Exception as trouble:
            troubles.append(trouble)

    # Daemons, unlike a pool's threads, so that a studio that is told to exit does not first finish a long job.
    workers = [threading.Thread(target=work, daemon=True) for _ in range(concurrency)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    if troubles:
        raise next((each for each in troubles if not isinstance(each, Halt | StudioError)), troubles[0])
