"""The fields that state a wanted outcome."""

from collections.abc import Mapping, Sequence

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from importers.values import as_text
from storage.model import Json, JsonObject, StudioError, to_json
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
_CALL_KINDS = ("arguments", "tool", "calls")
_MAX_CALLS = 10
_CALLS = range(2, _MAX_CALLS + 1)


def wanted_outcome(
    fields: Fields, tools: Sequence[str], without: str, rules: Sequence[str] = (), default: str = ""
) -> Expectation | None:
    """`without` says what stating none means. `rules` are offered first. Raises while the outcome is incomplete."""
    row, options = _row(), {"": without, **_OUTCOMES}
    kept = fields.kept("outcome", default, list(options))
    values = {"outcome": row.selectbox("Wanted outcome", list(options), format_func=options.__getitem__, **kept)}
    if (kind := values["outcome"]) == "finding":
        ids = list(dict.fromkeys([*rules, *rule_ids()]))
        values["rule"] = row.selectbox("Rule", ids, **fields.kept("rule", ids[0], ids))
    elif kind == "rubric":
        values["rubric"] = st.text_input("Rubric", placeholder=_RUBRIC, **fields.kept("rubric", ""))
    elif kind in _CALL_KINDS:
        values |= _call_fields(row, fields, tools, kind)
    return stated(values)


def _call_fields(row: DeltaGenerator, fields: Fields, tools: Sequence[str], kind: str) -> JsonObject:
    values: JsonObject = {}
    if kind == "calls":
        values["calls"] = row.number_input("How many", 2, _MAX_CALLS, width=90, **fields.kept("calls", 2, _CALLS))
    for at in range(values.get("calls", 1)):
        row, number = (_row(), f" {at + 1}") if kind == "calls" else (row, "")
        kept = fields.kept(f"tool{at}", tools[0] if len(tools) == 1 else None, tools)
        values[f"tool{at}"] = row.selectbox(f"Wanted tool{number}", tools, None, plain, **kept)
        if kind != "tool":
            label = f"Call{number} has at least these, if any" if number else "The call has at least these arguments"
            kept, place = fields.kept(f"arguments{at}", ""), row if number else st.container()
            values[f"arguments{at}"] = place.text_input(label, placeholder='{"id": "A1"}', **kept)
    values["no_question"] = st.checkbox("And it asks no question", **fields.kept("no_question", False))
    return values


def stated(values: Mapping[str, Json]) -> Expectation | None:
    """What the fields say. Raises while that is incomplete."""

    def text(name: str) -> str:
        return as_text(values.get(name)).strip()

    if (kind := text("outcome")) not in _CALL_KINDS:
        if kind == "finding":
            return Expectation(no_finding=text("rule") or rule_ids()[0])
        if kind == "rubric":
            return Expectation(rubric=text("rubric"))
        return Expectation(no_call=True) if kind == "none" else None
    if kind == "arguments" and text("tool0") and not text("arguments0"):
        raise StudioError(
            'The wanted outcome needs arguments, such as {"order_id": "A100"}. Type them, and press Enter.'
        )
    calls = []
    for at in range(1 if kind != "calls" else values["calls"] if values.get("calls") in _CALLS else 2):
        typed = "" if kind == "tool" else text(f"arguments{at}")
        calls.append(WantedCall(as_text(values.get(f"tool{at}")), read_json(typed) if typed else None))
    return Expectation(tuple(calls), no_question=values.get("no_question") is True)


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
