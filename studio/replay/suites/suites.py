"""Suites: labelled requests, one to a line, that test which tool a model picks first."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from importers import containers, wire
from importers.document import FileReport
from importers.files import UNREADABLE, InputFile, unreadable
from importers.sources.tool_definitions import specs_in
from importers.values import as_dict, as_list, as_text, without
from importers.wire.detect import api_of_request, is_message_list
from storage import replays
from storage.model import Api, Json, JsonObject, StudioError, Supplied, digest, to_json
from studio.library import Library
from studio.providers import REPLAY_APIS
from studio.providers.endpoints import Endpoint
from studio.replay.edits.model import Edits
from studio.replay.experiments.design import MAX_CASES, Case, runs_of
from studio.replay.experiments.expectations import Expectation
from studio.replay.planning.plan import fitted, preview

NOTHING = Supplied()
_REQUEST_KEYS = frozenset().union(*(wire.WIRES[api].REQUEST_KEYS for api in REPLAY_APIS)) - {"input", "user"}
_REQUEST_COLUMNS = ("messages", "request", "prompt", "input", "user", "message", "question", "query", "text")
_LABEL_COLUMNS = ("expect", "expected", "expectedtool", "expecttool", "tool", "label")
_NO_TOOL = ("", "none", "null", "no tool", "(no tool)", "-", "n/a")
_LISTED_PROBLEMS = 5


def read(file: InputFile, supplied: Supplied = NOTHING) -> list[JsonObject]:
    """The suite lines in CSV or JSON Lines. One bad line refuses the file, since a score without it would mislead."""
    report, lines = FileReport(file.name, "a suite"), []
    with report.guard(None):
        try:
            with file.open() as stream:
                for record in containers.records(stream, report):
                    with report.guard(record.place):
                        lines.append(_line(record.value, record.place, supplied))
                    if len(lines) > MAX_CASES:
                        raise StudioError(f"It has more than {MAX_CASES:,} cases. Split it.")
        except (*UNREADABLE, UnicodeDecodeError) as error:
            raise StudioError(unreadable(error)) from None
    if report.problems or not lines:
        raise StudioError(" ".join(report.problems[:_LISTED_PROBLEMS]) or f"{file.name} holds no cases.")
    return lines


def _line(value: Json, place: str, supplied: Supplied) -> JsonObject:
    row = {re.sub(r"[^a-z]", "", key.lower()): item for key, item in as_dict(value).items()}
    asked = next((row[column] for column in _REQUEST_COLUMNS if row.get(column) not in (None, "", [])), None)
    labels = [row[column] for column in _LABEL_COLUMNS if column in row]
    if asked is None or not labels:
        raise StudioError(
            "A case needs a request and its label: "
            '{"messages": [...], "tools": [...], "expect": {"tool": NAME or null}}, '
            "or the CSV columns request and expected_tool."
        )
    if isinstance(asked, list | dict) and not is_message_list(asked):
        raise StudioError("The request must be text, or a list of messages that each have a role and content.")
    request = {key: item for key, item in value.items() if key in _REQUEST_KEYS and item is not None}
    request = without(request, "text") if isinstance(request.get("text"), str) else request
    request["messages"] = asked if isinstance(asked, list) else [{"role": "user", "content": as_text(asked)}]
    if tools := row.get("tools"):
        request["tools"] = tools
    if row.get("api") not in (None, "", *REPLAY_APIS):
        raise StudioError(f"The api must be one of: {', '.join(REPLAY_APIS)}.")
    api = row.get("api") or api_of_request(request) or "openai-chat"
    system = supplied.system or row.get("system") or row.get("systemprompt")
    request = _with(api, request, replace(supplied, system=system))
    offered = [tool.name for tool in specs_in(request.get("tools"))]
    expect = _expected(labels[0], offered)
    if not as_list(request.get("tools")) and expect["tool"]:
        raise StudioError("The case offers no tools. Give their definitions in `tools`, or in a file with --tools.")
    if arguments := row.get("arguments") or row.get("expectedarguments"):
        expect["arguments"] = arguments
    line = {"name": as_text(row.get("name") or row.get("id")) or place, "api": api, **request, "expect": expect}
    case_of(line)
    return line


def _with(api: Api, request: JsonObject, supplied: Supplied) -> JsonObject:
    """Supplied tools and a supplied prompt replace the case's own: they are the version under test."""
    dialect = wire.WIRES[api]
    if supplied.tools:
        request = dialect.with_tools(request, supplied.tools)
    elif tools := as_list(request.get("tools")):
        request = request | {"tools": [entry for tool in tools for entry in _in_shape_of(api, tool)]}
    if isinstance(supplied.system, str):
        first, *rest = request["messages"]
        history = rest if wire.decode(api, first).role == "system" else request["messages"]
        request = dialect.with_system(without(request, "system") | {"messages": history}, supplied.system)
    return request


def _in_shape_of(api: Api, tool: Json) -> list[Json]:
    """A definition stays as written if the API would read all of it."""
    dialect = wire.WIRES[api]
    meant, as_read = specs_in(tool), dialect.tools({"tools": [tool]})
    if meant and meant != [spec for spec in as_read if spec.kind == "function"]:
        return as_list(dialect.with_tools({}, meant)["tools"])
    if not all(spec.name for spec in as_read):
        raise StudioError("Each entry of `tools` must be a tool definition, with a name and its parameters.")
    return [tool]


def _renamed(request: JsonObject, old: str, new: str) -> JsonObject:
    return {new if key == old else key: item for key, item in request.items()}


def _expected(label: Json, offered: Sequence[str]) -> JsonObject:
    expect = dict(label) if isinstance(label, dict) else {"tool": label}
    if "tool" not in expect or not isinstance(expect["tool"], str | None) or expect.keys() - {"tool", "arguments"}:
        raise StudioError('The label must be {"tool": NAME or null}, with "arguments" if those must match too.')
    name = (expect["tool"] or "").strip()
    if name not in offered:  # spreadsheets capitalise what is typed into them
        unlisted = "" if name.lower() in _NO_TOOL else name
        name = next((tool for tool in offered if tool.lower() == name.lower()), unlisted)
    return expect | {"tool": name or None}


def case_of(line: JsonObject, transcript_id: str | None = None) -> Case:
    tool, arguments = line["expect"]["tool"], line["expect"].get("arguments")
    expect = Expectation("arguments" if arguments else "tool", tool, arguments, True) if tool else Expectation("none")
    request = _renamed(without(line, "name", "api", "expect"), "messages", wire.WIRES[line["api"]].HISTORY)
    return Case(line["name"], expect, transcript_id, request=request, api=line["api"])


def lines_for(library: Library, cases: Sequence[Case], edits: Edits, *, applied: bool = True) -> list[JsonObject]:
    """Decisions as suite lines, for the API that a replay of each would use. A label may be a name from the edit."""
    lines, renamed = [], {edit.name: old for old, edit in edits.tools.items() if edit and edit.name}
    for case, run in zip(cases, runs_of(library, cases), strict=True):
        assert case.expect
        decision, tool = run.step(case.step), case.expect.tool
        used = fitted(edits, run, decision) if applied else Edits()
        planned = preview(run, decision, used, Endpoint())
        request = without(planned.edited or planned.control, "store", "stream")
        if tool:
            offered = run.setup(decision).by_name
            recorded = tool if tool in offered else renamed.get(tool, tool)
            tool = planned.edited_names.get(recorded, recorded)
            if used.removes(recorded) or (offered and recorded not in {*offered, *used.tools}):
                raise StudioError(f"{case.name} would not be offered {recorded}, so it could never pass. Pick another.")
        expect: JsonObject = {"tool": tool}
        expect |= {"arguments": case.expect.arguments} if case.expect.arguments else {}
        if isinstance(request.get("input"), str):
            request["input"] = [{"role": "user", "content": request["input"]}]
        request = _renamed(request, "input", "messages")
        lines.append({"name": case.name, "api": planned.api, **request, "expect": expect})
    return lines


def save(library: Library, project: str, suite: str, lines: Sequence[JsonObject], cases: Sequence[Case] = ()) -> None:
    """`cases` are the decisions that the lines came from, if any: such a line is deleted with its transcript."""
    if not (suite := suite.strip()):
        raise StudioError("Give the suite a name.")
    places = [(case.transcript_id, case.step) for case in cases] or [(None, line["name"]) for line in lines]
    rows = [
        (digest(to_json([id, step, None if id else line.get("messages")])), id, line)
        for (id, step), line in zip(places, lines, strict=True)
    ]
    replays.add_to_suite(library.db, project, suite, rows)


def saved_cases(library: Library, project: str, suite: str) -> list[Case]:
    return [case_of(row.line, row.transcript) for row in replays.suite_cases(library.db, project, suite)]


def to_file(lines: Iterable[JsonObject]) -> bytes:
    return "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines).encode("utf-8", "backslashreplace")
