"""Synthetic runs of a shop's agent, and the real airline runs."""

import json
import sqlite3
from contextlib import closing

import pytest
from starlette.applications import Starlette
from starlette.testclient import TestClient

from storage import listing, marks
from storage.listing import Filter
from storage.model import StudioError
from studio.analysis.settings import AnalysisSettings
from studio.library import expected_actions, failure_report, failures
from studio.marks.values import as_marks
from studio.review import labelling
from studio.web import insights, review_routes
from tests.logs import calls, result, says, user


def act(tool, answer="ok", **arguments):
    return tool, arguments, answer


def run(name, *actions, outcome="failed", task="refund", expects=None, opening=None, **fields):
    messages = [user(opening or f"I am {name}.")]
    for tool, arguments, answer in actions:
        messages += [calls(tool, **arguments), result(answer)]
    if expects is not None:
        fields["expected_actions"] = [{"name": tool, "arguments": arguments} for tool, arguments, _ in expects]
    return {"id": name, "task_id": task, "outcome": outcome, "messages": [*messages, says("Done.")], **fields}


REFUND = act("refund_order", order_id="A1", amount=20)
LOOK = act("get_order", order_id="A1")


@pytest.fixture
def places(library):
    """Each failed run's group or reason, by its name."""

    def places(expected=None, **narrowed):
        report = places.report = failure_report.why(library, Filter(**narrowed), expected)
        names = {row.id: row.source_id for row in listing.rows(library.db, Filter())}
        found = [
            (id, g.get("reason") or g["title"]) for g in report["groups"] + report["reasons"] for id in g["transcripts"]
        ]
        assert len(dict(found)) == len(found) == report["failed"]
        return {names[id]: place for id, place in found}

    return places


def mark(library, name, **tags):
    [id] = [row.id for row in listing.rows(library.db, Filter()) if row.source_id == name]
    marks.put(library.db, {id: as_marks(tags, "page")})


@pytest.mark.parametrize(
    ("made", "expects", "place"),
    [
        ([LOOK], [LOOK, REFUND], "Missing refund_order"),
        ([act("refund_order", "Error: too late", order_id="A1", amount=20)], [REFUND], "Missing refund_order"),
        ([REFUND], [], "Extra refund_order"),
        ([REFUND, REFUND], [REFUND], "Extra refund_order"),
        ([act("refund_order", order_id="A1", amount=5)], [REFUND], "Different amount in refund_order"),
        ([act("refund_order", amount=5, order_id="B2")], [REFUND], "Different order_id in refund_order"),
        ([act("cancel_order", order_id="A1")], [REFUND], "Extra cancel_order"),
        ([act("refund_order", order_id="A1", amount=5), REFUND], [REFUND], "Extra refund_order"),
        ([act("refund_order", amount=20.0, order_id="A1", note=None)], [LOOK, REFUND], "same"),
        ([REFUND, act("transfer_to_human_agents", summary="Over to you")], [REFUND], "same"),
        ([act("escalate_ticket", ticket=1)], [], "Extra escalate_ticket"),
        ([act("return_items", ids=["b", "a"])], [act("return_items", ids=["a", "b"])], "same"),
        ([act("book", legs=[{"id": 1, "from": "X"}])], [act("book", legs=[{"id": 1}])], "same"),
        (
            [act("book", legs=[{"id": 2}, {"id": 1}])],
            [act("book", legs=[{"id": 1}, {"id": 2}])],
            "Different legs in book",
        ),
        ([act("save", text="x" * 500 + "a")], [act("save", text="x" * 500 + "b")], "Different text in save"),
        ([act("send", to="a"), act("send", to="b", cc="c")], [act("send"), act("send", to="a")], "same"),
        ([act("sql", query="SELECT 1"), act("sql", query="DELETE FROM t")], [], "Extra sql"),
        ([act("frobnicate"), act("cancel_order")], [], "Extra cancel_order"),
        ([act("send", **{"\ud800": "\udfff"})], [act("send", **{"\ud800": "a"})], "Different \ud800 in send"),
    ],
)
def test_a_run_is_placed_by_its_first_wrong_write(load, places, made, expects, place):
    load([run("one", *made, expects=expects)])
    assert places() == {"one": place}


def test_the_marked_step_is_the_wrong_call_or_the_last_chance_to_make_the_missing_one(library, load):
    wrong = act("refund_order", order_id="A1", amount=5)
    refused, hand_off = act("refund_order", "Error: no", order_id="A1"), act("transfer_to_human")
    runs = [[LOOK, refused, wrong], [refused, LOOK], [LOOK, hand_off], [LOOK]]
    opened = load([run(str(at), *actions, expects=[REFUND]) for at, actions in enumerate(runs)])
    found = [insights.what_went_wrong(library, each)[0] for each in opened]
    assert [(mark["kind"], mark["message"]) for mark in found] == [
        ("different", 5),
        *(("missing", message) for message in (1, 3, 3)),
    ]
    assert found[0]["sentence"] == "In refund_order, amount is 5; expected 20."


def test_right_writes_without_the_expected_answer_stay_unexplained_and_say_so(load, places):
    load([run("mute", expects=[], expected_outputs=["1,200"]), run("told", expects=[], expected_outputs=["done"])])
    assert places() == {"mute": "unsaid", "told": "same"}
    assert len(places.report["unexplained"]) == 2


def test_groups_follow_outcomes_and_tasks_and_a_filter_keeps_its_twins(library, load, places):
    email = "Dear customer, your refund is on its way to you {}."
    load(
        [
            run("good", REFUND, act("send_email", body=email.format("now")), outcome=None),
            run("lazy", LOOK),
            run("right", REFUND, act("send_email", body=email.format("today"))),
            run("other", task="other"),
        ]
    )
    assert set(places().values()) == {"uncompared"}
    mark(library, "good", outcome="passed")
    assert places() == {"lazy": "Missing refund_order", "right": "same", "other": "uncompared"}
    assert places.report["passed_compared"] == 0  # a pass is not compared with itself
    assert places(search="lazy") == {"lazy": "Missing refund_order"}
    mark(library, "other", task="refund")
    assert places()["other"] == "Missing refund_order"
    library.delete(listing.ids(library.db, Filter(outcome="passed")))
    assert set(places().values()) == {"uncompared"}
    with closing(sqlite3.connect(library.db.path)) as sql:
        assert "to you now" not in str(sql.execute("SELECT * FROM tool_subjects").fetchall())


def test_a_run_is_compared_with_the_pass_that_is_most_like_it(library, load, places):
    *_, voucher, failed = load(
        [
            run("cash", REFUND, outcome="passed"),
            run("voucher", act("send_voucher", amount=20), outcome="passed"),
            run("mean", act("send_voucher", amount=2)),
        ]
    )
    assert places() == {"mean": "Different amount in send_voucher"}
    assert insights.what_went_wrong(library, failed)[0]["twin"].endswith(f"with={voucher.row.id}")


def test_passed_runs_show_that_a_tool_of_unknown_effect_does_not_matter(load, places):
    load([run("one", act("horoscope"), expects=[])])
    assert places() == {"one": "Extra horoscope"}
    load([run("two", act("horoscope"), expects=[], outcome="passed")], "more.json")
    assert places() == {"one": "noise"}
    assert places.report["tools"] == [
        {"tool": "horoscope", "compared": False, "because": "1 of 1 passed run differ in it too"}
    ]


def test_a_difference_that_most_passed_runs_have_is_set_aside_and_named(load, places):
    expects = [act("refund_order", reference="R", amount=20)]
    passes = [
        run(f"p{n}", act("refund_order", reference=n, amount=20), expects=expects, outcome="passed") for n in "abc"
    ]
    load([*passes, run("one", act("refund_order", reference="d", amount=5), expects=expects)])
    assert places() == {"one": "Different amount in refund_order"}
    assert "Different reference in refund_order”, since 3 of 3 passed runs" in places.report["notes"][0]


def test_definitions_and_settings_say_which_tools_write(library, load, places):
    tools = [{"type": "function", "function": {"name": "items_in_store", "description": "Lists the stock."}}]
    load([run("one", LOOK, expects=[act("items_in_store")], tools=tools)])
    assert places() == {"one": "same"}
    library.configure("default", AnalysisSettings(writes={"get_order": True}))
    assert places() == {"one": "Extra get_order"}


SHEET = 'task,tool,arguments\n7,refund_order,"{""amount"": 20}"\n7,send_email,\nidle,,\n'
LISTS = {"7": [{"name": "refund_order", "kwargs": {"amount": "20"}}, "send_email"], "idle": []}


@pytest.mark.parametrize(
    "content",
    [
        SHEET.encode(),
        SHEET.replace(",", ";").replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        SHEET.replace(",", "\t").encode("utf-16"),
        ("What we expect,,\n" + SHEET.replace("task,tool,arguments", "Task ID, Tool Name ,ARGS")).encode(),
        b"task,tool,arguments\n7.0,refund_order,{'amount': 20}\n7,send_email,{}\nIDLE,none,\n",
        json.dumps(LISTS, indent=2).encode("utf-8-sig"),
        "\n".join(json.dumps({"task": task, "actions": actions}) for task, actions in LISTS.items()).encode(),
        json.dumps([{"id": id, "evaluation_criteria": {"actions": a or None}} for id, a in LISTS.items()]).encode(),
        b"7:\n  - tool: refund_order\n    args: {amount: 20}\n  - send_email\nidle: []\n",
    ],
)
def test_a_file_of_expected_actions_reads_the_same_however_it_was_saved(load, places, content):
    cheap, email = act("refund_order", order_id="A1", amount=5), act("send_email", to="a")
    load(
        [
            run("right", REFUND, email, task="shop/7", expects=[]),
            run("cheap", cheap, email, task="shop/7"),
            run("busy", REFUND, task="idle"),
            run("unlisted", task="8"),
        ]
    )
    assert places(expected_actions.read("expected", content)) == {
        "right": "same",
        "cheap": "Different amount in refund_order",
        "busy": "Extra refund_order",
        "unlisted": "uncompared",
    }
    assert places.report["notes"] == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("task,tool,arguments\n1,refund,{}\n2,refund,amount=3\n", "line 3: The arguments of refund are not a JSON"),
        ("task,tool\n1,refund\n,email\n", "line 3: This row names no task"),
        ("task,tool\n1,refund; email\n", "line 2: 'refund; email' is not the name of a tool"),
        ("task,wanted\n1,refund\n", "No column names the tool"),
        ('{"task": 1, "actions": ["a"]}\n{"task": 1, "actions": []}', "line 2: Its task already has another list"),
        ('{"task": 1, "actions": ["a"]}\n{"task": 2, "act', "line 2"),
        ("Just words.", "It holds no table"),
        ("", "empty"),
    ],
)
def test_a_faulty_file_is_refused_whole_with_its_place(content, message):
    with pytest.raises(StudioError, match=message):
        expected_actions.read("expected.csv", content.encode())


def test_what_a_file_names_in_vain_is_reported(load, places):
    load([run("a", task="air/1"), run("b", task="shop/1"), run("c", task=None)])
    given = expected_actions.read(
        "e.csv", b"task,source_id,tool,amount\n1,,refund,\n2,,refund,\n,c,refnud,20\n,c,get_it,"
    )
    assert places(given) == {"a": "uncompared", "b": "uncompared", "c": "Missing refnud"}
    notes = " ".join(places.report["notes"])
    for part in ("no run has: 2", "names 1, which several", "refnud and refund, which no", "not compared: amount"):
        assert part in notes
    assert "change nothing: get_it" in notes


def test_the_command_keeps_a_file_only_when_told_to(load, command, tmp_path):
    [opened] = load([run("one", task="idle", expects=[REFUND])])
    (sheet := tmp_path / "expected.csv").write_text(SHEET)

    def kinds(*options):
        return [(g["kind"], g["tool"], g["transcripts"]) for g in command("why", "--json", *options)[0]["groups"]]

    missing = [("missing", "refund_order", [opened.row.id])]
    assert [kinds("--expected", sheet), kinds()] == [[], missing]
    assert [kinds("--expected", sheet, "--keep"), kinds(), kinds("--forget")] == [[], [], missing]
    assert "1 of 1 failed run. This is what went wrong, not why." in command("why")[0]
    assert command("why", "--json", "--task", "none")[0]["failed"] == 0


def test_a_reviewer_is_sent_no_expected_action_even_after_answering(library, load, draw, monkeypatch):
    [opened] = load([run("one", expects=[act("create_secret")])])
    members = failures.current(library, "default").members(failures.PLACED)
    session = draw(reviewers=["Ana"], source=Filter(outcome="failed", among=members))
    monkeypatch.setattr(review_routes, "library", lambda: library)
    client, ana = TestClient(Starlette(routes=[review_routes.REVIEWER_ROUTES])), session.reviewer("Ana")
    assert "failed" not in client.get(f"/read/{ana}/state").text
    session.label("Ana", 0, "fail")
    labelling.reveal(library, (ana, opened.row.id))
    for mode in ("blind", "open"):
        answers = [client.get(f"/read/{ana}/{mode}/{opened.row.id}/{path}") for path in ("outline", "wrong")]
        assert [answer.status_code for answer in answers] == [200, 400]
        assert "secret" not in answers[0].text


def test_a_twin_is_found_by_its_opening_unless_its_task_is_another(library, load):
    own, _, _, twin, _ = load(
        [
            run("own", opening="Refund  A1."),
            run("other task", opening="Refund A1.", task="other", outcome="passed"),
            run("failed too", opening="Refund A1.", task=None),
            run("twin", opening="refund A1.\n", task=None, outcome="passed"),
            run("stranger", task=None, outcome="passed"),
        ]
    )
    load([run("elsewhere", opening="Refund A1.", task=None)], project="other")
    assert [row.source_id for row in listing.with_same_opening(library.db, own.row)] == ["twin", "failed too"]
    assert len(listing.with_same_opening(library.db, twin.row)) == 3


def test_real_runs(corpus, command):
    for path, figures in (
        ("tau-bench/gpt-4o-airline.json", (116, 4, 84, 0)),
        ("tau2-bench/gpt-4o-telecom-user-tools.json", (6, 0, 14, 1)),
    ):
        command("import", corpus / path, "--project", path)
        report, _ = command("why", "--json", "--project", path)
        unexplained, flagged = len(report["unexplained"]), len(report["passed_flagged"])
        assert (report["failed"], unexplained, report["passed_compared"], flagged) == figures


@pytest.mark.parametrize("tool", ["resolve_ticket", "crm.convertLead", "check_in_guest"])
def test_a_write_that_is_named_like_a_read_is_compared(load, places, tool):
    wanted = [LOOK, act(tool, id=1)]
    load([run("left out", expects=wanted), run("wrong", act(tool, id=2), expects=wanted)])
    assert places() == {"left out": f"Missing {tool}", "wrong": f"Different id in {tool}"}


def test_such_a_tool_is_a_read_if_its_description_says_so(load, places):
    tools = [{"type": "function", "function": {"name": "resolve_host", "description": "Returns its address."}}]
    load([run("a", act("resolve_host", host="x"), expects=[], tools=tools)])
    assert places() == {"a": "same"}


def test_runs_with_no_task_are_paired_by_their_opening_message_and_say_so(library, load, places):
    passed, failed, *_ = load(
        [
            run("passed", REFUND, outcome="passed", task=None, opening="Refund A1."),
            run("failed", LOOK, task=None, opening="refund  a1."),
            run("alone", task=None),
            run("has a task", opening="Refund A1."),
        ]
    )
    assert places() == {"failed": "Missing refund_order", "alone": "uncompared", "has a task": "uncompared"}
    assert places.report["compared_with"] == {"opening": 1}
    [shown] = insights.what_went_wrong(library, failed)
    assert shown["twin"].endswith(passed.row.id) and "same opening message" in shown["source"]
