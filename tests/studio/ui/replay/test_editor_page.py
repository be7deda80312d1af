"""The editor's behaviour, without a browser."""

import json
from dataclasses import replace

import pytest
from streamlit.testing.v1 import AppTest

from storage import replays
from studio.providers import endpoints
from studio.replay import example
from studio.replay.edits import edit_sets
from studio.replay.edits.model import Edits, ResultEdit, ToolEdit
from studio.replay.experiments import experiments
from studio.ui import links
from tests.strict_server import StrictServer
from tests.studio.replay.logs import answering, calling, chat_call, conversation, exchange
from tests.studio.replay.shop import until

TWO_CALLS = conversation(calling(chat_call("a", "search")), answering("a"), tools=("lookup", "search"))


def _page():
    import streamlit as st

    from studio.ui.replay.editor import editor
    from studio.ui.session import library

    opened = library().open(st.session_state["transcript"])
    editor(opened, opened.run.step(st.session_state["step"]), st.session_state.get("tool"))


class Editor:
    def __init__(self, opened, **state):
        self.app, self.id, self.state = AppTest.from_function(_page, default_timeout=60), opened.row.id, {}
        self.show(transcript=self.id, step=1, **state)

    def show(self, **state):
        self.state |= state
        for key, value in self.state.items():
            self.app.session_state[key] = value
        assert not self.app.run().exception

    def widget(self, label):
        kinds = ("text_area", "text_input", "button", "toggle", "selectbox")
        return next(each for kind in kinds for each in getattr(self.app, kind) if each.label.startswith(label))

    def enter(self, label, value=True):
        self.widget(label).set_value(value)
        self.show()

    @property
    def edits(self):
        return self.app.session_state["editor_drafts"][self.id].edits

    @property
    def text(self):
        kinds = ("markdown", "caption", "error", "warning", "info")
        return " ".join(each.value for kind in kinds for each in getattr(self.app, kind))


@pytest.fixture(autouse=True)
def no_links(monkeypatch):
    monkeypatch.setattr(links, "link", lambda *_, **__: None)


@pytest.fixture
def edit(load):
    return lambda log, **state: Editor(load(log)[0], **state)


def test_a_rerun_from_an_edits_file_is_known_for_the_same_edit_typed_in(library):
    example.load(library, "default")
    editor = Editor(library.open(example.recorded_run(library, "default")))
    assert "other edits" in editor.text
    editor.enter("Description", "Reschedule a delivery. Give the date as DD.MM.YYYY, such as 24.12.2026.")
    assert "other edits" not in editor.text
    editor.enter("Wanted outcome", "tool")
    assert editor.widget("Wanted tool").value == "move_delivery"  # the only one


def test_a_proven_rerun_is_kept_as_a_test_through_the_replay_of_its_own_edit(library, monkeypatch):
    def replay(description):
        editor.enter("Description", description)
        editor.enter("Send")
        row = replays.experiments(library.db, "default")[0]
        until(lambda: not experiments.load(library, row.id).running)
        editor.show(wanted_replay=example.rerun_id("default"))
        return row.id

    went = []
    monkeypatch.setattr(links, "go", lambda page, **params: went.append(params))
    example.load(library, "default")
    with StrictServer() as server:
        endpoints.save(library.db, "mine", endpoints.Endpoint(base_url=server.url()))
        editor = Editor(library.open(example.recorded_run(library, "default")))
        editor.enter("Send to", "mine")
        replay("Another edit.")
        assert "To keep it as a test, replay" in editor.text
        same = replay("Reschedule a delivery. Give the date as DD.MM.YYYY, such as 24.12.2026.")
    assert "To keep it as a test, replay" not in editor.text
    editor.enter("Save as a test")
    assert went == [{"make": "suite", "of": same}]


def test_the_called_tool_comes_first_and_its_draft_survives_a_step(edit):
    editor = edit(TWO_CALLS)
    assert editor.widget("Name").value == "search"
    editor.enter("Description", "Finds help articles by topic.")
    editor.show(step=2)
    assert editor.widget("Description").value == "Finds help articles by topic."
    assert editor.edits == Edits(tools={"search": ToolEdit(description="Finds help articles by topic.", existing=True)})
    assert "tokens (+3)" in editor.text
    editor.enter("Description", "Finds things.")
    assert not editor.edits


def test_broken_json_is_kept_and_holds_up_the_replay_and_a_bad_schema_is_explained(edit):
    editor = edit(TWO_CALLS, tool="lookup")
    editor.enter("Parameters", '{"type": "object",')
    editor.show(step=2)
    assert editor.widget("Parameters").value == '{"type": "object",'
    assert "Not JSON at line 1" in editor.text and "Correct the JSON in the parameters of lookup" in editor.text
    editor.enter("Parameters", '{"type": "object", "properties": {"id": {"type": "text"}}}')
    assert "The edited tool lookup would be refused" in editor.text


def test_a_draft_outlives_its_session_and_two_tabs_keep_each_others_edits(library, load):
    [opened] = load(TWO_CALLS)
    first, second = Editor(opened, tool="search"), Editor(opened, tool="lookup")
    first.enter("Description", "Finds help articles.")
    second.enter("Description", "Finds an invoice.")
    second.enter("Parameters", '{"type": ')
    reloaded = Editor(opened, tool="lookup")
    assert [edit.description for edit in reloaded.edits.tools.values()] == ["Finds help articles.", "Finds an invoice."]
    assert reloaded.widget("Parameters").value == '{"type": '
    library.delete([opened.row.id])
    assert b"Finds an invoice" not in library.db.path.read_bytes()


def test_typing_an_edit_and_pressing_send_sends_that_edit_as_the_request_tab_shows_it(library, load):
    with StrictServer() as server:
        endpoints.save(library.db, "local", endpoints.Endpoint(base_url=server.url()))
        editor = Editor(load(TWO_CALLS)[0])
        editor.enter("Model", "gpt-5-pro")
        editor.enter("Description", "Finds.")
        editor.widget("Description").set_value("Finds help articles.")
        editor.enter("Send")
        [row] = replays.experiments(library.db, "default")
        until(lambda: not experiments.load(library, row.id).running)
    editor.show(editor_tab="Request")
    shown = json.loads(editor.app.code[0].value)
    assert shown in [request.body for request in server.requests] and "Finds help articles." in str(shown)
    assert shown["max_completion_tokens"] and len(server.requests) == 2


def test_the_chosen_model_outlives_its_session(load):
    [opened] = load(TWO_CALLS)
    Editor(opened).enter("Model", "gpt-4.1")
    assert "1 call to gpt-4.1" in Editor(opened).text


def test_a_typed_model_stays_in_its_project_and_yields_to_a_later_one_in_settings(library, load):
    local = endpoints.Endpoint(base_url="http://127.0.0.1:9/v1", model="first")
    endpoints.save(library.db, "local", local)
    [opened], [elsewhere] = load(TWO_CALLS), load(TWO_CALLS, project="other")
    Editor(opened).enter("Model", "typed")
    assert "1 call to first" in Editor(elsewhere, current_project="other").text
    endpoints.save(library.db, "local", replace(local, model="second"))
    assert "1 call to second" in Editor(opened).text


def test_with_no_key_the_edited_request_can_be_copied_and_keeps_its_line_ends(edit):
    editor = edit(exchange("anthropic", system="One.\r\nTwo."), editor_tab="System prompt")
    editor.enter("System prompt", "One.\nThree.")
    editor.show(editor_tab="Request")
    assert "ANTHROPIC_API_KEY is not set" in editor.text
    assert json.loads(editor.app.code[0].value) == exchange("anthropic", system="One.\r\nThree.")["request"]


def test_tools_are_merged_added_and_undone(edit):
    editor = edit(TWO_CALLS)
    editor.enter("Or merge it into", "lookup")
    editor.enter("Add")
    editor.enter("Name", "refund")
    assert (editor.edits.tools["search"].merge_into, editor.edits.tools["new_tool_1"].name) == ("lookup", "refund")
    editor.enter("Undo all")
    assert not editor.edits
    editor.enter("Bring back")
    assert editor.edits.tools["new_tool_1"].name == "refund"


def test_one_click_trims_prunes_or_stages_a_hard_case(edit):
    editor = edit(conversation(calling(chat_call("a")), answering("a", "word " * 900)), editor_tab="Messages")
    editor.show(step=2)
    editor.enter("Trim to")
    assert "[Cut from 901 tokens" in editor.widget("Text").value
    editor.enter("Prune old results")
    assert editor.edits.keep_results == 3
    editor.show(editor_tab="Hard cases")
    editor.app.button("case_time-out").click()
    editor.show()
    assert list(editor.edits.results.values()) == [ResultEdit("Error: the request timed out after 30 seconds.", True)]


def test_only_the_settings_that_differ_are_edits(edit):
    editor = edit(exchange("openai-chat", temperature=1, top_p=1), editor_tab="Model")
    editor.enter("Settings", '{"seed": 7, "temperature": 0}')
    assert editor.edits.settings == {"temperature": 0, "top_p": None}


def test_a_log_without_tools_says_so(edit):
    editor = edit(TWO_CALLS["messages"])
    assert "The log has no tool definitions, so" in editor.text
    assert editor.app.get("file_uploader")


def test_markup_in_an_edit_stays_text(edit):
    editor = edit(TWO_CALLS)
    editor.enter("Description", "<img src=x>")
    [diff] = [each.proto.body for each in editor.app.get("html") if 'class="edit-diff"' in each.proto.body]
    assert "<img" not in diff and "&lt;" in diff


def test_a_link_loads_saved_edits_once_and_keeps_the_draft_that_they_replace(edit, library):
    editor = edit(TWO_CALLS)
    editor.enter("Description", "My own words.")
    own, proposed = editor.edits, Edits(system="Be kind.")
    edit_sets.save(library.db, library.open(editor.id).row, "Proposed: kind", proposed)
    editor.app.query_params["edits"] = "Proposed: kind"
    editor.show()
    assert (editor.edits, editor.app.query_params.get("edits")) == (proposed, None)
    editor.widget("Bring back").click()
    editor.show()
    assert editor.edits == own
