"""Asks the judge about the recorded and the good answers of cases with a rubric, before they are saved."""

import threading
from collections.abc import Sequence
from dataclasses import replace

from storage.model import JsonObject, StudioError
from studio.analysis.settings import AnalysisSettings
from studio.jobs import calls
from studio.jobs.budget import CONCURRENCY, DEFAULT_CAP, Bill, Halt, Spend
from studio.jobs.journal import Journal
from studio.jobs.runner import Runner
from studio.providers.endpoints import Endpoint
from studio.replay.edits.model import Edits
from studio.replay.planning.plan import plan
from studio.replay.playback import prompts
from studio.replay.playback.samples import Score
from studio.replay.suites.candidates import Answer, Candidate

_Key = tuple[int, Answer]  # the candidate's position, and which of its answers


class RubricTrial:
    """Asks just what a run of the test would ask. Making one sends nothing."""

    def __init__(self, candidates: Sequence[Candidate], endpoint: Endpoint, settings: AnalysisSettings) -> None:
        self._candidates, self._prices = candidates, settings.prices
        self._questions: dict[_Key, tuple[Endpoint, JsonObject]] = {}
        self._scores: dict[_Key, Score] = {}
        self._journals: list[Journal[None]] = []
        self._sending = threading.Lock()
        for at, candidate in enumerate(candidates):
            for answer, reply in candidate.unjudged.items():
                test = candidate.test
                assert test and test.case.expect
                rubric = test.case.expect.rubric or ""
                test = replace(test, plan=plan(test.run, test.decision, Edits(), endpoint))
                self._questions[at, answer] = test.plan.endpoint, prompts.judging(test, rubric, reply)

    @property
    def unanswered(self) -> list[_Key]:
        return [key for key in self._questions if key not in self._scores]

    @property
    def destinations(self) -> list[str]:
        return sorted({f"{request['model']} at {to.destination}" for to, request in self._questions.values()})

    @property
    def most(self) -> Spend:
        """What the unanswered questions can cost."""
        total = Spend()
        for endpoint, request in map(self._questions.__getitem__, self.unanswered):
            assert endpoint.api
            size = calls.input_tokens(endpoint.api, request)
            total += calls.worst_case(request, size, prompts.MAX_OUTPUT_TOKENS, self._prices)
        return total

    @property
    def bill(self) -> Bill:
        return sum((journal.bill for journal in self._journals), Bill())

    def ask(self) -> None:
        """Sends only what is unanswered, so a second click pays for nothing twice."""
        with self._sending:
            runner = Runner(DEFAULT_CAP, self.bill, CONCURRENCY, lambda: False)
            caller = calls.Caller(runner.budget, self._prices)

            def judge(key: _Key) -> bool:
                endpoint, request = self._questions[key]
                assert endpoint.api
                self._journals.append(journal := Journal[None]((), Bill(), lambda: None))
                self._scores[key] = prompts.score_from(caller.call(endpoint, request, {}, journal).text(endpoint.api))
                return True

            try:
                runner.run(self.unanswered, judge)
            except Halt as halt:
                raise StudioError(str(halt)) from None

    def judged(self) -> list[Candidate]:
        """The candidates, with the scores that the judge has given so far."""
        return [
            replace(
                candidate,
                recorded=self._scores.get((at, "recorded"), candidate.recorded),
                good=self._scores.get((at, "good"), candidate.good),
                unjudged={key: reply for key, reply in candidate.unjudged.items() if (at, key) not in self._scores},
            )
            for at, candidate in enumerate(self._candidates)
        ]
