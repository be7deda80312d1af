from dataclasses import astuple

import pytest

from storage import listing, replays, tool_use
from storage.replay_borrowing import ERASED
from studio.analysis.explain.align import align, forks
from studio.jobs.budget import Spend
from studio.replay.experiments import experiments, selection
from studio.replay.playback.entries import Result
from studio.replay.playback.live_tools import LiveTools, Source
from tests.logs import calls, result, says, user
from tests.strict_server import Reply, StrictServer, call, say
from tests.studio.replay.shop import cancellation, finish, log, looping, proposal_for, replay, run, tool

ONLY = (0, "control", 0)
READ, CANCEL = call("get_order", order_id="A1"), call("cancel_order", order_id="A1")


@pytest.fixture
def opened(load):
    return load(cancellation())[0]


def branch(library, experiment, key=ONLY):
    return library.open(replays.branches(library.db, experiment.row.id)[key]).run


def heard(run):
    return [(message.text or message.results[0].text, message.origin) for message in run.messages if message.origin]


def answered(library, experiment, entry, **options):
    experiments.answer(library, experiment, [ONLY], entry)
    return finish(library, experiment.row.id, **options)


@pytest.mark.parametrize("api", ["openai-chat", "openai-responses", "anthropic"])
def test_a_replay_on_the_recorded_path_gets_its_results_and_user_turns(library, opened, api):
    first = Reply("Looking.", READ.calls, thinking="Hm.")
    with StrictServer([first, say("Open."), CANCEL, READ, say("Cancelled.")]) as server:
        done = replay(library, opened, server, api=api, max_steps=10)
    run = branch(library, done)
    assert heard(run) == [(text, "from the recording") for text in ("open", "Cancel it.", "done", "cancelled")]
    assert [run.request(decision) for decision in run.decisions] == [request.body for request in server.requests]
    assert (run.transcript.origin.transcript_id, run.transcript.origin.step) == (opened.row.id, "d1")
    assert done.samples[ONLY].on_path


@pytest.mark.parametrize("api", ["openai-chat", "openai-responses", "anthropic"])
def test_all_that_was_said_between_decisions_is_sent_while_on_the_path(library, load, api):
    photo = {"type": "image_url", "image_url": {"url": "data:image/png;base64,cGhvdG8="}}
    reminder = {"role": "system", "content": "Be brief."}
    steps = [calls("get_order", order_id="A1"), result("open"), user("Stop."), reminder, says("Yes.")]
    [opened] = load(log(user("A1?"), *steps, user([photo]), says("Seen.")))
    with StrictServer([call("get_order"), READ, say("Yes."), say("Seen.")]) as server:
        done = replay(library, opened, server, api=api, max_steps=9)
    sent = [[word in str(each.body) for word in ("Stop.", "Be brief.", "cGhvdG8=")] for each in server.requests]
    assert sent == [[False] * 3, [False] * 3, [True, True, False], [True] * 3]
    run = branch(library, done)
    assert [run.request(decision) for decision in run.decisions] == [request.body for request in server.requests]


def test_the_writes_of_one_reply_are_answered_in_any_order(library, load):
    first, second = (calls("cancel_order", order_id=order) for order in ("A1", "B2"))
    second["tool_calls"][0]["id"] = "second"
    both = first | {"tool_calls": first["tool_calls"] + second["tool_calls"]}
    results = [result("one"), result("two") | {"tool_call_id": "second"}]
    [opened] = load(log(user("Both."), both, *results, calls("get_order", order_id="A1"), result("gone"), says("So.")))
    with StrictServer([Reply(calls=[("cancel_order", {"order_id": "B2"}), *CANCEL.calls]), READ, say("So.")]) as server:
        done = replay(library, opened, server, max_steps=9)
    assert [text for text, _ in heard(branch(library, done))] == ["two", "one", "gone"]


def test_a_tool_that_takes_a_removed_tools_name_keeps_its_own_results(library, load):
    tools = [tool(name, "Searches.", "query") for name in ("search", "search_v2")]
    steps = [calls("search", query="x"), result("old"), calls("search_v2", query="x"), result("new")]
    [opened] = load(log(user("x?"), *steps, says("So.")) | {"tools": tools})
    edits = {"tools": {"search": None, "search_v2": {"name": "search"}}}
    with StrictServer([call("search", query="x")]) as server:
        done = replay(library, opened, server, edits=edits, max_steps=2)
    assert [heard(branch(library, done, (0, arm, 0)))[0][0] for arm in done.design.arms] == ["old", "new"]


def test_a_read_is_not_answered_from_after_a_write_that_the_replay_skipped(library, opened):
    with StrictServer([READ, say("Still open.")]) as server:
        done = replay(library, opened, server, step=3, max_steps=5)
    assert heard(branch(library, done)) == [("open", "from the recording")]


def test_no_recorded_user_turn_follows_a_departure(library, opened):
    with StrictServer([say("No idea.")]) as server:
        assert "left the recorded path" in replay(library, opened, server, max_steps=5).samples[ONLY].ending
    assert len(server.requests) == 1


def test_after_another_write_the_recording_no_longer_answers(library, opened):
    with StrictServer([call("cancel_order", order_id="B2"), READ]) as server:
        waiting = answered(library, replay(library, opened, server, max_steps=5), Result("done", "typed"))
    assert waiting.state == "waiting" and "different writes" in waiting.samples[ONLY].ending
    assert heard(branch(library, waiting)) == [("done", "typed by you")]
    assert len(server.requests) == 2


def test_polling_gets_its_results_in_order_and_is_no_loop(library, load):
    polls = [m for status in ["packing"] * 3 + ["shipped"] for m in (calls("get_order", order_id="A1"), result(status))]
    with StrictServer([*[READ] * 4, say("Shipped.")]) as server:
        done = replay(library, load(log(user("Wait for A1."), *polls, says("Shipped.")))[0], server, max_steps=9)
    assert [text for text, _ in heard(branch(library, done))] == ["packing"] * 3 + ["shipped"]


def test_a_new_thought_needs_no_answer_from_the_user(library, load):
    recorded = log(user("Hi."), calls("think", thought="a"), result(""), says("Hello."))
    [opened] = load(recorded | {"tools": [tool("think", "Notes a thought.", "thought")]})
    with StrictServer([call("think", thought="b"), say("Hello.")]) as server:
        done = replay(library, opened, server, max_steps=3)
    assert heard(branch(library, done)) == [("", "from the recording, where this tool always says so")]


def test_an_invalid_call_gets_an_error_that_teaches_and_two_corrections(library, opened):
    schema = {"type": "object", "properties": {"order_id": {"type": "string", "enum": ["B2"]}}}
    with StrictServer([READ]) as server:
        done = replay(library, opened, server, edits={"tools": {"get_order": {"parameters": schema}}}, max_steps=9)
    lessons = heard(branch(library, done, (0, "edited", 0)))
    assert len(lessons) == 2 and lessons[0][1] == "from the schema check"
    assert "order_id" in lessons[0][0] and "B2" in lessons[0][0]
    assert "after 2 corrections" in done.samples[0, "edited", 0].ending
    assert "loop" in done.samples[ONLY].ending


@pytest.mark.parametrize("wrong", [call("get_ordr", order_id="A1"), Reply(calls=[("get_order", '{"order_id": "A')])])
def test_a_corrected_call_is_back_on_the_recorded_path(library, opened, wrong):
    with StrictServer([wrong, READ, say("Open."), say("No.")]) as server:
        done = replay(library, opened, server, max_steps=9)
    assert [text for text, _ in heard(branch(library, done))][1:] == ["open", "Cancel it."]


def test_edits_reach_the_results_of_later_steps(library, load):
    edits = {"tools": {"search_help": {"name": "find_article"}}, "results": {"2": "None match. Try get_order."}}
    with StrictServer(lambda request: call(list(request.tools)[1], query="A1")) as server:
        done = replay(library, load(looping())[0], server, step=2, edits=edits, max_steps=2)
    assert heard(branch(library, done))[0] == ("No articles.", "from the recording")
    assert heard(branch(library, done, (0, "edited", 0)))[0] == (
        "None match. Try get_order.",
        "from the recording, as edited",
    )


@pytest.mark.parametrize(("order", "relation"), [("A1", "same"), ("B2", "other arguments")])
def test_a_branch_lines_up_with_the_decision_that_it_replays_under_any_tool_name(library, load, order, relation):
    asked = [m for each in ("A1", "B2") for m in (calls("get_order", order_id=each), result("open"))]
    [opened] = load(log(user("Orders?"), *asked, says("Open.")))
    with StrictServer(lambda request: say("Open.") if request.history[1:] else call("find", order_id=order)) as server:
        done = replay(library, opened, server, edits={"tools": {"get_order": {"name": "find"}}}, max_steps=2)
    edited = branch(library, done, (0, "edited", 0))
    pair = align(edited, opened.run, forks("branch", edited, opened.row.id, opened.run)).pairs[1]
    assert (pair.left.tool, pair.left.decision, pair.right.decision, pair.relation) == ("find", 1, 1, relation)
    assert "find" not in tool_use.called_tools(library.db, "default")


def test_a_miss_can_borrow_be_simulated_or_end(library, opened, load):
    [other] = load(cancellation("B2"), "other.json")
    script = [
        call("get_order", order_id="B2"),
        call("search_help", query="x"),
        say("Made up."),
        call("search_help", query="y"),
    ]
    with StrictServer(script) as server:
        waiting = replay(library, opened, server, max_steps=9)
        found = selection.borrowable(library, "default", waiting.cases[0], *astuple(waiting.samples[ONLY].question)[:2])
        later = answered(library, waiting, Result.borrowed(found[0]))
        assert answered(library, waiting, Result.borrowed(found[0])).samples == later.samples  # a repeated click
        done = answered(library, answered(library, later, "simulate"), "stop")
    assert heard(branch(library, done)) == [
        ("open", f"borrowed from {other.row.id}"),
        ("Made up.", "simulated by a model"),
    ]
    assert (done.state, len(server.requests), server.refused) == ("done", 4, [])


@pytest.mark.parametrize("deleted_first", [False, True])
def test_deleting_a_transcript_takes_its_text_from_the_samples_that_borrowed_it(library, opened, load, deleted_first):
    [other] = load(log(user("B2?"), calls("get_order", order_id="B2"), result("zebra"), says("So.")), "other.json")
    with StrictServer([call("get_order", order_id="B2"), say("It says zebra.")]) as server:
        waiting = replay(library, opened, server, max_steps=9)
        chosen = selection.borrowable(
            library, "default", waiting.cases[0], *astuple(waiting.samples[ONLY].question)[:2]
        )[0]
        if deleted_first:
            library.delete([other.row.id])
        spent = answered(library, waiting, Result.borrowed(chosen)).bill.known
    assert library.delete([other.row.id])[0] == (0 if deleted_first else 2)  # with the branch
    after = experiments.load(library, waiting.row.id)
    assert (after.errors, after.bill.known) == ({ERASED: 1}, spent) and spent.usd > 0
    assert replays.journal(library.db, after.row.id, ONLY) == []
    assert not listing.ids(library.db, listing.Filter(search="zebra", replays=True))
    assert b"zebra" not in library.db.path.read_bytes()


def test_each_of_parallel_results_shows_its_origin(library, opened):
    with StrictServer([Reply(calls=[*READ.calls, ("search_help", {"query": "x"})]), say("Done.")]) as server:
        done = answered(library, replay(library, opened, server, api="anthropic", max_steps=3), Result("no", "typed"))
    assert heard(branch(library, done))[0][1] == "get_order: from the recording; search_help: typed by you"


def test_a_live_write_waits_for_approval_and_runs_once(library, opened, tmp_path):
    (source := tmp_path / "tools.py").write_text(
        "def get_order(order_id: str): return 'live ' + order_id\n"
        f"def cancel_order(order_id: str): print(order_id, file=open({str(tmp_path / 'writes')!r}, 'a')); return 'ok'\n"
    )
    live = LiveTools([Source("python", str(source))], {"get_order": False})
    with StrictServer([call("get_order", order_id="B2"), call("cancel_order", order_id="B2"), say("Done.")]) as server:
        waiting = run(library, proposal_for(library, opened, server, max_steps=5, on_miss="live"), live=live)
        assert "approval" in waiting.samples[ONLY].ending and not (tmp_path / "writes").exists()
        done = answered(library, waiting, "live", live=live)
    assert heard(branch(library, done)) == [("live B2", "from the live tool"), ("ok", "from the live tool")]
    assert (tmp_path / "writes").read_text() == "B2\n"


@pytest.mark.parametrize(
    ("limits", "ending", "steps"),
    [({"max_steps": 2}, "2 steps", 2), ({"max_steps": 9, "max_seconds": 0}, "seconds", 1)],
)
def test_a_ceiling_ends_a_run_with_what_it_has(library, opened, limits, ending, steps):
    with StrictServer([READ]) as server:
        done = replay(library, opened, server, **limits)
    assert ending in done.samples[ONLY].ending and len(branch(library, done).decisions) == steps


def test_a_run_stopped_by_the_cap_goes_on_from_its_last_step(library, opened):
    script = [Reply(calls=READ.calls, usage=(100_000, 0)), say("Open."), say("No.")]
    with StrictServer(script) as server:
        stopped = run(library, proposal_for(library, opened, server, max_steps=9, cap=Spend(0.3, 0)))
        assert (stopped.state, len(branch(library, stopped).decisions)) == ("stopped", 1)
        done = finish(library, stopped.row.id, Spend(5, 0))
    assert len(branch(library, done).decisions) == len(server.requests) == 3
    experiments.delete(library, done.row.id)
    assert library.delete([opened.row.id])[0] == 1
