"""Plays samples side by side, under one cap. Whether they are kept, and where, is the caller's business."""

import threading
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

from storage.model import JsonObject, StudioError
from storage.replays import SampleKey
from studio.replay.budget import CONCURRENCY, Budget, Halt, Spend
from studio.replay.calls import Caller
from studio.replay.design import Design, Planned, Proposal
from studio.replay.live_tools import LiveTools
from studio.replay.loop import Replay
from studio.replay.results import Results, sample_keys
from studio.replay.samples import Arm, Sample

_FAILURES_IN_A_ROW = 40
_POLL_SECONDS = 0.1


@dataclass
class Job:
    design: Design
    cases: Mapping[int, Planned]
    cap: Spend
    save: Callable[[SampleKey, Sample, list[JsonObject]], None]
    earlier: Collection[Sample] = ()  # what it had when it last stopped
    concurrency: int = CONCURRENCY
    journal: Callable[[SampleKey], list[JsonObject]] = lambda key: []
    should_stop: Callable[[], bool] = lambda: False
    live: LiveTools | None = None

    def run(self, keys: Iterable[tuple[int, Arm, int]]) -> str | None:
        """Returns why it stopped short, if it did. Calls in flight are paid for, so they are awaited and saved."""
        queue, lock, stop = iter(keys), threading.Lock(), threading.Event()
        prices = next(iter(self.cases.values())).settings.prices
        spent = dearest = Spend()
        for sample in self.earlier:
            spent, dearest = spent + sample.spent, dearest.at_least(Spend(sample.dearest_usd, sample.dearest_tokens))
        caller = Caller(Budget(self.cap, spent, dearest, stop.is_set), prices, stop)
        troubles: list[Exception] = []
        failures = 0

        def work() -> None:
            nonlocal failures
            try:
                while True:
                    with lock:
                        if (key := next(queue, None)) is None:
                            return
                        if failures >= _FAILURES_IN_A_ROW:
                            raise Halt(f"It stopped after {_FAILURES_IN_A_ROW} failures in a row.")
                    failed = self._play(key, caller).state == "failed"
                    failures = failures + 1 if failed else 0
            except Exception as trouble:
                troubles.append(trouble)
                stop.set()

        # Daemons, so that a studio that is told to exit does not first finish a long job.
        workers = [threading.Thread(target=work, daemon=True) for _ in range(self.concurrency)]
        for worker in workers:
            worker.start()
        for worker in workers:
            while worker.is_alive():
                if self.should_stop():
                    stop.set()
                worker.join(_POLL_SECONDS)
        for trouble in troubles:
            if not isinstance(trouble, Halt | StudioError):
                raise trouble
        return str(troubles[0]) if troubles else None

    def _play(self, key: tuple[int, Arm, int], caller: Caller) -> Sample:
        journal = self.journal(key)

        def save(sample: Sample) -> None:
            self.save(key, sample, journal)

        return Replay(self.cases[key[0]], key[1], self.design, journal, caller, self.live, save).play()


def run_unsaved(proposal: Proposal, cap: Spend, concurrency: int = CONCURRENCY) -> tuple[Results, str | None]:
    """With no database. Also returns why it stopped short, if it did."""
    cases, samples = dict(enumerate(proposal.cases)), dict[SampleKey, Sample]()
    job = Job(
        proposal.design, cases, cap, lambda key, sample, _: samples.update({key: sample}), concurrency=concurrency
    )
    halted = job.run(sample_keys(proposal.design, cases))
    return Results(proposal.design, {at: each.case for at, each in cases.items()}, samples), halted
