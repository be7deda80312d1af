"""A saved test fails the answer that it was made to catch, and tests the definitions that it is given."""

import json

import pytest

from importers.files import from_bytes
from studio.analysis.settings import AnalysisSettings
from studio.replay.edits.model import Edits
from studio.replay.playback.cases import Case
from studio.replay.playback.expectations import Expectation, WantedCall
from studio.replay.suites import candidates, suites
from tests.logs import user
from tests.strict_server import Reply, StrictServer, call, say
from tests.studio.replay import shop
from tests.studio.replay.delivery import EDIT, LOOPING, RIGHT, by_arm, date_loop, moved_to


@pytest.fixture
def scores(command, tmp_path):
    """The accuracy of a suite's lines, when a model answers each with this."""

    def run(saved, script, *options):
        (file := tmp_path / "suite.jsonl").write_bytes(suites.to_file(saved))
        with StrictServer(script) as server:
            run.output, run.said = command("test", file, "--base-url", server.url(), "--json", *options)
        return run.output["accuracy"]

    return run


def test_a_loop_fix_is_saved_with_what_the_good_answers_changed_and_only_they_pass(library, load, scores):
    opened, settings = date_loop(load), AnalysisSettings()
    with StrictServer(by_arm(LOOPING, RIGHT)) as server:
        options = {"step": 6, "api": "anthropic", "edits": EDIT, "expect": Expectation(no_finding="loop")}
        done = shop.replay(library, opened, server, **options)
    good = candidates.good_answers(library, done, 0, opened.run)
    case = Case.of(opened, opened.run.step(6), candidates.suggested(done.cases[0], opened.run, good))
    tried = candidates.tried(case, opened.run, done.design.edits, True, good, settings)
    wanted = {"tool": "reschedule_delivery", "arguments": {"date": "2026-11-09"}, "no_finding": "loop"}
    assert (tried.line["expect"], tried.recorded.outcome, tried.good.outcome) == (wanted, "missed", "met")
    tool_only = Case.of(opened, opened.run.step(6), Expectation.call("reschedule_delivery"))
    assert candidates.suggested(tool_only, opened.run, good).calls == case.expect.calls
    answers = [RIGHT, LOOPING, moved_to("next blue moon"), call("reschedule_delivery"), say("It has been moved.")]
    assert [scores([tried.line], [answer]) for answer in answers] == [1, 0, 0, 0, 0]
    assert scores([tried.line | {"expect": {"tool": "reschedule_delivery"}}], [LOOPING]) == 0


def test_a_case_is_held_back_if_the_recorded_answer_passes_it_or_the_good_one_fails(library, load):
    [opened] = load(shop.cancellation())
    good = candidates.GoodAnswers([list(opened.run.messages[slice(*opened.run.step(1).reply)])], True)
    lenient, impossible = (
        candidates.tried(
            Case.of(opened, opened.run.step(1), expect), opened.run, Edits(), True, good, AnalysisSettings()
        )
        for expect in (Expectation.call("get_order"), Expectation.call("search_help"))
    )
    assert lenient.lets_the_recording_pass and not impossible.can_pass


@pytest.mark.parametrize("arguments", ["{}", "{not json"])
def test_the_right_tool_with_invalid_arguments_fails(scores, arguments):
    line = shop.log(user("Is A1 open?")) | {"expect": {"tool": "get_order"}}
    assert scores([line], [Reply(calls=[("get_order", arguments)])]) == 0


BOTH = Reply(calls=[("get_order", {"order_id": order}) for order in ("A1", "B2")])


@pytest.mark.parametrize(
    ("expect", "good", "bad"),
    [
        (Expectation(rubric="It is polite."), [say("Please wait."), say("PASS")], [say("Go away."), say("FAIL")]),
        (Expectation(no_finding="loop"), [call("get_order", order_id="A1")], [call("search_help", query="A1")]),
        (Expectation((WantedCall("get_order"),) * 2, no_question=True), [BOTH], [Reply("May I?", BOTH.calls)]),
    ],
    ids=["rubric", "no finding", "two calls and no question"],
)
def test_every_kind_of_outcome_is_saved_and_scored(library, load, scores, expect, good, bad):
    [opened] = load(shop.looping())
    saved = suites.lines_for(library, [Case.of(opened, opened.run.step(4), expect)], Edits())
    [read] = suites.read(from_bytes("suite.jsonl", suites.to_file(saved)))
    assert suites.case_of(read).expect == expect
    assert (scores(saved, good), scores(saved, bad)) == (1, 0)


def test_each_case_gets_the_current_tools_of_its_own_agent(scores, tmp_path):
    def agent(*names, description="Saved."):
        return [shop.tool(name, description, "query") for name in ("think", *names)]

    def given(name, tools):
        (path := tmp_path / name).write_text(json.dumps(tools))
        return ["--tools", path]

    def model(request):
        offered[request.history[-1]["content"]] = {name: tool["description"] for name, tool in request.tools.items()}
        return call(list(request.tools)[1], query="x") if len(request.tools) > 1 else say("I cannot.")

    offered = {}
    saved = [
        {"model": "m", "messages": [user(name)], "tools": agent(tool), "expect": {"tool": tool}}
        for name, tool in (("shop", "get_order"), ("travel", "find_flight"))
    ]
    shop_now, travel_now = (agent(tool, description="Now.") for tool in ("get_order", "find_flight"))
    assert scores(saved, model, *given("shop.json", shop_now)) == 1
    assert (offered["shop"]["think"], offered["travel"]["think"], scores.output["frozen"]) == ("Now.", "Saved.", 1)
    assert "1 of the 2 cases" in scores.said
    for options in (
        given("all.json", shop_now + travel_now[1:]),
        given("a.json", shop_now) + given("b.json", travel_now),
    ):
        assert scores(saved, model, *options) == 1 and scores.output["frozen"] == 0
        assert offered["travel"] == {"think": "Now.", "find_flight": "Now."}
    assert scores(saved[:1], model, *given("broken.json", agent())) == 0
