"""The failed runs of a project, grouped by what went wrong. It reads no transcript's body, and sends nothing."""

import threading
from array import array
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from weakref import WeakKeyDictionary

from storage import paging, slices, writes
from storage.listing import Filter, Picked
from storage.model import digest, to_json
from storage.writes import Snapshot
from studio.analysis.explain import groups
from studio.analysis.explain.differences import Fault
from studio.analysis.explain.groups import Alike, Answer, Comparer, Noise, Question, Reason, Source
from studio.analysis.explain.writes import Writes
from studio.library import Library, expected_actions
from studio.library.expected_actions import Expected, Matches
from studio.library.failure_runs import Members, Runs

PLACED, COMPARED = "placed", "compared"
_PARSED_RECORDS = 4096
_comparing = threading.Lock()
_latest: WeakKeyDictionary[Library, dict[str, "Comparison"]] = WeakKeyDictionary()


@dataclass
class Group:
    """The runs with the fewest other faults come first."""

    place: Fault | Reason
    failed: Members
    passed: Members  # those that the same comparison puts here
    tasks: set[str] = field(default_factory=set)  # of the failed runs
    sources: Counter[Source] = field(default_factory=Counter)  # likewise

    @property
    def key(self) -> str:
        """Names it in an address."""
        return self.place if isinstance(self.place, str) else digest(to_json(self.place))[:10]


@dataclass(frozen=True)
class Summary:
    groups: list[Group]  # those with a fault, the most failed runs first. The last may hold only passed runs
    unexplained: dict[Reason, Group]
    no_outcome: int

    @property
    def every(self) -> list[Group]:
        return [*self.groups, *self.unexplained.values()]

    @property
    def failed(self) -> int:
        return sum(len(group.failed) for group in self.every)

    @property
    def placed(self) -> int:
        return sum(len(group.failed) for group in self.groups)

    @property
    def sources(self) -> Counter[Source]:
        return sum((group.sources for group in self.every), Counter[Source]())

    @property
    def passed_flagged(self) -> int:
        return sum(len(group.passed) for group in self.groups)

    @property
    def passed_compared(self) -> int:
        clean = (group for reason, group in self.unexplained.items() if reason not in ("uncompared", "waiting"))
        return self.passed_flagged + sum(len(group.passed) for group in clean)


class Comparison:
    """One state of a project. A filter only picks among its runs, so a run is in the same group under any."""

    def __init__(
        self,
        library: Library,
        project: str,
        snapshot: Snapshot,
        overrides: Mapping[str, bool],
        expected: Expected | None,
        earlier: "Comparison | None" = None,
    ) -> None:
        self.db, self.project = library.db, project
        self.snapshot, self.overrides, self.expected = snapshot, overrides, expected
        self.matches = self._match()
        self.runs = Runs.of(snapshot, self.matches)
        self.questions = groups.questions({alike: size for _, alike, size in self.runs.with_outcome()})
        self._picked: tuple[str, Picked] | None = None
        holds = earlier and (earlier.overrides, earlier.expected) == (overrides, expected)
        self.answers: dict[Question, Answer] = self._answer(earlier.answers if earlier and holds else {})
        distinct = set(self.answers.values())
        self.sure_tools = {tool for answer in distinct for tool in answer.sure_tools}
        self.unsure_tools = {tool for answer in distinct for tool in answer.unsure_tools} - self.sure_tools
        self.noise = self._noise()

    def _match(self) -> Matches:
        if not self.expected:
            return Matches({}, {}, [], [])
        keys = self.expected.actions
        runs = [] if all(key.startswith("task:") for key in keys) else writes.names(self.db, self.project)
        in_use = {number for part in self.snapshot.parts for number in part.kinds}
        tasks = (task for (_, _, task), number in self.snapshot.kinds.items() if task and number in in_use)
        return expected_actions.matches(keys, tasks, runs)

    def comparer(self, questions: set[Question]) -> tuple[Comparer, list[Question]]:
        """With the questions that it can answer: a run may have been changed or deleted since the snapshot."""
        needed = {question: (question.writes, *question.twins) for question in questions}
        texts = writes.texts(self.db, self.project, {key for keys in needed.values() for key in keys})
        parsed = lru_cache(_PARSED_RECORDS)(lambda key: Writes.parse(texts[key]))
        comparer = Comparer(parsed, self.expected.actions if self.expected else {}, self.overrides)
        return comparer, [question for question, keys in needed.items() if all(key in texts for key in keys)]

    def _answer(self, known: Mapping[Question, Answer]) -> dict[Question, Answer]:
        asked = set(self.questions.values())
        answers = {question: known[question] for question in asked & known.keys()}
        comparer, new = self.comparer(asked - known.keys())
        shared: dict[Answer, Answer] = {}  # there are few distinct ones, however many runs
        for question in new:
            answer, _ = comparer.closest(question)
            answers[question] = shared.setdefault(answer, answer)
        return answers

    def answer(self, alike: Alike) -> Answer | None:
        return self.answers.get(self.questions[alike]) if alike in self.questions else None

    def _noise(self) -> dict[Fault | str, Noise]:
        passes = Counter[Answer]()
        for _, alike, size in self.runs.with_outcome():
            if alike.passed and (answer := self.answer(alike)):
                passes[answer] += size
        return groups.noise_in(passes, self.unsure_tools)

    def summary(self, wanted: Filter) -> Summary:
        if not wanted.narrows:
            return self.whole
        return self._summary(self.runs.among(paging.pks(self.db, replace(wanted, replays=False))))

    @cached_property
    def whole(self) -> Summary:
        return self._summary(self.runs)

    def _summary(self, runs: Runs) -> Summary:
        by_answer = defaultdict(list)
        for number, alike, size in runs.with_outcome():
            by_answer[self.answer(alike)].append((number, alike, size))
        found: dict[Fault | Reason, Group] = {}
        for answer in sorted(by_answer, key=lambda answer: len(answer.faults) if answer else 0):
            place = groups.place(answer, self.noise)
            group = found.setdefault(place, Group(place, Members(runs), Members(runs)))
            for number, alike, size in by_answer[answer]:
                (group.passed if alike.passed else group.failed).add(number)
                if not alike.passed and alike.task:
                    group.tasks.add(alike.task)
                if not alike.passed and answer and answer.source:
                    group.sources[answer.source] += size
        ranked = sorted(found.values(), key=lambda group: (-len(group.failed), to_json(group.place)))
        return Summary(
            [group for group in ranked if isinstance(group.place, Fault)],
            {group.place: group for group in ranked if isinstance(group.place, str)},
            sum(size for number, size in runs.sizes.items() if not runs.alikes[number]),
        )

    def members(self, key: str) -> Picked:
        """The failed and passed runs in a group, in any with a fault, or compared with a source or at all."""
        if (last := self._picked) and last[0] == key:
            return last[1]
        chosen = self.whole.groups if key == PLACED else [group for group in self.whole.every if group.key == key]
        numbers = [number for group in chosen for number in (*group.failed.numbers, *group.passed.numbers)]
        for number, alike, _ in () if chosen else self.runs.with_outcome():
            if (answer := self.answer(alike)) and answer.source and key in (answer.source, COMPARED):
                numbers.append(number)
        picked = Picked(slices.split(array("q", self.runs.having(numbers))))
        self._picked = key, picked
        return picked


def current(library: Library, project: str) -> Comparison:
    """The same one, until a run, an outcome, a task or a setting changes. Then only what changed is compared."""
    overrides = library.analyst(project).settings.writes
    with _comparing:
        kept = _latest.setdefault(library, {})
        last = kept.get(project)
        snapshot = writes.snapshot(library.db, project, last.snapshot if last else None)
        if last and (last.snapshot, last.overrides) == (snapshot, overrides):
            last.snapshot = snapshot  # the same, and known to hold for later versions
        else:
            supplied = Expected.stored(snapshot.supplied())
            kept[project] = Comparison(library, project, snapshot, overrides, supplied, last)
        return kept[project]


def with_file(library: Library, project: str, expected: Expected) -> Comparison:
    """With expected actions that are not kept."""
    overrides = library.analyst(project).settings.writes
    return Comparison(library, project, writes.snapshot(library.db, project), overrides, expected)


def prepare(library: Library, project: str) -> None:
    """Works out what the page opens on, for a thread beside it."""
    _ = current(library, project).whole


def latest(library: Library, project: str) -> Comparison | None:
    """What `current` last gave, without waiting."""
    return _latest.get(library, {}).get(project)
