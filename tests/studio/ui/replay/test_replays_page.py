"""The forms of the Replays page, without a browser."""

import json
import shlex
import subprocess

import pandas as pd
import pytest
from streamlit.testing.v1 import AppTest

from importers.files import from_bytes
from importers.sources.tool_definitions import specs_in
from storage import replays
from storage.model import StudioError, Supplied
from studio.jobs.budget import Bill, Spend
from studio.providers import endpoints, local_model
from studio.replay.edits import edit_sets
from studio.replay.edits.model import Edits
from studio.replay.experiments import experiments, selection, sending
from studio.replay.playback.expectations import Expectation
from studio.replay.playback.samples import Sample
from studio.replay.suites import suites
from studio.ui import links
from studio.ui.views.settings import _rates_in
from tests.logs import lines
from tests.paths import SAMPLES
from tests.strict_server import Fault, StrictServer, say
from tests.studio.replay.shop import CLEARER, TOOLS, cancellation, looping, persuadable, proposal_for, replay, until
from tests.studio.replay.suites.agents import sending_agent


def draw():
    from studio.ui.views.replays import page

    page()


def opened_at(**params):
    app = AppTest.from_function(draw, default_timeout=60)
    app.query_params.update(params)
    return app.run()


def text_of(app):
    assert not app.exception
    shown = [*app.markdown, *app.caption, *app.info, *app.success, *app.warning, *app.error]
    return " ".join([*(each.value for each in shown), *(each.proto.body for each in app.get("html"))])


def press(app, label):
    return next(button for button in app.button if button.label == label).click().run()


def finished(library):
    [row] = replays.experiments(library.db, "default")
    until(lambda: not experiments.load(library, row.id).running)
    return row.id


@pytest.fixture
def provider(library, monkeypatch):
    monkeypatch.setattr(links, "go", lambda *_, **__: None)
    monkeypatch.setattr(links, "link", lambda *_, **__: None)
    with StrictServer(persuadable) as server:
        endpoints.save(library.db, "local", endpoints.Endpoint(base_url=server.url()))
        yield server


def test_an_empty_page_says_what_to_do(provider):
    assert "Open a decision" in text_of(opened_at())
    assert "no edit to try yet" in text_of(opened_at(make="experiment"))


def test_a_proven_edit_is_offered_as_a_diff(library, load, provider):
    options = {"edits": CLEARER, "expect": Expectation.call("get_order"), "samples": 5}
    app = opened_at(id=replay(library, load(looping())[0], provider, **options).row.id)
    press(app, "Copy the fix")
    pasted, for_an_agent = (each.value for each in app.code)
    assert pasted == "Returns one order by its id." and "-Looks things up." in for_an_agent


def test_with_no_key_the_small_model_is_offered_and_waits_to_be_asked_for(load, tmp_path, monkeypatch):
    monkeypatch.setenv("STUDIO_MODELS", str(tmp_path / "models"))
    monkeypatch.setattr(local_model, "_PACKAGES", ())
    load(looping())
    app = opened_at(make="shadow")
    press(app, "Try a small model, with no key")
    labels = [button.label for button in app.button]
    assert "Download it" in labels and "Send" not in labels and not (tmp_path / "models").exists()
    assert "tells nothing about your own model" in app.warning[0].value


def test_a_review_cause_is_tried_with_decisions_that_were_right(library, load, provider):
    bad, _ = load(lines([looping(), cancellation()]), "runs.jsonl")
    edit_sets.save(library.db, bad.row, "clearer", Edits.from_json(CLEARER))
    app = opened_at(make="experiment", decisions=f"{bad.row.id}:d1,{bad.row.id}:d2", label="<b>Wrong tool</b>")
    assert "needs a rubric" in text_of(app)
    app.selectbox("form_outcome").select("tool").run().selectbox("form_tool0").select("get_order").run()
    assert "2 decisions, and 1 that was right" in text_of(app) and not provider.requests
    press(app, "Send")
    assert "the edit fixed 3, broke 0" in text_of(opened_at(id=finished(library), case="1"))
    assert "&lt;b&gt;Wrong tool" in text_of(opened_at())


def test_a_second_action_that_arrives_with_the_old_address_keeps_the_first(library, load, provider):
    [bad] = load(looping())
    edit_sets.save(library.db, bad.row, "clearer", Edits.from_json(CLEARER))
    app = opened_at(make="experiment").selectbox("form_outcome").select("none").run()
    del app.query_params["form"]
    assert app.number_input("form_limit").set_value(7).run().selectbox("form_outcome").value == "none"
    del app.query_params["form"]
    press(app, "Send")
    assert [case.expect.no_call for case in experiments.load(library, finished(library)).cases.values()] == [True]


def test_runs_of_the_small_model_go_back_to_it(load):
    load(looping() | {"model": local_model.MODEL})
    assert opened_at(make="shadow").selectbox("send_to").value == "A small local model"


def test_a_click_that_also_changes_the_request_sends_nothing_and_says_so(library, load, provider):
    load(looping())
    app = opened_at(make="shadow")
    app.number_input("form_samples1").set_value(3)
    assert "Nothing was sent" in text_of(press(app, "Send")) and not replays.experiments(library.db, "default")
    press(app, "Send")
    assert experiments.load(library, finished(library)).planned == 3


def test_an_interrupted_job_resumes_and_failed_samples_are_sent_again(library, load, provider):
    proposal = proposal_for(library, load(looping())[0], provider, samples=2)
    provider.script = lambda request: persuadable(request) if request.number else Fault(401)
    app = opened_at(id=experiments.submit(library, "default", proposal, "a test"))
    assert "It was interrupted. 0 of 2" in text_of(app)
    press(app, "Resume")
    app = opened_at(id=finished(library))
    assert "1 sample got no answer" in text_of(app)
    press(app, "Send the 1 again")
    assert (experiments.load(library, finished(library)).count("done"), len(provider.requests)) == (2, 3)


def test_resume_leaves_out_a_call_that_was_in_flight_and_counts_it_as_spent(library, load, provider):
    id = experiments.submit(
        library, "default", proposal_for(library, load(looping())[0], provider, samples=2), "a test"
    )
    sending.save(library.db, id, (0, "control", 0), Sample(bill=Bill(in_flight=Spend(0.25))), [])
    app = opened_at(id=id)
    assert "leaves out the 1 call then in flight" in text_of(app) and "at most $0.250" in text_of(app)
    press(app, "Resume")
    assert "may have been billed" in text_of(opened_at(id=finished(library))) and len(provider.requests) == 1


def test_a_row_of_prices_with_no_model_is_refused():
    row = {"model": None, "input": 1.0, "output": 2.0, "cache_read": None, "cache_write": None}
    with pytest.raises(StudioError, match="no model"):
        _rates_in(pd.DataFrame([row]))


def test_sending_again_goes_to_the_address_as_corrected_in_settings(library, load, provider):
    with StrictServer([Fault(404)]) as wrong:
        failed = replay(library, load(looping())[0], wrong, endpoint_name="local")
    app = opened_at(id=failed.row.id)
    assert f"the rest goes to {provider.url()}" in text_of(app)
    press(app, "Send the 1 again")
    done = experiments.load(library, finished(library))
    assert (done.count("done"), len(wrong.requests)) == (1, 1) and done.row.destination.count("127.0.0.1") == 1


def test_a_saved_case_is_replaced_only_when_the_user_says_so(library, load, provider):
    [bad] = load(looping())
    for tool in ("get_order", "cancel_order"):
        app = opened_at(
            make="suite", decisions=f"{bad.row.id}:d4", case0=json.dumps({"outcome": "tool", "tool0": tool})
        )
        press(app, "Save 1 case")
    assert "Nothing was saved" in text_of(app)
    assert suites.saved_cases(library, "default", "tool-choice")[0].expect.tool == "get_order"
    app.checkbox[-1].check()
    press(app, "Save 1 case")
    assert [case.expect.tool for case in suites.saved_cases(library, "default", "tool-choice")] == ["cancel_order"]


def test_the_command_for_a_spreadsheets_test_runs_as_shown_and_tests_the_code(library, provider, tmp_path):
    sheet = from_bytes("labels.csv", b"request,expected_tool\nRefunds?,search_help\n")
    saved = suites.read(sheet, Supplied(tuple(specs_in(TOOLS))))
    suites.save(library, "default", "labels", saved)
    (tmp_path / "labels.jsonl").write_bytes(suites.to_file(saved))
    shown = opened_at(suite="labels").code[0].value.removesuffix("python your_agent.py")
    agent = sending_agent(tmp_path, {"model": "m", "messages": [], "tools": TOOLS[1:]})
    done = subprocess.run([*shlex.split(shown), *agent], cwd=tmp_path, env={"PATH": ""}, capture_output=True, text=True)
    assert "Accuracy 100.0%" in done.stdout and "say nothing of your code" not in done.stderr
    assert list(provider.requests[0].tools) == ["search_help", "cancel_order"]


def test_a_test_is_built_from_passing_runs_and_the_hard_cases_are_added_to_it(library, load, provider):
    load(cancellation("A100") | {"outcome": "passed"})
    for source, added in (("Passing runs", 5), ("Hard cases", 7)):
        app = opened_at(make="suite", test=json.dumps({"from": source}))
        press(app, f"Save {added} cases")
    assert replays.suites(library.db, "default") == {"tool-choice": 12}


def test_a_review_cause_is_not_saved_as_a_test_until_it_is_labelled(load, provider):
    [bad] = load(looping())
    app = opened_at(make="suite", decisions=f"{bad.row.id}:d2", label="Wrong tool")
    assert "no wanted outcome yet" in text_of(app) and app.text_input[0].value == "Wrong tool"
    assert (app.button[-1].label, app.button[-1].disabled) == ("Save 0 cases", True)


def test_a_saved_test_goes_to_the_api_it_was_recorded_on(library, load, provider):
    opened = load((SAMPLES / "anthropic.jsonl").read_text("utf-8").splitlines()[0], "one.jsonl")[0]
    cases = selection.named(library, [(opened.row.id, "d1")], None)
    suites.save(library, "default", "dates", suites.lines_for(library, cases, Edits()), cases)
    app = opened_at(suite="dates")
    assert "/v1/messages" in text_of(app)
    assert f"./dates.jsonl --base-url {provider.url()} " in app.code[0].value


@pytest.mark.parametrize(("ruling", "saved"), [("FAIL: it searches the help.", 1), ("PASS", 0)])
def test_a_rubric_is_tried_on_the_recorded_answer_before_it_is_saved(library, load, provider, ruling, saved):
    [bad] = load(looping())
    provider.script = [say(ruling)]
    outcome = json.dumps({"outcome": "rubric", "rubric": "It looks the order up."})
    app = opened_at(make="suite", decisions=f"{bad.row.id}:d1", case0=outcome)
    assert "Only the judge can tell" in text_of(app) and app.button("save_suite").disabled and not provider.requests
    press(app, "Try the rubric")
    [asked] = provider.requests
    assert "<continuation>\nassistant calls search_help" in asked.history[-1]["content"]
    assert "on the judge" in text_of(app) and app.button("save_suite").label.startswith(f"Save {saved} case")
