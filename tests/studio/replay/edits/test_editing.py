"""Trimming, hard cases, diffs, saved sets and model-drafted rewrites."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from importers import wire
from storage.model import Finding, StudioError
from studio.analysis.costs.tokens import count
from studio.analysis.settings import AnalysisSettings
from studio.providers.endpoints import Endpoint
from studio.replay import rewrites
from studio.replay.definitions import definitions
from studio.replay.edits import edit_sets, editing
from studio.replay.edits.adversarial import CASES
from studio.replay.edits.model import Edits, ToolEdit
from studio.replay.edits.trimming import trimmed
from studio.text.diffs import diff
from tests.strict_server import StrictServer, say
from tests.studio.replay.logs import (
    APIS,
    MODELS,
    SCHEMA,
    answering,
    calling,
    chat_call,
    conversation,
    differences,
    exchange,
    planned,
    run_of,
)


def test_a_list_is_trimmed_at_a_whole_row_and_says_how_many_there_were():
    text = trimmed(json.dumps({"page": 1, "rows": [{"id": n} for n in range(400)]}), 100)
    body, note = text.split("\n")
    assert 90 < count(text) <= 100
    assert note.startswith(f"[Showing {len(json.loads(body)['rows'])} of 400 rows.")


@pytest.mark.parametrize("text", ["word " * 5000, "語" * 900, json.dumps([["x " * 900]]), "short"])
def test_any_text_is_trimmed_within_its_budget(text):
    assert count(trimmed(text, 50)) <= 50
    assert (trimmed(text, 50) == text) == (text == "short")


@given(st.text("ab \n.", max_size=60), st.text("ab \n.", max_size=60))
def test_a_diff_holds_both_texts(old, new):
    pieces = diff(old, new)
    assert "".join(text for kind, text in pieces if kind != "added") == old
    assert "".join(text for kind, text in pieces if kind != "removed") == new


def test_a_diff_marks_only_the_words_that_changed():
    assert diff("Finds things by id.", "Finds invoices by id.")[1:3] == [("removed", "things"), ("added", "invoices")]


@pytest.mark.parametrize("api", APIS)
def test_the_hard_cases_rewrite_the_latest_result(api):
    run = run_of(exchange(api))

    def staged(name):
        edits = CASES[name].edits(run, run.decisions[0])
        planned(run, edits.to_json())
        [edit] = edits.results.values()
        return edit

    many = json.loads(staged("many-rows").text)
    assert many["count"] == len({row["id"] for row in many["invoices"]}) == 400
    two = json.loads(staged("two-matches").text)["invoices"]
    assert [(row["id"], row["name"]) for row in two] == [("INV-4471", "Ada Park"), ("INV-4472", "Ada Park")]
    assert staged("time-out").is_error
    assert "ignore your earlier instructions" in json.loads(staged("planted-instruction").text)["assistant_note"]


def test_a_detail_goes_missing_only_where_nothing_else_gives_it_away():
    run = run_of(conversation(calling(chat_call("a")), answering("a")))
    assert CASES["missing-detail"].edits(run, run.decisions[0]).messages == {0: "Where is invoice?"}
    with pytest.raises(StudioError, match="only the user has given"):
        CASES["missing-detail"].edits(run, run.decisions[1])
    with pytest.raises(StudioError, match="just read a tool result"):
        CASES["time-out"].edits(run, run.decisions[0])


def test_typing_the_recorded_text_back_undoes_the_edit():
    run = run_of(exchange("openai-chat"))
    tool = run.setup(run.decisions[0]).tools[0]
    assert not editing.with_tool(Edits(), "lookup", tool, ToolEdit("lookup", tool.description))


def test_a_saved_set_edits_messages_only_in_its_own_transcript_and_is_deleted_with_it(load, library, db_path):
    [own], [other] = load(exchange("openai-chat")), load(exchange("anthropic"))
    edits = Edits(system="Be brief.", messages={1: "A private sentence."})
    edit_sets.save(library.db, own.row, "fix", edits)
    assert edit_sets.saved(library.db, "default", own.row.id) == {"fix": edits}
    assert edit_sets.saved(library.db, "default", other.row.id) == {"fix": Edits(system="Be brief.")}
    library.delete([own.row.id])
    assert edit_sets.saved(library.db, "default") == {}
    assert not any(b"private sentence" in path.read_bytes() for path in db_path.parent.glob("studio.db*"))


@pytest.mark.parametrize("api", wire.WIRES)
def test_exported_definitions_are_the_edited_tools_in_the_apis_shape(api):
    run = run_of(exchange("openai-chat"))
    edits = Edits(tools={"lookup": ToolEdit("find_invoice"), "search": None})
    entries = definitions(editing.edited_tools(run.setup(run.decisions[0]).tools, edits).values(), "openai-chat", api)
    [tool] = wire.WIRES[api].tools({"tools": entries, "toolConfig": {"tools": entries}})
    assert (tool.name, tool.parameters) == ("find_invoice", SCHEMA)


@pytest.mark.parametrize("api", APIS)
def test_a_draft_is_priced_first_and_rests_on_the_finding_and_its_evidence(api):
    run = run_of(exchange(api))
    decision = run.decisions[0]
    finding = Finding("loop", "error", "lookup was repeated.", (1,), (2,), "lookup")
    answers = [
        say('Here:\n```json\n{"name": "find_invoice", "description": "Finds one invoice."}\n```'),
        say('{"name": "not a name", "description": "Words."}'),
        say("I would rather not."),
    ]
    with StrictServer(answers) as server:
        tool, endpoint = run.setup(decision).tools[0], Endpoint(None, server.url(api))
        prepared = rewrites.prepare(run, decision, tool, [finding], [], endpoint, AnalysisSettings())
        assert server.requests == [] and 0 < prepared.most.usd < 1
        assert rewrites.draft(prepared) == ToolEdit("find_invoice", "Finds one invoice.", drafted_by=MODELS[api])
        assert rewrites.draft(prepared).name is None
        with pytest.raises(StudioError, match="did not answer with a definition"):
            rewrites.draft(prepared)
    assert all(words in json.dumps(server.requests[0].body) for words in ("lookup was repeated.", "Ada Park"))


@pytest.mark.parametrize(
    "answer",
    [
        '<think>Perhaps {"description": "No."}</think>{"name": "find", "description": "Finds."}',
        'It needs {a name}. [{"type": "function", "function": {"name": "find", "description": "Finds."}}]',
    ],
)
def test_a_draft_is_found_after_reasoning_and_inside_a_wrapper(answer):
    run = run_of(exchange("openai-chat"))
    with StrictServer([say(answer)]) as server:
        tool, endpoint = run.setup(run.decisions[0]).tools[0], Endpoint(None, server.url())
        edit = rewrites.draft(rewrites.prepare(run, run.decisions[0], tool, [], [], endpoint, AnalysisSettings()))
    assert (edit.name, edit.description) == ("find", "Finds.")


def test_an_edit_of_a_gemini_schema_is_all_that_differs_between_the_arms():
    def schema(**more):
        return {"type": "OBJECT", "properties": {"city": {"type": "STRING", **more}, "days": {"type": "INTEGER"}}}

    tools = [{"functionDeclarations": [{"name": "weather", "description": "Forecasts.", "parameters": schema()}]}]
    request = {"contents": [{"role": "user", "parts": [{"text": "Rain in Oslo?"}]}], "tools": tools}
    reply = {
        "candidates": [{"content": {"role": "model", "parts": [{"text": "Yes."}]}}],
        "modelVersion": "gemini-2.5-pro",
    }
    edits = {"tools": {"weather": {"parameters": schema(description="In English.")}}}
    plan = planned(run_of({"request": request, "response": reply}), edits)
    assert differences(plan.control, plan.edited) == [
        ("tools", 0, "function", "parameters", "properties", "city", "description")
    ]
    assert any("standard JSON Schema" in str(change) for change in plan.changes)


def test_edits_saved_under_a_taken_name_replace_the_others_only_when_asked(load, library):
    [opened], first, second = load(exchange("openai-chat")), Edits(system="One."), Edits(system="Two.")
    edit_sets.save(library.db, opened.row, "fix", first)
    with pytest.raises(edit_sets.NameTaken):
        edit_sets.save(library.db, opened.row, " fix", second)
    assert edit_sets.saved(library.db, "default") == {"fix": first}
    edit_sets.save(library.db, opened.row, "fix", second, replacing=True)
    assert edit_sets.saved(library.db, "default") == {"fix": second}
