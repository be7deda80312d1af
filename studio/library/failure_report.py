"""The groups of failed runs as JSON, and what a reader needs in order to judge them."""

from functools import cache
from typing import NamedTuple

from storage import tool_use, writes
from storage.listing import Filter
from storage.model import JsonObject
from studio.analysis.evidence.effects import hands_off, tool_writes
from studio.analysis.explain import wording
from studio.analysis.explain.differences import Fault
from studio.analysis.lint.wording import listed
from studio.library import Library, failures
from studio.library.expected_actions import Expected
from studio.library.failure_runs import Members
from studio.library.failures import Comparison
from studio.text.figures import count


class ToolRole(NamedTuple):
    tool: str
    compared: bool
    because: str


def compare(library: Library, project: str, expected: Expected | None = None) -> Comparison:
    """`expected` takes the place of any file that the project keeps."""
    library.refresh(project)
    return failures.with_file(library, project, expected) if expected else failures.current(library, project)


def why(library: Library, wanted: Filter, expected: Expected | None = None) -> JsonObject:
    """What `studio why --json` prints."""
    comparison = compare(library, wanted.project, expected)
    summary = comparison.summary(wanted)

    @cache
    def ids(members: Members) -> list[str]:
        names = writes.ids(library.db, pks := members.listed() if members else [])
        return [names[pk] for pk in pks if pk in names]

    groups = [
        {**group.place._asdict(), "argument": group.place.argument or None, "title": wording.title(group.place)}
        | {"transcripts": failed, "tasks": len(group.tasks), "passed": ids(group.passed)}
        for group in summary.groups
        if isinstance(group.place, Fault) and (failed := ids(group.failed))
    ]
    reasons = [
        {"reason": reason, "title": wording.title(reason), "transcripts": failed}
        for reason, group in summary.unexplained.items()
        if (failed := ids(group.failed))
    ]
    return {
        "failed": sum(len(ids(group.failed)) for group in summary.every),
        "groups": groups,
        "unexplained": [id for group in summary.unexplained.values() for id in ids(group.failed)],
        "reasons": reasons,
        "compared_with": dict(summary.sources),
        "passed_compared": summary.passed_compared,
        "passed_flagged": [id for group in summary.groups for id in ids(group.passed)],
        "no_outcome": summary.no_outcome,
        "tools": [role._asdict() for role in roles(comparison)],
        "notes": notes(comparison),
    }


def notes(comparison: Comparison) -> list[str]:
    return [*set_aside(comparison), *about_file(comparison)]


def roles(comparison: Comparison) -> list[ToolRole]:
    """Each tool that was called or expected, the compared ones first."""
    called = tool_use.called_tools(comparison.db, comparison.project)
    tools = {*called, *comparison.sure_tools, *comparison.unsure_tools}
    return sorted((_role(comparison, tool) for tool in tools), key=lambda role: (not role.compared, role.tool))


def _role(comparison: Comparison, tool: str) -> ToolRole:
    if tool in comparison.overrides:
        return ToolRole(tool, comparison.overrides[tool], "Set in Settings")
    if noise := comparison.noise.get(tool):
        return ToolRole(tool, False, f"{noise.passed:,} of {count(noise.of, 'passed run')} differ in it too")
    if tool in comparison.sure_tools:
        return ToolRole(tool, True, "It writes, by its name, definition or arguments")
    if hands_off(tool):
        return ToolRole(tool, False, "It hands over to a person, which counts only where a task requires it")
    if tool in comparison.unsure_tools:
        return ToolRole(tool, True, "Nothing shows whether it writes, so it counts after those that do")
    if tool_writes(tool):
        return ToolRole(tool, False, "No run with an outcome wrote with it, or was expected to")
    return ToolRole(tool, False, "It changes nothing, by its name, definition or arguments")


def set_aside(comparison: Comparison) -> list[str]:
    """What is not counted, though a reader may expect it to be."""
    notes = [
        f"Not counted: {f'calls of {what}' if isinstance(what, str) else f'“{wording.title(what)}”'}, "
        f"since {noise.passed:,} of {count(noise.of, 'passed run')} differ in that too."
        for what, noise in comparison.noise.items()
    ]
    if expected := comparison.expected:
        used = {*comparison.matches.by_task.values(), *comparison.matches.by_run.values()}
        named = {call.tool for key in used for call in expected.actions[key]}
        others = named - comparison.sure_tools - comparison.unsure_tools
        if reads := sorted(tool for tool in others if not tool_writes(tool, None, comparison.overrides)):
            notes.append(
                f"Not counted in {expected.file}, since they seem to change nothing: {listed(reads, 10)}. "
                "If one does, say so in Settings."
            )
    return notes


def about_file(comparison: Comparison) -> list[str]:
    """Whatever of the user's file had no effect, or may be misspelled."""
    if not (expected := comparison.expected):
        return []
    unknown, ambiguous = comparison.matches.unknown, comparison.matches.ambiguous
    named = {call.tool for calls in expected.actions.values() for call in calls}
    uncalled = sorted(named - set(tool_use.called_tools(comparison.db, comparison.project)))
    notes = [
        unknown and f"names {count(len(unknown), 'task')} that no run has: {listed(unknown)}.",
        ambiguous and f"names {listed(ambiguous)}, which several tasks share. Write each task's whole name.",
        uncalled and f"expects {listed(uncalled)}, which no run called. Check the spelling.",
        expected.unread_columns and f"has columns that are not compared: {listed(expected.unread_columns)}.",
    ]
    return [f"{expected.file} {note}" for note in notes if note]
