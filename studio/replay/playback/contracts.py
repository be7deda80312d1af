"""Tests live tools with no model: valid arguments work, invalid ones teach, and nothing found is no error."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from importers.values import as_dict, as_list, dig, without
from storage import listing
from storage.model import JsonObject, StudioError, ToolResult, ToolSpec
from studio.analysis.evidence.effects import failed
from studio.analysis.evidence.schemas import argument_problems
from studio.library import Library
from studio.replay.edits.model import read_json
from studio.replay.playback.live_tools import LiveTools

Status: TypeAlias = Literal["passed", "failed", "skipped"]
NO_MATCH = "zzqx-matches-nothing"
_TRANSCRIPTS_SEARCHED = 20
_SEARCH_PARAMETER = re.compile(r"q|query|search(_?(term|text))?|terms?|keywords?|text|pattern", re.IGNORECASE)


@dataclass(frozen=True)
class Check:
    tool: str
    title: str
    arguments: JsonObject | None  # None if no valid arguments are known
    expect: Literal["ok", "error"] = "ok"
    contains: str = ""


@dataclass(frozen=True)
class Checked:
    check: Check
    status: Status
    reason: str = ""
    result: str = ""


def recorded_arguments(library: Library, project: str, tool: ToolSpec) -> JsonObject | None:
    """Those of a recent call that worked, and that still fit the tool."""
    ids = listing.ids(library.db, listing.Filter(project, tool=tool.name))
    for opened in library.each(reversed(ids[-_TRANSCRIPTS_SEARCHED:])):
        for action in opened.run.actions:
            worked = action.call.name == tool.name and action.answer and not failed(action.answer.result)
            if (
                worked
                and isinstance(action.arguments, dict)
                and not argument_problems(tool.parameters, action.arguments)
            ):
                return action.arguments
    return None


def derived(tool: ToolSpec, valid: JsonObject | None) -> Iterator[Check]:
    """The checks that follow from a tool's schema and one set of valid arguments."""
    properties = as_dict(dig(tool.parameters, "properties"))
    required = [name for name in as_list(dig(tool.parameters, "required")) if isinstance(name, str)]
    valid = valid if valid is not None or required else {}
    yield Check(tool.name, "valid arguments work", valid)
    for name in required[:1] if valid is None else required:
        yield Check(tool.name, f"a missing {name} is named", without(valid or {}, name), "error", name)
    for name, schema in properties.items() if valid is not None else ():
        given = valid or {}
        wrong = given | {name: NO_MATCH if dig(schema, "enum") else {"wrong": "type"}}
        if (name in given or name in required) and argument_problems(tool.parameters, wrong):
            yield Check(tool.name, f"an invalid {name} is named", wrong, "error", name)
    for name in filter(_SEARCH_PARAMETER.fullmatch, properties):
        if not argument_problems(tool.parameters, nothing := (valid or {}) | {name: NO_MATCH}):
            yield Check(tool.name, "nothing found is not an error", nothing)


def from_project(library: Library, project: str, live: LiveTools) -> list[Check]:
    specs = [tool.spec for tool in live.tools.values()]
    return [check for spec in specs for check in derived(spec, recorded_arguments(library, project, spec))]


def from_lines(text: str, name: str) -> list[Check]:
    checks = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            checks += [_written(as_dict(read_json(line)), f"line {number}")] if line.strip() else []
        except StudioError as error:
            raise StudioError(f"{name}, line {number}: {error}") from None
    if not checks:
        raise StudioError(f"{name} holds no checks. Write one JSON object on each line.")
    return checks


def _written(fields: JsonObject, place: str) -> Check:
    match {"name": place, "expect": "ok", "contains": ""} | fields:
        case {
            "tool": str(tool),
            "name": str(title),
            "arguments": dict(arguments),
            "expect": "ok" | "error" as expect,
            "contains": str(contains),
            **unknown,
        } if not unknown:
            return Check(tool, title, arguments, expect, contains)
    raise StudioError(
        'A check has "tool" and "arguments", and may have "expect" ("ok" or "error"), "contains", "name".'
    )


def run_checks(live: LiveTools, checks: Iterable[Check], approve: Callable[[Check], bool]) -> Iterator[Checked]:
    """`approve` is asked before each call that may write, even with invalid arguments: a tool may not notice them."""
    for check in checks:
        tool = live.find(check.tool)
        if tool is None:
            yield Checked(check, "failed", f"No live tool is called {check.tool}.")
        elif check.arguments is None:
            yield Checked(check, "skipped", "No transcript holds a call that worked, to take arguments from.")
        elif tool.writes and not approve(check):
            yield Checked(check, "skipped", "It may change real data, and was not approved.")
        else:
            try:
                result = live.call(check.tool, check.arguments, approved=tool.writes)
            except StudioError as error:
                yield Checked(check, "failed", str(error))
            else:
                reason = _fault(check, result)
                yield Checked(check, "failed" if reason else "passed", reason, result.text[:2000])


def _fault(check: Check, result: ToolResult) -> str:
    if failed(result) != (check.expect == "error"):
        return "It accepted the arguments." if check.expect == "error" else "It answered with an error."
    if check.contains.lower() not in result.text.lower():
        return f"Its {'error' if check.expect == 'error' else 'result'} does not mention {check.contains}."
    return ""


def counts(results: Iterable[Checked]) -> Mapping[Status, int]:
    statuses = [checked.status for checked in results]
    return {status: statuses.count(status) for status in ("passed", "failed", "skipped")}
