"""Where one run went wrong: its differences, each at its step."""

from dataclasses import dataclass

from storage import tool_measures
from storage.model import Decision
from studio.analysis.evidence.effects import hands_off
from studio.analysis.evidence.steps import Step
from studio.analysis.explain import groups, wording
from studio.analysis.explain.differences import Difference, Fault
from studio.analysis.explain.groups import Source
from studio.analysis.explain.writes import made_in, steps_in
from studio.analysis.lint.wording import listed
from studio.analysis.run import Run
from studio.analysis.settings import AnalysisSettings
from studio.library.failures import Comparison

_MAX_MARKS = 20
_LAST_REPLY = "Marked here because this is its last reply."


@dataclass(frozen=True, slots=True)
class Mark:
    fault: Fault | None  # None for an answer that was not given
    message: int
    decision: Decision | None
    sentence: str
    note: str  # about the step

    @property
    def step(self) -> str:
        return f"m{self.message}"


@dataclass(frozen=True, slots=True)
class Explanation:
    source: Source
    twin: str | None  # the id of the passing run
    marks: list[Mark]  # the one that decides its group first


def explain(comparison: Comparison, pk: int, run: Run, chars: int = 300) -> Explanation | None:
    """None if it was not compared, or has changed since. Values are cut to `chars`."""
    alike = comparison.runs.alike(pk)
    if alike not in comparison.questions:
        return None
    comparer, asked = comparison.comparer({comparison.questions[alike]})
    if not asked:
        return None
    steps, own = steps_in(run, AnalysisSettings(writes=comparison.overrides)), comparer.writes(asked[0].writes)
    made = made_in(steps, own.effects, comparison.overrides)
    answer, found = comparer.closest(asked[0])
    if not answer.source or [write for _, write in made] != own.made:
        return None
    marks = []
    for difference in [each for each in found if groups.counts(each.fault, comparison.noise)][:_MAX_MARKS]:
        if difference.position is None:
            message, note = _in_place_of(difference, steps, run)
        else:
            step, _ = made[difference.position]
            message, note = step.message, "" if step.succeeded else "The log has no result for this call."
        sentence = wording.sentence(difference, answer.source, chars)
        marks.append(Mark(difference.fault, message, run.decision_near(f"m{message}"), sentence, note))
    if own.unsaid and not alike.passed:
        message = _last_reply(run)
        sentence = f"The task expects the model to say {listed(own.unsaid)}. No reply does."
        marks.append(Mark(None, message, run.decision_near(f"m{message}"), sentence, _LAST_REPLY))
    wanted = alike._replace(writes=answer.twin, passed=True, supplied=None)
    others = comparison.runs.with_outcome() if answer.twin else ()
    twins = [number for number, each, _ in others if each._replace(supplied=None) == wanted]
    twin = next((other for other in comparison.runs.having(twins) if other != pk), None) if twins else None
    return Explanation(answer.source, next(iter(tool_measures.ids(comparison.db, [twin] if twin else [])), None), marks)


def _in_place_of(missing: Difference, steps: list[Step], run: Run) -> tuple[int, str]:
    """A call that was not made has no step, so this is the last chance that the run had to make it."""
    if tried := [step for step in steps if step.failed and step.name == missing.write.tool]:
        return tried[-1].message, "Marked here because this call of the tool failed."
    if handed := [step for step in steps if hands_off(step.name)]:
        return handed[-1].message, "Marked here because this call hands over to a person."
    return _last_reply(run), _LAST_REPLY


def _last_reply(run: Run) -> int:
    return max(run.decision_at, default=max(len(run.messages) - 1, 0))
