"""The fields that state a wanted outcome."""

from collections.abc import Sequence

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from storage.model import JsonObject, StudioError, to_json
from studio.replay.edits.model import read_json
from studio.replay.playback.expectations import Expectation, WantedCall, rule_ids
from studio.ui.replay.fields import Fields
from studio.ui.text import plain

_OUTCOMES = {
    "arguments": "Arguments match",
    "tool": "Calls this tool",
    "calls": "Several calls at once",
    "none": "Calls no tool",
    "finding": "No finding of this rule",
    "rubric": "Rubric, judged by a model",
}
_RUBRIC = "It asks which of the two orders is meant before cancelling."
_MAX_CALLS = 10


def wanted_outcome(
    fields: Fields, tools: Sequence[str], without: str, rules: Sequence[str] = (), default: str = ""
) -> Expectation | None:
    """`without` says what stating none means. `rules` are offered first. Raises while the outcome is incomplete."""
    row, options = _row(), {"": without, **_OUTCOMES}
    kept = fields.kept("outcome", default, list(options))
    kind = row.selectbox("Wanted outcome", list(options), format_func=options.__getitem__, **kept)
    if kind == "finding":
        ids = list(dict.fromkeys([*rules, *rule_ids()]))
        return Expectation(no_finding=row.selectbox("Rule", ids, **fields.kept("rule", ids[0], ids)))
    if kind == "rubric":
        return Expectation(rubric=st.text_input("Rubric", placeholder=_RUBRIC, **fields.kept("rubric", "")).strip())
    if kind in ("", "none"):
        return Expectation(no_call=True) if kind else None
    if kind == "calls":
        kept = fields.kept("calls", 2, range(2, _MAX_CALLS + 1))
        rows = [_row() for _ in range(row.number_input("How many", 2, _MAX_CALLS, width=90, **kept))]
        typed = [(_tool(each, fields, at, tools), _arguments(each, fields, at)) for at, each in enumerate(rows)]
    else:
        typed = [(_tool(row, fields, 0, tools), _arguments(st.container(), fields, 0) if kind == "arguments" else "")]
    no_question = st.checkbox("And it asks no question", **fields.kept("no_question", False))
    if kind == "arguments" and typed[0][0] and not typed[0][1]:
        raise StudioError('The wanted outcome needs arguments, such as {"order_id": "A100"}.')
    calls = tuple(WantedCall(tool, read_json(arguments) if arguments else None) for tool, arguments in typed)
    return Expectation(calls, no_question=no_question)


def values_for(expect: Expectation | None) -> JsonObject:
    """What the fields hold when they state this. Of several kinds of outcome they show the most exact."""
    if expect and expect.calls:
        kind = "calls" if len(expect.calls) > 1 else "arguments" if expect.calls[0].arguments else "tool"
        values = {"outcome": kind, "calls": max(2, len(expect.calls)), "no_question": expect.no_question}
        for at, call in enumerate(expect.calls):
            values |= {
                f"tool{at}": call.tool,
                f"arguments{at}": plain(to_json(call.arguments)) if call.arguments else "",
            }
        return values
    if expect and expect.no_call:
        return {"outcome": "none"}
    if expect and expect.rubric:
        return {"outcome": "rubric", "rubric": plain(expect.rubric)}
    return {"outcome": "finding", "rule": expect.no_finding} if expect and expect.no_finding else {"outcome": ""}


def _row() -> DeltaGenerator:
    return st.container(horizontal=True, wrap=False, gap="xsmall")


def _tool(row: DeltaGenerator, fields: Fields, at: int, tools: Sequence[str]) -> str:
    label = f"Wanted tool {at + 1}" if at else "Wanted tool"
    return row.selectbox(label, tools, None, plain, **fields.kept(f"tool{at}", None, tools)) or ""


def _arguments(row: DeltaGenerator, fields: Fields, at: int) -> str:
    label = f"Call {at + 1} has at least these" if at else "The call has at least these arguments"
    typed: str = row.text_input(label, placeholder='{"id": "A1"}', **fields.kept(f"arguments{at}", ""))
    return typed.strip()
