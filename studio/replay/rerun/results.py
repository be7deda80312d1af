"""A rerun or a bisect as it stands, with its samples added up."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from storage.model import JsonObject
from storage.replays import SampleKey
from studio.replay.experiments.results import Experiment, Headline
from studio.replay.experiments.verdicts import ArmResults, Judgement, Pair, judge
from studio.replay.playback.samples import Arm
from studio.replay.rerun.bisecting import Conclusion, Point, Search
from studio.replay.rerun.records import NOT_EDITED, RerunDesign, RerunSample
from studio.text import figures, junit

FEWEST_TASKS = 6  # with fewer, the paired test cannot reach p = 0.05
_MAX_LOST_AT_ONE_START = 3


@dataclass(frozen=True)
class Rerun(Experiment):
    design: RerunDesign
    samples: Mapping[SampleKey, RerunSample]
    tasks: Mapping[int, str]  # of each case. A transcript that names none is a task of its own
    branches: Mapping[SampleKey, str]

    def left(self, retry_errors: bool = False) -> list[tuple[int, Arm, int]]:
        """The samples to run next."""
        states = ("partial", "failed") if retry_errors else ("partial",)
        return [key for key in self.sample_keys() if self.samples.get(key, RerunSample()).state in states]

    @property
    def has_expectation(self) -> bool:
        return True

    @property
    def interrupted(self) -> int:
        """None: a sample that was cut off is run afresh."""
        return 0

    def _results(self, arm: Arm, positions: Iterable[int]) -> ArmResults:
        wanted = set(positions)
        return ArmResults(
            # Equal answers to different transcripts are not one observation.
            replace(sample, repeat_key=sample.repeat_key and f"{at} {sample.repeat_key}")
            for (at, own_arm, _), sample in self.samples.items()
            if own_arm == arm and at in wanted and not sample.diverged
        )

    @cached_property
    def arms(self) -> dict[Arm, ArmResults]:
        return {arm: self._results(arm, self.cases) for arm in self.design.arms}

    def diverged(self, arm: Arm) -> int:
        return sum(sample.diverged for key, sample in self.samples.items() if key[1] == arm)

    @cached_property
    def by_task(self) -> dict[str, Pair]:
        positions = defaultdict(list)
        for position, task in self.tasks.items():
            positions[task].append(position)
        return {
            task: Pair(self._results("control", own), self._results("edited", own), task)
            for task, own in positions.items()
        }

    @property
    def _compared(self) -> list[Pair]:
        return list(self.by_task.values())

    @cached_property
    def judgement(self) -> Judgement | None:
        if len(self.design.arms) < 2 or self.unsent:
            return super().judgement
        edited = [each for (_, arm, _), each in self.samples.items() if arm == "edited" and each.state == "done"]
        if edited and all(NOT_EDITED in each.notes for each in edited):
            return Judgement("not enough evidence", None, f"{NOT_EDITED} So no difference between the arms is theirs.")
        return self._with_caveats(judge(self._compared, "task", sequential=self.design.stops_early))

    @property
    def by_local_model(self) -> bool:
        return any(sample.by_local_model for sample in self.samples.values())

    @property
    def pass_rate(self) -> float:
        """Of the last arm, for a gate. A sample with no outcome has not passed."""
        return self.arms[self.design.arms[-1]].met / (len(self.cases) * self.per_arm)

    @property
    def endings(self) -> Counter[str]:
        """Of the samples with no outcome."""
        return Counter(sample.in_words for sample in self.samples.values() if sample.state == "failed")

    @property
    def differences(self) -> list[str]:
        """How the agent's requests differed from the recording up to the fork, with an example of each."""
        samples = self.samples.values()
        counts = Counter(what for sample in samples for what in sample.differences)
        examples = {what: how for sample in samples for what, how in sample.differences.items()}
        return [f"{what}: {examples[what]} ({figures.count(n, 'sample')})." for what, n in counts.most_common()]

    @property
    def changes(self) -> list[str]:
        counts = Counter(note for sample in self.samples.values() for note in sample.notes)
        return [f"{note} ({figures.count(n, 'sample')})" for note, n in counts.most_common()]

    def junit(self) -> bytes:
        """A test for each sample of the last arm, since the control is expected to fail."""

        def case(key: SampleKey) -> junit.Case:
            sample, name = self.samples.get(key, RerunSample()), f"{self.cases[key[0]].name}, sample {key[2] + 1}"
            if sample.state == "done":
                return junit.Case(name, failure=None if sample.met else sample.in_words)
            return junit.Case(name, sample.in_words or "It was not run.")

        keys = sorted(key for key in self.sample_keys() if key[1] == self.design.arms[-1])
        return junit.report(self.row.label, [*map(case, keys)])

    def _common_json(self) -> JsonObject:
        runs = [
            {
                "transcript": self.cases[key[0]].transcript_id,
                "from": self.start_of(key[0]),
                "arm": key[1],
                "met": sample.met,
                "diverged": sample.diverged,
                "ending": sample.ending,
                "played_back": sample.played_back,
                "steps": sample.steps,
                "branch": self.branches.get(key),
            }
            for key, sample in sorted(self.samples.items())
            if sample.state != "partial"
        ]
        own = {"differences": self.differences, "errors": self.endings, "id": self.row.id, "runs": runs}
        return self._job_json() | own

    def start_of(self, position: int) -> int | str:
        step = self.cases[position].step
        return int(step[1:]) if step.startswith("d") else step

    def to_json(self) -> JsonObject:
        arms = {
            arm: {"samples": each.samples, "met": each.met, "errors": each.errors, "diverged": self.diverged(arm)}
            | {"observations": each.observations, "interval": each.interval}
            for arm, each in self.arms.items()
        }
        return {"arms": arms, **self._verdict_json(), "pass_rate": self.pass_rate, **self._common_json()}


@dataclass(frozen=True)
class Bisect(Rerun):
    """Its cases are the starts, in order."""

    def start_of(self, position: int) -> int:
        return position + 1

    def name_of(self, start: int) -> str:
        return "the end" if start == len(self.cases) else f"decision {start}"

    @cached_property
    def points(self) -> dict[int, Point]:
        """By starting decision."""
        tried = sorted({key[0] for key, sample in self.samples.items() if sample.state != "partial"})
        results = {self.start_of(position): self._results("control", [position]) for position in tried}
        return {start: Point(each.samples, each.met) for start, each in results.items()}

    @cached_property
    def _search(self) -> Search:
        return Search(len(self.cases) - 1, self.points)

    @cached_property
    def conclusion(self) -> Conclusion | None:
        """None until it is finished."""
        tried = Counter(key[0] for key, sample in self.samples.items() if sample.state != "partial")
        if any(count % self.design.samples for count in tried.values()) and self.finished < self.design.max_samples:
            return None  # a batch is under way
        if found := self._search.conclusion():
            return found
        for (position, _, _), sample in self.samples.items():
            if tried[position] >= _MAX_LOST_AT_ONE_START and not self.points[self.start_of(position)].samples:
                why = f"No rerun from {self.name_of(self.start_of(position))} had an outcome. {sample.in_words}"
                return Conclusion("unclear", why)
        return self._search.best_guess() if self.finished >= self.design.max_samples else None

    def left(self, retry_errors: bool = False) -> list[tuple[int, Arm, int]]:
        """The rest of the batch that is under way, or else the next."""
        failed = [key for key, sample in self.samples.items() if sample.state == "failed"]
        if retry_errors and failed:
            return [(position, "control", number) for position, _, number in failed]
        if self.conclusion:
            return []
        ended = {key for key, sample in self.samples.items() if sample.state != "partial"}
        tried, batch = Counter(key[0] for key in ended), self.design.samples
        position = next((at for at, count in tried.items() if count % batch), self._search.next_start() - 1)
        numbers = range((tried[position] // batch + 1) * batch)
        keys: list[tuple[int, Arm, int]] = [(position, "control", number) for number in numbers]
        return [key for key in keys if key not in ended][: self.design.max_samples - self.finished]

    @property
    def planned(self) -> int:
        """At most, until it is finished."""
        return self.finished if self.conclusion else self.design.max_samples

    @property
    def headline(self) -> Headline:
        found = self.conclusion
        finding = "" if not found else f"lost at decision {found.decision}" if found.decision else found.kind
        return replace(super().headline, scored=False, finding=finding)

    def to_json(self) -> JsonObject:
        found = self.conclusion
        return {
            "decision": found and found.decision,
            "points": [{"from": start, **point._asdict()} for start, point in self.points.items()],
            "conclusion": found and found.kind,
            "explanation": found and found.sentence,
            "p": found and found.p,
        } | self._common_json()
