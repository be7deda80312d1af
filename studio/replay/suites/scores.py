"""A suite's run as accuracy, a confusion matrix and JUnit."""

from collections import Counter, defaultdict
from dataclasses import asdict, dataclass

from storage.model import JsonObject
from studio.replay.experiments.results import Experiment
from studio.replay.playback.samples import Sample
from studio.text import junit

NO_TOOL = "none"


@dataclass(frozen=True, slots=True)
class CaseScore:
    name: str
    expected: str | None
    chosen: str | None  # by the suite's name for it, if the edit renames it
    passed: bool | None  # None with no answer
    answer: str
    problems: list[str]
    error: str | None
    reason: str  # why it failed


class Scores:
    def __init__(self, results: Experiment) -> None:
        self.totals, self.scores = results.arms[results.design.arms[0]], []
        self._choices: dict[str, Counter[str]] = defaultdict(Counter)
        for key in sorted(results.sample_keys()):
            case, sample = results.cases[key[0]], results.samples.get(key, Sample())
            expected = case.expect.tool if case.expect else None
            name = f"{case.name} #{key[2] + 1}" if results.design.samples > 1 else case.name
            error = None if sample.state == "done" else sample.ending or "It was not sent."
            # A label may be a tool's new name, unless that name was another tool's.
            by_new_name = sample.choice == expected and expected not in results.design.edits.tools
            chosen = expected if (sample.met and expected) or by_new_name else sample.recorded_choice
            reason = sample.score.reason if sample.score and not sample.met else ""
            self.scores.append(
                CaseScore(
                    name, expected, None if error else chosen, sample.met, sample.answer, sample.problems, error, reason
                )
            )
            if not error and case.expect and (case.expect.calls or case.expect.no_call):
                self._choices[expected or NO_TOOL][chosen or NO_TOOL] += 1

    @property
    def accuracy(self) -> float | None:
        return float(self.totals.rate) if self.totals.samples else None

    @property
    def unanswered(self) -> int:
        return len(self.scores) - self.totals.samples

    @property
    def confusion(self) -> dict[str, dict[str, int]]:
        """Counts by the expected tool, then by the chosen one, of the cases that state a choice."""
        return {expected: dict(row) for expected, row in self._choices.items()}

    def to_json(self) -> JsonObject:
        return {
            "accuracy": self.accuracy,
            "interval": self.totals.interval,
            "invalid_argument_rate": self.totals.invalid_rate,
            "confusion": self.confusion,
            "errors": self.unanswered,
            "cases": [asdict(score) for score in self.scores],
        }

    def junit(self, suite: str) -> bytes:
        def case(score: CaseScore) -> junit.Case:
            failure = None if score.passed else f"{score.reason} It answered: {score.answer}"
            return junit.Case(score.name, score.error, failure)

        return junit.report(suite, [*map(case, self.scores)])
