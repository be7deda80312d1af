"""A suite's run as accuracy, a confusion matrix and JUnit."""

import re
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass
from xml.etree import ElementTree

from storage.model import JsonObject
from studio.replay.experiments.results import Experiment
from studio.replay.playback.samples import Sample

NO_TOOL = "none"
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True, slots=True)
class Score:
    name: str
    expected: str | None
    chosen: str | None  # by the suite's name for it, if the edit renames it
    passed: bool | None  # None with no answer
    answer: str
    problems: list[str]
    error: str | None


class Scores:
    def __init__(self, results: Experiment) -> None:
        self.tally, self.scores = results.tallies[results.design.arms[0]], []
        for key in sorted(results.sample_keys()):
            case, sample = results.cases[key[0]], results.samples.get(key, Sample())
            expected = case.expect.tool if case.expect else None
            name = f"{case.name} #{key[2] + 1}" if results.design.samples > 1 else case.name
            error = None if sample.state == "done" else sample.ending or "It was not sent."
            # A label may be a tool's new name, unless that name was another tool's.
            by_new_name = sample.choice == expected and expected not in results.design.edits.tools
            chosen = expected if sample.met or by_new_name else sample.recorded_choice
            self.scores.append(
                Score(name, expected, None if error else chosen, sample.met, sample.answer, sample.problems, error)
            )

    @property
    def accuracy(self) -> float | None:
        return float(self.tally.rate) if self.tally.samples else None

    @property
    def unanswered(self) -> int:
        return len(self.scores) - self.tally.samples

    @property
    def confusion(self) -> dict[str, dict[str, int]]:
        """Counts by the expected tool, then by the chosen one."""
        matrix: dict[str, Counter[str]] = defaultdict(Counter)
        for score in self.scores:
            if not score.error:
                matrix[score.expected or NO_TOOL][score.chosen or NO_TOOL] += 1
        return {expected: dict(row) for expected, row in matrix.items()}

    def to_json(self) -> JsonObject:
        return {
            "accuracy": self.accuracy,
            "interval": self.tally.interval,
            "invalid_argument_rate": self.tally.invalid_rate,
            "confusion": self.confusion,
            "errors": self.unanswered,
            "cases": [asdict(score) for score in self.scores],
        }

    def junit(self, suite: str) -> bytes:
        def element(parent: ElementTree.Element, tag: str, **attributes: object) -> ElementTree.Element:
            return ElementTree.SubElement(
                parent, tag, {k: _NOT_XML.sub("\ufffd", str(v)) for k, v in attributes.items()}
            )

        root, failures = ElementTree.Element("testsuites"), self.tally.samples - self.tally.met
        parent = element(
            root, "testsuite", name=suite, tests=len(self.scores), failures=failures, errors=self.unanswered
        )
        for score in self.scores:
            case = element(parent, "testcase", classname=suite, name=score.name)
            if score.error:
                element(case, "error", message=score.error)
            elif not score.passed:
                wanted = "other arguments" if score.expected == score.chosen else score.expected or "no tool"
                element(case, "failure", message=f"Expected {wanted}, got: {score.answer}")
        ElementTree.indent(root)
        return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))
